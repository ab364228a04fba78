//! The database of poles and lamps, with working copies of it.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use geostrata_access::{Accounts, Gate, Grant, Role, Session};
use geostrata_core::{Environment, Filter, MergeOptions, Side, Step, System, key_text};
use geostrata_load::Silent;
use geostrata_model::{Extent, Result};
use geostrata_working_copy::{CheckedIn, CheckinOptions, CheckoutOptions, checkin, checkout};
use jiff::SignedDuration;

use crate::poles;
pub use crate::poles::{SEEN_TYPE, query};
use crate::wire::Wire;

/// Fails one durable write, after letting a number of them pass.
#[derive(Default)]
pub struct Faults {
    system: System,
    /// Counts down to the write that fails, at 1.
    pub countdown: AtomicI64,
    /// How many days the clock is ahead.
    pub days: AtomicI64,
}

impl Environment for Faults {
    fn now(&self) -> jiff::Timestamp {
        self.system.now() + SignedDuration::from_hours(24 * self.days.load(Ordering::Relaxed))
    }

    fn random(&self) -> u64 {
        self.system.random()
    }

    fn author(&self) -> String {
        "editor".into()
    }

    fn before(&self, _step: Step) -> std::io::Result<()> {
        match self.countdown.fetch_sub(1, Ordering::Relaxed) {
            1 => Err(std::io::Error::other("injected")),
            _ => Ok(()),
        }
    }
}

pub struct Site {
    poles: poles::Site,
    pub faults: Arc<Faults>,
}

impl Deref for Site {
    type Target = poles::Site;

    fn deref(&self) -> &poles::Site {
        &self.poles
    }
}

/// A GeoPackage point, in SQL.
pub fn point(x: f64) -> String {
    let hex: String = x.to_le_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("x'4750000140710000_0101000000{hex}0000000000000000'").replace('_', "")
}

pub fn extent(x0: f64, x1: f64) -> Option<Extent> {
    Some(Extent { x0, y0: -1.0, x1, y1: 1.0 })
}

pub fn favor(side: Side) -> CheckinOptions {
    let merge = MergeOptions { favor: Some(side), ..MergeOptions::default() };
    CheckinOptions { merge, ..CheckinOptions::default() }
}

impl Site {
    pub fn new() -> Self {
        let faults = Arc::new(Faults::default());
        Self { poles: poles::Site::new(faults.clone()), faults }
    }

    pub fn admin(&self) -> Wire {
        Wire::to(Session::local(&self.db))
    }

    pub fn add_account(&self, name: &str, role: Role, grants: Option<Vec<Grant>>) -> Wire {
        Accounts(&self.db).add(name, role, grants).unwrap();
        self.sign_in(name)
    }

    /// A session with the grants that the account has now.
    pub fn sign_in(&self, name: &str) -> Wire {
        let given = Accounts(&self.db).rotate(name).unwrap();
        let session =
            Gate::new(self.db.clone()).session_of(&given.account.key, given.secret.reveal());
        Wire::to(session.unwrap().unwrap())
    }

    pub fn checkout(&self, options: &CheckoutOptions) -> PathBuf {
        let path = self.path("copy.gpkg");
        checkout(&self.admin(), &path, options, &Silent).unwrap();
        path
    }

    pub fn checkout_all(&self) -> PathBuf {
        self.checkout(&CheckoutOptions::default())
    }

    pub fn try_checkin(&self, path: &Path, options: &CheckinOptions) -> Result<CheckedIn> {
        checkin(&self.admin(), path, options, &Silent)
    }

    pub fn checkin(&self, path: &Path) -> CheckedIn {
        let done = self.try_checkin(path, &CheckinOptions::default()).unwrap();
        assert_eq!(done.outcome.conflicts, []);
        done
    }

    /// A table of `default`, a line for each row.
    pub fn rows(&self, table: &str) -> Vec<String> {
        let view = self.db.snapshot("default").unwrap().table(table).unwrap();
        let rows = view.scan(&Filter::default()).unwrap().values().unwrap();
        rows.iter().map(|row| key_text(row)).collect()
    }
}

/// The ids of the poles that a file has.
pub fn poles_in(path: &Path) -> String {
    query(path, "SELECT fid FROM poles ORDER BY fid").join(" ")
}

pub fn counts(done: &CheckedIn) -> [u64; 3] {
    let counts = done.outcome.counts();
    [counts.inserted, counts.updated, counts.deleted]
}
