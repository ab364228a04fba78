//! Values come back as they went in, and two spellings of one value are no difference.

use geostrata_core::{Alteration, NewTable, Scope};
use geostrata_model::{Field, Type, Value, geometry};

use crate::support::{Brief, TestDb, fields, values};

fn shape(wkt: &str) -> Value {
    let mut wkb = Vec::new();
    geometry::parse_wkt(wkt, &mut wkb).unwrap();
    Value::Geometry(wkb)
}

fn samples() -> Vec<(Type, Vec<Value>)> {
    let texts = |texts: &[&str]| texts.iter().map(|&text| text.into()).collect();
    let floats = [f64::NAN, -0.0, f64::INFINITY, f64::NEG_INFINITY, 0.5].map(Value::Float).to_vec();
    let shapes = [
        "POINT EMPTY",
        "POINT ZM (1 2 3 4)",
        "LINESTRING M (0 0 5, 1 1 6)",
        "MULTIPOLYGON (EMPTY, ((0 0, 1 0, 1 1, 0 0)))",
        "CIRCULARSTRING (0 0, 1 1, 2 0)",
        "GEOMETRYCOLLECTION Z (POINT Z (1 2 3))",
    ];
    vec![
        (Type::Boolean, vec![true.into(), false.into()]),
        (Type::Int16, vec![(-32768).into(), 32767.into()]),
        (Type::Int32, vec![i64::from(i32::MIN).into(), 0.into()]),
        (Type::Int64, vec![i64::MIN.into(), i64::MAX.into(), ((1 << 53) + 1).into()]),
        (Type::Float32, floats.clone()),
        (Type::Float64, [floats, vec![f64::MIN_POSITIVE.into(), 0.1.into()]].concat()),
        (Type::Decimal(38, 3), texts(&["0.011", "-99999999999999999999999999999999999.999"])),
        (Type::Text, texts(&["", "0042", "42", "NA", " a\0\n", "🌍"])),
        (Type::Binary, vec![Value::Binary(vec![]), Value::Binary(vec![0, 1, 255])]),
        (Type::Date, texts(&["0001-01-01", "1969-12-31", "9999-12-31"])),
        (Type::Time, texts(&["00:00:00", "23:59:59.999999"])),
        (Type::Timestamp, texts(&["1969-12-31T23:59:59.999999", "2024-03-31T02:30:00"])),
        (Type::Instant, texts(&["1969-12-31T23:59:59.999999Z", "2024-03-31T02:30:00Z"])),
        (Type::Json, texts(&["{ \"b\": 1.50, \"a\": [] }", "null", "12345678901234567890123"])),
        (Type::Geometry, shapes.map(shape).to_vec()),
    ]
}

/// A table `t` with the one row `1`, whose column `v` holds `value`.
fn holding(ty: Type, value: Value) -> TestDb {
    let db = TestDb::new(3);
    db.change("default", |draft| {
        draft.create_table(NewTable::natural(
            "t",
            fields(&[("id", Type::Int64), ("v", ty)]),
            &["id"],
        ))?;
        draft.insert("t", &[("id", 1.into()), ("v", value)]).map(drop)
    });
    db
}

fn is_change(db: &TestDb, version: &str, value: Value) -> bool {
    let outcome = db.try_change(version, |draft| draft.update("t", &[1.into()], &[("v", value)]));
    outcome.unwrap().state.is_some()
}

#[test]
fn every_type_survives_commit_post_history_and_reopening() {
    for (ty, mut samples) in samples() {
        samples.push(Value::Null);
        let mut db = holding(ty, samples[0].clone());
        db.branch("work", "default");
        db.change("work", |draft| {
            let mut others = (2..).zip(&samples[1..]);
            others.try_for_each(|(id, v)| {
                draft.insert("t", &[("id", id.into()), ("v", v.clone())]).map(drop)
            })
        });
        let posted = db.post_all("work").state.unwrap();
        db.change("default", |d| {
            (1..=samples.len()).try_for_each(|id| d.remove("t", &id.to_string()))
        });
        db.compress(None).unwrap();
        db.reopen();
        let found = values(&db.snapshot_of(posted).unwrap(), "t");
        // As text, so that NaN equals itself and -0 does not equal 0.
        let found: Vec<&Value> = found.iter().map(|row| &row[1]).collect();
        assert_eq!(format!("{found:?}"), format!("{samples:?}"), "{ty}");
    }
}

#[test]
fn every_ordered_type_can_be_a_key() {
    for (ty, mut samples) in
        samples().into_iter().filter(|(ty, _)| !matches!(ty, Type::Json | Type::Geometry))
    {
        samples.retain(|value| *value != Value::Float(0.0));
        let db = TestDb::new(4);
        db.change("default", |draft| {
            draft.create_table(NewTable::natural(
                "t",
                fields(&[("a", ty), ("b", ty)]),
                &["a", "b"],
            ))?;
            samples.iter().try_for_each(|v| {
                draft.insert("t", &[("a", v.clone()), ("b", v.clone())]).map(drop)
            })
        });
        let view = db.snapshot("default").unwrap().table("t").unwrap();
        for key in samples.iter().map(|value| vec![value.clone(); 2]) {
            assert_eq!(
                format!("{:?}", view.get(&key).unwrap()),
                format!("{:?}", Some(&key)),
                "{ty}"
            );
        }
    }
}

