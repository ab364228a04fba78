//! Conflicts, and the choices that settle them.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use geostrata_model::{Column, Constraint, Table, TableId, Value};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::MergeOptions;
use super::moved::Fates;
use crate::Renumbering;

/// One of the three states that a merge looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    /// What both started from.
    Ancestor,
    /// The version being reconciled, or the file being imported.
    Edit,
    /// What the edit is merged with: the parent.
    Target,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["ancestor", "edit", "target"][*self as usize])
    }
}

/// How two changes clash. Where two are named, the edit's comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ConflictKind {
    /// Both changed the row, differently.
    UpdateUpdate,
    /// The edit changed a row that the target deleted.
    UpdateDelete,
    /// The edit deleted a row that the target changed.
    DeleteUpdate,
    /// Both added the key, with different values.
    InsertInsert,
    /// Their changes to a table's definition cannot both hold.
    Schema,
    /// Each is valid alone, but together they break a constraint.
    Constraint,
}

impl ConflictKind {
    /// The name of each kind, in their order.
    pub const NAMES: [&str; 6] = [
        "update-update",
        "update-delete",
        "delete-update",
        "insert-insert",
        "schema",
        "constraint",
    ];
}

impl fmt::Display for ConflictKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize])
    }
}

/// Identifies a decision by all that it was made about, so that it lapses when any of that changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Default)]
pub(crate) struct Choice(pub [u8; 16]);

/// One thing to decide about a conflict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// The column whose cell it decides; none when it decides the conflict as a whole.
    pub column: Option<String>,
    /// The side that was kept, once that has been said.
    pub kept: Option<Side>,
    #[serde(skip)]
    pub(crate) choice: Choice,
}

/// Two changes that cannot both be kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    /// How they clash.
    pub kind: ConflictKind,
    /// The table. Rows hold a value for each of its columns.
    pub table: Arc<Table>,
    /// The row's key; none for a schema conflict.
    pub key: Option<Vec<Value>>,
    /// The columns that clash.
    pub columns: Vec<String>,
    /// What happened, in words.
    pub detail: String,
    /// The tables whose rows come back if the deleted row is kept, because the same cascading
    /// delete took them. Each comes with the number of those rows.
    pub cascaded: Vec<(String, usize)>,
    /// The row that both started from.
    pub ancestor: Option<Vec<Value>>,
    /// The edit's row.
    pub edit: Option<Vec<Value>>,
    /// The target's row.
    pub target: Option<Vec<Value>>,
    /// What there is to decide.
    pub decisions: Vec<Decision>,
}

impl Conflict {
    /// An open conflict about a whole row, still without its columns and detail.
    pub(crate) fn open(
        kind: ConflictKind,
        table: &Arc<Table>,
        rows: [Option<Vec<Value>>; 3],
    ) -> Self {
        let judge = Judge::default();
        let (conflict, about) = judge.row_conflict(kind, table, rows);
        Self { decisions: vec![judge.decide(about.choice(), None)], ..conflict }
    }

    /// Whether something is still to be decided.
    pub fn is_open(&self) -> bool {
        self.decisions.iter().any(|decision| decision.kept.is_none())
    }
}

/// Gathers what a choice is made about.
#[derive(Clone, Default)]
pub(super) struct Fingerprint(Vec<u8>);

impl Fingerprint {
    pub fn with(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend((bytes.as_ref().len() as u64).to_le_bytes());
        self.0.extend(bytes.as_ref());
        self
    }

    pub fn with_json(self, value: &impl Serialize) -> Self {
        self.with(serde_json::to_vec(value).unwrap_or_default())
    }

    /// Null cells are left out, so that adding a column changes no fingerprint.
    pub fn with_row(self, table: &Table, row: Option<&Vec<Value>>) -> Self {
        let cells = table
            .columns
            .iter()
            .zip(row.into_iter().flatten())
            .filter(|(_, value)| **value != Value::Null);
        let all = cells.fold(self, |all, (column, value)| match value {
            Value::Binary(bytes) | Value::Geometry(bytes) => {
                all.with(column.id.0.to_le_bytes()).with(bytes)
            }
            other => all.with(column.id.0.to_le_bytes()).with(other.to_string()),
        });
        all.with([u8::from(row.is_some())])
    }

    pub fn choice(&self) -> Choice {
        Choice(XxHash3_128::oneshot(&self.0).to_le_bytes())
    }
}

impl Choice {
    /// The choice about one cell of the row that this one is about.
    pub(super) fn of_cell(self, column: &Column) -> Self {
        Fingerprint::default().with(self.0).with(column.id.0.to_le_bytes()).choice()
    }
}

/// Says how conflicts are settled.
#[derive(Default)]
pub(super) struct Judge {
    pub options: MergeOptions,
    pub resolutions: HashMap<Choice, Side>,
    /// The keys that this merge gives out, by the new key.
    pub renumbered: HashMap<(TableId, i64), Renumbering>,
    /// The surrogate keys of rows that both sides have brought back.
    pub revived: HashSet<(TableId, i64)>,
    /// The surrogate keys that a side has deleted and then given to what may be another row.
    pub reused: HashMap<(TableId, i64), Side>,
    /// The rows that a side has moved or replaced.
    pub fates: Fates,
}

impl Judge {
    pub fn decide(&self, choice: Choice, column: Option<&Column>) -> Decision {
        let kept = self.resolutions.get(&choice).copied().or(self.options.favor);
        Decision { column: column.map(|column| column.name.clone()), kept, choice }
    }

    /// Whether any of a conflict was decided by the favored side, for want of a resolution.
    pub fn has_favored(&self, conflict: &Conflict) -> bool {
        let is_unresolved = |it: &Decision| !self.resolutions.contains_key(&it.choice);
        self.options.favor.is_some() && conflict.decisions.iter().any(is_unresolved)
    }

    /// Puts back the keys that the edit knows its rows by. New ones are not settled until a merge
    /// commits, so neither users nor fingerprints should see them.
    pub fn as_edited(&self, table: &Table, row: &mut [Value]) {
        if self.renumbered.is_empty() {
            return;
        }
        let references = table.constraints.iter().filter_map(|constraint| match constraint {
            Constraint::References { columns, table, to, .. } if to.is_empty() => {
                Some((columns[0], *table))
            }
            _ => None,
        });
        for (id, owner) in references.chain([(table.key[0], table.id)]) {
            for (_, value) in
                table.columns.iter().zip(&mut *row).filter(|(column, _)| column.answers_to(id))
            {
                if let Value::Integer(key) = value {
                    *key = self.renumbered.get(&(owner, *key)).map_or(*key, |moved| moved.old);
                }
            }
        }
    }

    /// A conflict about a row, with nothing to decide yet, and the choice about it as a whole.
    pub fn row_conflict(
        &self,
        kind: ConflictKind,
        table: &Arc<Table>,
        mut rows: [Option<Vec<Value>>; 3],
    ) -> (Conflict, Fingerprint) {
        rows.iter_mut().flatten().for_each(|row| self.as_edited(table, row));
        let key = rows.iter().flatten().next().map(|row| table.key_of(row));
        let [ancestor, edit, target] = rows;
        let about = Fingerprint::default()
            .with(table.id.0.to_le_bytes())
            .with_row(table, edit.as_ref())
            .with_row(table, target.as_ref());
        let (columns, detail, cascaded, decisions) = Default::default();
        (
            Conflict {
                kind,
                table: table.clone(),
                key,
                columns,
                detail,
                cascaded,
                ancestor,
                edit,
                target,
                decisions,
            },
            about,
        )
    }
}
