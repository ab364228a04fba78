//! The interactive prompt.

use std::sync::atomic::Ordering;

use geostrata_model::{Error, ErrorKind, Result};
use geostrata_ops::queries::{Answer, Execute};
use geostrata_ops::reports::Written;
use geostrata_ops::{Connection, Spelling};
use geostrata_sql::{Reply, Script, is_complete};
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

/// Runs a text in a script, where a BEGIN may be ended by a later text.
fn run_here(script: &mut Script, text: &str, version: &str, limit: usize) -> Result<()> {
    let was_open = script.is_open();
    script.run(text, &mut |reply| {
        let report = match reply {
            Reply::Rows(answer) => {
                Report::default().lines(answer_lines(&Answer::of(answer, limit, Spelling::Plain)?))
            }
            Reply::Changed(rows) if was_open => {
                Report::default().line(counts_line(rows, "no rows"))
            }
            Reply::Committed(outcome) => write_report(&Written::whole(version, &outcome)),
            Reply::RolledBack => Report::default().line("Rolled back"),
            Reply::Changed(_) | Reply::Nothing => return Ok(()),
        };
        report.print(Form::Text);
        Ok(())
    })
}

/// Runs each text that is typed with the options of `request`. A server gets each by itself.
pub fn run(connection: &Connection, request: Execute) -> Result<Report> {
    let version = request.query.at.named().unwrap_or("default");
    let mut editor = DefaultEditor::new().map_err(unusable)?;
    let interrupted = INTERRUPTED.clone();
    // The first Ctrl-C stops the statement, and a second one the program.
    signal_hook::flag::register_conditional_default(SIGINT, interrupted.clone())
        .and_then(|_| signal_hook::flag::register(SIGINT, interrupted.clone()))
        .map_err(unusable)?;
    let mut script = request.script(connection)?;
    let is_open = |script: &Option<Script>| script.as_ref().is_some_and(Script::is_open);
    let mut text = String::new();
    Report::default().hint(HELP).print(Form::Text);
    loop {
        let open = if is_open(&script) { "*" } else { "" };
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
        let mut request = request.clone();
        request.query.query = std::mem::take(&mut text);
        let result = match &mut script {
            Some(script) => run_here(
                script,
                &request.query.query,
                version,
                request.query.limit.unwrap_or(usize::MAX),
            ),
            None => connection
                .run(request, &geostrata_load::Silent)
                .map(|done| _ = super::replies(done, Form::Text).print(Form::Text)),
        };
        interrupted.store(false, Ordering::Relaxed);
        if let Err(error) = result {
            Report::from(error).print(Form::Text);
        }
    }
    Ok(Report::default().notices(
        is_open(&script).then_some("there was no COMMIT, so nothing since BEGIN was kept"),
    ))
}
