//! Tables, their rows, and exports.

use geostrata_core::{Filter, Page, Reference, Snapshot, Start, TableView, key_text, parse_key};
use geostrata_features::{Cursor, MapSpace};
use geostrata_load::json::{self, merged};
use geostrata_load::{ExportOptions, Selection, Silent, export_view};
use geostrata_model::{Column, Crs, Error, Extent, Result, Table, Value};
use geostrata_sql::Expression;
use serde_json::{Value as Json, json};

use super::download::{FORMAT, FORMULAS, download};
use super::request::{ACCEPT_LOSS, AT, GEOMETRY, KEY, LIMIT, OFFSET, Request, list, ok};
use super::route::{OCTETS, Parameter, Route};
use super::schema::Schema::{Bytes, Count, Flag, List, Named, Object, Text, Words};
use super::schema::{COLUMNS, MAYBE_TEXT, SHAPE, Schema, TEXTS, VALUES};
use super::shapes::{MAP, Style};
use super::views;
use crate::{Problem, Reply};

const CURSOR: Parameter =
    Parameter::new("cursor", Text, "The `next` of the page before, which also pins its state");
pub(super) const ONLY: Parameter =
    Parameter::new("columns", Text, "Only these columns, comma-separated");
pub(super) const BBOX: Parameter =
    Parameter::new("bbox", Text, "Only rows that touch X0,Y0,X1,Y1, in the table's CRS");
pub(super) const MAP_BBOX: Parameter =
    Parameter::new("map_bbox", Text, "Like bbox, in the longitude and latitude of the tiles");
pub(super) const WHERE: Parameter =
    Parameter::new("where", Text, "Only rows that meet this SQL condition");
const EQUAL: Parameter =
    Parameter::new("eq.", Text, "Each parameter `eq.COLUMN` leaves only the rows with that value.");
pub(super) const CRS: Parameter =
    Parameter::new("crs", Text, "Reproject into this system, such as EPSG:4326");

const TABLE: Schema = Named(
    "Table",
    &Object(&[
        ("name", Text),
        ("rows", Count),
        ("key", TEXTS),
        ("key_kind", Words(&["natural", "surrogate"])),
        ("crs", MAYBE_TEXT),
        ("geometry", MAYBE_TEXT),
        ("columns", COLUMNS),
        ("constraints", TEXTS),
        ("ignored", TEXTS),
        ("editable", Flag),
        ("query?", Text),
    ]),
);

const VIEW: Schema = Named("View", &Object(&[("name", Text), ("query", Text)]));

const ROW: Schema =
    Named("Row", &Object(&[("key", Text), ("stamp", Count), ("values", VALUES), ("map?", SHAPE)]));

pub(super) const ROUTES: &[Route] = &[
    Route::new("GET /api/tables", "listTables", "List the tables and saved views")
        .query(&[AT])
        .answers(Object(&[
            ("version", Text),
            ("at", Count),
            ("tables", List(&TABLE)),
            ("views", List(&VIEW)),
        ]))
        .by(tables),
    Route::new(
        "GET /api/tables/{table}",
        "getTable",
        "Show the definition of a table or a saved view",
    )
    .query(&[AT])
    .answers(TABLE)
    .by(table),
    Route::new("GET /api/tables/{table}/rows", "listRows", "Read a page of rows, in key order")
        .query(&[AT, OFFSET, CURSOR, LIMIT, ONLY, BBOX, MAP_BBOX, WHERE, EQUAL, GEOMETRY, MAP])
        .answers(Object(&[
            ("at", Count),
            ("total", Count),
            ("rows", List(&ROW)),
            ("next", MAYBE_TEXT),
        ]))
        .by(rows),
    Route::new("GET /api/tables/{table}/row", "getRow", "Read one row")
        .query(&[KEY.required(), AT, GEOMETRY, MAP])
        .answers(ROW)
        .by(row),
    Route::new("GET /api/tables/{table}/export", "exportTable", "Download a table as a file")
        .query(&[FORMAT, FORMULAS, AT, ONLY, BBOX, MAP_BBOX, WHERE, EQUAL, CRS, ACCEPT_LOSS])
        .answers(Bytes)
        .sends(&[OCTETS])
        .by(export),
];

