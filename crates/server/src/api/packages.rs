//! Uploading packages, and their batches.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use axum::body::Body;
use axum::routing::post;
use futures_util::StreamExt;
use geostrata_access::Session;
use geostrata_core::{Batch, BatchId, By, Database, Side};
use geostrata_load::json::{self, merged};
use geostrata_load::{
    CommitType, DateOrder, Framing, LoadOptions, LoadReport, Loaded, PackageFormat,
    RECORDED_FAULTS, Silent, encoding_named, load, preview,
};
use geostrata_model::{Crs, Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::download::temporary;
use super::merging::{BY, FAVOR, Favor, options};
use super::request::{ACCEPT_LOSS, LIMIT, OFFSET, Request, flag, list, loss, ok, outcome};
use super::route::{Parameter, Route};
use super::schema::Schema::{
    All, Closed, Count, Flag, List, Maybe, Moment, Named, Object, Text, Words,
};
use super::schema::{COUNTS, MAYBE_TEXT, OUTCOME, Schema, TABLE_COUNTS, TEXTS};
use crate::stop::StopOnDrop;
use crate::{Call, Problem, Reply};

/// How many check errors the answer to an upload lists.
const LISTED: usize = 10_000;
const LONGEST_NAME: usize = 200;

const TYPE: Schema = Named(
    "CommitType",
    &Words(&[
        "insert-only",
        "merge-only",
        "update-only",
        "replace-only",
        "insert-and-merge",
        "insert-and-update",
        "insert-and-replace",
        "format-specific",
    ]),
);

const NAME: Parameter =
    Parameter::new("name", Text, "The file's name, whose extension says what it is").required();
const VERSION: Parameter = Parameter::new("version", Text, "The version to change");
const FORMAT: Parameter =
    Parameter::new("format", Text, "The format, if it is not to be recognized");
const TABLE: Parameter = Parameter::new("table", Text, "The table for a plain file");
const FACILITY: Parameter = Parameter::new("facility", Text, "The facility's code");
const KEY: Parameter =
    Parameter::new("key", Text, "The key columns of a table that has to be created");
const CRS: Parameter = Parameter::new("crs", Text, "What a plain file's coordinates are in");
const XY: Parameter = Parameter::new("xy", Text, "The two columns that make a point, as X,Y");
const DATES: Parameter =
    Parameter::new("date_order", Words(&["dmy", "mdy"]), "How a date like 03/04/2020 is meant");
const ENCODING: Parameter =
    Parameter::new("encoding", Text, "The encoding of text files, if not UTF-8");
const HEADER_ROW: Parameter =
    Parameter::new("header_row", Count, "The line or row that names the columns");
const RANGE: Parameter =
    Parameter::new("range", Text, "The cells of a sheet that hold the table, such as A3:H90");
const FOOTER: Parameter = Parameter::new("footer", Count, "How many of the last rows are not data");
const FAVORED: Parameter = Parameter::new(
    "favor",
    FAVOR.1,
    "The side to keep where an export's edits conflict with later work",
);
const EXACT_KEYS: Parameter = Parameter::new(
    "exact_keys",
    Flag,
    "Keys that differ from stored ones only in case or spacing are other rows",
);
const COPY: Parameter = Parameter::new(
    "copy",
    Words(&["same", "other"]),
    "Whether an export that came back before is the same file, edited further, or another copy",
);
const MESSAGE: Parameter = Parameter::new("message", Text, "Why, for the log");
const COMMIT_TYPE: Parameter =
    Parameter::new("commit_type", TYPE, "How rows meet those that exist");
const DRY_RUN: Parameter =
    Parameter::new("dry_run", Flag, "Stop short of the commit, and leave no batch");

const FAULTS: Schema = List(&Named(
    "Fault",
    &Object(&[
        ("section", Text),
        ("file", Text),
        ("line", Maybe(&Count)),
        ("column", Text),
        ("value", Text),
        ("check", Text),
        ("message", Text),
    ]),
));
const SHARE: Schema = Object(&[
    ("commit_type", TYPE),
    ("rows", Count),
    ("unchanged", Count),
    ("skipped", Count),
    ("rejected", Count),
]);
const RECORD: Schema = Object(&[
    ("batch?", Count),
    ("outcome", Words(&["running", "committed", "rejected", "failed", "cancelled"])),
    ("status", Maybe(&Words(&["waiting", "posted", "turned-down", "reverted"]))),
    ("unchanged", Count),
    ("commit_type", Text),
    ("format", MAYBE_TEXT),
    ("facility", MAYBE_TEXT),
    ("version", Text),
    ("submitter", Text),
    ("arrival", MAYBE_TEXT),
    ("started", Moment),
    ("rows", Count),
    ("files", List(&Object(&[("name", Text), ("size", Count), ("sha256", Text)]))),
    ("reverted_by", List(&Count)),
    ("state?", Count),
    ("package", Text),
    ("skipped", Count),
    ("rejected", Count),
    ("tables", List(&All(&[TABLE_COUNTS, SHARE]))),
    ("error_count", Count),
    ("errors", FAULTS),
    ("rejected_rows", FAULTS),
    ("overwritten", List(&Object(&[("batch", Count), ("rows", Count)]))),
    ("loaded_before", List(&Count)),
    ("notices", TEXTS),
    ("failure", MAYBE_TEXT),
    ("hint", MAYBE_TEXT),
]);
const BATCH: Schema = Named("Batch", &All(&[COUNTS, RECORD]));
const FORMATS: Schema = List(&Object(&[
    ("name", Text),
    ("description", Text),
    ("added", Flag),
    ("commit_types", List(&TYPE)),
]));

pub(super) const ROUTES: &[Route] = &[
    Route::new("GET /api/formats", "listFormats", "List the package formats")
        .answers(Object(&[("commit_type", TYPE), ("formats", FORMATS)]))
        .by(formats),
    Route::new(
        "POST /api/packages/preview",
        "previewPackage",
        "Try a package under each commit type",
    )
    .query(&[
        NAME,
        VERSION,
        FORMAT,
        TABLE,
        FACILITY,
        KEY,
        CRS,
        XY,
        DATES,
        ENCODING,
        HEADER_ROW,
        RANGE,
        FOOTER,
        ACCEPT_LOSS,
        FAVORED,
        COPY,
        EXACT_KEYS,
        MESSAGE,
    ])
    .upload()
    .answers(Object(&[
        ("default", TYPE),
        ("previews", List(&All(&[BATCH, Object(&[("label", Text)])]))),
    ]))
    .streamed(|route| post(move |call, body| upload(route, call, body, previews))),
    Route::new("POST /api/packages", "loadPackage", "Check a package, and commit it as one batch")
        .query(&[
            NAME,
            VERSION,
            FORMAT,
            TABLE,
            FACILITY,
            KEY,
            CRS,
            XY,
            DATES,
            ENCODING,
            HEADER_ROW,
            RANGE,
            FOOTER,
            ACCEPT_LOSS,
            FAVORED,
            COPY,
            EXACT_KEYS,
            MESSAGE,
            COMMIT_TYPE,
            DRY_RUN,
        ])
        .upload()
        .answers(BATCH)
        .streamed(|route| post(move |call, body| upload(route, call, body, commit))),
    Route::new("GET /api/batches", "listBatches", "List the batches, newest first")
        .query(&[OFFSET, LIMIT])
        .answers(Object(&[("total", Count), ("batches", List(&BATCH))]))
        .by(batches),
    Route::new("GET /api/batches/{id}", "getBatch", "Show a batch with its errors")
        .answers(BATCH)
        .by(|request| {
            let batch = named_batch(request)?;
            ok(shown(&request.session, &batch, LoadReport::of(&batch))?)
        }),
    Route::new("POST /api/batches/{id}/revert", "revertBatch", "Undo a batch, as a new state")
        .body(Closed(&[("version?", Text), BY, FAVOR]))
        .answers(All(&[OUTCOME, Object(&[("batch", Count), ("left", Count)])]))
        .by(revert),
];

fn formats(request: &Request) -> Reply {
    let db = request.session.unlimited_reader()?;
    let describe = |(format, added): (PackageFormat, bool)| {
        let types = Json::from_iter(
            CommitType::ALL.into_iter().filter(|&ty| format.allows(ty)).map(String::from),
        );
        json!({ "name": format.name, "description": format.description, "added": added, "commit_types": types })
    };
    let formats = Json::from_iter(PackageFormat::all(db)?.into_iter().map(describe));
    ok(json!({ "commit_type": CommitType::database_default(db)?, "formats": formats }))
}

type Load = fn(&Session, &Database, &[PathBuf], &LoadOptions) -> Result<Json>;

async fn upload(route: &'static Route, call: Call, body: Body, work: Load) -> Reply {
    route.check(&call)?;
    let (name, options) = (file_name(&call)?.to_owned(), load_options(&call)?);
    let version = options.version.clone().unwrap_or_default();
    call.session.unlimited_editor(&version)?;
    let folder = tempfile::tempdir().map_err(temporary)?;
    let path = folder.path().join(name);
    receive(body, File::create(&path).map_err(temporary)?).await?;
    let _cancel = StopOnDrop(options.cancel.clone());
    call.run(move |call| {
        // An upload can take long enough for the version to have been protected.
        let (_folder, db) = (folder, call.session.unlimited_editor(&version)?);
        // While it waits it has no batch, which would hold a lock and end as failed.
        db.wait_until_writable(&version)?;
        ok(work(&call.session, db, &[path], &options)?)
    })
    .await
}

fn file_name(call: &Call) -> Result<&str, Problem> {
    let name = call.text(NAME.name).unwrap_or_default();
    let is_odd = |c: char| c.is_control() || matches!(c, '/' | '\\' | ':');
    if name.is_empty()
        || name.len() > LONGEST_NAME
        || name.starts_with('.')
        || name.contains(is_odd)
    {
        let problem = Problem::bad("name has to be a file's name, such as delivery.zip");
        return Err(
            problem.with("hint", format!("give at most {LONGEST_NAME} bytes, and no folder"))
        );
    }
    Ok(name)
}

fn load_options(call: &Call) -> Result<LoadOptions> {
    let text = |parameter: Parameter| call.text(parameter.name).map(str::to_owned);
    let xy = call.text(XY.name).map(|xy| {
        let (x, y) =
            xy.split_once(',').ok_or_else(|| Error::invalid("xy needs two columns, as X,Y"))?;
        Ok::<_, Error>((x.to_owned(), y.to_owned()))
    });
    let order = |order| if order == "dmy" { DateOrder::DayFirst } else { DateOrder::MonthFirst };
    Ok(LoadOptions {
        commit_type: call.text(COMMIT_TYPE.name).map(str::parse).transpose()?,
        table: text(TABLE),
        format: text(FORMAT),
        facility: text(FACILITY),
        version: text(VERSION).or_else(|| Some(call.reference.clone())),
        dry_run: flag(call, DRY_RUN.name),
        submitter: Some(call.session.name().to_owned()),
        key: list(call, KEY.name),
        crs: call.text(CRS.name).map(Crs::parse).transpose()?,
        xy: xy.transpose()?,
        date_order: call.text(DATES.name).map(order),
        framing: Framing {
            encoding: call.text(ENCODING.name).map(encoding_named).transpose()?,
            header_row: call.text(HEADER_ROW.name).and_then(|text| text.parse().ok()),
            range: call.text(RANGE.name).map(str::parse).transpose()?,
            footer: call.text(FOOTER.name).and_then(|text| text.parse().ok()),
        },
        loss: loss(call),
        favor: call
            .text(FAVORED.name)
            .map(|side| if side == "edit" { Side::Edit } else { Side::Target }),
        exact_keys: flag(call, EXACT_KEYS.name),
        copy: call.text(COPY.name).map(str::parse).transpose()?,
        message: text(MESSAGE),
        ..LoadOptions::default()
    })
}

/// Writes the body to a file as it arrives. The server's limits on bodies bound its size and time.
async fn receive(body: Body, mut file: File) -> Result<(), Problem> {
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Problem::bad("the upload was broken off"))?;
        tokio::task::block_in_place(|| file.write_all(&chunk)).map_err(temporary)?;
    }
    Ok(())
}

