//! `strata domain`

use geostrata_model::{Code, Domain, Result};
use geostrata_ops::domains::{AlterDomain, CreateDomain, Domains, DropDomain, ListDomains};

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::write_report;
use crate::text::{Line, columns, count};

/// A longer list of codes is only counted, until its domain is asked for by name.
const SHOWN: usize = 60;

/// Define the lists of codes and the ranges that columns share
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    Create(CreateDomain),
    List(ListDomains),
    Alter(AlterDomain),
    Drop(DropDomain),
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    Ok(match args {
        Args::Create(request) => write_report(&context.ask(request)?),
        Args::List(request) => list(request.name.is_some(), &context.ask(request)?),
        Args::Alter(request) => write_report(&context.ask(request)?),
        Args::Drop(request) => write_report(&context.ask(request)?),
    })
}

fn list(is_one: bool, done: &Domains) -> Report {
    let row = |domain: &Domain| {
        let values =
            Some(domain.to_string()).filter(|it| domain.is_range() || !is_one && it.len() <= SHOWN);
        let values = values.unwrap_or_else(|| count(domain.codes.len() as u64, "code"));
        let users = done.used_by.get(&domain.name).map(|it| it.join(", ")).unwrap_or_default();
        [domain.name.clone(), domain.ty.to_string(), values, users].map(Line::from).to_vec()
    };
    let report = Report::of(done)
        .lines(columns(&["DOMAIN", "TYPE", "VALUES", "USED BY"], done.domains.iter().map(row)));
    let codes = done.domains.iter().filter(|_| is_one).flat_map(|domain| &domain.codes);
    let code = |it: &Code| {
        vec![format!("  {}", it.code).into(), it.label.clone().unwrap_or_default().into()]
    };
    report.lines(columns(&[], codes.map(code)))
}
