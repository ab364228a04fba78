//! Just enough of the `.gdbtable` format to finish a geodatabase that GDAL has written a moment ago.
//!
//! GDAL's programs cannot write to the system tables, and those of GDAL 3.6 neither pass aliases on
//! nor keep the values of a GlobalID field. No file that a user supplies is read here.
//!
//! A `.gdbtable` has a header of 40 bytes, a section that describes the fields, and rows. Its
//! `.gdbtablx` has the offset of each row. Numbers are little-endian.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

const HEADER: usize = 40;
/// The bytes of the field section before its first field: size, version, flags and count.
const PREAMBLE: usize = 14;
const ROWS_IN_BLOCK: usize = 1024;
const OFFSET_BYTES: usize = 5;

const STRING: u8 = 4;
const OBJECT_ID: u8 = 6;
const GEOMETRY: u8 = 7;
const BINARY: u8 = 8;
const GUID: u8 = 10;
const GLOBAL_ID: u8 = 11;
const XML: u8 = 12;

const NULLABLE: u8 = 1;
const REQUIRED: u8 = 2;

/// The bytes of each field's value, without their length.
pub(super) type Row = Vec<Option<Vec<u8>>>;

fn unexpected() -> io::Error {
    io::Error::other("GDAL has written a table in a layout that is not known")
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> io::Result<&'a [u8]> {
    bytes.split_off(..count).ok_or_else(unexpected)
}

