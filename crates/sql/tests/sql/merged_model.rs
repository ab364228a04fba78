//! Random edits and merges under defaults, a range, a computed column and checks, against a model in memory.

use std::collections::{BTreeMap, BTreeSet};

use geostrata_core::{Alteration, MergeOptions, Rule, Scope, Side};
use geostrata_model::{Field, Type};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::site::{Site, ask};

/// What a version shows: `low` and `high` by key, and the parts of its definition that vary.
#[derive(Clone, Debug, Default, PartialEq)]
struct Content {
    rows: BTreeMap<u8, [i64; 2]>,
    /// `fall` is this many times `high - low`, and once more.
    factor: i64,
    /// Whether there is the check that `fall` is under 8.
    is_capped: bool,
    /// How far the default of `high` lies below 6.
    lowered: i64,
    /// How far the least value of `high` lies above 0.
    least: i64,
}

fn agreed<T: PartialEq + Copy>(ancestor: T, edit: T, target: T) -> Option<T> {
    if edit == ancestor || edit == target {
        Some(target)
    } else {
        (target == ancestor).then_some(edit)
    }
}

impl Content {
    fn fall(&self, [low, high]: [i64; 2]) -> i64 {
        (self.factor + 1) * (high - low)
    }

    fn is_valid(&self) -> bool {
        let passes = |&row: &[i64; 2]| {
            row[0].max(self.least) <= row[1] && !(self.is_capped && self.fall(row) >= 8)
        };
        self.least <= 6 - self.lowered && self.rows.values().all(passes)
    }

    fn text(&self) -> String {
        let row = |(key, &row): (&u8, &[i64; 2])| {
            format!("{key},{},{},{}", row[0], row[1], self.fall(row))
        };
        Vec::from_iter(self.rows.iter().map(row)).join(";")
    }

    /// None if there is a conflict of any kind.
    fn merged(sides: [&Self; 3]) -> Option<Self> {
        let mut rows = BTreeMap::new();
        for key in BTreeSet::from_iter(sides.iter().flat_map(|side| side.rows.keys())) {
            let row = match sides.map(|side| side.rows.get(key).copied()) {
                [Some(a), Some(e), Some(t)] => {
                    Some([agreed(a[0], e[0], t[0])?, agreed(a[1], e[1], t[1])?])
                }
                [ancestor, edit, target] => agreed(ancestor, edit, target)?,
            };
            rows.extend(row.map(|row| (*key, row)));
        }
        let [a, e, t] = sides;
        let (factor, is_capped) =
            (agreed(a.factor, e.factor, t.factor)?, agreed(a.is_capped, e.is_capped, t.is_capped)?);
        let lowered = agreed(a.lowered, e.lowered, t.lowered)?;
        let least = agreed(a.least, e.least, t.least)?;
        Some(Self { rows, factor, is_capped, lowered, least }).filter(Self::is_valid)
    }
}

fn formula(factor: i64) -> Rule {
    Rule::Computed("fall".into(), format!("{} * (high - low)", factor + 1))
}

fn at_least(least: i64) -> Rule {
    Rule::Range("high".into(), Some(least.to_string()), None)
}

/// Tries one random change. Returns what it would come to, and whether the database took it.
fn edit(site: &Site, version: &str, mut content: Content, random: &mut StdRng) -> (Content, bool) {
    let (key, value) = (random.random_range(0..4), random.random_range(0..8));
    let run = |sql: String| site.sql.clone().at(version).execute(&sql, "Edit").is_ok();
    let is_taken = match (random.random_range(0..12), content.rows.get_mut(&key)) {
        (0, _) => {
            content.factor = value % 2;
            site.alter(version, "t", formula(content.factor)).is_ok()
        }
        (1, _) => {
            content.is_capped = !content.is_capped;
            let change =
                if content.is_capped { Alteration::Constrain } else { Alteration::Unconstrain };
            let cap = change(Rule::Check("cap".into(), "fall < 8".into()));
            site.change(version, |draft| draft.alter_table("t", cap)).is_ok()
        }
        (10, _) => {
            content.lowered = value % 2 * 4;
            let default = Rule::Default("high".into(), (6 - content.lowered).to_string());
            site.alter(version, "t", default).is_ok()
        }
        (11, _) => {
            content.least = value % 2 * 3;
            site.alter(version, "t", at_least(content.least)).is_ok()
        }
        (_, None) => {
            content.rows.insert(key, [value, 6 - content.lowered]);
            run(format!("INSERT INTO t (id, low) VALUES ({key}, {value})"))
        }
        (2, Some(_)) => {
            content.rows.remove(&key);
            run(format!("DELETE FROM t WHERE id = {key}"))
        }
        (which, Some(row)) => {
            row[which % 2] = value;
            run(format!("UPDATE t SET {} = {value} WHERE id = {key}", ["low", "high"][which % 2]))
        }
    };
    (content, is_taken)
}

