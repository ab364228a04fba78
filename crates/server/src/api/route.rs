//! A route: what it takes, what it answers, and what does the work.

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::routing::{MethodFilter, MethodRouter, on};

use super::request::Request;
use super::schema::Schema;
use crate::{App, Call, Problem, Reply, Visit};

pub(crate) const JSON: &str = "application/json";
pub(crate) const OCTETS: &str = "application/octet-stream";

/// A query parameter.
#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    /// A name that ends in a dot stands for all names that start with it.
    pub name: &'static str,
    pub schema: Schema,
    pub meaning: &'static str,
    pub is_required: bool,
}

impl Parameter {
    pub const fn new(name: &'static str, schema: Schema, meaning: &'static str) -> Self {
        Self { name, schema, meaning, is_required: false }
    }

    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn is_prefix(&self) -> bool {
        self.name.ends_with('.')
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// A function that may block, for a request whose body has been read.
    Blocking(fn(&Request) -> Reply),
    /// A handler that reads or writes a stream. It has to [check](Route::check) the query itself.
    Streaming(fn(&'static Route) -> MethodRouter<App>),
    /// Another module serves it, and it is only described here.
    Elsewhere,
}

#[derive(Clone, Copy)]
pub(crate) struct Route {
    /// As `GET /path`.
    pub line: &'static str,
    /// What generated clients call it.
    pub id: &'static str,
    pub summary: &'static str,
    pub query: &'static [Parameter],
    /// The media type and form of the request's body.
    pub body: Option<(&'static str, Schema)>,
    pub status: u16,
    /// The form of the answer, as JSON or else as each of `media`.
    pub answer: Schema,
    pub media: &'static [&'static str],
    pub needs_credentials: bool,
    pub work: Work,
}

pub(crate) fn router(routes: impl IntoIterator<Item = &'static Route>) -> Router<App> {
    routes.into_iter().fold(Router::new(), |router, route| route.add_to(router))
}

impl Route {
    pub const fn new(line: &'static str, id: &'static str, summary: &'static str) -> Self {
        Self {
            line,
            id,
            summary,
            query: &[],
            body: None,
            status: 200,
            answer: Schema::Any,
            media: &[JSON],
            needs_credentials: true,
            work: Work::Elsewhere,
        }
    }

    pub const fn query(self, query: &'static [Parameter]) -> Self {
        Self { query, ..self }
    }

    pub const fn body(self, schema: Schema) -> Self {
        Self { body: Some((JSON, schema)), ..self }
    }

    pub const fn upload(self) -> Self {
        Self { body: Some((OCTETS, Schema::Bytes)), ..self }
    }

    pub const fn answers(self, answer: Schema) -> Self {
        Self { answer, ..self }
    }

    pub const fn creates(self, answer: Schema) -> Self {
        Self { answer, status: 201, ..self }
    }

    pub const fn answers_nothing(self) -> Self {
        Self { status: 204, media: &[], ..self }
    }

    pub const fn sends(self, media: &'static [&'static str]) -> Self {
        Self { media, ..self }
    }

    pub const fn public(self) -> Self {
        Self { needs_credentials: false, ..self }
    }

    pub const fn by(self, work: fn(&Request) -> Reply) -> Self {
        Self { work: Work::Blocking(work), ..self }
    }

    pub const fn streamed(self, handler: fn(&'static Route) -> MethodRouter<App>) -> Self {
        Self { work: Work::Streaming(handler), ..self }
    }

    pub fn method_and_path(&self) -> (&'static str, &'static str) {
        self.line.split_once(' ').expect("a route has a method and a path")
    }

    /// Refuses a query that is not as described, since a misspelt filter would give every row.
    pub fn check(&self, visit: &Visit) -> Result<(), Problem> {
        for (index, (name, value)) in visit.query.iter().enumerate() {
            let is_it = |known: &&Parameter| match known.is_prefix() {
                true => name.starts_with(known.name),
                false => name == known.name,
            };
            let Some(known) = self.query.iter().find(is_it) else {
                let names: Vec<&str> = self.query.iter().map(|known| known.name).collect();
                let hint = (!names.is_empty()).then(|| format!("it takes {}", names.join(", ")));
                return Err(
                    Problem::bad(format!("there is no parameter {name:?}")).with("hint", hint)
                );
            };
            let is_list = matches!(known.schema, Schema::List(_));
            if !is_list && visit.query[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(Problem::bad(format!("the parameter {name} is given twice")));
            }
            let wanted = match known.schema {
                Schema::Words(words) if !words.contains(&value.as_str()) => words.join(", "),
                Schema::Flag if value.parse::<bool>().is_err() => "true, false".to_owned(),
                _ => continue,
            };
            let problem = Problem::bad(format!("{value:?} is not a valid value for {name}"));
            return Err(problem.with("hint", format!("give one of {wanted}")));
        }
        match self.query.iter().find(|known| known.is_required && visit.text(known.name).is_none())
        {
            Some(missing) => Err(Problem::bad(format!("the parameter {} is needed", missing.name))),
            None => Ok(()),
        }
    }

    fn add_to(&'static self, router: Router<App>) -> Router<App> {
        let (method, path) = self.method_and_path();
        let work = match self.work {
            Work::Blocking(work) => work,
            Work::Streaming(handler) => return router.route(path, handler(self)),
            Work::Elsewhere => return router,
        };
        let handler = move |call: Call,
                            names: Result<Path<Vec<String>>, PathRejection>,
                            body: Result<Bytes, BytesRejection>| async move {
            self.check(&call)?;
            let Path(mut names) = names.map_err(|refusal| Problem::bad(refusal.body_text()))?;
            let body =
                body.map_err(|refusal| Problem::new(refusal.status(), refusal.body_text()))?;
            let name = names.pop().unwrap_or_default();
            call.run(move |call| work(&Request { call: call.clone(), name, body })).await
        };
        let method = method.parse::<axum::http::Method>().ok();
        let method = method.and_then(|method| MethodFilter::try_from(method).ok());
        router.route(path, on(method.expect("a route has a standard method"), handler))
    }
}
