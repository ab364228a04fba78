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
    replay_in(Some("UTC"), site, files)
}

fn replay_in(zone: Option<&str>, site: &Site, files: &[(&str, &str)]) -> Result<ImportedHistory> {
    let time_zone = zone.map(|zone| jiff::tz::TimeZone::get(zone).expect("a zone"));
    let paths: Vec<_> = files.iter().map(|(name, text)| site.file(name, text)).collect();
    import_archive(
        &site.db,
        &paths,
        &ImportOptions { time_zone, ..ImportOptions::default() },
        &Silent,
    )
}

/// The moment and the author of each state.
fn states(site: &Site) -> Vec<(String, String)> {
    let newest = site.db.newest_state().expect("a state");
    let all = (1..=newest.0).map(|id| site.db.state(StateId(id)).expect("a state"));
    all.map(|state| (state.moment.to_string(), state.author)).collect()
}

#[test]
fn local_times_need_their_zone_and_keep_their_order_when_the_clocks_go_back() {
    let archive = "OBJECTID,size,GDB_FROM_DATE,GDB_TO_DATE
1,1,2021-07-01 12:00:00,2021-11-07 01:50:00
1,2,2021-11-07 01:50:00,2021-11-07 01:10:00
1,3,2021-11-07 01:10:00,2021-11-07 01:20:00
1,4,2021-11-07 01:20:00,9999-12-31 23:59:59
";
    let (site, zone) = (Site::new(), Some("America/Chicago"));
    let error = replay_in(None, &site, &[("t.csv", archive)]).unwrap_err();
    assert!(error.hint().unwrap().contains("--time-zone"), "{error}");
    let skipped = format!("{archive}2,1,2021-03-14 02:30:00,9999-12-31 23:59:59\n");
    let error = replay_in(zone, &site, &[("t.csv", &skipped)]).unwrap_err();
    assert_eq!(error.place().position, Some(Position::Line(6)), "{error}");

    replay_in(zone, &site, &[("t.csv", archive)]).unwrap();
    let moments = ["07-01T17:00", "11-07T06:50", "11-07T07:10", "11-07T07:20"];
    assert_eq!(
        Vec::from_iter(states(&site).into_iter().map(|(moment, _)| moment)),
        moments.map(|moment| format!("2021-{moment}:00Z"))
    );
    assert_eq!(site.rows("default", "t"), ["1|4"]);
}

#[test]
fn a_state_has_the_editors_that_the_archive_names() {
    let archive = "OBJECTID,last_edited_user,GDB_FROM_DATE,GDB_IS_DELETE,GDB_DELETED_BY
1,survey,2020-01-01 00:00:00,0,
2,mapping,2020-01-01 00:00:00,0,
1,survey,2020-02-01 00:00:00,1,records
3,,2020-03-01 00:00:00,0,
";
    let site = Site::new();
    replay_in(None, &site, &[("t.csv", archive)]).unwrap();
    let authors = Vec::from_iter(states(&site).into_iter().map(|(_, author)| author));
    assert_eq!(authors, ["mapping, survey", "records", &site.db.author()]);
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
