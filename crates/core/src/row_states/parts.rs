//! Cutting row states into parts that are compact in time and in place.

use arrow::array::AsArray;
use geostrata_model::{Column, Result, geometry};

use super::period::Write;
use crate::store::segment::Pick;
use crate::view::{Node, SAMPLES};
use crate::{TableView, parallel};

const FEWEST_ROWS: usize = 1024;
const MOST_BYTES: usize = 8 << 20;

/// How many of `rows` rows go into each part that is read, or skipped, as a whole.
///
/// A reader of a small area pays for the list of all the parts, and for a few of the parts. Their
/// sum is least when parts grow with the square root of the rows.
pub fn rows_per_part(rows: usize, row_bytes: usize) -> usize {
    (4 * rows.isqrt()).max(FEWEST_ROWS).min(MOST_BYTES / row_bytes.max(1)).max(1)
}

/// `rows_at` counts the writes of each moment. One that has a large share of them gets parts of
/// its own, which a reader of an earlier moment skips.
pub(super) fn cut(
    view: &TableView,
    writes: Vec<Write>,
    rows_at: &[usize],
    indexed: bool,
) -> Result<Vec<Vec<Write>>> {
    let large = (writes.len() / 8).max(FEWEST_ROWS);
    let own: Vec<usize> = (0..rows_at.len()).filter(|&at| rows_at[at] >= large).collect();
    let mut bands = vec![Vec::new(); own.len() + 1];
    for write in writes {
        bands[own.binary_search(&(write.moment as usize)).unwrap_or(own.len())].push(write);
    }
    let mut parts = Vec::new();
    for band in bands {
        let size = rows_per_part(band.len(), view.row_bytes());
        let Some(column) = view.table.geometry().filter(|_| band.len() > size) else {
            parts.extend(band.chunks(size).map(<[Write]>::to_vec));
            continue;
        };
        let centres = centres(view, column, &band, indexed)?;
        let samples = centres.iter().copied().step_by((size / SAMPLES).max(1));
        let mut samples: Vec<_> = samples.filter(|[x, y]| x.is_finite() && y.is_finite()).collect();
        let mut tiles = vec![Vec::new(); band.len().div_ceil(size)];
        let tree = Node::build(&mut samples, 0..tiles.len());
        let places = parallel::map(&centres.chunks(1 << 16).collect::<Vec<_>>(), |centres| {
            Ok(centres.iter().map(|&centre| tree.tile(centre) as u32).collect::<Vec<_>>())
        })?;
        for (write, tile) in band.into_iter().zip(places.into_iter().flatten()) {
            tiles[tile as usize].push(write);
        }
        for tile in tiles {
            // Many rows at one point cannot be told apart by place.
            parts.extend(tile.chunks(size * 2).map(<[Write]>::to_vec));
        }
    }
    Ok(parts)
}

/// Where each row lies; NaN for one without a shape. A segment's index is read whole, so for a
/// few of its rows the shapes themselves cost less.
fn centres(
    view: &TableView,
    column: &Column,
    writes: &[Write],
    indexed: bool,
) -> Result<Vec<[f32; 2]>> {
    let mut picked: Vec<_> = view.sources.iter().map(|source| (&source.segment, 0)).collect();
    writes.iter().for_each(|write| picked[write.shown().source as usize].1 += 1);
    let known = parallel::map(&picked, |(segment, rows)| {
        (indexed && rows * 16 > segment.rows()).then(|| segment.centres()).transpose()
    })?;
    let batches: Vec<_> = view.batches(writes.len()).collect();
    let centres = parallel::map(&batches, |rows| {
        let picks = writes[rows.clone()].iter().map(|write| write.shown());
        let unknown =
            |pick: Pick| if known[pick.source as usize].is_none() { pick } else { Pick::NONE };
        let unknown: Vec<Pick> = picks.clone().map(unknown).collect();
        let shapes = view.reader(&unknown)?.cells(column, column.ty)?;
        let centre = |(pick, wkb): (Pick, Option<&[u8]>)| match &known[pick.source as usize] {
            Some(centres) => Ok(centres[pick.row as usize]),
            None => {
                Ok(wkb.map(geometry::extent).transpose()?.flatten().map_or([f32::NAN; 2], |e| {
                    [e.x0.midpoint(e.x1) as f32, e.y0.midpoint(e.y1) as f32]
                }))
            }
        };
        picks.zip(shapes.as_binary::<i32>()).map(centre).collect::<Result<Vec<_>>>()
    })?;
    Ok(centres.concat())
}
