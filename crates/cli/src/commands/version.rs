//! `strata version`

use geostrata_core::Visibility;
use geostrata_model::Result;
use geostrata_ops::versions::{
    AlterVersion, CreateVersion, DeleteVersion, Divergence, ListVersions, ListedVersion,
};
use jiff::Timestamp;

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::{counts_cell, expect_hint, table_lines};
use crate::text::{FAINT, Line, PLAIN, RED, age, columns};

/// Create, list, change and delete versions
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    Create(CreateVersion),
    /// Draw the tree of versions, with changes ahead of and behind each parent
    #[command(after_help = "Changes are rows inserted (+), updated (~) and deleted (-).")]
    List(ListVersions),
    Alter(AlterVersion),
    Delete(DeleteVersion),
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    match args {
        Args::Create(request) => {
            let done = context.ask(request)?;
            let version = &done.version;
            let from = version.parent.as_deref().unwrap_or_default();
            let base = version.base.unwrap_or_default();
            Ok(Report::of(&done)
                .line(format!("Created version {} from {from} at state {base}", version.name)))
        }
        Args::List(request) => {
            let is_whole = request.visibility.is_none();
            let done = context.run("Comparing versions", request)?;
            Ok(Report::of(&done).lines(tree(&done.versions, is_whole, context.now())))
        }
        Args::Alter(request) => {
            let done = context.ask(request)?;
            Ok(Report::of(&done).line(format!("Altered version {}", done.version.name)))
        }
        Args::Delete(request) => {
            let done = context.ask(request)?;
            let name = &done.deleted_version;
            let moves = |verb| {
                done.moved_up
                    .iter()
                    .map(move |child| format!("  {child} {verb} up to its parent").into())
            };
            let report = Report::of(&done);
            Ok(match &done.seen {
                None => report.line(format!("Deleted version {name}")).lines(moves("moved")),
                Some(seen) => report
                    .line(format!("Dry run: it would delete version {name} of {}", done.owner))
                    .lines(table_lines(&done.tables))
                    .lines(moves("would move"))
                    .hint(expect_hint(seen)),
            })
        }
    }
}

fn tree(versions: &[ListedVersion], is_whole: bool, now: Timestamp) -> Vec<Line> {
    let rows = versions.iter().zip(branches(versions)).map(|(listed, branch)| {
        let version = &listed.version;
        let conflicts = listed.conflicts.unwrap_or(0);
        let standing = [
            changes_cell(listed.ahead.unwrap_or_default()),
            changes_cell(listed.behind.unwrap_or_default()),
            Line::styled(if conflicts > 0 { RED } else { PLAIN }, conflicts),
        ];
        let visibility = match version.visibility {
            Visibility::Public => "",
            Visibility::Protected => " (protected)",
            Visibility::Private => " (private)",
        };
        let mut row = vec![
            Line::styled(FAINT, if is_whole { &branch } else { "" }).add(PLAIN, &version.name),
            version.head.to_string().into(),
            age(version.created, now).into(),
            Line::from(version.owner.as_str()).add(FAINT, visibility),
        ];
        row.extend(if version.parent.is_some() { standing } else { Default::default() });
        row.push(version.description.as_str().into());
        row
    });
    let mut headings = vec!["VERSION", "STATE", "AGE", "OWNER", "AHEAD", "BEHIND", "CONFLICTS"];
    headings.extend(
        versions.iter().any(|it| !it.version.description.is_empty()).then_some("DESCRIPTION"),
    );
    columns(&headings, rows)
}

fn changes_cell(Divergence { counts, schema_changes }: Divergence) -> Line {
    match (counts.total(), schema_changes) {
        (_, 0) => counts_cell(counts),
        (0, _) => "schema".into(),
        _ => counts_cell(counts).then(" schema"),
    }
}

/// What is drawn before each name.
fn branches(tree: &[ListedVersion]) -> Vec<String> {
    // Going up from the last line: whether a later sibling hangs at each depth.
    let mut continues: Vec<bool> = Vec::new();
    let draw = |version: &ListedVersion| {
        continues.resize(version.depth, false);
        let Some((own, above)) = continues.split_last_mut() else { return String::new() };
        let stems = above.iter().map(|&on| if on { "│  " } else { "   " });
        stems.chain([if std::mem::replace(own, true) { "├─ " } else { "└─ " }]).collect()
    };
    let mut lines: Vec<String> = tree.iter().rev().map(draw).collect();
    lines.reverse();
    lines
}
