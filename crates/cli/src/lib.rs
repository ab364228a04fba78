//! A versioned database for geographic and tabular data.
//!
//! A [`Database`] has named versions. A [`Draft`] of one becomes a state when it is committed, and
//! a [`Snapshot`] reads any state. Every call blocks, and large ones use every core.
//!
//! ```
//! use geostrata::sql::{Session, Sql};
//! use geostrata::{Database, Field, MergeOptions, NewTable, Scope, Type, Value};
//!
//! # let folder = tempfile::tempdir()?;
//! let db = Database::create(folder.path())?;
//! let mut draft = db.edit("default")?;
//! let fields = vec![Field::new("tag", Type::Text), Field::new("height", Type::Float64)];
//! draft.create_table(NewTable::natural("poles", fields, &["tag"]))?;
//! draft.insert("poles", &[("tag", "P1".into()), ("height", 9.0.into())])?;
//! draft.commit("Survey the first pole")?;
//!
//! db.create_version("repairs", "default", "")?;
//! let sql = Sql::new(Session::local(&db));
//! sql.clone().at("repairs").execute("UPDATE poles SET height = 12", "Replace it")?;
//! assert_eq!(db.snapshot("default")?.diff(&db.snapshot("repairs")?)?.counts().updated, 1);
//!
//! let posted = db.post("repairs", &Scope::All, MergeOptions::default())?;
//! assert!(posted.conflicts.is_empty());
//! assert_eq!(sql.query("SELECT height FROM poles")?.values()?, [[Value::Float(12.0)]]);
//! let before = db.snapshot("default@1")?.table("poles")?.get(&["P1".into()])?;
//! assert_eq!(before, Some(vec!["P1".into(), 9.0.into()]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Open a folder, or a PostgreSQL URL | [`Database::open`], [`Place`] |
//! | Read rows as Arrow batches | [`TableView::scan`], [`Rows`] |
//! | Change rows and tables | [`Database::edit`], [`Workspace`] |
//! | Compare and merge | [`Snapshot::diff`], [`Database::reconcile`], [`Database::post`] |
//! | Import, export and load files | [`files`] |
//! | Query | [`sql`] |
//! | Publish history, and read it back | [`publish`] |

mod args;
#[cfg(unix)]
mod bus_error;
pub mod cli;
mod commands;
mod context;
mod panics;
mod progress;
mod report;
mod running;
mod secrets;
mod show;
mod text;
mod waiting;

/// The version of Arrow that batches are in.
pub use arrow;
pub use geostrata_core::{
    Alteration, Attachment, Before, By, Conflict, ConflictFilter, ConflictKind, Counts, Database,
    Diff, Draft, Environment, Expect, Filter, Marker, MergeOptions, NewAttachment, NewTable,
    Operation, Outcome, Posting, Preview, Reference, Resolved, RowChange, RowEvent, Rule,
    SavedView, Scan, Schema, Scope, Side, Snapshot, State, System, TableDiff, TableView, Timeouts,
    Unposted, Version, VersionEdit, VersionStatus, Visibility, Waiter, Workspace, parse_moment,
};
pub use geostrata_model::rows::{MemoryRows, in_order};
pub use geostrata_model::{
    About, Case, Code, Column, Crs, Domain, Error, ErrorKind, Extent, Field, GeometryInfo, Hint,
    KeyKind, OnDelete, Relationship, Result, Rows, StateId, Table, Tracking, Type, Value, Wording,
    definition,
};
pub use geostrata_remote::Place;
pub use jiff::Timestamp;
pub use panics::hide_caught_panics;

/// Rows to and from files, and to and from the Arrow batches of other libraries.
pub mod files {
    pub use geostrata_formats::{ArrowLayer, Fate, Layer, arrow_array, arrow_field};
    pub use geostrata_load::{
        ApplyOptions, Base, CommitType, Constraints, DateOrder, Destination, DiffOptions,
        Differences, ExportOptions, Exported, Formulas, Framing, Guard, ImportOptions, Imported,
        LoadOptions, LoadReport, Loaded, Loss, PackageFormat, Progress, Silent, Since, WhichCopy,
        apply, differences, export, import, import_layers, load,
    };
}

/// Queries of any state, and statements that change a version.
pub mod sql {
    pub use geostrata_access::Session;
    pub use geostrata_sql::{
        Answer, Cancel, Executed, Expression, Limits, Reply, Sheet, Sql, ViewReader,
    };
}

/// A table's history as GeoParquet in a folder or bucket.
pub mod publish {
    pub use geostrata_publish::{
        EditMoment, ExtractOptions, Extracted, PublishOptions, Published, extract, moments, publish,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
