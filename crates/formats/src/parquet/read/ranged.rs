//! Reading chosen row groups of a file that may be far away.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, TimeUnit};
use geostrata_model::{Extent, Field, Result, Type};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;

use super::ParquetLayer;
use super::geo::{Geo, footer_value};
use super::source::{Ranges, Source, damaged};
use crate::parquet::{CHECKSUMS_KEY, NOTE_KEY, Seal, TAIL};
use crate::{LayerInfo, Loss};

/// A file up to this size is fetched whole. Of a larger one, this much is hoped to hold the footer.
const FIRST_BYTES: u64 = 64 << 10;

/// Ranges with no more than this between them are fetched as one.
const GAP_BYTES: u64 = 1 << 10;

/// A Parquet file of which only the footer has been read.
pub struct RangedParquet {
    layer: ParquetLayer,
    /// The name of the geometry column that has bounds, and the leaves that hold them.
    covering: Option<(String, [usize; 4])>,
    /// Of a sealed file: eight hexadecimal digits for each column chunk.
    checksums: Option<String>,
}

impl RangedParquet {
    /// Reads the footer. With a seal, every byte that is read, now or later, is checked against it.
    pub fn open(
        name: &Path,
        bytes: Arc<dyn Ranges>,
        seal: Option<Seal>,
        loss: Loss,
    ) -> Result<Self> {
        let opened = || {
            let source = with_footer(bytes, seal)?;
            let layer = ParquetLayer::new(name, source, loss)?;
            let covering = Geo::read(&layer.first)?.covering();
            let checksums = seal.map(|_| footer_value(&layer.first, CHECKSUMS_KEY));
            let checksums = checksums.map(|text| text.unwrap_or_default().to_owned());
            Result::Ok(Self { layer, covering, checksums })
        };
        opened().map_err(|error: geostrata_model::Error| error.in_file(name))
    }

    /// Its columns.
    pub fn info(&self) -> &LayerInfo {
        &self.layer.info
    }

    /// What [`write_sealed`](crate::write_sealed) was given to put in the footer.
    pub fn note(&self) -> Option<&str> {
        footer_value(&self.layer.first, NOTE_KEY)
    }

    /// How many row groups it has.
    pub fn groups(&self) -> usize {
        self.layer.first.metadata().num_row_groups()
    }

    fn group(&self, group: usize) -> &RowGroupMetaData {
        self.layer.first.metadata().row_group(group)
    }

    /// How many rows a row group has, and about how many bytes they take in memory.
    pub fn size(&self, group: usize) -> (usize, usize) {
        let group = self.group(group);
        (group.num_rows() as usize, group.total_byte_size().max(0) as usize)
    }