/// A batch, with no word of earlier ones that the account does not see.
fn shown(session: &Session, batch: &Batch, report: LoadReport) -> Result<Json> {
    let report = report.with_earlier_loads(|id| session.batch(id))?;
    Ok(json::batch(batch, &report.worded(geostrata_model::Wording::Http)))
}

/// How a load ended. What is wrong with the server, not with the package, is an error.
fn ended(session: &Session, loaded: Loaded, is_dry_run: bool) -> Result<Json> {
    let Loaded { batch, mut report, failure } = loaded;
    if let Some(error) = failure.filter(|error| {
        matches!(error.kind(), ErrorKind::Io | ErrorKind::Damaged | ErrorKind::Unavailable)
    }) {
        return Err(error);
    }
    report.errors.truncate(LISTED);
    let mut object = shown(session, &batch, report)?;
    if let Some(members) = object.as_object_mut().filter(|_| is_dry_run) {
        members.shift_remove("batch");
    }
    Ok(object)
}

fn commit(
    session: &Session,
    db: &Database,
    paths: &[PathBuf],
    options: &LoadOptions,
) -> Result<Json> {
    ended(session, load(db, paths, options, &Silent)?, options.dry_run)
}

fn previews(
    session: &Session,
    db: &Database,
    paths: &[PathBuf],
    options: &LoadOptions,
) -> Result<Json> {
    let all = preview(db, paths, options, &Silent)?;
    let (mut previews, mut lists) = (Vec::new(), Vec::new());
    for (label, mut loaded) in all.runs {
        let errors = &mut loaded.report.errors;
        errors.truncate(LISTED);
        if lists.contains(errors) {
            errors.truncate(RECORDED_FAULTS);
        } else {
            lists.push(errors.clone());
        }
        previews.push(merged(ended(session, loaded, true)?, json!({ "label": label })));
    }
    Ok(json!({ "default": all.default, "previews": previews }))
}

fn batches(request: &Request) -> Reply {
    let ((offset, limit), all) = (request.page()?, request.session.batches()?);
    let entry = |batch| shown(&request.session, batch, LoadReport::of(batch).without_faults());
    let page = all.iter().skip(offset).take(limit).map(entry).collect::<Result<Json>>()?;
    ok(json!({ "total": all.len(), "batches": page }))
}

fn named_batch(request: &Request) -> Result<Batch> {
    let id = request.name.parse::<i64>().ok().and_then(|id| u64::try_from(id).ok());
    let batch = id.map_or(Ok(None), |id| request.session.batch(BatchId(id)))?;
    batch.ok_or_else(|| Error::not_found(format!("there is no batch {}", request.name)))
}

fn revert(request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        version: Option<String>,
        by: Option<By>,
        favor: Option<Favor>,
    }
    let (Body { version, by, favor }, batch) = (request.json()?, named_batch(request)?);
    let options = options(by.or(Some(By::Object)), favor);
    let (version, done) = request.session.revert_batch(&batch, version.as_deref(), options)?;
    ok(merged(outcome(&version.name, &done), json!({ "batch": batch.id, "left": done.left })))
}
