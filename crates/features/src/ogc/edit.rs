//! Creating, replacing, updating and deleting features.
//!
//! GeoJSON shows some values only roughly: shapes with curves or M, reprojected shapes, the
//! spacing of JSON. So whatever comes back as it was served is left as it is stored.

use geostrata_core::{Action, Cells, Edited, Page, RowEdit, Which, key_text, parse_key};
use geostrata_formats::Loss;
use geostrata_formats::json::{read_geometry, read_value};
use geostrata_formats::reproject::move_points;
use geostrata_model::convert::without_offset;
use geostrata_model::geometry::Shape;
use geostrata_model::{Column, Error, ErrorKind, KeyKind, Result, Table, Type, Value};
use serde_json::value::RawValue;

use super::collection::{Collection, segment};
use super::encode::Encoder;
use super::feature::{Feature, is_null, merged, parse};
use super::items::etag;
use super::parameters::Parameters;
use super::system::System;
use super::{Client, Query, Service};

const MESSAGE: &str = "Edit features";
/// How often an edit starts again because someone else has changed its row in the meantime.
const ATTEMPTS: usize = 200;

/// What a request to write brings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Edit<'a> {
    /// The query.
    pub query: &'a Query,
    /// The body.
    pub body: &'a [u8],
    /// The `Content-Crs` header.
    pub crs: Option<&'a str>,
    /// The `If-Match` header.
    pub if_match: Option<&'a str>,
}

/// What to do to a feature that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Take the body in its place. Properties that are left out become null.
    Replace,
    /// Apply the body as a JSON merge patch.
    Update,
    /// Delete it.
    Delete,
}

/// A feature after a write.
#[derive(Debug)]
pub struct Written {
    /// Its address, which changes with its key.
    pub location: String,
    /// Its tag, unless it has been deleted.
    pub etag: Option<String>,
}

impl Service {
    /// Whether the account may change a collection's features here.
    pub fn may_edit(&self, name: &str) -> Result<bool> {
        let snapshot = self.session.snapshot(&self.reference)?;
        Ok(self.session.may_edit(&self.reference, snapshot.schema().table(name)?))
    }

    /// Adds a feature. A surrogate key is always drawn, so a copy of a feature is a new one.
    pub fn create(&self, name: &str, edit: Edit<'_>) -> Result<Written> {
        self.session.writable(&self.reference)?;
        let collection = self.open(name)?;
        Parameters::new(edit.query, &[])?;
        let (table, feature) = (collection.table(), Feature::whole(edit.body)?);
        let system = collection.systems.find(edit.crs)?;
        let mut cells = Cells::new();
        if let Some(id) = feature.id.as_ref().filter(|_| table.key_kind == KeyKind::Natural) {
            // The properties have the last word, so an id that is no key only matters without them.
            let key = table.key_columns().into_iter().zip(parse_key(table, id).unwrap_or_default());
            cells.extend(key.map(|(column, value)| (column.name.clone(), value)));
        }
        for (column, json) in given(table, &feature)? {
            if let Some(json) = json.filter(|json| !is_null(json) && !is_surrogate(table, column)) {
                cells.push((column.name.clone(), value(self.client, column, json.get())?));
            }
        }
        if let Some((column, json)) = given_geometry(table, &feature)?.filter(|it| !is_null(it.1)) {
            let stored = system.store(&read_geometry(json)?, None, Loss::Refuse)?;
            cells.push((column.name.clone(), Value::Geometry(stored)));
        }
        let insert = RowEdit::new(&table.name, Action::Insert(cells));
        Ok(self.written(table, &self.session.edit_row(&self.reference, insert, MESSAGE)?))
    }

