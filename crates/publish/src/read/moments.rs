//! The moments at which rows changed.

use std::collections::BTreeMap;

use geostrata_core::Counts;
use geostrata_model::{Error, Result};
use jiff::Timestamp;
use rayon::prelude::*;
use serde::Serialize;

use super::ExtractOptions;
use super::archive::Archive;
use super::states::{Id, Need, Rank};

/// A moment at which rows changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct EditMoment {
    /// When.
    pub moment: Timestamp,
    /// How many. A row that enters the extent is inserted, and one that leaves it is deleted.
    #[serde(flatten)]
    pub counts: Counts,
}

pub(super) fn list(archive: &Archive, options: &ExtractOptions) -> Result<Vec<EditMoment>> {
    let upto = options.at.unwrap_or(Timestamp::MAX);
    let window = archive.window(options.extent, upto)?;
    let (upto, window) = (upto.as_microsecond(), window.as_ref());
    let mut groups = archive.groups.clone();
    groups.retain(|group| group.first <= upto && archive.is_near(group, window));

    // For each row state: whether its row is there from then on.
    let found = archive.location.map(&groups, |group| {
        let inside = archive.touches(group, window);
        let geometry = window.filter(|_| inside).map(|window| window.geometry.clone());
        let states = archive.states(group, Need::Life, geometry.as_slice())?;
        let mut found: Vec<(Id, Rank, bool)> = Vec::new();
        for row in states.rows() {
            let (id, end) = (states.ids[row], states.end(row));
            let holds = !states.is_deleted(row) && end.is_none_or(|end| end > states.from(row));
            found.push((id, states.rank(row), holds && inside && states.touches(row, window)?));
            found.extend(end.map(|end| (id, (end, i64::MIN, 0, 0), false)));
        }
        Ok(found)
    })?;
    let mut found = found.concat();
    found.par_sort_unstable();

    let mut moments: BTreeMap<i64, Counts> = BTreeMap::new();
    for life in found.chunk_by(|a, b| a.0 == b.0) {
        let mut was = false;
        for &(_, (moment, ..), is) in life.chunk_by(|a, b| a.1.0 == b.1.0).filter_map(<[_]>::last) {
            if was || is {
                let counts = moments.entry(moment).or_default();
                counts.inserted += u64::from(!was);
                counts.updated += u64::from(was && is);
                counts.deleted += u64::from(!is);
            }
            was = is;
        }
    }
    let after = options.from.map(|from| from.as_microsecond());
    moments.retain(|&moment, _| moment <= upto && after.is_none_or(|after| moment > after));
    let edit = |(micros, counts)| match Timestamp::from_microsecond(micros) {
        Ok(moment) => Ok(EditMoment { moment, counts }),
        Err(cause) => Err(Error::invalid("a row's date is out of range").because(cause)),
    };
    moments.into_iter().map(edit).collect()
}
