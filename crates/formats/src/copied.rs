//! Layers of a temporary copy, which speak of the file that the user knows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use geostrata_model::{Position, Result, Rows, Type};
use tempfile::TempDir;

use crate::package::Renamed;
use crate::{Layer, LayerInfo};

pub(crate) struct Copied {
    // It holds files open, so it is dropped before the folder.
    inner: Box<dyn Layer>,
    /// Its fields are those of the copy, less the hidden ones.
    pub(crate) info: LayerInfo,
    /// Each field's index in the copy.
    indices: Vec<usize>,
    shown: PathBuf,
    _folder: Arc<TempDir>,
}

impl Copied {
    pub(crate) fn new(inner: Box<dyn Layer>, shown: &Path, folder: &Arc<TempDir>) -> Self {
        let info = inner.info().clone();
        let indices = (0..info.fields.len()).collect();
        Self { inner, info, indices, shown: shown.to_owned(), _folder: Arc::clone(folder) }
    }

    /// Leaves out a column that only the copy has.
    pub(crate) fn hide(&mut self, name: &str) {
        if let Some(index) = self.info.fields.iter().position(|field| field.is_named(name)) {
            self.info.fields.remove(index);
            self.indices.remove(index);
            self.info.row_number.take_if(|number| number == name);
        }
    }
}

impl Layer for Copied {
    fn info(&self) -> &LayerInfo {
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        let columns = Vec::from_iter(columns.iter().map(|&(index, ty)| (self.indices[index], ty)));
        let inner = self.inner.rows(&columns).map_err(|error| error.in_original(&self.shown))?;
        Ok(Box::new(Renamed { inner, shown: &self.shown }))
    }

    fn position(&self, row: u64) -> Position {
        self.inner.position(row)
    }
}
