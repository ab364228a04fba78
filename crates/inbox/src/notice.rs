//! What is said about an arrival, and to whom.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{MAIN_SEPARATOR, Path};

use geostrata_core::{Batch, BatchId, Database};
use geostrata_load::{Fault, LoadReport, RECORDED_FAULTS, write_faults};
use geostrata_model::quoting::one_line;
use geostrata_model::{Error, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::arrival::{Arrival, Verdict};
use crate::decide::Decision;
use crate::text::count;
use crate::{Config, Recipient, disk};

/// The size at which the attached list of errors is cut, since mail servers refuse large messages.
const ATTACHED_BYTES: usize = 1 << 20;
const SUBJECT_NAME_CHARS: usize = 120;

/// What a notice is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    /// A package was committed.
    Accepted,
    /// A package has faults.
    Rejected,
    /// A package was not loaded for another reason.
    #[default]
    Failed,
    /// Another notice did not reach one of its recipients.
    Undeliverable,
}

impl Topic {
    /// What webhooks and the outbox call it.
    pub fn name(self) -> &'static str {
        ["accepted", "rejected", "failed", "undeliverable"][self as usize]
    }
}

/// A notice, in the form that a webhook receives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    /// What no other notice has.
    pub id: String,
    /// What it is about.
    pub event: Topic,
    /// When it was written.
    pub time: Timestamp,
    /// The package's arrival.
    pub arrival: String,
    /// The package's name.
    pub package: String,
    /// Whose folder it was in.
    pub submitter: Option<String>,
    /// The batch of its load.
    pub batch: Option<BatchId>,
    /// The version that it was meant for.
    pub version: Option<String>,
    /// Its format.
    pub format: Option<String>,
    /// Its facility.
    pub facility: Option<String>,
    /// Its commit type.
    pub commit_type: Option<String>,
    /// How many of its rows were committed.
    pub rows: u64,
    /// How many of those were new.
    pub inserted: u64,
    /// How many of those changed a row.
    pub updated: u64,
    /// How many rows had a new key, under a type that inserts none.
    pub skipped: u64,
    /// How many rows had a key that exists, under Insert Only.
    pub rejected: u64,
    /// How many check errors it has.
    pub error_count: u64,
    /// The first check errors, or the first rejected rows.
    pub errors: Vec<Fault>,
    /// The errors as CSV, up to about a mebibyte.
    pub errors_csv: Option<String>,
    /// What the loader remarked on, such as files that it left out.
    pub remarks: Vec<String>,
    /// Why nothing was loaded, or why a notice was not delivered.
    pub reason: Option<String>,
}

impl Notice {
    /// The notice of a decision. It also sees to it that the errors are listed beside the package.
    pub(crate) fn of(db: &Database, arrival: &Arrival, decision: &Decision) -> Result<Self> {
        let mut notice = Self {
            id: arrival.name.clone(),
            event: match decision.verdict() {
                Verdict::Accepted => Topic::Accepted,
                Verdict::Rejected => Topic::Rejected,
                Verdict::Failed => Topic::Failed,
            },
            time: db.now(),
            arrival: arrival.name.clone(),
            package: arrival.package_name(),
            submitter: arrival.submitter().map(str::to_owned),
            ..Self::default()
        };
        match decision {
            Decision::Refused(reason) => notice.reason = Some(reason.clone()),
            Decision::Loaded(_, batch) => {
                let report =
                    LoadReport::of(batch).with_earlier_loads(|id| db.batch(id).map(Some))?;
                notice.describe(batch, report);
            }
        }
        // Where the inbox keeps a package is nothing to its readers.
        let folder = format!("{}{MAIN_SEPARATOR}", arrival.folder().display());
        let faults = notice.errors.iter_mut().flat_map(|f| [&mut f.file, &mut f.message]);
        for text in faults.chain(&mut notice.remarks).chain(&mut notice.reason) {
            *text = text.replace(&folder, "");
        }
        let report = arrival.error_report();
        if notice.errors.is_empty() || notice.event == Topic::Failed {
            disk::remove(&report.path)?;
        } else {
            // The loader may have been unable to write it, and the batch has the first errors.
            if !disk::exists(&report.path)? {
                write_faults(db, &notice.errors, &report)?;
            }
            notice.errors_csv = Some(start_of(&report.path)?.replace(&folder, ""));
        }
        Ok(notice)
    }

    fn describe(&mut self, batch: &Batch, report: LoadReport) {
        (self.batch, self.version) = (Some(batch.id), Some(batch.version.clone()));
        (self.format, self.facility) = (batch.format.clone(), batch.facility.clone());
        self.commit_type = Some(batch.commit_type.clone()).filter(|name| !name.is_empty());
        (self.rows, self.error_count) = (batch.rows, report.error_count);
        if self.event == Topic::Accepted {
            (self.inserted, self.updated) = (report.counts.inserted, report.counts.updated);
            (self.skipped, self.rejected) = (report.skipped, report.rejected);
        }
        self.errors =
            report.errors.into_iter().chain(report.rejected_rows).take(RECORDED_FAULTS).collect();
        self.remarks = report.notices;
        // A hint names commands and options, which only the administrator has.
        self.reason = match (report.failure, report.hint) {
            (Some(failure), Some(hint)) if self.event == Topic::Failed => {
                Some(format!("{failure} ({hint})"))
            }
            (failure, _) => failure,
        };
    }

