//! Workbooks in OpenDocument, `.ods`.
//!
//! A cell has its value and the text that is shown for it. calamine gives only the first, and the
//! second is what tells `<0.005` from 0.005, so the XML is read here.

use std::collections::HashSet;

use calamine::{CellErrorType, DataRef, Dimensions, ExcelDateTime, ExcelDateTimeType};
use geostrata_model::{Error, Result};
use jiff::SignedDuration;

use super::look::NumberFormat;
use super::marks::STRUCK_OUT;
use super::sheet::{MAX_AREA, Sheet};
use super::workbook::Tab;
use super::xml::{Node, Tag, walk};
use crate::{Framing, Loss};

/// The most spaces that one element may stand for.
const MAX_SPACES: u32 = 1024;

pub(super) struct OpenBook {
    /// The part `content.xml`.
    xml: Vec<u8>,
    pub(super) tabs: Vec<Tab>,
    /// The names of the styles that strike text out.
    struck: HashSet<String>,
}

/// A cell as the file has it. It stands for several if it is repeated.
#[derive(Default)]
struct Cell {
    column: u32,
    repeats: u32,
    /// The rows that it is merged over.
    height: u32,
    value_type: String,
    value: Option<String>,
    shown: String,
    paragraphs: usize,
    is_struck_out: bool,
}

impl Cell {
    fn new(tag: Tag<'_>, column: u32) -> Self {
        let values = ["value", "date-value", "time-value", "boolean-value"];
        Self {
            column,
            repeats: tag.number("number-columns-repeated").unwrap_or(1),
            height: tag.number("number-rows-spanned").unwrap_or(1),
            // LibreOffice marks an error only in its own attribute.
            value_type: tag.get("calcext:value-type").or(tag.get("value-type")).unwrap_or_default(),
            value: values.iter().find_map(|name| tag.get(name)),
            ..Self::default()
        }
    }

    /// Its value, and a number format that shows it as the file does.
    fn read(&self) -> (DataRef<'_>, NumberFormat) {
        let written = self.value.as_deref().unwrap_or_default();
        let mut code = String::new();
        let value = match self.value_type.as_str() {
            "float" | "percentage" | "currency" => written.parse().ok().map(|number| {
                code = match self.value_type.as_str() {
                    "float" => format_code(number, &self.shown),
                    "percentage" => "0%".to_owned(),
                    _ => String::new(),
                };
                DataRef::Float(number)
            }),
            "date" => Some(DataRef::DateTimeIso(written.to_owned())),
            "time" => written.parse().ok().map(|time: SignedDuration| {
                let days = time.as_secs_f64() / 86_400.0;
                DataRef::DateTime(ExcelDateTime::new(days, ExcelDateTimeType::TimeDelta, false))
            }),
            "boolean" => Some(DataRef::Bool(written == "true" || written == "1")),
            "error" => self.shown.parse().ok().map(DataRef::Error),
            _ => Some(DataRef::SharedString(&self.shown)),
        };
        (value.unwrap_or(DataRef::Error(CellErrorType::Value)), NumberFormat::of(&code))
    }
}

/// An Excel number format that adds to `number` the words and zeros that it is `shown` with.
fn format_code(number: f64, shown: &str) -> String {
    let shown = shown.replace('"', "");
    let is_digit = |it: char| it.is_ascii_digit();
    let Some((first, last)) = shown.find(is_digit).zip(shown.rfind(is_digit)) else {
        return format!("\"{shown}\"");
    };
    let digits = &shown[first..=last];
    let zeros = match digits.rsplit_once(['.', ',']) {
        None if digits.starts_with('0') && digits.chars().all(is_digit) => "0".repeat(digits.len()),
        // The mark is a decimal one if the text then reads as the number.
        Some((whole, fraction))
            if fraction.chars().all(is_digit)
                && format!("{}.{fraction}", whole.replace(|it| !is_digit(it), "")).parse()
                    == Ok(number.abs()) =>
        {
            format!("0.{}", "0".repeat(fraction.len()))
        }
        _ => "0".to_owned(),
    };
    let before = &shown[..first];
    let before = if number < 0.0 { before.trim_end_matches(['-', '\u{2212}']) } else { before };
    format!("\"{before}\"{zeros}\"{}\"", &shown[last + 1..])
}

