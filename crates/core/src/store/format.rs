//! The numbers of the storage formats, and the errors for data that is in none of them.

use std::path::Path;

use geostrata_model::{Error, ErrorKind, Result, hint};

/// What marks an SQLite file as a catalog.
pub(super) const APPLICATION_ID: i32 = i32::from_be_bytes(*b"GSTR");
const OLDEST_FORMAT: i32 = 1;
/// The format of a new database. An older one gets it with the first segment or part of the model
/// that this program stores in it.
pub(super) const FORMAT: i32 = 2;

pub(super) fn require_format(format: i32, place: &Path) -> Result<()> {
    let is_known = (OLDEST_FORMAT..=FORMAT).contains(&format);
    if is_known { Ok(()) } else { Err(newer_format(Some(format), place)) }
}

/// Whether a number that no checksum vouches for names a later format. One that a single flipped
/// bit makes of one of ours is damage, and will never be given to a format.
pub(super) fn is_later_format(number: i32, newest: i32) -> bool {
    number > newest && (OLDEST_FORMAT..=newest).all(|ours| (number ^ ours).count_ones() > 1)
}

pub(super) fn newer_format(format: Option<i32>, place: &Path) -> Error {
    let found = format.map_or("a storage format".into(), |it| format!("storage format {it}"));
    let message = format!("it has {found}, which is newer than this program");
    Error::refused(message).in_file(place).with_hint("upgrade strata")
}

pub(crate) fn damaged(path: &Path, how: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("stored data is damaged: {how}"))
        .in_file(path)
        .with_hint(hint!(
            "run " {strata check} " to see how far it goes, and restore from a backup"
        ))
}
