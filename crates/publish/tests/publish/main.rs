//! Tests of `geostrata-publish`.
