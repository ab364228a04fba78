//! The records of loads, and taking one back out.

use geostrata_core::{Batch, BatchFile, BatchId, BatchOutcome, BatchStatus, By, MergeOptions};
use geostrata_load::LoadReport;
use geostrata_model::{Error, Moment, Result, StateId, hint};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{Merging, Paging, Previewing};
use crate::reports::Written;
use crate::{Caller, Failure, Offer, Operation};

/// One attempt to load a package.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Batch")]
pub struct BatchInfo {
    /// Its number. A dry run has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<BatchId>,
    /// How it ended.
    pub outcome: BatchOutcome,
    /// What has become of its rows, if it made a state.
    pub status: Option<BatchStatus>,
    /// How its rows met those that existed.
    pub commit_type: String,
    /// The package's format.
    pub format: Option<String>,
    /// The package's facility.
    pub facility: Option<String>,
    /// The version that it went to.
    pub version: String,
    /// Who delivered it.
    pub submitter: String,
    /// Which arrival in an inbox it was.
    pub arrival: Option<String>,
    /// When it began.
    #[schemars(with = "Moment")]
    pub started: Timestamp,
    /// How many rows it wrote.
    pub rows: u64,
    /// The package's files.
    pub files: Vec<BatchFile>,
    /// The states that took it back out.
    pub reverted_by: Vec<StateId>,
    /// What it found and did.
    #[serde(flatten)]
    pub report: LoadReport,
    /// Over HTTP, the options that its hint names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<Offer>,
    /// How many rows met a stored row, and left it as it was.
    pub unchanged: u64,
    /// The state that it made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<StateId>,
    /// In the answer to a load, whether that was a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<bool>,
    /// After a dry run, the token for `expect`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
    /// In the answer to a load, why nothing was committed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

impl BatchInfo {
    /// A batch, with no word of earlier ones that the account does not see.
    pub fn of(batch: Batch, report: LoadReport, caller: &Caller<'_>) -> Result<Self> {
        let mut report =
            report.with_earlier_loads(|id| caller.session.batch(id))?.worded(caller.wording);
        let options = Offer::all(report.advice.take().as_ref(), caller.wording);
        Ok(Self {
            batch: Some(batch.id),
            outcome: batch.outcome,
            status: batch.status,
            commit_type: batch.commit_type,
            format: batch.format,
            facility: batch.facility,
            version: batch.version,
            submitter: batch.submitter,
            arrival: batch.arrival,
            started: batch.started,
            rows: batch.rows,
            files: batch.files,
            reverted_by: batch.reverted_by,
            unchanged: report.tables.iter().map(|table| table.unchanged).sum(),
            report,
            options,
            state: batch.state,
            dry_run: None,
            seen: None,
            error: None,
        })
    }
}

fn find(id: u64, caller: &Caller<'_>) -> Result<Batch> {
    // The catalog's numbers are signed, and the account is checked even for one beyond them.
    let batch = caller.session.batch(BatchId(id.min(i64::MAX as u64)))?;
    batch.ok_or_else(|| {
        Error::not_found(format!("there is no batch {id}"))
            .with_hint(hint!({strata batch list} " shows them"))
    })
}

/// List the batches, newest first
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListBatches {
    /// Which of them.
    #[command(flatten)]
    #[serde(flatten)]
    pub paging: Paging,
}

/// A page of batches, without their errors.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Batches {
    /// How many there are.
    pub total: usize,
    /// The page, newest first.
    pub batches: Vec<BatchInfo>,
}

impl Operation for ListBatches {
    type Report = Batches;
    const NAME: &str = "listBatches";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let (offset, limit) = caller.page(self.paging)?;
        let all = caller.session.batches()?;
        let total = all.len();
        let page = all.into_iter().skip(offset).take(limit).map(|batch| {
            let report = LoadReport::of(&batch).without_faults();
            BatchInfo::of(batch, report, caller)
        });
        Ok(Batches { total, batches: page.collect::<Result<_>>()? })
    }
}

/// Show a batch's files, counts and errors
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct GetBatch {
    /// The batch's number
    pub batch: u64,
}

impl Operation for GetBatch {
    type Report = BatchInfo;
    const NAME: &str = "getBatch";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let batch = find(self.batch, caller)?;
        let report = LoadReport::of(&batch);
        BatchInfo::of(batch, report, caller)
    }
}

/// Stop a load that is running; only its submitter or an admin may
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct CancelBatch {
    /// The batch's number
    pub batch: u64,
}

impl Operation for CancelBatch {
    type Report = BatchInfo;
    const NAME: &str = "cancelBatch";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let batch = caller.session.cancel_batch(find(self.batch, caller)?)?;
        if batch.outcome == BatchOutcome::Committed {
            let undo = hint!({strata batch revert(batch.id.to_string())} " takes it back out");
            return Err(
                Error::refused(format!("batch {} has been committed", batch.id)).with_hint(undo)
            );
        }
        let report = LoadReport::of(&batch);
        BatchInfo::of(batch, report, caller)
    }
}

/// Undo a batch's changes, as a new state; it compares by object unless told otherwise
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct RevertBatch {
    /// The batch's number
    pub batch: u64,
    /// The version to change [default: the highest that the batch has been posted to]
    #[arg(long, value_name = "V")]
    pub version: Option<String>,
    /// How to merge.
    #[command(flatten)]
    #[serde(flatten)]
    pub merging: Merging,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

/// What reverting a batch did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevertedBatch {
    /// The outcome.
    #[serde(flatten)]
    pub written: Written,
    /// The batch.
    pub batch: BatchId,
    /// How many of its rows stayed, since a later batch has delivered them.
    pub left: u64,
}

impl Operation for RevertBatch {
    type Report = RevertedBatch;
    const NAME: &str = "revertBatch";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let batch = find(self.batch, caller)?;
        let options =
            MergeOptions { by: self.merging.by.unwrap_or(By::Object), ..self.merging.options() };
        let (version, outcome) =
            self.preview.session(caller).revert_batch(&batch, self.version.as_deref(), options)?;
        Ok(RevertedBatch {
            written: Written::of(&version.name, &outcome, caller),
            batch: batch.id,
            left: outcome.left,
        })
    }
}
