//! Rolling small files up, and deleting the files that have been replaced.

use std::collections::HashSet;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use geostrata_core::rows_per_part;
use geostrata_model::{ErrorKind, Result};

use super::file::{self, Contents, Made, spatial_order};
use super::{Run, readme};
use crate::manifest::{Current, DataFile, Manifest, Retired, sequence_of};
use crate::read::File;

/// With this many files, small ones are rolled up unasked, if at least that many fit in one.
const MANY_FILES: usize = 64;
const FEWEST_FILES: usize = 4;

/// A roll-up is sorted in memory, so it takes files of at most this size in all.
const MOST_BYTES: u64 = 128 << 20;

/// The files to merge, if any.
///
/// Unless all are asked for, one that is larger than all the later ones together is left, so that
/// a row is rewritten only a logarithmic number of times.
fn to_merge(files: &[DataFile], all: bool) -> Option<Range<usize>> {
    let size = |files: &[DataFile]| files.iter().map(|file| file.seal.bytes).sum::<u64>();
    let fitting = |end: usize| {
        let totals = files[..end].iter().rev().scan(0, |total, file| {
            *total += file.seal.bytes;
            Some(*total)
        });
        totals.take_while(|&total| total <= MOST_BYTES).count()
    };
    // A large file must not shield the small ones before it.
    let runs = (1..=files.len()).map(|end| end - fitting(end)..end);
    let is_due = |run: &Range<usize>| all || files.len() >= MANY_FILES && run.len() >= FEWEST_FILES;
    let mut run = runs.max_by_key(Range::len).filter(is_due)?;
    while !all
        && run.len() > 2
        && files[run.start].seal.bytes > size(&files[run.start + 1..run.end])
    {
        run.start += 1;
    }
    (run.len() > 1).then_some(run)
}

impl Run<'_> {
    /// `listed` is what the location held before this run.
    pub(super) fn keep_up(&mut self, mut current: Current, listed: &[(String, u64)]) -> Result<()> {
        let readme = readme::text(&current.manifest, self.location);
        if self.location.get(readme::README)?.is_none_or(|old| old.bytes != readme.as_bytes()) {
            self.location.put(readme::README, readme.into())?;
        }
        while let Some(run) = to_merge(&current.manifest.files, self.options.roll_up) {
            let made = self.merge(&current.manifest, &current.manifest.files[run.clone()]);
            let Some(made) = self.unless_misfit(made)? else { break };
            current = self.swap(&current, run, made)?;
        }
        for index in 0..current.manifest.files.len() {
            let (manifest, file) = (&current.manifest, &current.manifest.files[index]);
            if file.retyped != manifest.columns.retyped
                && let Some(made) = self.unless_misfit(self.retype(manifest, file))?
            {
                current = self.swap(&current, index..index + 1, made)?;
            }
        }
        self.clear_away(current, listed)?;
        self.location.sweep()
    }

    /// An old value that a wider type cannot hold, such as a very large integer, stays in its file.
    fn unless_misfit(&mut self, made: Result<Made>) -> Result<Option<Made>> {
        match made {
            Err(error) if error.kind() == ErrorKind::Invalid && error.place().column.is_some() => {
                self.done.notices.push(format!("a file keeps its earlier types: {error}"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn merge(&self, manifest: &Manifest, files: &[DataFile]) -> Result<Made> {
        let fields = manifest.columns.fields();
        let groups = self.location.map(files, |file| {
            let file = File::listed(self.location, file)?;
            let read = |group| Ok((file.read(group, &fields)?, file.drift(group)));
            (0..file.groups()).map(read).collect::<Result<Vec<_>>>()
        })?;
        let (batches, drifts): (Vec<RecordBatch>, Vec<f64>) = groups.into_iter().flatten().unzip();
        let rows_of =
            |(at, batch): (usize, &RecordBatch)| (0..batch.num_rows()).map(move |row| (at, row));
        let mut rows: Vec<(usize, usize)> = batches.iter().enumerate().flat_map(rows_of).collect();
        if let Some(order) = spatial_order(&fields, &batches)? {
            rows = order.into_iter().map(|row| rows[row as usize]).collect();
        }
        let bytes: usize = batches.iter().map(RecordBatch::get_array_memory_size).sum();
        let groups: Vec<_> =
            rows.chunks(rows_per_part(rows.len(), bytes / rows.len().max(1))).collect();
        let batches: Vec<&RecordBatch> = batches.iter().collect();
        let group = |group: usize| {
            let drift = groups[group].iter().map(|&(at, _)| drifts[at]).fold(0.0, f64::max);
            Ok((interleave_record_batch(&batches, groups[group])?, drift))
        };
        let moments = files.iter().filter_map(|file| file.moments);
        let moments = moments.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let contents =
            Contents { groups: groups.len(), group: &group, rows: rows.len() as u64, moments };
        file::make(self.location, manifest, contents, self.progress)
    }

    /// The same row groups in the present types, since not every reader can unite different ones.
    fn retype(&self, manifest: &Manifest, old: &DataFile) -> Result<Made> {
        let (file, fields) = (File::listed(self.location, old)?, manifest.columns.fields());
        let group = |group| Ok((file.read(group, &fields)?, file.drift(group)));
        let contents =
            Contents { groups: file.groups(), group: &group, rows: old.rows, moments: old.moments };
        file::make(self.location, manifest, contents, self.progress)
    }

    /// Puts a file in the place of others with the same rows. It needs no claim, since it tells
    /// readers nothing new.
    fn swap(&mut self, current: &Current, old: Range<usize>, made: Made) -> Result<Current> {
        let (mut manifest, at) = (current.manifest.clone(), self.db.now());
        self.place(made, &mut manifest)?;
        let new = manifest.files.pop();
        let replaced: Vec<DataFile> = manifest.files.splice(old.clone(), new).collect();
        manifest.retired.extend(replaced.into_iter().map(|file| Retired { name: file.name, at }));
        let written = manifest.write(self.location, Some(current))?;
        self.wrote(&current.manifest, &written.manifest);
        self.done.rolled_up += old.len();
        Ok(written)
    }

    /// Retires what publishers that lost or died have left, and deletes what has had its grace.
    fn clear_away(&mut self, current: Current, listed: &[(String, u64)]) -> Result<()> {
        let (mut manifest, now) = (current.manifest.clone(), self.db.now());
        let files = current.manifest.files.iter().map(|file| &file.name);
        let known: HashSet<&String> =
            files.chain(current.manifest.retired.iter().map(|file| &file.name)).collect();
        for (name, _) in
            listed.iter().filter(|(name, _)| name.ends_with(".parquet") && !known.contains(name))
        {
            match sequence_of(name) {
                // Its number has been used, so no manifest will ever list it.
                Some(number) if number <= manifest.sequence => {
                    manifest.retired.push(Retired { name: name.clone(), at: now });
                }
                Some(_) => {}
                None => self.done.notices.push(format!(
                    "{name} is no part of the publication, but readers of *.parquet get its rows"
                )),
            }
        }
        let is_due = |file: &mut Retired| {
            now.duration_since(file.at)
                .try_into()
                .is_ok_and(|age: std::time::Duration| age >= self.options.grace)
        };
        let due: Vec<String> =
            manifest.retired.extract_if(.., is_due).map(|file| file.name).collect();
        if !due.is_empty() {
            self.location.delete(&due)?;
            self.done.removed += due.len();
        }
        if manifest != current.manifest {
            manifest.write(self.location, Some(&current))?;
        }
        Ok(())
    }
}
