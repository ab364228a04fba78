//! Which of EPSG's datums a coordinate system is on.

use std::sync::LazyLock;

use geostrata_model::Crs;
use proj_core::Ellipsoid;
use serde_json::Value;

use super::operation::Helmert;
use super::projjson::{epsg_code, parameter};

pub(super) const WGS_84: u32 = 6326;
pub(super) const ETRS89: u32 = 6258;

/// The datums that count longitude from another meridian, such as Paris, each with the datum that
/// differs from it only by counting from Greenwich.
pub(super) const GREENWICH_TWINS: &[(u32, u32)] = &[
    (1055, 1052),
    (6801, 6149),
    (6802, 6218),
    (6803, 6207),
    (6804, 6257),
    (6805, 6312),
    (6806, 6265),
    (6807, 6275),
    (6809, 6215),
    (6810, 6297),
    (6811, 6304),
    (6813, 6211),
    (6814, 6308),
    (6815, 6120),
    (6816, 6223),
    (6817, 6273),
    (6818, 6156),
    (6820, 6613),
    (6821, 6671),
    (6904, 6666),
];

/// Whether a datum is one of the national or European realizations of ETRS89.
pub(super) fn realizes_etrs89(datum: u32) -> bool {
    static MEMBERS: LazyLock<Vec<u32>> = LazyLock::new(|| {
        let definition = Crs::parse("EPSG:4258").ok().and_then(|crs| crs.projjson());
        let members = definition.as_ref().and_then(|it| it["datum_ensemble"]["members"].as_array());
        members.into_iter().flatten().filter_map(epsg_code).collect()
    });
    MEMBERS.contains(&datum)
}

/// The datum that has a name or an alias, with or without the `D_` that Esri puts before it.
pub(super) fn datum_named(name: &str) -> Option<u32> {
    match name.strip_prefix("D_").unwrap_or(name) {
        // `proj-core` ignores punctuation, which is all that tells these apart.
        "CH1903" => Some(6149),
        "CH1903+" => Some(6150),
        bare => {
            [bare, &format!("D_{bare}")].into_iter().find_map(proj_core::lookup_datum_code_for_name)
        }
    }
}

/// The datum that differs from this one only by counting from Greenwich, or else this one.
pub(super) fn on_greenwich(datum: u32) -> u32 {
    GREENWICH_TWINS.iter().find(|twins| twins.0 == datum).map_or(datum, |twins| twins.1)
}

pub(super) struct Datum {
    /// Its code in the register that the shifts come from.
    pub code: Option<u32>,
    /// The shift to WGS 84 that the definition itself gives, as with `TOWGS84`.
    pub declared: Option<Helmert>,
    name: String,
    ellipsoid: Ellipsoid,
}

impl Datum {
    pub fn registered(code: u32, ellipsoid: Ellipsoid) -> Self {
        Self { code: Some(code), declared: None, name: String::new(), ellipsoid }
    }

    /// The datum of a PROJJSON `frame`, in the systems that have these codes.
    ///
    /// The systems' codes go first. EPSG has moved some systems to new datums, and the shifts come
    /// from an earlier edition of it than the definitions do.
    pub fn identify(systems: [Option<u32>; 2], frame: &Value, ellipsoid: Ellipsoid) -> Self {
        let name = frame["name"].as_str().unwrap_or_default();
        let of_systems = systems.into_iter().flatten().map(proj_core::lookup_datum_code_for_crs);
        let own = epsg_code(frame);
        let fits = |code: &u32| {
            proj_core::lookup_datum_epsg(*code)
                .is_some_and(|it| is_alike(it.ellipsoid(), ellipsoid))
        };
        let code = of_systems.chain([own, datum_named(name)]).flatten().find(fits);
        let code = code.or_else(|| own.filter(|&own| realizes_etrs89(own)).map(|_| ETRS89));
        Self { code, declared: None, name: name.to_lowercase(), ellipsoid }
    }

    /// Takes the shift of a PROJJSON bound system. Gives nothing if that shift cannot be applied.
    pub fn declare(&mut self, bound: &Value) -> Option<()> {
        let Some(shift) = bound.get("transformation") else { return Some(()) };
        epsg_code(&bound["target_crs"]).filter(|code| [4326, 4978, 4979].contains(code))?;
        let value = |code| parameter(shift, &[code]).unwrap_or(0.0);
        // The rotations of a coordinate frame are those of a position vector, reversed.
        let seconds = match epsg_code(&shift["method"])? {
            9603 | 9606 | 1031 | 1033 => 3600.0,
            9607 | 1032 => -3600.0,
            _ => return None,
        };
        let helmert = Helmert {
            translation: [8605, 8606, 8607].map(value),
            rotation: [8608, 8609, 8610].map(|code| value(code) * seconds),
            scale: value(8611) * 1e6,
            ellipsoid: [self.ellipsoid.semi_major_axis(), self.ellipsoid.flattening()],
        };
        // A null shift on a known datum adds nothing to what the register says.
        self.declared = Some(helmert).filter(|it| self.code.is_none() || !it.is_null());
        Some(())
    }

    pub fn is(&self, other: &Self) -> bool {
        match (self.code, other.code) {
            (None, None) => {
                self.name == other.name
                    && self.declared == other.declared
                    && is_alike(self.ellipsoid, other.ellipsoid)
            }
            (a, b) => a == b,
        }
    }

    pub fn is_geocentric(&self) -> bool {
        is_geocentric(self.ellipsoid)
    }
}

/// Whether this is the ellipsoid of WGS 84, which the datums of the satellite age have.
pub(super) fn is_geocentric(ellipsoid: Ellipsoid) -> bool {
    is_alike(ellipsoid, proj_core::ellipsoid::WGS84)
}

/// Whether both axes agree to a centimetre, as those of GRS 80 and WGS 84 do.
pub(super) fn is_alike(a: Ellipsoid, b: Ellipsoid) -> bool {
    (a.semi_major_axis() - b.semi_major_axis()).abs() < 0.01 && (a.b() - b.b()).abs() < 0.01
}
