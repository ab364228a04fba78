//! Writing the files of a Shapefile. One pass finds the widths and the kind of shape, and a second
//! writes the rows.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use arrow::array::{AsArray, RecordBatch};
use geostrata_model::geometry::{Shape, ShapeType};
use geostrata_model::{Error, Field, Result, Type, hint};

use super::columns::{self, Column};
use super::encode::{Encoder, Layout, Ranges};
use super::{FILE_CODE, HEADER_BYTES, companion, is_table_only};
use crate::binary::{encode_rows, lose};
use crate::staging::Staging;
use crate::text::Fault;
use crate::{Loss, Output, WriteOptions, sidecar};

/// What may lie beside a Shapefile and describe it.
pub(crate) const COMPANIONS: &[&str] = &[
    "shx", "dbf", "cpg", "prj", "qpj", "qix", "sbn", "sbx", "fbn", "fbx", "ain", "aih", "ixs",
    "mxs", "idm", "ind", "shp.xml",
];

/// Beyond the first, many programs fail; beyond the second, the offsets do not fit.
const USUAL_BYTES: u64 = i32::MAX as u64;
const MOST_BYTES: u64 = 2 * USUAL_BYTES;

const END_OF_FILE: u8 = 0x1a;

pub(crate) fn write(path: &Path, output: &Output<'_>, options: &WriteOptions) -> Result<u64> {
    let (fields, loss, has_shp) = (output.rows.fields(), options.loss, !is_table_only(path));
    if !has_shp && companion(path, "shp").is_some() {
        return Err(Error::refused("it would become the attributes of the .shp beside it")
            .with_hint("choose another name, or write the .shp"));
    }
    let failed = |cause| Error::io("write", path, cause);
    let shape = fields.iter().position(|field| field.ty == Type::Geometry).filter(|_| has_shp);
    let mut columns = columns::plan(fields, shape, loss)?;
    let prj = shape.map(|index| prj(&fields[index], loss)).transpose()?.flatten();
    let (rows, layout) = survey(output, &mut columns, shape, loss)?;
    let header = columns::header(&columns, rows as u32, options.moment)?;
    check_size("dbf", header.len() as u64 + rows * columns::record_bytes(&columns) as u64, loss)?;

    let staging = Staging::beside(path).map_err(failed)?;
    let main = staging.path();
    let create = |path: &Path| File::create_new(path).map(BufWriter::new).map_err(failed);
    let mut dbf = create(&if has_shp { main.with_extension("dbf") } else { main.clone() })?;
    dbf.write_all(&header).map_err(failed)?;
    let mut shapes = None;
    if has_shp {
        let files = [create(&main)?, create(&main.with_extension("shx"))?];
        shapes = Some(ShapeFiles::start(files).map_err(failed)?);
    }
    let encode = |batch: &RecordBatch| {
        let records = columns::records(&columns, batch, loss)?;
        Ok((records, encode_shapes(batch, fields, shape, Encoder::new(layout, loss))?))
    };
    encode_rows(output, encode, |(records, encoded)| {
        if let Some(shapes) = &mut shapes {
            shapes.add(&encoded).map_err(failed)?;
            check_size("shp", shapes.length, loss)?;
        }
        dbf.write_all(&records).map_err(failed)
    })?;
    dbf.write_all(&[END_OF_FILE]).and_then(|()| dbf.flush()).map_err(failed)?;
    drop(dbf);
    let code = shape.map_or(0, |_| layout.code());
    shapes.map_or(Ok(()), |shapes| shapes.finish(code)).map_err(failed)?;
    fs::write(main.with_extension("cpg"), "UTF-8").map_err(failed)?;
    prj.map_or(Ok(()), |wkt| fs::write(main.with_extension("prj"), wkt)).map_err(failed)?;
    let names = columns.iter().filter_map(Column::renaming).collect();
    sidecar::write(&main, path, sidecar::record(output, names).as_slice())?;
    staging.place(if has_shp { COMPANIONS } else { &["cpg"] }, options.overwrite)?;
    Ok(rows)
}

fn check_size(extension: &str, bytes: u64, loss: Loss) -> Result<()> {
    if bytes > MOST_BYTES {
        return Err(Error::refused(format!("the .{extension} would be over 4 GB"))
            .with_hint(hint!("write less with " {bbox} " or " {columns} ", or write a .gpkg")));
    }
    if bytes > USUAL_BYTES {
        let problem = format!("the .{extension} would be over 2 GB");
        lose(loss, problem, "write up to 4 GB, which few programs read")?;
    }
    Ok(())
}

