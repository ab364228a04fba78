//! Turning SQLite's values, which may be of any kind in any column, into arrays.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, NullBufferBuilder, StringArray};
use arrow::buffer::OffsetBuffer;
use geostrata_model::convert::{Builder, Misfit, convert, quote, without_offset};
use geostrata_model::geometry::{normalize_into, parse_wkt};
use geostrata_model::{Error, Result, Type, Value, hint};
use rusqlite::types::ValueRef;

use crate::gpkg::{blob, spatialite};

/// How a column spells geometry.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Encoding {
    /// WKB or WKT.
    #[default]
    Plain,
    /// WKB after a header, whose `srs_id` must not contradict this one. `declared` is the WKB code
    /// of the column's type.
    GeoPackage { srs_id: Option<i32>, declared: u32 },
    /// SpatiaLite's own, whose SRID must not contradict this one.
    SpatiaLite { srs_id: Option<i32> },
}

/// Collects the cells of one column.
pub(crate) struct Cells {
    collector: Collector,
    /// What the values are read as, and what they are then converted to.
    types: (Type, Type),
}

enum Collector {
    Values(Builder),
    /// Instants, which are in UTC unless they name a zone; and room to add that zone.
    Instants(Builder, String),
    /// Text, checked as UTF-8 all at once, which is much faster than by the value.
    Texts(Slices),
    Shapes(Slices, Encoding),
}

impl Cells {
    /// Prepares to deliver a column of type `own` as `wanted`.
    pub(crate) fn new(own: Type, wanted: Type, encoding: Encoding, rows: usize) -> Self {
        use Type::*;
        let values = |ty| (Collector::Values(Builder::new(ty, rows)), ty);
        let (collector, read_as) = match (own, wanted) {
            (Timestamp | Instant, Timestamp) => values(Timestamp),
            (Timestamp, Instant) | (Instant, _) => {
                (Collector::Instants(Builder::new(Instant, rows), String::new()), Instant)
            }
            (Geometry, _) => (Collector::Shapes(Slices::new(rows, 256), encoding), own),
            (Text, Text) => (Collector::Texts(Slices::new(rows, 24)), own),
            // Narrowing a whole array is faster than narrowing each value.
            (Int16 | Int32 | Int64, Int16 | Int32) => values(Int64),
            // SQLite has these types itself, so a stray value may yet fit what is wanted.
            (Empty | Int16 | Int32 | Int64 | Float32 | Float64 | Text, _) => values(wanted),
            _ => values(own),
        };
        Self { collector, types: (read_as, wanted) }
    }

    #[inline]
    pub(crate) fn push(&mut self, value: ValueRef<'_>) -> Result<()> {
        match (&mut self.collector, value) {
            (Collector::Values(builder) | Collector::Instants(builder, _), ValueRef::Null) => {
                builder.push_null();
                Ok(())
            }
            (Collector::Texts(slices) | Collector::Shapes(slices, _), ValueRef::Null) => {
                slices.end(false)
            }
            (Collector::Texts(slices), _) => {
                push_text(&mut slices.bytes, value).and_then(|()| slices.end(true))
            }
            (Collector::Shapes(slices, encoding), _) => {
                push_shape(&mut slices.bytes, *encoding, value).and_then(|()| slices.end(true))
            }
            (Collector::Instants(builder, scratch), ValueRef::Text(bytes)) => {
                push_instant(builder, scratch, text(bytes)?)
            }
            (Collector::Values(builder) | Collector::Instants(builder, _), _) => match value {
                ValueRef::Integer(integer) => builder.push_integer(integer),
                ValueRef::Real(float) => builder.push_float(float),
                ValueRef::Text(bytes) if builder.ty() == Type::Timestamp => {
                    push_local_time(builder, text(bytes)?)
                }
                ValueRef::Text(bytes) => builder.push_text(text(bytes)?),
                ValueRef::Blob(bytes) if matches!(builder.ty(), Type::Binary | Type::Geometry) => {
                    builder.push_bytes(bytes)
                }
                _ => Err(stray("a blob", builder.ty())),
            },
        }
    }

    pub(crate) fn finish(self) -> Result<ArrayRef, Misfit> {
        let (read_as, wanted) = self.types;
        let array: ArrayRef = match self.collector {
            Collector::Values(mut builder) | Collector::Instants(mut builder, _) => {
                builder.finish()
            }
            Collector::Texts(slices) => {
                let bytes = slices.finish();
                Arc::new(StringArray::try_from_binary(bytes.clone()).map_err(|cause| {
                    let check =
                        |index| text(bytes.value(index)).err().map(|error| Misfit { index, error });
                    (0..bytes.len())
                        .find_map(check)
                        .unwrap_or(Misfit { index: 0, error: cause.into() })
                })?)
            }
            Collector::Shapes(slices, _) => Arc::new(slices.finish()),
        };
        convert(&array, read_as, wanted)
    }
}

