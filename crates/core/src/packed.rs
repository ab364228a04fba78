//! Long records as short text: compressed with Zstandard, and spelled in Base64.

use std::io::{BufWriter, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

pub(crate) fn pack(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(zstd::encode_all(bytes, 0).expect("compressing in memory cannot fail"))
}

/// Packs a value as JSON, which is never held whole. Its maps must have keys that JSON can spell.
pub fn pack_json(value: &impl serde::Serialize) -> String {
    let compress = || {
        let mut out = BufWriter::new(zstd::Encoder::new(Vec::new(), 0)?);
        serde_json::to_writer(&mut out, value)?;
        out.into_inner()?.finish()
    };
    BASE64_STANDARD.encode(compress().expect("compressing in memory cannot fail"))
}

/// Gives nothing if the text was not packed, or holds more than `limit` bytes.
pub fn unpack(text: &str, limit: usize) -> Option<Vec<u8>> {
    let compressed = BASE64_STANDARD.decode(text).ok()?;
    let decoder = zstd::Decoder::new(&compressed[..]).ok()?;
    let mut bytes = Vec::new();
    decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).ok()?;
    (bytes.len() <= limit).then_some(bytes)
}
