//! Long records as short text: compressed with Zstandard, and spelled in Base64.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

pub(crate) fn pack(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(zstd::encode_all(bytes, 0).expect("compressing in memory cannot fail"))
}

/// Gives nothing if the text is not what [`pack`] wrote, or holds more than `limit` bytes.
pub(crate) fn unpack(text: &str, limit: usize) -> Option<Vec<u8>> {
    let compressed = BASE64_STANDARD.decode(text).ok()?;
    let decoder = zstd::Decoder::new(&compressed[..]).ok()?;
    let mut bytes = Vec::new();
    decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).ok()?;
    (bytes.len() <= limit).then_some(bytes)
}
