//! The accounts that may use a server.

use geostrata_access::{
    Account, AccountEdit, Accounts, Credentials, Gate, Grant, Issued, Role, RowLimit,
};
use geostrata_model::{Error, Moment, Result};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserializer;
use serde::{Deserialize, Serialize};

use crate::{Caller, Operation};

/// Access to one table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
// A misspelt member is refused, since leaving it out would grant more.
#[serde(deny_unknown_fields)]
#[schemars(rename = "Grant")]
pub struct GrantInfo {
    /// The table.
    pub table: String,
    /// Whether even an editor only reads it.
    #[serde(default)]
    pub read_only: bool,
    /// Only the rows that meet all of these.
    #[serde(default)]
    pub rows: Vec<RowsWith>,
}

/// The rows in which a column has one of some values.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowsWith {
    /// The column.
    pub column: String,
    /// The values, as CSV shows them.
    pub values: Vec<String>,
}

fn grants(given: Option<Vec<GrantInfo>>) -> Option<Vec<Grant>> {
    let grant = |given: GrantInfo| {
        let mut grant = Grant::new(&given.table);
        grant.read_only = given.read_only;
        grant.rows.extend(given.rows.into_iter().map(|it| RowLimit::new(&it.column, it.values)));
        grant
    };
    given.map(|all| all.into_iter().map(grant).collect())
}

/// An account.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct User {
    /// The name recorded on what it writes.
    pub name: String,
    /// What it may do.
    pub role: Role,
    /// The tables that it has; null for all.
    pub grants: Option<Vec<GrantInfo>>,
    /// The public half of its credentials.
    pub key: String,
    /// When it was added.
    #[schemars(with = "Moment")]
    pub created: Timestamp,
    /// Whether its secret and tokens have been revoked.
    pub revoked: bool,
    /// Its secret, when that has just been made. It cannot be shown again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// The granted tables that `default` does not have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

impl User {
    fn of(account: Account) -> Self {
        let grant = |grant: Grant| {
            let rows =
                grant.rows.into_iter().map(|it| RowsWith { column: it.column, values: it.values });
            GrantInfo { table: grant.table, read_only: grant.read_only, rows: rows.collect() }
        };
        let Account { name, role, grants, key, created, revoked, .. } = account;
        let grants = grants.map(|all| all.into_iter().map(grant).collect());
        Self { name, role, grants, key, created, revoked, secret: None, notices: Vec::new() }
    }

    fn changed(account: Account, caller: &Caller<'_>) -> Result<Self> {
        let present = caller.session.snapshot("default")?;
        let schema = present.schema();
        let tables = account.grants.iter().flatten().map(|grant| &grant.table);
        let absent =
            tables.filter(|it| schema.find(it).is_none() && schema.find_view(it).is_none());
        let notices = absent.map(|table| format!("default has no table {table:?} yet")).collect();
        Ok(Self { notices, ..Self::of(account) })
    }

    fn with_secret(
        Credentials { account, secret }: Credentials,
        caller: &Caller<'_>,
    ) -> Result<Self> {
        Ok(Self { secret: Some(secret.reveal().to_owned()), ..Self::changed(account, caller)? })
    }
}

/// The accounts, for an admin who has one. A server may let visitors in as admins.
fn accounts<'a>(caller: &'a Caller<'_>) -> Result<Accounts<'a>> {
    if caller.transfer.is_some() && caller.session.is_anonymous() {
        return Err(Error::new(
            geostrata_model::ErrorKind::Forbidden,
            "this needs an admin's credentials",
        ));
    }
    caller.session.admin().map(Accounts)
}

/// Say who is calling
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WhoAmI {}

/// The caller.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The account's name.
    pub name: String,
    /// Its role.
    pub role: Role,
    /// Whether it stands for visitors without an account.
    pub anonymous: bool,
    /// Whether no grant limits it to some tables or rows.
    pub all_tables: bool,
}

impl Identity {
    /// That of a session.
    pub fn of(session: &geostrata_access::Session) -> Self {
        Self {
            name: session.name().to_owned(),
            role: session.role(),
            anonymous: session.is_anonymous(),
            all_tables: session.grants().is_none(),
        }
    }
}

impl Operation for WhoAmI {
    type Report = Identity;
    const NAME: &str = "whoAmI";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        Ok(Identity::of(&caller.session))
    }
}

/// List the accounts
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListUsers {}

/// The accounts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Users {
    /// By name.
    pub users: Vec<User>,
}

impl Operation for ListUsers {
    type Report = Users;
    const NAME: &str = "listUsers";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        Ok(Users { users: accounts(caller)?.list()?.into_iter().map(User::of).collect() })
    }
}

/// Show an account
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetUser {
    /// The account
    pub name: String,
}

impl Operation for GetUser {
    type Report = User;
    const NAME: &str = "getUser";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        accounts(caller)?.get(&self.name).map(User::of)
    }
}

/// Add an account, and give its secret once
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddUser {
    /// Its name, which is recorded on what it writes
    pub name: String,
    /// What it may do
    pub role: Role,
    /// The tables that it has, if not all
    pub grants: Option<Vec<GrantInfo>>,
}

impl Operation for AddUser {
    type Report = User;
    const NAME: &str = "addUser";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        User::with_secret(
            accounts(caller)?.add(&self.name, self.role, grants(self.grants))?,
            caller,
        )
    }
}

/// Change an account's role, or replace its grants
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AlterUser {
    /// The account
    pub name: String,
    /// A new role
    pub role: Option<Role>,
    /// New grants; null grants every table
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub grants: Option<Option<Vec<GrantInfo>>>,
}

/// Tells a member that is null from one that is missing.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

impl Operation for AlterUser {
    type Report = User;
    const NAME: &str = "alterUser";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let edit = AccountEdit { role: self.role, grants: self.grants.map(grants) };
        User::changed(accounts(caller)?.alter(&self.name, edit)?, caller)
    }
}

/// Give an account a new key and secret; the old ones and their tokens stop working
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct RotateUser {
    /// The account
    pub name: String,
}

impl Operation for RotateUser {
    type Report = User;
    const NAME: &str = "rotateUser";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        User::with_secret(accounts(caller)?.rotate(&self.name)?, caller)
    }
}

/// End an account's secret, tokens and sign-ins
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct RevokeUser {
    /// The account
    pub name: String,
}

impl Operation for RevokeUser {
    type Report = User;
    const NAME: &str = "revokeUser";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        User::changed(accounts(caller)?.revoke(&self.name)?, caller)
    }
}

/// Make a link that signs a browser in once, within a day
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct LinkUser {
    /// The account
    pub name: String,
    /// The server's address, as the browser reaches it [default: the server's own, or http://127.0.0.1:8765]
    #[arg(long)]
    pub url: Option<String>,
}

/// A link that signs a browser in once.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignInLink {
    /// The link.
    pub link: String,
    /// When it stops working.
    #[schemars(with = "Moment")]
    pub expires: Timestamp,
}

/// The link that signs a browser in with a code, for the server at `url`.
pub fn sign_in_link(url: &str, code: &Issued) -> String {
    format!("{}/sign-in?code={}", url.trim_end_matches('/'), code.token.reveal())
}

impl Operation for LinkUser {
    type Report = SignInLink;
    const NAME: &str = "linkUser";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let code = Gate::new(accounts(caller)?.0.clone()).sign_in_code(&self.name)?;
        let url = self.url.as_deref().or(caller.address).unwrap_or("http://127.0.0.1:8765");
        Ok(SignInLink { link: sign_in_link(url, &code), expires: code.expires })
    }
}
