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
#[derive(Default)]
pub struct Report {
    /// Standard output, for people.
    pub lines: Vec<Line>,
    /// Standard output, with `--json`.
    pub json: Map<String, Json>,
    /// Standard error: errors, notices and hints.
    pub asides: Vec<Line>,
    pub status: Status,
    /// The rest of a list that is too long to hold. It follows the lines, or in JSON the items of
    /// the member with this name.
    pub rest: Option<(&'static str, Pages)>,
}

/// Pages of a list, which are made as they are printed.
pub type Pages = Box<dyn Iterator<Item = Result<Page, Error>>>;

/// Some items of a list, in the form that is printed.
pub enum Page {
    Lines(Vec<Line>),
    Items(Vec<Json>),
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

    /// Has a list in the JSON member `name` go on with `items`, which become JSON only as they are
    /// printed. A tree of JSON values takes many times the memory of what it describes.
    pub fn listing<T: serde::Serialize + 'static>(self, name: &'static str, items: Vec<T>) -> Self {
        let pages = items.into_iter().map(|item| Ok(Page::Items(vec![json!(item)])));
        Self { rest: Some((name, Box::new(pages))), ..self }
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
    pub fn print(mut self, form: Form) -> u8 {
        let written = match form {
            Form::Text => self.write_text(),
            Form::Json => self.write_json(),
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

    /// The next page of the rest. If it cannot be had, the list ends and the command has failed.
    fn next_page(&mut self) -> Option<Page> {
        let page = self.rest.as_mut()?.1.next()?;
        page.inspect_err(|error| *self = std::mem::take(self).failed(error)).ok()
    }

    fn write_text(&mut self) -> io::Result<()> {
        write_lines(anstream::stdout().lock(), &self.lines)?;
        while let Some(Page::Lines(lines)) = self.next_page() {
            write_lines(anstream::stdout().lock(), &lines)?;
        }
        Ok(())
    }

    fn write_json(&mut self) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        let list = self.rest.as_ref().map(|(name, _)| *name);
        write!(out, "{{")?;
        // A page that fails adds a member.
        let mut index = 0;
        while let Some((name, value)) = self.json.iter_mut().nth(index) {
            write!(out, "{}{}:", if index == 0 { "" } else { "," }, json!(name))?;
            match value.take() {
                Json::Array(first) if list == Some(name) => self.write_list(&mut out, first)?,
                value => serde_json::to_writer(&mut out, &value)?,
            }
            index += 1;
        }
        writeln!(out, "}}")?;
        out.flush()
    }

    fn write_list(&mut self, out: &mut impl Write, first: Vec<Json>) -> io::Result<()> {
        let rest = std::iter::from_fn(|| match self.next_page()? {
            Page::Items(items) => Some(items),
            Page::Lines(_) => None,
        });
        write!(out, "[")?;
        for (index, item) in first.into_iter().chain(rest.flatten()).enumerate() {
            write!(out, "{}", if index == 0 { "" } else { "," })?;
            serde_json::to_writer(&mut *out, &item)?;
        }
        write!(out, "]")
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
