//! Esri's own codes, such as ESRI:102003. Their register is not built in, so GDAL is asked.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use super::{Crs, HINT};
use crate::{Error, Result};

/// The system that has this code, with its definition, so that it never has to be looked up again.
pub(super) fn look_up(code: u32) -> Result<Crs> {
    static FOUND: Mutex<BTreeMap<u32, Crs>> = Mutex::new(BTreeMap::new());
    let found = || FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(crs) = found().get(&code) {
        return Ok(crs.clone());
    }
    let name = format!("ESRI:{code}");
    let mut command = Command::new("gdalsrsinfo");
    command.args(["--single-line", "-o", "wkt2", &name]).stdin(Stdio::null());
    let said = command.output().map_err(|cause| {
        Error::invalid(format!("looking up {name} needs GDAL's gdalsrsinfo, which cannot be run"))
            .because(cause)
            .with_hint(format!("install GDAL (the package gdal-bin or gdal); or {HINT}"))
    })?;
    let wkt = String::from_utf8_lossy(&said.stdout);
    let crs = Crs::from_parts(None, Some(wkt.trim())).map_err(|_| {
        Error::invalid(format!("the coordinate system {name} is not known"))
            .because(String::from_utf8_lossy(&said.stderr).lines().next().unwrap_or_default())
            .with_hint(HINT)
    })?;
    found().insert(code, crs.clone());
    Ok(crs)
}
