//! Tests of `geostrata-features`.
