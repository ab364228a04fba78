//! Tests of ogc.
