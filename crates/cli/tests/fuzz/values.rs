//! Geometry, coordinate systems, values, keys, references, conditions and addresses.

use geostrata::sql::{Expression, Session, Sql};
use geostrata::{Crs, Extent, Filter, Result, Type, Value};
use geostrata_core::{key_text, parse_key};
use geostrata_formats::spelling::{Habits, Survey};
use geostrata_formats::{Loss, json};
use geostrata_model::convert::{convert, infer};
use geostrata_model::geometry::{self, Measures, Shape};
use geostrata_remote::postgres::Address;

use crate::runner::Target;
use crate::site::{COLUMNS, Site};

const SHAPES: [&str; 10] = [
    "POINT (1 -2.5e3)",
    "POINT ZM EMPTY",
    "SRID=4326;MULTIPOINT M ((1 2 3), EMPTY, 4 5 6)",
    "MULTILINESTRING Z ((0 0 1, 1 1 2), (2 2 3, 3 3 4))",
    "MULTIPOLYGON (((0 0, 9 0, 9 9, 0 0), (5 1, 8 4, 8 1, 5 1)), EMPTY)",
    "GEOMETRYCOLLECTION (POINT (1 2), GEOMETRYCOLLECTION (LINESTRING (0 0, 1 1)))",
    "CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0)))",
    "MULTISURFACE (CURVEPOLYGON (CIRCULARSTRING (0 0, 2 0, 0 0)), ((0 0, 1 0, 1 1, 0 0)))",
    "TIN Z (((0 0 0, 1 0 0, 0 1 0, 0 0 0)))",
    "POLYHEDRALSURFACE (((0 0, 1 0, 0 1, 0 0)))",
];

fn wkb_of(text: &str) -> Result<Vec<u8>> {
    let mut wkb = Vec::new();
    geometry::parse_ewkt(text, &mut wkb).map(|_| wkb)
}

/// Does with a geometry that was accepted all that the store and the writers do.
fn exercise(wkb: &[u8]) -> Result<()> {
    let (mut normal, mut flat, mut text) = (Vec::new(), Vec::new(), String::new());
    geometry::normalize_into(wkb, &mut normal)?;
    geometry::write_wkt(&normal, &mut text).unwrap();
    assert_eq!(wkb_of(&text).unwrap(), normal, "{text}");
    geometry::extent(&normal).unwrap();
    geometry::intersects(&normal, &Extent { x0: 0.5, y0: 0.5, x1: 1.5, y1: 1.5 }).unwrap();
    geometry::flatten(&normal, Measures::Drop, &mut flat).unwrap();
    assert!(Shape::parse(&flat).unwrap().is_simple());
    geometry::describe_change(&normal, &flat, None);
    text.clear();
    if json::write_geometry(&normal, Loss::Refuse, &mut text).is_ok() {
        let read = json::read_geometry(serde_json::from_str(&text).unwrap());
        assert_eq!(read.unwrap(), normal, "{text}");
    }
    Ok(())
}

#[test]
fn wkt() {
    Target::new().run(1000, |mutator| exercise(&wkb_of(&mutator.text(&SHAPES))?));
}

#[test]
fn wkb() {
    let mut samples = Vec::from(SHAPES.map(|text| wkb_of(text).unwrap()));
    // Big-endian EWKB of a line, with Z and an SRID.
    let head = [0, 0xa0, 0, 0, 2, 0, 0, 0x10, 0xe6, 0, 0, 0, 2];
    samples.push([&head[..], &1f64.to_be_bytes().repeat(6)].concat());
    Target::new().run(1000, |mutator| exercise(&mutator.bytes(&samples)));
}

#[test]
fn geojson_geometry() {
    let samples = SHAPES.map(|text| {
        let mut out = String::new();
        json::write_geometry(&wkb_of(text).unwrap(), Loss::Accept, &mut out).unwrap();
        out
    });
    Target::new().run(1000, |mutator| {
        let text = mutator.text(&samples);
        let raw = serde_json::from_str(&text).unwrap_or(serde_json::value::RawValue::NULL);
        exercise(&json::read_geometry(raw)?)
    });
}

#[test]
fn coordinate_systems() {
    let target = Target::new();
    let codes = ["urn:ogc:def:crs:EPSG::28992", "OGC:CRS84", "EPSG:7415", "EPSG:2263", "EPSG:4978"];
    let known = codes.map(|code| Crs::parse(code).unwrap());
    let spellings = |crs: &Crs| [crs.wkt1(), crs.wkt2(), crs.projjson().map(|it| it.to_string())];
    let mut samples = Vec::from_iter(known.iter().flat_map(spellings).flatten());
    samples.extend(codes.map(String::from));
    target.run(150, |mutator| {
        let crs = Crs::parse(&mutator.text(&samples))?;
        let other = mutator.pick(&known);
        assert_eq!(crs.is_equivalent(other), other.is_equivalent(&crs), "{crs}");
        spellings(&crs).iter().flatten().try_for_each(|text| Crs::parse(text).map(drop))
    });
}

