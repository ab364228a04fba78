//! Under random edits and merges, looking around the changes finds what whole validations differ by.

use std::collections::{BTreeMap, BTreeSet};

use geostrata_core::{MergeOptions, Scope, Side, Violation};
use geostrata_model::{Field, RuleDefinition, RuleKind, Type, Value};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::rules::square;
use crate::site::{Site, shape};

/// The lots start as a grid of this many unit squares each way.
const SIDE: u32 = 7;
const TABLES: [&str; 4] = ["lots", "sheds", "pipes", "valves"];

fn rules() -> Vec<RuleDefinition> {
    use RuleKind::*;
    let kinds: [(RuleKind, &[&str]); 13] = [
        (NoOverlap, &["lots"]),
        (NoOverlap, &["pipes"]),
        (NoOverlap, &["valves"]),
        (NoOverlap, &["sheds", "pipes"]),
        (NoGaps, &["lots"]),
        (CoveredBy, &["sheds", "lots"]),
        (CoveredBy, &["pipes", "lots"]),
        (PointOnLine, &["valves", "pipes"]),
        (PointAtEnd, &["valves", "pipes"]),
        (EndsAtPoints, &["pipes", "valves"]),
        (NoDangles, &["pipes"]),
        (NoCrossings, &["pipes"]),
        (NoCrossings, &["pipes", "sheds"]),
    ];
    let rule = |(kind, tables): (RuleKind, &[&str])| {
        RuleDefinition::topology(format!("{kind:?} {tables:?}"), kind, tables)
    };
    kinds.map(rule).into()
}

fn any_shape(random: &mut StdRng, table: &str) -> String {
    // Most places coincide, some nearly do, and a few just fail to.
    let mut near = |range: std::ops::Range<u32>| {
        f64::from(random.random_range(range))
            + [0.0, 0.0, 0.0, 0.0, 0.0003, 0.004][random.random_range(0..6)]
    };
    match table {
        "lots" => square(near(0..SIDE + 1), near(0..SIDE + 1), near(1..3)),
        "sheds" => square(near(0..SIDE) + 0.5, near(0..SIDE), near(1..2)),
        "pipes" => {
            let y = near(0..3);
            format!(
                "'LINESTRING({} {y}, {} {y}, {} {})'",
                near(0..2),
                near(2..5),
                near(0..5),
                near(0..5)
            )
        }
        _ => format!("'POINT({} {})'", near(0..3), near(0..2)),
    }
}

fn any_edit(random: &mut StdRng) -> String {
    let table = TABLES[random.random_range(0..6_usize).saturating_sub(2)];
    let id = random.random_range(0..if table == "lots" { SIDE * SIDE + 8 } else { 6 });
    let delete = format!("DELETE FROM {table} WHERE id = {id}");
    match random.random_range(0..5) {
        0 | 1 => delete,
        _ => format!("{delete}; INSERT INTO {table} VALUES ({id}, {})", any_shape(random, table)),
    }
}

/// The violations of `after` that `before` lacks, as the manual defines that.
fn difference(site: &Site, before: &[Violation], after: &[Violation]) -> Vec<Violation> {
    let has = |all: &[Violation], one: &Violation| {
        all.iter().any(|it| (&it.rule, &it.id) == (&one.rule, &one.id))
    };
    let mut gone = Vec::from_iter(before.iter().filter(|it| !has(after, it)));
    let overlay = |expression: &str, a: &Value, b: &Violation| {
        let shapes = vec![a.clone(), Value::Geometry(b.place.clone().unwrap())];
        let expression = expression.replace("A, B", "ST_GeomFromWKB($1), ST_GeomFromWKB($2)");
        let answer = site.sql.clone().parameters(shapes).query(&format!("SELECT {expression}"));
        answer.unwrap().values().unwrap().remove(0).remove(0)
    };
    let worse = |one: &Violation| {
        let mut one = one.clone();
        one.mark_as_worse();
        one
    };
    let added = |one: &Violation| {
        if one.rows.is_empty() {
            let whole = Value::Geometry(one.place.clone().unwrap());
            let gaps = before.iter().filter(|it| it.rows.is_empty());
            let shares_area = |it: &&Violation| {
                overlay("ST_Area(ST_Intersection(A, B)) > 0", &whole, it) == true.into()
            };
            let old = Vec::from_iter(gaps.filter(shares_area));
            let Some(first) = old.first() else { return Some(one.clone()) };
            let rest = old.iter().fold(whole, |rest, it| overlay("ST_Difference(A, B)", &rest, it));
            let is_wide = "ST_Area(ST_Buffer(ST_Difference(A, B), -0.0005)) > 0";
            return (overlay(is_wide, &rest, first) == true.into()).then(|| worse(one));
        }
        if let Some(old) = before.iter().find(|it| (&it.rule, &it.id) == (&one.rule, &one.id)) {
            let (then, now) = old.size.zip(one.size)?;
            return (now.amount - then.amount > now.margin).then(|| worse(one));
        }
        let is_same = |it: &&Violation| {
            (&it.rule, &it.place, &it.problem) == (&one.rule, &one.place, &one.problem)
        };
        gone.iter().position(is_same).map(|at| gone.remove(at)).is_none().then(|| one.clone())
    };
    after.iter().filter_map(added).collect()
}

