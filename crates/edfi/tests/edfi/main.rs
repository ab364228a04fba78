//! Tests of `geostrata-edfi`.
