//! What the footer says of the table: its columns, and which of them are not data.

use std::path::Path;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use geostrata_model::convert::quote;
use geostrata_model::{Error, Field, Result, Type};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::schema::types::Type as StoredType;

use super::column::Column;
use super::geo::{Geo, footer_value};
use super::source::Source;
use crate::layer::unreadable_record;
use crate::parquet::RECORD_KEY;
use crate::{LayerInfo, Loss, Record};

/// What pandas calls an index that has no name.
const PANDAS_INDEX: &str = "__index_level_0__";

pub(super) fn describe(
    path: &Path,
    source: &Source,
    footer: &ArrowReaderMetadata,
    loss: Loss,
) -> Result<(LayerInfo, Vec<Column>)> {
    let mut info = LayerInfo::default();
    let record = footer_value(footer, RECORD_KEY).map(serde_json::from_str::<Record>);
    info.record = record.transpose().map_err(unreadable_record)?;
    let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    info.name = info.record.as_ref().map_or_else(stem, |record| record.table.clone());

    let geo = Geo::read(footer)?;
    let stored_types = footer.parquet_schema().root_schema().get_fields();
    let mut found: Vec<(Field, Column, bool)> = Vec::new();
    for (root, (arrow, stored)) in footer.schema().fields().iter().zip(stored_types).enumerate() {
        let name = arrow.name();
        if geo.is_covering(arrow) || (name == PANDAS_INDEX && counts_rows(source, footer, root)?) {
            continue;
        }
        require_new(name, found.iter().map(|(field, ..)| field))?;
        let (mut field, column, crs_assumed) =
            column(&geo, root, (arrow, Some(&**stored)), loss, &mut info.notices)?;
        if let Some(record) = &info.record {
            refine(&mut field, record);
        }
        found.push((field, column, crs_assumed));
    }
    if found.is_empty() {
        return Err(Error::invalid("the file has no columns"));
    }
    if let Some(first) = found.iter().position(|(field, ..)| field.ty == Type::Geometry) {
        let primary = found
            .iter()
            .position(|(field, ..)| field.ty == Type::Geometry && geo.is_primary(&field.name));
        found[first..=primary.unwrap_or(first)].rotate_right(1);
        info.crs_assumed = found[first].2;
    }
    let columns;
    (info.fields, columns) = found.into_iter().map(|(field, column, _)| (field, column)).unzip();
    Ok((info, columns))
}

pub(super) fn require_new<'a>(
    name: &str,
    mut taken: impl Iterator<Item = &'a Field>,
) -> Result<()> {
    if taken.any(|field| field.is_named(name)) {
        return Err(Error::invalid(format!("two columns are named {}", quote(name)))
            .with_hint("rename one; names must differ by more than case"));
    }
    Ok(())
}

/// One column, how to decode it, and whether its coordinate system is only assumed.
pub(super) fn column(
    geo: &Geo<'_>,
    root: usize,
    (arrow, stored): (&arrow::datatypes::Field, Option<&StoredType>),
    loss: Loss,
    notices: &mut Vec<String>,
) -> Result<(Field, Column, bool)> {
    let in_column = |error: Error| error.in_column(arrow.name());
    let geometry = geo.column(arrow, stored, loss, notices).map_err(in_column)?;
    let column = match &geometry {
        Some(geometry) => {
            Column::geometry(root, arrow, stored, &geometry.encoding).map_err(in_column)?
        }
        None => Column::plain(root, arrow, stored),
    };
    let crs_assumed = geometry.as_ref().is_some_and(|geometry| geometry.crs_assumed);
    let geometry = geometry.map(|geometry| geometry.info);
    Ok((Field { geometry, ..Field::new(arrow.name(), column.ty) }, column, crs_assumed))
}

/// Takes from the record what Parquet has no words for, unless the file has since been changed.
fn refine(field: &mut Field, record: &Record) {
    let Some(recorded) = record
        .fields
        .iter()
        .find(|recorded| recorded.is_named(&field.name) && recorded.ty == field.ty)
    else {
        return;
    };
    field.provisional = recorded.provisional;
    if let (Some(found), Some(recorded)) = (&mut field.geometry, &recorded.geometry) {
        let same_crs = match (&recorded.crs, &found.crs) {
            (Some(recorded), Some(found)) => recorded.is_equivalent(found),
            // The writer leaves a system that it cannot spell unknown.
            (Some(recorded), None) => recorded.projjson().is_none(),
            (None, found) => found.is_none(),
        };
        if same_crs && recorded.edges.is_some() == found.edges.is_some() {
            *found = recorded.clone();
        }
    }
}

/// Whether a column holds just 0, 1, 2 and so on.
fn counts_rows(source: &Source, footer: &ArrowReaderMetadata, root: usize) -> Result<bool> {
    if footer.schema().field(root).data_type() != &DataType::Int64 {
        return Ok(false);
    }
    let mut expected = 0..;
    for part in super::split(footer.metadata().row_groups()) {
        for batch in source.read(footer, &[root], &part)? {
            if !batch?
                .column(0)
                .as_primitive::<Int64Type>()
                .iter()
                .all(|value| value == expected.next())
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
