//! What a command has to say, and how that reaches the two output streams.

use std::io::{self, BufWriter, Write};

use geostrata_model::{Error, Wording};
use geostrata_ops::Failure;
use serde_json::{Map, Value as Json, json};

use crate::secrets::concealed;
use crate::text::{CYAN, Line, PLAIN, RED, YELLOW};

/// Who the output is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    Json,
}

/// The exit status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Done = 0,
    Failed = 1,
    Usage = 2,
    Conflicts = 3,
    RowsRejected = 4,
}

/// The result of a command, in both forms.
#[derive(Debug, Default)]
pub struct Report {
    /// Standard output, for people.
    pub lines: Vec<Line>,
    /// Standard output, with `--json`.
    pub json: Map<String, Json>,
    /// Standard error: errors, notices and hints.
    pub asides: Vec<Line>,
    pub status: Status,
}

impl Report {
    /// A report with the members of a JSON object.
    pub fn new(object: Json) -> Self {
        Self::default().with(object)
    }

    /// A report with the members of an operation's, whose notices go to standard error too.
    pub fn of(done: &impl serde::Serialize) -> Self {
        let report = Self::new(json!(done));
        let notices = report.json.get("notices").and_then(Json::as_array).into_iter().flatten();
        Self { asides: notices.filter_map(Json::as_str).map(note).collect(), ..report }
    }

    /// Adds the members of a JSON object.
    pub fn with(mut self, object: Json) -> Self {
        if let Json::Object(members) = object {
            self.json.extend(members);
        }
        self
    }

    pub fn line(self, line: impl Into<Line>) -> Self {
        self.lines([line.into()])
    }

    pub fn lines(mut self, lines: impl IntoIterator<Item = Line>) -> Self {
        self.lines.extend(lines);
        self
    }

    pub fn notices(mut self, notices: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for notice in notices {
            let notice = notice.as_ref();
            self.asides.push(note(notice));
            if let Json::Array(all) = self.json.entry("notices").or_insert_with(|| json!([])) {
                all.push(notice.into());
            }
        }
        self
    }

    pub fn hint(mut self, hint: impl AsRef<str>) -> Self {
        self.asides.push(Line::styled(CYAN, "hint: ").add(PLAIN, hint.as_ref()));
        self
    }

    pub fn status(self, status: Status) -> Self {
        Self { status, ..self }
    }

    /// Fails the command, keeping what it has said so far.
    pub fn failed(mut self, error: &Error) -> Self {
        self.asides
            .push(Line::styled(RED.bold(), "error: ").add(PLAIN, concealed(&error.to_string())));
        self.asides.extend(
            error.causes().map(|cause| Line::from(format!("  caused by: {}", concealed(&cause)))),
        );
        for other in error.others() {
            self.asides.push(
                Line::styled(RED.bold(), "error: ").add(PLAIN, concealed(&other.to_string())),
            );
        }
        let report = self.with(json!({ "error": error_json(error) })).status(Status::Failed);
        let mut hints = Vec::new();
        for hint in std::iter::once(error).chain(error.others()).filter_map(Error::hint) {
            hints.extend(Some(hint).filter(|hint| !hints.contains(hint)));
        }
        hints.into_iter().map(concealed).fold(report, Self::hint)
    }

    /// Returns the exit status.
    pub fn print(self, form: Form) -> u8 {
        let written = match form {
            Form::Text => write_lines(anstream::stdout().lock(), &self.lines),
            Form::Json => writeln!(io::stdout().lock(), "{}", Json::Object(self.json)),
        };
        // With standard error gone, there is nowhere left to complain.
        let _ = write_lines(anstream::stderr().lock(), &self.asides);
        match written {
            // A reader that stops early, such as `head`, has all that it wants.
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                let _ = writeln!(
                    io::stderr(),
                    "error: the command ran, but its output was lost: {cause}"
                );
                Status::Failed as u8
            }
            _ => self.status as u8,
        }
    }
}

fn note(notice: &str) -> Line {
    Line::styled(YELLOW, "note: ").add(PLAIN, notice)
}

fn write_lines(stream: impl Write, lines: &[Line]) -> io::Result<()> {
    let mut stream = BufWriter::new(stream);
    lines.iter().try_for_each(|line| writeln!(stream, "{line}"))?;
    stream.flush()
}

fn without_secrets(failure: Failure) -> Failure {
    Failure {
        message: concealed(&failure.message),
        hint: failure.hint.as_deref().map(concealed),
        file: failure.file.as_deref().map(concealed),
        others: failure.others.into_iter().map(without_secrets).collect(),
        ..failure
    }
}

pub fn error_json(error: &Error) -> Json {
    json!(without_secrets(Failure::of(error, Wording::CommandLine)))
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self::default().failed(&error)
    }
}

impl From<clap::Error> for Report {
    fn from(misuse: clap::Error) -> Self {
        let text = concealed(&misuse.to_string());
        let first = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let message = first.split_whitespace().collect::<Vec<_>>().join(" ");
        let error =
            json!({ "kind": "usage", "message": message, "hint": "add --help to see the options" });
        let asides = text.lines().map(Line::from).collect();
        Self { asides, ..Self::new(json!({ "error": error })).status(Status::Usage) }
    }
}
