//! `strata inbox`

use std::path::PathBuf;
use std::time::Duration;

use geostrata_core::Database;
use geostrata_inbox::{
    Config, Event, Inbox, Standing, Undelivered, Verdict, outbox, parse_duration,
};
use geostrata_load::CommitType;
use geostrata_model::Result;
use geostrata_ops::values::parsed;
use serde_json::json;

use crate::context::Context;
use crate::report::Report;
use crate::running::{cancel_on_interrupt, say};
use crate::text::{Line, PLAIN, RED, YELLOW, age, columns, count};

/// Watch a folder, load each package that arrives, and send notices
#[derive(clap::Args, Debug)]
pub struct Args {
    /// A configuration file, or just the folder to watch
    #[arg(value_name = "CONFIG|FOLDER", required_unless_present = "outbox")]
    inbox: Option<PathBuf>,
    /// Load what is there, send what is due, and stop
    #[arg(long, group = "mode")]
    once: bool,
    /// The version to load into [default: default]
    #[arg(long, value_name = "V")]
    version: Option<String>,
    /// The packages' format [default: the one that each one's name or files match]
    #[arg(long, value_name = "F")]
    format: Option<String>,
    /// How rows meet those that exist [default: the format's, else the database's]
    #[arg(long, value_name = "TYPE", value_parser = parsed::<CommitType>)]
    commit_type: Option<CommitType>,
    /// The facility [default: the one in each package's name, else the format's]
    #[arg(long, value_name = "CODE")]
    facility: Option<String>,
    /// The table for plain files [default: the one of each file's name]
    #[arg(long, value_name = "T")]
    table: Option<String>,
    /// How long a package must stay unchanged before it is loaded [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    settle: Option<Duration>,
    /// List the database's undelivered notices instead
    #[arg(long, group = "mode")]
    outbox: bool,
    /// Make the inbox's undelivered notices due now, even those given up
    #[arg(long, group = "mode")]
    resend: bool,
    /// Delete the inbox's notices that were given up
    #[arg(long, group = "mode")]
    discard: bool,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    let Some(path) = args.inbox.filter(|_| !args.outbox) else { return list_outbox(&db) };
    let mut config = Config::of(&path)?;
    config.version = args.version.or(config.version);
    config.format = args.format.or(config.format);
    config.commit_type = args.commit_type.or(config.commit_type);
    config.facility = args.facility.or(config.facility);
    config.table = args.table.or(config.table);
    config.settle = args.settle.unwrap_or(config.settle);
    let inbox = Inbox::open(&db, config, cancel_on_interrupt()?)?;
    if args.resend {
        let due = inbox.undelivered(Undelivered::Resend)?;
        let line = format!("Made {} due for the inbox's next round", count(due, "notice"));
        return Ok(Report::new(json!({ "due": due })).line(line));
    }
    if args.discard {
        let gone = inbox.undelivered(Undelivered::Discard)?;
        let line = format!("Discarded {}", count(gone, "notice"));
        return Ok(Report::new(json!({ "discarded": gone })).line(line));
    }

    let (mut packages, mut sent, mut trouble) = (Vec::new(), 0, None);
    let mut tell = |event: Event| {
        log(&db, &event);
        match event {
            Event::Filed { verdict, notice, folder } => packages.push(json!({
                "package": notice.package,
                "outcome": verdict,
                "batch": notice.batch,
                "folder": folder.to_string_lossy(),
            })),
            Event::Tried { delivery, .. } => sent += u64::from(delivery.standing == Standing::Done),
            Event::Trouble(error) => trouble = Some(error).filter(|_| args.once),
            Event::Incomplete(_) => {}
        }
    };
    let waiting = if args.once {
        inbox.once(&mut tell).map(Some)
    } else {
        say(&db, format!("watching {}; Ctrl-C stops", inbox.folder().display()).into());
        inbox.watch(&mut tell);
        Ok(None)
    };
    let waiting = waiting.unwrap_or_else(|error| {
        trouble = Some(error);
        None
    });

    let [accepted, rejected, failed] = Verdict::ALL
        .map(|verdict| packages.iter().filter(|filed| filed["outcome"] == verdict.name()).count());
    let postings = outbox(&db)?;
    let deliveries = postings.iter().flat_map(|posting| &posting.deliveries);
    let undelivered = deliveries.filter(|delivery| delivery.standing != Standing::Done).count();
    let still = waiting.filter(|&n| n > 0).map(|n| format!(", {n} waiting")).unwrap_or_default();
    let mut report = Report::new(json!({
        "accepted": accepted, "rejected": rejected, "failed": failed, "waiting": waiting,
        "sent": sent, "undelivered": undelivered, "packages": packages,
    }))
    .line(format!(
        "{accepted} accepted, {rejected} rejected, {failed} failed{still}; {} sent",
        count(sent, "notice")
    ));
    if undelivered > 0 {
        let list = context.suggest("inbox --outbox");
        report = report.hint(format!("{list} lists {}", count(undelivered, "undelivered notice")));
    }
    Ok(trouble.iter().fold(report, Report::failed))
}

fn log(db: &Database, event: &Event) {
    let style = match event {
        Event::Filed { verdict: Verdict::Failed, .. } | Event::Trouble(_) => RED,
        Event::Filed { verdict: Verdict::Rejected, .. } => YELLOW,
        Event::Tried { delivery, .. } if delivery.standing != Standing::Done => YELLOW,
        _ => PLAIN,
    };
    say(db, Line::styled(style, event));
}

fn list_outbox(db: &Database) -> Result<Report> {
    let (mut rows, mut objects, now) = (Vec::new(), Vec::new(), db.now());
    for posting in outbox(db)? {
        let notice = &posting.notice;
        for delivery in posting.deliveries {
            let next = match delivery.standing {
                Standing::Done => continue,
                Standing::GivenUp => "given up".to_owned(),
                Standing::Pending if delivery.due <= now => "due".to_owned(),
                Standing::Pending => format!("in {}", age(now, delivery.due)),
            };
            let about = json!({
                "inbox": posting.inbox, "event": notice.event, "package": notice.package,
                "batch": notice.batch, "time": notice.time,
            });
            objects.push(Report::new(about).with(json!(delivery)).json);
            let cells = [
                notice.package.clone(),
                notice.event.name().to_owned(),
                delivery.to.to_string(),
                age(notice.time, now),
                delivery.failures.to_string(),
                next,
                delivery.error.unwrap_or_default(),
            ];
            rows.push(cells.map(Line::from).to_vec());
        }
    }
    let report = Report::new(json!({ "outbox": objects }));
    Ok(if rows.is_empty() {
        report.line("The outbox is empty")
    } else {
        report.lines(columns(&["PACKAGE", "NOTICE", "TO", "AGE", "TRIES", "NEXT", "ERROR"], rows))
    })
}