fn tables(request: &Request) -> Reply {
    let at = request.at()?;
    let tables = at.snapshot.schema().tables.iter();
    let tables = tables.map(|table| definition(request, &at, &table.name));
    let tables = tables.collect::<Result<Json>>()?;
    let views = &at.snapshot.schema().views;
    ok(
        json!({ "version": at.version.name, "at": at.snapshot.id(), "tables": tables, "views": views }),
    )
}

fn table(request: &Request) -> Reply {
    let at = request.at()?;
    match views::named(request, &at.snapshot)? {
        Some(view) => ok(views::definition(&view)?),
        None => ok(definition(request, &at, &request.name)?),
    }
}

fn definition(request: &Request, at: &Reference, name: &str) -> Result<Json> {
    let (session, view) = (&request.session, at.snapshot.table(name)?);
    let table = view.table();
    let name = format!("count {} {:?}", at.snapshot.id(), table.id);
    let rows = session.remember(name, || Ok((view.count()?, 0)))?;
    let is_present = at.snapshot.id() == at.version.head && !at.version.deleted;
    let rest = json!({
        "geometry": table.geometry().map(|column| &column.name),
        "editable": is_present && session.may_edit(&at.version.name, table),
    });
    Ok(merged(json::table(at.snapshot.schema(), table, *rows), rest))
}

/// The rows that a request's filters leave.
fn filtered(request: &Request, mut view: TableView) -> Result<(TableView, Filter)> {
    let mut filter = Filter::default();
    let extent = |name| request.text(name).map(str::parse::<Extent>).transpose();
    match (extent(BBOX.name)?, extent(MAP_BBOX.name)?) {
        (Some(_), Some(_)) => return Err(Error::invalid("give bbox or map_bbox, not both")),
        (extent, None) => filter.extent = extent,
        (None, Some(degrees)) => match MapSpace::of(&view)? {
            Some(space) => {
                // The two sides of the antimeridian may make no rectangle in the table's system.
                degrees.require_fits(None)?;
                filter.extent = view.reach()?.and_then(|reach| space.part_of(&reach, &degrees));
                filter.keys = filter.extent.is_none().then(Vec::new);
            }
            None => filter.extent = Some(degrees),
        },
    }
    filter.equal = equalities(request);
    if let Some(condition) = request.text(WHERE.name) {
        view = Expression::parse(condition)?.apply(view, &mut filter)?;
    }
    Ok((view, filter))
}

/// The column and the value of each parameter `eq.COLUMN`.
pub(super) fn equalities(request: &Request) -> Vec<(String, Value)> {
    let equal = |(name, value): &(String, String)| {
        Some((name.strip_prefix(EQUAL.name)?.to_owned(), Value::from(value.as_str())))
    };
    request.query.iter().filter_map(equal).collect()
}

/// The columns to read: those that are shown, then those that keys and map shapes need.
struct Reading<'a> {
    table: &'a Table,
    style: Style,
    columns: Vec<Column>,
    shown: usize,
}

impl<'a> Reading<'a> {
    fn of(request: &Request, at: &Snapshot, table: &'a Table) -> Result<Self> {
        let mut columns = match list(request, ONLY.name) {
            Some(names) => names.iter().map(|name| table.column(name).cloned()).collect(),
            None => Ok(table.columns.clone()),
        }?;
        let (shown, style) = (columns.len(), Style::of(request, table, &[at])?);
        let geometry = table.geometry().filter(|_| style.wants_map());
        for needed in table.key_columns().into_iter().chain(geometry) {
            if !columns.iter().any(|column| column.id == needed.id) {
                columns.push(needed.clone());
            }
        }
        Ok(Self { table, style, columns, shown })
    }

    fn names(&self) -> Option<Vec<String>> {
        Some(self.columns.iter().map(|column| column.name.clone()).collect())
    }

