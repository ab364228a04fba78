//! Where a notice goes.

use std::fmt;

use geostrata_model::{Error, Result};
use serde::{Deserialize, Serialize};

const WEBHOOK: &str = "webhook:";

/// A mail address, or `webhook:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Recipient {
    /// A mail address.
    Mail(lettre::Address),
    /// A webhook, by its name in the configuration. Its URL may be a secret, and is not stored.
    Webhook(String),
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mail(address) => write!(f, "{address}"),
            Self::Webhook(name) => write!(f, "{WEBHOOK}{name}"),
        }
    }
}

impl From<Recipient> for String {
    fn from(recipient: Recipient) -> Self {
        recipient.to_string()
    }
}

impl TryFrom<String> for Recipient {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        if text.contains("://") {
            return Err(Error::invalid(
                "a URL is not a recipient: put it in a [webhooks.NAME] table, and write \
                 \"webhook:NAME\" here",
            ));
        }
        match text.strip_prefix(WEBHOOK) {
            Some(name) => Ok(Self::Webhook(name.to_owned())),
            None => text.parse().map(Self::Mail).map_err(|_| {
                Error::invalid(format!("{text:?} is neither a mail address nor webhook:NAME"))
            }),
        }
    }
}
