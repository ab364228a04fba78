//! The descriptions of the routes under `/api/` that other modules serve.

use super::route::Route;
use super::schema::Schema::{All, Closed, Flag, List, Maybe, Moment, Named, Object, Text, Words};
use super::schema::{MAYBE_TEXT, Schema, TEXTS};

const ROLE: Schema = Words(&["reader", "editor", "admin"]);
const SESSION: Schema = Named(
    "Session",
    &Object(&[("name", Text), ("role", ROLE), ("anonymous", Flag), ("base_map", MAYBE_TEXT)]),
);
const ROW_LIMITS: Schema = List(&Closed(&[("column", Text), ("values", TEXTS)]));
const GRANTS: Schema =
    List(&Named("Grant", &Object(&[("table", Text), ("read_only?", Flag), ("rows?", ROW_LIMITS)])));
const USER: Schema = Named(
    "User",
    &Object(&[
        ("name", Text),
        ("role", ROLE),
        ("grants", Maybe(&GRANTS)),
        ("key", Text),
        ("created", Moment),
        ("revoked", Flag),
    ]),
);
const CREDENTIALS: Schema = All(&[USER, Object(&[("secret", Text)])]);

pub(super) const ACCOUNTS: &[Route] = &[
    Route::new("GET /api/session", "getSession", "Say who is calling").answers(SESSION),
    Route::new("POST /api/session", "signIn", "Sign a browser in, with a cookie")
        .public()
        .body(Closed(&[("key", Text), ("secret", Text)]))
        .answers(SESSION),
    Route::new("DELETE /api/session", "signOut", "End the cookie's or the request's token")
        .public()
        .answers_nothing(),
    Route::new("GET /api/users", "listUsers", "List the accounts, to an admin")
        .answers(Object(&[("users", List(&USER))])),
    Route::new("POST /api/users", "addUser", "Add an account, and give its secret once")
        .body(Closed(&[("name", Text), ("role", ROLE), ("grants?", GRANTS)]))
        .creates(CREDENTIALS),
    Route::new("GET /api/users/{name}", "getUser", "Show an account").answers(USER),
    Route::new("PATCH /api/users/{name}", "alterUser", "Change a role, or grants; null grants all")
        .body(Closed(&[("role?", ROLE), ("grants?", GRANTS)]))
        .answers(USER),
    Route::new("DELETE /api/users/{name}", "revokeUser", "Revoke an account").answers(USER),
    Route::new("POST /api/users/{name}/rotate", "rotateUser", "Replace a key and its secret")
        .answers(CREDENTIALS),
    Route::new("POST /api/users/{name}/link", "linkUser", "Make a link that signs in once")
        .answers(Object(&[("link", Text), ("expires", Moment)])),
];
