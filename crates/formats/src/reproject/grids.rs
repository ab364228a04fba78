//! Finding and reading datum grids, in the folders where PROJ keeps them. Nothing is downloaded.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use geostrata_model::{Error, Result, hint};
use proj_core::{GridDefinition, GridFormat, GridHandle, GridId, GridInterpolation};
use twox_hash::XxHash3_128;

const SYSTEM_FOLDERS: &[&str] =
    &["/usr/local/share/proj", "/usr/share/proj", "/opt/homebrew/share/proj"];

/// The files in PROJ's folders, which are listed when the first one is asked for.
#[derive(Default)]
pub(super) struct Installed(OnceCell<HashMap<String, PathBuf>>);

impl Installed {
    /// Case does not count, since distributions differ in it.
    pub fn find(&self, name: &str) -> Option<&Path> {
        let list = || {
            let listings = folders().into_iter().rev().filter_map(|folder| folder.read_dir().ok());
            let files = listings.flatten().flatten();
            files.map(|it| (it.file_name().to_string_lossy().to_lowercase(), it.path())).collect()
        };
        self.0.get_or_init(list).get(&name.to_lowercase()).map(PathBuf::as_path)
    }
}

/// The user's own folder, where `projsync` puts grids, and then those of `PROJ_DATA` or else the
/// system's.
fn folders() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let below = |name, rest| variable(name).map(|folder| Path::new(&folder).join(rest));
    let in_home = match cfg!(target_os = "macos") {
        true => "Library/Application Support/proj",
        false => ".local/share/proj",
    };
    let own = variable("PROJ_USER_WRITABLE_DIRECTORY")
        .map(PathBuf::from)
        .or_else(|| below("LOCALAPPDATA", "proj"))
        .or_else(|| below("XDG_DATA_HOME", "proj"))
        .or_else(|| below("HOME", in_home));
    let mut folders = Vec::from_iter(own);
    match variable("PROJ_DATA").or_else(|| variable("PROJ_LIB")) {
        Some(list) => folders.extend(env::split_paths(&list)),
        None => folders.extend(SYSTEM_FOLDERS.iter().map(PathBuf::from)),
    }
    folders
}

/// The contents of a grid file.
pub(super) struct GridFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl GridFile {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        Ok(Self { path: path.to_owned(), bytes })
    }

    pub fn digest(&self) -> String {
        format!("{:032x}", XxHash3_128::oneshot(&self.bytes))
    }

    /// Decodes the grid. A process keeps what it has decoded, since a server needs it often.
    pub fn decode(&self) -> Result<GridHandle> {
        static DECODED: Mutex<Vec<(String, GridHandle)>> = Mutex::new(Vec::new());
        let digest = self.digest();
        let mut decoded = DECODED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, grid)) = decoded.iter().find(|known| known.0 == digest) {
            return Ok(grid.clone());
        }
        let is_tiff = self.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("tif"));
        let definition = GridDefinition {
            id: GridId(0),
            name: self.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            format: if is_tiff { GridFormat::GeoTiff } else { GridFormat::Ntv2 },
            interpolation: GridInterpolation::Bilinear,
            area_of_use: None,
            resource_names: Default::default(),
        };
        let grid = GridHandle::from_bytes(definition, &self.bytes).map_err(|cause| {
            Error::invalid(format!("the grid {} cannot be read", self.path.display()))
                .because(cause)
                .with_hint(hint!("install it again or remove it; or add " {accept_loss = true} " to do without it"))
        })?;
        decoded.push((digest, grid.clone()));
        Ok(grid)
    }
}
