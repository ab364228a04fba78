//! Saved views, at the addresses of tables.

use geostrata_core::{Filter, Snapshot, Start};
use geostrata_features::Cursor;
use geostrata_load::json::{self, merged};
use geostrata_load::{Silent, export_saved_view};
use geostrata_model::{Crs, Error, Result, Type};
use geostrata_sql::{Limits, Sql, ViewReader};
use serde_json::{Value as Json, json};

use super::download::download;
use super::request::{Request, list, ok, spelling};
use super::tables::{BBOX, CRS, MAP_BBOX, ONLY, WHERE, equalities};
use crate::{Problem, Reply};

/// The view that a request names; none if the state has no view of that name.
pub(super) fn named(request: &Request, at: &Snapshot) -> Result<Option<ViewReader>> {
    let limits = &request.app.config.limits;
    let limits = Limits { time: Some(limits.time), memory: Some(limits.sql_memory) };
    Sql::new(request.session.clone()).limits(limits).view(at, &request.name)
}

pub(super) fn definition(view: &ViewReader) -> Result<Json> {
    let geometry = view.fields().iter().find(|field| field.ty == Type::Geometry);
    let rest = json!({ "geometry": geometry.map(|field| &field.name), "editable": false });
    Ok(merged(json::saved_view(view.definition(), view.fields(), view.count()?), rest))
}

fn filtered(request: &Request, view: ViewReader) -> Result<ViewReader> {
    if request.text(MAP_BBOX.name).is_some() {
        return Err(Error::invalid("a view has no tiles, so it takes bbox and not map_bbox"));
    }
    let filter = Filter {
        columns: list(request, ONLY.name),
        extent: request.text(BBOX.name).map(str::parse).transpose()?,
        equal: equalities(request),
        ..Filter::default()
    };
    view.only(&filter, request.text(WHERE.name))
}

/// A view has no key, so a row goes by its position, and a cursor holds the next position.
pub(super) fn rows(
    request: &Request,
    at: &Snapshot,
    view: ViewReader,
    start: Start,
    limit: usize,
) -> Reply {
    let offset = match start {
        Start::Offset(offset) => offset,
        Start::After(bytes) => u64::from_be_bytes(
            bytes.try_into().map_err(|_| Problem::bad("the cursor is not one that a page gave"))?,
        ),
    };
    let view = filtered(request, view)?;
    let total = view.count()?;
    let offset = offset.min(total);
    let page = view.page(offset as usize, limit)?;
    let columns = json::loose_columns(page.fields());
    let values = page.values()?;
    let end = offset + values.len() as u64;
    let row = |(row, position): (&Vec<_>, u64)| {
        let values = spelling(request).values(&columns, row);
        json!({ "key": position.to_string(), "stamp": at.id(), "values": values })
    };
    let next = Cursor { state: at.id(), after: end.to_be_bytes().to_vec() };
    ok(json!({
        "at": at.id(),
        "total": total,
        "next": (end < total).then(|| next.to_string()),
        "rows": Json::from_iter(values.iter().zip(offset + 1..).map(row)),
    }))
}

pub(super) fn export(request: &Request, view: ViewReader) -> Reply {
    let view = filtered(request, view)?;
    let crs = request.text(CRS.name).map(Crs::parse).transpose()?;
    let name = &view.definition().name;
    download(request, name, |to| {
        let rows = view.rows()?.spool(&to.path.with_file_name("."))?;
        export_saved_view(name, rows, to, crs.as_ref(), request.session.now(), &Silent).map(drop)
    })
}
