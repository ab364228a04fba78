//! Shapefile and dBASE. `docs/formats/shapefile.md` says what is read and written.

mod code_page;
mod columns;
mod dbf;
mod decode;
mod encode;
mod prj;
mod read;
mod rings;
mod write;

use std::path::{Path, PathBuf};

pub(crate) use read::open;
pub(crate) use write::write;

/// The first number of a `.shp` or `.shx`.
const FILE_CODE: u32 = 9994;
const HEADER_BYTES: usize = 100;

/// A measure below this stands for none.
const NO_MEASURE: f64 = -1e38;

/// The file beside `path` that has this extension, in lower or upper case.
pub(crate) fn companion(path: &Path, extension: &str) -> Option<PathBuf> {
    let spellings = [extension.to_owned(), extension.to_uppercase()];
    spellings.into_iter().map(|end| path.with_extension(end)).find(|path| path.exists())
}

fn is_table_only(path: &Path) -> bool {
    crate::format::has_extension(path, &["dbf"])
}
