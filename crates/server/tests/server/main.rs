//! Tests of `geostrata-server`.
