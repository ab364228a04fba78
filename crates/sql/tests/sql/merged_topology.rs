//! Random edits, exceptions and posts under topology, against a model in memory. All shapes lie on
//! a grid, so the model needs no geometry.

use std::collections::{BTreeMap, BTreeSet};

use geostrata_core::{MergeOptions, Scope, Side};
use geostrata_model::{Field, RuleDefinition, RuleKind, Type};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::rules::square;
use crate::site::{Site, shape};

const FAVORING_EDIT: MergeOptions =
    MergeOptions { by: geostrata_core::By::Attribute, favor: Some(Side::Edit) };

fn lots_under(kind: RuleKind, rows: &str) -> Site {
    let site = Site::empty();
    site.define("lots", vec![Field::new("id", Type::Int64), shape("geom", "EPSG:28992")], &["id"]);
    site.run(&format!("INSERT INTO lots VALUES {rows}"));
    site.add_rule("default", RuleDefinition::topology("r", kind, &["lots"]));
    site.db.create_version("v", "default", "").unwrap();
    site
}

/// What both sides leave of each entry. Where they differ, the edit's stands.
fn merged<K: Ord + Copy, V: PartialEq + Copy>(sides: [&BTreeMap<K, V>; 3]) -> BTreeMap<K, V> {
    let entry = |key: &K| {
        let [ancestor, edit, target] = sides.map(|side| side.get(key));
        Some((*key, *if edit == ancestor { target } else { edit }?))
    };
    sides.iter().flat_map(|side| side.keys()).filter_map(entry).collect()
}

/// Lots in one row, each from one x to another, and the accepted width of some pairs' overlaps.
#[derive(Clone, Debug, Default)]
struct Strip {
    lots: BTreeMap<u8, [i32; 2]>,
    accepted: BTreeMap<[u8; 2], i32>,
}

impl Strip {
    /// Where each pair overlaps.
    fn overlaps(&self) -> BTreeMap<[u8; 2], [i32; 2]> {
        let pairs = self.lots.iter().flat_map(|a| self.lots.range(a.0 + 1..).map(move |b| (a, b)));
        let common = pairs.map(|((a, p), (b, q))| ([*a, *b], [p[0].max(q[0]), p[1].min(q[1])]));
        common.filter(|(_, [west, east])| west < east).collect()
    }

    fn unaccepted(&self) -> BTreeMap<[u8; 2], [i32; 2]> {
        let mut overlaps = self.overlaps();
        overlaps.retain(|pair, [west, east]| self.accepted.get(pair) < Some(&(*east - *west)));
        overlaps
    }

    fn added_since(&self, before: &Self) -> Vec<[u8; 2]> {
        let then = before.overlaps();
        let now = self.overlaps();
        let mut gone = Vec::from_iter(then.iter().filter(|(pair, _)| !now.contains_key(*pair)));
        let mut added = self.unaccepted();
        // An accepted overlap, too, may be an old one under other keys.
        for (pair, place) in &now {
            let is_old = match then.get(pair) {
                Some([west, east]) => place[1] - place[0] <= east - west,
                None => {
                    gone.iter().position(|it| it.1 == place).map(|at| gone.remove(at)).is_some()
                }
            };
            if is_old {
                added.remove(pair);
            }
        }
        added.into_keys().collect()
    }

    fn lapsed(mut self) -> Self {
        self.accepted.retain(|pair, _| pair.iter().all(|id| self.lots.contains_key(id)));
        self
    }
}

fn strip_lot([west, east]: [i32; 2]) -> String {
    format!("'POLYGON(({west} 0, {east} 0, {east} 1, {west} 1, {west} 0))'")
}

fn pairs(violations: &[geostrata_core::Violation]) -> Vec<[u8; 2]> {
    let open = violations.iter().filter(|it| it.exception.is_none());
    open.map(|it| [0, 1].map(|row| it.rows[row].key.parse().unwrap())).collect()
}

#[test]
fn overlaps_and_their_exceptions_merge_as_the_model_does() {
    let mut refused = 0;
    let mut excepted = 0;
    for seed in 0..6 {
        let mut random = StdRng::seed_from_u64(seed);
        let rows = format!("(0, {}), (1, {})", strip_lot([0, 4]), strip_lot([2, 6]));
        let site = lots_under(RuleKind::NoOverlap, &rows);
        let start = Strip { lots: [(0, [0, 4]), (1, [2, 6])].into(), ..Strip::default() };
        let [mut base, mut edit, mut target] = [(); 3].map(|()| start.clone());
        for step in 0..70 {
            let at = format!("seed {seed}, step {step}: {base:?} {edit:?} {target:?}");
            match random.random_range(0..10) {
                0 => {
                    site.accept_all("v", "r");
                    let widths = edit.overlaps().into_iter().map(|(pair, x)| (pair, x[1] - x[0]));
                    edit.accepted.extend(widths);
                }
                1..=3 => {
                    // Of two changes to one exception, the target's stands.
                    let both = Strip {
                        lots: merged([&base.lots, &edit.lots, &target.lots]),
                        accepted: merged([&base.accepted, &target.accepted, &edit.accepted]),
                    };
                    let both = both.lapsed();
                    let added = both.added_since(&target);
                    let review = site.db.review(&site.db.version("v").unwrap(), FAVORING_EDIT);
                    assert_eq!(pairs(&review.unwrap().violations), added, "{at}");
                    let post = site.db.post("v", &Scope::All, FAVORING_EDIT);
                    assert_eq!(post.is_ok(), added.is_empty(), "{at}");
                    if added.is_empty() {
                        excepted += usize::from(both.accepted != target.accepted);
                        target = both.clone();
                    } else {
                        refused += 1;
                        site.db.reconcile("v", FAVORING_EDIT).unwrap();
                    }
                    base = target.clone();
                    edit = both;
                }
                choice => {
                    let (version, side) =
                        if choice < 7 { ("v", &mut edit) } else { ("default", &mut target) };
                    let id = random.random_range(0..4);
                    let west = random.random_range(0..9);
                    let span = [west, west + random.random_range(1..5)];
                    let mut next = side.clone();
                    let mut sql = format!("DELETE FROM lots WHERE id = {id}");
                    next.lots.remove(&id);
                    if random.random_bool(0.8) {
                        sql += &format!("; INSERT INTO lots VALUES ({id}, {})", strip_lot(span));
                        next.lots.insert(id, span);
                    }
                    let next = next.lapsed();
                    let is_allowed = version == "v" || next.added_since(side).is_empty();
                    let done = site.sql.clone().at(version).execute(&sql, "Edit");
                    assert_eq!(done.is_ok(), is_allowed, "{sql} at {at}");
                    if is_allowed {
                        *side = next;
                    }
                }
            }
            for (version, side) in [("v", &edit), ("default", &target)] {
                let found = site.db.snapshot(version).unwrap().validate(None).unwrap();
                assert_eq!(pairs(&found), Vec::from_iter(side.unaccepted().into_keys()), "{at}");
            }
        }
    }
    assert!(refused > 20 && excepted > 10, "{refused} refused, {excepted} with exceptions");
}

