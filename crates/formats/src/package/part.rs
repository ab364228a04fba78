//! One table of a package, and the two ways to read it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use geostrata_model::{Error, Result};

use super::RawRows;
use super::gather::Found;
use super::renamed::Renamed;
use crate::csv::RawText;
use crate::xlsx::{RawSheet, Workbook};
use crate::{Format, Framing, Layer, ReadOptions, sidecar};

pub(super) enum Holder {
    File(Format),
    /// A file's layer, as it was opened with these options to list it. Opening each of 500 again
    /// would read the file's schema 500 times.
    Layer(Format, Arc<dyn Layer>, Box<ReadOptions>),
    Sheet(Arc<Workbook>),
}

/// One table of a package. It displays as `lab.zip/Sample.txt` or `lab.xlsx, sheet Sample`.
pub struct Part {
    name: String,
    file: Found,
    holder: Holder,
}

impl Part {
    pub(super) fn new(name: &str, file: &Found, holder: Holder) -> Self {
        Self { name: name.to_owned(), file: file.clone(), holder }
    }

    /// The name of its sheet or layer, or else of its file without the extension.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its file as messages name it, with a zip taken as a folder: `lab.zip/Sample.txt`.
    pub fn file(&self) -> &Path {
        &self.file.shown
    }

    /// The format of its file.
    pub fn format(&self) -> Format {
        match self.holder {
            Holder::File(format) | Holder::Layer(format, ..) => format,
            Holder::Sheet(_) => Format::Xlsx,
        }
    }

    /// Whether it is a text file or a sheet, so that [`raw`](Self::raw) can read it.
    pub fn has_raw_cells(&self) -> bool {
        matches!(self.format(), Format::Csv | Format::Tsv | Format::Xlsx)
    }

    /// Whether it can be an export of ours, as far as that shows without reading it.
    pub fn may_have_record(&self) -> bool {
        sidecar::path_of(&self.file.path).is_file()
            || match &self.holder {
                Holder::Sheet(workbook) => workbook.tabs.iter().any(|tab| tab.record.is_some()),
                Holder::Layer(_, layer, _) => layer.info().record.is_some(),
                Holder::File(_) => !self.has_raw_cells(),
            }
    }

    /// Opens it as a table with a header and types. `options.layer` has no say.
    pub fn layer(&self, options: &ReadOptions) -> Result<Box<dyn Layer + '_>> {
        let layer = match &self.holder {
            Holder::Sheet(workbook) => sidecar::read(&self.file.path).and_then(|records| {
                let layer = workbook.layer(&self.name, &options.or_as_written(records.first()))?;
                Ok(Arc::from(sidecar::attach(&self.file.path, vec![layer], &records).remove(0)))
            }),
            Holder::Layer(_, layer, listed_with) if *options == **listed_with => Ok(layer.clone()),
            holder => {
                let layer = matches!(holder, Holder::Layer(..)).then(|| self.name.clone());
                let layers =
                    crate::open(&self.file.path, &ReadOptions { layer, ..options.clone() });
                layers.and_then(|layers| {
                    // GPX has a layer for each kind of shape, and an export is in one of them.
                    let chosen =
                        layers.into_iter().max_by_key(|layer| layer.info().record.is_some());
                    chosen.map(Arc::from).ok_or_else(|| Error::invalid("it holds no table"))
                })
            }
        };
        let inner = layer.map_err(|error| error.in_original(self.file()))?;
        Ok(Box::new(Renamed { inner, shown: self.file() }))
    }

    /// Opens it as bare cells. `expected` is the number of columns that its rows should have,
    /// which helps to find the separator; 0 if that is unknown.
    ///
    /// A sheet's dates come as `2024-12-31` or `2024-12-31T23:59:00`, and its numbers with all
    /// their digits and with the zeros that their format shows, as in `0.010`.
    pub fn raw(&self, expected: usize, framing: &Framing) -> Result<Box<dyn RawRows + '_>> {
        let open = || -> Result<Box<dyn RawRows>> {
            framing.require_fit(self.format())?;
            match &self.holder {
                Holder::Sheet(workbook) => {
                    Ok(Box::new(RawSheet::open(workbook, &self.name, (expected, framing))?))
                }
                &Holder::File(format) if self.has_raw_cells() => Ok(Box::new(RawText::open(
                    &self.file.path,
                    self.file(),
                    format,
                    (expected, framing),
                )?)),
                _ => Err(Error::invalid("it is neither a text file nor a sheet")
                    .with_hint("save the table as .csv or .xlsx")),
            }
        };
        open().map_err(|error| error.in_original(self.file()))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file().display().fmt(f)?;
        match self.format() {
            Format::Xlsx => write!(f, ", sheet {}", self.name),
            format if format.has_layers() => write!(f, ", layer {}", self.name),
            _ => Ok(()),
        }
    }
}