fn prj(field: &Field, loss: Loss) -> Result<Option<String>> {
    let lose = |problem: String| {
        lose(loss, problem, "leave that out").map_err(|error| error.in_column(&field.name))
    };
    if let Some(edges) = field.geometry.as_ref().and_then(|info| info.edges.as_ref()) {
        lose(format!("a Shapefile cannot say that edges are {edges}"))?;
    }
    let Some(crs) = field.crs() else { return Ok(None) };
    let wkt = crs.wkt1();
    if wkt.is_none() {
        lose(format!("a .prj cannot describe the coordinate system {crs}"))?;
    }
    Ok(wkt)
}

/// Widens the columns to their values. Returns the number of rows, and what the shapes need.
fn survey(
    output: &Output<'_>,
    columns: &mut [Column<'_>],
    shape: Option<usize>,
    loss: Loss,
) -> Result<(u64, Layout)> {
    let (mut widths, mut layouts) = (Vec::from_iter(columns.iter().map(|it| it.width)), Vec::new());
    let measure = |batch: &RecordBatch| {
        let width = |column: &Column<'_>| {
            let mut width = 0;
            column.cells(batch, loss, |_, text| width = width.max(text.len())).map(|()| width)
        };
        let shapes = shape.iter().flat_map(|&index| batch.column(index).as_binary::<i32>());
        let shapes = shapes.filter_map(|wkb| Shape::parse(wkb?).ok().filter(|it| !it.is_empty()));
        let mut layouts: Vec<_> = shapes.filter_map(|shape| Layout::of(shape.ty())).collect();
        layouts.dedup();
        Ok((columns.iter().map(width).collect::<Result<Vec<_>, _>>()?, layouts))
    };
    let rows = encode_rows(output, measure, |(found, more)| {
        widths.iter_mut().zip(found).for_each(|(width, found)| *width = found.max(*width));
        layouts = Vec::from_iter(layouts.iter().copied().chain(more).reduce(Layout::join));
        Ok(())
    })?;
    columns.iter_mut().zip(widths).for_each(|(column, width)| column.width = width);
    let declared = || {
        let info = output.rows.fields()[shape?].geometry.as_ref()?;
        Layout::of(ShapeType::from_code(info.declared)?)
    };
    Ok((rows, layouts.pop().or_else(declared).unwrap_or(Layout::POINTS)))
}

/// The contents of some records.
struct Encoded {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    ranges: Ranges,
}

fn encode_shapes(
    batch: &RecordBatch,
    fields: &[Field],
    shape: Option<usize>,
    mut encoder: Encoder,
) -> Result<Encoded, Fault> {
    let (mut bytes, mut ends) = (Vec::new(), Vec::new());
    let mut shapes = shape.iter().flat_map(|&index| batch.column(index).as_binary::<i32>());
    let name = shape.map_or("", |index| &fields[index].name);
    for row in 0..batch.num_rows() {
        encoder
            .encode(shapes.next().flatten(), &mut bytes)
            .map_err(|e| (row, e.in_column(name)))?;
        ends.push(bytes.len());
    }
    Ok(Encoded { bytes, ends, ranges: encoder.ranges })
}

/// The `.shp` and the `.shx`, which count in 16-bit words.
struct ShapeFiles {
    files: [BufWriter<File>; 2],
    count: u32,
    length: u64,
    ranges: Ranges,
}

fn words(bytes: u64) -> [u8; 4] {
    ((bytes / 2) as u32).to_be_bytes()
}

impl ShapeFiles {
    fn start(mut files: [BufWriter<File>; 2]) -> io::Result<Self> {
        files.iter_mut().try_for_each(|file| file.write_all(&[0; HEADER_BYTES]))?;
        Ok(Self { files, count: 0, length: HEADER_BYTES as u64, ranges: Ranges::NOTHING })
    }

    fn add(&mut self, encoded: &Encoded) -> io::Result<()> {
        let ([shp, shx], mut start) = (&mut self.files, 0);
        for &end in &encoded.ends {
            let size = (end - start) as u64;
            self.count += 1;
            shx.write_all([words(self.length), words(size)].as_flattened())?;
            shp.write_all([self.count.to_be_bytes(), words(size)].as_flattened())?;
            shp.write_all(&encoded.bytes[start..end])?;
            (self.length, start) = (self.length + 8 + size, end);
        }
        self.ranges.add(encoded.ranges.get());
        Ok(())
    }

    fn finish(self, code: u32) -> io::Result<()> {
        let lengths = [self.length, HEADER_BYTES as u64 + 8 * u64::from(self.count)];
        for (mut file, length) in self.files.into_iter().zip(lengths) {
            let mut header = FILE_CODE.to_be_bytes().to_vec();
            header.resize(24, 0);
            header
                .extend([words(length), 1000_u32.to_le_bytes(), code.to_le_bytes()].as_flattened());
            header.extend(self.ranges.numbers().map(f64::to_le_bytes).as_flattened());
            file.rewind()?;
            file.write_all(&header)?;
            file.flush()?;
        }
        Ok(())
    }
}