    /// Replaces, updates or deletes a feature.
    pub fn change(&self, name: &str, id: &str, change: Change, edit: Edit<'_>) -> Result<Written> {
        self.session.writable(&self.reference)?;
        for _ in 0..ATTEMPTS {
            let collection = self.open(name)?;
            let (table, (key, row)) = (collection.table(), collection.row(id)?);
            let (stamp, tag) = (row.stamps[0], etag(row.stamps[0]));
            let matches = |tags: &str| tags.split(',').any(|it| ["*", &tag].contains(&it.trim()));
            if !edit.if_match.is_none_or(matches) {
                let error =
                    Error::new(ErrorKind::Stale, "the feature has changed since it was read");
                return Err(error.with_hint("read it again, and repeat the edit"));
            }
            let action = match change {
                Change::Delete => {
                    Parameters::new(edit.query, &[]).map(|_| Action::Delete(Which::Key(key)))?
                }
                _ => {
                    let cells = changed_cells(self.client, &collection, &key, &row, change, edit)?;
                    Action::Update(Which::Key(key), cells)
                }
            };
            // The cells were worked out against this very row.
            let edit = RowEdit { expect: Some(stamp), ..RowEdit::new(&table.name, action) };
            match self.session.edit_row(&self.reference, edit, MESSAGE) {
                Err(error) if error.kind() == ErrorKind::Stale => {}
                edited => {
                    let Written { location, etag } = self.written(table, &edited?);
                    return Ok(Written {
                        location,
                        etag: etag.filter(|_| change != Change::Delete),
                    });
                }
            }
        }
        Err(Error::new(ErrorKind::Busy, "others keep changing the feature").with_hint("try again"))
    }

    fn written(&self, table: &Table, edited: &Edited) -> Written {
        let location = format!("{}/items/{}", self.address(table), segment(&key_text(&edited.key)));
        Written { location, etag: edited.stamp.map(etag) }
    }
}

pub(super) fn is_surrogate(table: &Table, column: &Column) -> bool {
    table.key_kind == KeyKind::Surrogate && table.key.contains(&column.id)
}

/// The value that a property's JSON stands for. A local time may come with the editor's offset.
fn value(client: Client, column: &Column, json: &str) -> Result<Value> {
    let ty = column.ty;
    let from_text = |text: &str| Ok(Value::at(&Value::array(&[text.into()], ty)?, ty, 0));
    let value = match serde_json::from_str::<String>(json) {
        Ok(text) if ty == Type::Timestamp => from_text(without_offset(&text)),
        Ok(text) if client.needs_as_text(ty) => from_text(&text),
        _ => read_value(parse(json)?, ty).or_else(|error| {
            client.shorten_number(ty, json).map_or(Err(error), |shorter| from_text(&shorter))
        }),
    };
    value.map_err(|error| error.in_column(&column.name))
}

/// Each column that is a property, with the value that the feature gives it.
fn given<'t, 'f>(
    table: &'t Table,
    feature: &Feature<'f>,
) -> Result<Vec<(&'t Column, Option<&'f RawValue>)>> {
    let is_property = |column: &&Column| table.geometry().is_none_or(|it| it.id != column.id);
    let mut given: Vec<_> = table.columns.iter().filter(is_property).map(|it| (it, None)).collect();
    for (name, json) in &feature.properties.0 {
        let Some((_, slot)) = given.iter_mut().find(|(column, _)| column.is_named(name)) else {
            let hint = "the collection's schema lists its properties";
            return Err(Error::invalid("there is no such property")
                .in_column(name)
                .with_hint(hint));
        };
        if slot.replace(*json).is_some() {
            return Err(Error::invalid("the property appears twice").in_column(name));
        }
    }
    Ok(given)
}

fn given_geometry<'t, 'f>(
    table: &'t Table,
    feature: &Feature<'f>,
) -> Result<Option<(&'t Column, &'f RawValue)>> {
    if table.geometry().is_none() && feature.geometry.is_some_and(|json| !is_null(json)) {
        let error = Error::invalid("the table has no geometry").in_table(&table.name);
        return Err(error.with_hint("send null as the geometry"));
    }
    Ok(table.geometry().zip(feature.geometry))
}

