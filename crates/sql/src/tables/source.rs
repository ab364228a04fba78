//! Rows that come in parts, as the start of a running plan.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source::DataSource;
use datafusion::error::{DataFusionError, Result as Outcome};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, Partitioning};
use futures_util::{StreamExt, TryStreamExt, stream};
use geostrata_core::Scan;
use geostrata_model::rows::cores;
use geostrata_model::{Field, Result, Rows};

use crate::error::theirs;
use crate::fields;
use crate::language::with_one_nan;
use crate::watch::Watch;

/// Reads a part. It may stop once it has as many rows as its second argument.
type Read = dyn Fn(usize, usize) -> Result<Vec<RecordBatch>> + Send + Sync;

#[derive(Clone)]
pub(super) struct Parts {
    pub fields: Vec<Field>,
    pub count: usize,
    pub read: Arc<Read>,
    /// About how many rows there are.
    pub estimate: u64,
    /// The columns that the rows are sorted by.
    pub order: Vec<usize>,
    /// What EXPLAIN says of them.
    pub about: String,
    /// What they are read from, if that is a stored table.
    pub scan: Option<Arc<Scan>>,
}

/// The batches of a part, up to the one that makes `enough` rows.
pub(super) fn read(rows: &dyn Rows, part: usize, enough: usize) -> Result<Vec<RecordBatch>> {
    if rows.fields().is_empty() {
        let options = RecordBatchOptions::new().with_row_count(Some(rows.count(part)?));
        return Ok(vec![RecordBatch::try_new_with_options(fields::schema([]), vec![], &options)?]);
    }
    let (mut batches, mut total) = (Vec::new(), 0);
    for batch in rows.read(part)? {
        let batch = batch?;
        total += batch.num_rows();
        batches.push(batch);
        if total >= enough {
            break;
        }
    }
    Ok(batches)
}

impl Parts {
    pub fn new(fields: Vec<Field>, count: usize, estimate: u64, read: Arc<Read>) -> Self {
        Self {
            fields,
            count,
            read,
            estimate,
            order: Vec::new(),
            about: "rows".to_owned(),
            scan: None,
        }
    }

    pub fn of(rows: Arc<dyn Rows + Send>) -> Self {
        let (fields, count, estimate) =
            (rows.fields().to_vec(), rows.parts(), rows.estimated_rows());
        Self::new(fields, count, estimate, Arc::new(move |part, enough| read(&*rows, part, enough)))
    }

    pub fn project(&self, columns: Vec<usize>) -> Self {
        let fields = columns.iter().map(|&index| self.fields[index].clone()).collect();
        let whole = self.read.clone();
        let read = move |part, enough| {
            whole(part, enough)?.iter().map(|batch| Ok(batch.project(&columns)?)).collect()
        };
        Self::new(fields, self.count, self.estimate, Arc::new(read))
    }
}

#[derive(Clone)]
pub(super) struct Source {
    parts: Arc<Parts>,
    schema: SchemaRef,
    /// The parts are dealt out among this many streams.
    streams: usize,
    limit: Option<usize>,
}

impl Source {
    pub fn new(parts: Parts, streams: usize, limit: Option<usize>) -> Self {
        let (schema, streams) = (fields::schema(&parts.fields), streams.min(parts.count).max(1));
        Self { parts: Arc::new(parts), schema, streams, limit }
    }

    pub fn scan(&self) -> Option<&Arc<Scan>> {
        self.parts.scan.as_ref()
    }

    /// The same parts, each of which `read` reduces to a few rows of another schema.
    pub fn grouped(&self, schema: SchemaRef, read: Arc<Read>) -> Self {
        let Parts { fields, count, about, .. } = &*self.parts;
        let parts = Parts::new(fields.clone(), *count, *count as u64, read);
        let parts = Arc::new(Parts { about: format!("{about}, grouped"), ..parts });
        Self { parts, schema, streams: self.streams, limit: None }
    }

    fn part(&self, part: usize, watch: Option<&Watch>) -> Outcome<Vec<RecordBatch>> {
        watch.map_or(Ok(()), Watch::check).map_err(theirs)?;
        let batches = (self.parts.read)(part, self.limit.unwrap_or(usize::MAX)).map_err(theirs)?;
        let renamed = batches.into_iter().filter(|batch| batch.num_rows() > 0).map(|batch| {
            let (_, arrays, rows) = batch.into_parts();
            let arrays = arrays.into_iter().map(with_one_nan).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
        });
        renamed.collect()
    }
}

impl DataSource for Source {
    fn open(&self, index: usize, context: Arc<TaskContext>) -> Outcome<SendableRecordBatchStream> {
        let (source, watch) = (self.clone(), context.session_config().get_extension::<Watch>());
        let read = Arc::new(move |part| source.part(part, watch.as_deref()));
        // A lone stream has other threads read ahead, once its first part has not been enough.
        let here = if self.streams == 1 { self.parts.count.min(1) } else { self.parts.count };
        let ahead = stream::iter(here..self.parts.count).map({
            let read = read.clone();
            move |part| {
                let read = read.clone();
                let task = SpawnedTask::spawn(async move { read(part) });
                async {
                    task.join_unwind()
                        .await
                        .map_err(|e| DataFusionError::ExecutionJoin(e.into()))?
                }
            }
        });
        let parts = stream::iter((index..here).step_by(self.streams)).map(move |part| read(part));
        let parts = parts.chain(ahead.buffered(cores() + 1));
        let batches = parts.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.streams)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        let sorted = |&index: &usize| {
            let column = Column::new(self.schema.field(index).name(), index);
            PhysicalSortExpr::new_default(Arc::new(column)).asc().nulls_last()
        };
        EquivalenceProperties::new_with_orderings(
            self.schema.clone(),
            [self.parts.order.iter().map(sorted)],
        )
    }

    fn partition_statistics(&self, stream: Option<usize>) -> Outcome<Arc<Statistics>> {
        let rows = self.parts.estimate as usize / stream.map_or(1, |_| self.streams);
        Ok(Arc::new(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(rows))))
    }

    // The limit only saves work here. The plan above has to cut the rows off.
    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> Outcome<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Outcome<TreeNodeRecursion>,
    ) -> Outcome<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.parts.fields.iter().map(|field| field.name.as_str()));
        write!(f, "{}, columns [{}]", self.parts.about, names.join(", "))?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit {limit}"))
    }
}
