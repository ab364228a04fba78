//! `strata publish`

use std::time::Duration;

use geostrata_core::{Counts, Database};
use geostrata_inbox::parse_duration;
use geostrata_model::Result;
use geostrata_ops::publications::Publish;
use geostrata_publish::{Event, Published, follow};
use serde_json::json;

use crate::context::Context;
use crate::report::Report;
use crate::running::{cancel_on_interrupt, retrying, say};
use crate::show::outcome::counts_line;
use crate::text::{Line, YELLOW, count, moment, size};

/// Publish a table with its history, as GeoParquet in a folder or bucket
#[derive(clap::Args, Debug)]
#[command(
    after_help = "The location remembers --columns, --with-dropped, --since and --accept-loss.\n\
                  A bucket takes the usual AWS_* variables, such as AWS_ENDPOINT_URL."
)]
pub struct Args {
    #[command(flatten)]
    request: Publish,
    /// Keep running, and publish each new state
    #[arg(long, conflicts_with = "dry_run")]
    follow: bool,
    /// With --follow, the least time between two files
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration, requires = "follow")]
    every: Duration,
}

pub fn run(context: &Context, Args { request, follow, every }: Args) -> Result<Report> {
    if follow {
        return keep_following(&context.open()?, &request, every);
    }
    let dry_run = request.dry_run;
    let done = context.run("Publishing", request)?;
    Ok(Report::of(&done).lines(lines(&done.published, dry_run)))
}

fn lines(done: &Published, dry_run: bool) -> Vec<Line> {
    let Published { table, location, to, .. } = done;
    let mut lines = Vec::new();
    if !done.released.is_empty() {
        let which = if done.first { "Columns" } else { "New columns" };
        lines.push(format!("{which}: {}", done.released.join(", ")).into());
    }
    if done.first && !done.withheld.is_empty() {
        lines.push(format!("Left out: {}", done.withheld.join(", ")).into());
    }
    if let Some((oldest, newest)) = done.oldest.zip(done.newest).filter(|_| done.first) {
        let moments = count(done.moments, "edit moment");
        lines.push(
            format!("History: {moments}, from {} to {}", moment(oldest), moment(newest)).into(),
        );
    }
    if done.rolled_up > 0 {
        lines.push(format!("Rolled up {}", count(done.rolled_up, "file")).into());
    }
    if done.removed > 0 {
        lines.push(format!("Deleted {}", count(done.removed, "replaced file")).into());
    }
    let rows = count(done.counts.total(), "row state");
    let head = match dry_run {
        true => format!("Would publish {rows} of {table} to {location}"),
        false if done.counts.total() == 0 && !done.first => {
            format!("{location} is up to date with state {to}")
        }
        false => format!(
            "Published {rows} of {table} up to state {to} to {location} ({})",
            size(done.bytes)
        ),
    };
    lines.push(match done.counts.total() {
        0 => head.into(),
        _ => Line::from(head).then(": ").then(counts_line(done.counts, "")),
    });
    lines
}

fn keep_following(db: &Database, request: &Publish, every: Duration) -> Result<Report> {
    let (mut counts, mut files, mut state) = (Counts::default(), 0, None);
    follow(
        db,
        &request.table,
        &request.url,
        &request.options()?,
        every,
        &*cancel_on_interrupt()?,
        |event| {
            let said = match event {
                Event::Published(done) => {
                    (counts, files) = (counts + done.counts, files + done.files.len());
                    let is_news =
                        state.replace(done.to).is_none() || done.files.len() + done.removed > 0;
                    let notices = done
                        .notices
                        .iter()
                        .map(|it| Line::styled(YELLOW, "note: ").then(it.clone()));
                    lines(done, false).into_iter().chain(notices).filter(|_| is_news).collect()
                }
                Event::Retrying(error, wait) => vec![retrying(error, wait)],
            };
            said.into_iter().for_each(|line| say(db, line));
        },
    )?;
    Ok(Report::new(json!(counts))
        .with(json!({ "rows": counts.total(), "to": state }))
        .line(format!("Stopped after {}", count(files, "file"))))
}
