//! Reading documents: pages of them, and one by its id.

use std::sync::Arc;

use geostrata_core::{Filter, Pages, RowId, Start};
use geostrata_model::convert::quote;
use geostrata_model::{Error, Result, StateId, Value};
use serde_json::json;

use crate::api::{Target, start_again};
use crate::document::Writer;
use crate::query::{Query, whole_number};
use crate::resource::Resource;
use crate::token::PageToken;
use crate::{Address, Api, Listing};

const MOST_PARTITIONS: u64 = 200;

/// One document.
#[derive(Clone, Debug)]
pub struct Document {
    /// A JSON object.
    pub json: String,
    /// Its `_etag`.
    pub stamp: StateId,
}

/// The rows that a query selects.
struct Selected {
    pages: Pages,
    writer: Writer,
}

pub(crate) fn no_document() -> Error {
    Error::not_found("there is no document with this id")
}

impl Target {
    fn token(&self, start: Start, left: u64) -> String {
        let (state, token) = (self.end.id(), self.end.token());
        PageToken { state, token, table: self.table.id, left, start }.text()
    }
}

impl Api<'_> {
    /// A page of the documents that some query parameters select, in key order.
    pub fn documents(&self, address: &Address, parameters: &[(String, String)]) -> Result<Listing> {
        let query = Query::parse(parameters, self.settings)?;
        let Some((target, selected)) = self.select(address, &query).map_err(start_again)? else {
            return Ok(Listing::empty(&query));
        };
        let (start, left) =
            query.token.map_or((Start::Offset(query.offset), u64::MAX), |t| (t.start, t.left));
        let page = selected.pages.page(&start, left.min(query.limit as u64) as usize)?;
        let mut json = "[".to_owned();
        selected.writer.write(self.session, &page, &mut json)?;
        json.push(']');
        let left = left - page.stamps.len() as u64;
        Ok(Listing {
            json,
            total: query.count.then(|| selected.pages.total()).transpose()?,
            next: page.last().map(|last| target.token(Start::After(last.to_vec()), left)),
        })
    }

    /// Page tokens that share out the selected documents evenly, as a JSON object.
    pub fn partitions(&self, address: &Address, parameters: &[(String, String)]) -> Result<String> {
        let (numbers, others): (Vec<_>, Vec<_>) =
            parameters.iter().cloned().partition(|(name, _)| name.eq_ignore_ascii_case("number"));
        let number = numbers.last().map_or(Ok(10), |(name, text)| whole_number(name, text))?;
        if !(1..=MOST_PARTITIONS).contains(&number) {
            return Err(Error::invalid(format!("number has to be from 1 to {MOST_PARTITIONS}")));
        }
        let (query, mut tokens) = (Query::parse(&others, self.settings)?, Vec::new());
        if let Some((target, selected)) = self.select(address, &query).map_err(start_again)? {
            let total = selected.pages.total()?;
            let size = total.div_ceil(number).max(1);
            let starts = (0..total).step_by(size as usize);
            tokens.extend(starts.map(|offset| target.token(Start::Offset(offset), size)));
        }
        Ok(json!({ "pageTokens": tokens }).to_string())
    }

    /// The document with an id.
    pub fn document(&self, address: &Address, id: &str) -> Result<Document> {
        let id: RowId = id.parse().map_err(|_| no_document())?;
        let query = Query { id: Some(id), ..Query::parse(&[], self.settings)? };
        let (_, selected) = self.select(address, &query)?.ok_or_else(no_document)?;
        let (page, mut json) = (selected.pages.page(&Start::Offset(0), 1)?, String::new());
        selected.writer.write(self.session, &page, &mut json)?;
        Ok(Document { json, stamp: *page.stamps.first().ok_or_else(no_document)? })
    }

    fn select(
        &self,
        address: &Address,
        query: &Query<'_>,
    ) -> Result<Option<(Target, Arc<Selected>)>> {
        let Some(target) = self.target(address, query)? else { return Ok(None) };
        let make = || {
            let Target { end, table, after } = &target;
            let resource = Resource::load(self.session, table)?;
            let window = end.window(&table.name, *after)?;
            let found = query.id.map(|id| end.row_ids(table)?.find(window.view(), id));
            let keys = found.transpose()?.map(|key| key.into_iter().collect());
            let equal = query.filters.iter().map(|&(name, text)| resource.filter(name, text));
            let filter = Filter { keys, equal: equal.collect::<Result<_>>()?, ..Filter::default() };
            let pages = window.rows(&filter)?.pages();
            let (weight, writer) = (pages.weight(), Writer::new(self.session, end, resource)?);
            Ok((Selected { pages, writer }, weight))
        };
        let is_filtered = |name: &str| query.filters.iter().any(|(given, _)| *given == name);
        // Lookups of single rows would push out what is worth remembering.
        let single = query.id.is_some()
            || target.table.key_columns().iter().all(|column| is_filtered(&column.name));
        let selected = match single {
            true => Arc::new(make()?.0),
            false => {
                self.session.remember(format!("{} {:?}", target.name(), query.filters), make)?
            }
        };
        Ok(Some((target, selected)))
    }
}

impl Resource {
    fn filter(&self, name: &str, text: &str) -> Result<(String, Value)> {
        let column =
            self.column(name).filter(|&column| self.is_filter(column)).ok_or_else(|| {
                let known =
                    self.names.iter().zip(0..).filter(|&(_, column)| self.is_filter(column));
                let known: Vec<&str> = known.map(|(name, _)| name.as_str()).collect();
                Error::invalid(format!("{} is not a parameter of this resource", quote(name)))
                    .with_hint(format!("its filters are {}", known.join(", ")))
            })?;
        Ok((self.table.columns[column].name.clone(), text.into()))
    }
}
