//! Writing a table or a saved view to a file.

use geostrata_load::{ExportOptions, export_all, export_saved_view, export_view};
use geostrata_model::{Crs, Result, StateId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{At, Within, Writing};
use crate::values::Names;
use crate::{Caller, FileName, Files, Operation};

/// A file that has been written.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FileWritten {
    /// Its name.
    pub file: String,
    /// How many rows it has.
    pub rows: u64,
}

/// Write a table or a saved view to a file, as it is or as it was
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ExportTable {
    /// The table or view
    pub table: String,
    /// A .gpkg, .parquet, .geojson, .geojsonl, .csv, .tsv, .xlsx, .sqlite, .fgb, .shp or .zip file; with GDAL, also .gml, .gdb and others
    pub out: FileName,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
    /// Which rows.
    #[command(flatten)]
    #[serde(flatten)]
    pub within: Within,
    /// Only these columns, in this order; the key is always written
    #[arg(long, value_name = "COLS")]
    pub columns: Option<Names>,
    /// Reproject into this coordinate system, such as EPSG:4326
    #[arg(long, value_name = "C")]
    pub crs: Option<String>,
    /// Add the column ebatch: the batch that each row came from
    #[arg(long)]
    #[serde(default)]
    pub with_batch: bool,
    /// How the file is written.
    #[command(flatten)]
    #[serde(flatten)]
    pub writing: Writing,
}

/// What an export wrote.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Exported {
    /// The table or view.
    pub table: String,
    /// The file.
    #[serde(flatten)]
    pub written: FileWritten,
    /// The state that its rows are from.
    pub at: StateId,
}

impl Operation for ExportTable {
    type Report = Exported;
    const NAME: &str = "exportTable";
    const READS_ONLY: bool = true;

    fn files(&self) -> Files {
        Files::writing([&self.out], self.writing.overwrite)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let to = self.writing.to(&self.out, caller)?;
        let crs = self.crs.as_deref().map(Crs::parse).transpose()?;
        let at = caller.find(self.at.named())?.snapshot;
        let now = caller.session.now();
        let rows = match caller.sql().view(&at, &self.table)? {
            Some(view) => {
                let view = self.within.of_view(view.with_batch(self.with_batch)?, self.columns)?;
                let rows = view.rows()?.spool(&to.path.with_file_name("."))?;
                export_saved_view(
                    &view.definition().name,
                    rows,
                    &to,
                    crs.as_ref(),
                    now,
                    caller.progress,
                )?
            }
            None => {
                let rows = self.within.of_table(at.table(&self.table)?)?;
                let options = ExportOptions {
                    at: None,
                    columns: self.columns.map(Into::into),
                    extent: self.within.bbox.as_deref().copied(),
                    with_batch: self.with_batch,
                    crs,
                };
                export_view(&at, rows, &to, &options, now, caller.progress)?.rows
            }
        };
        let written = FileWritten { file: self.out.to_string(), rows };
        Ok(Exported { table: self.table, written, at: at.id() })
    }
}

/// Write every table, with the model, to one GeoPackage or File Geodatabase
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ExportAll {
    /// A .gpkg file; with GDAL, also a .gdb
    pub out: FileName,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
    /// How the file is written.
    #[command(flatten)]
    #[serde(flatten)]
    pub writing: Writing,
}

/// What an export of every table wrote.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExportedAll {
    /// The tables.
    pub tables: Vec<String>,
    /// The file.
    #[serde(flatten)]
    pub written: FileWritten,
    /// The state that its rows are from.
    pub at: StateId,
}

impl Operation for ExportAll {
    type Report = ExportedAll;
    const NAME: &str = "exportAll";
    const READS_ONLY: bool = true;

    fn files(&self) -> Files {
        Files::writing([&self.out], self.writing.overwrite)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let to = self.writing.to(&self.out, caller)?;
        let at = caller.find(self.at.named())?.snapshot;
        let rows = export_all(&at, &to, caller.session.now(), caller.progress)?.rows;
        let tables = at.schema().tables.iter().map(|table| table.name.clone()).collect();
        Ok(ExportedAll {
            tables,
            written: FileWritten { file: self.out.to_string(), rows },
            at: at.id(),
        })
    }
}
