//! The commands, one to a file. Each has `Args`, and a `run` that returns what to print.

mod attachment;
mod backup;
mod batch;
mod check;
mod checkin;
mod checkout;
mod completions;
mod compress;
mod conflicts;
mod demo;
mod diff;
mod domain;
mod export;
mod extract;
mod format;
mod import;
mod inbox;
mod init;
mod load;
mod log;
mod login;
mod marker;
mod pin;
mod post;
mod publish;
mod pull;
mod reconcile;
mod resolve;
mod restore;
mod revert;
mod row;
mod rule;
mod schema;
mod serve;
mod sql;
mod sync;
mod table;
mod user;
mod validate;
mod version;

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser};
use geostrata_model::Result;
use geostrata_ops as ops;

use crate::args::shield_negative_keys;
use crate::context::{Context, Global};
use crate::report::Report;
use crate::show::outcome::write_report;

const AFTER_HELP: &str = "\
A REF is a version's NAME, or NAME@X for a state id, a marker or a moment.
Exit status: 0 done, 1 refused or failed, 2 wrong usage, 3 open conflicts, 4 rows rejected.
To see the whole workflow, run `strata demo`.";

/// A versioned database for geographic and tabular data
#[derive(Parser, Debug)]
#[command(name = "strata", bin_name = "strata", version, max_term_width = 100, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

impl Cli {
    /// Parses a command line, the program's name included.
    pub fn read(words: &[OsString]) -> Result<Self, clap::Error> {
        // Parsing builds only the options of the command that is named. Help and errors also
        // describe the other commands, and so need them all.
        match Self::try_parse_from(words) {
            Err(stop) if stop.kind() != ErrorKind::DisplayVersion => {
                let mut all = Self::command();
                all.build();
                let mut matches = all.try_get_matches_from_mut(shield_negative_keys(words))?;
                Self::from_arg_matches_mut(&mut matches).map_err(|error| error.format(&mut all))
            }
            parsed => parsed,
        }
    }
}

// A command that has commands of its own. Unlike a nested subcommand, it is built only when named.
#[derive(clap::Args, Debug)]
pub struct Group<T: clap::Subcommand> {
    #[command(subcommand)]
    command: T,
}

#[derive(clap::Subcommand, Debug)]
#[command(defer = true)]
pub enum Command {
    Demo(demo::Args),
    Init(init::Args),
    #[command(after_help = import::AFTER_HELP)]
    Import(ops::import::Import),
    Export(export::ExportArgs),
    Apply(ops::import::Apply),
    #[command(after_help = load::AFTER_HELP)]
    Load(ops::deliveries::LoadPackage),
    Format(Group<format::Args>),
    Batch(Group<batch::Args>),
    Table(Group<table::Args>),
    Domain(Group<domain::Args>),
    Rule(Group<rule::Args>),
    #[command(
        after_help = "The exit status is 1 if there is a violation that has not been accepted."
    )]
    Validate(ops::rules::Validate),
    Schema(Group<schema::Args>),
    Row(Group<row::Args>),
    Attachment(Group<attachment::Args>),
    Version(Group<version::Args>),
    Marker(Group<marker::Args>),
    Pin(Group<pin::Args>),
    Inbox(inbox::Args),
    Sync(sync::Args),
    Publish(publish::Args),
    Extract(extract::Args),
    #[command(after_help = "The secret is taken from $STRATA_EDFI_SECRET, or from --secret-file.")]
    Pull(ops::pull::Pull),
    Checkout(ops::working_copies::Checkout),
    #[command(after_help = checkin::AFTER_HELP)]
    Checkin(ops::working_copies::Checkin),
    Sql(sql::Args),
    Log(log::Args),
    Diff(diff::Args),
    Reconcile(reconcile::Args),
    #[command(after_help = conflicts::AFTER_HELP)]
    Conflicts(ops::conflicts::ListConflicts),
    #[command(after_help = resolve::AFTER_HELP)]
    Resolve(ops::conflicts::Resolve),
    Post(post::Args),
    #[command(after_help = revert::AFTER_HELP)]
    Revert(ops::undoing::Revert),
    Restore(restore::Args),
    Compress(ops::upkeep::Compress),
    #[command(after_help = "The exit status is 1 if anything is damaged.")]
    Check(ops::upkeep::Check),
    #[command(after_help = "The copy is itself a database: open it with --db.")]
    Backup(ops::upkeep::Backup),
    Serve(serve::Args),
    User(Group<user::Args>),
    Login(login::Login),
    Logout(login::Logout),
    Completions(completions::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Demo(args) => demo::run(context, args),
            Self::Init(args) => init::run(context, args),
            Self::Import(args) => import::run(context, args),
            Self::Export(args) => export::run(context, args),
            Self::Apply(args) => Ok(write_report(&context.run("Applying", args)?)),
            Self::Load(args) => load::run(context, args),
            Self::Format(args) => format::run(context, args.command),
            Self::Batch(args) => batch::run(context, args.command),
            Self::Table(args) => table::run(context, args.command),
            Self::Domain(args) => domain::run(context, args.command),
            Self::Rule(args) => rule::run(context, args.command),
            Self::Validate(args) => validate::run(context, args),
            Self::Schema(args) => schema::run(context, args.command),
            Self::Row(args) => row::run(context, args.command),
            Self::Attachment(args) => attachment::run(context, args.command),
            Self::Version(args) => version::run(context, args.command),
            Self::Marker(args) => marker::run(context, args.command),
            Self::Pin(args) => pin::run(context, args.command),
            Self::Inbox(args) => inbox::run(context, args),
            Self::Sync(args) => sync::run(context, args),
            Self::Publish(args) => publish::run(context, args),
            Self::Extract(args) => extract::run(context, args),
            Self::Pull(args) => pull::run(context, args),
            Self::Checkout(args) => checkout::run(context, args),
            Self::Checkin(args) => checkin::run(context, args),
            Self::Sql(args) => sql::run(context, args),
            Self::Log(args) => log::run(context, args),
            Self::Diff(args) => diff::run(context, args),
            Self::Reconcile(args) => reconcile::run(context, args),
            Self::Conflicts(args) => conflicts::run(context, args),
            Self::Resolve(args) => resolve::run(context, args),
            Self::Post(args) => post::run(context, args),
            Self::Revert(args) => revert::run(context, args),
            Self::Restore(args) => restore::run(context, args),
            Self::Compress(args) => compress::run(context, args),
            Self::Check(args) => check::run(context, args),
            Self::Backup(args) => backup::run(context, args),
            Self::Serve(args) => serve::run(context, args),
            Self::User(args) => user::run(context, args.command),
            Self::Login(args) => login::login(args),
            Self::Logout(args) => login::logout(args),
            Self::Completions(args) => Ok(completions::run(args)),
        }
    }
}