#[inline]
fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|cause| {
        Error::invalid("the text is not UTF-8")
            .because(cause)
            .with_hint("correct the value in the source")
    })
}

#[cold]
fn stray(value: &str, ty: Type) -> Error {
    Error::invalid(format!("{value} does not fit the type {ty}"))
        .with_hint("correct the value in the source")
}

/// Whether a date and time ends in a zone or offset.
pub(crate) fn has_zone(moment: &[u8]) -> bool {
    moment.iter().skip_while(|&&byte| byte != b':').any(|byte| b"ZzU+-".contains(byte))
}

/// Adds the time that was typed. QGIS converts what it saves in a `DATETIME` column to UTC, and
/// does not say from which zone, so a time in UTC is refused. As a mere misfit, it would make an
/// import widen an inferred column to text.
fn push_local_time(timestamps: &mut Builder, text: &str) -> Result<()> {
    let local = without_offset(text);
    timestamps.push_text(local).map_err(|error| {
        if !local.ends_with('Z') {
            return error;
        }
        Error::refused(format!("{} is in UTC, but the column holds local times", quote(local)))
            .with_hint(
                "write the local time without Z; if QGIS has converted it to UTC, SQLite's \
                 datetime(COLUMN, 'localtime') converts it back on the same computer",
            )
    })
}

fn push_instant(instants: &mut Builder, scratch: &mut String, text: &str) -> Result<()> {
    let text = text.trim_ascii();
    if text.is_empty() || has_zone(text.as_bytes()) {
        return instants.push_text(text);
    }
    scratch.clear();
    scratch.extend([text, if text.contains(':') { "Z" } else { "T00:00Z" }]);
    instants.push_text(scratch).map_err(|_| stray(&quote(text), Type::Timestamp))
}

#[inline]
fn push_text(out: &mut Vec<u8>, value: ValueRef<'_>) -> Result<()> {
    match value {
        ValueRef::Text(bytes) => out.extend_from_slice(bytes),
        ValueRef::Integer(integer) => out.extend(integer.to_string().bytes()),
        ValueRef::Real(float) => out.extend(Value::Float(float).to_string().bytes()),
        _ => return Err(stray("a blob", Type::Text)),
    }
    Ok(())
}

fn push_shape(out: &mut Vec<u8>, encoding: Encoding, value: ValueRef<'_>) -> Result<()> {
    match (value, encoding) {
        (ValueRef::Blob(wkb), Encoding::Plain) => normalize_into(wkb, out).map(drop),
        (ValueRef::Text(wkt), Encoding::Plain) => parse_wkt(text(wkt)?, out),
        (ValueRef::Blob(bytes), Encoding::GeoPackage { srs_id, declared }) => {
            let (found, wkb) = blob::split(bytes)?;
            require_srs_id(found, srs_id)?;
            let empty = wkb.is_empty().then(|| blob::empty_wkb(bytes, declared)).flatten();
            normalize_into(empty.as_deref().unwrap_or(wkb), out).map(drop)
        }
        (ValueRef::Blob(bytes), Encoding::SpatiaLite { srs_id }) => {
            let (found, wkb) = spatialite::decode(bytes)?;
            require_srs_id(found, srs_id)?;
            normalize_into(&wkb, out).map(drop)
        }
        _ => Err(stray(&format!("a value of SQLite's type {}", value.data_type()), Type::Geometry)),
    }
}

#[inline]
fn require_srs_id(found: i32, expected: Option<i32>) -> Result<()> {
    match expected.filter(|&expected| found > 0 && found != expected) {
        Some(expected) => Err(Error::refused(format!(
            "the geometry has srs_id {found}, but its column has {expected}"
        ))
        .with_hint(hint!(
            "add " {accept_loss = true} " to take its coordinates as being in the column's CRS"
        ))),
        None => Ok(()),
    }
}

/// A binary array whose values are written straight into its buffer.
struct Slices {
    ends: Vec<i32>,
    bytes: Vec<u8>,
    valid: NullBufferBuilder,
}

impl Slices {
    fn new(rows: usize, bytes_each: usize) -> Self {
        let mut ends = Vec::with_capacity(rows + 1);
        ends.push(0);
        Self {
            ends,
            bytes: Vec::with_capacity(rows * bytes_each),
            valid: NullBufferBuilder::new(rows),
        }
    }

    /// Makes a value of the bytes added since the last one.
    #[inline]
    fn end(&mut self, valid: bool) -> Result<()> {
        let end = i32::try_from(self.bytes.len())
            .map_err(|_| Error::invalid("the value takes more than 2 GiB"))?;
        self.ends.push(end);
        self.valid.append(valid);
        Ok(())
    }

    fn finish(mut self) -> BinaryArray {
        BinaryArray::new(
            OffsetBuffer::new(self.ends.into()),
            self.bytes.into(),
            self.valid.finish(),
        )
    }
}
