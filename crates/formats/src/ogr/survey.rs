//! What a look at the source has found: how GDAL must read it, and what GDAL must hand over.

use std::path::Path;

use geostrata_model::convert::Inference;
use geostrata_model::quoting::sql_name;
use geostrata_model::{Crs, Error, Result, Type};
use rusqlite::{Connection, OpenFlags};

use crate::LayerInfo;

#[derive(Default)]
pub(super) struct Survey {
    /// Arguments for each of GDAL's programs that opens the file.
    pub(super) arguments: Vec<String>,
    pub(super) tallies: Vec<Tally>,
    /// What GDAL is known to leave out or change.
    pub(super) losses: Vec<String>,
    pub(super) notices: Vec<String>,
    /// Coordinate systems that the source gives, and that GDAL may have missed.
    pub(super) systems: Vec<System>,
    /// The layer and name of each column whose times have no zone, whatever GDAL says.
    pub(super) local_times: Vec<(String, String)>,
    /// What a File Geodatabase defines.
    pub(super) items: Vec<super::gdb::Item>,
    /// Whether the types of the columns were inferred from their values.
    pub(super) are_types_inferred: bool,
}

impl Survey {
    /// Sets one of GDAL's configuration options.
    pub(super) fn configure(&mut self, name: &str, value: &str) {
        self.arguments.extend(["--config", name, value].map(str::to_owned));
    }

    /// Sets one of the driver's open options.
    pub(super) fn open_with(&mut self, option: &str) {
        self.arguments.extend(["-oo", option].map(str::to_owned));
    }
}

/// The coordinate system of a geometry column.
pub(super) struct System {
    pub(super) layer: String,
    /// The column's name; none for the layer's only one.
    pub(super) column: Option<String>,
    /// None if the coordinates are not all in one system.
    pub(super) crs: Option<Crs>,
    /// Whether it also replaces a system that GDAL has found.
    pub(super) overrules: bool,
}

/// How many of something the source has.
pub(super) struct Tally {
    /// The layer that has them; none for the whole file.
    pub(super) layer: Option<String>,
    pub(super) counted: Counted,
    pub(super) count: u64,
}

pub(super) enum Counted {
    Features,
    Geometries,
    /// The values of the column with this name.
    Values(String),
}

impl Tally {
    /// Says what is missing, if the layers of GDAL's copy have fewer.
    pub(super) fn shortfall(&self, copy: &Path, layers: &[&LayerInfo]) -> Result<Option<String>> {
        let failed = |cause| Error::invalid("GDAL's copy cannot be read").because(cause);
        let copy = Connection::open_with_flags(copy, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let (copy, mut found) = (copy.map_err(failed)?, 0);
        let is_counted =
            |layer: &&&LayerInfo| self.layer.as_ref().is_none_or(|it| *it == layer.name);
        for layer in layers.iter().filter(is_counted) {
            let fields = layer.fields.iter().filter(|field| match &self.counted {
                Counted::Features => false,
                Counted::Geometries => field.ty == Type::Geometry,
                Counted::Values(name) => field.is_named(name),
            });
            let rows = matches!(self.counted, Counted::Features).then(|| "*".to_owned());
            for column in fields.map(|field| sql_name(&field.name)).chain(rows) {
                let sql = format!("SELECT count({column}) FROM {}", sql_name(&layer.name));
                found += copy.query_row(&sql, [], |row| row.get::<_, i64>(0)).map_err(failed)?;
            }
        }
        let what = match &self.counted {
            Counted::Features => "features".to_owned(),
            Counted::Geometries => "geometries".to_owned(),
            Counted::Values(name) => format!("values of {name}"),
        };
        let owner = self.layer.as_deref().unwrap_or("the file");
        let problem = || format!("it reads {found} of the {} {what} in {owner}", self.count);
        Ok(((found as u64) < self.count).then(problem))
    }
}

/// Whether a text is a number that loses nothing by being stored as one. GDAL also takes codes
/// such as `0042` and `3E4` for numbers.
pub(super) fn is_plain_number(text: &str) -> bool {
    let mut inference = Inference::default();
    inference.add(text);
    let is_code = text.contains(['e', 'E']) && text.bytes().all(|it| it.is_ascii_alphanumeric());
    !is_code && matches!(inference.ty(), Type::Int64 | Type::Float64)
}
