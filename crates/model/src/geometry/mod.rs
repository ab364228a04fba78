//! Geometry as WKB: every ISO type, with Z, M, empties and arcs.
//!
//! [`Shape`] reads a value in place, and everything else here is built on it.
//!
//! ```
//! use geostrata_model::geometry::{Body, Shape, parse_wkt};
//!
//! let mut wkb = Vec::new();
//! parse_wkt("LINESTRING Z (0 0 5, 3 4 6)", &mut wkb)?;
//! let shape = Shape::parse(&wkb)?;
//! assert_eq!(shape.ty().to_string(), "LineString Z");
//! let Body::Points(points) = shape.body() else { unreachable!() };
//! assert_eq!(points.last().and_then(|point| point.z), Some(6.0));
//! # Ok::<(), geostrata_model::Error>(())
//! ```

mod arc;
mod canonical;
mod describe;
mod extent;
mod flatten;
mod hilbert;
mod intersects;
mod kind;
mod multi;
mod normalize;
mod shape;
mod well_formed;
mod wkt;

pub use canonical::{canonical, signed_area};
pub use describe::{describe, describe_change};
pub use extent::{Extent, extent};
pub use flatten::{Measures, flatten, without_zero_heights};
pub use hilbert::hilbert_order;
pub use intersects::intersects;
pub use kind::{Kind, ShapeType};
pub use multi::respelled;
pub use normalize::{normalize, normalize_into};
pub use shape::{Body, MAX_DEPTH, Members, Point, Points, Rings, Shape};
pub use well_formed::require_well_formed;
pub use wkt::{parse_ewkt, parse_wkt, write_wkt};

#[cfg(test)]
mod tests;
