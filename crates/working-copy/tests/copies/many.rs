//! Files of many tables, and checkins of more rows than are compared at a time.

use geostrata_core::NewTable;
use geostrata_model::{Field, Type};

use crate::site::{Site, counts, point, query};

#[test]
fn each_of_many_tables_gets_its_rows_its_index_and_its_triggers() {
    let site = Site::new();
    let names = Vec::from_iter((0..40).map(|number| format!("t{number}")));
    site.edit("default", |draft| {
        for (number, name) in (0..).zip(&names) {
            let fields = vec![Field::new("n", Type::Int64), Field::new("shape", Type::Geometry)];
            draft.create_table(NewTable::surrogate(name, fields, None))?;
            draft.insert(name, &[("n", number.into()), ("shape", "POINT (1 0)".into())])?;
        }
        Ok(())
    });
    let file = site.checkout_all();
    site.assert_shows(&file, "default", None);
    for round in 2..4 {
        let shape = point(f64::from(round)).replace("40710000", "ffffffff");
        let insert = |name| format!("INSERT INTO {name} (shape) VALUES ({shape});");
        site.sql(&file, &String::from_iter(names.iter().map(insert)));
        for name in &names {
            let indexed = query(&file, &format!("SELECT count(*) FROM rtree_{name}_shape"));
            assert_eq!(indexed, [round.to_string()]);
        }
        assert_eq!(counts(&site.checkin(&file)), [40, 0, 0]);
        site.assert_shows(&file, "default", None);
    }
}

#[test]
fn rows_keep_their_identity_however_far_apart_their_edits_lie() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(
        &file,
        "WITH RECURSIVE n(i) AS (SELECT 10000 UNION ALL SELECT i + 1 FROM n WHERE i < 18999)
        INSERT INTO lines (code, volts) SELECT i, i FROM n",
    );
    assert_eq!(counts(&site.checkin(&file)), [9000, 0, 0]);
    site.sql(&file, "UPDATE lamps SET line = '18999' WHERE fid = 1");
    site.checkin(&file);

    // The first row takes the last one's key, which that has left. Another is put back at the end.
    site.sql(
        &file,
        "UPDATE lines SET volts = volts + 1 WHERE code < 'A';
        UPDATE lines SET code = 'moved' WHERE code = '18999';
        UPDATE lines SET code = '18999' WHERE code = '10000';
        DELETE FROM lines WHERE code IN ('10001', '15000');
        INSERT INTO lines (code, volts) VALUES ('10001', 7)",
    );
    site.checkin(&file);
    let kept = (10002..18999).filter(|&code| code != 15000);
    let mut expected = vec!["10001,7".to_owned()];
    expected.extend(kept.map(|code| format!("{code},{}", code + 1)));
    expected.extend(["18999,10001", "A,230", "B,400", "moved,19000"].map(String::from));
    assert!(site.rows("lines") == expected);
    assert_eq!(site.rows("lamps"), ["1,1,moved", "2,4,B"]);
    site.assert_shows(&file, "default", None);
}
