//! What a reader does not guess: a file's encoding, and where in it the table stands.

use std::ops::RangeInclusive;
use std::str::FromStr;

use geostrata_model::{Error, Result, hint};

use crate::{Encoding, Format};

/// The encoding of a text file, and the part of a text file or sheet that is the table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Framing {
    /// The encoding of a text file that has no byte-order mark, if not UTF-8.
    pub encoding: Option<Encoding>,
    /// The line or row that names the columns, counted from 1.
    pub header_row: Option<u64>,
    /// The cells of a sheet that hold the table, with its header.
    pub range: Option<CellRange>,
    /// How many of the last rows are not data. Blank ones are not counted. 0 says that every row
    /// is data, even one that looks like a total or a note.
    pub footer: Option<usize>,
}

/// A rectangle of a sheet, such as `A3:H90`. Rows and columns are counted from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CellRange {
    pub(crate) rows: RangeInclusive<u32>,
    pub(crate) columns: RangeInclusive<u32>,
}

impl Framing {
    /// The same, with what it leaves open taken from `other`.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            encoding: self.encoding.or(other.encoding),
            header_row: self.header_row.or(other.header_row),
            range: self.range.clone().or_else(|| other.range.clone()),
            footer: self.footer.or(other.footer),
        }
    }

    /// Whether it says where the table starts, so that no titles are looked for.
    pub fn has_top(&self) -> bool {
        self.header_row.is_some() || self.range.is_some()
    }

    /// Whether rows that look like totals or notes stop the file.
    pub fn doubts_rows(&self) -> bool {
        self.footer != Some(0)
    }

    /// Opens one of `tables` tables that share this framing. Among several, the footer may be meant
    /// for only some, so each loses the fewest rows with which it opens.
    pub fn open_one_of<T>(&self, tables: usize, open: impl Fn(&Self) -> Result<T>) -> Result<T> {
        /// Each try reads the table again.
        const MOST_TRIES: usize = 10;
        let tries = self.footer.filter(|_| tables > 1).unwrap_or(0).min(MOST_TRIES);
        let shorter = |rows| open(&Self { footer: (rows > 0).then_some(rows), ..self.clone() });
        (0..tries).find_map(|rows| shorter(rows).ok()).map_or_else(|| open(self), Ok)
    }

    /// Fails if it says something that means nothing in a file of this format.
    pub(crate) fn require_fit(&self, format: Format) -> Result<()> {
        let is_text = matches!(format, Format::Csv | Format::Tsv);
        let (problem, hint) = if self.header_row == Some(0) {
            ("rows count from 1", hint!("correct " {header_row}))
        } else if self.range.is_some() && is_text {
            (
                "only workbooks have ranges",
                hint!("in a text file, use " {header_row} " and " {footer}),
            )
        } else if (self.has_top() || self.footer.is_some()) && !is_text && format != Format::Xlsx {
            (
                "only text files and workbooks have a header row, a range or a footer",
                hint!("leave " {header_row} ", " {range} " and " {footer} " out"),
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem).with_hint(hint))
    }
}

/// The second corner may be only a column, as in `A3:H`, and then the range has no last row.
impl FromStr for CellRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let corner = |text: &str| {
            let text = text.trim().replace('$', "").to_uppercase();
            let (letters, digits) =
                text.split_at(text.bytes().take_while(u8::is_ascii_uppercase).count());
            let column = letters
                .bytes()
                .take(4)
                .fold(0, |column, letter| column * 26 + u32::from(letter - b'@'));
            let row = if digits.is_empty() { u32::MAX } else { digits.parse().ok()? };
            row.checked_sub(1).zip(column.checked_sub(1))
        };
        let corners =
            text.split_once(':').and_then(|(first, last)| corner(first).zip(corner(last)));
        match corners {
            Some(((top, left), (bottom, right)))
                if top <= bottom && left <= right && top < u32::MAX - 1 =>
            {
                Ok(Self { rows: top..=bottom, columns: left..=right })
            }
            _ => Err(Error::invalid(format!("{text:?} is not a range of cells like A3:H90"))),
        }
    }
}
