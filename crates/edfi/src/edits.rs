//! POST, PUT and DELETE.

use std::pin::Pin;

use geostrata_core::{Action, RowEdit, RowId, Which};
use geostrata_model::{Error, Result, StateId};

use crate::document::Members;
use crate::resource::Resource;
use crate::rows::no_document;
use crate::{Address, Api};

/// The same for every write, so that those which arrive together can share a state.
const MESSAGE: &str = "Edit through the Ed-Fi API";

/// A write, which is durable.
#[derive(Clone, Debug)]
pub struct Written {
    /// Where the document is, below `/data/v3`.
    pub path: String,
    /// Whether it is new.
    pub created: bool,
    /// Its `_etag` now.
    pub stamp: Option<StateId>,
}

/// A write that has been queued. It goes ahead whether or not it is awaited.
type Writing = Pin<Box<dyn Future<Output = Result<Written>> + Send>>;

impl Api<'_> {
    /// Adds a document, or replaces the one with its key. `expect` is the `_etag` it must have.
    pub fn post(&self, address: &Address, body: &[u8], expect: Option<StateId>) -> Result<Writing> {
        self.edit(address, expect, |resource| {
            let document = Members::parse(body)?;
            if document.get("id").is_some() {
                let error = Error::invalid("the server gives a document its id").in_column("id");
                return Err(error.with_hint(match resource.table.column("id") {
                    Ok(own) => {
                        let name = &resource.names[resource.table.index_of(own.id)];
                        format!("the table's own column is the property {name}")
                    }
                    Err(_) => "leave it out, or PUT to the document's address".to_owned(),
                }));
            }
            resource.cells(&document).map(Action::Upsert)
        })
    }

    /// Replaces the document with an id. Its key may change.
    pub fn put(
        &self,
        address: &Address,
        id: &str,
        body: &[u8],
        expect: Option<StateId>,
    ) -> Result<Writing> {
        self.edit(address, expect, |resource| {
            let id: RowId = id.parse().map_err(|_| no_document())?;
            let document = Members::parse(body)?;
            let given = document.get("id").map(|json| json.get().trim_matches('"').parse().ok());
            if given.is_some_and(|given| given != Some(id)) {
                return Err(Error::invalid("it differs from the id in the address").in_column("id"));
            }
            Ok(Action::Update(Which::Id(id), resource.cells(&document)?))
        })
    }

    /// Deletes the document with an id.
    pub fn delete(&self, address: &Address, id: &str, expect: Option<StateId>) -> Result<Writing> {
        let which = || id.parse().map(Which::Id).map_err(|_| no_document());
        self.edit(address, expect, |_| which().map(Action::Delete))
    }

    fn edit(
        &self,
        address: &Address,
        expect: Option<StateId>,
        action: impl FnOnce(&Resource) -> Result<Action>,
    ) -> Result<Writing> {
        let resource = Resource::load(self.session, self.table(address)?)?;
        // Someone who may not write is told that, and not what is wrong with the document.
        let action = action(&resource)
            .or_else(|error| self.session.writable(&self.reference).and(Err(error)))?;
        let edit = RowEdit { table: resource.table.name.clone(), action, expect };
        let row = self.session.queue_row(&self.reference, edit, MESSAGE)?;
        let address = resource.address();
        Ok(Box::pin(async move {
            let row = row.await?;
            let path = format!("{address}/{}", row.id);
            Ok(Written { path, created: !row.existed, stamp: row.stamp })
        }))
    }
}
