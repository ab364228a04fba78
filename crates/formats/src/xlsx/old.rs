//! Workbooks in the binary format of Excel 97 to 2003, `.xls`.

use std::io::Cursor;

use calamine::{Data, DataRef, Reader, Xls};
use geostrata_model::{Error, Result};

use super::look::NumberFormat;
use super::sheet::{Sheet, parse};
use crate::Framing;

pub(super) type OldBook = Xls<Cursor<Vec<u8>>>;

/// The type of the record that defines a number format, in the order of its bytes.
const FORMAT_RECORD: [u8; 2] = [0x1e, 0x04];

/// The code of the number format whose record starts `bytes`, if one does.
fn format_code(bytes: &[u8]) -> Option<String> {
    let (&[_, _, size_low, size_high, _, _, count, 0, is_wide], rest) =
        bytes.split_first_chunk()?
    else {
        return None;
    };
    let text = rest.get(..usize::from(count) << (is_wide & 1))?;
    let encoding = if is_wide & 1 == 1 { encoding_rs::UTF_16LE } else { encoding_rs::WINDOWS_1252 };
    let is_record = usize::from(u16::from_le_bytes([size_low, size_high])) == text.len() + 5;
    is_record.then(|| encoding.decode_without_bom_handling(text).0.into_owned())
}

/// Opens a workbook, unless it has a number format that changes what a number means. The parser
/// does not say which cells have which format, so such a number could not be told from the others.
pub(super) fn open(bytes: Vec<u8>) -> Result<OldBook> {
    let mut codes = memchr::memmem::find_iter(&bytes, &FORMAT_RECORD)
        .filter_map(|at| format_code(&bytes[at..]));
    if let Some(code) = codes.find(|code| NumberFormat::of(code).adds_meaning()) {
        return Err(Error::refused(format!(
            "it has the number format {code}, and an .xls file is read without its formats"
        ))
        .with_hint("save it as .xlsx"));
    }
    parse(|| Xls::new(Cursor::new(bytes))).map_err(|_| {
        Error::invalid("it has a password, or is damaged")
            .with_hint("save it as .xlsx, without a password")
    })
}

impl Sheet {
    pub(super) fn read_old(book: &mut OldBook, name: &str, framing: &Framing) -> Result<Self> {
        let is_1904 = book.has_1904_epoch();
        let range = parse(|| book.worksheet_range(name))?;
        let (top, left) = range.start().unwrap_or_default();
        let plain = NumberFormat::of("");
        let clock = NumberFormat::of("h:mm");
        let mut sheet = Self::default();
        for (row, column, cell) in range.used_cells() {
            let value = match cell {
                Data::Int(value) => DataRef::Int(*value),
                Data::Float(value) => DataRef::Float(*value),
                Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => {
                    DataRef::SharedString(text)
                }
                Data::Bool(value) => DataRef::Bool(*value),
                Data::DateTime(moment) => DataRef::DateTime(*moment),
                Data::Error(error) => DataRef::Error(error.clone()),
                Data::Empty => DataRef::Empty,
            };
            let is_time = matches!(cell, Data::DateTime(moment) if moment.as_f64() < 1.0);
            let place = (top + row as u32, left + column as u32);
            sheet.take(
                place,
                (&value, if is_time { &clock } else { &plain }),
                (is_1904, false),
                framing,
            )?;
        }
        sheet.finish(false, framing)
    }
}
