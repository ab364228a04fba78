//! Sorting a record's rings into polygons.

use std::cell::OnceCell;

use geostrata_model::geometry::{hilbert_order, signed_area};

/// Edges, or rings, are passed over in groups of this many by their bounds. A coast can have
/// millions of edges and thousands of lakes.
const GROUP: usize = 512;

/// A point as the file has it: x, then y.
pub(super) type Xy = [u8; 16];

#[inline]
pub(super) fn xy(point: &Xy) -> [f64; 2] {
    let halves = point.as_chunks::<8>().0;
    [f64::from_le_bytes(halves[0]), f64::from_le_bytes(halves[1])]
}

/// West, south, east and north.
type Bounds = [f64; 4];

fn union(all: impl Iterator<Item = Bounds>) -> Bounds {
    let nothing = [f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY];
    all.fold(nothing, |a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
}

fn bounds_of<'a>(points: impl Iterator<Item = &'a Xy>) -> Bounds {
    union(points.map(xy).map(|[x, y]| [x, y, x, y]))
}

fn spans(a: Bounds, b: Bounds) -> bool {
    a[0] <= b[0] && a[1] <= b[1] && a[2] >= b[2] && a[3] >= b[3]
}

struct Ring<'a> {
    points: &'a [Xy],
    area: f64,
    bounds: Bounds,
    /// The bounds of each group of edges.
    groups: OnceCell<Vec<Bounds>>,
}

impl<'a> Ring<'a> {
    fn new(points: &'a [Xy]) -> Self {
        let (area, bounds) = (signed_area(points.iter().map(xy)), bounds_of(points.iter()));
        Self { points, area, bounds, groups: OnceCell::new() }
    }

    fn spans(&self, other: &Self) -> bool {
        spans(self.bounds, other.bounds)
    }

    /// Whether a point is inside; none if it lies on the ring.
    fn holds(&self, [x, y]: [f64; 2]) -> Option<bool> {
        let last = self.points.len().checked_sub(1)?;
        let start = |group: usize| &self.points[(group * GROUP).checked_sub(1).unwrap_or(last)];
        let groups = || self.points.chunks(GROUP).enumerate();
        let bounds = self.groups.get_or_init(|| {
            groups().map(|(group, ends)| bounds_of(ends.iter().chain([start(group)]))).collect()
        });
        let mut is_inside = false;
        for (group, ends) in
            groups().filter(|&(group, _)| bounds[group][1] <= y && y <= bounds[group][3])
        {
            let mut from = xy(start(group));
            for to in ends.iter().map(xy) {
                let ([ax, ay], [bx, by]) = ([from[0] - x, from[1] - y], [to[0] - x, to[1] - y]);
                let side = ax * by - bx * ay;
                if side == 0.0 && ax * bx <= 0.0 && ay * by <= 0.0 {
                    return None;
                }
                is_inside ^= (ay > 0.0) != (by > 0.0) && (side > 0.0) == (by > 0.0);
                from = to;
            }
        }
        Some(is_inside)
    }

    /// Whether it lies at least partly inside `outer`, going by some of its points.
    fn touches(&self, outer: &Self) -> bool {
        let sample = self.points.iter().step_by(self.points.len() / 16 + 1);
        let mut verdicts = sample.filter_map(|point| outer.holds(xy(point))).peekable();
        verdicts.peek().is_none() || verdicts.any(|is_inside| is_inside)
    }
}

/// The indices of the rings in groups that lie close together, with the bounds of each.
fn neighbours(rings: &[Ring<'_>]) -> Vec<(Bounds, Vec<usize>)> {
    let order = hilbert_order(&Vec::from_iter(
        rings.iter().map(|ring| ring.bounds.map(|edge| edge as f32)),
    ));
    let groups =
        order.chunks(GROUP).map(|group| Vec::from_iter(group.iter().map(|&index| index as usize)));
    groups.map(|group| (union(group.iter().map(|&index| rings[index].bounds)), group)).collect()
}

/// The polygons in file order, each as the indices of its outer ring and its holes.
///
/// A clockwise ring is an outer one, and any other a hole in the smallest outer ring around it.
/// Where there is no such ring its writer had the direction wrong, and it is an outer one too.
pub(super) fn polygons<'a>(rings: impl Iterator<Item = &'a [Xy]>) -> Vec<Vec<usize>> {
    let rings: Vec<Ring<'_>> = rings.map(Ring::new).collect();
    let clockwise = rings.iter().filter(|ring| ring.area < 0.0).count();
    let mut largest_first: Vec<usize> = (0..rings.len()).collect();
    largest_first.sort_by(|&a, &b| rings[b].area.abs().total_cmp(&rings[a].area.abs()));
    let (mut owners, mut candidates) = (Vec::from_iter(0..rings.len()), Vec::<usize>::new());
    if clockwise == 1 {
        largest_first.sort_by_key(|&index| rings[index].area >= 0.0);
    }
    // Each candidate's place among them.
    let (mut places, groups) =
        (vec![None::<usize>; rings.len()], OnceCell::<Vec<(Bounds, Vec<usize>)>>::new());
    for index in largest_first {
        let ring = &rings[index];
        let encloses = |&other: &usize| {
            let outer = &rings[other];
            match clockwise {
                // As in GDAL, a hole that strays over the edge, even all round, is still a hole.
                1 => ring.touches(outer) || ring.spans(outer) && outer.touches(ring),
                _ if !outer.spans(ring) => false,
                2.. if other == candidates[0] && outer.area < 0.0 => true,
                _ => ring.points.iter().find_map(|point| outer.holds(xy(point))).unwrap_or(true),
            }
        };
        let around = (ring.area >= 0.0).then(|| {
            if candidates.len() <= GROUP {
                return candidates.iter().copied().rfind(encloses);
            }
            let groups = groups.get_or_init(|| neighbours(&rings)).iter();
            let near = groups
                .filter(|(bounds, _)| spans(*bounds, ring.bounds))
                .flat_map(|(_, group)| group);
            let near = near.filter(|&&other| rings[other].spans(ring));
            let mut near: Vec<usize> = near.filter_map(|&other| places[other]).collect();
            near.sort_unstable();
            near.into_iter().map(|place| candidates[place]).rfind(encloses)
        });
        // Without directions to go by, what lies in a hole is an island.
        if let Some(outer) = around.flatten().filter(|&outer| owners[outer] == outer) {
            owners[index] = outer;
        }
        if ring.area < 0.0 || clockwise == 0 {
            places[index] = Some(candidates.len());
            candidates.push(index);
        }
    }
    let mut order: Vec<usize> = (0..rings.len()).collect();
    order.sort_by_key(|&index| (owners[index], owners[index] != index));
    order.chunk_by(|&a, &b| owners[a] == owners[b]).map(<[usize]>::to_vec).collect()
}
