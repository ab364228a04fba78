//! Bringing a replica up to date, and comparing it with the database.

use geostrata_core::{Counts, Database};
use geostrata_model::{Error, Extent, Result, StateId, hint};
use geostrata_sync::{
    Choices, Drift, Dropping, Foreign, Method, SyncOptions, Synced, Target, Verified, open_target,
    sync, verify,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::AcceptLoss;
use crate::values::{Names, Spelled, pair};
use crate::{Caller, Failure, FileName, Operation};

/// Bring a replica in PostGIS, a GeoPackage or SQLite up to date
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct SyncReplica {
    /// A postgresql:// URL, or a .gpkg or .sqlite file
    pub target: FileName,
    /// The version or other reference to follow [default: default; with --repair, as before]
    #[arg(long, value_name = "REF")]
    pub version: Option<String>,
    /// Only these tables
    #[arg(long, value_name = "T", num_args = 1..)]
    pub table: Option<Vec<String>>,
    /// Only these columns, and each table's key
    #[arg(long, value_name = "COLS")]
    pub columns: Option<Names>,
    /// Only rows that touch this extent, in the table's CRS
    #[arg(long, value_name = "X0,Y0,X1,Y1", allow_hyphen_values = true)]
    pub bbox: Option<Spelled<Extent>>,
    /// Only rows that meet this SQL condition, such as "height > 9"
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Put the tables named FROM.* in the schema TO; with nothing after =, strip the qualifier
    #[arg(long, value_name = "FROM=TO", value_parser = pair::<'='>)]
    pub qualifier: Option<Vec<(String, String)>>,
    /// Forget the tables, columns, extent, condition and qualifiers that were chosen before
    #[arg(long)]
    #[serde(default)]
    pub reset: bool,
    /// The PostgreSQL schema of the replica [default: the first on the search path]
    #[arg(long, value_name = "S")]
    pub schema: Option<String>,
    /// Replace tables in the target that no sync of this database created
    #[arg(long)]
    #[serde(default)]
    pub overwrite: bool,
    /// Drop the replica's tables that are no longer chosen
    #[arg(long)]
    #[serde(default)]
    pub force: bool,
    /// Compare every row, and send whatever makes the replica equal
    #[arg(long)]
    #[serde(default)]
    pub repair: bool,
    /// Once the replica is up to date, create this version at exactly its state
    #[arg(long, value_name = "NAME")]
    pub child_version: Option<String>,
    /// Values that do not fit.
    #[command(flatten)]
    #[serde(flatten)]
    pub loss: AcceptLoss,
}

/// What a sync did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaSynced {
    /// The rows that were sent, over all tables.
    #[serde(flatten)]
    pub counts: Counts,
    /// The replica, without any password.
    pub target: String,
    /// The version that it follows.
    pub version: String,
    /// The state that it was at, unless it is new.
    pub from: Option<StateId>,
    /// The state that it is at.
    pub to: StateId,
    /// The tables that changed.
    pub tables: Vec<ReplicaTable>,
    /// The version that was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child_version: Option<String>,
}

/// What a sync did to one table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaTable {
    /// The table.
    pub table: String,
    /// What happened to its definition, if anything did.
    pub definition: Option<String>,
    /// Its rows.
    #[serde(flatten)]
    pub counts: Counts,
}

impl SyncReplica {
    /// The replica and the options, for one sync or for following.
    pub fn prepare(self, db: &Database) -> Result<(Box<dyn Target>, SyncOptions)> {
        let target =
            open_target(db, self.target.on_this_machine().as_ref(), self.schema, self.loss.loss())?;
        let qualifier = |(from, to): (String, String)| {
            let [from, to] = [from, to].map(|name| name.trim_end_matches('.').to_owned());
            (from, Some(to).filter(|to| !to.is_empty()))
        };
        let options = SyncOptions {
            choices: Choices {
                reset: self.reset,
                version: self.version,
                tables: self.table,
                columns: self.columns.map(Into::into),
                extent: self.bbox.as_deref().copied(),
                condition: self.condition,
                qualifiers: self.qualifier.map(|all| all.into_iter().map(qualifier).collect()),
            },
            foreign: if self.overwrite { Foreign::Overwrite } else { Foreign::Refuse },
            dropping: if self.force { Dropping::Confirmed } else { Dropping::Refuse },
            method: if self.repair { Method::Compare } else { Method::Differences },
            child_version: self.child_version,
            expressions: Some(geostrata_sql::sight),
        };
        Ok((target, options))
    }
}

impl Operation for SyncReplica {
    type Report = ReplicaSynced;
    const NAME: &str = "sync";
    const LOCAL_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let db = caller.own_database()?;
        let (mut target, options) = self.prepare(db)?;
        let Synced { version, from, to, tables, child } =
            sync(db, &mut *target, &options, caller.progress)?;
        let tables = Vec::from_iter(tables.into_iter().map(|it| ReplicaTable {
            table: it.table,
            definition: it.definition.map(str::to_owned),
            counts: it.counts,
        }));
        Ok(ReplicaSynced {
            counts: tables.iter().map(|table| table.counts).sum(),
            target: target.name(),
            version,
            from,
            to,
            tables,
            child_version: child.map(|child| child.name),
        })
    }
}

/// Compare every row of a replica with the state that it is at
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct VerifyReplica {
    /// A postgresql:// URL, or a .gpkg or .sqlite file
    pub target: FileName,
    /// The version or other reference that it should be at
    pub version: Option<String>,
    /// The PostgreSQL schema of the replica
    pub schema: Option<String>,
    /// Values that do not fit.
    #[serde(flatten)]
    pub loss: AcceptLoss,
}

/// How a replica compares.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaVerified {
    /// Whether it equals its state.
    pub ok: bool,
    /// The version that it follows.
    pub version: String,
    /// The state that it is at.
    pub at: StateId,
    /// The version's newest state.
    pub head: Option<StateId>,
    /// The rows that a repair would send.
    #[serde(flatten)]
    pub counts: Counts,
    /// Each table's differences.
    pub tables: Vec<Drift>,
    /// What the user should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    /// Present if it differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

impl Operation for VerifyReplica {
    type Report = ReplicaVerified;
    const NAME: &str = "verifyReplica";
    const LOCAL_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let db = caller.own_database()?;
        let mut target =
            open_target(db, self.target.on_this_machine().as_ref(), self.schema, self.loss.loss())?;
        let Verified { state, version, head, tables } =
            verify(db, &mut *target, Some(geostrata_sql::sight), caller.progress)?;
        let asked = self.version.map(|version| db.snapshot(&version)).transpose()?;
        if let Some(asked) = asked.filter(|asked| asked.id() != state) {
            let message = format!("the replica is at state {state}, not {}", asked.id());
            return Err(
                Error::refused(message).with_hint(hint!("sync it first, without " {verify = true}))
            );
        }
        let ok = tables.iter().all(Drift::is_none);
        let drifted = Error::refused(format!("the replica differs from state {state}"))
            .with_hint(hint!({repair = true} " makes it equal again"));
        let behind = head.filter(|&head| head != state);
        Ok(ReplicaVerified {
            ok,
            at: state,
            head,
            counts: tables.iter().map(Drift::repair).sum(),
            tables,
            notices: Vec::from_iter(
                behind.map(|head| format!("{version} has moved on to state {head}")),
            ),
            version,
            error: (!ok).then(|| caller.failure(&drifted)),
        })
    }
}