    /// The notice that this one did not reach a recipient. `key` is that delivery's.
    pub(crate) fn undeliverable(
        &self,
        key: &str,
        to: &Recipient,
        why: &str,
        now: Timestamp,
    ) -> Self {
        Self {
            id: format!("{key}-undeliverable"),
            event: Topic::Undeliverable,
            time: now,
            arrival: self.arrival.clone(),
            package: self.package.clone(),
            submitter: self.submitter.clone(),
            batch: self.batch,
            reason: Some(format!("{to} was not told that it was {}: {why}", self.event.name())),
            ..Self::default()
        }
    }

    /// Who is told. Only what concerns the data goes to anyone but the administrator.
    pub(crate) fn recipients(&self, config: &Config) -> BTreeSet<Recipient> {
        match self.event {
            Topic::Failed | Topic::Undeliverable => config.administrator.iter().cloned().collect(),
            Topic::Accepted | Topic::Rejected => {
                let submitter = self.submitter.as_ref().and_then(|n| config.submitters.get(n));
                let subscribers = config.subscribers.iter().filter(|subscriber| {
                    subscriber.follows(self.facility.as_deref(), self.format.as_deref())
                });
                let lists = submitter.map(|s| &s.notify).into_iter();
                lists.chain(subscribers.map(|s| &s.notify)).flatten().cloned().collect()
            }
        }
    }

    pub(crate) fn subject(&self) -> String {
        let name: String = self.package.chars().take(SUBJECT_NAME_CHARS).collect();
        // A mail reader would decode `=?...?=` into any text at all.
        let name = one_line(&name).replace("=?", "= ?");
        match self.event {
            Topic::Accepted if self.rejected > 0 => {
                format!("Accepted, with {} rejected: {name}", count(self.rejected, "row"))
            }
            Topic::Accepted => format!("Accepted: {name}"),
            Topic::Rejected => format!("Rejected: {name}"),
            Topic::Failed => format!("Failed: {name}"),
            Topic::Undeliverable => format!("Notice not delivered: {name}"),
        }
    }

    /// The text of a mail. No name or value can begin a line of its own.
    pub(crate) fn body(&self) -> String {
        let opening = match self.event {
            Topic::Accepted => "This package was accepted.",
            Topic::Rejected => {
                "This package was rejected, and none of it was loaded. Correct it and send it again."
            }
            Topic::Failed => {
                "This package could not be loaded. Its submitter and subscribers have not been told."
            }
            Topic::Undeliverable => {
                "A notice about this package was given up. `strata inbox --resend` tries it again."
            }
        };
        let rows = (self.event == Topic::Accepted).then(|| {
            let Self { rows, inserted, updated, skipped, rejected, .. } = self;
            format!(
                "{rows} loaded ({inserted} new, {updated} changed), {skipped} skipped, \
                 {rejected} rejected"
            )
        });
        let facts = [
            ("Package:", Some(self.package.clone())),
            ("Submitter:", self.submitter.clone()),
            ("Facility:", self.facility.clone()),
            ("Format:", self.format.clone()),
            ("Commit type:", self.commit_type.clone()),
            ("Batch:", self.batch.map(|id| id.to_string())),
            ("Arrival:", Some(self.arrival.clone())),
            ("Rows:", rows),
            ("Reason:", self.reason.clone()),
        ];
        let remarks = self.remarks.iter().map(|remark| ("Note:", Some(remark.clone())));
        let facts = facts.into_iter().chain(remarks);
        let mut lines = vec![opening.to_owned(), String::new()];
        lines.extend(facts.filter_map(|(label, value)| Some(format!("{label:13}{}", value?))));
        if !self.errors.is_empty() {
            let (all, listed) = (self.error_count + self.rejected, self.errors.len() as u64);
            let part = if listed < all { format!("The first {listed} of ") } else { String::new() };
            lines.extend([String::new(), format!("{part}{}:", count(all, "error"))]);
            lines.extend(self.errors.iter().map(|fault| format!("  {fault}")));
        }
        lines.iter().map(|line| one_line(line) + "\n").collect()
    }
}

/// The whole records at the start of a CSV file, up to [`ATTACHED_BYTES`].
fn start_of(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(ATTACHED_BYTES as u64).read_to_end(&mut bytes))
        .map_err(|cause| Error::io("read", path, cause))?;
    if bytes.len() == ATTACHED_BYTES {
        let records = csv::Reader::from_reader(bytes.as_slice()).into_byte_records();
        let last = records.filter_map(|record| Some(record.ok()?.position()?.byte())).last();
        bytes.truncate(last.unwrap_or(0) as usize);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
