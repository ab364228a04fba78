//! Helmert transformations, which shift a datum by moving, turning and scaling its ellipsoid.

use proj_core::{Ellipsoid, GeocentricAffineParams, HelmertParams};

use super::Point;

type Vector = [f64; 3];

/// A map between the geocentric coordinates of two datums.
pub(super) struct Geocentric {
    ellipsoids: [Ellipsoid; 2],
    translation: Vector,
    /// The rotation times the scale, by rows.
    matrix: [Vector; 3],
    scale: f64,
    is_inverted_exactly: bool,
}

impl Geocentric {
    /// From the seven parameters of a position vector transformation.
    pub fn helmert(params: HelmertParams, ellipsoids: [Ellipsoid; 2]) -> Self {
        let translation = [params.dx(), params.dy(), params.dz()];
        let [x, y, z] =
            [params.rx(), params.ry(), params.rz()].map(|it| (it / 3600.0).to_radians());
        let scale = 1.0 + params.ds() * 1e-6;
        let matrix = [[1.0, -z, y], [z, 1.0, -x], [-y, x, 1.0]].map(|row| row.map(|it| it * scale));
        // A Molodensky-Badekas transformation turns about a point near its area, where the
        // transpose is as good as exact. `proj-core` folds that point into the translation, which
        // then has more decimals than any published one.
        let is_folded = translation.iter().any(|it| (it * 1e6 - (it * 1e6).round()).abs() > 1e-3);
        Self { ellipsoids, translation, matrix, scale, is_inverted_exactly: is_folded }
    }

    /// From a full rotation matrix.
    pub fn affine(params: GeocentricAffineParams, ellipsoids: [Ellipsoid; 2]) -> Self {
        let matrix = [0, 3, 6].map(|row| [0, 1, 2].map(|column| params.matrix()[row + column]));
        let scale = dot(matrix[0], matrix[0]).sqrt();
        let translation = params.translation();
        Self { ellipsoids, translation, matrix, scale, is_inverted_exactly: false }
    }

    pub fn forward(&self, place: Point) -> Point {
        to_geographic(self.moved(to_geocentric(place, self.ellipsoids[0])), self.ellipsoids[1])
    }

    /// Like PROJ, this turns back with the transposed matrix. That is centimetres from the true
    /// inverse where a rotation is tens of seconds.
    pub fn inverse(&self, place: Point) -> Point {
        let given = to_geocentric(place, self.ellipsoids[1]);
        let mut found = self.turned_back(minus(given, self.translation));
        if self.is_inverted_exactly {
            found = minus(found, self.turned_back(minus(self.moved(found), given)));
        }
        to_geographic(found, self.ellipsoids[0])
    }

    fn moved(&self, vector: Vector) -> Vector {
        [0, 1, 2].map(|row| self.translation[row] + dot(self.matrix[row], vector))
    }

    fn turned_back(&self, vector: Vector) -> Vector {
        let column = |index: usize| self.matrix.map(|row| row[index]);
        [0, 1, 2].map(|index| dot(column(index), vector) / (self.scale * self.scale))
    }
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn minus(a: Vector, b: Vector) -> Vector {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

/// The place is taken to lie on the ellipsoid.
fn to_geocentric((longitude, latitude): Point, ellipsoid: Ellipsoid) -> Vector {
    let (sin, cos) = latitude.to_radians().sin_cos();
    let (east, ahead) = longitude.to_radians().sin_cos();
    let normal = ellipsoid.semi_major_axis() / (1.0 - ellipsoid.e2() * sin * sin).sqrt();
    [normal * cos * ahead, normal * cos * east, normal * (1.0 - ellipsoid.e2()) * sin]
}

/// Bowring's formula, which needs no iteration near the ellipsoid.
fn to_geographic([x, y, z]: Vector, ellipsoid: Ellipsoid) -> Point {
    let major = ellipsoid.semi_major_axis();
    let minor = ellipsoid.b();
    let radius = x.hypot(y);
    let length = (z * major).hypot(radius * minor);
    let north = z + ellipsoid.ep2() * minor * (z * major / length).powi(3);
    let outward = radius - ellipsoid.e2() * major * (radius * minor / length).powi(3);
    (y.atan2(x).to_degrees(), north.atan2(outward).to_degrees())
}
