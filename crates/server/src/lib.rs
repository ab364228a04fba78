//! The HTTP server of Geostrata.
