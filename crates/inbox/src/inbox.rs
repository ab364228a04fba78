//! The inbox's rounds: finish what was begun, take what is ready, send what is due.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use geostrata_core::Database;
use geostrata_load::PackageFormat;
use geostrata_model::{Error, ErrorKind, Result};

use crate::arrival::{Arrival, WORK};
use crate::decide::{Decision, decide};
use crate::outbox::Outbox;
use crate::scan::{FROM, Scan, is_passed_over};
use crate::send::Senders;
use crate::{Config, Event, Notice, Undelivered, disk};

/// How soon a waiting inbox notices that it is to stop.
const NAP: Duration = Duration::from_millis(50);

/// A watched folder.
pub struct Inbox {
    db: Database,
    config: Config,
    name: String,
    senders: Senders,
    stop: Arc<AtomicBool>,
}

impl Inbox {
    /// Checks the configuration, reads its secrets and prepares the folder, which must exist.
    ///
    /// Once `stop` is set the inbox returns soon. A load that this cancels is made again later.
    pub fn open(db: &Database, mut config: Config, stop: Arc<AtomicBool>) -> Result<Self> {
        config.check()?;
        let full = |path: &Path| path.canonicalize().map_err(|e| Error::io("open", path, e));
        config.folder = full(&config.folder)?;
        let secrets = config.smtp.iter().map(|smtp| &smtp.password_file);
        let secrets = secrets.chain(config.webhooks.values().map(|hook| &hook.secret_file));
        let secrets = secrets.flatten().map(|file| config.base().join(file));
        for path in secrets.chain(config.source.clone()).chain([db.path().to_owned()]) {
            let path = full(&path)?;
            let inside = path.strip_prefix(&config.folder).ok();
            let exposed =
                inside.is_some_and(|rest| !rest.iter().next().is_some_and(is_passed_over));
            if exposed || config.folder.starts_with(&path) {
                return Err(Error::refused("the inbox would take it for a package")
                    .in_file(&path)
                    .with_hint("give the inbox a folder of its own"));
            }
        }
        if let Some(version) = &config.version {
            db.version(version)?;
        }
        let formats = config.submitters.values().map(|submitter| &submitter.format);
        for format in formats.chain([&config.format]).flatten() {
            PackageFormat::find(db, format)?;
        }
        let senders = Senders::new(&config)?;
        disk::folder(&config.folder.join(WORK))?;
        for name in config.submitters.keys() {
            if Path::new(name).file_name() != Some(name.as_ref()) || is_passed_over(name.as_ref()) {
                return Err(Error::invalid(format!("{name:?} cannot name a submitter's folder")));
            }
            disk::folder(&config.folder.join(FROM))?;
            disk::folder(&config.folder.join(FROM).join(name))?;
        }
        let name = config.name.clone().unwrap_or_else(|| config.folder.display().to_string());
        Ok(Self { db: db.clone(), config, name, senders, stop })
    }

    /// The full path of its folder.
    pub fn folder(&self) -> &Path {
        &self.config.folder
    }

    /// Makes rounds until it is stopped. A trouble that lasts is told once, and stops nothing.
    pub fn watch(&self, tell: &mut dyn FnMut(Event)) {
        let mut told = BTreeSet::new();
        while !self.is_stopping() {
            let before = std::mem::take(&mut told);
            let mut tell_news = |event: Event| {
                if matches!(event, Event::Trouble(_) | Event::Incomplete(_)) {
                    told.insert(event.to_string());
                    if before.contains(&event.to_string()) {
                        return;
                    }
                }
                tell(event);
            };
            if let Err(error) = self.round(&mut tell_news) {
                tell_news(Event::Trouble(error));
            }
            self.pause(self.config.poll);
        }
    }

    /// Takes the packages that are there, waiting once for them to settle if they have not.
    /// Returns how many are left waiting.
    pub fn once(&self, tell: &mut dyn FnMut(Event)) -> Result<usize> {
        let mut scan = self.turn(tell)?;
        if scan.settling > 0 {
            self.pause(self.config.settle + NAP);
            scan = self.turn(tell)?;
        }
        Ok(Self::conclude(scan, tell))
    }

