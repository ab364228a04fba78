//! What text files and sheets share: finding the header, cutting a file into parts, parsing cells
//! and writing parts in order.

mod heading;
mod points;
mod shapes;
mod sink;
mod source;
mod split;
mod table;
mod usual;
mod values;

use std::path::Path;

use geostrata_model::convert::{Builder, Formatter};
use geostrata_model::{Error, Field, Result, Type, hint};

pub(crate) use heading::{
    Line, SAMPLE_LINES, count_titles, no_header_at, repeated_header, require_clear_header,
    rival_header, titles_skipped, two_headers,
};
pub(crate) use points::{coordinates, header_names};
pub(crate) use shapes::Shapes;
pub(crate) use sink::write_rows;
pub(crate) use source::{Source, not_utf8};
pub(crate) use split::{Part, Scan, split};
pub(crate) use table::{Cells, Table, point_cells};
pub use usual::{UsualRows, names_totals};
pub(crate) use values::{Entry, Grid};

use crate::{Loss, ReadOptions};

/// An error, with the index of the row or byte at fault among those being looked at.
pub(crate) type Fault = (usize, Error);

/// The most columns that a text file may have.
pub(crate) const MAX_COLUMNS: usize = 10_000;
/// A batch ends once it has taken this much of the file.
pub(crate) const BATCH_BYTES: usize = 1 << 20;

/// The most rows in a batch with this many columns.
pub(crate) fn batch_rows(columns: usize) -> usize {
    ((1 << 20) / columns.max(1)).clamp(1, 4096)
}

pub(crate) fn too_many_columns() -> Error {
    Error::invalid(format!("there are more than {MAX_COLUMNS} columns"))
        .with_hint("split the table into narrower ones")
}

/// The name of a file's one layer, once it is clear that no other was asked for.
pub(crate) fn layer_name(path: &Path, own: Option<&str>, options: &ReadOptions) -> Result<String> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let name = own.unwrap_or(&stem);
    match &options.layer {
        Some(wanted) if wanted.to_lowercase() != name.to_lowercase() => {
            Err(Error::not_found(format!("there is no layer {wanted:?}"))
                .with_hint(hint!("leave out " {layer} "; the file holds only {name}")))
        }
        _ => Ok(name.to_owned()),
    }
}

/// A field whose type was found from its values.
pub(crate) fn inferred(name: &str, ty: Type) -> Field {
    Field { provisional: ty != Type::Geometry, ..Field::new(name, ty) }
}

/// Adds a cell; where loss is accepted, a number with too many digits becomes the nearest float.
#[inline]
pub(crate) fn push_text(builder: &mut Builder, text: &str, loss: Loss) -> Result<()> {
    builder.push_text(text).or_else(|error| {
        if let Some(day) = midnight_in_utc(text).filter(|_| builder.ty() == Type::Date) {
            return builder.push_text(day);
        }
        let nearest = match builder.ty() {
            Type::Float64 => text.trim().parse().ok(),
            Type::Float32 => text.trim().parse::<f32>().ok().map(f64::from),
            _ => None,
        };
        match (nearest.filter(|value| value.is_finite()), loss) {
            (Some(value), Loss::Accept) => builder.push_float(value),
            (Some(_), Loss::Refuse) => Err(error.with_hint(hint!(
                "correct it, or add " {accept_loss = true} " to take the nearest number"
            ))),
            (None, _) => Err(error),
        }
    })
}

/// The day of an instant like `2024-01-05T00:00:00Z`, which is how programs without a type for
/// dates write one.
fn midnight_in_utc(text: &str) -> Option<&str> {
    ["T00:00:00Z", "T00:00:00.000Z"].iter().find_map(|midnight| text.strip_suffix(midnight))
}

/// Appends a float cell so that readers take it for a float even when it is whole.
pub(crate) fn write_float_cell(formatter: &Formatter<'_>, row: usize, out: &mut String) {
    let start = out.len();
    formatter.write(row, out);
    if out[start..].bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
        out.push_str(".0");
    }
}
