//! What a database takes from its surroundings: the time, randomness and the user's name.

use std::io;

use jiff::Timestamp;

/// A write on which durability depends. Tests make each of them fail in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Bytes are about to be appended to the file of a segment or a large value.
    WriteSegment,
    /// Such a file is about to be synced.
    SyncSegment,
    /// The folder of segments is about to be synced.
    SyncFolder,
    /// A catalog transaction is about to commit.
    Commit,
    /// A catalog transaction has committed, and its caller has not been told.
    Acknowledge,
    /// The file of a segment or a large value is about to be deleted.
    DeleteSegment,
}

/// The source of everything that would make two runs differ.
pub trait Environment: Send + Sync {
    /// The time. It may step back.
    fn now(&self) -> Timestamp;

    /// A number that this or any other process is unlikely to have drawn before.
    fn random(&self) -> u64;

    /// Who is at work.
    fn author(&self) -> String;

    /// Called at each durable write; an error makes the write fail.
    fn before(&self, _step: Step) -> io::Result<()> {
        Ok(())
    }
}

/// The real clock and real randomness.
#[derive(Clone, Debug, Default)]
pub struct System {
    /// The name recorded on states. Without one, the login name is used.
    pub author: Option<String>,
}

#[expect(clippy::disallowed_methods, reason = "this is where ambient values come in")]
impl Environment for System {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn random(&self) -> u64 {
        rand::random()
    }

    fn author(&self) -> String {
        let login = || ["USER", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
        self.author.clone().or_else(login).unwrap_or_else(|| "unknown".to_owned())
    }
}
