//! Writing FlatGeobuf. Features go to a scratch file first, and from there in the order of the index.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Float32Type, Float64Type, Int16Type, Int32Type, Int64Type};
use flatbuffers::FlatBufferBuilder;
use flatgeobuf::packed_r_tree::{NodeItem, PackedRTree, calc_extent};
use flatgeobuf::{
    Column, ColumnArgs, ColumnType, CrsArgs, Feature, FeatureArgs, GeometryType, Header, HeaderArgs,
};
use geostrata_model::convert::Formatter;
use geostrata_model::geometry::{Shape, ShapeType, hilbert_order};
use geostrata_model::{Error, Field, Result, Type};
use tempfile::NamedTempFile;

use super::shape::Encoder;
use super::{MAGIC, RECORD_KEY};
use crate::binary::{encode_rows, lose, map, put_count};
use crate::text::{Fault, MAX_COLUMNS, too_many_columns};
use crate::{Output, WriteOptions};

/// FlatBuffers holds 2 GB, and Z and M may have to be added.
const MOST_FEATURE_BYTES: usize = 1 << 29;

pub(super) fn column_type(ty: Type) -> ColumnType {
    match ty {
        Type::Boolean => ColumnType::Bool,
        Type::Int16 => ColumnType::Short,
        Type::Int32 => ColumnType::Int,
        Type::Int64 => ColumnType::Long,
        Type::Float32 => ColumnType::Float,
        Type::Float64 => ColumnType::Double,
        Type::Date | Type::Timestamp | Type::Instant => ColumnType::DateTime,
        Type::Json => ColumnType::Json,
        Type::Binary | Type::Geometry => ColumnType::Binary,
        Type::Empty | Type::Text | Type::Uuid | Type::Time | Type::Decimal(..) => {
            ColumnType::String
        }
    }
}

/// What is known of the features that have been encoded.
#[derive(Default)]
struct Encoded {
    /// Each one's bounds, with its size in place of an offset.
    items: Vec<NodeItem>,
    types: BTreeSet<ShapeType>,
}

/// Writes into the empty file at `path`, and returns the number of rows.
pub(crate) fn write(path: &Path, output: &Output<'_>, options: &WriteOptions) -> Result<u64> {
    let fields = output.rows.fields();
    if fields.len() > MAX_COLUMNS {
        return Err(too_many_columns());
    }
    let geometry = fields.iter().position(|field| field.ty == Type::Geometry);
    let (mut scratch, mut encoded) = spool(path, output, geometry, [false; 2])?;
    let types = std::mem::take(&mut encoded.types);
    let dimensions = [types.iter().any(|ty| ty.z), types.iter().any(|ty| ty.m)];
    if let Some((index, ty)) = geometry.zip(types.iter().find(|ty| [ty.z, ty.m] != dimensions)) {
        let problem =
            format!("FlatGeobuf cannot hold a {ty} among geometries with more dimensions");
        lose(options.loss, problem, "fill in 0 for Z and NaN for M")
            .map_err(|error| error.in_column(&fields[index].name))?;
        drop(scratch);
        (scratch, encoded) = spool(path, output, geometry, dimensions)?;
    }
    let kinds: BTreeSet<u8> = types.iter().map(|ty| ty.kind as u8).collect();
    let code = kinds.first().filter(|_| kinds.len() == 1).map_or(0, |&code| code);
    let extent = Some(calc_extent(&encoded.items)).filter(|all| all.min_x <= all.max_x);
    let count = encoded.items.len() as u64;
    let header = header(
        output,
        geometry,
        HeaderArgs {
            geometry_type: GeometryType(code),
            has_z: dimensions[0],
            has_m: dimensions[1],
            features_count: count,
            index_node_size: if extent.is_some() { PackedRTree::DEFAULT_NODE_SIZE } else { 0 },
            ..HeaderArgs::default()
        },
        extent.as_ref(),
    );
    let features = map(scratch.path())?;
    assemble(path, &header, &features, &encoded.items, extent)
        .map_err(|cause| Error::io("write", path, cause))?;
    Ok(count)
}

