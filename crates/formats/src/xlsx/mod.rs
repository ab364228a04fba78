//! Workbooks of Excel, and in OpenDocument.
//!
//! A sheet is read into memory as the text of its cells, each with the kind that the sheet gave
//! it. From there on it is surveyed and parsed by the code that does so for CSV.

mod cell;
mod layer;
mod look;
mod marks;
mod mixed;
mod ods;
mod old;
mod raw;
mod record;
mod sheet;
mod workbook;
mod write;
mod xml;

pub(crate) use raw::RawSheet;
pub(crate) use workbook::{Workbook, open};
pub(crate) use write::write;

/// Day 0 of Excel's dates, as days since 1970. It holds from March 1900, as Excel gives that year
/// a leap day.
const EPOCH: i64 = -25_569;
/// The first day after that leap day, and the last day of 9999.
const SERIAL_DAYS: std::ops::RangeInclusive<i64> = 61..=2_958_465;
const MILLIS_PER_DAY: i64 = 86_400_000;

/// The number format of a blank cell that stands for empty text, which Excel cannot store.
const EMPTY_TEXT_FORMAT: &str = "\"\"@";
