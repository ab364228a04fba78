//! What editing programs do to the cells that nobody has edited, when they save a file.

use std::path::Path;

use geostrata_formats::Format;
use geostrata_model::geometry::Shape;
use geostrata_model::{Type, Value};

/// The significant digits of a number that spreadsheets keep, and that GDAL writes as text.
pub(super) const DIGITS: usize = 15;
/// GDAL also writes at most 15 decimals of a coordinate, or of a number in a dBASE table.
const LAST_DECIMAL: f64 = 1e-15;

/// How exactly a format's usual editors keep values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// Numbers are stored in binary, and stay as they are.
    Exact,
    /// Numbers are spelled in decimal digits.
    Decimal,
    /// Numbers are spelled in decimal digits, in a cell of fixed width.
    Dbase,
    /// Numbers are spelled in decimal digits, and text that looks like a number may become one.
    Spreadsheet,
}

impl Rounding {
    /// For the format that has this extension.
    pub(crate) fn of(extension: &str) -> Self {
        match Format::of(&Path::new("file").with_extension(extension)) {
            Ok(Format::Csv | Format::Tsv | Format::Xlsx) => Self::Spreadsheet,
            Ok(Format::Gdal) if extension == "gdb" => Self::Exact,
            Ok(Format::GeoJson | Format::GeoJsonSeq | Format::Gdal) => Self::Decimal,
            Ok(Format::Shapefile) => Self::Dbase,
            _ => Self::Exact,
        }
    }

    /// Whether a cell of type `ty` that went out as `old` and has come back as `new` is unedited.
    pub(super) fn keeps(self, old: &Value, new: &Value, ty: Type) -> bool {
        let is_spelled = self != Self::Exact;
        match (old, new) {
            _ if old == new => true,
            // SQLite has no NaN.
            (Value::Float(old), Value::Null) => old.is_nan(),
            (Value::Float(old), Value::Float(new)) if old.is_nan() => new.is_nan(),
            (Value::Float(old), Value::Float(new)) => {
                is_spelled && is_rounded(*old, *new)
                    || self == Self::Dbase && (old - new).abs() < LAST_DECIMAL
            }
            (Value::Text(_), Value::Text(_))
                if matches!(ty, Type::Timestamp | Type::Instant | Type::Time) =>
            {
                // GDAL and spreadsheets cut or round times to milliseconds.
                let times = microseconds(old, ty).zip(microseconds(new, ty));
                times.is_some_and(|(old, new)| new % 1000 == 0 && old.abs_diff(new) < 1000)
            }
            (Value::Integer(_), Value::Integer(_)) => self.cuts_digits(old, new),
            (Value::Text(_), Value::Text(_)) if matches!(ty, Type::Decimal(..)) => {
                self.cuts_digits(old, new)
            }
            (Value::Text(old), Value::Null) => self == Self::Spreadsheet && old.is_empty(),
            (Value::Geometry(old), Value::Geometry(new)) => is_spelled && is_same_shape(old, new),
            _ => false,
        }
    }

    /// Whether an exact number has been through a float, and has lost its last digits.
    fn cuts_digits(self, old: &Value, new: &Value) -> bool {
        let (old, new) = (old.to_string(), new.to_string());
        let numbers = old.parse::<f64>().ok().zip(new.parse::<f64>().ok());
        self != Self::Exact
            && significant_digits(&old) > DIGITS
            && significant_digits(&new) <= DIGITS
            && numbers.is_some_and(|(old, new)| is_close(old, new))
    }
}

pub(super) fn significant_digits(number: &str) -> usize {
    number.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}

/// Whether two numbers differ only after their first 15 digits.
pub(super) fn is_close(old: f64, new: f64) -> bool {
    (old - new).abs() <= old.abs() * 1e-14
}

/// Whether `new` is `old`, rounded or cut to 15 digits.
fn is_rounded(old: f64, new: f64) -> bool {
    let has_few_digits = |number: f64| format!("{number:.14e}").parse() == Ok(number);
    has_few_digits(new) && !has_few_digits(old) && is_close(old, new)
}

pub(super) fn microseconds(value: &Value, ty: Type) -> Option<i64> {
    let array = Value::array(std::slice::from_ref(value), ty).ok()?;
    array.to_data().buffer::<i64>(0).first().copied()
}

/// Whether two geometries have the same parts, and coordinates that agree in 15 digits.
fn is_same_shape(old: &[u8], new: &[u8]) -> bool {
    let runs = |shape: &Shape<'_>| {
        let mut runs = Vec::new();
        shape.for_each_run(&mut |kind, points| runs.push((kind, Vec::from_iter(points.numbers()))));
        runs
    };
    let agree = |(old, new): (&f64, &f64)| {
        is_close(*old, *new) || (old - new).abs() < LAST_DECIMAL || old.is_nan() && new.is_nan()
    };
    let (Ok(before), Ok(after)) = (Shape::parse(old), Shape::parse(new)) else { return false };
    (old.len(), before.ty()) == (new.len(), after.ty())
        && runs(&before).iter().zip(&runs(&after)).all(|((old_kind, old), (new_kind, new))| {
            (old_kind, old.len()) == (new_kind, new.len()) && old.iter().zip(new).all(agree)
        })
}
