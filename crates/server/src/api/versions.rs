//! Versions and markers.

use std::collections::HashMap;

use geostrata_access::Session;
use geostrata_core::{Unposted, Version, VersionEdit, VersionId, Visibility};
use geostrata_load::json::{self, merged};
use geostrata_model::Result;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::request::{Request, created, flag, ok};
use super::route::{Parameter, Route};
use super::schema::Schema::{
    All, Closed, Count, Flag, List, Maybe, Moment, Named, Object, Text, Words,
};
use super::schema::{COUNTS, MAYBE_TEXT, Schema, TEXTS};
use crate::Reply;

const STATUS: Parameter =
    Parameter::new("status", Flag, "False leaves out ahead, behind and conflicts, which take time");
const FORCE: Parameter =
    Parameter::new("force", Flag, "Give up the changes that it has not posted");

const VISIBILITY: Schema = Words(&["public", "protected", "private"]);
const VERSION: Schema = Named(
    "Version",
    &Object(&[
        ("name", Text),
        ("parent", MAYBE_TEXT),
        ("head", Count),
        ("base", Maybe(&Count)),
        ("created", Moment),
        ("owner", Text),
        ("description", Text),
        ("visibility", VISIBILITY),
    ]),
);
const CHANGES: Schema = All(&[COUNTS, Object(&[("schema_changes", Count)])]);
const STANDING: Schema = Object(&[
    ("depth", Count),
    ("ahead?", CHANGES),
    ("behind?", CHANGES),
    ("conflicts?", Count),
    ("may_edit", Flag),
    ("may_post", Flag),
    ("may_alter", Flag),
]);
const MARKER: Schema = Named(
    "Marker",
    &Object(&[("name", Text), ("state", Count), ("created", Moment), ("author", Text)]),
);

pub(super) const ROUTES: &[Route] = &[
    Route::new("GET /api/versions", "listVersions", "List the versions, each before its children")
        .query(&[STATUS])
        .answers(Object(&[("versions", List(&All(&[VERSION, STANDING])))]))
        .by(list),
    Route::new("POST /api/versions", "createVersion", "Create a version")
        .body(Closed(&[
            ("name", Text),
            ("from?", Text),
            ("description?", Text),
            ("visibility?", VISIBILITY),
        ]))
        .creates(Object(&[("version", VERSION)]))
        .by(create),
    Route::new("GET /api/versions/{name}", "getVersion", "Show a version")
        .answers(Object(&[("version", VERSION)]))
        .by(|request| ok(one(&request.session, &request.session.version(&request.name)?)?)),
    Route::new("PATCH /api/versions/{name}", "alterVersion", "Change a version that is yours")
        .body(Closed(&[
            ("name?", Text),
            ("description?", Text),
            ("owner?", Text),
            ("visibility?", VISIBILITY),
        ]))
        .answers(Object(&[("version", VERSION)]))
        .by(alter),
    Route::new("DELETE /api/versions/{name}", "deleteVersion", "Delete a version that is yours")
        .query(&[FORCE])
        .answers(Object(&[("deleted_version", Text), ("moved_up", TEXTS)]))
        .by(delete),
    Route::new("GET /api/markers", "listMarkers", "List the markers, oldest state first")
        .answers(Object(&[("markers", List(&MARKER))]))
        .by(|request| ok(json!({ "markers": request.session.markers()? }))),
    Route::new("POST /api/markers", "createMarker", "Name a state")
        .body(Closed(&[("name", Text), ("at?", Text)]))
        .creates(Object(&[("marker", MARKER)]))
        .by(mark),
    Route::new("DELETE /api/markers/{name}", "deleteMarker", "Delete a marker that is yours")
        .answers(Object(&[("marker", MARKER)]))
        .by(|request| ok(json!({ "marker": request.session.delete_marker(&request.name)? }))),
];

/// A version's parent; none for `default`.
pub(super) fn parent_of(session: &Session, version: &Version) -> Result<Option<Version>> {
    version.parent.map_or(Ok(None), |parent| session.version_by_id(parent))
}

fn one(session: &Session, version: &Version) -> Result<Json> {
    let parent = parent_of(session, version)?.map(|parent| parent.name);
    Ok(json!({ "version": json::version(version, parent.as_deref()) }))
}

fn list(request: &Request) -> Reply {
    let session = &request.session;
    let tree: Vec<(Version, usize, Json)> = if request.text(STATUS.name) == Some("false") {
        session
            .versions()?
            .into_iter()
            .map(|(version, depth)| (version, depth, json!({})))
            .collect()
    } else {
        let statuses = session.version_statuses()?;
        statuses.iter().map(|it| (it.version.clone(), it.depth, json::standing(it))).collect()
    };
    let by_id: HashMap<VersionId, &Version> = tree.iter().map(|(it, ..)| (it.id, it)).collect();
    let entry = |(version, depth, standing): &(Version, usize, Json)| {
        let parent = version.parent.and_then(|parent| by_id.get(&parent));
        let may_edit = session.may_write(version);
        let rights = json!({
            "depth": depth,
            "may_edit": may_edit,
            "may_post": may_edit && parent.is_some_and(|parent| session.may_write(parent)),
            "may_alter": session.may_alter(version),
        });
        let version = json::version(version, parent.map(|parent| parent.name.as_str()));
        merged(merged(version, standing.clone()), rights)
    };
    ok(json!({ "versions": Json::from_iter(tree.iter().map(entry)) }))
}

fn create(request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        name: String,
        from: Option<String>,
        description: Option<String>,
        visibility: Option<Visibility>,
    }
    let Body { name, from, description, visibility } = request.json()?;
    let (from, description) =
        (from.as_ref().unwrap_or(&request.reference), description.unwrap_or_default());
    let version = request.session.create_version(
        &name,
        from,
        &description,
        visibility.unwrap_or_default(),
    )?;
    created(one(&request.session, &version)?)
}

fn alter(request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        name: Option<String>,
        description: Option<String>,
        owner: Option<String>,
        visibility: Option<Visibility>,
    }
    let Body { name, description, owner, visibility } = request.json()?;
    let edit = VersionEdit { name, description, owner, visibility };
    ok(one(&request.session, &request.session.alter_version(&request.name, edit)?)?)
}

fn delete(request: &Request) -> Reply {
    let unposted = if flag(request, FORCE.name) { Unposted::Discard } else { Unposted::Refuse };
    let moved = request.session.delete_version(&request.name, unposted)?;
    let moved = Json::from_iter(moved.into_iter().map(|child| child.name));
    ok(json!({ "deleted_version": request.name, "moved_up": moved }))
}

fn mark(request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        name: String,
        at: Option<String>,
    }
    let Body { name, at } = request.json()?;
    let marker = request.session.create_marker(&name, at.as_ref().unwrap_or(&request.reference))?;
    created(json!({ "marker": marker }))
}
