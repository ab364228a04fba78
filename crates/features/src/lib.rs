//! Tables as OGC features and vector tiles.

mod map_space;
pub mod ogc;
pub mod tiles;

pub use map_space::MapSpace;
