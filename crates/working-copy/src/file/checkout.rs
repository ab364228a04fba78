//! Writing a new working copy.

use std::path::Path;
use std::time::Duration;

use geostrata_formats::{Editor, Format, Loss, WriteOptions};
use geostrata_load::Progress;
use geostrata_model::{Error, Extent, Result, StateId, hint};

use super::{LayerChange, hold, load_position, locate, refresh, release, write_options};
use crate::messages::Checkout;
use crate::{Area, Peer, RowSets};

/// What to check out.
#[derive(Clone, Debug, Default)]
pub struct CheckoutOptions {
    /// The version, if not `default`.
    pub version: Option<String>,
    /// The tables. With none, it is all of them, and those that are created later.
    pub tables: Vec<String>,
    /// Only rows that touch this extent, in each table's CRS. Tables without geometry stay whole.
    pub extent: Option<Extent>,
    /// Only rows that touch this area. Tables without geometry stay whole.
    pub within: Option<Area>,
    /// Only rows that meet this SQL condition.
    pub condition: Option<String>,
    /// How long the file's state is kept from pruning after the checkout and after each checkin.
    pub expires: Option<Duration>,
    /// Whether values that a GeoPackage cannot hold may be changed to fit.
    pub loss: Loss,
    /// Whether a file that exists is replaced, with any edits in it, once the new one is complete.
    pub overwrite: bool,
}

/// What a checkout wrote.
#[derive(Clone, Debug)]
pub struct CheckedOut {
    /// The version that checkins go to.
    pub version: String,
    /// The state that the file shows.
    pub at: StateId,
    /// The tables, with their rows as inserts.
    pub tables: Vec<LayerChange>,
    /// The pin that keeps that state. A reader's copy has none.
    pub pin: Option<String>,
    /// What the user should know.
    pub notices: Vec<String>,
}

/// Writes a new GeoPackage of a version, which records the edits made in it for
/// [`checkin`](crate::checkin).
pub fn checkout(
    peer: &impl Peer,
    path: &Path,
    options: &CheckoutOptions,
    progress: &dyn Progress,
) -> Result<CheckedOut> {
    if Format::of(path).ok() != Some(Format::GeoPackage) {
        return Err(Error::invalid("a working copy is a GeoPackage")
            .in_file(path)
            .with_hint("end its name in .gpkg"));
    }
    if path.exists() && !options.overwrite {
        return Err(Error::refused("the file exists, and may hold edits")
            .in_file(path)
            .with_hint(hint!("refresh it with " {strata checkin} ", or add " {overwrite = true} " to replace it")));
    }
    let request = Checkout {
        version: options.version.clone().unwrap_or_else(|| "default".to_owned()),
        tables: options.tables.clone(),
        extent: options.extent,
        within: options.within.clone(),
        condition: options.condition.clone(),
        expires: options.expires,
        location: locate(peer, path),
    };
    let (content, rows) = peer.send(request, RowSets::default())?;
    let write = || {
        let writing =
            WriteOptions { overwrite: options.overwrite, ..write_options(peer, options.loss) };
        let mut editor = Editor::create(path, rows.estimated_rows(), &writing)?;
        let mut position = content.position;
        let tables =
            refresh::apply(&mut editor, &[], content.steps, rows, &mut position, progress)?;

        let replaced = Editor::look_at(path, &writing).and_then(|old| load_position(&old)).ok();
        let replaced = replaced.filter(|old| old.location == position.location);
        // The pin comes first, so that no file is without one.
        let placed = hold(peer, &position).and_then(|pin| editor.commit().map(|()| pin));
        // A pin that is left over does no harm, so a failure to tidy up is not reported.
        if placed.is_err() {
            let _ = release(peer, &position);
            let _ = replaced.map(|old| hold(peer, &old));
        } else if peer.is_remote() {
            // A local pin is named by the path alone, and has moved.
            let _ = replaced.map(|old| release(peer, &old));
        }
        let notices = content.notices;
        Ok(CheckedOut {
            version: content.version,
            at: position.state,
            tables,
            pin: placed?,
            notices,
        })
    };
    write().map_err(|error: Error| error.in_file(path))
}
