//! Reading the attributes.

use std::ops::Range;
use std::path::Path;

use geostrata_model::convert::Builder;
use geostrata_model::{Error, Result, Type, hint};
use memmap2::Mmap;

use super::code_page::CodePage;
use super::companion_text;
use crate::binary::{bytes_at, damaged, map};
use crate::{Encoding, Loss, ReadOptions};

pub(super) struct Column {
    pub(super) name: String,
    /// dBASE's letter for the type.
    kind: u8,
    decimals: u8,
    within: Range<usize>,
}

impl Column {
    /// Its type, and whether its values may all turn out to be integers.
    pub(super) fn ty(&self) -> Option<(Type, bool)> {
        Some(match (self.kind, self.decimals, self.within.len()) {
            (b'C', ..) => (Type::Text, false),
            (b'N' | b'F', 0, ..10) | (b'I', _, 4) => (Type::Int32, false),
            (b'N' | b'F', 0, ..19) => (Type::Int64, false),
            (b'N' | b'F', decimals, _) => (Type::Float64, decimals == 0),
            (b'D', ..) => (Type::Date, false),
            (b'L', ..) => (Type::Boolean, false),
            _ => return None,
        })
    }

    /// A number with a decimal comma, respelled. Some programs write that of their locale. In a
    /// column without decimals a comma may separate thousands, so there it stays an error.
    #[inline]
    fn with_decimal_point(&self, cell: &[u8]) -> Option<Vec<u8>> {
        let has_decimals = matches!(self.kind, b'N' | b'F') && self.decimals > 0;
        let comma = has_decimals.then(|| memchr::memchr(b',', cell)).flatten()?;
        Some([&cell[..comma], b".", &cell[comma + 1..]].concat())
    }
}

pub(super) struct Dbf {
    map: Mmap,
    start: usize,
    pub(super) width: usize,
    pub(super) count: usize,
    pub(super) columns: Vec<Column>,
    code_page: CodePage,
    loss: Loss,
}

impl Dbf {
    pub(super) fn open(
        path: &Path,
        options: &ReadOptions,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let loss = options.loss;
        let map = map(path)?;
        let head: [u8; 32] = bytes_at(&map, 0).ok_or_else(|| damaged("the .dbf has no header"))?;
        let count = u32::from_le_bytes([head[4], head[5], head[6], head[7]]) as usize;
        let [start, width] = [8, 10].map(|at| u16::from_le_bytes([head[at], head[at + 1]]).into());
        if start < 32
            || width == 0
            || (map.len() as u64) < start as u64 + count as u64 * width as u64
        {
            return Err(damaged(&format!("the .dbf lacks some of its {count} records")));
        }
        let cpg = companion_text(path, "cpg")?;
        let code_page = match options.framing.encoding {
            Some(Encoding::Web(named)) => CodePage::Standard(named),
            Some(Encoding::Dos(number)) => CodePage::named(&number.to_string()),
            None => CodePage::of(cpg.as_deref(), head[29]),
        };
        if options.framing.encoding.is_none() {
            code_page.require_credible(&map[start..][..count * width])?;
        }
        let (mut columns, mut end) = (Vec::new(), 1);
        for entry in map[32..start].as_chunks::<32>().0.iter().take_while(|entry| entry[0] != 13) {
            let name = code_page.decode(unpadded(&entry[..11]), loss)?.into_owned();
            let within = end..end + usize::from(entry[16]);
            end = within.end;
            let column = Column { name, kind: entry[11], decimals: entry[17], within };
            let kind = char::from(column.kind);
            match (column.ty(), loss) {
                (Some(_), _) => columns.push(column),
                (None, Loss::Accept) => notices.push(format!("left out column {}", column.name)),
                (None, Loss::Refuse) => {
                    return Err(Error::refused(format!("the dBASE type {kind:?} is not read"))
                        .in_column(&column.name)
                        .with_hint(hint!("add " {accept_loss = true} " to leave the column out")));
                }
            }
        }
        if end > width {
            return Err(damaged("the columns of the .dbf are wider than its records"));
        }
        Ok(Self { map, start, width, count, columns, code_page, loss })
    }

    fn record(&self, record: usize) -> &[u8] {
        &self.map[self.start + record * self.width..][..self.width]
    }

    pub(super) fn is_deleted(&self, record: usize) -> bool {
        self.record(record)[0] == b'*'
    }

    #[inline]
    pub(super) fn push(&self, record: usize, column: &Column, cells: &mut Builder) -> Result<()> {
        let whole = &self.record(record)[column.within.clone()];
        let with_point = column.with_decimal_point(whole);
        let text = unpadded(with_point.as_deref().unwrap_or(whole));
        match (column.kind, if column.kind == b'C' { text } else { text.trim_ascii_start() }) {
            (b'I', _) => {
                cells.push_integer(bytes_at(whole, 0).map_or(0, i32::from_le_bytes).into())
            }
            (_, [])
            | (b'N' | b'F' | b'D', [b'*', ..])
            | (b'L', b"?")
            | (b'D', b"0" | b"00000000") => {
                cells.push_null();
                Ok(())
            }
            (b'L', b"T" | b"t" | b"Y" | b"y") => cells.push_boolean(true),
            (b'L', b"F" | b"f" | b"N" | b"n") => cells.push_boolean(false),
            (b'D', &[a, b, c, d, e, f, g, h] | &[e, f, b'/', g, h, b'/', a, b, c, d]) => {
                let date = [a, b, c, d, b'-', e, f, b'-', g, h];
                self.push_date(&String::from_utf8_lossy(&date), cells)
            }
            // Writers fill the width with digits that no float has.
            (b'N' | b'F', number) if cells.ty() == Type::Float64 && number.contains(&b'.') => {
                let text = self.code_page.decode(number, self.loss)?;
                match text.parse().ok().filter(|number: &f64| number.is_finite()) {
                    Some(number) => cells.push_float(number),
                    None => cells.push_text(&text),
                }
            }
            (b'N' | b'F', number) if cells.ty().is_integer() => {
                // `3.000` is a whole number too.
                let whole = match memchr::memchr(b'.', number).map(|at| number.split_at(at)) {
                    Some((whole @ [_, ..], rest)) if rest[1..].iter().all(|&c| c == b'0') => whole,
                    _ => number,
                };
                cells.push_text(&self.code_page.decode(whole, self.loss)?)
            }
            (_, text) => cells.push_text(&self.code_page.decode(text, self.loss)?),
        }
    }

    fn push_date(&self, date: &str, cells: &mut Builder) -> Result<()> {
        match (cells.push_text(date), self.loss) {
            (Err(_), Loss::Accept) => {
                cells.push_null();
                Ok(())
            }
            (pushed, _) => pushed.map_err(|error| {
                error.with_hint(hint!(
                    "correct the date, or add " {accept_loss = true} " to take it as null"
                ))
            }),
        }
    }
}

/// A cell up to its first NUL, without the spaces that fill it up.
#[inline]
fn unpadded(cell: &[u8]) -> &[u8] {
    let cell = &cell[..memchr::memchr(0, cell).unwrap_or(cell.len())];
    &cell[..cell.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}
