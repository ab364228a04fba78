//! A FlatGeobuf file as a layer.

use std::ops::Range;
use std::path::Path;

use flatbuffers::VerifierOptions;
use flatgeobuf::packed_r_tree::PackedRTree;
use flatgeobuf::{ColumnType, Feature, Header};
use geostrata_model::convert::Builder;
use geostrata_model::geometry::{Kind, ShapeType};
use geostrata_model::{Crs, Error, Field, GeometryInfo, Position, Result, Type, hint};
use memmap2::Mmap;

use super::{MAGIC, RECORD_KEY, shape};
use crate::binary::{Records, Table, batches, bytes_at, damaged, map};
use crate::text::{Fault, MAX_COLUMNS, layer_name, too_many_columns};
use crate::{Layer, LayerInfo, Loss, ReadOptions, Record};

/// The table that starts at `start`, with the length before it.
fn sized(bytes: &[u8], start: usize) -> Option<&[u8]> {
    let length = u32::from_le_bytes(bytes_at(bytes, start)?) as usize;
    bytes.get(start..)?.get(..length.checked_add(4)?)
}

/// Tables may share parts, so a small one could otherwise unfold into a huge one.
fn limits(table: &[u8]) -> VerifierOptions {
    let max_apparent_size = table.len().saturating_mul(16) + 1024;
    VerifierOptions { max_apparent_size, max_tables: usize::MAX, ..VerifierOptions::default() }
}

/// The type that holds every value of a column, the narrower ones to try, and its values' size.
fn types(ty: ColumnType) -> Option<(Type, &'static [Type], Option<usize>)> {
    Some(match ty {
        ColumnType::Bool => (Type::Boolean, &[], Some(1)),
        ColumnType::Byte | ColumnType::UByte => (Type::Int16, &[], Some(1)),
        ColumnType::Short => (Type::Int16, &[], Some(2)),
        ColumnType::UShort => (Type::Int32, &[], Some(2)),
        ColumnType::Int => (Type::Int32, &[], Some(4)),
        ColumnType::UInt => (Type::Int64, &[], Some(4)),
        ColumnType::Long => (Type::Int64, &[], Some(8)),
        ColumnType::ULong => (Type::Decimal(20, 0), &[Type::Int64], Some(8)),
        ColumnType::Float => (Type::Float32, &[], Some(4)),
        ColumnType::Double => (Type::Float64, &[], Some(8)),
        ColumnType::String => (Type::Text, &[], None),
        ColumnType::Json => (Type::Text, &[Type::Json], None),
        ColumnType::DateTime => (Type::Text, &[Type::Timestamp, Type::Instant], None),
        ColumnType::Binary => (Type::Binary, &[], None),
        _ => return None,
    })
}

struct Features {
    map: Mmap,
    /// Where each feature starts, and where the last ends.
    offsets: Vec<usize>,
    /// Each column's type, and the size of its values if they have one.
    columns: Vec<(ColumnType, Option<usize>)>,
    /// The index of the geometry among the fields; the columns stand around it.
    geometry: usize,
    code: u8,
    dimensions: [bool; 2],
}

impl Features {
    fn feature(&self, row: usize) -> Result<Feature<'_>> {
        let bytes = &self.map[self.offsets[row]..self.offsets[row + 1]];
        let feature =
            flatbuffers::size_prefixed_root_with_opts::<Feature<'_>>(&limits(bytes), bytes)
                .map_err(|cause| damaged("the feature is not well-formed").because(cause))?;
        if feature.columns().is_some_and(|columns| !columns.is_empty()) {
            return Err(Error::invalid("the feature has columns of its own")
                .with_hint("write the file again with its columns in the header"));
        }
        Ok(feature)
    }

    /// Finds each column's value in a feature's properties.
    fn split<'a>(&self, mut rest: &'a [u8], values: &mut [Option<&'a [u8]>]) -> Option<()> {
        values.fill(None);
        // Some writers leave one byte of padding.
        while rest.len() > 1 {
            let index = usize::from(u16::from_le_bytes(bytes_at(rest.split_off(..2)?, 0)?));
            let size = match self.columns.get(index)?.1 {
                Some(size) => size,
                None => u32::from_le_bytes(bytes_at(rest.split_off(..4)?, 0)?) as usize,
            };
            values[index] = Some(rest.split_off(..size)?);
        }
        Some(())
    }
}

