//! Dry runs, and doing exactly what one has shown.

use std::fmt::Debug;

use arrow::row::{RowConverter, SortField};
use geostrata_core::Draft;
use geostrata_formats::Layer;
use geostrata_model::{Error, ErrorKind, Result, Rows};
use twox_hash::XxHash3_128;

/// Whether a command only shows what it would do, or is bound to what was shown.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Preview {
    /// Whether to stop short of the commit.
    pub dry_run: bool,
    /// The token that a dry run gave. If it would give another now, the command is refused.
    pub expect: Option<String>,
}

/// A digest of everything that an outcome depends on.
pub struct Seen(XxHash3_128);

impl Preview {
    /// The token for a dry run of a draft. `add` gives what it depends on besides the version's
    /// newest state, and is not called unless the token is needed.
    pub fn token(
        &self,
        draft: &Draft,
        add: impl FnOnce(&mut Seen) -> Result<()>,
    ) -> Result<Option<String>> {
        if *self == Self::default() {
            return Ok(None);
        }
        let mut seen = Seen(XxHash3_128::new());
        seen.add((draft.version().id, draft.base().token()));
        add(&mut seen)?;
        let token = format!("{:032x}", seen.0.finish_128());
        if self.expect.as_ref().is_some_and(|expected| *expected != token) {
            return Err(Error::new(
                ErrorKind::Stale,
                "the file, the options or the version have changed since that dry run",
            )
            .with_hint("look at a new dry run"));
        }
        Ok(self.dry_run.then_some(token))
    }
}

impl Seen {
    /// Adds options, or anything else that is small.
    pub fn add(&mut self, value: impl Debug) {
        self.0.write(format!("{value:?}").as_bytes());
    }

    /// Adds a layer's columns, record and rows.
    pub(crate) fn add_layer(&mut self, layer: &dyn Layer) -> Result<()> {
        let fields = &layer.info().fields;
        self.add(layer.info());
        let sorts = fields.iter().map(|field| SortField::new(field.ty.arrow()));
        let converter = RowConverter::new(sorts.collect())?;
        let rows: Box<dyn Rows> =
            layer.rows(&Vec::from_iter(fields.iter().map(|field| field.ty).enumerate()))?;
        for part in 0..rows.parts() {
            for batch in rows.read(part)? {
                converter
                    .convert_columns(batch?.columns())?
                    .iter()
                    .for_each(|row| self.0.write(row.data()));
            }
        }
        Ok(())
    }
}
