//! Adding, changing and revoking accounts. They are entries of the catalog, and make no state.

use geostrata_core::{CatalogEntry, Database};
use geostrata_model::{Error, Result, hint};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::secret::{hash, random};
use crate::{Grant, Secret};

/// Those who come without credentials go by this name, where a server lets them in.
pub(crate) const ANONYMOUS: &str = "anonymous";

/// What an account may do with the tables that it has.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Read them, at any moment.
    Reader,
    /// Also edit them, and create, reconcile and post versions.
    Editor,
    /// Anything, in every table and version.
    Admin,
}

/// Someone who may use a server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// The name recorded on what they write. It ignores case.
    pub name: String,
    /// What they may do.
    pub role: Role,
    /// The tables that they have, if not all.
    pub grants: Option<Vec<Grant>>,
    /// The public half of their credentials; the client id of OAuth.
    pub key: String,
    /// When the account was added.
    pub created: Timestamp,
    /// Whether its secret and tokens have been revoked.
    pub revoked: bool,
    /// The hash of the secret, unless it has only ever had sign-in links.
    pub(crate) secret: Option<String>,
}

/// It is named by its name in lower case.
impl CatalogEntry for Account {
    const KIND: &str = "account";
}

/// An account with its secret, which cannot be shown again.
#[derive(Clone, Debug)]
pub struct Credentials {
    /// The account, with its key.
    pub account: Account,
    /// Its secret.
    pub secret: Secret,
}

/// The parts of an account to change.
#[derive(Clone, Debug, Default)]
pub struct AccountEdit {
    /// A new role.
    pub role: Option<Role>,
    /// New grants in place of the old; `Some(None)` gives every table.
    pub grants: Option<Option<Vec<Grant>>>,
}

/// The accounts of a database. A change takes effect on a running server at once.
pub struct Accounts<'a>(pub &'a Database);

fn missing(name: &str) -> Error {
    Error::not_found(format!("there is no user {name:?}"))
        .with_hint(hint!({strata user list} " shows them"))
}

fn new_key() -> Result<String> {
    random::<10>().map(hex::encode)
}

impl Accounts<'_> {
    /// Every account, by name.
    pub fn list(&self) -> Result<Vec<Account>> {
        self.0.entries_of().list()
    }

    /// The account with this name.
    pub fn get(&self, name: &str) -> Result<Account> {
        self.0.entries_of().get(&name.to_lowercase())?.ok_or_else(|| missing(name))
    }

    /// Adds an account. Without `grants`, its role covers every table.
    pub fn add(&self, name: &str, role: Role, grants: Option<Vec<Grant>>) -> Result<Credentials> {
        let secret = Secret::new()?;
        let account = self.insert(name, role, grants, Some(hash(secret.reveal())))?;
        Ok(Credentials { account, secret })
    }

    pub(crate) fn insert(
        &self,
        name: &str,
        role: Role,
        grants: Option<Vec<Grant>>,
        secret: Option<String>,
    ) -> Result<Account> {
        geostrata_core::check_name("user", &name.replace('@', "."))?;
        if name.eq_ignore_ascii_case(ANONYMOUS) {
            return Err(Error::invalid("that name stands for visitors without an account"));
        }
        let (name, key, created) = (name.to_owned(), new_key()?, self.0.now());
        let grants = self.bound(grants)?;
        let account = Account { name, role, grants, key, created, revoked: false, secret };
        self.0.entries_of::<Account>().update(&account.name.to_lowercase(), |stored| {
            if stored.as_ref().is_some_and(|taken| !taken.is_provisional()) {
                return Err(Error::refused(format!("there is a user {:?} already", account.name))
                    .with_hint(hint!({strata user rotate} " gives it a new secret")));
            }
            stored.insert(account).checked()
        })
    }

    /// Changes an account's role or grants.
    pub fn alter(&self, name: &str, edit: AccountEdit) -> Result<Account> {
        let grants = edit.grants.map(|grants| self.bound(grants)).transpose()?;
        self.update(name, |account| {
            account.role = edit.role.unwrap_or(account.role);
            account.grants = grants.unwrap_or(account.grants.take());
        })
    }

    /// Gives an account a new key and secret. The old ones and their tokens stop working.
    pub fn rotate(&self, name: &str) -> Result<Credentials> {
        let (key, secret) = (new_key()?, Secret::new()?);
        let account = self.update(name, |account| {
            (account.key, account.revoked) = (key, false);
            account.secret = Some(hash(secret.reveal()));
        })?;
        Ok(Credentials { account, secret })
    }

    /// Ends an account's secret and tokens. Its name stays taken, since versions and states bear it.
    pub fn revoke(&self, name: &str) -> Result<Account> {
        self.update(name, |account| account.revoked = true)
    }

    fn update(&self, name: &str, change: impl FnOnce(&mut Account)) -> Result<Account> {
        self.0.entries_of::<Account>().update(&name.to_lowercase(), |stored| {
            let account = stored.as_mut().ok_or_else(|| missing(name))?;
            change(account);
            account.checked()
        })
    }

    pub(crate) fn bound(&self, mut grants: Option<Vec<Grant>>) -> Result<Option<Vec<Grant>>> {
        let (present, mut named) = (self.0.snapshot("default")?, std::collections::HashSet::new());
        for grant in grants.iter_mut().flatten() {
            if !named.insert(grant.table.to_lowercase()) {
                return Err(Error::invalid("it is granted twice").in_table(&grant.table));
            }
            grant.bind(present.schema())?;
        }
        Ok(grants)
    }
}

impl Account {
    /// Whether it was only made for the first sign-in. Adding a user of its name replaces it.
    pub(crate) fn is_provisional(&self) -> bool {
        self.secret.is_none() && !self.revoked
    }

    /// A copy of it, if it is fit to be stored.
    fn checked(&self) -> Result<Self> {
        if self.role == Role::Admin && self.grants.is_some() {
            let error = Error::invalid("an admin has every table, so none can be named");
            return Err(error.with_hint("make it an editor"));
        }
        Ok(self.clone())
    }
}