fn number(bytes: &mut &[u8], width: usize) -> io::Result<usize> {
    Ok(take(bytes, width)?.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
}

fn varint(bytes: &mut &[u8]) -> io::Result<usize> {
    let length = bytes.iter().take(8).position(|byte| byte & 0x80 == 0).ok_or_else(unexpected)?;
    Ok(take(bytes, length + 1)?
        .iter()
        .rev()
        .fold(0, |sum, &byte| sum << 7 | usize::from(byte & 0x7f)))
}

fn short_text(bytes: &mut &[u8]) -> io::Result<Vec<u16>> {
    let length = number(bytes, 1)?;
    Ok(take(bytes, 2 * length)?
        .chunks_exact(2)
        .map(|it| u16::from_le_bytes([it[0], it[1]]))
        .collect())
}

pub(super) struct FieldDescriptor {
    name: Vec<u16>,
    alias: Vec<u16>,
    kind: u8,
    /// What follows the kind: the width, the flags, and a default or a coordinate system.
    details: Vec<u8>,
}

impl FieldDescriptor {
    /// `dimensions` is how many of Z and M the table's shapes have.
    fn parse(bytes: &mut &[u8], dimensions: usize) -> io::Result<Self> {
        let name = short_text(bytes)?;
        let alias = short_text(bytes)?;
        let kind = take(bytes, 1)?[0];
        let start = *bytes;
        take(bytes, if kind == STRING { 5 } else { 2 })?;
        let rest = match kind {
            STRING => varint(bytes)?,
            OBJECT_ID | BINARY | GUID | GLOBAL_ID | XML => 0,
            GEOMETRY => {
                let system = number(bytes, 2)?;
                take(bytes, system)?;
                let scaled = (number(bytes, 1)? & 0b110).count_ones() as usize;
                // Origins, scales and tolerances, the extent, and a byte before the grid's sizes.
                take(bytes, 8 * (4 + 3 * scaled + 4 + 2 * dimensions) + 1)?;
                8 * number(bytes, 4)?
            }
            _ => number(bytes, 1)?,
        };
        take(bytes, rest)?;
        Ok(Self { name, alias, kind, details: start[..start.len() - bytes.len()].to_vec() })
    }

    fn is_nullable(&self) -> bool {
        self.kind != OBJECT_ID
            && self.details[if self.kind == STRING { 4 } else { 1 }] & NULLABLE != 0
    }

    /// The size of its values; none if each has its own.
    fn width(&self) -> Option<usize> {
        match self.kind {
            OBJECT_ID => Some(0),
            GUID | GLOBAL_ID => Some(16),
            STRING | GEOMETRY | BINARY | XML => None,
            _ => Some(usize::from(self.details[0])),
        }
    }

    pub(super) fn set_alias(&mut self, alias: &str) {
        self.alias = alias.encode_utf16().take(usize::from(u8::MAX)).collect();
    }

    /// Makes a GUID field that cannot be null the GlobalID. Their values are stored alike.
    pub(super) fn make_global_id(&mut self) {
        if self.kind == GUID && !self.is_nullable() {
            (self.kind, self.details[1]) = (GLOBAL_ID, REQUIRED);
        }
    }
}

pub(super) struct TableFile {
    path: PathBuf,
    header: [u8; HEADER],
    preamble: [u8; PREAMBLE],
    fields: Vec<FieldDescriptor>,
}

impl TableFile {
    /// Opens a table of the geodatabase by its name; none if there is no such table.
    pub(super) fn named(folder: &Path, name: &str) -> io::Result<Option<Self>> {
        let catalog = Self::numbered(folder, 1)?;
        let is_it = |row: &Row| catalog.cell(row, "Name") == name.as_bytes();
        let place = catalog.rows()?.iter().position(is_it);
        place.map(|place| Self::numbered(folder, place + 1)).transpose()
    }

    /// Like [`named`](Self::named), for a table that every geodatabase has.
    pub(super) fn system(folder: &Path, name: &str) -> io::Result<Self> {
        Self::named(folder, name)?.ok_or_else(unexpected)
    }

    fn numbered(folder: &Path, table: usize) -> io::Result<Self> {
        let path = folder.join(format!("a{table:08x}.gdbtable"));
        let mut file = File::open(&path)?;
        let (mut header, mut preamble) = ([0; HEADER], [0; PREAMBLE]);
        file.read_exact(&mut header)?;
        if number(&mut &header[..], 4)? != 3 {
            return Err(unexpected());
        }
        file.seek(SeekFrom::Start(number(&mut &header[32..], 8)? as u64))?;
        file.read_exact(&mut preamble)?;
        let mut section = vec![0; (number(&mut &preamble[..], 4)? + 4).saturating_sub(PREAMBLE)];
        file.read_exact(&mut section)?;
        let dimensions = (preamble[11] >> 6).count_ones() as usize;
        let mut bytes = &section[..];
        let fields = (0..number(&mut &preamble[12..], 2)?)
            .map(|_| FieldDescriptor::parse(&mut bytes, dimensions));
        Ok(Self { fields: fields.collect::<io::Result<_>>()?, path, header, preamble })
    }

    fn place(&self, field: &str) -> Option<usize> {
        self.fields.iter().position(|it| it.name.iter().copied().eq(field.encode_utf16()))
    }

    pub(super) fn field(&mut self, name: &str) -> Option<&mut FieldDescriptor> {
        self.place(name).map(|place| &mut self.fields[place])
    }

    /// The bytes of a value, of which a null has none.
    pub(super) fn cell<'a>(&self, row: &'a Row, field: &str) -> &'a [u8] {
        self.place(field).and_then(|place| row[place].as_deref()).unwrap_or_default()
    }

    pub(super) fn set(&self, row: &mut Row, field: &str, value: &[u8]) {
        self.place(field).into_iter().for_each(|place| row[place] = Some(value.to_vec()));
    }

    /// A row that has these values, and is otherwise null.
    pub(super) fn row(&self, values: &[(&str, &[u8])]) -> Row {
        let mut row = vec![None; self.fields.len()];
        values.iter().for_each(|(field, value)| self.set(&mut row, field, value));
        row
    }

    fn null_bytes(&self) -> usize {
        self.fields.iter().filter(|field| field.is_nullable()).count().div_ceil(8)
    }

    /// All the rows of a small table from which none has been deleted.
    pub(super) fn rows(&self) -> io::Result<Vec<Row>> {
        let data = fs::read(&self.path)?;
        let index = fs::read(self.path.with_extension("gdbtablx"))?;
        let mut index = index.get(8..).ok_or_else(unexpected)?;
        let count = number(&mut index, 4)?;
        let width = number(&mut index, 4)?;
        let row = |_| {
            let offset = Some(number(&mut index, width)?).filter(|&offset| offset > 0);
            let mut bytes =
                offset.and_then(|offset| data.get(offset + 4..)).ok_or_else(unexpected)?;
            let nulls = take(&mut bytes, self.null_bytes())?;
            let mut nulls =
                nulls.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1 == 1));
            let cell = |field: &FieldDescriptor| {
                if field.is_nullable() && nulls.next() == Some(true) {
                    return Ok(None);
                }
                let length = field.width().map_or_else(|| varint(&mut bytes), Ok)?;
                Ok(Some(take(&mut bytes, length)?.to_vec()))
            };
            self.fields.iter().map(cell).collect::<io::Result<Row>>()
        };
        (0..count).map(row).collect()
    }

    fn encode(&self, row: &Row) -> Vec<u8> {
        let mut bytes = vec![u8::MAX; self.null_bytes()];
        let cells = self.fields.iter().zip(row);
        for (place, (_, cell)) in cells.clone().filter(|(field, _)| field.is_nullable()).enumerate()
        {
            bytes[place / 8] &= !(u8::from(cell.is_some()) << (place % 8));
        }
        for (field, value) in cells.filter_map(|(field, cell)| Some((field, cell.as_ref()?))) {
            if field.width().is_none() {
                let mut length = value.len();
                while length >= 0x80 {
                    bytes.push(length as u8 | 0x80);
                    length >>= 7;
                }
                bytes.push(length as u8);
            }
            bytes.extend(value);
        }
        bytes
    }

    fn field_section(&self) -> Vec<u8> {
        let mut bytes = self.preamble.to_vec();
        for field in &self.fields {
            for text in [&field.name, &field.alias] {
                bytes.push(text.len() as u8);
                bytes.extend(text.iter().flat_map(|unit| unit.to_le_bytes()));
            }
            bytes.push(field.kind);
            bytes.extend(&field.details);
        }
        bytes.extend([0xde, 0xad, 0xbe, 0xef]);
        let size = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&size.to_le_bytes());
        bytes
    }

    /// The header of a file of `size` bytes whose fields are described at `fields_at`. Readers size
    /// their buffer by its `largest` row or section.
    fn header(&self, largest: usize, size: u64, fields_at: u64) -> io::Result<[u8; HEADER]> {
        let mut header = self.header;
        let largest = largest.max(number(&mut &header[8..], 4)?) as u32;
        header[8..12].copy_from_slice(&largest.to_le_bytes());
        header[24..32].copy_from_slice(&size.to_le_bytes());
        header[32..].copy_from_slice(&fields_at.to_le_bytes());
        Ok(header)
    }

    /// Stores the changed fields. They go to the end of the file, so that no row has to move.
    pub(super) fn save_fields(self) -> io::Result<()> {
        let section = self.field_section();
        let mut file = File::options().write(true).open(&self.path)?;
        let end = file.seek(SeekFrom::End(0))?;
        file.write_all(&section)?;
        file.rewind()?;
        file.write_all(&self.header(section.len(), end + section.len() as u64, end)?)
    }

    /// Writes the table again with these rows.
    pub(super) fn save_rows(&self, rows: &[Row]) -> io::Result<()> {
        let words = |words: [usize; 4]| words.map(|word| (word as u32).to_le_bytes()).concat();
        let blocks = rows.len().div_ceil(ROWS_IN_BLOCK);
        let mut index = words([3, blocks, rows.len(), OFFSET_BYTES]);
        let mut data = [self.header.to_vec(), self.field_section()].concat();
        let mut largest = data.len();
        for row in rows.iter().map(|row| self.encode(row)) {
            index.extend(&(data.len() as u64).to_le_bytes()[..OFFSET_BYTES]);
            largest = largest.max(row.len());
            data.extend((row.len() as u32).to_le_bytes());
            data.extend(row);
        }
        index.resize(16 + blocks * ROWS_IN_BLOCK * OFFSET_BYTES, 0);
        index.extend(words([0, blocks, blocks, 0]));
        let header = self.header(largest, data.len() as u64, HEADER as u64)?;
        data[..HEADER].copy_from_slice(&header);
        data[4..8].copy_from_slice(&(rows.len() as u32).to_le_bytes());
        fs::write(&self.path, data)?;
        // The gaps that it lists are gone.
        let free_list = self.path.with_extension("freelist");
        if free_list.exists() {
            fs::remove_file(free_list)?;
        }
        fs::write(self.path.with_extension("gdbtablx"), index)
    }
}
