//! Grouping rows by place, from the spatial indexes alone.

use geostrata_model::Result;

use super::TableView;
use crate::parallel;
use crate::store::segment::Pick;

/// How many rows are looked at for each tile, to decide where tiles meet.
pub(crate) const SAMPLES: usize = 256;

/// The rows of each tile are gathered from all over the stored rows that share the tiles. Beyond
/// this many, that reads the same pages too often, and they may no longer fit in memory together.
const MOST_TILES: usize = 32;

/// A k-d tree whose leaves are tiles.
pub(crate) enum Node {
    Tile(usize),
    Split { axis: usize, at: f32, sides: Box<[Node; 2]> },
}

impl Node {
    /// Cuts the area of some points into `tiles` that hold about equally many.
    pub fn build(points: &mut [[f32; 2]], tiles: std::ops::Range<usize>) -> Self {
        if tiles.len() <= 1 || points.is_empty() {
            return Self::Tile(tiles.start);
        }
        let spread = |axis: usize| {
            let values = points.iter().map(|point| point[axis]);
            values.clone().fold(f32::MIN, f32::max) - values.fold(f32::MAX, f32::min)
        };
        let (axis, half) = (usize::from(spread(1) > spread(0)), tiles.len() / 2);
        let below = points.len() * half / tiles.len();
        let at = points.select_nth_unstable_by(below, |a, b| a[axis].total_cmp(&b[axis])).1[axis];
        let (low, high) = points.split_at_mut(below);
        let sides = [
            Self::build(low, tiles.start..tiles.start + half),
            Self::build(high, tiles.start + half..tiles.end),
        ];
        Self::Split { axis, at, sides: Box::new(sides) }
    }

    pub fn tile(&self, point: [f32; 2]) -> usize {
        let mut node = self;
        loop {
            match node {
                Self::Tile(tile) => return *tile,
                Self::Split { axis, at, sides } => node = &sides[usize::from(point[*axis] >= *at)],
            }
        }
    }
}

impl TableView {
    /// Shares rows out among tiles of about `size`, keeping their order within each. Rows with no
    /// place go into the first. Very many rows are tiled one stretch of `parts` after another.
    pub(crate) fn tiles(&self, parts: Vec<Vec<Pick>>, size: usize) -> Result<Vec<Vec<Pick>>> {
        let rows: usize = parts.iter().map(Vec::len).sum();
        let share = rows.div_ceil(rows.div_ceil(size * MOST_TILES).max(1));
        let (mut tiles, mut stretch, mut held) = (Vec::new(), Vec::new(), 0);
        for part in parts {
            if held >= share && !part.is_empty() {
                tiles.extend(self.tiles_of(std::mem::take(&mut stretch), size)?);
                held = 0;
            }
            held += part.len();
            stretch.push(part);
        }
        tiles.extend(self.tiles_of(stretch, size)?);
        Ok(tiles)
    }

    fn tiles_of(&self, parts: Vec<Vec<Pick>>, size: usize) -> Result<Vec<Vec<Pick>>> {
        let count = parts.iter().map(Vec::len).sum::<usize>().div_ceil(size).max(1);
        let mut picked = Vec::from_iter(self.sources.iter().map(|source| (source, false)));
        parts.iter().flatten().for_each(|pick| picked[pick.source as usize].1 = true);
        let centres = parallel::map(&picked, |(source, is_picked)| {
            if *is_picked { source.segment.centres() } else { Ok(Vec::new()) }
        })?;
        let centre = |pick: &Pick| centres[pick.source as usize][pick.row as usize];
        let samples = parts.iter().flatten().step_by((size / SAMPLES).max(1)).map(centre);
        let mut samples: Vec<[f32; 2]> =
            samples.filter(|[x, y]| x.is_finite() && y.is_finite()).collect();
        let tree = Node::build(&mut samples, 0..count);
        let shared = parallel::map(&parts, |picks| {
            let mut tiles = vec![Vec::new(); count];
            picks.iter().for_each(|pick| tiles[tree.tile(centre(pick))].push(*pick));
            Ok(tiles)
        })?;
        drop((parts, centres));
        let mut tiles = Vec::new();
        for tile in 0..count {
            let picks: Vec<Pick> = shared.iter().flat_map(|tiles| &tiles[tile]).copied().collect();
            // Many rows at one point cannot be told apart by place, and still have to fit in memory.
            tiles.extend(picks.chunks(size * 3 / 2).map(<[Pick]>::to_vec));
        }
        Ok(tiles)
    }
}
