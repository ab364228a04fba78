//! Measuring a large JSON value, before any memory is spent on it.

use geostrata_model::convert::{MAX_RECORD_BYTES, MAX_VALUE_BYTES};
use geostrata_model::{Error, Result};

/// A vertex is 16 bytes of WKB, and in JSON an array and two numbers.
const MAX_ITEMS: usize = MAX_VALUE_BYTES / 16 * 3;
/// A member of a GeometryCollection takes about a kilobyte while it is read.
const MAX_OBJECTS: usize = 1_000_000;

/// Refuses the value that `bytes` start with if it is past a limit. Its syntax is not checked.
pub(super) fn check(bytes: &[u8]) -> Result<()> {
    let (mut depth, mut items, mut objects) = (0, 0, 0);
    let mut rest = &bytes[..bytes.len().min(MAX_RECORD_BYTES + 1)];
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            b'"' => skip_string(&mut rest),
            b'{' => (depth, objects) = (depth + 1, objects + 1),
            b'[' => (depth, items) = (depth + 1, items + 1),
            b'}' | b']' => depth -= 1,
            b',' => items += 1,
            _ => continue,
        }
        if objects > MAX_OBJECTS {
            return Err(excess(format!("{MAX_OBJECTS} JSON objects")));
        } else if items > MAX_ITEMS {
            return Err(excess(format!("{MAX_ITEMS} JSON values")));
        } else if depth <= 0 && !rest.is_empty() {
            return Ok(());
        }
    }
    if bytes.len() > MAX_RECORD_BYTES {
        return Err(excess(format!("{} MiB of text", MAX_RECORD_BYTES >> 20)));
    }
    Ok(())
}

/// Moves past the closing quote, or to the end.
fn skip_string(rest: &mut &[u8]) {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        let is_escape = rest[at] == b'\\';
        *rest = rest.get(at + 1 + usize::from(is_escape)..).unwrap_or_default();
        if !is_escape {
            return;
        }
    }
    *rest = &[];
}

fn excess(what: String) -> Error {
    Error::invalid(format!("a feature has more than {what}, which is the limit"))
        .with_hint("split it into smaller features")
}
