//! `strata publish`

use std::time::Duration;

use geostrata_core::{Counts, Database, parse_moment};
use geostrata_inbox::parse_duration;
use geostrata_model::Result;
use geostrata_ops::options::AcceptLoss;
use geostrata_publish::{Event, PublishOptions, Published, follow, publish_with_progress};
use serde_json::json;

use crate::args::list;
use crate::context::Context;
use crate::progress::Meter;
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
    /// The table
    table: String,
    /// A folder, or s3://BUCKET/PATH
    url: String,
    /// The version to publish [default: default]
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// Only these columns, and the key
    #[arg(long, value_name = "COLS")]
    columns: Option<String>,
    /// Also release the earlier values of columns that have been dropped
    #[arg(long, conflicts_with = "columns")]
    with_dropped: bool,
    /// Start with the rows as they were at this moment, and leave earlier history out
    #[arg(long, value_name = "MOMENT")]
    since: Option<String>,
    /// Write nothing, and say what would be released
    #[arg(long, conflicts_with_all = ["follow", "roll_up"])]
    dry_run: bool,
    /// Keep running, and publish each new state
    #[arg(long)]
    follow: bool,
    /// With --follow, the least time between two files
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration, requires = "follow")]
    every: Duration,
    /// Merge the small files now, however few they are
    #[arg(long)]
    roll_up: bool,
    /// How long a file that has been replaced stays, for readers that are still at it
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    grace: Duration,
    #[command(flatten)]
    loss: AcceptLoss,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    let options = PublishOptions {
        version: args.version.clone(),
        columns: args.columns.as_deref().map(list),
        with_dropped: args.with_dropped,
        since: args.since.as_deref().map(parse_moment).transpose()?,
        loss: args.loss.loss(),
        roll_up: args.roll_up,
        grace: args.grace,
        dry_run: args.dry_run,
    };
    if args.follow {
        return keep_following(&db, &args, &options);
    }
    let done =
        publish_with_progress(&db, &args.table, &args.url, &options, &Meter::new("Publishing"))?;
    Ok(Report::new(json!(done))
        .with(json!({ "rows": done.counts.total() }))
        .lines(lines(&done, &options))
        .notices(&done.notices))
}

fn lines(done: &Published, options: &PublishOptions) -> Vec<Line> {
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
    let head = match options.dry_run {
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

fn keep_following(db: &Database, args: &Args, options: &PublishOptions) -> Result<Report> {
    let (mut counts, mut files, mut state) = (Counts::default(), 0, None);
    follow(db, &args.table, &args.url, options, args.every, &*cancel_on_interrupt()?, |event| {
        let said = match event {
            Event::Published(done) => {
                (counts, files) = (counts + done.counts, files + done.files.len());
                let is_news =
                    state.replace(done.to).is_none() || done.files.len() + done.removed > 0;
                let notices =
                    done.notices.iter().map(|it| Line::styled(YELLOW, "note: ").then(it.clone()));
                lines(done, options).into_iter().chain(notices).filter(|_| is_news).collect()
            }
            Event::Retrying(error, wait) => vec![retrying(error, wait)],
        };
        said.into_iter().for_each(|line| say(db, line));
    })?;
    Ok(Report::new(json!(counts))
        .with(json!({ "rows": counts.total(), "to": state }))
        .line(format!("Stopped after {}", count(files, "file"))))
}