/// Encodes every row into a scratch file, with at least these dimensions.
fn spool(
    path: &Path,
    output: &Output<'_>,
    geometry: Option<usize>,
    dimensions: [bool; 2],
) -> Result<(NamedTempFile, Encoded)> {
    let failed = |cause| Error::io("write", path, cause);
    let scratch = NamedTempFile::with_prefix_in(".strata-", path.parent().unwrap_or(path));
    let (mut scratch, mut all) = (scratch.map_err(failed)?, Encoded::default());
    let encode = |batch: &RecordBatch| encode(batch, output.rows.fields(), geometry, dimensions);
    encode_rows(output, encode, |(bytes, encoded)| {
        all.items.extend(encoded.items);
        all.types.extend(encoded.types);
        scratch.write_all(&bytes).map_err(failed)
    })?;
    Ok((scratch, all))
}

fn encode(
    batch: &RecordBatch,
    fields: &[Field],
    geometry: Option<usize>,
    [z, m]: [bool; 2],
) -> Result<(Vec<u8>, Encoded), Fault> {
    let columns = fields.iter().enumerate().filter(|&(index, _)| Some(index) != geometry);
    let columns: Vec<_> = columns
        .map(|(index, field)| {
            (batch.column(index), field.ty, Formatter::new(batch.column(index), field.ty))
        })
        .collect();
    let mut shapes = geometry.iter().flat_map(|&index| batch.column(index).as_binary::<i32>());
    let (mut builder, mut encoder) = (FlatBufferBuilder::new(), Encoder::default());
    let (mut bytes, mut encoded) = (Vec::new(), Encoded::default());
    let (mut values, mut text) = (Vec::new(), String::new());
    for row in 0..batch.num_rows() {
        values.clear();
        for (number, (array, ty, formatter)) in (0_u16..).zip(&columns) {
            if array.is_valid(row) {
                values.extend_from_slice(&number.to_le_bytes());
                put_value(array, *ty, formatter, row, &mut text, &mut values);
            }
        }
        let wkb = shapes.next().flatten();
        if values.len() + wkb.map_or(0, <[u8]>::len) > MOST_FEATURE_BYTES {
            let error = Error::refused("the row is over 512 MB, which is the limit for FlatGeobuf");
            return Err((row, error.with_hint("write a .gpkg")));
        }
        let shape = wkb.map(Shape::parse).transpose().map_err(|error| (row, error))?;
        builder.reset();
        let table = FeatureArgs {
            geometry: shape
                .map(|it| encoder.encode(&it, [z | it.ty().z, m | it.ty().m], &mut builder)),
            properties: (!values.is_empty()).then(|| builder.create_vector(&values)),
            columns: None,
        };
        let feature = Feature::create(&mut builder, &table);
        builder.finish_size_prefixed(feature, None);
        bytes.extend_from_slice(builder.finished_data());
        let offset = builder.finished_data().len() as u64;
        encoded.items.push(match shape.and_then(|shape| shape.extent()) {
            Some(it) => NodeItem { offset, ..NodeItem::bounds(it.x0, it.y0, it.x1, it.y1) },
            None => NodeItem::create(offset),
        });
        encoded.types.extend(shape.map(|shape| shape.ty()));
    }
    Ok((bytes, encoded))
}

