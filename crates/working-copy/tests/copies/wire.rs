//! A connection to the database side that is like one to a server.

use std::cell::{Cell, RefCell};

use geostrata_access::Session;
use geostrata_model::{Error, ErrorKind, Result};
use geostrata_working_copy::messages::Any;
use geostrata_working_copy::{Message, Peer, RowSets};
use serde_json::Value as Json;

/// Changes a message, and the file of its rows.
type Forger = Box<dyn Fn(&mut Json, &mut Vec<u8>)>;

pub struct Wire {
    session: Session,
    pub forger: Option<Forger>,
    /// Counts requests and answers down to the one that is lost, at 1.
    pub countdown: Cell<i64>,
    /// All that the database side has sent.
    pub received: RefCell<Vec<u8>>,
}

fn bytes(rows: &RowSets) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rows.write_to(&mut bytes).map(|()| bytes)
}

fn stored(bytes: &[u8]) -> Result<RowSets> {
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, bytes).unwrap();
    RowSets::read_from(file)
}

impl Wire {
    pub fn to(session: Session) -> Self {
        Self { session, forger: None, countdown: Cell::new(0), received: RefCell::default() }
    }

    fn pass(&self) -> Result<()> {
        match self.countdown.replace(self.countdown.get() - 1) {
            1 => Err(Error::new(ErrorKind::Unavailable, "the connection was cut")),
            _ => Ok(()),
        }
    }

    /// Whether the database side has sent this text, in a reply, a row or an error.
    pub fn has_received(&self, text: &str) -> bool {
        self.received.borrow().windows(text.len()).any(|part| part == text.as_bytes())
    }
}

impl Peer for Wire {
    fn send<M: Message>(&self, message: M, rows: RowSets) -> Result<(M::Reply, RowSets)> {
        let mut request = serde_json::to_value::<Any>(message.into()).unwrap();
        let mut sent = bytes(&rows)?;
        self.forger.iter().for_each(|forge| forge(&mut request, &mut sent));
        self.pass()?;
        let request: Any = serde_json::from_str(&request.to_string()).unwrap();
        let mut received = self.received.borrow_mut();
        let answer = request.answer(&self.session, stored(&sent)?);
        let (reply, rows) =
            answer.inspect_err(|error| received.extend(format!("{error:?}").bytes()))?;
        let reply = reply.to_string();
        let rows = bytes(&rows)?;
        received.extend(reply.as_bytes().iter().chain(&rows));
        self.pass()?;
        Ok((serde_json::from_str(&reply).unwrap(), stored(&rows)?))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn now(&self) -> jiff::Timestamp {
        self.session.now()
    }
}
