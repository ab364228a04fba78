//! Publishing again whenever there is something new.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use geostrata_core::Database;
use geostrata_load::Silent;
use geostrata_model::{Error, ErrorKind, Result};

use super::{PublishOptions, Published, publish_to};
use crate::location::{Access, Location};

const POLL: Duration = Duration::from_millis(100);
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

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
    let (location, stopped) =
        (Location::open(url, Access::Signed)?, || stop.load(Ordering::Relaxed));
    let polls = |wait: Duration| {
        (0..wait.as_millis() / POLL.as_millis())
            .take_while(|_| !stopped())
            .inspect(|_| std::thread::sleep(POLL))
    };
    let (mut options, mut wait) = (options.clone(), FIRST_WAIT);
    while !stopped() {
        match publish_to(db, table, &location, &options, &Silent) {
            Ok(published) => {
                tell(Event::Published(&published));
                (options.roll_up, wait) = (false, FIRST_WAIT);
                polls(every).for_each(drop);
                for _ in polls(IDLE.min(options.grace).max(FIRST_WAIT)) {
                    if db.version(&published.version)?.head != published.to {
                        break;
                    }
                }
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Io | ErrorKind::Busy | ErrorKind::Unavailable
                ) =>
            {
                tell(Event::Retrying(&error, wait));
                polls(wait).for_each(drop);
                wait = LONGEST_WAIT.min(wait * 2);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
