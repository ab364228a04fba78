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

use geostrata_model::Result;

pub(crate) use read::open;
pub(crate) use write::{COMPANIONS, write};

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

/// The text of a `.prj` or `.cpg`.
fn companion_text(path: &Path, extension: &str) -> Result<Option<String>> {
    let Some(path) = companion(path, extension) else { return Ok(None) };
    let bytes = crate::binary::map(&path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(1 << 16)]);
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    Ok((!text.is_empty()).then(|| text.to_owned()))
}
