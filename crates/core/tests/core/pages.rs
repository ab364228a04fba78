//! Filters, indexes and pages against plain filtering of all the rows.

use geostrata_core::{Expect, Filter, NewTable, Start};
use geostrata_model::{ErrorKind, OnDelete, Type, Value};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::*;

fn row(random: &mut StdRng, n: i64) -> Vec<Value> {
    let block = ["", "a", "a\0", "ab", "b"][n as usize % 5];
    vec![block.into(), (n / 5 - 100).into(), random.random_range(0..300).into()]
}

#[test]
fn filtered_pages_by_offset_and_by_cursor_are_the_filtered_rows() {
    let (db, mut random) = (TestDb::new(1), StdRng::seed_from_u64(1));
    let columns = fields(&[("block", Type::Text), ("lot", Type::Int32), ("owner", Type::Int64)]);
    db.change("default", |d| {
        d.create_table(NewTable::natural("lots", columns.clone(), &["block", "lot"])).map(drop)
    });
    for step in [1, 7, 400] {
        let written = Vec::from_iter((0..6000).step_by(step).map(|n| row(&mut random, n)));
        db.change("default", |d| d.write("lots", &rows(columns.clone(), &written), Expect::Any));
    }
    let at = db.snapshot("default").unwrap();
    let (view, all) = (at.table("lots").unwrap(), values(&at, "lots"));
    for round in 0..40 {
        let like = &all[random.random_range(0..all.len())];
        let named = Vec::from_iter((0..3).filter(|column| round >> column & 1 == 1));
        let equal = named.iter().map(|&at| (columns[at].name.clone(), like[at].clone())).collect();
        let (from, upto) = ((round % 3 == 0).then_some("a"), (round % 5 == 0).then_some("ab"));
        let filter = Filter {
            equal,
            key_from: from.map(Value::from),
            key_upto: upto.map(Value::from),
            ..Filter::default()
        };
        let passes = |row: &&Vec<Value>| {
            let block = &*row[0].to_string();
            named.iter().all(|&at| row[at] == like[at])
                && from <= Some(block)
                && upto.is_none_or(|upto| block <= upto)
        };
        let wanted = Vec::from_iter(all.iter().filter(passes).map(|row| row[1].clone()));
        let pages = view.scan(&filter).unwrap().pages();
        let lots = |start: &Start| {
            let page = pages.page(start, 700).unwrap();
            let lots =
                (0..page.stamps.len()).map(|row| Value::at(page.batch.column(1), Type::Int32, row));
            (Vec::from_iter(lots), page.last().filter(|_| page.more).map(<[u8]>::to_vec))
        };
        let (mut read, mut next) = (Vec::new(), Some(Start::Offset(0)));
        while let Some(start) = next {
            let (page, last) = lots(&start);
            assert_eq!(page, lots(&Start::Offset(read.len() as u64)).0);
            read.extend(page);
            next = last.map(Start::After);
        }
        assert_eq!(
            (read, pages.total().unwrap()),
            (wanted.clone(), wanted.len() as u64),
            "{filter:?}"
        );
    }
}

#[test]
fn constraints_hold_once_an_index_answers_for_them() {
    let db = poles();
    db.change("default", |draft| {
        let poles =
            Vec::from_iter((10..5000).map(|n| vec![format!("P{n}").into(), Value::Integer(n)]));
        draft.write(
            "poles",
            &rows(fields(&[("tag", Type::Text), ("serial", Type::Int32)]), &poles),
            Expect::Any,
        )?;
        let hung = Vec::from_iter(
            (10..5000).map(|n| vec![format!("T{n}").into(), format!("P{n}").into()]),
        );
        draft.write(
            "transformers",
            &rows(fields(&[("tag", Type::Text), ("pole", Type::Text)]), &hung),
            Expect::Any,
        )
    });
    for n in 10..16 {
        let (pole, refused) = (format!("P{n}"), ErrorKind::Constraint);
        assert_eq!(
            failure(db.try_change("default", |d| d.set("poles", "P1", "serial", &n.to_string()))),
            refused
        );
        assert_eq!(failure(db.try_change("default", |d| d.remove("poles", &pole))), refused);
        db.change("default", |d| d.set("transformers", &format!("T{n}"), "pole", "P2"));
        db.change("default", |d| d.remove("poles", &pole));
        db.change("default", |d| d.set("poles", "P1", "serial", &n.to_string()));
    }
    db.change("default", |d| d.alter("transformers", refer("pole", "poles", OnDelete::Cascade)));
    assert_eq!(db.try_change("default", |d| d.remove("poles", "P2")).unwrap().counts().deleted, 7);
}
