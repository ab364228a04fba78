//! Working copies: GeoPackages that record their edits. `docs/working-copies.md` has the rules.
//!
//! A working copy shows one state, its *base*, in every row that its journal does not name.
//!
//! The work is split in two. The file side, [`checkout`] and [`checkin`], has only the GeoPackage.
//! The database side has only a [`Session`](geostrata_access::Session), so the account's grants and
//! the version's protection hold. They exchange [`messages`] through a [`Peer`], which is the
//! session itself or a connection to a server.

mod area;
mod database;
mod file;
mod layer;
pub mod messages;
mod position;
mod row_sets;

pub use area::Area;
pub use file::{
    CheckedIn, CheckedOut, CheckinOptions, CheckoutOptions, LayerChange, Search, checkin, checkout,
};
pub use messages::{Definition, Message, Peer};
pub use row_sets::RowSets;