#[test]
fn a_post_adds_what_two_whole_validations_differ_by() {
    let seeds = std::env::var("STRATA_TEST_SEEDS").map_or(2, |text| text.parse().unwrap());
    let mut broken = BTreeSet::new();
    for seed in 0..seeds {
        let mut random = StdRng::seed_from_u64(seed);
        let site = Site::empty();
        for table in TABLES {
            site.define(
                table,
                vec![Field::new("id", Type::Int64), shape("geom", "EPSG:28992")],
                &["id"],
            );
        }
        let cell =
            |id| format!("({id}, {})", square(f64::from(id % SIDE), f64::from(id / SIDE), 1.0));
        site.run(&format!(
            "INSERT INTO lots VALUES {}",
            Vec::from_iter((0..SIDE * SIDE).map(cell)).join(",")
        ));
        site.draft_in("default", |draft| {
            rules().into_iter().try_for_each(|it| draft.save_rule(it))
        })
        .unwrap();
        let ruled = site.db.snapshot("default").unwrap();
        let versions = ["a", "b"].map(|name| site.db.create_version(name, "default", "").unwrap());
        let options = MergeOptions { favor: Some(Side::Edit), ..MergeOptions::default() };
        for step in 0..20 {
            for version in &versions {
                let edits =
                    Vec::from_iter((0..random.random_range(1..4)).map(|_| any_edit(&mut random)));
                site.edit_in(&version.name, &edits.join(";"));
            }
            let version = &versions[random.random_range(0..2)];
            let review = site.db.review(version, options).unwrap();
            let [before, after] =
                [&review.before, &review.after].map(|it| it.validate(None).unwrap());
            let brief = |all: &[Violation]| {
                Vec::from_iter(all.iter().map(|it| format!("{} {it}", it.rule)))
            };
            let expected = difference(&site, &before, &after);
            assert_eq!(brief(&review.violations), brief(&expected), "seed {seed}, step {step}");
            broken.extend(expected.iter().map(|it| it.rule.clone()));

            // The post goes through exactly when they have all been accepted.
            let post = || site.db.post(&version.name, &Scope::All, options);
            assert_eq!(post().is_ok(), expected.is_empty(), "seed {seed}, step {step}");
            site.db.reconcile(&version.name, options).unwrap();
            let mut ids = BTreeMap::<_, Vec<_>>::new();
            expected.into_iter().for_each(|it| ids.entry(it.rule).or_default().push(it.id));
            site.draft_in(&version.name, |draft| {
                ids.iter().try_for_each(|(rule, ids)| draft.accept_violations(rule, ids, "Tested"))
            })
            .unwrap();
            post().unwrap_or_else(|error| panic!("seed {seed}, step {step}: {error}"));
            let labels = Scope::Tables(ids.keys().map(|rule| format!("rule {rule}")).collect());
            site.draft_in("default", |draft| draft.restore(&ruled, &labels)).unwrap();
        }
    }
    assert_eq!(broken, rules().into_iter().map(|rule| rule.name).collect());
}
