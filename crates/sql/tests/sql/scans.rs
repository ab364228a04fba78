//! Filters and groups on encoded columns give what plain Rust gives on the same rows.

use std::collections::BTreeMap;

use geostrata_model::{Field, Type, Value};

use crate::site::Site;

const ROWS: i64 = 24_000;
const USES: [&str; 4] = ["park", "", "shop", "École"];

struct Lot {
    id: i64,
    land_use: Option<&'static str>,
    owner: String,
    year: Option<i64>,
    area: f64,
}

/// A table of many zones, with edits scattered over it, and the same rows in memory.
fn lots() -> (Site, Vec<Lot>) {
    let site = Site::empty();
    let (text, integer) = (Type::Text, Type::Int32);
    let columns = [
        ("id", integer),
        ("land_use", text),
        ("owner", text),
        ("year", integer),
        ("area", Type::Float64),
    ];
    site.define("lots", columns.map(|(name, ty)| Field::new(name, ty)).into(), &["id"]);
    site.run(&format!(
        "INSERT INTO lots SELECT n,
           CASE n % 5 WHEN 0 THEN 'park' WHEN 1 THEN '' WHEN 2 THEN 'shop' WHEN 3 THEN 'École' END,
           'Owner of the lot number ' || (n * 7919 % 20011),
           CASE WHEN n % 7 > 0 THEN 1800 + n / 100 END,
           CASE WHEN n = 5 THEN 'NaN'::DOUBLE ELSE (n % 1000 - 500)::DOUBLE / 4 END
         FROM generate_series(0, {}) AS numbers(n)",
        ROWS - 1
    ));
    site.run("UPDATE lots SET land_use = 'farm', year = 1700 WHERE id % 97 = 0; DELETE FROM lots WHERE id % 101 = 0");
    let lot = |id: i64| Lot {
        id,
        land_use: if id % 97 == 0 { Some("farm") } else { USES.get(id as usize % 5).copied() },
        owner: format!("Owner of the lot number {}", id * 7919 % 20011),
        year: if id % 97 == 0 { Some(1700) } else { (id % 7 > 0).then_some(1800 + id / 100) },
        area: if id == 5 { f64::NAN } else { (id % 1000 - 500) as f64 / 4.0 },
    };
    (site, (0..ROWS).filter(|id| id % 101 != 0).map(lot).collect())
}

type Test = fn(&Lot) -> bool;

const CONDITIONS: [(&str, Test); 15] = [
    ("true", |_| true),
    ("land_use = 'park' AND year < 1850", |it| {
        it.land_use == Some("park") && it.year.is_some_and(|year| year < 1850)
    }),
    ("land_use = ''", |it| it.land_use == Some("")),
    ("land_use IN ('farm', 'École')", |it| matches!(it.land_use, Some("farm" | "École"))),
    ("land_use > 'park'", |it| it.land_use > Some("park")),
    ("land_use IS NULL", |it| it.land_use.is_none()),
    ("year BETWEEN 1810 AND 1811", |it| matches!(it.year, Some(1810..=1811))),
    ("year > 2038", |it| it.year > Some(2038)),
    ("year = 1700 OR year = 1900", |it| matches!(it.year, Some(1700 | 1900))),
    ("year = 3000", |_| false),
    ("owner = 'Owner of the lot number 1234'", |it| it.owner == "Owner of the lot number 1234"),
    ("owner LIKE 'Owner of the lot number 123%'", |it| {
        it.owner.starts_with("Owner of the lot number 123")
    }),
    ("area > 124", |it| it.area > 124.0 || it.area.is_nan()),
    ("area = -0.0::DOUBLE", |it| it.area == 0.0),
    ("area <= -124.75", |it| it.area <= -124.75),
];

#[test]
fn filters_and_groups_agree_with_a_model_before_and_after_compress_and_with_an_index() {
    let (site, lots) = lots();
    let query = |condition| {
        format!(
            "SELECT land_use, count(*), sum(id), max(year) FROM lots WHERE {condition} GROUP BY 1 ORDER BY 1 NULLS FIRST"
        )
    };
    assert!(site.ask(&format!("EXPLAIN {}", query("true"))).contains("lots, grouped"));
    for round in 0..3 {
        for (condition, test) in CONDITIONS {
            let mut groups = BTreeMap::<_, (i64, i64, Option<i64>)>::new();
            for lot in lots.iter().filter(|lot| test(lot)) {
                let (count, sum, year) = groups.entry(lot.land_use).or_default();
                (*count, *sum, *year) = (*count + 1, *sum + lot.id, lot.year.max(*year));
            }
            let line = |(land_use, (count, sum, year)): (Option<&str>, (_, _, Option<i64>))| {
                let year = year.map(|year| year.to_string()).unwrap_or_default();
                format!("{},{count},{sum},{year}", land_use.unwrap_or_default())
            };
            let expected = Vec::from_iter(groups.into_iter().map(line)).join(";");
            assert_eq!(site.ask(&query(condition)), expected, "{condition}, in round {round}");
        }
        site.db.compress(None).unwrap();
        if round == 1 {
            let mut draft = site.db.edit("default").unwrap();
            for column in ["owner", "year", "land_use", "area"] {
                let index = geostrata_core::Rule::Indexed(vec![column.into()]);
                draft.alter_table("lots", geostrata_core::Alteration::Constrain(index)).unwrap();
            }
            draft.commit("Index").unwrap();
        }
    }
    assert_eq!(site.db.check().unwrap().problems, [""; 0]);
}