/// What the database holds, for after a merge whose conflicts it has decided.
fn read(site: &Site, version: &str) -> Content {
    let model = site.db.snapshot(version).unwrap().schema().definitions().tables.remove(0);
    let text = ask(&site.sql.clone().at(version), "SELECT id, low, high FROM t");
    let row = |row: &str| {
        let cells = Vec::from_iter(row.split(',').map(|cell| cell.parse::<i64>().unwrap()));
        (cells[0] as u8, [cells[1], cells[2]])
    };
    Content {
        rows: text.split_terminator(';').map(row).collect(),
        factor: i64::from(model.columns[3].computed.as_ref().unwrap().starts_with('2')),
        is_capped: model.checks.len() == 2,
        lowered: 6 - model.columns[2].default.as_ref().unwrap().parse::<i64>().unwrap(),
        least: model.columns[2].min.as_ref().unwrap().parse().unwrap(),
    }
}

#[test]
fn merges_fill_and_check_as_the_model_does() {
    let (mut clean, mut decided) = (0, 0);
    for seed in 0..8 {
        let (site, mut random) = (Site::empty(), StdRng::seed_from_u64(seed));
        site.define(
            "t",
            Vec::from(["id", "low", "high", "fall"].map(|it| Field::new(it, Type::Int64))),
            &["id"],
        );
        for rule in [
            Rule::Default("high".into(), "6".into()),
            Rule::Check("up".into(), "low <= high".into()),
            formula(0),
            at_least(0),
        ] {
            site.alter("default", "t", rule).unwrap();
        }
        site.db.create_version("v", "default", "").unwrap();
        // The base, the version and its parent.
        let mut sides: [Content; 3] = Default::default();
        for step in 0..80 {
            let at = format!("seed {seed}, step {step}: {sides:?}");
            if random.random_bool(0.8) {
                let side = random.random_range(1..3);
                let (next, is_taken) =
                    edit(&site, ["", "v", "default"][side], sides[side].clone(), &mut random);
                assert_eq!(is_taken, next.is_valid(), "{at}");
                sides[side] = if is_taken { next } else { sides[side].clone() };
            } else {
                let posts = random.random_bool(0.5);
                let merge = |favor| {
                    let options = MergeOptions { favor, ..MergeOptions::default() };
                    let outcome = if posts {
                        site.db.post("v", &Scope::All, options)
                    } else {
                        site.db.reconcile("v", options)
                    };
                    outcome.unwrap().conflicts.is_empty()
                };
                let expected = Content::merged(sides.each_ref());
                assert_eq!(merge(None), expected.is_some(), "{at}");
                *(if expected.is_some() { &mut clean } else { &mut decided }) += 1;
                let favor = [Side::Edit, Side::Target][random.random_range(0..2)];
                let Some(merged) =
                    expected.or_else(|| merge(Some(favor)).then(|| read(&site, "v")))
                else {
                    continue;
                };
                assert!(merged.is_valid(), "{at}");
                let parent = if posts { merged.clone() } else { sides[2].clone() };
                sides = [parent.clone(), merged, parent];
            }
            for (version, content) in ["v", "default"].into_iter().zip(&sides[1..]) {
                assert_eq!(
                    ask(&site.sql.clone().at(version), "SELECT * FROM t"),
                    content.text(),
                    "{at}"
                );
            }
        }
    }
    assert!(clean > 20 && decided > 10, "{clean} clean merges and {decided} with conflicts");
}
