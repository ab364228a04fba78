//! From credentials to tokens, and from tokens to sessions.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use geostrata_core::Database;
use geostrata_model::{Error, Result, hint};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::account::{self, ANONYMOUS, read, write};
use crate::memory::Memory;
use crate::secret::hash;
use crate::{Account, Accounts, Grant, Role, Secret, Session};

const KIND: &str = "token";
const LINK_LIFE: SignedDuration = SignedDuration::from_hours(24);
const FIRST_ADMIN: &str = "admin";
/// How often expired tokens are cleared away.
const PURGE_SECONDS: i64 = 600;

impl Session {
    /// Whether it is that of callers without credentials.
    pub fn is_anonymous(&self) -> bool {
        self.name() == ANONYMOUS
    }
}

/// Lets callers into a database.
pub struct Gate {
    db: Database,
    memory: Arc<Memory>,
    /// Each account's session, with the stored account that it was made from.
    sessions: Mutex<HashMap<String, (String, Session)>>,
    /// The accounts whose keys have been presented, by key.
    names: Mutex<HashMap<String, String>>,
    purged: AtomicI64,
}

/// A token, or a sign-in code.
#[derive(Clone, Debug)]
pub struct Issued {
    /// What the caller presents.
    pub token: Secret,
    /// When it stops working.
    pub expires: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    /// The account's key then. Rotating the key ends the token.
    key: String,
    expires: Timestamp,
    /// Whether it is a sign-in code, which is good only for one token.
    once: bool,
}

impl Gate {
    /// A gate to `db`.
    pub fn new(db: Database) -> Self {
        Self {
            db,
            memory: Arc::default(),
            sessions: Mutex::default(),
            names: Mutex::default(),
            purged: AtomicI64::new(0),
        }
    }

    /// A token for a key and its secret; none if they are wrong or revoked.
    pub fn issue(&self, key: &str, secret: &str, life: SignedDuration) -> Result<Option<Issued>> {
        self.owner(key, secret)?.map(|(account, _)| self.store(&account, life, false)).transpose()
    }

    /// The session of a key and its secret; none if they are wrong or revoked.
    pub fn session_of(&self, key: &str, secret: &str) -> Result<Option<Session>> {
        Ok(self.owner(key, secret)?.map(|(account, json)| self.admit(account, json)))
    }

    fn owner(&self, key: &str, secret: &str) -> Result<Option<(Account, String)>> {
        let names = || self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let known = names().get(key).cloned();
        let stored = match known {
            Some(name) => Vec::from_iter(self.db.entry(account::KIND, &name)?),
            None => self.db.entries(account::KIND)?.into_iter().map(|(_, json)| json).collect(),
        };
        for json in stored.into_iter().filter(|json| json.contains(key)) {
            let account: Account = read(&json)?;
            if account.key == key && !account.revoked && account.secret == Some(hash(secret)) {
                names().insert(key.to_owned(), account.name.to_lowercase());
                return Ok(Some((account, json)));
            }
        }
        Ok(None)
    }

    /// A code that signs in as an account once, within a day.
    pub fn sign_in_code(&self, name: &str) -> Result<Issued> {
        let account = Accounts(&self.db).get(name)?;
        if account.revoked {
            return Err(Error::refused(format!("user {} has been revoked", account.name))
                .with_hint(hint!({strata user rotate} " lets it in again")));
        }
        self.store(&account, LINK_LIFE, true)
    }

    /// While no account has a secret, a sign-in code for an admin, who is added if need be.
    pub fn first_sign_in(&self) -> Result<Option<Issued>> {
        let accounts = Accounts(&self.db);
        let admin = match &accounts.list()?[..] {
            [] => accounts.insert(FIRST_ADMIN, Role::Admin, None, None)?,
            [only] if only.is_provisional() => only.clone(),
            _ => return Ok(None),
        };
        self.store(&admin, LINK_LIFE, true).map(Some)
    }

    /// Uses up a sign-in code, and gives a token for it.
    pub fn redeem(&self, code: &str, life: SignedDuration) -> Result<Option<Issued>> {
        let Some((account, _)) = self.holder(code, true)? else { return Ok(None) };
        let mut unused = false;
        self.db.update_entry(KIND, &hash(code), |stored| {
            unused = stored.is_some();
            Ok(None)
        })?;
        unused.then(|| self.store(&account, life, false)).transpose()
    }

    /// Ends a token.
    pub fn sign_out(&self, token: &str) -> Result<()> {
        // Anyone may ask, so a token that does not exist must not cost a write.
        let name = hash(token);
        self.db.entry(KIND, &name)?.map_or(Ok(()), |_| self.db.set_entry(KIND, &name, None))
    }

    /// The session of a token; none if that is unknown, expired or revoked.
    pub fn session(&self, token: &str) -> Result<Option<Session>> {
        Ok(self.holder(token, false)?.map(|(account, json)| self.admit(account, json)))
    }

    fn admit(&self, account: Account, json: String) -> Session {
        let mut sessions = self.sessions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, session)) = sessions.get(&account.name).filter(|(then, _)| *then == json) {
            return session.clone();
        }
        let Account { name, role, grants, .. } = account;
        let session = Session::new(&self.db, &name, role, grants, self.memory.clone());
        sessions.insert(name, (json, session.clone()));
        session
    }

    /// The session of callers without credentials, for a server that has been told to have one.
    pub fn anonymous(&self, role: Role, grants: Option<Vec<Grant>>) -> Result<Session> {
        let grants = Accounts(&self.db).bound(grants)?;
        Ok(Session::new(&self.db, ANONYMOUS, role, grants, self.memory.clone()))
    }

    /// Drops all that sessions [remember](Session::remember), and with it their hold on files
    /// that a compress has deleted.
    pub fn forget(&self) {
        self.memory.clear();
    }

    fn holder(&self, token: &str, once: bool) -> Result<Option<(Account, String)>> {
        let Some(stored) = self.db.entry(KIND, &hash(token))? else { return Ok(None) };
        let stored: Stored = read(&stored)?;
        let Some(json) = self.db.entry(account::KIND, &stored.name)? else { return Ok(None) };
        let account: Account = read(&json)?;
        let current = stored.once == once && stored.expires > self.db.now();
        Ok((current && !account.revoked && account.key == stored.key).then_some((account, json)))
    }

    fn store(&self, account: &Account, life: SignedDuration, once: bool) -> Result<Issued> {
        let (now, token) = (self.db.now(), Secret::new()?);
        if now.as_second() - self.purged.load(Ordering::Relaxed) > PURGE_SECONDS {
            self.purged.store(now.as_second(), Ordering::Relaxed);
            let current = |json: &str| read::<Stored>(json).is_ok_and(|token| token.expires > now);
            self.db.retain_entries(KIND, current)?;
        }
        let expires = now.checked_add(life).unwrap_or(Timestamp::MAX);
        let (name, key) = (account.name.to_lowercase(), account.key.clone());
        let stored = write(&Stored { name, key, expires, once })?;
        self.db.set_entry(KIND, &hash(token.reveal()), Some(&stored))?;
        Ok(Issued { token, expires })
    }
}