/// The lots start as a grid of this many unit squares each way.
const SIDE: i32 = 9;

/// The cells of each gap, by flood fill.
fn gaps(lots: &BTreeMap<i32, ()>) -> Vec<BTreeSet<[i32; 2]>> {
    let is_inside = |cell: &[i32; 2]| cell.iter().all(|at| (0..SIDE).contains(at));
    let cells = (-1..=SIDE).flat_map(|x| (-1..=SIDE).map(move |y| [x, y]));
    let is_bare =
        |cell: &[i32; 2]| !is_inside(cell) || !lots.contains_key(&(cell[0] * SIDE + cell[1]));
    let mut bare = BTreeSet::from_iter(cells.filter(is_bare));
    let mut areas = Vec::new();
    while let Some(first) = bare.pop_first() {
        let mut area = BTreeSet::new();
        let mut next = vec![first];
        while let Some([x, y]) = next.pop() {
            area.insert([x, y]);
            let around = [[x - 1, y], [x + 1, y], [x, y - 1], [x, y + 1]];
            next.extend(around.into_iter().filter(|cell| bare.remove(cell)));
        }
        areas.extend(area.iter().all(is_inside).then_some(area));
    }
    areas
}

#[test]
fn gaps_are_added_where_the_model_adds_them() {
    let cell =
        |id: i32| format!("({id}, {})", square(f64::from(id / SIDE), f64::from(id % SIDE), 1.0));
    let mut grown = 0;
    let mut posted = 0;
    for seed in 0..4 {
        let mut random = StdRng::seed_from_u64(seed);
        let lots = (0..SIDE * SIDE).filter(|_| random.random_bool(0.8)).map(|id| (id, ()));
        let mut target = BTreeMap::from_iter(lots);
        let rows = Vec::from_iter(target.keys().copied().map(cell)).join(",");
        let site = lots_under(RuleKind::NoGaps, &rows);
        for step in 0..25 {
            let base = target.clone();
            let mut edit = target.clone();
            let version = site.db.create_version(&format!("v{step}"), "default", "").unwrap();
            // The sizes of the gaps that have a cell which was in none before.
            let added = |before: &BTreeMap<i32, ()>, after: &BTreeMap<i32, ()>| {
                let old = BTreeSet::from_iter(gaps(before).into_iter().flatten());
                let added = gaps(after).into_iter().filter(|gap| !gap.is_subset(&old));
                BTreeSet::from_iter(added.map(|gap| (gap.len(), !gap.is_disjoint(&old))))
            };
            for (name, side) in [(&*version.name, &mut edit), ("default", &mut target)] {
                // Half of the edits are next to a gap.
                let cells = Vec::from_iter(gaps(side).into_iter().flatten());
                let id = match cells.choose(&mut random).filter(|_| random.random_bool(0.5)) {
                    Some([x, y]) => x * SIDE + y + [-SIDE, -1, 1, SIDE][random.random_range(0..4)],
                    None => random.random_range(0..SIDE * SIDE),
                };
                let mut next = side.clone();
                let sql = match next.insert(id, ()) {
                    Some(()) => {
                        next.remove(&id);
                        format!("DELETE FROM lots WHERE id = {id}")
                    }
                    None => format!("INSERT INTO lots VALUES {}", cell(id)),
                };
                let is_allowed = name != "default" || added(side, &next).is_empty();
                let done = site.sql.clone().at(name).execute(&sql, "Edit");
                assert_eq!(done.is_ok(), is_allowed, "seed {seed}, step {step}: {sql}");
                if is_allowed {
                    *side = next;
                }
            }
            let both = merged([&base, &edit, &target]);
            let found = site.would_add(&version.name).into_iter();
            let found =
                found.map(|it| (it.size.unwrap().amount as usize, it.problem.contains("worse")));
            let expected = added(&target, &both);
            assert_eq!(BTreeSet::from_iter(found), expected, "seed {seed}, step {step}");
            grown += expected.iter().filter(|(_, has_grown)| *has_grown).count();
            if expected.is_empty() {
                site.db.post(&version.name, &Scope::All, MergeOptions::default()).unwrap();
                target = both;
                posted += 1;
            }
        }
    }
    assert!(grown > 10 && posted > 20, "{grown} gaps grew, and {posted} posts went through");
}
