//! Any bytes, read as a chunk, give cells or an error.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| geostrata_core::trials::decode(input));
