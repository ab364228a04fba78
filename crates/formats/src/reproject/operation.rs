//! A change of datum, described well enough for an export to record it and an import to repeat it.

use serde::{Deserialize, Serialize};

use super::Point;

/// One way from a datum to another, which holds in one area. EPSG calls it a coordinate operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// EPSG's names for its steps.
    pub name: String,
    /// Its stated accuracy, in metres.
    pub accuracy: Option<f64>,
    pub(super) area: Area,
    #[serde(skip)]
    pub(super) is_offshore: bool,
    pub(super) steps: Vec<Step>,
}

impl Operation {
    pub(super) fn everywhere(name: &str, accuracy: Option<f64>, steps: Vec<Step>) -> Self {
        Self { name: name.to_owned(), accuracy, area: Area::WORLD, is_offshore: false, steps }
    }

    /// The accuracy to rank it by: an unknown one is the worst.
    pub(super) fn uncertainty(&self) -> f64 {
        self.accuracy.unwrap_or(f64::MAX)
    }

    pub(super) fn grids(&self) -> impl Iterator<Item = &Grid> {
        self.steps.iter().filter_map(|step| match &step.method {
            Method::Grid(grid) => Some(grid),
            _ => None,
        })
    }

    /// The same operation in the other direction.
    pub(super) fn inverse(mut self) -> Self {
        self.steps.reverse();
        self.steps.iter_mut().for_each(|step| step.inverse ^= true);
        self
    }

    /// This operation and then another, if there is a place where both hold.
    pub(super) fn then(&self, next: &Self) -> Option<Self> {
        let area = self.area.intersection(next.area)?;
        let names = [self, next].map(|it| it.name.as_str());
        Some(Self {
            name: Vec::from_iter(names.into_iter().filter(|name| !name.is_empty())).join(" + "),
            accuracy: self.accuracy.zip(next.accuracy).map(|(a, b)| a + b),
            area,
            is_offshore: self.is_offshore || next.is_offshore,
            steps: [&self.steps[..], &next.steps[..]].concat(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Step {
    #[serde(flatten)]
    pub method: Method,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inverse: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Method {
    /// The Helmert transformation that has this code.
    Epsg(u32),
    /// One that a system's definition gives.
    Helmert(Helmert),
    Grid(Grid),
}

/// A position vector transformation to WGS 84.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Helmert {
    /// In metres.
    pub translation: [f64; 3],
    /// In seconds of arc.
    pub rotation: [f64; 3],
    /// In parts per million.
    pub scale: f64,
    /// The semi-major axis and the flattening of the datum that it starts from.
    pub ellipsoid: [f64; 2],
}

impl Helmert {
    pub fn is_null(&self) -> bool {
        self.translation == [0.0; 3] && self.rotation == [0.0; 3] && self.scale == 0.0
    }
}

/// A file of offsets in longitude and latitude.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Grid {
    /// Its name, without a folder.
    pub file: String,
    /// The digest of its contents, once an export has used it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

/// West, south, east and north, in degrees. West is the greater across the antimeridian.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Area(pub [f64; 4]);

impl Area {
    const WORLD: Self = Self([-180.0, -90.0, 180.0, 90.0]);

    fn width(self) -> f64 {
        let [west, _, east, _] = self.0;
        if west <= east { east - west } else { east - west + 360.0 }
    }

    /// How far east of the western edge a longitude lies.
    fn offset(self, longitude: f64) -> f64 {
        (longitude - self.0[0]).rem_euclid(360.0)
    }

    pub fn covers(self, (longitude, latitude): Point) -> bool {
        (self.0[1]..=self.0[3]).contains(&latitude) && self.offset(longitude) <= self.width()
    }

    pub fn contains(self, other: Self) -> bool {
        let is_within = self.offset(other.0[0]) + other.width() <= self.width();
        (is_within || self.width() == 360.0) && self.0[1] <= other.0[1] && other.0[3] <= self.0[3]
    }

    /// The area with a margin that is wider than any shift.
    pub fn widened(self) -> Self {
        const MARGIN: f64 = 0.1;
        let [west, south, east, north] = self.0;
        Self([west - MARGIN, south - MARGIN, east + MARGIN, north + MARGIN])
    }

    /// A number that is in proportion to the surface.
    pub fn size(self) -> f64 {
        self.width() * (self.0[3].to_radians().sin() - self.0[1].to_radians().sin())
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        // The overlap starts at the western edge of one of them, which lies within the other.
        let from_edge = |outer: Self, inner: Self| {
            let room = outer.width() - outer.offset(inner.0[0]);
            let ends_first = inner.width() <= room || outer.width() == 360.0;
            (room > 0.0).then_some([inner.0[0], if ends_first { inner.0[2] } else { outer.0[2] }])
        };
        let (wide, narrow) =
            if self.width() < other.width() { (other, self) } else { (self, other) };
        let [west, east] = from_edge(wide, narrow).or_else(|| from_edge(narrow, wide))?;
        let south = self.0[1].max(other.0[1]);
        let north = self.0[3].min(other.0[3]);
        (south < north).then_some(Self([west, south, east, north]))
    }
}
