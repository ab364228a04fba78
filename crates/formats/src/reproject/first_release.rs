//! Reprojection as the first release did it, without grids. Its exports do not record their
//! operations, so only this can tell what they wrote. It must keep giving the same bits.

use geostrata_model::{Crs, Error, Result};
use proj_core::{
    AreaOfUse, AxisOrder, CoordinateOperationId, CrsDef, OperationMethod, SelectionOptions,
    Transform,
};

use super::system::unsupported;

/// How far a point may land from itself, there and back, as a part of the Earth's radius.
const ROUND_TRIP: f64 = 1e-6;
const EARTH_RADIUS: f64 = 6.4e6;

/// One way between the systems.
struct Way {
    there: Transform,
    back: Option<Transform>,
}

impl Way {
    fn new(from: &CrsDef, to: &CrsDef, options: SelectionOptions) -> proj_core::Result<Self> {
        let there =
            Transform::from_horizontal_components_with_selection_options(from, to, options)?;
        Ok(Self { back: there.inverse().ok(), there })
    }
}

pub(super) struct FirstRelease {
    usual: Way,
    /// The datum shifts that hold in some area only, the most accurate first.
    regional: Vec<(AreaOfUse, Way)>,
    /// From the source to its own longitude and latitude, when it is projected.
    locate: Option<Transform>,
    is_from_degrees: bool,
}

pub(super) fn definition(crs: &Crs) -> Option<CrsDef> {
    let by_code = || {
        let code = crs.epsg()?;
        // A definition may have been edited and kept its code.
        let registered = Crs::parse(&format!("EPSG:{code}"));
        registered.ok().is_none_or(|it| it.is_equivalent(crs)).then_some(())?;
        proj_core::lookup_epsg(code.try_into().ok()?)
    };
    let by_text = || proj_wkt::parse_crs(&crs.wkt()?).ok();
    // Only x and y are moved, so the horizontal part of a compound system is enough.
    let by_component = || {
        let horizontal = crs.projjson()?["components"].get(0)?.to_string();
        definition(&Crs::parse(&horizontal).ok()?)
    };
    let found =
        by_code().or_else(by_text).or_else(by_component).filter(|found| !found.is_geocentric())?;
    Some(found.with_axis_order(AxisOrder::EastNorth))
}

fn is_null_shift(id: CoordinateOperationId) -> bool {
    proj_core::lookup_operation(id).is_some_and(|shift| match shift.method {
        OperationMethod::Helmert { params } => [params.dx(), params.dy(), params.dz()] == [0.0; 3],
        method => matches!(method, OperationMethod::Identity),
    })
}

fn covers(area: &AreaOfUse, (longitude, latitude): (f64, f64)) -> bool {
    let (is_east, is_west) = (longitude >= area.west, longitude <= area.east);
    (area.south..=area.north).contains(&latitude)
        && if area.west <= area.east { is_east && is_west } else { is_east || is_west }
}

impl FirstRelease {
    pub fn new(source: &Crs, target: &Crs) -> Result<Self> {
        let from = definition(source).ok_or_else(|| unsupported(source))?;
        let to = definition(target).ok_or_else(|| unsupported(target))?;
        let (from, to) = (from.horizontal_crs().unwrap_or(from), to.horizontal_crs().unwrap_or(to));
        let options = || SelectionOptions::new().with_wgs84_pivot();
        let usual = Way::new(&from, &to, options()).map_err(|cause| {
            Error::invalid(format!("Geostrata knows no way from {source} to {target}"))
                .because(cause)
                .with_hint("reproject a file with `ogr2ogr -t_srs` instead")
        })?;
        let mut shifts = proj_core::operation_candidates_between(&from, &to).unwrap_or_default();
        shifts.retain(|shift| !shift.deprecated && !shift.uses_grids);
        let rank = |shift: &proj_core::CoordinateOperationMetadata| {
            let size =
                |it: &AreaOfUse| (it.east - it.west).rem_euclid(360.001) * (it.north - it.south);
            // Ties go as in PROJ, and the same way in both directions: to no shift, then the newest.
            let age =
                shift.id.map(|id| if is_null_shift(id) { f64::MIN } else { -f64::from(id.0) });
            [shift.accuracy.map(|it| it.meters), shift.area_of_use.as_ref().map(size), age]
                .map(|number| number.unwrap_or(f64::MAX))
        };
        shifts.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
        let regional = shifts.into_iter().filter_map(|shift| {
            let way = Way::new(&from, &to, options().with_operation(shift.id?));
            Some((shift.area_of_use?, way.ok()?))
        });
        let mut regional: Vec<_> = regional.collect();
        let base = from.base_geographic_crs_epsg().and_then(proj_core::lookup_epsg);
        let locate = base.filter(|_| from.is_projected());
        let locate =
            locate.and_then(|base| Transform::from_horizontal_components(&from, &base).ok());
        if regional.len() == 1 || from.is_projected() && locate.is_none() {
            regional.clear();
        }
        let is_from_degrees = from.is_geographic();
        Ok(Self { usual, regional, locate, is_from_degrees })
    }

    fn way(&self, point: (f64, f64)) -> Option<&Way> {
        if self.regional.is_empty() {
            return Some(&self.usual);
        }
        let place = self.locate.as_ref().map_or(Ok(point), |locate| locate.convert(point)).ok()?;
        let found = self.regional.iter().find(|(area, _)| covers(area, place));
        Some(found.map_or(&self.usual, |(_, way)| way))
    }

    /// Moves one point; none if it lies outside the projection's domain.
    pub fn point(&self, (x, y): (f64, f64)) -> Option<(f64, f64)> {
        // Outside its domain a projection may give a number all the same, but not one that leads back.
        let way = self.way((x, y))?;
        let moved =
            way.there.convert((x, y)).ok().filter(|it| it.0.is_finite() && it.1.is_finite())?;
        let Some(back) = &way.back else { return Some(moved) };
        let (u, v) = back.convert(moved).ok()?;
        let [east, north] = if self.is_from_degrees {
            let turn = (u - x + 180.0).rem_euclid(360.0) - 180.0;
            [turn * y.to_radians().cos(), v - y].map(f64::to_radians)
        } else {
            [u - x, v - y].map(|distance| distance / EARTH_RADIUS)
        };
        // The two edges of a map of the world are one meridian.
        let is_across = !self.is_from_degrees && (u + x).abs() < ROUND_TRIP * EARTH_RADIUS;
        ((east.abs() < ROUND_TRIP || is_across) && north.abs() < ROUND_TRIP).then_some(moved)
    }
}
