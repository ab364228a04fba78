//! Random secrets. Each is too long to guess, so a plain hash is enough to store it by.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use geostrata_model::{Error, ErrorKind, Result};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

/// A secret, a token or a sign-in code. Only its hash is ever stored.
#[derive(Clone)]
pub struct Secret(String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Secret {
    pub(crate) fn new() -> Result<Self> {
        // The letter keeps it from being taken for an option on a command line.
        Ok(Self(format!("s{}", URL_SAFE_NO_PAD.encode(random::<30>()?))))
    }

    /// The text to hand to its owner.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| Error::new(ErrorKind::Io, "the system gives no randomness"))
}

pub(crate) fn hash(secret: &str) -> String {
    hex::encode(digest(&SHA256, secret.as_bytes()))
}
