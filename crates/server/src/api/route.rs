//! A route: where it is, what it takes and answers, and how it is served.

use axum::routing::{MethodFilter, MethodRouter};
use geostrata_ops::{Operation, Verb};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::{App, Problem};

pub(crate) const JSON: &str = "application/json";
pub(crate) const OCTETS: &str = "application/octet-stream";

pub(crate) type Describe = fn(&mut SchemaGenerator) -> Schema;

#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// An operation, whose report is the answer.
    Plain(Verb),
    /// An operation that reads the body as the file which this member names.
    Upload(Verb, &'static str),
    /// An operation whose `out` is the answer.
    Download(Verb),
    /// A handler of its own.
    Own(fn(&'static Route) -> MethodRouter<App>),
    /// Another module serves it, and it is only described here.
    Elsewhere,
}

#[derive(Clone, Copy)]
pub(crate) struct Route {
    /// As `GET /path`.
    pub line: &'static str,
    /// What generated clients call it.
    pub id: &'static str,
    /// Its members, and in its description the route's summary.
    pub request: Describe,
    /// The member that the path's parameter gives, if that has another name.
    pub in_path: Option<&'static str>,
    pub status: u16,
    /// The form of the answer, if it is JSON.
    pub answer: Option<Describe>,
    pub media: &'static [&'static str],
    pub needs_credentials: bool,
    /// Whether anyone but an admin is refused before their request is read.
    pub is_for_admins: bool,
    /// Adds to a refusal.
    pub explain: fn(Problem) -> Problem,
    pub work: Work,
}

impl Route {
    /// The route of an operation.
    pub const fn of<O: Operation>(line: &'static str) -> Self {
        let verb = Verb::of::<O>();
        Self {
            work: Work::Plain(verb),
            ..Self::described::<O>(line, O::NAME).answers::<O::Report>()
        }
    }

    /// That of an operation whose input, named by `member`, is the body.
    pub const fn upload<O: Operation>(line: &'static str, member: &'static str) -> Self {
        Self { work: Work::Upload(Verb::of::<O>(), member), ..Self::of::<O>(line) }
    }

    /// That of an operation whose output is the answer.
    pub const fn download<O: Operation>(line: &'static str, id: &'static str) -> Self {
        Self {
            work: Work::Download(Verb::of::<O>()),
            ..Self::described::<O>(line, id).sends(&[OCTETS])
        }
    }

    /// One that is no operation.
    pub const fn described<Request: JsonSchema>(line: &'static str, id: &'static str) -> Self {
        Self {
            line,
            id,
            request: Request::json_schema,
            in_path: None,
            status: 200,
            answer: None,
            media: &[JSON],
            needs_credentials: true,
            is_for_admins: false,
            explain: std::convert::identity,
            work: Work::Elsewhere,
        }
    }

    pub const fn named(self, id: &'static str) -> Self {
        Self { id, ..self }
    }

    pub const fn path_gives(self, member: &'static str) -> Self {
        Self { in_path: Some(member), ..self }
    }

    pub const fn answers<Answer: JsonSchema>(self) -> Self {
        Self { answer: Some(SchemaGenerator::subschema_for::<Answer>), ..self }
    }

    pub const fn creates(self) -> Self {
        Self { status: 201, ..self }
    }

    pub const fn answers_nothing(self) -> Self {
        Self { status: 204, media: &[], ..self }
    }

    pub const fn sends(self, media: &'static [&'static str]) -> Self {
        Self { media, ..self }
    }

    pub const fn for_admins(self) -> Self {
        Self { is_for_admins: true, ..self }
    }

    pub const fn explained(self, explain: fn(Problem) -> Problem) -> Self {
        Self { explain, ..self }
    }

    pub const fn public(self) -> Self {
        Self { needs_credentials: false, ..self }
    }

    pub const fn served_by(self, handler: fn(&'static Route) -> MethodRouter<App>) -> Self {
        Self { work: Work::Own(handler), ..self }
    }

    pub fn method_and_path(&self) -> (&'static str, &'static str) {
        self.line.split_once(' ').expect("a route has a method and a path")
    }

    pub fn method(&self) -> MethodFilter {
        let method = self.method_and_path().0.parse::<axum::http::Method>().ok();
        method.and_then(|method| method.try_into().ok()).expect("a route has a standard method")
    }

    /// The name of the path's parameter, and the member that it gives.
    pub fn path_parameter(&self) -> Option<(&'static str, &'static str)> {
        let (name, _) = self.line.split_once('{')?.1.split_once('}')?;
        Some((name, self.in_path.unwrap_or(name)))
    }

    /// Whether its members come as a JSON object, rather than in the query.
    pub fn has_json_body(&self) -> bool {
        matches!(self.method_and_path().0, "POST" | "PATCH")
            && !matches!(self.work, Work::Upload(..))
    }
}
