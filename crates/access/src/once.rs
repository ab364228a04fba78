//! Requests that take effect once, however often they are sent.
//!
//! A client names a request with an idempotency key of its own choosing. The catalog notes the key
//! before the work starts, and keeps the answer after it, so a repeat gets that answer from any
//! server of the database. An answer may hold a secret, so it is encrypted under the key, of which
//! only a hash is stored.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geostrata_core::CatalogEntry;
use geostrata_model::{Error, ErrorKind, Result, StateId};
use jiff::{SignedDuration, Timestamp};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::Session;
use crate::secret::{hash, random};

/// How long a key is remembered.
const LIFE: SignedDuration = SignedDuration::from_hours(24);

#[derive(Serialize, Deserialize)]
struct Remembered {
    expires: Timestamp,
    /// The newest state when the work began.
    began_at: StateId,
    /// The nonce and the encrypted answer, once there is one.
    answer: Option<String>,
}

impl CatalogEntry for Remembered {
    const KIND: &str = "request";
}

/// What is known of an idempotency key.
pub enum Repetition {
    /// Its request has not taken effect, and is now this caller's to run.
    First(Box<FirstRequest>),
    /// Its request is being run, here or by another server.
    Running,
    /// Its request has been given this answer.
    Answered(Vec<u8>),
}

/// The right to run a request. If it is dropped, or its process dies, a repeat runs only if the
/// account has made no state since it began.
pub struct FirstRequest {
    session: Session,
    name: String,
    cipher: LessSafeKey,
    remembered: Remembered,
    _turn: Box<dyn Send + Sync>,
}

impl Session {
    /// Looks an idempotency key of this account's up, and claims it if it is new.
    pub fn claim(&self, key: &str) -> Result<Repetition> {
        let db = self.db();
        let own = format!("{}\n{key}", self.name().to_lowercase());
        let name = hash(&own);
        let secret = digest(&SHA256, format!("answer\n{own}").as_bytes());
        let cipher = UnboundKey::new(&CHACHA20_POLY1305, secret.as_ref()).map(LessSafeKey::new);
        let cipher = cipher.expect("a SHA-256 digest is as long as a key");
        let Some(_turn) = db.try_single_turn(&name)? else { return Ok(Repetition::Running) };
        let entries = db.entries_of::<Remembered>();
        match entries.get(&name)?.filter(|earlier| earlier.expires > db.now()) {
            Some(Remembered { answer: Some(sealed), .. }) => {
                let unreadable =
                    || Error::new(ErrorKind::Damaged, "a request's stored answer cannot be read");
                return open(&cipher, &sealed).map(Repetition::Answered).ok_or_else(unreadable);
            }
            Some(unanswered) => self.require_no_state_since(unanswered.began_at)?,
            None => {}
        }
        let expires = db.now().checked_add(LIFE).unwrap_or(Timestamp::MAX);
        let remembered = Remembered { expires, began_at: db.newest_state()?, answer: None };
        entries.set(&name, &remembered)?;
        Ok(Repetition::First(Box::new(FirstRequest {
            session: self.clone(),
            name,
            cipher,
            remembered,
            _turn,
        })))
    }

    fn require_no_state_since(&self, since: StateId) -> Result<()> {
        for id in since.0 + 1..=self.db().newest_state()?.0 {
            let is_own = match self.db().state(StateId(id)) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Pruned) => {
                    true
                }
                state => state?.author == self.name(),
            };
            if is_own {
                return Err(Error::refused(format!(
                    "this request has run before, perhaps making state {id}, and its answer was not kept"
                ))
                .with_hint("look at the log, and if it did not take effect send it with a new key"));
            }
        }
        Ok(())
    }
}

/// Deletes the keys that have expired.
pub(crate) fn forget_expired(db: &geostrata_core::Database) -> Result<()> {
    let now = db.now();
    db.entries_of::<Remembered>().retain(|request| request.expires > now)
}

fn open(cipher: &LessSafeKey, sealed: &str) -> Option<Vec<u8>> {
    let mut bytes = STANDARD.decode(sealed).ok()?;
    let (nonce, answer) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
    let nonce = Nonce::assume_unique_for_key(*nonce);
    cipher.open_in_place(nonce, Aad::empty(), answer).ok().map(|answer| answer.to_vec())
}

impl FirstRequest {
    /// Keeps the answer for repeats.
    pub fn answered(self, mut answer: Vec<u8>) -> Result<()> {
        let nonce = random::<NONCE_LEN>()?;
        let sealed = self.cipher.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::empty(),
            &mut answer,
        );
        sealed.map_err(|_| Error::invalid("the answer is too long to keep"))?;
        let answer = Some(STANDARD.encode([&nonce[..], &answer].concat()));
        self.session.db().entries_of().set(&self.name, &Remembered { answer, ..self.remembered })
    }

    /// Says that the request changed nothing, so that a repeat runs afresh.
    pub fn refused(self) -> Result<()> {
        self.session.db().entries_of::<Remembered>().remove(&self.name)
    }
}
