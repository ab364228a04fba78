//! `strata checkout`

use geostrata_model::Result;
use geostrata_ops::working_copies::{CheckedOut, Checkout};

use crate::context::Context;
use crate::report::Report;
use crate::text::{Line, columns, count};

pub fn run(context: &Context, request: Checkout) -> Result<Report> {
    let done = context.run("Checking out", request)?;
    let CheckedOut { file, version, at, tables, .. } = &done;
    let lines = tables
        .iter()
        .map(|it| vec![Line::from(it.table.as_str()).indented(2), count(it.rows, "row").into()]);
    let checkin = context.suggest("checkin").operand(file);
    Ok(Report::of(&done)
        .line(format!("Checked out {version} at state {at} to {file}"))
        .lines(columns(&[], lines))
        .hint(format!("{checkin} sends its edits, and brings it up to date")))
}