#[test]
fn object_ids_can_be_joined_to_their_rows() {
    let site = Site::new();
    let query =
        "SELECT objectid, tag, height FROM object_ids('poles') JOIN poles USING (tag) ORDER BY 1";
    assert_eq!(site.ask(query), "1,P1,9;2,P2,11.5;3,P3,;4,Q1,7");
    site.run("UPDATE poles SET tag = 'Z' WHERE tag = 'P2'; DELETE FROM poles WHERE tag = 'P1'");
    site.run("INSERT INTO poles (tag) VALUES ('A')");
    assert_eq!(site.ask(query), "2,Z,11.5;3,P3,;4,Q1,7;5,A,");
}

#[test]
fn nan_is_one_value_above_all_numbers_and_an_infinity_can_be_a_maximum() {
    let site = Site::empty();
    let columns =
        [("id", Type::Int32), ("g", Type::Int32), ("x", Type::Float64), ("y", Type::Float32)];
    site.define("t", columns.map(|(name, ty)| Field::new(name, ty)).into(), &["id"]);
    let floats = [
        (1, 1.0),
        (1, f64::NAN),
        (1, 5.0),
        (1, -f64::NAN),
        (1, 2.0),
        (2, f64::NEG_INFINITY),
        (3, f64::INFINITY),
        (4, -f64::NAN),
        (5, -0.0),
    ];
    let mut draft = site.db.edit("default").unwrap();
    for (id, (group, float)) in (0..).zip(floats) {
        let cells = [
            ("id", Value::Integer(id)),
            ("g", Value::Integer(group)),
            ("x", Value::Float(float)),
            ("y", Value::Float(float)),
        ];
        draft.insert("t", &cells).unwrap();
    }
    draft.commit("Measure").unwrap();
    let extremes = site.ask("SELECT 1.0::DOUBLE, 'NaN'::DOUBLE UNION ALL SELECT '-inf'::DOUBLE, '-inf'::DOUBLE UNION ALL SELECT 'inf'::DOUBLE, 'inf'::DOUBLE UNION ALL SELECT 'NaN'::DOUBLE, 'NaN'::DOUBLE ORDER BY 1");
    for x in ["x", "y"] {
        site.gives(&[
            (
                &format!("SELECT min({x}), max({x}) FROM t WHERE g < 5 GROUP BY g ORDER BY 1"),
                &extremes,
            ),
            (&format!("SELECT id FROM t WHERE {x} < 0"), "5"),
            (&format!("SELECT id FROM t WHERE {x} = 0"), "8"),
            (&format!("SELECT id FROM t WHERE {x} = 'NaN'"), "1;3;7"),
            (&format!("SELECT count(*) FROM t GROUP BY {x} ORDER BY {x} DESC LIMIT 2"), "3;1"),
            (&format!("SELECT min({x}), min({x} - {x}) FROM t WHERE g IN (1, 3)"), "1,0"),
        ]);
    }
}

#[test]
fn long_negative_decimals_and_far_dates_are_compared_exactly() {
    let site = Site::empty();
    let columns = [
        ("id", Type::Int32),
        ("w", Type::Decimal(38, 6)),
        ("day", Type::Date),
        ("at", Type::Instant),
    ];
    site.define("t", columns.map(|(name, ty)| Field::new(name, ty)).into(), &["id"]);
    site.run(
        "INSERT INTO t VALUES (1, '-1234567890123.456789', '9999-12-31', '2020-01-01T00:00:00Z'),
         (2, '-1234567890123.456788', '0001-01-01', '2020-01-01T00:00:00Z')",
    );
    site.gives(&[
        ("SELECT id FROM t WHERE w = -1234567890123.456789", "1"),
        ("SELECT id FROM t WHERE w IN (-1234567890123.456788, 5)", "2"),
        ("SELECT id FROM t WHERE w BETWEEN -1234567890123.456788 AND 0", "2"),
        ("SELECT id FROM t WHERE day > now()", "1"),
        ("SELECT id FROM t WHERE day < at", "2"),
        ("SELECT id FROM t WHERE day > current_date - INTERVAL '1 day'", "1"),
        ("SELECT id FROM t WHERE day BETWEEN TIMESTAMP '2020-01-01 00:00:00' AND DATE '9999-12-31'", "1"),
    ]);
}
