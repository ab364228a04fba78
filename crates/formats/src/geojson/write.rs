//! Writing rows as features, one a line.

use std::path::Path;

use arrow::array::{AsArray, RecordBatch};
use geostrata_model::{Error, Field, Result, Type, hint};
use serde_json::json;

use super::json::{Cells, write_string};
use super::object::{RECORD, VERBATIM};
use super::{crs, shape};
use crate::text::{Fault, write_rows};
use crate::{Format, Loss, Output, WriteOptions};

struct Encoder<'a> {
    fields: &'a [Field],
    /// Each field's name as JSON, with the colon.
    labels: Vec<String>,
    geometry: Option<usize>,
    id: Option<usize>,
    /// What goes before and after each feature.
    around: [&'a str; 2],
    loss: Loss,
}

/// Writes a FeatureCollection or a sequence of features, and returns their number.
pub(crate) fn write(
    path: &Path,
    format: Format,
    output: &Output<'_>,
    options: &WriteOptions,
) -> Result<u64> {
    if options.xy.is_some() {
        return Err(Error::invalid("only CSV and TSV files have coordinate columns")
            .with_hint(hint!("leave " {xy} " out")));
    }
    let (fields, is_sequence) = (output.rows.fields(), format == Format::GeoJsonSeq);
    let is_strict = is_sequence && options.loss == Loss::Refuse;
    let geometry = fields.iter().position(|field| field.ty == Type::Geometry);
    let mut members = String::new();
    if let Some(field) = geometry.map(|index| &fields[index]) {
        let known = field.geometry.as_ref().and_then(|geometry| geometry.crs.as_ref());
        match (crs::member(known), known) {
            (Some(_), Some(known)) if is_strict => {
                return Err(Error::refused(format!(
                    "readers take a GeoJSON sequence for CRS84, not {known}"
                ))
                .in_column(&field.name)
                .with_hint(hint!(
                    "write a .geojson, or add " {accept_loss = true}
                    " to write the coordinates as they are"
                )));
            }
            (Some(member), _) => members = format!(",\"crs\":{member}"),
            (None, _) => {}
        }
    }
    let record = output.full_record();
    members += &format!(",\"{RECORD}\":{}", json!(record));
    let id = match &record.key[..] {
        [key] => fields.iter().position(|field| field.is_named(key) && can_be_id(field.ty)),
        _ => None,
    };
    let labels = fields.iter().map(|field| format!("{}:", json!(field.name))).collect();
    let around = if is_sequence { ["", "\n"] } else { [",\n", ""] };
    let encoder = Encoder { fields, labels, geometry, id, around, loss: options.loss };
    let encode = |batch: &RecordBatch, out: &mut String| encoder.encode(batch, out);
    if !is_sequence {
        let head = format!("{{\"type\":\"FeatureCollection\"{members},\"features\":[");
        return write_rows(
            path,
            output,
            [&head, "\n]}\n"],
            |first| first.replace_range(..1, ""),
            encode,
        );
    }
    let add_members = |first: &mut String| {
        let end = first.find("}\n").expect("every feature ends its line");
        first.insert_str(end, &members);
    };
    match write_rows(path, output, ["", ""], add_members, encode)? {
        0 if is_strict => {
            Err(Error::refused("a GeoJSON sequence with no rows cannot hold the columns")
                .with_hint(hint!(
                    "write a .geojson, or add " {accept_loss = true} " to write an empty file"
                )))
        }
        rows => Ok(rows),
    }
}

/// An id is a string or a number.
fn can_be_id(ty: Type) -> bool {
    !matches!(ty, Type::Empty | Type::Boolean | Type::Json | Type::Geometry)
}

impl Encoder<'_> {
    fn encode(&self, batch: &RecordBatch, out: &mut String) -> Result<(), Fault> {
        let columns = self.fields.iter().zip(batch.columns());
        let columns: Vec<_> = columns.map(|(field, array)| Cells::new(array, field.ty)).collect();
        let mut verbatim = String::new();
        for row in 0..batch.num_rows() {
            out.extend([self.around[0], "{\"type\":\"Feature\","]);
            if let Some(id) =
                self.id.map(|index| &columns[index]).filter(|id| id.array.is_valid(row))
            {
                out.push_str("\"id\":");
                id.write_property(row, out);
                out.push(',');
            }
            out.push_str("\"properties\":{");
            let mut comma = "";
            for (index, (column, label)) in columns.iter().zip(&self.labels).enumerate() {
                if self.geometry != Some(index) {
                    out.extend([std::mem::replace(&mut comma, ","), label]);
                    if let Some(json) = column.write_property(row, out) {
                        verbatim.extend([",", label]);
                        write_string(json, &mut verbatim);
                    }
                }
            }
            out.push_str("},\"geometry\":");
            match self.geometry.filter(|&index| columns[index].array.is_valid(row)) {
                Some(index) => {
                    shape::write(columns[index].array.as_binary::<i32>().value(row), self.loss, out)
                        .map_err(|error| (row, error.in_column(&self.fields[index].name)))?
                }
                None => out.push_str("null"),
            }
            if !verbatim.is_empty() {
                out.extend([",\"", VERBATIM, "\":{", &verbatim[1..], "}"]);
                verbatim.clear();
            }
            out.extend(["}", self.around[1]]);
        }
        Ok(())
    }
}
