//! Writing the attributes.

use arrow::array::{Array, RecordBatch};
use geostrata_model::convert::Formatter;
use geostrata_model::{Error, Field, Result, Type, hint};

use crate::Loss;
use crate::binary::lose;
use crate::text::Fault;

const NAME_BYTES: usize = 10;
const CELL_BYTES: usize = 254;
/// Other programs may refuse more.
const USUAL_COLUMNS: usize = 255;

pub(super) struct Column<'a> {
    index: usize,
    field: &'a Field,
    name: String,
    /// dBASE's letter for the type.
    kind: u8,
    pub(super) width: usize,
    decimals: u8,
}

/// A column for each field but the shape, each as narrow as its type allows.
pub(super) fn plan(fields: &[Field], shape: Option<usize>, loss: Loss) -> Result<Vec<Column<'_>>> {
    let is_usable = |name: &str| {
        name.len() <= NAME_BYTES && !name.ends_with(' ') && !name.contains(char::is_control)
    };
    let mut taken: Vec<String> = fields.iter().map(|field| field.name.to_lowercase()).collect();
    let mut columns = Vec::new();
    for (index, field) in fields.iter().enumerate().filter(|&(index, _)| Some(index) != shape) {
        let mut name = field.name.clone();
        if !is_usable(&name) {
            let plain = name.replace(|c: char| c == ' ' || c.is_control(), "_");
            let shortened = (1..).map(|number| {
                let suffix = if number == 1 { String::new() } else { format!("_{number}") };
                format!(
                    "{}{suffix}",
                    &plain[..plain.floor_char_boundary(NAME_BYTES - suffix.len())]
                )
            });
            name = { shortened }
                .find(|name| !taken.contains(&name.to_lowercase()))
                .unwrap_or_default();
            let problem = "a Shapefile's column names have at most 10 bytes, of plain text";
            lose(loss, problem, &format!("name it {name}"))
                .map_err(|e| e.in_column(&field.name))?;
            taken.push(name.to_lowercase());
        }
        // Readers tell the numeric types apart by these widths.
        let (kind, width, decimals) = match field.ty {
            Type::Boolean => (b'L', 1, 0),
            Type::Date => (b'D', 8, 0),
            Type::Int16 => (b'N', 6, 0),
            Type::Int32 => (b'N', 9, 0),
            Type::Int64 => (b'N', 18, 0),
            Type::Float32 | Type::Float64 => (b'N', 24, 15),
            Type::Decimal(_, scale) => (b'N', usize::from(scale) + 2, scale),
            _ => (b'C', 1, 0),
        };
        columns.push(Column { index, field, name, kind, width, decimals });
    }
    if let Some(column) = columns.get(USUAL_COLUMNS) {
        lose(loss, "a Shapefile has at most 255 columns", "write more, which few programs read")
            .map_err(|error| error.in_column(&column.field.name))?;
    }
    Ok(columns)
}

impl Column<'_> {
    /// The table's name and the file's, if they differ.
    pub(super) fn renaming(&self) -> Option<(String, String)> {
        (self.name != self.field.name).then(|| (self.field.name.clone(), self.name.clone()))
    }

    /// Calls `visit` with each row that has a value, and its text.
    pub(super) fn cells(
        &self,
        batch: &RecordBatch,
        loss: Loss,
        mut visit: impl FnMut(usize, &str),
    ) -> Result<(), Fault> {
        let array = batch.column(self.index);
        let (formatter, mut text) = (Formatter::new(array, self.field.ty), String::new());
        for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
            text.clear();
            formatter.write(row, &mut text);
            self.fit(&mut text, loss).map_err(|error| (row, error.in_column(&self.field.name)))?;
            if !text.is_empty() {
                visit(row, &text);
            }
        }
        Ok(())
    }

    /// Respells a value for dBASE, where no text is null.
    fn fit(&self, text: &mut String, loss: Loss) -> Result<()> {
        match self.kind {
            b'L' => text.replace_range(.., if text == "true" { "T" } else { "F" }),
            b'D' if text.len() == 10 => text.retain(|c| c != '-'),
            b'N' if text.ends_with(|c: char| c.is_ascii_digit()) => {}
            b'D' | b'N' => {
                lose(loss, format_args!("a Shapefile cannot hold {text}"), "write it as null")?;
                text.clear();
            }
            _ => {
                if text.len() > CELL_BYTES {
                    let problem =
                        format!("a Shapefile holds 254 bytes of text, not {}", text.len());
                    lose(loss, problem, "cut it short")?;
                    text.truncate(text.floor_char_boundary(CELL_BYTES));
                }
                if text.is_empty() {
                    lose(loss, "a Shapefile cannot tell empty text from null", "write it as null")?;
                } else if text.ends_with(' ') {
                    lose(loss, "a Shapefile cannot hold a space at the end of a text", "drop it")?;
                } else if text.contains('\0') {
                    lose(loss, "a Shapefile cannot hold the character NUL", "drop it")?;
                    text.retain(|c| c != '\0');
                }
            }
        }
        Ok(())
    }
}

pub(super) fn record_bytes(columns: &[Column<'_>]) -> usize {
    1 + columns.iter().map(|column| column.width).sum::<usize>()
}

pub(super) fn records(
    columns: &[Column<'_>],
    batch: &RecordBatch,
    loss: Loss,
) -> Result<Vec<u8>, Fault> {
    let (step, mut at) = (record_bytes(columns), 1);
    let mut records = vec![b' '; step * batch.num_rows()];
    for column in columns {
        // Some readers take a blank number for zero.
        let null = match column.kind {
            b'N' => Some(b'*'),
            b'L' => Some(b'?'),
            b'D' => Some(b'0'),
            _ => None,
        };
        if let Some(null) = null {
            records.chunks_mut(step).for_each(|record| record[at..][..column.width].fill(null));
        }
        column.cells(batch, loss, |row, text| {
            let cell = &mut records[row * step + at..][..column.width];
            let start = if column.kind == b'N' { cell.len() - text.len() } else { 0 };
            cell[..start].fill(b' ');
            cell[start..][..text.len()].copy_from_slice(text.as_bytes());
        })?;
        at += column.width;
    }
    Ok(records)
}

pub(super) fn header(
    columns: &[Column<'_>],
    rows: u32,
    moment: jiff::Timestamp,
) -> Result<Vec<u8>> {
    let lengths = [32 * columns.len() + 33, record_bytes(columns)].map(u16::try_from);
    let [Ok(start), Ok(width)] = lengths else {
        return Err(Error::refused(
            "a Shapefile holds at most 2,046 columns and 65,535 bytes a row",
        )
        .with_hint(hint!("choose fewer with " {columns} ", or write a .gpkg")));
    };
    let date = jiff::tz::Offset::UTC.to_datetime(moment);
    let mut header = vec![3, (date.year() - 1900) as u8, date.month() as u8, date.day() as u8];
    header.extend(rows.to_le_bytes());
    header.extend([start, width].map(u16::to_le_bytes).as_flattened());
    header.resize(32, 0);
    for column in columns {
        let mut entry = [0; 32];
        entry[..column.name.len()].copy_from_slice(column.name.as_bytes());
        (entry[11], entry[16], entry[17]) = (column.kind, column.width as u8, column.decimals);
        header.extend(entry);
    }
    header.push(13);
    Ok(header)
}
