//! Making one data file.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{cast, concat_batches, take_record_batch};
use arrow::datatypes::{DataType, Float64Type};
use geostrata_core::Period;
use geostrata_formats::{Loss, Output, Record, write_sealed};
use geostrata_load::{Metered, Progress};
use geostrata_model::convert::convert;
use geostrata_model::geometry::{extent, hilbert_order};
use geostrata_model::rows::Batches;
use geostrata_model::{Error, ErrorKind, Field, Result, Rows, Type, hint};
use jiff::Timestamp;

use crate::columns::Columns;
use crate::location::{Location, Partial};
use crate::manifest::{DataFile, Manifest, file_name};

/// The ends of several periods share a row group, up to this many rows.
const SHARED_ROWS: usize = 1024;

/// The rows of a row group, and the greatest drift among them.
pub(super) type Group = (RecordBatch, f64);

/// What goes into a file.
pub(super) struct Contents<'a> {
    pub groups: usize,
    pub group: &'a (dyn Fn(usize) -> Result<Group> + Sync),
    pub rows: u64,
    pub moments: Option<(Timestamp, Timestamp)>,
}

/// A complete file that has no name yet.
pub(super) struct Made {
    pub partial: Partial,
    pub file: DataFile,
}

/// Writes what will be the next file of `manifest`.
pub(super) fn make(
    location: &Location,
    manifest: &Manifest,
    contents: Contents<'_>,
    progress: &dyn Progress,
) -> Result<Made> {
    let Manifest { source, columns, .. } = manifest;
    let drifts = (0..contents.groups).map(|_| OnceLock::new()).collect();
    let rows = Groups { fields: columns.fields(), contents, drifts };
    let record = Record::new(&source.table, Vec::new(), columns.key.clone(), source.key_kind);
    let output = Output { record, rows: &Metered::start(&source.table, &rows, progress) };
    let loss = Loss::accepted_if(source.accept_loss);
    // Rounded up, in few digits.
    let short =
        |drift: &f64| if *drift > 0.0 { (*drift as f32).next_up() } else { 0.0 }.to_string();
    let note =
        || rows.drifts.iter().filter_map(OnceLock::get).map(short).collect::<Vec<_>>().join(" ");
    let partial = location.start()?;
    let seal =
        write_sealed(&partial.file, &output, loss, note).map_err(|error| match error.kind() {
            ErrorKind::Refused => error.in_table(&source.table).with_hint(hint!(
                "add " {accept_loss = true} " to publish the nearest that GeoParquet 1.1 holds"
            )),
            _ => error.in_file(&location.path("")),
        })?;
    let Contents { rows, moments, .. } = rows.contents;
    let name = file_name(manifest.sequence + 1, seal);
    Ok(Made { partial, file: DataFile { name, seal, rows, moments, retyped: columns.retyped } })
}

struct Groups<'a> {
    fields: Vec<Field>,
    contents: Contents<'a>,
    drifts: Vec<OnceLock<f64>>,
}

impl Rows for Groups<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.contents.groups
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let (batch, drift) = (self.contents.group)(part)?;
        self.drifts[part].get_or_init(|| drift);
        Ok(Box::new(std::iter::once(Ok(batch))))
    }

    fn estimated_rows(&self) -> u64 {
        self.contents.rows
    }
}

/// The order of some rows along a Hilbert curve; none if they have no geometry.
pub(super) fn spatial_order(fields: &[Field], batches: &[RecordBatch]) -> Result<Option<Vec<u32>>> {
    let Some(column) = fields.iter().position(|field| field.ty == Type::Geometry) else {
        return Ok(None);
    };
    let bounds = |wkb: Option<&[u8]>| {
        Ok(wkb.map(extent).transpose()?.flatten().map_or([f32::NAN; 4], |it| it.outward_f32()))
    };
    let shapes = batches.iter().flat_map(|batch| batch.column(column).as_binary::<i32>());
    Ok(Some(hilbert_order(&shapes.map(bounds).collect::<Result<Vec<_>>>()?)))
}

/// The row states of some periods, as the row groups of a file.
pub(super) struct NewRows<'a> {
    periods: &'a [Period],
    /// For each period and each of the table's columns in the file, which of its columns that is.
    sources: Vec<Vec<Option<usize>>>,
    fields: Vec<Field>,
    /// For each row group, periods and their parts.
    pub groups: Vec<Vec<(usize, usize)>>,
}

impl<'a> NewRows<'a> {
    pub fn new(periods: &'a [Period], places: &[Vec<usize>], columns: &Columns) -> Result<Self> {
        let sources = |places: &Vec<usize>| {
            columns.filed().map(|place| places.iter().position(|&it| it == place)).collect()
        };
        let (mut groups, mut rows) = (Vec::<Vec<_>>::new(), 0);
        for (index, period) in periods.iter().enumerate() {
            for part in 0..period.parts() {
                let count = period.count(part)?;
                match groups.last_mut().filter(|_| part == 0 && rows + count <= SHARED_ROWS) {
                    Some(group) => group.push((index, part)),
                    None => {
                        groups.push(vec![(index, part)]);
                        rows = 0;
                    }
                }
                rows += count;
            }
        }
        let sources = places.iter().map(sources).collect();
        Ok(Self { periods, sources, fields: columns.fields(), groups })
    }

    pub fn group(&self, group: usize) -> Result<Group> {
        let (schema, mut batches, mut drift) = (Field::arrow_schema(&self.fields), Vec::new(), 0.0);
        for &(period, part) in &self.groups[group] {
            for batch in self.periods[period].read(part)? {
                let batch = batch?;
                let [.., moments, deleted, drifts] = batch.columns() else { continue };
                let mut arrays = self.cells(period, &batch)?;
                let branch = Arc::new(Int32Array::from_value(0, batch.num_rows()));
                arrays.extend([moments.clone(), cast(deleted, &DataType::Int16)?, branch]);
                batches.push(RecordBatch::try_new(schema.clone(), arrays)?);
                let drifts = drifts.as_primitive::<Float64Type>().values().iter().copied();
                drift = drifts.fold(drift, f64::max);
            }
        }
        let batch = concat_batches(&schema, &batches)?;
        match spatial_order(&self.fields, &batches)? {
            Some(order) => Ok((take_record_batch(&batch, &UInt32Array::from(order))?, drift)),
            None => Ok((batch, drift)),
        }
    }

    fn cells(&self, period: usize, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let own = self.periods[period].fields();
        let cells = |(source, field): (&Option<usize>, &Field)| match *source {
            None => Ok(new_null_array(&field.ty.arrow(), batch.num_rows())),
            Some(at) => convert(batch.column(at), own[at].ty, field.ty).map_err(|misfit| {
                Error::invalid(format!(
                    "an earlier value does not fit the present type, {}",
                    field.ty
                ))
                .because(misfit.error)
                .in_column(&own[at].name)
                .with_hint("widen the column to text")
            }),
        };
        self.sources[period].iter().zip(&self.fields).map(cells).collect()
    }
}
