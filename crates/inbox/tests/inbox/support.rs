//! A database with an inbox, in surroundings that the test controls.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use geostrata_core::{BatchOutcome, Database, Environment, Step};
use geostrata_inbox::{Config, Event, Inbox};
use geostrata_load::PackageFormat;
use jiff::Timestamp;
use serde_json::Value as Json;

pub const GOOD: &str = "sys_loc_code,total_depth\nMW-01,30\nMW-02,25\n";
pub const BAD: &str = "sys_loc_code,total_depth\nMW-01,deep\nMW-02,-1\n";

type Hook = Arc<dyn Fn(Step) -> io::Result<()> + Send + Sync>;

#[derive(Default)]
pub struct World {
    seconds: AtomicI64,
    drawn: AtomicU64,
    hook: Mutex<Option<Hook>>,
}

impl World {
    pub fn pass(&self, seconds: i64) {
        self.seconds.fetch_add(seconds, SeqCst);
    }

    pub fn at_each_step(&self, hook: impl Fn(Step) -> io::Result<()> + Send + Sync + 'static) {
        *self.hook.lock().unwrap() = Some(Arc::new(hook));
    }

    pub fn heal(&self) {
        self.at_each_step(|_| Ok(()));
    }
}

impl Environment for World {
    fn now(&self) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + self.seconds.load(SeqCst)).unwrap()
    }

    fn random(&self) -> u64 {
        (self.drawn.fetch_add(1, SeqCst) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    fn author(&self) -> String {
        "tester".to_owned()
    }

    fn before(&self, step: Step) -> io::Result<()> {
        let hook = self.hook.lock().unwrap().clone();
        hook.map_or(Ok(()), |hook| hook(step))
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub to: String,
    pub headers: BTreeMap<String, String>,
    pub body: Json,
}

/// Takes POSTs to `/NAME`, and answers with the status that is set for the name, else 200.
#[derive(Default)]
pub struct Receiver {
    requests: Mutex<Vec<Request>>,
    statuses: Mutex<BTreeMap<String, u16>>,
}

impl Receiver {
    fn serve(&self, mut stream: &TcpStream) {
        let mut reader = BufReader::new(stream);
        let mut lines = (&mut reader).lines().map(Result::unwrap).take_while(|l| !l.is_empty());
        let to = lines.next().unwrap().split(' ').nth(1).unwrap()[1..].to_owned();
        let headers: BTreeMap<_, _> = lines
            .filter_map(|line| line.split_once(": ").map(|(n, v)| (n.to_lowercase(), v.to_owned())))
            .collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        reader.read_exact(&mut body).unwrap();
        let status = self.statuses.lock().unwrap().get(&to).copied().unwrap_or(200);
        let body = serde_json::from_slice(&body).unwrap_or_default();
        self.requests.lock().unwrap().push(Request { to, headers, body });
        write!(stream, "HTTP/1.1 {status} X\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
    }

    pub fn answer(&self, to: &str, status: u16) {
        self.statuses.lock().unwrap().insert(to.to_owned(), status);
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// The same, each as `recipient event`, sorted.
    pub fn told(&self) -> Vec<String> {
        let line = |r: &Request| format!("{} {}", r.to, r.body["event"].as_str().unwrap());
        let mut lines: Vec<_> = self.take().iter().map(line).collect();
        lines.sort();
        lines
    }
}

/// The submitter `lab`, the subscriber `all` and the administrator `admin` are webhooks.
pub struct Site {
    pub root: tempfile::TempDir,
    pub db: Database,
    pub world: Arc<World>,
    pub receiver: Arc<Receiver>,
    pub stop: Arc<AtomicBool>,
    pub config: Config,
}

impl Site {
    pub fn new() -> Self {
        Self::with("settle = '0s'")
    }

    pub fn with(settings: &str) -> Self {
        let (root, world) = (tempfile::tempdir().unwrap(), Arc::new(World::default()));
        let db = Database::create_with(&root.path().join("db"), world.clone()).unwrap();
        PackageFormat::find(&db, "wells").unwrap().add(&db, "default").unwrap();
        let (listener, receiver) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let (address, served) = (listener.local_addr().unwrap(), Arc::<Receiver>::clone(&receiver));
        thread::spawn(move || listener.incoming().for_each(|s| served.serve(&s.unwrap())));
        let hooks = ["lab", "all", "admin", "other"]
            .map(|name| format!("[webhooks.{name}]\nurl = 'http://{address}/{name}'\n"));
        let text = format!(
            "folder = 'in'\nformat = 'wells'\nadministrator = ['webhook:admin']\n{settings}\n\
             [submitters.lab]\nnotify = ['webhook:lab']\n\
             [[subscribers]]\nnotify = ['webhook:all']\n{}",
            hooks.concat()
        );
        fs::create_dir(root.path().join("in")).unwrap();
        fs::write(root.path().join("inbox.toml"), text).unwrap();
        let config = Config::read(&root.path().join("inbox.toml")).unwrap();
        Self { root, db, world, receiver, stop: Arc::default(), config }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("in").join(name)
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn inbox(&self) -> Inbox {
        Inbox::open(&self.db, self.config.clone(), self.stop.clone()).unwrap()
    }

    /// One round of a new inbox, which must meet no trouble. Returns how many packages wait.
    pub fn round(&self) -> usize {
        let mut check = |event| assert!(!matches!(event, Event::Trouble(_)), "{event}");
        self.inbox().round(&mut check).unwrap()
    }

    pub fn after(&self, seconds: i64) -> usize {
        self.world.pass(seconds);
        self.round()
    }

    /// The names of what the arrivals under a verdict hold.
    pub fn filed(&self, verdict: &str) -> Vec<String> {
        let arrivals = fs::read_dir(self.path(verdict)).into_iter().flatten();
        let files = arrivals.flat_map(|arrival| fs::read_dir(arrival.unwrap().path()).unwrap());
        let mut names: Vec<_> =
            files.map(|file| file.unwrap().file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    /// The outcomes of the batches, oldest first.
    pub fn outcomes(&self) -> Vec<BatchOutcome> {
        self.db.batches(usize::MAX).unwrap().iter().rev().map(|batch| batch.outcome).collect()
    }

    pub fn has_wells(&self) -> bool {
        let snapshot = self.db.snapshot("default").unwrap();
        snapshot.table("wells").unwrap().get(&["MW-02".into()]).unwrap().is_some()
    }
}

/// A package with a file of wells, and a user's file.
pub fn zipped(wells: &str) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    for (name, text) in [("wells.csv", wells), ("someone.usr", "someone\nopen sesame\n")] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
