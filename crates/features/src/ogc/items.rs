//! Reading features: a page of those that a query selects, or one by its id.

use std::sync::Arc;

use geostrata_core::{Filter, Pages, Start};
use geostrata_formats::Loss;
use geostrata_model::{Error, ErrorKind, Result, StateId, Value};
use geostrata_sql::Expression;
use serde_json::json;

use super::bbox::Bbox;
use super::collection::{Collection, segment};
use super::encode::Encoder;
use super::parameters::{self, OF_ITEMS, Parameters};
use super::{GEOJSON, JSON, Query, Service, datetime, draft, link};
use crate::Cursor;

const DEFAULT_LIMIT: usize = 100;
/// The parameters that have no say in which rows are selected.
const PRESENTATION: [&str; 5] = ["f", "limit", "offset", "cursor", "crs"];

/// A feature or a page of them.
#[derive(Debug)]
pub struct Features {
    /// The GeoJSON.
    pub json: String,
    /// The URI of the system that its coordinates are in.
    pub crs: String,
    /// For a single feature, a tag that changes whenever its row does.
    pub etag: Option<String>,
}

pub(super) fn etag(stamp: StateId) -> String {
    format!("\"{stamp}\"")
}

fn with_query(address: &str, parts: &[&str]) -> String {
    let parts: Vec<&str> = parts.iter().copied().filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { address.to_owned() } else { format!("{address}?{}", parts.join("&")) }
}

/// A filter that names a missing column is a bad request, not a request for something missing.
fn faulty_filter(error: Error) -> Error {
    if error.kind() != ErrorKind::NotFound {
        return error;
    }
    Error::invalid(error.message()).with_hint("the collection's queryables list its properties")
}

impl Service {
    pub(super) fn default_limit(&self) -> usize {
        DEFAULT_LIMIT.min(self.page)
    }

    /// A page of the features that a query selects, in key order.
    pub fn items(&self, name: &str, query: &Query) -> Result<Features> {
        let cursor = query.iter().find(|(name, _)| name == "cursor");
        let malformed = || {
            Error::invalid("the cursor is malformed").with_hint("follow a next link as it is given")
        };
        let cursor =
            cursor.map(|(_, text)| Cursor::parse(text).ok_or_else(malformed)).transpose()?;
        let collection = self.pinned(name, cursor.as_ref().map(|cursor| cursor.state))?;
        let (table, state) = (collection.table(), collection.state);
        let properties = parameters::properties(table).map(|column| column.name.as_str());
        let given =
            Parameters::new(query, &OF_ITEMS.into_iter().chain(properties).collect::<Vec<_>>())?;
        let system = collection.systems.find(given.get("crs"))?;
        let limit = given.number("limit", 1)?;
        let limit = limit.map_or(self.default_limit(), |it| it.min(self.page as u64) as usize);
        let start = match (cursor, given.number("offset", 0)?) {
            (None, offset) => Start::Offset(offset.unwrap_or(0)),
            (Some(cursor), None) => Start::After(cursor.after),
            (Some(_), Some(_)) => {
                return Err(Error::invalid("give a cursor or an offset, not both"));
            }
        };

        let selection = given.without(&PRESENTATION);
        let select = || self.select(&collection, given);
        // A map asks for box after box and seldom for one twice, so those are not worth keeping.
        let pages = if start == Start::Offset(0) && given.get("bbox").is_some() {
            Arc::new(select()?)
        } else {
            self.session.remember(format!("ogc {state} {:?} {selection}", table.name), || {
                select().map(|pages| (pages.weight(), pages)).map(|(bytes, pages)| (pages, bytes))
            })?
        };
        let matched = if selection.is_empty() { collection.count()? } else { pages.total()? };
        let page = pages.page(&start, limit)?;

        let address = self.address(table);
        let items = format!("{address}/items");
        let own = link("self", GEOJSON, &with_query(&items, &[&given.without(&[])]));
        let mut links = vec![own, link("collection", JSON, &address)];
        if let Some(last) = page.last().filter(|_| page.more) {
            let cursor = format!("cursor={}", Cursor { state, after: last.to_vec() });
            let next = with_query(&items, &[&given.without(&["offset", "cursor"]), &cursor]);
            links.push(link("next", GEOJSON, &next));
        }
        let (rows, now) = (page.batch.num_rows(), self.session.now());
        let mut json = format!(
            r#"{{"type":"FeatureCollection","numberMatched":{matched},"numberReturned":{rows},"timeStamp":"{now:.0}","links":{},"features":["#,
            json!(links)
        );
        let mut encoder = Encoder::new(table, &page.batch, system, self.client);
        for row in 0..rows {
            encoder.members(row, &mut json)?;
            json.push_str(if row + 1 < rows { "}," } else { "}" });
        }
        json.push_str("]}");
        Ok(Features { json: self.client.escape(json), crs: system.uri.clone(), etag: None })
    }

    /// A collection as this version showed it at a state, or else as it is now.
    fn pinned(&self, name: &str, state: Option<StateId>) -> Result<Arc<Collection>> {
        let now = self.session.reference(&self.reference)?;
        let snapshot = match state.filter(|&state| state != now.snapshot.id()) {
            Some(state) => self.session.snapshot(&format!("{}@{state}", now.version.name))?,
            None => now.snapshot,
        };
        self.open_at(&snapshot, name)
    }

    fn select(&self, collection: &Collection, given: Parameters<'_>) -> Result<Pages> {
        let (mut view, mut filter) = (collection.view.clone(), Filter::default());
        for column in parameters::properties(collection.table()) {
            filter
                .equal
                .extend(given.get(&column.name).map(|it| (column.name.clone(), Value::from(it))));
        }
        if let Some(text) = given.get("datetime") {
            view = datetime::apply(text, view)?;
        }
        let condition = match (given.get("filter-lang"), given.get("filter")) {
            (None | Some("cql2-text"), text) => text.map(str::to_owned),
            (Some("cql-text"), text) => text.map(|text| draft::respell(text, collection.table())),
            _ => return Err(Error::invalid("filter-lang has to be cql2-text")),
        };
        let system = collection.systems.find(given.get("filter-crs"))?;
        if let Some(text) = &condition {
            let stored = |wkb: &[u8]| system.store(wkb, None, Loss::Accept);
            let expression = Expression::parse_cql2(text, self.filter_depth, &stored)?;
            view = expression.apply(view, &mut filter).map_err(faulty_filter)?;
        }
        let system = collection.systems.find(given.get("bbox-crs"))?;
        if let Some(text) = given.get("bbox") {
            view = Bbox::parse(text, system)?.apply(view, &mut filter, || collection.bounds())?;
        }
        Ok(view.scan(&filter)?.pages())
    }

    /// The feature with an id.
    pub fn item(&self, name: &str, id: &str, query: &Query) -> Result<Features> {
        let (collection, given) = (self.open(name)?, Parameters::new(query, &["crs"])?);
        let (system, (_, page)) = (collection.systems.find(given.get("crs"))?, collection.row(id)?);
        let mut encoder = Encoder::new(collection.table(), &page.batch, system, self.client);
        let mut json = String::new();
        encoder.members(0, &mut json)?;
        let address = self.address(collection.table());
        let own = format!("{address}/items/{}", segment(&encoder.id(0)));
        let own = link("self", GEOJSON, &with_query(&own, &[&given.without(&[])]));
        json += &format!(r#","links":{}}}"#, json!([own, link("collection", JSON, &address)]));
        Ok(Features {
            json: self.client.escape(json),
            crs: system.uri.clone(),
            etag: Some(etag(page.stamps[0])),
        })
    }
}
