//! The files of a Shapefile, as one layer.

use std::ops::Range;
use std::path::Path;

use geostrata_model::convert::Builder;
use geostrata_model::{Error, Field, GeometryInfo, Position, Result, Type};
use memmap2::Mmap;
use rayon::prelude::*;

use super::dbf::Dbf;
use super::decode::{Record, declared};
use super::{FILE_CODE, HEADER_BYTES, companion, companion_text, is_table_only, prj};
use crate::binary::{Records, Table, batches, bytes_at, damaged, map};
use crate::text::{Fault, layer_name};
use crate::{Layer, LayerInfo, Loss, ReadOptions};

struct Shapes {
    map: Mmap,
    /// The shape type in the header.
    code: u32,
    /// Where each record's contents lie.
    places: Vec<Range<usize>>,
    has_measures: bool,
}

fn big_endian(bytes: &[u8], at: usize) -> Option<usize> {
    bytes_at(bytes, at).map(|word| u32::from_be_bytes(word) as usize)
}

/// The length that the header of a `.shp` or `.shx` gives, if the file has that much.
fn length(bytes: &[u8]) -> Option<usize> {
    let length = big_endian(bytes, 24)?.checked_mul(2)?;
    (big_endian(bytes, 0)? == FILE_CODE as usize && (HEADER_BYTES..=bytes.len()).contains(&length))
        .then_some(length)
}

impl Shapes {
    fn open(path: &Path) -> Result<Self> {
        let shapes = map(path)?;
        let code = bytes_at(&shapes, 32).map(u32::from_le_bytes);
        let Some(code) = code.filter(|_| big_endian(&shapes, 0) == Some(FILE_CODE as usize)) else {
            return Err(Error::invalid("it is not a Shapefile").with_hint("check its extension"));
        };
        let mut places = Vec::new();
        let mut add = |start: Option<usize>| {
            let place = start.and_then(|start| {
                let words = big_endian(&shapes, start.checked_add(4)?)?;
                Some(start + 8..(start + 8).checked_add(words.checked_mul(2)?)?)
            });
            let place =
                place.filter(|place| place.start > HEADER_BYTES && place.end <= shapes.len());
            let number = Position::Feature(places.len() as u64 + 1);
            let place = place.ok_or_else(|| damaged("the shape is not in the .shp").at(number))?;
            places.push(place.clone());
            Ok::<_, Error>(place.end)
        };
        // Editors move a shape that grows to the end, so only the index knows the order.
        if let Some(index) = companion(path, "shx") {
            let index = map(&index)?;
            let end = length(&index).ok_or_else(|| damaged("the .shx is not whole"))?;
            for entry in index[HEADER_BYTES..end].as_chunks::<8>().0 {
                add(big_endian(entry, 0).and_then(|words| words.checked_mul(2)))?;
            }
        } else {
            let end = length(&shapes).ok_or_else(|| damaged("the .shp is not whole"))?;
            let mut next = HEADER_BYTES;
            while next < end {
                next = add(Some(next))?;
            }
        }
        // Otherwise a small index could repeat a large shape without end.
        if places.iter().map(Range::len).sum::<usize>() > shapes.len() {
            return Err(damaged("the .shx lists shapes that overlap"));
        }
        let is_measured = |place: &Range<usize>| {
            Record::parse(&shapes[place.clone()]).is_ok_and(|record| record.has_measures())
        };
        let has_measures = code > 10 && places.par_iter().any(is_measured);
        Ok(Self { map: shapes, code, places, has_measures })
    }

    fn push(&self, record: usize, wkb: &mut Vec<u8>, cells: &mut Builder) -> Result<()> {
        wkb.clear();
        Record::parse(&self.map[self.places[record].clone()])?.write(self.has_measures, wkb)?;
        if wkb.is_empty() {
            cells.push_null();
            return Ok(());
        }
        cells.push_bytes(wkb)
    }
}

struct Files {
    shapes: Option<Shapes>,
    dbf: Option<Dbf>,
    /// The records that are not deleted.
    live: Vec<u32>,
}

