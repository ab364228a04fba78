//! SQL over a Geostrata database.