    /// Makes one round without waiting for any package, and returns how many are left waiting.
    pub fn round(&self, tell: &mut dyn FnMut(Event)) -> Result<usize> {
        Ok(Self::conclude(self.turn(tell)?, tell))
    }

    /// Acts on this inbox's undelivered notices, and returns for how many recipients it did.
    pub fn undelivered(&self, what: Undelivered) -> Result<usize> {
        self.lock()?.map_or(Ok(0), |_lock| self.outbox().settle(what))
    }

    fn conclude(scan: Scan, tell: &mut dyn FnMut(Event)) -> usize {
        let waiting = scan.settling + scan.incomplete.len();
        scan.incomplete.into_iter().map(Event::Incomplete).for_each(&mut *tell);
        scan.troubles.into_iter().map(Event::Trouble).for_each(tell);
        waiting
    }

    fn turn(&self, tell: &mut dyn FnMut(Event)) -> Result<Scan> {
        let Some(_lock) = self.lock()? else { return Ok(Scan::default()) };
        // Notices go out even while the packages are stuck.
        let taken = self.take_packages(tell);
        let delivered = self.outbox().deliver(&self.senders, &self.stop, tell);
        taken.and_then(|scan| delivered.map(|()| scan))
    }

    /// No package is claimed while an earlier one is undecided, so they load in order.
    fn take_packages(&self, tell: &mut dyn FnMut(Event)) -> Result<Scan> {
        for arrival in Arrival::unfinished(self.folder())? {
            if !self.take(arrival, tell)? {
                return Ok(Scan::default());
            }
        }
        let mut scan = Scan::of(&self.config, self.db.now())?;
        for found in std::mem::take(&mut scan.ready) {
            if self.is_stopping() {
                break;
            }
            // The loads before it may have taken long.
            if !found.is_unchanged() {
                scan.settling += 1;
                continue;
            }
            match Arrival::claim(self.folder(), &found, self.db.now()) {
                Ok(None) => {}
                Ok(Some(arrival)) => {
                    if !self.take(arrival, tell)? {
                        break;
                    }
                }
                Err(error) => scan.troubles.push(error),
            }
        }
        Ok(scan)
    }

    /// Returns whether the arrival was decided.
    fn take(&self, mut arrival: Arrival, tell: &mut dyn FnMut(Event)) -> Result<bool> {
        let decision = decide(&self.db, &self.config, &mut arrival, &self.stop)?;
        let Some(decision) = decision else { return Ok(false) };
        tell(self.finish(arrival, &decision).unwrap_or_else(Event::Trouble));
        Ok(true)
    }

    /// The notice is durable before the package moves on, so no crash can lose it.
    fn finish(&self, arrival: Arrival, decision: &Decision) -> Result<Event> {
        let notice = Box::new(Notice::of(&self.db, &arrival, decision)?);
        self.outbox().queue(&notice)?;
        let verdict = decision.verdict();
        Ok(Event::Filed { verdict, notice, folder: arrival.file(verdict)? })
    }

    fn outbox(&self) -> Outbox<'_> {
        Outbox { db: &self.db, config: &self.config, inbox: &self.name }
    }

    /// Waits for this process's turn at the folder; none if it is stopped first.
    fn lock(&self) -> Result<Option<File>> {
        let work = self.folder().join(WORK);
        disk::folder(&work)?;
        let path = work.join("lock");
        let failed = |cause| Error::io("lock", &path, cause);
        let file = File::options().create(true).append(true).read(true).open(&path);
        let file = file.map_err(failed)?;
        let began = Instant::now();
        while !self.is_stopping() {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) if began.elapsed() >= self.db.timeouts().lock => {
                    let message = "another process keeps the inbox locked";
                    return Err(Error::new(ErrorKind::Busy, message).in_file(&path));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(NAP),
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            }
        }
        Ok(None)
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn pause(&self, length: Duration) {
        let start = Instant::now();
        while start.elapsed() < length && !self.is_stopping() {
            std::thread::sleep(NAP.min(length));
        }
    }
}
