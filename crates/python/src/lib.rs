//! Python bindings of Geostrata.