fn push(ty: ColumnType, value: &[u8], cells: &mut Builder) -> Result<()> {
    let word = || value.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    match ty {
        ColumnType::Bool => cells.push_boolean(word() != 0),
        ColumnType::Byte => cells.push_integer((word() as i8).into()),
        ColumnType::Short => cells.push_integer((word() as i16).into()),
        ColumnType::Int => cells.push_integer((word() as i32).into()),
        ColumnType::UByte | ColumnType::UShort | ColumnType::UInt | ColumnType::Long => {
            cells.push_integer(word() as i64)
        }
        ColumnType::ULong => cells.push_text(&word().to_string()),
        ColumnType::Float => cells.push_float(f32::from_bits(word() as u32).into()),
        ColumnType::Double => cells.push_float(f64::from_bits(word())),
        ColumnType::Binary => cells.push_bytes(value),
        _ => cells.push_text(str::from_utf8(value).map_err(|_| damaged("the text is not UTF-8"))?),
    }
}

impl Records for Features {
    fn fill(
        &self,
        rows: Range<usize>,
        fields: &[Field],
        columns: &mut [(usize, Builder)],
    ) -> Result<(), Fault> {
        let (mut values, mut wkb) = (vec![None; self.columns.len()], Vec::new());
        for row in rows {
            let feature = self.feature(row).map_err(|error| (row, error))?;
            self.split(feature.properties().map_or(&[], |it| it.bytes()), &mut values)
                .ok_or_else(|| (row, damaged("the feature's values do not fit its columns")))?;
            for (index, cells) in columns.iter_mut() {
                let column = *index - usize::from(*index > self.geometry);
                let pushed = if *index == self.geometry {
                    feature.geometry().map(|geometry| {
                        wkb.clear();
                        shape::decode(&geometry, self.code, self.dimensions, &mut wkb)?;
                        cells.push_bytes(&wkb)
                    })
                } else {
                    values[column].map(|value| push(self.columns[column].0, value, cells))
                };
                match pushed {
                    Some(pushed) => pushed.map_err(|e| (row, e.in_column(&fields[*index].name)))?,
                    None => cells.push_null(),
                }
            }
        }
        Ok(())
    }
}

/// Where the features lie, after the header that ends at `start`.
fn offsets(bytes: &[u8], header: &Header<'_>, mut start: usize) -> Result<Vec<usize>> {
    let (count, node_size) = (header.features_count(), header.index_node_size());
    let lacking = || damaged(&format!("it does not have the {count} features that it counts"));
    if count > bytes.len() as u64 || count > 0 && node_size == 1 {
        return Err(lacking());
    }
    if count > 0 && node_size > 0 {
        start += PackedRTree::index_size(count as usize, node_size);
    }
    let mut offsets = vec![start];
    while start < bytes.len() {
        let number = Position::Feature(offsets.len() as u64);
        start += sized(bytes, start)
            .ok_or_else(|| damaged("the feature is not whole").at(number))?
            .len();
        offsets.push(start);
    }
    // Zero stands for a count that the writer did not know.
    if count == 0 || count == offsets.len() as u64 - 1 { Ok(offsets) } else { Err(lacking()) }
}

fn crs(header: &Header<'_>, loss: Loss) -> Result<Option<Crs>> {
    let Some(crs) = header.crs() else { return Ok(None) };
    let number = Some(crs.code()).filter(|&code| code != 0).map(|code| code.to_string());
    let code = number.as_deref().or(crs.code_string()).filter(|code| !code.is_empty());
    let wkt =
        crs.wkt().filter(|wkt| !wkt.is_empty()).map(|wkt| without_epoch(wkt, loss)).transpose()?;
    if code.is_none() && wkt.is_none() {
        return Ok(None);
    }
    let authority = crs.org().filter(|name| !name.is_empty()).unwrap_or("EPSG");
    Crs::from_parts(code.map(|code| (authority, code)), wkt).map(Some)
}

/// The system inside `COORDINATEMETADATA[system, EPOCH[year]]`.
fn without_epoch(wkt: &str, loss: Loss) -> Result<&str> {
    let inner = wkt.strip_prefix("COORDINATEMETADATA[").and_then(|rest| rest.rsplit_once("EPOCH["));
    let Some((system, epoch)) = inner else { return Ok(wkt) };
    crate::layer::drop_epoch(epoch.trim_end().trim_end_matches(']'), loss)?;
    Ok(system.trim().trim_end_matches(','))
}

