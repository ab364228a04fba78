//! `/api/users`: what `strata user` does, for admins.

use axum::extract::rejection::JsonRejection;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use geostrata_access::{Account, AccountEdit, Accounts, Grant, Role, RowLimit};
use geostrata_model::Result;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::{App, Call, Problem, Reply, sign_in_link};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/api/users", get(list).post(add))
        .route("/api/users/{name}", get(show).patch(alter).delete(revoke))
        .route("/api/users/{name}/rotate", post(rotate))
        .route("/api/users/{name}/link", post(link))
}

/// A call from an admin. Anyone else is refused before their body is read.
struct Admin(Call);

impl FromRequestParts<App> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let call = Call::from_request_parts(parts, app).await?;
        if call.session.is_anonymous() {
            return Err(Problem::stranger());
        }
        call.session.require(Role::Admin)?;
        Ok(Self(call))
    }
}

impl Admin {
    async fn answer(
        self,
        status: StatusCode,
        work: impl FnOnce(Accounts<'_>) -> Result<Value> + Send + 'static,
    ) -> Reply {
        let answer = move |call: &Call| {
            let answer = Json(work(Accounts(call.session.admin()?))?);
            Ok((status, [(header::CACHE_CONTROL, "no-store")], answer).into_response())
        };
        self.0.run(answer).await
    }
}

// A misspelt member is refused, since leaving it out would grant more.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewUser {
    name: String,
    role: Role,
    grants: Option<Vec<GivenGrant>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UserEdit {
    role: Option<Role>,
    #[serde(default, deserialize_with = "present")]
    grants: Option<Option<Vec<GivenGrant>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenGrant {
    table: String,
    #[serde(default)]
    read_only: bool,
    #[serde(default)]
    rows: Vec<GivenLimit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenLimit {
    column: String,
    values: Vec<String>,
}

/// Tells a member that is null from one that is missing.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

fn grants(given: Option<Vec<GivenGrant>>) -> Option<Vec<Grant>> {
    let grant = |given: GivenGrant| {
        let mut grant = Grant::new(&given.table);
        grant.read_only = given.read_only;
        grant.rows.extend(given.rows.into_iter().map(|it| RowLimit::new(&it.column, it.values)));
        grant
    };
    given.map(|all| all.into_iter().map(grant).collect())
}

type Given<T> = Result<Json<T>, JsonRejection>;

fn read<T>(given: Given<T>) -> Result<T, Problem> {
    given.map(|Json(value)| value).map_err(|refusal| match refusal {
        JsonRejection::JsonDataError(_) => Problem::bad(refusal.body_text()),
        _ => Problem::new(refusal.status(), refusal.body_text()),
    })
}

async fn list(admin: Admin) -> Reply {
    let all = |accounts: Accounts<'_>| {
        Ok(json!({ "users": Value::from_iter(accounts.list()?.iter().map(Account::describe)) }))
    };
    admin.answer(StatusCode::OK, all).await
}

async fn add(admin: Admin, given: Given<NewUser>) -> Reply {
    let NewUser { name, role, grants: given } = read(given)?;
    let add =
        move |accounts: Accounts<'_>| Ok(accounts.add(&name, role, grants(given))?.describe());
    admin.answer(StatusCode::CREATED, add).await
}

async fn show(admin: Admin, Path(name): Path<String>) -> Reply {
    admin.answer(StatusCode::OK, move |accounts| Ok(accounts.get(&name)?.describe())).await
}

async fn alter(admin: Admin, Path(name): Path<String>, given: Given<UserEdit>) -> Reply {
    let given = read(given)?;
    let edit = AccountEdit { role: given.role, grants: given.grants.map(grants) };
    admin.answer(StatusCode::OK, move |accounts| Ok(accounts.alter(&name, edit)?.describe())).await
}

async fn revoke(admin: Admin, Path(name): Path<String>) -> Reply {
    admin.answer(StatusCode::OK, move |accounts| Ok(accounts.revoke(&name)?.describe())).await
}

async fn rotate(admin: Admin, Path(name): Path<String>) -> Reply {
    admin.answer(StatusCode::OK, move |accounts| Ok(accounts.rotate(&name)?.describe())).await
}

async fn link(admin: Admin, Path(name): Path<String>) -> Reply {
    let (app, root) = (admin.0.app.clone(), admin.0.root.clone());
    let link = move |_: Accounts<'_>| {
        let code = app.gate.sign_in_code(&name)?;
        Ok(json!({ "link": sign_in_link(&root, &code), "expires": code.expires }))
    };
    admin.answer(StatusCode::OK, link).await
}
