//! Tables as OGC features and vector tiles.

mod cursor;
mod map_space;
pub mod ogc;
pub mod tiles;

pub use cursor::Cursor;
pub use map_space::MapSpace;
