//! Publishing again whenever there is something new.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use geostrata_core::Database;
use geostrata_load::{Pace, Silent};
use geostrata_model::{Error, Result};

use super::{PublishOptions, Published, publish_to};
use crate::location::{Access, Location};

/// How often replaced files are looked after while nothing changes.
const IDLE: Duration = Duration::from_secs(600);

/// Something that happened while following.
#[derive(Debug)]
pub enum Event<'a> {
    /// The publication is up to date.
    Published(&'a Published),
    /// A run failed, and will be tried again after this long.
    Retrying(&'a Error, Duration),
}

/// Publishes, and again whenever the version has moved and `every` has passed, until `stop` is set.
/// It outlasts a store that is down, and ends with any error that waiting cannot cure.
pub fn follow(
    db: &Database,
    table: &str,
    url: &str,
    options: &PublishOptions,
    every: Duration,
    stop: &AtomicBool,
    mut tell: impl FnMut(Event<'_>),
) -> Result<()> {
    let location = Location::open(url, Access::Signed)?;
    let (mut options, pace) = (options.clone(), Pace::new(stop));
    while let Some(published) = pace.persist(
        || publish_to(db, table, &location, &options, &Silent),
        |error, wait| tell(Event::Retrying(error, wait)),
    )? {
        tell(Event::Published(&published));
        options.roll_up = false;
        pace.pause(every);
        pace.await_change(db, &published.version, published.to, IDLE.min(options.grace));
    }
    Ok(())
}
