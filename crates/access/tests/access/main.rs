//! Tests of `geostrata-access`.
