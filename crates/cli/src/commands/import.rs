//! `strata import`

use geostrata_model::Result;
use geostrata_ops::import::Import;

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::merge_report;
use crate::text::count;

pub const AFTER_HELP: &str = "A file that `strata export` wrote gives only the edits that were made in it, merged with what has changed since.";

pub fn run(context: &Context, request: Import) -> Result<Report> {
    let done = context.run(if request.archive { "Sorting" } else { "Importing" }, request)?;
    let next = "add --favor edit to keep the file's side, or --favor target to keep the database's";
    let mut report = merge_report(&done, &done.written, next);
    if let Some((states, last)) = done.states.zip(done.written.state) {
        let version = &done.written.version;
        report.lines[0] =
            format!("Made {} in {version}, up to state {last}", count(states, "state")).into();
    }
    let known = done.known_moments.filter(|known| *known > 0);
    report = report.notices(known.map(|known| {
        format!("passed over {} that the database has already", count(known, "moment"))
    }));
    // A table's key cannot be changed later, and a forgotten --key would go unnoticed until then.
    Ok(match done.keyless.join(", ") {
        names if names.is_empty() => report,
        names => report.hint(format!(
            "rows of {names} are known by a number; if a column identifies them, drop the table \
             and import it with --key"
        )),
    })
}
