//! What an inbox tells its front end as it works.

use std::fmt;
use std::path::PathBuf;

use geostrata_model::Error;

use crate::text::{count, explain};
use crate::{Delivery, Notice, Standing, Topic, Verdict};

/// Something that an inbox did or met. It displays as a line for a log.
#[derive(Debug)]
pub enum Event {
    /// A package was decided and put away.
    Filed {
        /// What became of it.
        verdict: Verdict,
        /// What its recipients, if it has any, are told.
        notice: Box<Notice>,
        /// The folder that it is in now.
        folder: PathBuf,
    },
    /// A package has stopped changing but lacks its end, and is waited for.
    Incomplete(PathBuf),
    /// A notice was sent to one recipient, or could not be.
    Tried {
        /// What the notice is about.
        topic: Topic,
        /// The package that it concerns.
        package: String,
        /// How it stands now.
        delivery: Delivery,
    },
    /// A step could not be taken, and will be tried again.
    Trouble(Error),
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Filed { verdict, notice, .. } => {
                write!(f, "{verdict} {}", notice.package)?;
                if let Some(batch) = notice.batch {
                    write!(f, " as batch {batch}")?;
                }
                match &notice.reason {
                    Some(reason) => write!(f, ": {reason}"),
                    None if notice.rejected == 0 => write!(f, ": {}", count(notice.rows, "row")),
                    None => {
                        write!(f, ": {}, {} rejected", count(notice.rows, "row"), notice.rejected)
                    }
                }
            }
            Self::Incomplete(path) => write!(f, "waiting for the rest of {}", path.display()),
            Self::Tried { topic, package, delivery } => {
                let Delivery { to, due, .. } = delivery;
                let error = delivery.error.as_deref().unwrap_or_default();
                write!(f, "the {} notice of {package} ", topic.name())?;
                match delivery.standing {
                    Standing::Done => write!(f, "was sent to {to}"),
                    Standing::Pending => write!(f, "is tried again for {to} at {due:.0}: {error}"),
                    Standing::GivenUp => write!(f, "was given up for {to}: {error}"),
                }
            }
            Self::Trouble(error) => f.write_str(&explain(error)),
        }
    }
}