/// The cells in which a replacement or a patch differs from the row as it is served.
fn changed_cells(
    client: Client,
    collection: &Collection,
    key: &[Value],
    row: &Page,
    change: Change,
    edit: Edit<'_>,
) -> Result<Cells> {
    let (table, system) = (collection.table(), collection.systems.find(edit.crs)?);
    let loss = match Parameters::new(edit.query, &["accept-loss"])?.get("accept-loss") {
        Some("true") => Loss::Accept,
        None | Some("false") => Loss::Refuse,
        Some(_) => return Err(Error::invalid("accept-loss is true or false")),
    };
    let is_patch = change == Change::Update;
    let feature = if is_patch { Feature::patch(edit.body)? } else { Feature::whole(edit.body)? };
    if feature.id.as_ref().is_some_and(|id| parse_key(table, id).ok().as_deref() != Some(key)) {
        return Err(Error::invalid("the feature's id is not the one in the address")
            .with_hint("to change a key, change its properties"));
    }
    let mut encoder = Encoder::new(table, &row.batch, system, client);
    let mut cells = Cells::new();
    for (column, json) in given(table, &feature)? {
        let mut served = String::new();
        encoder.cell(table.index_of(column.id), 0, &mut served)?;
        let new = match json {
            None if is_patch || table.key.contains(&column.id) => continue,
            None => Value::Null,
            Some(json) if is_patch && column.ty == Type::Json => {
                value(client, column, &merged(&served, json)?)?
            }
            Some(json) => value(client, column, json.get())?,
        };
        // As text, NaN is itself and the two zeros differ.
        if value(client, column, &served).is_ok_and(|old| format!("{old:?}") == format!("{new:?}"))
        {
            continue;
        }
        match (is_surrogate(table, column), new) {
            (true, Value::Null) => {}
            (true, _) => return Err(Error::invalid("it is read-only").in_column(&column.name)),
            (false, new) => cells.push((column.name.clone(), new)),
        }
    }
    if let Some((column, json)) = given_geometry(table, &feature)? {
        let mut served = String::new();
        // A shape that has no place in this system can still be replaced.
        let served = encoder.geometry(0, &mut served).ok().map(|()| served);
        let patched =
            is_patch.then(|| merged(served.as_deref().unwrap_or("null"), json)).transpose()?;
        let json = patched.as_deref().unwrap_or(json.get());
        let new = changed_shape(json, served.as_deref(), encoder.shape(0), system, loss);
        cells.extend(
            new.map_err(|it| it.in_column(&column.name))?.map(|it| (column.name.clone(), it)),
        );
    }
    Ok(cells)
}

/// What to store for the geometry `json`; none if that is what is `served` of the `stored` one.
fn changed_shape(
    json: &str,
    served: Option<&str>,
    stored: Option<&[u8]>,
    system: &System,
    loss: Loss,
) -> Result<Option<Value>> {
    let read = |json| parse::<Option<&RawValue>>(json)?.map(read_geometry).transpose();
    let new = read(json)?;
    let served = served.map(read).transpose()?;
    if served.is_some_and(|served| is_same(served.as_deref(), new.as_deref())) {
        return Ok(None);
    }
    let Some(new) = new else { return Ok(Some(Value::Null)) };
    if let Some(old) = stored.filter(|_| loss == Loss::Refuse).map(Shape::parse).transpose()? {
        let new = Shape::parse(&new)?.ty();
        let lost = match () {
            () if old.is_empty() => None,
            () if !old.is_simple() => Some("curves or surfaces"),
            () if old.ty().m && !new.m => Some("M values"),
            () if old.ty().z && !new.z => Some("Z values"),
            () => None,
        };
        if let Some(lost) = lost {
            return Err(Error::refused(format!("the stored shape would lose its {lost}"))
                .with_hint("edit it in a working copy, or add accept-loss=true to the address"));
        }
    }
    system.store(&new, stored, loss).map(|wkb| Some(Value::Geometry(wkb)))
}

/// Whether two shapes are equal but for the sign of a zero, which JavaScript does not write.
fn is_same(a: Option<&[u8]>, b: Option<&[u8]>) -> bool {
    let plain = |wkb: &[u8]| {
        let mut plain = Vec::new();
        let step = |(x, y): (f64, f64)| Ok((x + 0.0, y + 0.0));
        move_points(&Shape::parse(wkb).ok()?, &step, &mut plain).ok()?;
        Some(plain)
    };
    a.map(plain) == b.map(plain)
}
