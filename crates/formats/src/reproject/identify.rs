//! Recognizing one of EPSG's systems in a definition that has other names and no code.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use geostrata_model::Crs;
use serde_json::Value;

use super::datum::{ETRS89, GREENWICH_TWINS, datum_named, on_greenwich, realizes_etrs89};
use super::projjson::epsg_code;
use super::system::System;

const CODES: RangeInclusive<u32> = 2000..=32767;

/// MAGNA-SIRGAS and its realization of 2018, and NAD83(CSRS) and its version 2.
const REBASED: &[(u32, u32)] = &[(6686, 1329), (6140, 1193)];

/// Whether two projected systems differ only in their names, their codes or the order of their
/// axes. A `.prj` cannot tell such systems apart, and coordinates mean the same in both.
pub fn is_same_projected_system(a: &Crs, b: &Crs) -> bool {
    let datum = |crs| System::of(crs).ok()?.datum.code.map(on_greenwich);
    let Some(mut own) = a.projjson().filter(|it| it["type"] == "ProjectedCRS") else {
        return false;
    };
    own["id"] = Value::Null;
    datum(a).zip(datum(b)).is_some_and(|(a, b)| a == b || may_be_rebased(a, b)) && is_same(&own, b)
}

/// The registered system with the same datum, projection and units.
pub(crate) fn identify(crs: &Crs, text: &str) -> Option<Crs> {
    let name = text.split_once("DATUM[")?.1.split('"').nth(1)?;
    let own = crs.projjson()?;
    let is_projected = own.get("base_crs").is_some();
    let own_words = words(own["name"].as_str()?);
    let has_meridian = geodetic(&mut own.clone())?.get("datum")?.get("prime_meridian").is_some();
    let named = datum_named(name)?;
    // Esri calls a datum by one name whichever meridian it counts from.
    let twins = GREENWICH_TWINS.iter().find(|twins| has_meridian && twins.1 == named);
    let datum = twins.map_or(named, |twins| twins.0);
    let candidate = |code: u32, name: &str, theirs: u32| {
        let words = words(name);
        let shared = words.iter().filter(|word| own_words.contains(word)).count();
        let rank = (Reverse(shared), theirs != datum, words.len(), code);
        (theirs == datum || is_projected && may_be_rebased(datum, theirs)).then_some(rank)
    };
    // Comparing definitions is slow, and several can be equal, so the most alike name goes first.
    let first_equal = |mut candidates: Vec<(_, _, _, u32)>| {
        candidates.sort();
        candidates.iter().find_map(|&(.., code)| registered(code).filter(|it| is_same(&own, it)))
    };
    let in_library = CODES.filter_map(|code| {
        let known = proj_core::lookup_epsg(code).filter(|it| it.is_horizontal_2d())?;
        (known.is_projected() == is_projected).then_some(())?;
        candidate(code, known.name(), known.datum().epsg())
    });
    // Those that `proj-core` lacks are slow to list.
    let others = CODES.filter(|&code| proj_core::lookup_epsg(code).is_none()).filter_map(|code| {
        let known = registered(code)?.projjson()?;
        let theirs = proj_core::lookup_datum_code_for_crs(epsg_code(&known["base_crs"])?)?;
        candidate(code, known["name"].as_str()?, theirs)
    });
    first_equal(in_library.collect()).or_else(|| first_equal(others.collect()))
}

fn registered(code: u32) -> Option<Crs> {
    Crs::parse(&format!("EPSG:{code}")).ok()
}

/// Whether EPSG has moved systems between these datums, so that files name either for one system.
fn may_be_rebased(a: u32, b: u32) -> bool {
    let is_refined =
        |old, new| REBASED.contains(&(old, new)) || old == ETRS89 && realizes_etrs89(new);
    is_refined(a, b) || is_refined(b, a)
}

/// Whether a definition is that of a system whose datum is known to be the same, however it is spelled.
fn is_same(own: &Value, known: &Crs) -> bool {
    let respelled = || {
        let mut theirs = known.projjson()?;
        let mut ours = own.clone();
        let take_datum = |crs: &mut Value| {
            let geodetic = geodetic(crs)?;
            geodetic.remove("datum").or_else(|| geodetic.remove("datum_ensemble"))
        };
        let mut datum = take_datum(&mut theirs)?;
        // The meridian is compared all the same.
        let meridian = take_datum(&mut ours)?.get("prime_meridian").cloned();
        datum.as_object_mut()?.insert("prime_meridian".into(), meridian.unwrap_or_default());
        geodetic(&mut ours)?.insert("datum".into(), datum);
        Crs::parse(&ours.to_string()).ok()
    };
    respelled().is_some_and(|ours| ours.is_equivalent(known))
}

fn geodetic(crs: &mut Value) -> Option<&mut serde_json::Map<String, Value>> {
    if crs.get("base_crs").is_some() { &mut crs["base_crs"] } else { crs }.as_object_mut()
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}
