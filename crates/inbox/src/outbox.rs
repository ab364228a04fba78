//! The notices that have yet to reach all their recipients, kept in the catalog.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use geostrata_core::{CatalogEntry, Database};
use geostrata_model::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::arrival::Arrival;
use crate::send::{Failure, Senders};
use crate::text::elapsed;
use crate::{Config, Event, Notice, Recipient, Topic};

/// A notice, and how far it has come. One entry holds it all, so it is queued for all or for none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posting {
    /// The name of the inbox that sends it.
    pub inbox: String,
    /// What it says.
    pub notice: Notice,
    /// One for each recipient.
    pub deliveries: Vec<Delivery>,
}

impl CatalogEntry for Posting {
    const KIND: &str = "inbox-notice";
}

/// A notice's way to one recipient.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    /// What every try carries, so that the receiver can tell a repeat.
    pub key: String,
    /// The recipient.
    pub to: Recipient,
    /// Whether it is over.
    pub standing: Standing,
    /// How many tries have failed.
    pub failures: u32,
    /// When the first of them did.
    pub failing_since: Option<Timestamp>,
    /// Why the last of them did.
    pub error: Option<String>,
    /// When it is next tried, if it is pending.
    pub due: Timestamp,
}

/// Whether a delivery is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// It will be tried.
    Pending,
    /// The server took it, or it was discarded.
    Done,
    /// It was refused for good, or failed for too long.
    GivenUp,
}

/// What to do by hand with notices that have not got through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undelivered {
    /// Make them all due at once, including those that were given up.
    Resend,
    /// Delete those that were given up.
    Discard,
}

/// The notices of all the inboxes of a database that are still in its outbox, oldest first.
pub fn outbox(db: &Database) -> Result<Vec<Posting>> {
    let mut postings = db.entries_of::<Posting>().list()?;
    postings.sort_by_key(|posting| (posting.notice.time, posting.notice.batch));
    Ok(postings)
}

/// One inbox's share of the outbox. Its user holds the inbox's lock.
pub(crate) struct Outbox<'a> {
    pub db: &'a Database,
    pub config: &'a Config,
    pub inbox: &'a str,
}

impl Outbox<'_> {
    /// Queues a notice for its recipients, unless it is queued already.
    pub fn queue(&self, notice: &Notice) -> Result<()> {
        let recipients = notice.recipients(self.config);
        if recipients.is_empty() || self.db.entries_of::<Posting>().get(&notice.id)?.is_some() {
            return Ok(());
        }
        let delivery = |(number, to)| Delivery {
            key: format!("{}-{number}", notice.id),
            to,
            standing: Standing::Pending,
            failures: 0,
            failing_since: None,
            error: None,
            due: notice.time,
        };
        let deliveries = (1..).zip(recipients).map(delivery).collect();
        self.store(&Posting { inbox: self.inbox.to_owned(), notice: notice.clone(), deliveries })
    }

    fn own(&self) -> Result<Vec<Posting>> {
        Ok(outbox(self.db)?.into_iter().filter(|posting| posting.inbox == self.inbox).collect())
    }

    /// A delivered notice stays while its arrival is unfinished, which would queue it again.
    fn is_spent(&self, posting: &Posting) -> Result<bool> {
        Ok(posting.deliveries.iter().all(|delivery| delivery.standing == Standing::Done)
            && !Arrival::is_unfinished(&self.config.folder, &posting.notice.arrival)?)
    }

    fn store(&self, posting: &Posting) -> Result<()> {
        let postings = self.db.entries_of();
        match self.is_spent(posting)? {
            true => postings.remove(&posting.notice.id),
            false => postings.set(&posting.notice.id, posting),
        }
    }

    /// Tries each delivery that is due, once.
    pub fn deliver(
        &self,
        senders: &Senders,
        stop: &AtomicBool,
        tell: &mut dyn FnMut(Event),
    ) -> Result<()> {
        // A server that is down costs one timeout, not one for each notice.
        let mut down = BTreeSet::new();
        let mut visited = BTreeSet::new();
        // The second pass takes what the first has queued for the administrator.
        for _ in 0..2 {
            let mut again = false;
            for mut posting in self.own()? {
                if !visited.insert(posting.notice.id.clone()) {
                    continue;
                }
                if self.is_spent(&posting)? {
                    self.store(&posting)?;
                }
                for index in 0..posting.deliveries.len() {
                    let delivery = &mut posting.deliveries[index];
                    let server = match &delivery.to {
                        Recipient::Mail(_) => None,
                        Recipient::Webhook(name) => Some(name.clone()),
                    };
                    if stop.load(Ordering::Relaxed) {
                        return Ok(());
                    }
                    if !self.is_due(delivery) || down.contains(&server) {
                        continue;
                    }
                    let sent = senders.send(&posting.notice, delivery, self.db.now());
                    if matches!(sent, Err(Failure::Down(_))) {
                        down.insert(server);
                    }
                    self.record(&posting.notice, delivery, sent)?;
                    again |= delivery.standing == Standing::GivenUp;
                    let (topic, package) = (posting.notice.event, posting.notice.package.clone());
                    let event = Event::Tried { topic, package, delivery: delivery.clone() };
                    self.store(&posting)?;
                    tell(event);
                }
            }
            if !again {
                break;
            }
        }
        Ok(())
    }

    fn is_due(&self, delivery: &Delivery) -> bool {
        let wait = elapsed(self.db.now(), delivery.due);
        // No wait is that long unless the clock has been set back.
        let due = delivery.failures == 0 || wait.is_zero() || wait > self.config.retry.longest;
        due && delivery.standing == Standing::Pending
    }

    fn record(
        &self,
        notice: &Notice,
        delivery: &mut Delivery,
        sent: Result<(), Failure>,
    ) -> Result<()> {
        let Err(failure) = sent else {
            delivery.standing = Standing::Done;
            return Ok(());
        };
        let (now, retry) = (self.db.now(), &self.config.retry);
        let failing = elapsed(*delivery.failing_since.get_or_insert(now), now);
        delivery.failures = delivery.failures.saturating_add(1);
        delivery.due = now.checked_add(retry.wait(delivery.failures)).unwrap_or(now);
        delivery.error = Some(failure.reason().to_owned());
        if matches!(failure, Failure::Permanent(_)) || failing >= retry.give_up_after {
            delivery.standing = Standing::GivenUp;
            if notice.event != Topic::Undeliverable {
                let why = failure.reason();
                self.queue(&notice.undeliverable(&delivery.key, &delivery.to, why, now))?;
            }
        }
        Ok(())
    }

    /// Returns how many deliveries that concerned.
    pub fn settle(&self, what: Undelivered) -> Result<usize> {
        let mut concerned = 0;
        for mut posting in self.own()? {
            for delivery in &mut posting.deliveries {
                match (what, delivery.standing) {
                    (Undelivered::Resend, Standing::Pending | Standing::GivenUp) => {
                        (delivery.standing, delivery.due) = (Standing::Pending, self.db.now());
                        (delivery.failures, delivery.failing_since) = (0, None);
                    }
                    (Undelivered::Discard, Standing::GivenUp) => delivery.standing = Standing::Done,
                    _ => continue,
                }
                concerned += 1;
            }
            self.store(&posting)?;
        }
        Ok(concerned)
    }
}