#[test]
fn cells() {
    let mut samples = Vec::from_iter(COLUMNS.iter().flat_map(|&(_, ty, all)| all.map(|v| (ty, v))));
    samples.retain(|(_, text)| !text.is_empty());
    Target::new().run(1000, |mutator| {
        let (ty, text) = *mutator.pick(&samples);
        let (text, other) = (mutator.text(&[text]), mutator.pick(&COLUMNS).1);
        let cell = [Value::Text(text.clone())];
        let inferred = infer(Type::Empty, &text);
        assert!(inferred == Type::Empty || Value::array(&cell, inferred).is_ok(), "{text:?}");
        let array = Value::array(&cell, ty)?;
        let shown = Value::at(&array, ty, 0).to_string();
        let again = Value::array(&[shown.as_str().into()], ty).unwrap();
        assert_eq!(Value::at(&again, ty, 0).to_string(), shown, "{text:?}");
        drop(convert(&array, ty, other));
        Ok(())
    });
}

#[test]
fn spellings() {
    let samples = [
        "1.234,5",
        "-1,234.50",
        "1 234",
        "31/12/2024",
        "12/31/2024 3:05:09 PM",
        "1.2.2024 13:00",
        "2024-12-31 23:59:00+01",
        "3-Jan-2024",
        "7:05 am",
        "Yes",
    ];
    Target::new().run(1000, |mutator| {
        let (text, mut survey) = (mutator.text(&samples), Survey::default());
        survey.add(&text);
        survey.add(samples[mutator.below(samples.len())]);
        let habits = Habits::of([&survey], *mutator.pick(&[Some(b','), Some(b';'), None]), None);
        let (ty, mut scratch) = (mutator.pick(&COLUMNS).1, Default::default());
        Value::array(&[survey.reading(ty, habits).plain(&text, &mut scratch)?.into()], ty).map(drop)
    });
}

#[test]
fn keys() {
    let (target, site) = (Target::new(), Site::new());
    let view = site.db.snapshot("default").unwrap().table("things").unwrap();
    let mut table = geostrata::Table::clone(view.table());
    table.key = table.columns[..14].iter().map(|column| column.id).collect();
    let sample = key_text(&COLUMNS.map(|(_, _, values)| values[0].into())[..14]);
    target.run(300, |mutator| {
        let text = key_text(&parse_key(&table, &mutator.text(&[&sample]))?);
        assert_eq!(key_text(&parse_key(&table, &text).unwrap()), text);
        Ok(())
    });
}

#[test]
fn references() {
    let (target, site) = (Target::new(), Site::new());
    site.db.create_version("repairs", "default", "").unwrap();
    let samples =
        ["default@2", "@1", "3", "repairs@2024-05-31", "repairs@2024-05-31T14:00:00+02:00"];
    target.run(500, |mutator| {
        assert!(site.db.snapshot(&mutator.text(&samples))?.id().0 <= 3);
        Ok(())
    });
}

#[test]
fn conditions() {
    let (target, site) = (Target::new(), Site::new());
    let sql = [
        "tag LIKE 'P%' AND (height + 1 > 9.5 OR NOT flag) AND n IN (1, 2)",
        "things.day BETWEEN DATE '2000-01-01' AND '2030-01-01' AND exact / small < 0.1",
        "ST_DWithin(geom, ST_GeomFromText('POINT (1 2)'), 5) OR substr(note, 1, 2) IS NULL",
        "CASE WHEN local + INTERVAL '1 day' < instant THEN CAST(medium AS DECIMAL(12, 2)) % 3 END = 1",
    ];
    let cql2 = [
        "CASEI(tag) LIKE CASEI('p%') AND NOT (\"height\" * 2 <= 3 OR n IS NULL)",
        "S_INTERSECTS(geom, BBOX(0, -1, 5, 5)) OR S_WITHIN(geom, POLYGON((0 0, 9 0, 9 9, 0 0)))",
        "day > DATE('2001-02-03') AND instant <> TIMESTAMP('2024-01-01T00:00:00Z') AND n IN (1, 2)",
    ];
    target.run(200, |mutator| {
        let expression = match mutator.below(2) {
            0 => Expression::parse(&mutator.text(&sql))?,
            _ => Expression::parse_cql2(&mutator.text(&cql2), 64, &|wkb| Ok(wkb.to_vec()))?,
        };
        let (view, mut filter) = (site.db.snapshot("default")?.table("things")?, Filter::default());
        expression.apply(view, &mut filter)?.scan(&filter)?.values().map(drop)
    });
}

#[test]
fn queries() {
    let (target, site) = (Target::new(), Site::new());
    let sql = Sql::new(Session::local(&site.db));
    let samples = [
        "SELECT tag, sum(exact) AS total FROM things GROUP BY 1 ORDER BY 2 LIMIT 2 OFFSET 1",
        "WITH a AS (SELECT * FROM \"things@default@1\") SELECT n FROM a JOIN things USING (n)",
        "EXPLAIN SELECT ST_Area(geom), round(height, 1) FROM things WHERE tag IN ('P1', 'P3')",
    ];
    target.run(60, |mutator| sql.query(&mutator.text(&samples))?.values().map(drop));
}

#[test]
fn postgres_addresses() {
    let samples = [
        "postgresql://gis:s%40cret@localhost:5432/assets?sslmode=require&connect_timeout=3",
        "postgres://[::1]:1,localhost/a%20b?options=-c%20x&host=%2Frun",
    ];
    Target::new().run(500, |mutator| {
        drop(Address::parse_with(&mutator.text(&samples), |_| None, None)?.to_string());
        Ok(())
    });
}
