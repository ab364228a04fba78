//! Tests of edfi.