    /// The leaves of the top-level columns `roots`, with their places.
    fn chunks<'a>(
        &'a self,
        group: usize,
        roots: &'a [usize],
    ) -> impl Iterator<Item = (usize, &'a ColumnChunkMetaData)> {
        let schema = self.layer.first.parquet_schema();
        let chunks = self.group(group).columns().iter().enumerate();
        chunks.filter(move |(leaf, _)| roots.contains(&schema.get_column_root_idx(*leaf)))
    }

    /// Bounds that hold every shape of a geometry column in a row group, if the footer has any.
    pub fn extent(&self, group: usize, column: &str) -> Option<Extent> {
        let (_, leaves) = self.covering.as_ref().filter(|(name, _)| name == column)?;
        let bound = |corner: usize| {
            let ends = match self.group(group).column(leaves[corner]).statistics()? {
                Statistics::Float(all) => [*all.min_opt()?, *all.max_opt()?].map(f64::from),
                Statistics::Double(all) => [*all.min_opt()?, *all.max_opt()?],
                _ => return None,
            };
            Some(ends[corner / 2]).filter(|bound| !bound.is_nan())
        };
        Some(Extent { x0: bound(0)?, y0: bound(1)?, x1: bound(2)?, y1: bound(3)? })
    }

    /// The least and greatest value of a timestamp column in a row group, in microseconds, if the
    /// footer has them and no cell is null.
    pub fn times(&self, group: usize, column: usize) -> Option<(i64, i64)> {
        let roots = [self.layer.columns[column].root];
        let DataType::Timestamp(unit, _) = self.layer.first.schema().field(roots[0]).data_type()
        else {
            return None;
        };
        let all = self.chunks(group, &roots).next()?.1.statistics()?;
        let (Statistics::Int64(ends), Some(0)) = (all, all.null_count_opt()) else { return None };
        let (first, last) = (*ends.min_opt()?, *ends.max_opt()?);
        match unit {
            TimeUnit::Millisecond => first.checked_mul(1000).zip(last.checked_mul(1000)),
            TimeUnit::Microsecond => Some((first, last)),
            TimeUnit::Nanosecond => Some((first.div_euclid(1000), last.div_euclid(1000) + 1)),
            TimeUnit::Second => None,
        }
    }

    /// Some columns of one row group, given as for [`Layer::rows`](crate::Layer::rows).
    pub fn read(&self, group: usize, columns: &[(usize, Type)]) -> Result<RecordBatch> {
        let projection = self.layer.project(columns)?;
        let source = self.fetch(group, &projection.roots);
        let source = source.map_err(|error| error.in_file(&self.layer.path))?;
        let start = self.layer.parts.partition_point(|part| part.group < group);
        let mut batches = Vec::new();
        for part in self.layer.parts[start..].iter().take_while(|part| part.group == group) {
            let whole =
                super::Part { batch_rows: part.rows.len(), rows: part.rows.clone(), ..*part };
            for batch in projection.decode(&source, &whole)? {
                batches.push(batch?);
            }
        }
        match &batches[..] {
            [only] => Ok(only.clone()),
            all => {
                Ok(arrow::compute::concat_batches(&Field::arrow_schema(&projection.fields), all)?)
            }
        }
    }

    fn fetch(&self, group: usize, roots: &[usize]) -> Result<Source> {
        let range = |chunk: &ColumnChunkMetaData| {
            let (start, length) = chunk.byte_range();
            start..start + length
        };
        let mut wanted: Vec<Range<u64>> = Vec::new();
        for range in self.chunks(group, roots).map(|(_, chunk)| range(chunk)) {
            match wanted.last_mut() {
                Some(last) if (last.end..=last.end + GAP_BYTES).contains(&range.start) => {
                    last.end = range.end
                }
                _ => wanted.push(range),
            }
        }
        let source = self.layer.source.holding(&wanted)?;
        let Some(checksums) = &self.checksums else { return Ok(source) };
        for (leaf, chunk) in self.chunks(group, roots) {
            let at = (group * self.group(group).num_columns() + leaf) * 8;
            let listed = checksums.get(at..at + 8).map(|hex| u32::from_str_radix(hex, 16));
            let found = source.held(&range(chunk)).map(|bytes| Ok(crc32fast::hash(&bytes)));
            if found.is_none() || found != listed {
                let (name, group) = (chunk.column_path().string(), group + 1);
                return Err(damaged(format!("{name} in row group {group} fails its checksum")));
            }
        }
        Ok(source)
    }
}

/// A source that holds the end of the file, from the footer on.
fn with_footer(bytes: Arc<dyn Ranges>, seal: Option<Seal>) -> Result<Source> {
    let length = bytes.length();
    let last = |count: u64| length.saturating_sub(count)..length;
    let first = match seal {
        Some(seal) if length > FIRST_BYTES => seal.footer,
        _ => FIRST_BYTES,
    };
    let source = Source::far(bytes).holding(&[last(first)])?;
    if let Some(seal) = seal {
        let found = source.held(&last(seal.footer)).map(|footer| crc32fast::hash(&footer));
        if found != Some(seal.checksum) {
            return Err(damaged("its footer fails its checksum"));
        }
    }
    let tail = source.held(&last(TAIL)).unwrap_or_default();
    match tail.strip_suffix(b"PAR1").and_then(|rest| rest.first_chunk()) {
        Some(size) => source.holding(&[last(u64::from(u32::from_le_bytes(*size)) + TAIL)]),
        None => Ok(source),
    }
}