fn put_value(
    array: &dyn Array,
    ty: Type,
    formatter: &Formatter<'_>,
    row: usize,
    text: &mut String,
    out: &mut Vec<u8>,
) {
    let bytes = match ty {
        Type::Boolean => return out.push(array.as_boolean().value(row).into()),
        Type::Int16 => {
            return out.extend(array.as_primitive::<Int16Type>().value(row).to_le_bytes());
        }
        Type::Int32 => {
            return out.extend(array.as_primitive::<Int32Type>().value(row).to_le_bytes());
        }
        Type::Int64 => {
            return out.extend(array.as_primitive::<Int64Type>().value(row).to_le_bytes());
        }
        Type::Float32 => {
            return out.extend(array.as_primitive::<Float32Type>().value(row).to_le_bytes());
        }
        Type::Float64 => {
            return out.extend(array.as_primitive::<Float64Type>().value(row).to_le_bytes());
        }
        Type::Binary | Type::Geometry => array.as_binary::<i32>().value(row),
        _ => {
            text.clear();
            formatter.write(row, text);
            text.as_bytes()
        }
    };
    put_count(bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// The header, given its plain numbers.
fn header(
    output: &Output<'_>,
    geometry: Option<usize>,
    numbers: HeaderArgs<'_>,
    extent: Option<&NodeItem>,
) -> Vec<u8> {
    let (fields, mut builder) = (output.rows.fields(), FlatBufferBuilder::new());
    let mut columns = Vec::new();
    for (_, field) in fields.iter().enumerate().filter(|&(index, _)| Some(index) != geometry) {
        let name = Some(builder.create_string(&field.name));
        let column = ColumnArgs { name, type_: column_type(field.ty), ..ColumnArgs::default() };
        columns.push(Column::create(&mut builder, &column));
    }
    let crs = geometry.and_then(|index| fields[index].crs()).map(|crs| {
        let number = crs.code().and_then(|(_, code)| code.parse().ok());
        let name = crs.code().filter(|_| number.is_none());
        let table = CrsArgs {
            org: crs.code().map(|(authority, _)| builder.create_string(authority)),
            code: number.unwrap_or(0),
            code_string: name.map(|(_, code)| builder.create_string(code)),
            wkt: crs.wkt().map(|wkt| builder.create_string(&wkt)),
            ..CrsArgs::default()
        };
        flatgeobuf::Crs::create(&mut builder, &table)
    });
    let record = output.full_record();
    let table = HeaderArgs {
        name: Some(builder.create_string(&record.table)),
        envelope: extent.map(|it| builder.create_vector(&[it.min_x, it.min_y, it.max_x, it.max_y])),
        columns: Some(builder.create_vector(&columns)),
        metadata: Some(
            builder.create_string(&serde_json::json!({ RECORD_KEY: record }).to_string()),
        ),
        crs,
        ..numbers
    };
    let header = Header::create(&mut builder, &table);
    builder.finish_size_prefixed(header, None);
    builder.finished_data().to_vec()
}

/// Writes the file. It has an index if there is an extent.
fn assemble(
    path: &Path,
    header: &[u8],
    features: &[u8],
    items: &[NodeItem],
    extent: Option<NodeItem>,
) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, File::options().write(true).open(path)?);
    file.write_all(MAGIC)?;
    file.write_all(header)?;
    let Some(extent) = extent else { return file.write_all(features).and_then(|()| file.flush()) };
    let advance = |end: &mut u64, size: u64| std::mem::replace(end, *end + size);
    let starts: Vec<u64> =
        items.iter().scan(0, |end, item| Some(advance(end, item.offset))).collect();
    let boxes = items.iter().map(|it| [it.min_x, it.min_y, it.max_x, it.max_y].map(|n| n as f32));
    let order = hilbert_order(&Vec::from_iter(boxes));
    let leaves = order
        .iter()
        .map(|&index| &items[index as usize])
        .scan(0, |end, item| Some(NodeItem { offset: advance(end, item.offset), ..item.clone() }));
    PackedRTree::build(&Vec::from_iter(leaves), &extent, PackedRTree::DEFAULT_NODE_SIZE)
        .map_err(io::Error::other)?
        .stream_write(&mut file)?;
    for index in order.into_iter().map(|index| index as usize) {
        file.write_all(&features[starts[index] as usize..][..items[index].offset as usize])?;
    }
    file.flush()
}
