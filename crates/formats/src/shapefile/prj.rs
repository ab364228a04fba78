//! Finding the EPSG code of a `.prj`, which Esri writes without one and with its own names.

use std::cmp::Reverse;

use geostrata_model::{Crs, Error, Result, hint};
use serde_json::Value;

pub(super) fn read(text: &str) -> Result<Crs> {
    let crs = Crs::from_parts(None, Some(text)).map_err(|cause| {
        Error::invalid("its .prj is not well-formed WKT").because(cause).with_hint(hint!(
            "remove the .prj or add " {accept_loss = true} ", and name the system with " {crs}
        ))
    })?;
    Ok(if crs.code().is_some() { crs } else { identify(&crs, text).unwrap_or(crs) })
}

/// The registered system with the same datum, projection and units.
fn identify(crs: &Crs, text: &str) -> Option<Crs> {
    let datum = text.split_once("DATUM[")?.1.split('"').nth(1)?;
    let datum = proj_core::lookup_datum_code_for_name(datum)?;
    let own = crs.projjson()?;
    let (is_projected, own_words) = (own.get("base_crs").is_some(), words(own["name"].as_str()?));
    let mut candidates: Vec<_> = (2000..=32767)
        .filter(|&code| proj_core::lookup_datum_code_for_crs(code) == Some(datum))
        .filter_map(proj_core::lookup_epsg)
        .filter(|known| known.is_horizontal_2d() && known.is_projected() == is_projected)
        .collect();
    // Comparing definitions is slow, and several can be equal, so the most alike name goes first.
    candidates.sort_by_cached_key(|known| {
        let words = words(known.name());
        (Reverse(words.iter().filter(|word| own_words.contains(word)).count()), words.len())
    });
    candidates.iter().find_map(|known| {
        let known = Crs::parse(&format!("EPSG:{}", known.epsg())).ok()?;
        // The datum is known to be the same, so its spelling is taken out of the comparison.
        let (mut theirs, mut ours) = (known.projjson()?, own.clone());
        for key in ["datum", "datum_ensemble"] {
            let (from, to) = (geodetic(&mut theirs)?, geodetic(&mut ours)?);
            to.remove(key);
            to.extend(from.remove_entry(key));
        }
        Crs::parse(&ours.to_string()).ok()?.is_equivalent(&known).then_some(known)
    })
}

fn geodetic(crs: &mut Value) -> Option<&mut serde_json::Map<String, Value>> {
    if crs.get("base_crs").is_some() { &mut crs["base_crs"] } else { crs }.as_object_mut()
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}
