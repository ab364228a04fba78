//! The file side: all that reads and writes the GeoPackage.

mod checkin;
mod checkout;
mod edits;
mod journal;
mod refresh;

use std::path::Path;

use geostrata_formats::{Editor, Loss, WriteOptions};
use geostrata_model::disk::real_path;
use geostrata_model::{Error, Result, Token, hint};
use twox_hash::XxHash64;

pub use self::checkin::{CheckedIn, CheckinOptions, Search, checkin};
pub use self::checkout::{CheckedOut, CheckoutOptions, checkout};
pub use self::refresh::LayerChange;
use crate::messages::{Hold, Release};
use crate::position::{FORMAT, Location, Position};
use crate::{Message, Peer, RowSets};

const POSITION_TABLE: &str = "gpkgext_geostrata_checkout";

fn load_position(editor: &Editor) -> Result<Position> {
    let json = editor.note(POSITION_TABLE)?.ok_or_else(|| {
        Error::invalid("the file is not a working copy").with_hint(
            hint!({strata checkout} " makes one; " {strata import} " takes in any other file"),
        )
    })?;
    let position: Position = serde_json::from_str(&json).map_err(|cause| {
        Error::invalid("the working copy's record of its state cannot be read")
            .because(cause)
            .with_hint(hint!("take its edits in with " {strata import} ", and check out again"))
    })?;
    if position.format > FORMAT {
        return Err(Error::refused("the file was written by a newer release of Geostrata")
            .with_hint("upgrade to check it in"));
    }
    Ok(position)
}

fn store_position(editor: &Editor, position: &mut Position) -> Result<()> {
    position.format = position.oldest_format();
    editor.set_note(POSITION_TABLE, &serde_json::json!(position).to_string())
}

fn write_options(peer: &impl Peer, loss: Loss) -> WriteOptions {
    WriteOptions { moment: peer.now(), loss, ..WriteOptions::default() }
}

fn locate(peer: &impl Peer, path: &Path) -> Location {
    let path = real_path(path).display().to_string();
    Location { path, machine: peer.is_remote().then(this_machine) }
}

/// A hash of what the system calls this computer.
fn this_machine() -> Token {
    let files = ["/etc/machine-id", "/proc/sys/kernel/hostname"].map(std::fs::read_to_string);
    let variables = ["COMPUTERNAME", "HOME"].map(std::env::var);
    let names = files.into_iter().flatten().chain(variables.into_iter().flatten());
    Token(XxHash64::oneshot(0, String::from_iter(names).as_bytes()))
}

/// Sends a message that has no rows, and gets none.
fn ask<M: Message>(peer: &impl Peer, message: M) -> Result<M::Reply> {
    Ok(peer.send(message, RowSets::default())?.0)
}

/// Moves the file's pin to its position, and returns the pin's name.
fn hold(peer: &impl Peer, position: &Position) -> Result<Option<String>> {
    ask(peer, Hold { position: position.clone() })
}

/// Releases the pin that a file had at a position.
fn release(peer: &impl Peer, position: &Position) -> Result<()> {
    ask(peer, Release { location: position.location.clone(), export: position.export })
}
