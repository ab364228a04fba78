//! Telling how many numbers make a point, where a list of coordinates does not say.

use geostrata_model::Crs;

use crate::ogr::xml::Element;

/// What the `gml:Envelope` of a feature or of the file says of the geometries inside it.
#[derive(Clone, Default)]
pub(super) struct Envelope {
    pub(super) system: Option<String>,
    has_heights: bool,
    corners: Vec<[f64; 2]>,
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_ascii_whitespace().map(|number| number.parse().unwrap_or(f64::NAN)).collect()
}

impl Envelope {
    /// Takes in the envelope's element or one of its corners.
    pub(super) fn add(&mut self, element: &Element<'_>) {
        self.system = element.attribute("srsName").or(self.system.take());
        self.has_heights |= element.attribute("srsDimension").is_some_and(|it| it == "3");
        if let [x, y, ref rest @ ..] = numbers(element.text())[..] {
            self.corners.push([x, y]);
            self.has_heights |= !rest.is_empty();
        }
    }

    /// Whether it holds every point, when the numbers are read as points of this many dimensions.
    fn holds(&self, numbers: &[f64], dimensions: usize) -> bool {
        let [low, high] = self.corners[..] else { return false };
        // Writers round envelopes, and do not always keep them up.
        let margin = (high[0] - low[0]).max(high[1] - low[1]).max(1e-3);
        let is_inside = |point: &[f64]| {
            (0..2).all(|axis| (low[axis] - margin..=high[axis] + margin).contains(&point[axis]))
        };
        numbers.chunks_exact(dimensions).all(is_inside)
    }
}

/// Whether a coordinate system has a third axis.
pub(super) fn has_heights(system: &str) -> bool {
    // These are OGC's and the German surveyors' ways to join a horizontal and a vertical system.
    let is_compound = [",crs:", "crs-compound", "*"].iter().any(|mark| system.contains(mark));
    is_compound
        || Crs::parse(system).ok().and_then(|crs| crs.projjson()).is_some_and(|definition| {
            definition["type"] == "CompoundCRS"
                || definition["coordinate_system"]["axis"].get(2).is_some()
        })
}

/// The dimension of a `gml:posList` that names none, unless nothing suggests other than two.
///
/// The standard lets a list inherit its dimension, and GDAL then takes two. Files also have flat
/// geometries under an envelope with heights, so the numbers themselves have the last word.
pub(super) fn dimension(list: &Element<'_>, envelope: &Envelope, is_3d: bool) -> Option<usize> {
    let points = list.attribute("count").and_then(|count| count.parse::<usize>().ok());
    if !is_3d && !envelope.has_heights && points.is_none() {
        return None;
    }
    let numbers = numbers(list.text());
    if let Some(points) = points {
        return (points.checked_mul(3) == Some(numbers.len())).then_some(3);
    }
    let is_flat = !numbers.len().is_multiple_of(3)
        || numbers.len().is_multiple_of(2)
            && envelope.holds(&numbers, 2)
            && !envelope.holds(&numbers, 3);
    Some(if is_flat { 2 } else { 3 })
}
