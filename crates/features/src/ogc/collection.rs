//! A table at one state as a collection, and the documents that describe collections.

use std::sync::{Arc, OnceLock};

use geostrata_core::{Filter, Page, Snapshot, Start, TableView, parse_key};
use geostrata_model::convert::quote;
use geostrata_model::{Crs, Error, Extent, Result, StateId, Table, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::{Value as Json, json};

use super::bbox::envelope;
use super::system::{CRS84, Systems};
use super::{GEOJSON, JSON, SCHEMA, Service, link};

const RELATIONS: &str = "http://www.opengis.net/def/rel/ogc/1.0";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Text as one segment of a path.
pub(super) fn segment(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

pub(super) struct Collection {
    pub state: StateId,
    pub view: TableView,
    pub systems: Arc<Systems>,
    bounds: OnceLock<Option<Extent>>,
    count: OnceLock<u64>,
}

fn once<T: Copy>(kept: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<T> {
    kept.get().copied().map_or_else(|| make().map(|made| *kept.get_or_init(|| made)), Ok)
}

impl Collection {
    pub fn table(&self) -> &Table {
        self.view.table()
    }

    /// The bounds of the shapes that the account sees, as they are stored.
    pub fn bounds(&self) -> Result<Option<Extent>> {
        once(&self.bounds, || self.view.bounds())
    }

    pub fn count(&self) -> Result<u64> {
        once(&self.count, || self.view.count())
    }

    /// The key that a feature's id stands for, and its row as a page of one.
    pub fn row(&self, id: &str) -> Result<(Vec<Value>, Page)> {
        let missing = || {
            Error::not_found(format!("there is no feature {}", quote(id)))
                .in_table(&self.table().name)
        };
        let key = parse_key(self.table(), id).map_err(|_| missing())?;
        let filter = Filter { keys: Some(vec![key.clone()]), ..Filter::default() };
        let page = self.view.scan(&filter)?.pages().page(&Start::Offset(0), 1)?;
        if page.stamps.is_empty() { Err(missing()) } else { Ok((key, page)) }
    }

    /// The `extent` member, if there is a shape.
    fn extent(&self) -> Result<Option<Json>> {
        let Some(bounds) = self.bounds()? else { return Ok(None) };
        let mut spatial = json!({});
        let default = &self.systems.0[0];
        let degrees = default.ways.as_ref().map_or(Some(bounds), |it| envelope(bounds, &it.there));
        if let Some(Extent { x0, y0, x1, y1 }) = degrees.filter(|_| default.uri == CRS84) {
            let [x0, x1] = [x0, x1].map(|x| x.clamp(-180.0, 180.0));
            let [y0, y1] = [y0, y1].map(|y| y.clamp(-90.0, 90.0));
            spatial = json!({ "bbox": [[x0, y0, x1, y1]], "crs": CRS84 });
        }
        if let Some(storage) = self.systems.storage().filter(|storage| storage.uri != CRS84) {
            let corners = [(bounds.x0, bounds.y0), (bounds.x1, bounds.y1)];
            let [lower, upper] = corners.map(|corner| storage.ordered(corner));
            spatial["storageCrsBbox"] = json!([[lower.0, lower.1, upper.0, upper.1]]);
        }
        Ok(Some(json!({ "spatial": spatial })))
    }
}

impl Service {
    pub(super) fn open(&self, name: &str) -> Result<Arc<Collection>> {
        self.open_at(&self.session.snapshot(&self.reference)?, name)
    }

    pub(super) fn open_at(&self, snapshot: &Snapshot, name: &str) -> Result<Arc<Collection>> {
        let (table, state) = (snapshot.schema().table(name)?, snapshot.id());
        self.session.remember(format!("{state} {}", table.name), || {
            let stored = table.geometry().map_or(Some(Crs::crs84()), |it| it.crs().cloned());
            let make = || Ok((Systems::of(stored.as_ref()), 0));
            let systems = self.session.remember(format!("{stored:?}"), make)?;
            let (view, bounds, count) = (snapshot.table(name)?, OnceLock::new(), OnceLock::new());
            Ok((Collection { state, view, systems, bounds, count }, 0))
        })
    }

    /// The address of a table's collection.
    pub(super) fn address(&self, table: &Table) -> String {
        format!("{}/collections/{}", self.root, segment(&table.name))
    }

    /// The description of every collection.
    pub fn collections(&self) -> Result<Json> {
        let snapshot = self.session.snapshot(&self.reference)?;
        let tables = snapshot.schema().tables.iter();
        let described = tables.map(|table| self.describe(&*self.open_at(&snapshot, &table.name)?));
        Ok(json!({
            "links": [link("self", JSON, &format!("{}/collections", self.root))],
            "collections": described.collect::<Result<Vec<_>>>()?,
        }))
    }

    /// The description of one collection.
    pub fn collection(&self, name: &str) -> Result<Json> {
        self.describe(&*self.open(name)?)
    }

    fn describe(&self, collection: &Collection) -> Result<Json> {
        let (table, systems) = (collection.table(), &collection.systems);
        let address = self.address(table);
        let schema =
            |name| link(&format!("{RELATIONS}/{name}"), SCHEMA, &format!("{address}/{name}"));
        let mut description = json!({
            "id": table.name,
            "title": table.name,
            "itemType": "feature",
            "crs": systems.0.iter().map(|system| &system.uri).collect::<Vec<_>>(),
            "links": [
                link("self", JSON, &address),
                link("items", GEOJSON, &format!("{address}/items")),
                schema("schema"),
                schema("queryables"),
            ],
        });
        if table.geometry().is_some() {
            if let Some(storage) = systems.storage() {
                description["storageCrs"] = json!(storage.uri);
            }
            if let Some(extent) = collection.extent()? {
                description["extent"] = extent;
            }
        }
        Ok(description)
    }
}
