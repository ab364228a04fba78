//! Filters and groups on encoded columns give what plain Rust gives on the same rows.

use std::collections::BTreeMap;

use geostrata_model::{Field, Type};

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
