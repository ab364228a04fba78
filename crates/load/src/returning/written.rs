//! What an export wrote, where that may differ from what the table has.
//!
//! The file that comes back has been edited, so it cannot tell. The export is therefore written
//! again to a temporary folder, from the same state and with the same options, and read back.

use std::path::Path;

use geostrata_core::{Database, Filter};
use geostrata_formats::{Format, Formulas, Framing, Layer, Loss, ReadOptions};
use geostrata_model::{Error, Field, Result};
use tempfile::TempDir;

use super::Source;
use crate::export::{Selection, export_like};
use crate::{Destination, ExportOptions, Progress};

/// An export, written again.
pub(super) struct Written {
    // It holds files open, so it is dropped before the folder.
    pub layer: Box<dyn Layer>,
    _folder: TempDir,
}

impl Source<'_> {
    /// The extension of the format that the layer was written in. `file` is where it is now.
    pub(super) fn extension(&self, file: &Path) -> String {
        let recorded = self.record.and_then(|record| record.writing.as_ref());
        let own = || file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let extension = recorded.map_or_else(own, |writing| writing.extension.clone());
        // Of the formats that a zip held in format 1, only GeoPackage and FlatGeobuf had a record.
        // Both are binary, and it makes no difference here which it is.
        if extension == "zip" { "gpkg".to_owned() } else { extension }
    }

    /// Gives nothing if the file was written with exactly the table's values.
    pub(super) fn write_again(
        &self,
        db: &Database,
        file: &Path,
        progress: &dyn Progress,
    ) -> Result<Option<Written>> {
        let Some(record) = self.record.filter(|record| self.is_export && !record.key.is_empty())
        else {
            return Ok(None);
        };
        let extension = self.extension(file);
        if !extension.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(Error::invalid("Geostrata's record of the export names no format"));
        }
        let name = Path::new("export").with_extension(extension);
        let is_moved = |field: &&Field| {
            let stored = self.table.column(&field.name).ok().and_then(|column| column.crs());
            field.crs().zip(stored).is_some_and(|(written, stored)| !written.is_equivalent(stored))
        };
        let crs = record.fields.iter().find(is_moved).and_then(Field::crs).cloned();
        // Exports of format 1 do not say whether they lost anything. GDAL adds columns of its own.
        let is_lossy =
            record.writing.as_ref().is_none_or(|writing| writing.lossy || writing.escapes_formulas);
        // A Shapefile has its own order of rings, and no single line or polygon that is a multi one.
        let has_own_ways = matches!(Format::of(&name)?, Format::Gdal | Format::Shapefile)
            || name.extension().is_some_and(|extension| extension == "ods");
        if !is_lossy && crs.is_none() && !has_own_ways {
            return Ok(None);
        }
        let folder = TempDir::with_prefix("strata-export-")
            .map_err(|cause| Error::io("create", Path::new("a temporary folder"), cause))?;
        let to = Destination {
            path: folder.path().join(name),
            overwrite: false,
            fate: geostrata_formats::Fate::Temporary,
            loss: Loss::Accept,
            xy: record.writing.as_ref().and_then(|writing| writing.xy.clone()),
            formulas: match record.writing.as_ref().is_some_and(|writing| writing.escapes_formulas)
            {
                true => Formulas::Text,
                false => Formulas::Keep,
            },
        };
        let names = record.fields.iter().map(|field| field.name.clone());
        let options = ExportOptions {
            columns: Some(names.filter(|name| self.table.column(name).is_ok()).collect()),
            extent: self.extent,
            crs,
            ..ExportOptions::default()
        };
        let rows =
            Selection { view: self.view(&self.base)?, filter: Filter::default(), condition: None };
        if export_like(Some(record), &self.base, rows, &to, &options, db.now(), progress)?.rows == 0
        {
            return Ok(None);
        }
        let has_rows_only =
            matches!(Format::of(&to.path)?, Format::Csv | Format::Tsv | Format::Xlsx);
        let framing = Framing { footer: has_rows_only.then_some(0), ..Framing::default() };
        let reading = ReadOptions { loss: Loss::Accept, framing, ..ReadOptions::default() };
        let mut layers = geostrata_formats::open(&to.path, &reading)?.into_iter();
        let layer = layers.find(|layer| layer.info().record.is_some());
        let layer = layer.ok_or_else(|| Error::invalid("the export cannot be written again"))?;
        Ok(Some(Written { layer, _folder: folder }))
    }
}
