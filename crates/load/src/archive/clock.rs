//! The instants that an archive's local times stand for.

use std::collections::HashSet;

use arrow::array::Int64Array;
use geostrata_model::{Error, Result, hint};
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::columns::NO_END;

/// The clock of the server that kept an archive. All times are in microseconds.
pub(super) struct Clock {
    zone: TimeZone,
    /// The beginnings and ends of the rows that lie wholly in an hour that the clock showed twice.
    spans: Vec<(i64, i64)>,
    /// The local times that are known to be of the second time round.
    second: HashSet<i64>,
}

impl Clock {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, spans: Vec::new(), second: HashSet::new() }
    }

    fn offsets(&self, local: i64) -> Option<AmbiguousOffset> {
        let civil = TimeZone::UTC.to_datetime(Timestamp::from_microsecond(local).ok()?);
        (local < NO_END).then(|| self.zone.to_ambiguous_timestamp(civil).offset())
    }

    /// Whether the clock showed a time twice, because it was put back.
    pub fn repeats(&self, local: i64) -> bool {
        matches!(self.offsets(local), Some(AmbiguousOffset::Fold { .. }))
    }

    /// Takes note of a row's beginning and end.
    pub fn observe(&mut self, from: i64, to: i64) {
        const TWO_HOURS: u64 = 7_200_000_000;
        if from.abs_diff(to) < TWO_HOURS && self.repeats(from) && self.repeats(to) {
            self.spans.push((from, to));
        }
    }

    /// Works out which times are of the second time round: the end of a row that seems to end
    /// before it begins, and the end of any row that begins at such a time.
    pub fn settle(&mut self) {
        self.spans.sort_unstable();
        self.second.extend(self.spans.iter().filter(|(from, to)| to < from).map(|(_, to)| to));
        for (from, to) in &self.spans {
            if self.second.contains(from) {
                self.second.insert(*to);
            }
        }
    }

    /// A time that came twice is taken for the first, unless the rows show otherwise.
    pub fn instant(&self, local: i64) -> Result<i64> {
        let offset = match self.offsets(local) {
            None => return Ok(local),
            Some(AmbiguousOffset::Unambiguous { offset }) => offset,
            Some(AmbiguousOffset::Fold { after, .. }) if self.second.contains(&local) => after,
            Some(AmbiguousOffset::Fold { before, .. }) => before,
            Some(AmbiguousOffset::Gap { .. }) => {
                return Err(Error::invalid("the clocks of that zone skipped this time")
                    .with_hint(hint!("check " {time_zone})));
            }
        };
        Ok(local - i64::from(offset.seconds()) * 1_000_000)
    }

    pub fn instants(&self, locals: &Int64Array) -> Result<Int64Array> {
        locals.try_unary(|local| self.instant(local))
    }
}
