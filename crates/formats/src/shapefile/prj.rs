//! Reading a `.prj`, which Esri writes without an EPSG code and with its own names.

use geostrata_model::{Crs, Error, Result, hint};

use crate::reproject::identify;

pub(super) fn read(text: &str) -> Result<Crs> {
    let crs = Crs::from_parts(None, Some(text)).map_err(|cause| {
        Error::invalid("its .prj is not well-formed WKT").because(cause).with_hint(hint!(
            "remove the .prj or add " {accept_loss = true} ", and name the system with " {crs}
        ))
    })?;
    Ok(if crs.code().is_some() { crs } else { identify(&crs, text).unwrap_or(crs) })
}
