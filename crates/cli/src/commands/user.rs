//! `strata user`

use geostrata_access::{Account, AccountEdit, Accounts, Credentials, Gate, Grant, Role, RowLimit};
use geostrata_core::Database;
use geostrata_model::{Error, Result};
use serde_json::{Value as Json, json};

use crate::args::pair;
use crate::context::Context;
use crate::report::Report;
use crate::text::{Line, STRONG, age, columns};

/// Add, change and revoke the accounts that may use a server
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// Add an account, and show its key and secret once
    Add {
        /// Its name, which is recorded on what it writes
        name: String,
        /// What it may do
        #[arg(long)]
        role: RoleArg,
        #[command(flatten)]
        grants: Grants,
    },
    /// List the accounts
    List,
    /// Change an account's role, or replace its grants
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true)
        .args(["role", "all_tables", "table", "read_only", "rows"]))]
    Alter {
        /// The account
        name: String,
        /// A new role
        #[arg(long)]
        role: Option<RoleArg>,
        /// Give it every row of every table
        #[arg(long, conflicts_with = "Grants")]
        all_tables: bool,
        #[command(flatten)]
        grants: Grants,
    },
    /// Give an account a new key and secret; the old ones and their tokens stop working
    Rotate {
        /// The account
        name: String,
    },
    /// End an account's secret, tokens and sign-ins
    Revoke {
        /// The account
        name: String,
    },
    /// Make a link that signs a browser in once, within a day
    Link {
        /// The account
        name: String,
        /// The server's address, as the browser reaches it
        #[arg(long, default_value = "http://127.0.0.1:8765")]
        url: String,
    },
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum RoleArg {
    Reader,
    Editor,
    Admin,
}

impl From<RoleArg> for Role {
    fn from(role: RoleArg) -> Self {
        match role {
            RoleArg::Reader => Self::Reader,
            RoleArg::Editor => Self::Editor,
            RoleArg::Admin => Self::Admin,
        }
    }
}

#[derive(clap::Args, Debug)]
pub struct Grants {
    /// Only these tables, and those that the next two options name [default: every table]
    #[arg(long, value_name = "T", num_args = 1..)]
    table: Vec<String>,
    /// Tables that even an editor only reads
    #[arg(long, value_name = "T", num_args = 1..)]
    read_only: Vec<String>,
    /// Only rows with this value, in table T or else in every table named. Repeat a column to
    /// allow several values
    #[arg(long, value_name = "[T:]COLUMN=VALUE", num_args = 1.., value_parser = pair::<'='>)]
    rows: Vec<(String, String)>,
}

impl Grants {
    fn listed(self) -> Result<Option<Vec<Grant>>> {
        let same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        let limits = self.rows.iter().map(|(place, value)| match place.split_once(':') {
            Some((table, column)) => (Some(table), column, value),
            None => (None, place.as_str(), value),
        });
        let named = self.table.iter().chain(&self.read_only).map(String::as_str);
        let mut grants: Vec<Grant> = Vec::new();
        for name in named.chain(limits.clone().filter_map(|(table, ..)| table)) {
            if grants.iter().any(|grant| same(&grant.table, name)) {
                continue;
            }
            let mut grant = Grant::new(name);
            grant.read_only = self.read_only.iter().any(|table| same(table, name));
            let own = limits.clone().filter(|(table, ..)| table.is_none_or(|t| same(t, name)));
            for (_, column, value) in own {
                match grant.rows.iter_mut().find(|limit| same(&limit.column, column)) {
                    Some(limit) => limit.values.push(value.clone()),
                    None => grant.rows.push(RowLimit::new(column, vec![value.clone()])),
                }
            }
            grants.push(grant);
        }
        if grants.is_empty() && !self.rows.is_empty() {
            return Err(Error::invalid("--rows needs a table")
                .with_hint("write T:COLUMN=VALUE, or name the tables with --table"));
        }
        Ok(Some(grants).filter(|grants| !grants.is_empty()))
    }
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    let accounts = Accounts(&db);
    match args {
        Args::Add { name, role, grants } => {
            with_secret(&db, "Added", &accounts.add(&name, role.into(), grants.listed()?)?)
        }
        Args::List => Ok(list(&db, &accounts.list()?)),
        Args::Alter { name, role, all_tables, grants } => {
            let grants = grants.listed()?.map(Some).or(all_tables.then_some(None));
            let edit = AccountEdit { role: role.map(Into::into), grants };
            changed(&db, "Altered", &accounts.alter(&name, edit)?)
        }
        Args::Rotate { name } => with_secret(&db, "Rotated", &accounts.rotate(&name)?),
        Args::Revoke { name } => changed(&db, "Revoked", &accounts.revoke(&name)?),
        Args::Link { name, url } => {
            let code = Gate::new(db.clone()).sign_in_code(&name)?;
            let link = geostrata_server::sign_in_link(&url, &code);
            Ok(Report::new(json!({ "link": link, "expires": code.expires })).line(link))
        }
    }
}

fn role_text(account: &Account) -> String {
    json!(account.role).as_str().unwrap_or_default().to_owned()
}

fn grants_text(account: &Account) -> String {
    let text = |grant: &Grant| {
        let rows = grant.rows.iter().map(|l| format!("{} = {}", l.column, l.values.join(" or ")));
        let notes = Vec::from_iter(rows.chain(grant.read_only.then(|| "read-only".to_owned())));
        match &notes[..] {
            [] => grant.table.clone(),
            notes => format!("{} ({})", grant.table, notes.join("; ")),
        }
    };
    match account.grants.as_deref() {
        None => "every table".to_owned(),
        Some([]) => "no table".to_owned(),
        Some(grants) => Vec::from_iter(grants.iter().map(text)).join(", "),
    }
}

fn changed(db: &Database, verb: &str, account: &Account) -> Result<Report> {
    let present = db.snapshot("default")?;
    let tables = account.grants.iter().flatten().map(|grant| &grant.table);
    let schema = present.schema();
    let absent = tables.filter(|it| schema.find(it).is_none() && schema.find_view(it).is_none());
    let (name, role, grants) = (&account.name, role_text(account), grants_text(account));
    Ok(Report::new(account.describe())
        .line(format!("{verb} user {name}: {role} of {grants}"))
        .notices(absent.map(|table| format!("default has no table {table:?} yet"))))
}

fn with_secret(db: &Database, verb: &str, credentials: &Credentials) -> Result<Report> {
    let Credentials { account, secret } = credentials;
    Ok(changed(db, verb, account)?
        .with(credentials.describe())
        .line(Line::from("  key:    ").add(STRONG, &account.key))
        .line(Line::from("  secret: ").add(STRONG, secret.reveal()))
        .hint("keep the secret now; it cannot be shown again"))
}

fn list(db: &Database, accounts: &[Account]) -> Report {
    let rows = accounts.iter().map(|account| {
        let key = if account.revoked { "revoked" } else { &account.key };
        let (role, age) = (role_text(account), age(account.created, db.now()));
        [account.name.as_str(), &role, key, &age, &grants_text(account)].map(Line::from).to_vec()
    });
    Report::new(json!({ "users": Json::from_iter(accounts.iter().map(Account::describe)) }))
        .lines(columns(&["USER", "ROLE", "KEY", "AGE", "TABLES"], rows))
}
