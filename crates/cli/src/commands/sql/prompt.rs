//! The interactive prompt.

use std::sync::atomic::Ordering;

use geostrata_model::{Error, ErrorKind, Result};
use geostrata_sql::{Reply, Script, Sql, is_complete};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use signal_hook::consts::SIGINT;

use crate::report::{Form, Report};
use crate::running::INTERRUPTED;
use crate::show::answer::answer_lines;
use crate::show::outcome::{counts_line, write_report};

const HELP: &str = "End each statement with a semicolon. SHOW TABLES lists the tables, DESCRIBE \
                    shows one. Ctrl-C stops a query; Ctrl-D leaves.";

fn unusable(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::new(ErrorKind::Io, "cannot use the terminal").because(cause)
}

pub fn run(sql: Sql, version: &str, message: &str, limit: usize) -> Result<Report> {
    let mut editor = DefaultEditor::new().map_err(unusable)?;
    let interrupted = INTERRUPTED.clone();
    // The first Ctrl-C stops the statement, and a second one the program.
    signal_hook::flag::register_conditional_default(SIGINT, interrupted.clone())
        .and_then(|_| signal_hook::flag::register(SIGINT, interrupted.clone()))
        .map_err(unusable)?;
    let mut script = Script::new(sql.cancel_with(interrupted.clone().into()), message);
    let mut text = String::new();
    Report::default().hint(HELP).print(Form::Text);
    loop {
        let open = if script.is_open() { "*" } else { "" };
        let prompt = format!("{version}{open}{} ", if text.is_empty() { ">" } else { "…" });
        match editor.readline(&prompt) {
            Ok(line) if text.is_empty() => match line.trim().trim_end_matches(';') {
                "exit" | "quit" | "\\q" | ".quit" => break,
                "help" | "\\?" | ".help" => _ = Report::default().hint(HELP).print(Form::Text),
                _ => text = line,
            },
            Ok(line) => text = format!("{text}\n{line}"),
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => break,
            Err(cause) => return Err(unusable(cause)),
        }
        if text.is_empty() || !is_complete(&text) {
            continue;
        }
        editor.add_history_entry(&text).map_err(unusable)?;
        let was_open = script.is_open();
        let result = script.run(&std::mem::take(&mut text), &mut |reply| {
            let report = match reply {
                Reply::Rows(answer) => Report::default().lines(answer_lines(answer, limit)?),
                Reply::Changed(rows) if was_open => {
                    Report::default().line(counts_line(rows, "no rows"))
                }
                Reply::Committed(outcome) => write_report(version, &outcome),
                Reply::RolledBack => Report::default().line("Rolled back"),
                Reply::Changed(_) | Reply::Nothing => return Ok(()),
            };
            report.print(Form::Text);
            Ok(())
        });
        interrupted.store(false, Ordering::Relaxed);
        if let Err(error) = result {
            Report::from(error).print(Form::Text);
        }
    }
    Ok(Report::default().notices(
        script.is_open().then_some("there was no COMMIT, so nothing since BEGIN was kept"),
    ))
}
