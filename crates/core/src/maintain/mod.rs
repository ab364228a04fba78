//! Looking after storage. Nothing here changes what a kept state shows.

mod backup;
mod check;
mod compress;
mod health;
mod history;
mod indexes;
mod prune;
mod rewrite;
mod tidy;

pub use self::backup::Backup;
pub use self::check::Checked;
pub use self::compress::{Compressed, Held};
pub use self::health::{Follower, FollowerKind, Health, HeldRows, Storage, Stored, TableStorage};
pub use self::prune::{Holder, Pruned};

/// Held by whoever replaces segments. Writers never wait for it.
pub(crate) const MAINTENANCE_LOCK: &str = "maintenance";
