//! Where the rows of a scan lie, from the spatial indexes alone.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use geostrata_model::{Extent, Result};

use crate::store::segment::{Rect, union};
use crate::{Filter, Scan, TableView, parallel};

/// The bounding rectangles of a scan's rows. No shape is read for them.
pub struct Footprints {
    view: TableView,
    /// For each of the view's segments, which of its rows are the scan's.
    chosen: Vec<BooleanBuffer>,
}

fn extent(rect: Rect) -> Extent {
    let [x0, y0, x1, y1] = rect.map(f64::from);
    Extent { x0, y0, x1, y1 }
}

impl Scan {
    /// Finds its rows, so that they can be searched by place many times.
    pub fn footprints(&self) -> Result<Footprints> {
        let mut chosen: Vec<_> =
            self.view.sources.iter().map(|_| BooleanBufferBuilder::new(0)).collect();
        for (bits, source) in chosen.iter_mut().zip(&self.view.sources) {
            bits.append_n(source.segment.rows(), false);
        }
        for ranges in self.ranges.chunks(64) {
            for pick in
                parallel::map(ranges, |range| Ok(self.select(range)?.picks))?.iter().flatten()
            {
                chosen[pick.source as usize].set_bit(pick.row as usize, true);
            }
        }
        let chosen = chosen.iter_mut().map(BooleanBufferBuilder::finish).collect();
        Ok(Footprints { view: self.view.clone(), chosen })
    }
}

impl Footprints {
    /// About how much memory it holds, in bytes.
    pub fn weight(&self) -> u64 {
        self.chosen.iter().map(|bits| bits.len() as u64 / 8).sum()
    }

    /// Folds the rectangles that meet `within` into several results, on every core.
    pub fn fold<T: Send>(
        &self,
        within: &Extent,
        start: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, Extent) + Sync,
    ) -> Result<Vec<T>> {
        let sources: Vec<_> = self.view.sources.iter().zip(&self.chosen).collect();
        parallel::map(&sources, |(source, chosen)| {
            let mut result = start();
            source.segment.each_near(within.outward_f32(), |row, rect| {
                if (row as usize) < chosen.len() && chosen.value(row as usize) {
                    add(&mut result, extent(rect));
                }
                true
            })?;
            Ok(result)
        })
    }

    /// The bounds of all of them, rounded outward to 32-bit floats.
    pub fn bounds(&self) -> Result<Option<Extent>> {
        let Some(reach) = self.view.reach()? else { return Ok(None) };
        let grow = |all: &mut Option<Extent>, one: Extent| {
            *all = Some(all.map_or(one, |all| all.union(&one)))
        };
        let parts = self.fold(&reach, || None, grow)?;
        Ok(parts.into_iter().flatten().reduce(|all, one| all.union(&one)))
    }
}

impl TableView {
    /// The bounds of its shapes, rounded outward to 32-bit floats; none if it has no shape.
    pub fn bounds(&self) -> Result<Option<Extent>> {
        match self.plain_count() {
            Some(_) => self.reach(),
            None => self.scan(&Filter::default())?.footprints()?.bounds(),
        }
    }

    /// Bounds that are found at once and may be too wide: they also cover rows that have been
    /// replaced or are out of sight, so they are not for showing.
    pub fn reach(&self) -> Result<Option<Extent>> {
        let tops = self.sources.iter().map(|source| source.segment.bounds());
        Ok(tops.collect::<Result<Vec<_>>>()?.into_iter().flatten().reduce(union).map(extent))
    }

    /// Whether at most `most` stored rows, replaced ones too, lie near an extent.
    pub fn has_few_near(&self, within: &Extent, most: usize) -> Result<bool> {
        let mut count = 0;
        for source in &self.sources {
            source.segment.each_near(within.outward_f32(), |_, _| {
                count += 1;
                count <= most
            })?;
        }
        Ok(count <= most)
    }
}
