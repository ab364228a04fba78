//! Tables as OGC features and vector tiles.
