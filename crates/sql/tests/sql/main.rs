//! Tests of `geostrata-sql`.
