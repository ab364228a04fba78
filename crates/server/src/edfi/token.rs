//! OAuth 2 client credentials.

use std::collections::HashMap;

use axum::Json;
use axum::body::Bytes;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use jiff::SignedDuration;
use serde_json::json;

use crate::accounts::basic;
use crate::{Problem, Reply, Visit};

/// Some clients renew only every 28 minutes, whatever they are told.
const LIFE: SignedDuration = SignedDuration::from_hours(1);

pub(super) async fn issue(visit: Visit, body: Bytes) -> Reply {
    let refusal =
        |status, code: &str, detail: &str| Problem::new(status, detail).with("error", code);
    let bad = |code, detail| refusal(StatusCode::BAD_REQUEST, code, detail);
    let mut form: HashMap<String, Option<String>> = match body.trim_ascii_start().first() {
        Some(b'{') => serde_json::from_slice(&body)
            .map_err(|_| bad("invalid_request", "the body is not a JSON object of strings"))?,
        _ => form_urlencoded::parse(&body).map(|(k, v)| (k.into(), Some(v.into()))).collect(),
    };
    let mut field = |name: &str| form.remove(name).flatten();
    if field("grant_type").as_deref() != Some("client_credentials") {
        return Err(bad("unsupported_grant_type", "grant_type has to be client_credentials"));
    }
    let wrong =
        || refusal(StatusCode::UNAUTHORIZED, "invalid_client", "the key or the secret is wrong");
    let given = visit.header(header::AUTHORIZATION).and_then(basic);
    let (key, secret) =
        given.or_else(|| field("client_id").zip(field("client_secret"))).ok_or_else(wrong)?;
    let app = visit.app.clone();
    let issued = visit.app.turns.sign_in(move || Ok(app.gate.issue(&key, &secret, LIFE)?)).await?;
    let token = issued.ok_or_else(wrong)?.token;
    let (token, life) = (token.reveal(), LIFE.as_secs());
    let mut answer = json!({ "access_token": token, "expires_in": life, "token_type": "bearer" });
    if let Some(scope) = field("scope") {
        answer["scope"] = json!(scope);
    }
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(answer)).into_response())
}