impl Records for Files {
    fn fill(
        &self,
        rows: Range<usize>,
        fields: &[Field],
        columns: &mut [(usize, Builder)],
    ) -> Result<(), Fault> {
        let mut wkb = Vec::new();
        for row in rows {
            let record = self.live[row] as usize;
            for (index, cells) in columns.iter_mut() {
                let attribute =
                    self.dbf.as_ref().and_then(|dbf| Some((dbf, dbf.columns.get(*index)?)));
                let pushed = match (attribute, &self.shapes) {
                    (Some((dbf, column)), _) => dbf.push(record, column, cells),
                    (None, Some(shapes)) => shapes.push(record, &mut wkb, cells),
                    (None, None) => Ok(()),
                };
                pushed.map_err(|error| (row, error.in_column(&fields[*index].name)))?;
            }
        }
        Ok(())
    }

    fn number(&self, row: usize) -> u64 {
        self.live.get(row).map_or(row as u64, |&record| record.into()) + 1
    }
}

pub(crate) fn open(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    let mut info = LayerInfo { name: layer_name(path, None, options)?, ..LayerInfo::default() };
    let (shapes, dbf) = match is_table_only(path) {
        true => (None, Some(path.to_owned())),
        false => (Some(Shapes::open(path)?), companion(path, "dbf")),
    };
    let dbf = dbf.map(|dbf| Dbf::open(&dbf, options, &mut info.notices)).transpose()?;
    let counts = (shapes.as_ref().map(|it| it.places.len()), dbf.as_ref().map(|dbf| dbf.count));
    let count = match counts {
        (Some(shapes), Some(records)) if shapes != records => {
            return Err(Error::invalid(format!(
                "the .shp has {shapes} shapes, and the .dbf {records} records"
            ))
            .with_hint("copy all the files of the Shapefile again"));
        }
        (shapes, records) => shapes.or(records).unwrap_or_default(),
    };
    if dbf.is_none() {
        info.notices.push(format!("{}: there is no .dbf, so it has no attributes", info.name));
    }
    let mut maybe_integers = Vec::new();
    for (index, column) in dbf.iter().flat_map(|dbf| &dbf.columns).enumerate() {
        let (ty, may_be_integer) = column.ty().unwrap_or((Type::Text, false));
        let wanted = if column.name.is_empty() { "column" } else { &column.name };
        let name = Field::free_name(wanted, info.fields.iter());
        if name != column.name {
            info.notices.push(format!("{}: column {} is named {name}", info.name, index + 1));
        }
        // A width only suggests a type of number, and the next file's may be wider.
        info.fields
            .push(Field { provisional: ty.is_integer() || may_be_integer, ..Field::new(name, ty) });
        maybe_integers.extend(may_be_integer.then_some(index));
    }
    let has_any =
        |shapes: &&Shapes| shapes.code != 0 || shapes.places.iter().any(|it| it.len() > 4);
    if let Some(shapes) = shapes.as_ref().filter(has_any) {
        let crs = match companion_text(path, "prj")?.map(|text| prj::read(&text)) {
            Some(Err(_)) if options.loss == Loss::Accept => None,
            crs => crs.transpose()?,
        };
        let declared = declared(shapes.code, shapes.has_measures);
        let field = Field::new(Field::free_name("geometry", info.fields.iter()), Type::Geometry);
        info.fields
            .push(Field { geometry: Some(GeometryInfo { crs, declared, edges: None }), ..field });
    }
    let is_live = |&record: &u32| dbf.as_ref().is_none_or(|dbf| !dbf.is_deleted(record as usize));
    let live: Vec<u32> = (0..count as u32).filter(is_live).collect();
    let batches = batches(live.iter().map(|&record| {
        dbf.as_ref().map_or(0, |dbf| dbf.width)
            + shapes.as_ref().map_or(0, |shapes| shapes.places[record as usize].len())
    }));
    let records = Box::new(Files { shapes, dbf, live });
    let mut table = Table { path: path.to_owned(), info, records, batches };
    maybe_integers
        .into_iter()
        .for_each(|index| table.prefer(index, &[Type::Int64, Type::Decimal(38, 0)]));
    Ok(vec![Box::new(table)])
}
