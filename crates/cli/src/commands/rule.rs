//! `strata rule`

use geostrata_model::quoting::one_line;
use geostrata_model::{Exception, Result, RowKey, RuleDefinition};
use geostrata_ops::rules::{
    AcceptViolations, AddRule, DropRule, ListRules, Rules, WithdrawExceptions,
};

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::write_report;
use crate::text::{Line, columns, number};

/// Define the rules, such as topology, that posts and writes to default must not break
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    Add(Box<AddRule>),
    List(ListRules),
    Drop(DropRule),
    Accept(AcceptViolations),
    Withdraw(WithdrawExceptions),
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    Ok(match args {
        Args::Add(request) => write_report(&context.run("Adding", *request)?),
        Args::List(request) => list(request.name.is_some(), &context.ask(request)?),
        Args::Drop(request) => write_report(&context.ask(request)?),
        Args::Accept(request) => write_report(&context.run("Accepting", request)?),
        Args::Withdraw(request) => write_report(&context.ask(request)?),
    })
}

/// The exceptions are only counted, until their rule is asked for by name.
fn list(is_one: bool, done: &Rules) -> Report {
    let row = |rule: &RuleDefinition| {
        let cells = [rule.name.clone(), number(rule.exceptions.len() as u64), rule.to_string()];
        cells.map(Line::from).to_vec()
    };
    let report = Report::of(done)
        .lines(columns(&["RULE", "EXCEPTIONS", "REQUIRES"], done.rules.iter().map(row)));
    let exceptions = done.rules.iter().filter(|_| is_one).flat_map(|rule| {
        done.exception_ids.get(&rule.name).into_iter().flatten().zip(&rule.exceptions)
    });
    let exception = |(id, it): (&String, &Exception)| {
        let rows = Vec::from_iter(it.rows.iter().map(RowKey::to_string)).join(" and ");
        let about = format!("{rows} {}", it.at).trim().to_owned();
        [format!("  {id}"), about, one_line(&it.reason)].map(Line::from).to_vec()
    };
    report.lines(columns(&[], exceptions.map(exception)))
}
