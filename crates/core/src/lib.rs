//! The versioned store of Geostrata. Every change to any table is a state in a version.
//!
//! ```
//! use geostrata_core::{Database, MergeOptions, NewTable, Scope};
//! use geostrata_model::{Field, Type, Value};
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
//! let mut draft = db.edit("repairs")?;
//! draft.update("poles", &["P1".into()], &[("height", 12.0.into())])?;
//! draft.commit("Replace the pole")?;
//! db.post("repairs", &Scope::All, MergeOptions::default())?;
//!
//! let height = |at| db.snapshot(at)?.table("poles")?.get(&["P1".into()]).map(|row| row.map(|row| row[1].clone()));
//! assert_eq!(height("default")?, Some(Value::Float(12.0)));
//! assert_eq!(height("default@1")?, Some(Value::Float(9.0)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod actor;
mod attachments;
pub mod backend;
mod batches;
mod bounds;
mod cascade;
mod commit;
mod constraints;
mod counter;
mod database;
mod definitions;
mod diff;
mod domains;
mod edit;
mod engine;
mod entries;
mod environment;
mod fill;
mod footprints;
mod global_ids;
mod history;
mod identity;
mod key;
mod key_list;
mod limits;
mod line;
mod link;
mod lock;
mod maintain;
mod markers;
mod merge;
mod message;
mod mutex;
mod named;
mod object_ids;
pub mod packed;
mod page;
mod parallel;
mod post;
mod preview;
mod receipts;
mod reconcile;
mod reference;
mod references;
mod resolve;
mod revival;
mod row_history;
mod row_states;
mod rules;
mod saved_view;
mod scan;
mod schema;
mod shapes;
mod sight;
mod snapshot;
mod sort;
mod spatial_index;
mod stage;
mod store;
mod table_numbers;
mod versions;
mod view;
mod visibility;
mod wider_key;
mod window;
mod writes;

#[cfg(fuzzing)]
pub use crate::store::segment::trials;
pub use actor::Actor;
pub use attachments::{Attachment, LARGEST_ATTACHMENT, NewAttachment};
pub use batches::{BatchStatus, Coverage, OpenBatch};
pub use bounds::Bounds;
pub use commit::Outcome;
pub use constraints::{Finding, Findings};
pub use database::Database;
pub use diff::{
    Affected, Before, Comparison, CopyChanges, Counts, Diff, DiffRows, Likeness, OPERATION_COLUMN,
    Operation, RowChange, TableDiff,
};
pub use domains::compared_as;
pub use edit::{
    Action, Alteration, Applied, Cells, Delivered, Draft, Edited, Expect, NewTable, OnExisting,
    OnNew, Replaced, RowEdit, Rule, Scope, Which, Workspace,
};
pub use engine::{Compiled, Engine, LinkedEngine, Usage};
pub use entries::{CatalogEntry, Entries};
pub use environment::{Environment, Step, System};
pub use footprints::Footprints;
pub use geostrata_model::definition::SavedView;
pub use identity::{RowId, RowIds};
pub use key::{key_text, parse_key};
pub use lock::{Timeouts, Waiter};
pub use maintain::{
    Backup, Checked, Compressed, Follower, FollowerKind, Health, Held, HeldRows, Holder, Pruned,
    Storage, Stored, TableStorage,
};
pub use markers::no_marker;
pub use merge::{By, Conflict, ConflictKind, Decision, MergeOptions, Side};
pub use object_ids::ObjectIds;
pub use page::{Page, Pages, Start};
pub use parallel::map as map_in_parallel;
pub use post::{Posting, Review};
pub use preview::{Digest, Preview};
pub use receipts::Receipt;
pub use reference::{Reference, check_name, parse_moment};
pub use resolve::{ConflictFilter, Resolved, conflicts_seen};
pub use row_history::{RowEvent, RowHistory};
pub use row_states::{Period, RowStateFilter, RowStates, rows_per_part};
pub use rules::{Examined, Reads, RuleEngine, Size, Violation, violation_id};
pub use scan::{Filter, Scan};
pub use schema::{Schema, SchemaChange};
pub use sight::{Condition, OneOf, Seen, Sight};
pub use snapshot::Snapshot;
pub use spatial_index::{RTree, Slot, SlotReader, SpatialIndex, Subtree};
pub use store::catalog::{
    Batch, BatchFile, BatchId, BatchOutcome, Keeps, Marker, Pin, Renumbering, State, StateKind,
    TableCounts, Version, VersionId, Visibility, no_version,
};
pub use versions::{Deletion, Unposted, VersionEdit, VersionStatus};
pub use view::{BATCH_COLUMN, TableView};
pub use window::{Deleted, KeyChange, Window};
