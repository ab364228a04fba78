//! Any cells come back from their chunk bit for bit.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| geostrata_core::trials::round_trip(input));
