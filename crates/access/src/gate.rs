//! From credentials to tokens, and from tokens to sessions.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use geostrata_core::{CatalogEntry, Database};
use geostrata_model::{Error, Result, hint};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::account::ANONYMOUS;
use crate::memory::Memory;
use crate::secret::hash;
use crate::{Account, Accounts, Grant, Role, Secret, Session};

const LINK_LIFE: SignedDuration = SignedDuration::from_hours(24);
const FIRST_ADMIN: &str = "admin";
/// How often expired tokens and idempotency keys are cleared away.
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
    sessions: Mutex<HashMap<String, (Account, Session)>>,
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

/// What the catalog keeps of a token, under its hash.
#[derive(Serialize, Deserialize)]
struct StoredToken {
    name: String,
    /// The account's key then. Rotating the key ends the token.
    key: String,
    expires: Timestamp,
    /// Whether it is a sign-in code, which is good only for one token.
    once: bool,
}

impl CatalogEntry for StoredToken {
    const KIND: &str = "token";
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
        self.owner(key, secret)?.map(|account| self.store(&account, life, false)).transpose()
    }

    /// The session of a key and its secret; none if they are wrong or revoked.
    pub fn session_of(&self, key: &str, secret: &str) -> Result<Option<Session>> {
        Ok(self.owner(key, secret)?.map(|account| self.admit(account)))
    }

    fn owner(&self, key: &str, secret: &str) -> Result<Option<Account>> {
        let names = || self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let known = names().get(key).cloned();
        let accounts = self.db.entries_of::<Account>();
        let candidates = match known {
            Some(name) => Vec::from_iter(accounts.get(&name)?),
            None => accounts.containing(key)?,
        };
        for account in candidates {
            if account.key == key && !account.revoked && account.secret == Some(hash(secret)) {
                names().insert(key.to_owned(), account.name.to_lowercase());
                return Ok(Some(account));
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
        let Some(account) = self.holder(code, true)? else { return Ok(None) };
        let tokens = self.db.entries_of::<StoredToken>();
        let unused = tokens.update(&hash(code), |stored| Ok(stored.take().is_some()))?;
        unused.then(|| self.store(&account, life, false)).transpose()
    }

    /// Ends a token.
    pub fn sign_out(&self, token: &str) -> Result<()> {
        // Anyone may ask, so a token that does not exist must not cost a write.
        let name = hash(token);
        let tokens = self.db.entries_of::<StoredToken>();
        tokens.get(&name)?.map_or(Ok(()), |_| tokens.remove(&name))
    }

    /// The session of a token; none if that is unknown, expired or revoked.
    pub fn session(&self, token: &str) -> Result<Option<Session>> {
        Ok(self.holder(token, false)?.map(|account| self.admit(account)))
    }

    fn admit(&self, account: Account) -> Session {
        let mut sessions = self.sessions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, session)) = sessions.get(&account.name).filter(|(then, _)| *then == account)
        {
            return session.clone();
        }
        let Account { name, role, grants, .. } = account.clone();
        let session = Session::new(&self.db, &name, role, grants, self.memory.clone());
        sessions.insert(name, (account, session.clone()));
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

    fn holder(&self, token: &str, once: bool) -> Result<Option<Account>> {
        let tokens = self.db.entries_of::<StoredToken>();
        let Some(stored) = tokens.get(&hash(token))? else { return Ok(None) };
        let Some(account) = self.db.entries_of::<Account>().get(&stored.name)? else {
            return Ok(None);
        };
        let current = stored.once == once && stored.expires > self.db.now();
        Ok((current && !account.revoked && account.key == stored.key).then_some(account))
    }

    /// Deletes the tokens and idempotency keys that have expired, unless that was done just now.
    pub fn clear_expired(&self) -> Result<()> {
        let now = self.db.now();
        if now.as_second() - self.purged.load(Ordering::Relaxed) > PURGE_SECONDS {
            self.purged.store(now.as_second(), Ordering::Relaxed);
            self.db.entries_of::<StoredToken>().retain(|token| token.expires > now)?;
            crate::once::forget_expired(&self.db)?;
        }
        Ok(())
    }

    fn store(&self, account: &Account, life: SignedDuration, once: bool) -> Result<Issued> {
        let (now, token) = (self.db.now(), Secret::new()?);
        self.clear_expired()?;
        let expires = now.checked_add(life).unwrap_or(Timestamp::MAX);
        let (name, key) = (account.name.to_lowercase(), account.key.clone());
        self.db
            .entries_of()
            .set(&hash(token.reveal()), &StoredToken { name, key, expires, once })?;
        Ok(Issued { token, expires })
    }
}
