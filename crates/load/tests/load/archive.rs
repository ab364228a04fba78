//! Replaying Esri archive classes.

use geostrata_load::{ImportOptions, ImportedHistory, Silent, import_archive};
use geostrata_model::{ErrorKind, Position, Result, StateId};

use crate::site::{Site, totals};

const BRANCH: &str = "OBJECTID,name,GDB_FROM_DATE,GDB_IS_DELETE,GDB_BRANCH_ID,GDB_ARCHIVE_OID
2,b,2020-01-01 00:00:00,0,0,2
1,a,2020-01-01 00:00:00,0,0,1
1,last,2021-01-01 00:00:00,0,0,4
1,first,2021-01-01 00:00:00,0,0,3
2,unposted,2021-06-01 00:00:00,0,7,5
2,b,2022-01-01 00:00:00,1,0,6
";

const TRADITIONAL: &str = "OBJECTID,size,GDB_FROM_DATE,GDB_TO_DATE
1,10,2020-01-01 00:00:00,2020-06-01 00:00:00
1,11,2020-06-01 00:00:00,9999-12-31 23:59:59
2,20,2020-06-01 00:00:00,2021-01-01 00:00:00
3,30,2021-01-01 00:00:00,2021-01-01 00:00:00
";

fn replay(site: &Site, files: &[(&str, &str)]) -> Result<ImportedHistory> {
    let paths: Vec<_> = files.iter().map(|(name, text)| site.file(name, text)).collect();
    import_archive(&site.db, &paths, &ImportOptions::default(), &Silent)
}

#[test]
fn classes_are_interleaved_with_a_state_for_each_moment() {
    let site = Site::new();
    let imported = replay(&site, &[("t.csv", BRANCH), ("u.csv", TRADITIONAL)]).unwrap();
    assert_eq!((imported.states, totals(&imported.outcome)), (4, [4, 2, 2]));
    assert_eq!(site.columns(), ["OBJECTID:integer", "name:text"]);
    for (day, t, u) in [
        ("2020-01-01", &["1|a", "2|b"][..], &["1|10"][..]),
        ("2020-12-31", &["1|a", "2|b"], &["1|11", "2|20"]),
        ("2021-12-31", &["1|last", "2|b"], &["1|11"]),
        ("2022-01-01", &["1|last"], &["1|11"]),
    ] {
        let at = format!("default@{day}");
        assert_eq!(
            (site.rows(&at, "t"), site.rows(&at, "u")),
            (
                t.iter().map(ToString::to_string).collect(),
                u.iter().map(ToString::to_string).collect()
            ),
            "{day}"
        );
    }
}

#[test]
fn a_later_export_appends_and_may_overlap() {
    let site = Site::new();
    replay(&site, &[("u.csv", TRADITIONAL)]).unwrap();
    let delta = "OBJECTID,size,GDB_FROM_DATE,GDB_TO_DATE,note
1,11,2020-06-01 00:00:00,2023-01-01 00:00:00,
4,40,2023-01-01 00:00:00,9999-12-31 23:59:59,new
";
    let imported = replay(&site, &[("u.csv", delta)]).unwrap();
    assert_eq!((imported.states, imported.known), (1, 1));
    assert_eq!(site.rows("default", "u"), ["4|40|new"]);
    assert_eq!(replay(&site, &[("u.csv", delta)]).unwrap().states, 0);
}

#[test]
fn history_older_than_the_newest_state_is_refused() {
    let site = Site::new();
    replay(&site, &[("u.csv", TRADITIONAL)]).unwrap();
    let error = replay(&site, &[("t.csv", BRANCH)]).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Refused && error.hint().unwrap().contains("new database"),
        "{error}"
    );
    assert_eq!(site.db.newest_state().unwrap(), StateId(3));
}

#[test]
fn a_fault_anywhere_stops_it_before_the_first_state() {
    let site = Site::new();
    for (row, position) in [
        (",5,2022-01-01 00:00:00,9999-12-31 23:59:59", Some(Position::Line(6))),
        ("5,5,2022-01-01 00:00:00,2021-01-01 00:00:00", Some(Position::Line(6))),
        ("5,5,2999-01-01 00:00:00,9999-12-31 23:59:59", Some(Position::Line(6))),
        ("1,12,2020-06-01 00:00:00,9999-12-31 23:59:59", None),
    ] {
        let error = replay(&site, &[("u.csv", &format!("{TRADITIONAL}{row}\n"))]).unwrap_err();
        assert_eq!(error.place().position, position, "{error}");
    }
    assert_eq!(site.db.newest_state().unwrap(), StateId::EMPTY);
}