impl OpenBook {
    pub(super) fn open(xml: Vec<u8>) -> Result<Self> {
        let mut tabs = Vec::new();
        let mut hidden = HashSet::new();
        let mut struck = HashSet::new();
        let mut style = String::new();
        // The present sheet, until a cell of it is seen to have something.
        let mut empty = None;
        walk(&xml, |node| {
            match node {
                Node::Start("style", tag) => style = tag.get("name").unwrap_or_default(),
                Node::Start("table-properties", tag)
                    if tag.get("display").as_deref() == Some("false") =>
                {
                    hidden.insert(style.clone());
                }
                Node::Start("text-properties", tag)
                    if tag.get("text-line-through-style").is_some_and(|line| line != "none") =>
                {
                    struck.insert(style.clone());
                }
                Node::Start("table", tag) => {
                    let is_hidden = tag.get("style-name").is_some_and(|it| hidden.contains(&it));
                    empty = tag.get("name").map(|name| Tab { name, is_hidden, record: None });
                }
                Node::Start("table-cell", tag) if tag.get("value-type").is_some() => {
                    tabs.extend(empty.take());
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(Self { xml, tabs, struck })
    }

    /// Calls `visit` with the index of each row of a sheet that has something, and those cells.
    fn rows(&self, name: &str, mut visit: impl FnMut(u32, &[Cell]) -> Result<()>) -> Result<()> {
        let mut is_in_sheet = false;
        let mut row: u32 = 0;
        let mut row_repeats = 1;
        let mut column: u32 = 0;
        let mut cells = Vec::new();
        let mut cell: Option<Cell> = None;
        // How deep the walk is inside a comment or a drawing, whose text is not the cell's.
        let mut aside = 0;
        let mut is_in_paragraph = false;
        let is_struck =
            |tag: Tag<'_>| tag.get("style-name").is_some_and(|it| self.struck.contains(&it));
        walk(&self.xml, |node| {
            match (node, &mut cell) {
                (Node::Start(..), _) if aside > 0 => aside += 1,
                (Node::End(_), _) if aside > 0 => aside -= 1,
                (Node::Start("table", tag), None) => {
                    is_in_sheet = tag.get("name").as_deref() == Some(name);
                }
                _ if !is_in_sheet || aside > 0 => {}
                (Node::Start("table-row", tag), None) => {
                    row_repeats = tag.number("number-rows-repeated").unwrap_or(1);
                    column = 0;
                }
                (Node::End("table-row"), None) => {
                    let rows = row..row.saturating_add(row_repeats);
                    row = rows.end;
                    if !cells.is_empty() {
                        rows.into_iter().try_for_each(|row| visit(row, &cells))?;
                    }
                    cells.clear();
                }
                (Node::Start("table-cell" | "covered-table-cell", tag), None) => {
                    cell = Some(Cell { is_struck_out: is_struck(tag), ..Cell::new(tag, column) });
                }
                (Node::End("table-cell" | "covered-table-cell"), Some(ended)) => {
                    column = column.saturating_add(ended.repeats);
                    cells.extend(
                        cell.take().filter(|it| it.value.is_some() || !it.shown.is_empty()),
                    );
                }
                (Node::Start("p", _), Some(cell)) => {
                    cell.shown.extend((cell.paragraphs > 0).then_some('\n'));
                    cell.paragraphs += 1;
                    is_in_paragraph = true;
                }
                (Node::End("p"), _) => is_in_paragraph = false,
                (Node::Start(..), Some(_)) if !is_in_paragraph => aside = 1,
                (Node::Start("s", tag), Some(cell)) => {
                    cell.shown
                        .extend((0..tag.number("c").unwrap_or(1).min(MAX_SPACES)).map(|_| ' '));
                }
                (Node::Start("tab", _), Some(cell)) => cell.shown.push('\t'),
                (Node::Start("line-break", _), Some(cell)) => cell.shown.push('\n'),
                (Node::Start("span", tag), Some(cell)) => cell.is_struck_out |= is_struck(tag),
                (Node::Text(text), Some(cell)) if is_in_paragraph => cell.shown.push_str(text),
                _ => {}
            }
            Ok(())
        })
    }

    pub(super) fn sheet(&self, name: &str, loss: Loss, framing: &Framing) -> Result<Sheet> {
        let mut sheet = Sheet::default();
        let mut merged = Vec::new();
        // Repeats let a small file stand for any number of cells, also outside the range.
        let mut count: usize = 0;
        self.rows(name, |row, cells| {
            for cell in cells {
                count = count.saturating_add(cell.repeats.max(1) as usize);
                if count > MAX_AREA {
                    return Err(Error::invalid(format!(
                        "the sheet has more than {MAX_AREA} cells"
                    ))
                    .with_hint("split the sheet"));
                }
                let (value, format) = cell.read();
                for column in cell.column..cell.column.saturating_add(cell.repeats) {
                    let place = (row, column);
                    if sheet.take(place, (&value, &format), (false, false), framing)?.is_none() {
                        continue;
                    }
                    sheet.suspect(place, cell.is_struck_out.then_some(STRUCK_OUT));
                    if cell.height > 1 {
                        let end = (row.saturating_add(cell.height - 1), column);
                        merged.push(Dimensions { start: place, end });
                    }
                }
            }
            Ok(())
        })?;
        sheet.finish(&merged, loss, framing)
    }
}
