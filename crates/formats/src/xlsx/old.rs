//! Workbooks in the binary format of Excel 97 to 2003, `.xls`.
//!
//! calamine gives the values of the cells, but not their styles. Those are read here from the
//! file's BIFF records, each of which is a type, a length and that many bytes.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use calamine::{Data, DataRef, Reader, Xls};
use geostrata_model::{Error, Result};

use super::look::NumberFormat;
use super::marks::STRUCK_OUT;
use super::sheet::{Sheet, parse};
use crate::{Framing, Loss};

// The types of records, by their names in Microsoft's specification.
const BOF: u16 = 0x0809;
const EOF: u16 = 0x000a;
const FONT: u16 = 0x0031;
const FORMAT: u16 = 0x041e;
const XF: u16 = 0x00e0;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00bd;
/// Formula, LabelSst, Number, Label and RK, which all start with a row, a column and a style.
const CELLS: [u16; 5] = [0x0006, 0x00fd, 0x0203, 0x0204, 0x027e];
/// The version that Excel 97 introduced.
const BIFF8: u16 = 0x0600;

pub(super) struct OldBook {
    pub(super) values: Xls<Cursor<Vec<u8>>>,
    records: Vec<u8>,
    styles: Vec<Style>,
    /// Where the records of each sheet start.
    sheets: Vec<usize>,
}

struct Style {
    format: NumberFormat,
    is_struck_out: bool,
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_le_bytes)
}

/// The type and contents of each record of the workbook's globals or of a sheet, without those of
/// the charts inside it.
fn records(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    let mut depth = 0;
    std::iter::from_fn(move || {
        loop {
            let kind = word(bytes, 0)?;
            let contents;
            (contents, bytes) = bytes.get(4..)?.split_at_checked(word(bytes, 2)?.into())?;
            depth += i32::from(kind == BOF) - i32::from(kind == EOF);
            if depth <= 1 {
                return (depth == 1).then_some((kind, contents));
            }
        }
    })
}

/// The id and code of the number format that a record defines.
fn format_code(record: &[u8], version: u16) -> Option<(u16, String)> {
    let (encoding, text) = match record.get(4) {
        _ if version < BIFF8 => (encoding_rs::WINDOWS_1252, record.get(3..)?),
        Some(flags) if flags & 1 == 1 => (encoding_rs::UTF_16LE, record.get(5..)?),
        _ => (encoding_rs::WINDOWS_1252, record.get(5..)?),
    };
    Some((word(record, 0)?, encoding.decode_without_bom_handling(text).0.into_owned()))
}

/// The code of a format that files use without defining it, as far as it matters to a reader.
fn built_in_code(id: u16) -> &'static str {
    match id {
        2 | 4 | 39 | 40 => "0.00",
        9 | 10 => "0%",
        16 => "d-mmm",
        17 => "mmm-yy",
        18..=21 | 45..=47 => "h:mm",
        22 => "m/d/yy h:mm",
        _ => "",
    }
}

impl OldBook {
    pub(super) fn open(bytes: Vec<u8>) -> Result<Self> {
        let open = || {
            let mut stream = Vec::new();
            parse(|| {
                let mut file = cfb::CompoundFile::open(Cursor::new(&bytes))?;
                let name = if file.is_stream("Workbook") { "Workbook" } else { "Book" };
                file.open_stream(name)?.take(bytes.len() as u64).read_to_end(&mut stream)
            })?;
            Ok((parse(|| Xls::new(Cursor::new(bytes)))?, stream))
        };
        let (values, stream) = open().map_err(|_: Error| {
            Error::invalid("it has a password, or is damaged")
                .with_hint("save it as .xlsx, without a password")
        })?;
        let of_kind = |wanted| records(&stream).filter(move |it| it.0 == wanted).map(|it| it.1);
        let version = of_kind(BOF).find_map(|record| word(record, 0)).unwrap_or(BIFF8);
        let codes: HashMap<u16, String> =
            of_kind(FORMAT).filter_map(|record| format_code(record, version)).collect();
        let struck = Vec::from_iter(of_kind(FONT).map(|font| word(font, 2).unwrap_or(0) & 8 != 0));
        let style = |record| {
            // There is no font number 4.
            let font = usize::from(word(record, 0).unwrap_or(0));
            let id = word(record, 2).unwrap_or(0);
            Style {
                format: NumberFormat::of(codes.get(&id).map_or(built_in_code(id), String::as_str)),
                is_struck_out: struck.get(font - usize::from(font > 4)) == Some(&true),
            }
        };
        let styles = of_kind(XF).map(style).collect();
        let start = |record: &[u8]| record.first_chunk().map_or(0, |it| u32::from_le_bytes(*it));
        let sheets = of_kind(BOUND_SHEET).map(|record| start(record) as usize).collect();
        Ok(Self { values, records: stream, styles, sheets })
    }

    /// The index of the style of each cell of a sheet.
    fn cell_styles(&self, name: &str) -> HashMap<(u32, u32), u16> {
        let index = self.values.sheets_metadata().iter().position(|sheet| sheet.name == name);
        let sheet = index.and_then(|index| self.records.get(*self.sheets.get(index)?..));
        let mut styles = HashMap::new();
        for (kind, record) in records(sheet.unwrap_or_default()) {
            let Some((row, first)) = word(record, 0).zip(word(record, 2)) else { continue };
            // A run of numbers has six bytes for each, of which the first two are its style.
            let count = match kind {
                MUL_RK => (record.len() - 4) / 6,
                _ => usize::from(CELLS.contains(&kind)),
            };
            for cell in 0..count {
                let place = (u32::from(row), u32::from(first) + cell as u32);
                styles.extend(word(record, 4 + 6 * cell).map(|style| (place, style)));
            }
        }
        styles
    }

    pub(super) fn sheet(&mut self, name: &str, loss: Loss, framing: &Framing) -> Result<Sheet> {
        let is_1904 = self.values.has_1904_epoch();
        let range = parse(|| self.values.worksheet_range(name))?;
        let (top, left) = range.start().unwrap_or_default();
        let styles = self.cell_styles(name);
        let plain = Style { format: NumberFormat::of(""), is_struck_out: false };
        let mut sheet = Sheet::default();
        for (row, column, cell) in range.used_cells() {
            let value = match cell {
                Data::Int(value) => DataRef::Float(*value as f64),
                Data::Float(value) => DataRef::Float(*value),
                Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => {
                    DataRef::SharedString(text)
                }
                Data::Bool(value) => DataRef::Bool(*value),
                Data::DateTime(moment) => DataRef::DateTime(*moment),
                Data::Error(error) => DataRef::Error(error.clone()),
                Data::Empty => DataRef::Empty,
            };
            let place = (top + row as u32, left + column as u32);
            let style = styles.get(&place).and_then(|&index| self.styles.get(usize::from(index)));
            let style = style.unwrap_or(&plain);
            if sheet.take(place, (&value, &style.format), (is_1904, false), framing)?.is_some() {
                sheet.suspect(place, style.is_struck_out.then_some(STRUCK_OUT));
            }
        }
        sheet.finish(&parse(|| self.values.merge_cells_by_sheet_name(name))?, loss, framing)
    }
}