    fn rows(&self, page: &Page) -> Vec<Json> {
        let place = |id| self.columns.iter().position(|column| column.id == id);
        let key: Vec<usize> = self.table.key.iter().filter_map(|&id| place(id)).collect();
        let geometry = self.table.geometry().and_then(|column| place(column.id));
        let row = |(index, stamp)| {
            let arrays = page.batch.columns().iter().zip(&self.columns);
            let row: Vec<Value> =
                arrays.map(|(array, at)| Value::at(array, at.ty, index)).collect();
            let key = key_text(&Vec::from_iter(key.iter().map(|&at| row[at].clone())));
            let values = self.style.spelling.values(&self.columns[..self.shown], &row);
            let mut object = json!({ "key": key, "stamp": stamp, "values": values });
            let shape = match geometry.map(|at| &row[at]) {
                Some(Value::Geometry(wkb)) => Some(&wkb[..]),
                _ => None,
            };
            self.style.place(&mut object, "map", self.table, shape);
            object
        };
        page.stamps.iter().enumerate().map(row).collect()
    }
}

/// The state that a page is read at, and where it starts.
fn start(request: &Request, offset: usize) -> Result<(Snapshot, Start), Problem> {
    let at = request.at()?;
    let Some(cursor) = request.text(CURSOR.name) else {
        return Ok((at.snapshot, Start::Offset(offset as u64)));
    };
    if offset > 0 {
        return Err(Problem::bad("give offset or cursor, not both"));
    }
    let Cursor { state, after } = Cursor::parse(cursor)
        .ok_or_else(|| Problem::bad("the cursor is not one that a page gave"))?;
    Ok((request.session.snapshot(&format!("@{state}"))?, Start::After(after)))
}

fn rows(request: &Request) -> Reply {
    let (offset, limit) = request.page()?;
    let (at, start) = start(request, offset)?;
    if let Some(view) = views::named(request, &at)? {
        return views::rows(request, &at, view, start, limit);
    }
    let view = at.table(&request.name)?;
    let reading = Reading::of(request, &at, view.table())?;
    let paging = [AT, OFFSET, CURSOR, LIMIT, GEOMETRY].map(|parameter| parameter.name);
    let choice: Vec<_> =
        request.query.iter().filter(|(name, _)| !paging.contains(&&**name)).collect();
    let name = format!("rows {} {:?} {choice:?}", at.id(), view.table().id);
    let pages = request.session.remember(name, || {
        let (view, filter) = filtered(request, view.clone())?;
        let pages = view.scan(&Filter { columns: reading.names(), ..filter })?.pages();
        let weight = pages.weight();
        Ok((pages, weight))
    })?;
    let page = pages.page(&start, limit)?;
    let cursor = |key: &[u8]| Cursor { state: at.id(), after: key.to_vec() }.to_string();
    let next = page.last().filter(|_| page.more).map(cursor);
    let mut answer = json!({ "at": at.id(), "total": pages.total()?, "next": next });
    answer["rows"] = reading.rows(&page).into();
    ok(answer)
}

fn row(request: &Request) -> Reply {
    let (at, key) = (request.at()?.snapshot, request.text(KEY.name).unwrap_or_default());
    let view = at.table(&request.name)?;
    let (table, keys) = (view.table(), Some(vec![parse_key(view.table(), key)?]));
    let page =
        view.scan(&Filter { keys, ..Filter::default() })?.pages().page(&Start::Offset(0), 1)?;
    let missing = || Error::not_found("there is no such row").in_table(&table.name).at_key(key);
    ok(Reading::of(request, &at, table)?.rows(&page).pop().ok_or_else(missing)?)
}

fn export(request: &Request) -> Reply {
    let at = request.at()?.snapshot;
    if let Some(view) = views::named(request, &at)? {
        return views::export(request, view);
    }
    let (view, filter) = filtered(request, at.table(&request.name)?)?;
    let options = ExportOptions {
        columns: list(request, ONLY.name),
        extent: filter.extent,
        crs: request.text(CRS.name).map(Crs::parse).transpose()?,
        ..ExportOptions::default()
    };
    let name = view.table().name.clone();
    let condition = request.text(WHERE.name).map(str::to_owned);
    download(request, &name, |to| {
        export_view(
            &at,
            Selection { view, filter, condition },
            to,
            &options,
            request.session.now(),
            &Silent,
        )
        .map(drop)
    })
}
