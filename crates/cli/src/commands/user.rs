//! `strata user`

use geostrata_access::Role;
use geostrata_model::{Error, Result};
use geostrata_ops::accounts::{
    AddUser, AlterUser, GrantInfo, LinkUser, ListUsers, RevokeUser, RotateUser, RowsWith, User,
};
use geostrata_ops::values::{pair, word};
use serde_json::json;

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
        #[arg(long, value_parser = word::<Role>())]
        role: Role,
        #[command(flatten)]
        grants: Grants,
    },
    List(ListUsers),
    /// Change an account's role, or replace its grants
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true)
        .args(["role", "all_tables", "table", "read_only", "rows"]))]
    Alter {
        /// The account
        name: String,
        /// A new role
        #[arg(long, value_parser = word::<Role>())]
        role: Option<Role>,
        /// Give it every row of every table
        #[arg(long, conflicts_with = "Grants")]
        all_tables: bool,
        #[command(flatten)]
        grants: Grants,
    },
    Rotate(RotateUser),
    Revoke(RevokeUser),
    Link(LinkUser),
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
    fn listed(self) -> Result<Option<Vec<GrantInfo>>> {
        let same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        let limits = self.rows.iter().map(|(place, value)| match place.split_once(':') {
            Some((table, column)) => (Some(table), column, value),
            None => (None, place.as_str(), value),
        });
        let named = self.table.iter().chain(&self.read_only).map(String::as_str);
        let mut grants: Vec<GrantInfo> = Vec::new();
        for name in named.chain(limits.clone().filter_map(|(table, ..)| table)) {
            if grants.iter().any(|grant| same(&grant.table, name)) {
                continue;
            }
            let read_only = self.read_only.iter().any(|table| same(table, name));
            let mut grant = GrantInfo { table: name.to_owned(), read_only, rows: Vec::new() };
            let own = limits.clone().filter(|(table, ..)| table.is_none_or(|t| same(t, name)));
            for (_, column, value) in own {
                match grant.rows.iter_mut().find(|limit| same(&limit.column, column)) {
                    Some(limit) => limit.values.push(value.clone()),
                    None => grant
                        .rows
                        .push(RowsWith { column: column.to_owned(), values: vec![value.clone()] }),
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
    Ok(match args {
        Args::Add { name, role, grants } => {
            changed("Added", &context.ask(AddUser { name, role, grants: grants.listed()? })?)
        }
        Args::Alter { name, role, all_tables, grants } => {
            let grants = grants.listed()?.map(Some).or(all_tables.then_some(None));
            changed("Altered", &context.ask(AlterUser { name, role, grants })?)
        }
        Args::Rotate(request) => changed("Rotated", &context.ask(request)?),
        Args::Revoke(request) => changed("Revoked", &context.ask(request)?),
        Args::List(request) => {
            let done = context.ask(request)?;
            let rows = done.users.iter().map(|user| {
                let key = if user.revoked { "revoked" } else { &user.key };
                let age = age(user.created, context.now());
                [user.name.as_str(), &role_text(user), key, &age, &grants_text(user)]
                    .map(Line::from)
                    .to_vec()
            });
            Report::of(&done).lines(columns(&["USER", "ROLE", "KEY", "AGE", "TABLES"], rows))
        }
        Args::Link(request) => {
            context.ask(request).map(|done| Report::of(&done).line(done.link))?
        }
    })
}

fn role_text(account: &User) -> String {
    json!(account.role).as_str().unwrap_or_default().to_owned()
}

fn grants_text(account: &User) -> String {
    let text = |grant: &GrantInfo| {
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

fn changed(verb: &str, user: &User) -> Report {
    let headline =
        format!("{verb} user {}: {} of {}", user.name, role_text(user), grants_text(user));
    let report = Report::of(user).line(headline);
    let Some(secret) = &user.secret else { return report };
    report
        .line(Line::from("  key:    ").add(STRONG, &user.key))
        .line(Line::from("  secret: ").add(STRONG, secret))
        .hint("keep the secret now; it cannot be shown again")
}
