//! Who is calling: credentials, and signing in.

mod sign_in;

use axum::http::{StatusCode, header};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geostrata_access::Session;

pub(crate) use self::sign_in::{ROUTES, routes};
use crate::{Problem, Visit};

fn unknown(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

fn wrong_secret() -> Problem {
    unknown("the key or the secret is wrong, or has been revoked")
}

/// The session of a request's credentials, or else of anonymous callers. Wrong ones are refused.
pub(crate) fn identify(visit: &Visit) -> Result<Option<Session>, Problem> {
    let (gate, anonymous) = (&visit.app.gate, &visit.app.anonymous);
    let Some(authorization) = visit.headers.get(header::AUTHORIZATION) else {
        let Some(token) = sign_in::cookie(visit) else { return Ok(anonymous.clone()) };
        return match gate.session(&token)? {
            // A browser keeps sending a stale cookie. It may still read what anyone may, but a
            // write would be recorded under another name than its user expects.
            None if anonymous.is_some() && visit.method.is_safe() => Ok(anonymous.clone()),
            None => Err(unknown("the sign-in has ended; sign in again")),
            session => Ok(session),
        };
    };
    let text = authorization.to_str().unwrap_or_default();
    let (scheme, value) = text.split_once(' ').unwrap_or((text, ""));
    let session = match scheme.to_ascii_lowercase().as_str() {
        "bearer" => gate
            .session(value.trim())?
            .ok_or_else(|| unknown("the token is unknown, expired or revoked")),
        "basic" => {
            let (key, secret) = basic(text).unwrap_or_default();
            gate.session_of(&key, &secret)?.ok_or_else(wrong_secret)
        }
        _ => Err(unknown("the Authorization header is neither Bearer nor Basic")),
    };
    session.map(Some)
}

/// The key and the secret in an `Authorization` header of that kind.
pub(crate) fn basic(authorization: &str) -> Option<(String, String)> {
    let (_, encoded) =
        authorization.split_once(' ').filter(|(how, _)| how.eq_ignore_ascii_case("basic"))?;
    let text = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    text.split_once(':').map(|(key, secret)| (key.to_owned(), secret.to_owned()))
}