#[test]
fn another_spelling_is_no_change() {
    let big_endian = [&[0, 0, 0, 0, 1][..], &1_f64.to_be_bytes(), &2_f64.to_be_bytes()].concat();
    let spellings: [(Type, Value, Value); 6] = [
        (Type::Float64, f64::NAN.into(), (-f64::NAN).into()),
        (Type::Float64, 0.0.into(), (-0.0).into()),
        (Type::Decimal(5, 2), "1.50".into(), "1.5".into()),
        (Type::Instant, "2024-01-01T12:00:00Z".into(), "2024-01-01T13:00:00+01:00".into()),
        (Type::Json, r#"{"a":"A","b":[1]}"#.into(), r#"{ "b": [ 1 ], "a": "\u0041" }"#.into()),
        (Type::Geometry, shape("POINT (1 2)"), Value::Geometry(big_endian)),
    ];
    for (ty, first, second) in spellings {
        assert!(!is_change(&holding(ty, first), "default", second), "{ty}");
    }
}

#[test]
fn values_that_only_look_alike_are_a_change() {
    let pairs: [(Type, Value, Value); 6] = [
        (Type::Text, "".into(), Value::Null),
        (Type::Text, "0042".into(), "42".into()),
        (Type::Float64, f64::NAN.into(), Value::Null),
        (Type::Json, "null".into(), Value::Null),
        (Type::Json, "[9007199254740993]".into(), "[9007199254740992]".into()),
        (Type::Geometry, shape("POINT EMPTY"), Value::Null),
    ];
    for (ty, first, second) in pairs {
        assert!(is_change(&holding(ty, first), "default", second), "{ty}");
    }
}

#[test]
fn writing_a_value_again_after_its_column_widened_is_no_change() {
    let widenings: [(Type, Type, Value); 6] = [
        (Type::Int32, Type::Float64, 5.into()),
        (Type::Int64, Type::Float64, (1 << 53).into()),
        (Type::Int32, Type::Decimal(12, 2), 5.into()),
        (Type::Decimal(5, 1), Type::Decimal(9, 3), "1.5".into()),
        (Type::Float32, Type::Float64, f64::from(0.1_f32).into()),
        (Type::Date, Type::Text, "2024-05-31".into()),
    ];
    for (narrow, wide, value) in widenings {
        let db = holding(narrow, value.clone());
        db.change("default", |draft| draft.alter("t", Alteration::Widen(Field::new("v", wide))));
        assert!(!is_change(&db, "default", value), "{narrow} to {wide}");
    }
}

#[test]
fn a_value_that_a_restore_took_away_does_not_return_when_the_column_widens_again() {
    let widen = || Alteration::Widen(Field::new("v", Type::Text));
    for (first, later) in [(Value::Null, "word"), (5.into(), "05"), (5.into(), "5.0")] {
        let db = holding(Type::Int32, first.clone());
        db.change("default", |draft| {
            draft.alter("t", widen()).and_then(|()| draft.set("t", "1", "v", later))
        });
        db.change("default", |draft| draft.restore(&db.snapshot("default@1")?, &Scope::All));
        db.change("default", |draft| draft.alter("t", widen()));
        assert_eq!(db.show("default", "t"), format!("1,{first}"));
    }
}

#[test]
fn an_integer_that_no_float_holds_stops_a_widening_here_and_in_a_merge() {
    let (widen, large) = (|| Alteration::Widen(Field::new("v", Type::Float64)), (1 << 53) + 1);
    let db = holding(Type::Int64, 1.into());
    db.branch("work", "default");
    assert!(is_change(&db, "default", large.into()));
    assert!(db.try_change("default", |draft| draft.alter("t", widen())).is_err());
    db.change("work", |draft| draft.alter("t", widen()));
    assert_eq!(db.post("work", &Scope::All, Default::default()).unwrap().conflicts.len(), 1);
}

#[test]
fn a_key_that_widens_to_text_keeps_its_rows() {
    let db = holding(Type::Text, "one".into());
    db.change("default", |d| {
        ["10,ten", "2,two"].iter().try_for_each(|row| d.add("t", "id,v", row))
    });
    db.change("default", |draft| draft.alter("t", Alteration::Widen(Field::new("id", Type::Text))));
    assert_eq!(db.show("default", "t"), "1,one 10,ten 2,two");
    assert_eq!(db.show("default@2", "t"), "1,one 2,two 10,ten");
    db.assert_sound();
}
