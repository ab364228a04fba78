//! A database with a server on it, and a client for that.

use geostrata_access::{Accounts, Gate, Grant, Role};
use geostrata_core::Database;
use geostrata_server::{Config, Server};
use serde_json::Value as Json;
use ureq::http::{HeaderMap, Request};

pub struct Site {
    pub server: Server,
    pub db: Database,
    _folder: tempfile::TempDir,
}

#[derive(Clone)]
pub struct Client {
    pub base: String,
    pub token: Option<String>,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Site {
    pub fn new() -> Self {
        Self::with(Config::default())
    }

    pub fn with(config: Config) -> Self {
        let folder = tempfile::tempdir().expect("a folder");
        Self::serving(Database::create(folder.path()).expect("a database"), folder, config)
    }

    /// Another site with the same data and accounts.
    pub fn copy(&self) -> Self {
        let folder = tempfile::tempdir().expect("a folder");
        self.db.backup(folder.path()).expect("a backup");
        Self::serving(Database::open(folder.path()).expect("a database"), folder, Config::default())
    }

    fn serving(db: Database, folder: tempfile::TempDir, config: Config) -> Self {
        let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..config };
        Self { server: Server::start(db.clone(), config).expect("a server"), db, _folder: folder }
    }

    /// A client without credentials.
    pub fn visitor(&self) -> Client {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.max_redirects(0).build().into();
        Client { base: format!("http://{}", self.server.address()), token: None, agent }
    }

    /// Adds an account, and gives a client that is signed in to it.
    pub fn user(&self, name: &str, role: Role, grants: Option<Vec<Grant>>) -> Client {
        let added = Accounts(&self.db).add(name, role, grants).expect("an account");
        let life = jiff::SignedDuration::from_hours(1);
        let issued =
            Gate::new(self.db.clone()).issue(&added.account.key, added.secret.reveal(), life);
        let token = issued.expect("a token").map(|issued| issued.token.reveal().to_owned());
        Client { token, ..self.visitor() }
    }
}

impl Client {
    /// `path` may be an absolute address.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        let url =
            if path.starts_with('/') { format!("{}{path}", self.base) } else { path.to_owned() };
        let bearer = self.token.iter().map(|token| ("Authorization", format!("Bearer {token}")));
        let headers = bearer.chain(headers.iter().map(|&(name, value)| (name, value.to_owned())));
        let request = Request::builder().method(method).uri(url);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let response = match body {
            [] => self.agent.run(request.body(()).expect("a request")),
            body => self.agent.run(request.body(body).expect("a request")),
        };
        let (head, mut body) = response.expect("an answer").into_parts();
        let body = body.with_config().read_to_vec().expect("a body");
        Answer { status: head.status.as_u16(), headers: head.headers, body }
    }

    /// A stream that does not end, up to its first pause.
    pub fn until_quiet(&self, path: &str) -> Answer {
        let request = self.agent.get(format!("{}{path}", self.base));
        let request = self.token.iter().fold(request, |request, token| {
            request.header("Authorization", format!("Bearer {token}"))
        });
        let patience = Some(std::time::Duration::from_millis(400));
        let response = request.config().timeout_recv_body(patience).build().call();
        let (head, body) = response.expect("an answer").into_parts();
        let mut read = Vec::new();
        drop(std::io::Read::read_to_end(&mut body.into_reader(), &mut read));
        Answer { status: head.status.as_u16(), headers: head.headers, body: read }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], &[])
    }

    pub fn json(&self, method: &str, path: &str, body: &Json) -> Answer {
        self.send(
            method,
            path,
            &[("Content-Type", "application/json")],
            body.to_string().as_bytes(),
        )
    }
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Json {
        serde_json::from_slice(&self.body)
            .unwrap_or_else(|_| panic!("{}: {}", self.status, self.text()))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