fn record(header: &Header<'_>) -> Result<Option<Record>> {
    // Other programs keep what they like in the metadata.
    let metadata = header.metadata().and_then(|text| serde_json::from_str(text).ok());
    let ours =
        metadata.and_then(|mut all: serde_json::Value| Some(all.get_mut(RECORD_KEY)?.take()));
    ours.map(serde_json::from_value).transpose().map_err(crate::layer::unreadable_record)
}

pub(crate) fn open(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    let map = map(path)?;
    if !map.starts_with(&MAGIC[..7]) {
        return Err(Error::invalid("it is not FlatGeobuf of version 3")
            .with_hint("check its extension; files of older versions are not read"));
    }
    let head = sized(&map, MAGIC.len()).ok_or_else(|| damaged("the header is not whole"))?;
    let header = flatbuffers::size_prefixed_root_with_opts::<Header<'_>>(&limits(head), head)
        .map_err(|cause| damaged("the header is not well-formed").because(cause))?;
    if (header.has_t() || header.has_tm()) && options.loss == Loss::Refuse {
        return Err(Error::refused("its coordinates have a time, which Geostrata cannot hold")
            .with_hint(hint!("add " {accept_loss = true} " to leave the times out")));
    }
    let offsets = offsets(&map, &header, MAGIC.len() + head.len())?;
    let name = layer_name(path, header.name().filter(|name| !name.is_empty()), options)?;
    let mut info = LayerInfo { name, record: record(&header)?, ..LayerInfo::default() };
    let recorded = info.record.clone().map(|record| record.fields).unwrap_or_default();
    let (mut columns, mut preferred) = (Vec::new(), Vec::new());
    for column in header.columns().unwrap_or_default() {
        if columns.len() == MAX_COLUMNS {
            return Err(too_many_columns());
        }
        let (ty, narrower, size) = types(column.type_())
            .ok_or_else(|| damaged("the type is not known").in_column(column.name()))?;
        let wanted = if column.name().is_empty() { "column" } else { column.name() };
        let mut field = Field::new(Field::free_name(wanted, info.fields.iter()), ty);
        let is_same = |old: &&Field| {
            old.name == field.name && super::write::column_type(old.ty) == column.type_()
        };
        let old = recorded.iter().find(is_same);
        field.provisional = old.is_some_and(|old| old.provisional);
        let exact = old.map(|old| old.ty).filter(|&exact| exact != ty);
        preferred.push((Vec::from_iter(exact.into_iter().chain(narrower.iter().copied())), old));
        if !column.nullable() {
            info.model.column(&field).not_null = true;
        }
        info.model.table.unique.extend(column.unique().then(|| vec![field.name.clone()]));
        info.key.extend(column.primary_key().then(|| field.name.clone()));
        info.fields.push(field);
        columns.push((column.type_(), size));
    }
    let (code, dimensions) = (header.geometry_type().0, [header.has_z(), header.has_m()]);
    let old = recorded.iter().position(|field| field.ty == Type::Geometry);
    // A table without geometry comes back without it.
    let geometry = match old {
        None if info.record.is_some() && code == 0 => usize::MAX,
        _ => old.unwrap_or(usize::MAX).min(columns.len()),
    };
    if geometry <= columns.len() {
        let [z, m] = dimensions;
        let declared =
            Kind::from_code(code.into()).map_or(0, |kind| ShapeType { kind, z, m }.code());
        let mut own = GeometryInfo { crs: crs(&header, options.loss)?, declared, edges: None };
        if let Some(old) = old.and_then(|index| recorded[index].geometry.clone()) {
            let agrees = |crs: &Crs| own.crs.as_ref().is_some_and(|own| own.is_equivalent(crs));
            own = GeometryInfo { crs: old.crs.clone().filter(agrees).or(own.crs), ..old };
        }
        let name = old.map_or("geometry", |index| &recorded[index].name);
        let field = Field::new(Field::free_name(name, info.fields.iter()), Type::Geometry);
        info.fields.insert(geometry, Field { geometry: Some(own), ..field });
    }
    let batches = batches(offsets.windows(2).map(|pair| pair[1] - pair[0]));
    let records = Box::new(Features { map, offsets, columns, geometry, code, dimensions });
    let mut table = Table { path: path.to_owned(), info, records, batches };
    for (column, (types, old)) in preferred.into_iter().enumerate() {
        let index = column + usize::from(column >= geometry);
        table.prefer(index, &types);
        let field = &mut table.info.fields[index];
        field.geometry = old.filter(|old| old.ty == field.ty).and_then(|old| old.geometry.clone());
    }
    Ok(vec![Box::new(table)])
}
