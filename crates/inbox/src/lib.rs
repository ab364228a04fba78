//! Watches a folder, loads each package that arrives there exactly once, and sends notices.
//!
//! ```
//! use std::time::Duration;
//!
//! use geostrata_core::Database;
//! use geostrata_inbox::{Config, Inbox};
//!
//! # let root = tempfile::tempdir()?;
//! # let (database, folder) = (root.path().join("db"), root.path().join("inbox"));
//! # std::fs::create_dir(&folder)?;
//! let db = Database::create(&database)?;
//! std::fs::write(folder.join("wells.csv"), "id,depth\n1,30\n")?;
//!
//! let mut config = Config::new(&folder);
//! config.settle = Duration::ZERO;
//! Inbox::open(&db, config, Default::default())?.once(&mut |event| println!("{event}"))?;
//! assert_eq!(db.batches(10)?.len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arrival;
mod config;
mod decide;
mod disk;
mod event;
mod inbox;
mod notice;
mod outbox;
mod scan;
mod send;
mod text;

pub use arrival::Verdict;
pub use config::{Config, Recipient, parse_duration};
pub use event::Event;
pub use inbox::Inbox;
pub use notice::{Notice, Topic};
pub use outbox::{Delivery, Posting, Standing, Undelivered, outbox};
