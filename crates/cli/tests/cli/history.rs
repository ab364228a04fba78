//! `log`, `diff`, `marker`, `revert` and `restore`.

use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::{Sandbox, totals};

#[test]
fn log_shows_states_and_who_changed_a_row() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "marker create survey",
        "version create v",
        "row set poles P1 height=10 --version v --author north-crew",
        "post v -m 'Accept the repairs'",
    ]);
    assert_snapshot!(sandbox.transcript(&["log", "log v -n 1 --json", "log --table poles --key P1", "log --table poles --key P9"]), @r#"
    $ strata log
    STATE  MOMENT                       VERSION  AUTHOR      ROWS  MESSAGE
    3      YYYY-MM-DDThh:mm:ss.ffffffZ  default  gis-office  ~1    Accept the repairs
    1      YYYY-MM-DDThh:mm:ss.ffffffZ  default  gis-office  +3    Import poles.csv @survey
    $ strata log v -n 1 --json
    {"total":3,"states":[{"id":4,"moment":"YYYY-MM-DDThh:mm:ss.ffffffZ","author":"gis-office","message":"Post to default","version":"v","kind":"posted","tables":[],"inserted":0,"updated":0,"deleted":0,"markers":[]}]}
    $ strata log --table poles --key P1
    State 3 in default, by gis-office at YYYY-MM-DDThh:mm:ss.ffffffZ: Accept the repairs
      ~ P1
          height  9 → 10
    State 2 in v, by north-crew at YYYY-MM-DDThh:mm:ss.ffffffZ: Change a row of poles
      ~ P1
          height  9 → 10
    State 1 in default, by gis-office at YYYY-MM-DDThh:mm:ss.ffffffZ: Import poles.csv
      + P1
          material  wood
          height    9
          geometry  Point (0 0)
    $ strata log --table poles --key P9
    ! note: no state that is kept wrote a row of poles with key P9
    "#);
}

#[test]
fn diff_shows_cells_and_describes_shapes() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "version create v",
        "table alter poles --add-column tilt:float32 --version v",
        "row set poles P1 tilt=0.1 'geometry=POINT (3 4)' --version v",
        "row delete poles P2 --version v",
        "row insert poles tag=P4 height=7 --version v",
        "row set poles P3 height=13",
    ]);
    assert_snapshot!(sandbox.transcript(&["diff default v", "diff default v --common-ancestor --limit 1", "diff v default --stat", "diff v v"]), @r"
    $ strata diff default v
    poles: 1 inserted, 2 updated, 1 deleted
      column tilt added (float32)
      ~ P1
          geometry  moved 5 m
          tilt      null → 0.1
      - P2
          material  wood
          height    9
          geometry  Point (-40 0)
      ~ P3
          height  13 → 12
      + P4
          height  7
    From state 6 to 5: 1 inserted, 2 updated, 1 deleted
    $ strata diff default v --common-ancestor --limit 1
    poles: 1 inserted, 1 updated, 1 deleted
      column tilt added (float32)
      ~ P1
          geometry  moved 5 m
          tilt      null → 0.1
      and 2 more rows; raise --limit, or use --out
    From state 1 to 5: 1 inserted, 1 updated, 1 deleted
    $ strata diff v default --stat
    poles: 1 inserted, 2 updated, 1 deleted
      column tilt dropped
    From state 5 to 6: 1 inserted, 2 updated, 1 deleted
    $ strata diff v v
    From state 5 to 5: no row differs
    ");
    let diff = sandbox.json("diff default v", 0);
    assert_eq!((totals(&diff), totals(&diff["tables"][0])), ([1, 2, 1], [1, 2, 1]));
    assert_eq!(diff.get("state"), None);
}

#[test]
fn diff_shows_where_long_texts_part() {
    let sandbox = Sandbox::with_poles();
    let set = |end| format!("row set poles P1 material={}{end}", "x".repeat(100));
    sandbox.setup(&[&set("old"), &set("new")]);
    assert_snapshot!(sandbox.transcript(&["diff default@2 default"]), @r"
    $ strata diff default@2 default
    poles: 1 updated
      ~ P1
          material  …xxxxxxxxxxxxxxxold → …xxxxxxxxxxxxxxxnew
    From state 2 to 3: 1 updated
    ");
}

#[test]
fn markers_name_states() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["row delete poles P1"]);
    assert_snapshot!(sandbox.transcript(&[
        "marker create survey --at default@1",
        "marker list",
        "diff default@survey default --stat",
        "marker delete survey",
        "marker delete survey",
    ]), @r#"
    $ strata marker create survey --at default@1
    Marked state 1 as survey
    $ strata marker list
    MARKER  STATE  VERSION  MOMENT                       AUTHOR
    survey  1      default  YYYY-MM-DDThh:mm:ss.ffffffZ  gis-office
    $ strata diff default@survey default --stat
    poles: 1 deleted
    From state 1 to 2: 1 deleted
    $ strata marker delete survey
    Deleted marker survey, which named state 1
    $ strata marker delete survey
    ! error: there is no marker "survey"
    ! hint: `strata marker list` shows them
    [exit 1]
    "#);
}

#[test]
fn revert_undoes_one_state_in_its_own_version() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["version create v"]);
    for edit in ["P1 height=10", "P2 height=11", "P2 height=12"] {
        sandbox.setup(&[&format!("row set poles {edit} --version v")]);
    }
    assert_eq!(sandbox.json("revert 3", 3)["conflicts"], 1);
    assert_snapshot!(sandbox.transcript(&["revert 2", "revert 3", "revert 3 --favor edit", "diff default v"]), @r"
    $ strata revert 2
    Made state 5 in v
      poles  1 updated
    $ strata revert 3
    Stopped by 1 conflict; nothing changed
      poles P2  update-update  both changed height
    ! hint: add --favor edit to undo these too, or --favor target to keep the later work
    [exit 3]
    $ strata revert 3 --favor edit
    Made state 6 in v
      poles  1 updated
    $ strata diff default v
    From state 1 to 6: no row differs
    ");
}

#[test]
fn a_deleted_versions_state_is_not_undone_in_its_namesake() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "version create v",
        "row delete poles P1 --version v",
        "post v",
        "version delete v",
        "version create v",
    ]);
    assert_snapshot!(sandbox.transcript(&["revert 2", "revert 2 --version default"]), @r"
    $ strata revert 2
    ! error: that state was made in version v, which has been deleted
    ! hint: name the version to change with --version
    [exit 1]
    $ strata revert 2 --version default
    Made state 5 in default
      poles  1 inserted
    ");
}

#[test]
fn restore_brings_back_rows_tables_or_everything() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "row delete poles P1",
        "row delete poles P2",
        "row set poles P3 height=1",
        "version create v",
    ]);
    assert_eq!(totals(&sandbox.json("restore default@1 --table poles --key P1 P3", 0)), [1, 1, 0]);
    let whole = sandbox.json("restore default@1 --version v", 0);
    assert_eq!((totals(&whole), &whole["version"]), ([2, 1, 0], &json!("v")));
    sandbox.setup(&["table drop poles"]);
    assert_snapshot!(sandbox.transcript(&["restore default@1 --table poles", "diff default@1 default"]), @r"
    $ strata restore default@1 --table poles
    Made state 8 in default
      poles  3 inserted
    $ strata diff default@1 default
    From state 1 to 8: no row differs
    ");
}

#[test]
fn a_rows_history_says_that_it_was_pruned() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "row set poles P1 height=10",
        "marker create kept",
        "row set poles P2 height=11",
        "row set poles P1 height=12",
        "compress --prune-before 2999-01-01",
        "row set poles P1 height=13",
    ]);
    assert_snapshot!(sandbox.transcript(&["log --table poles --key P1"]), @r"
    $ strata log --table poles --key P1
    State 5 in default, by gis-office at YYYY-MM-DDThh:mm:ss.ffffffZ: Change a row of poles
      ~ P1
          height  12 → 13
    Earlier history was pruned
    ");
}

#[test]
fn a_log_of_several_pages_is_one_list() {
    let sandbox = Sandbox::with_poles();
    let db = geostrata::Database::open(&sandbox.path(".strata")).unwrap();
    for height in 100..1200 {
        let mut draft = db.edit("default").unwrap();
        draft.update("poles", &["P1".into()], &[("height", height.into())]).unwrap();
        draft.commit("Grow").unwrap();
    }
    sandbox.setup(&["marker create early --at default@2"]);
    let newest_first = Vec::from_iter((1..=1101).rev());
    for (options, listed) in [("", 1101), ("--table poles", 1101), ("-n 1001", 1001)] {
        let log = sandbox.json(&format!("log {options}"), 0);
        let ids =
            log["states"].as_array().unwrap().iter().map(|state| state["id"].as_u64().unwrap());
        assert_eq!(
            (&log["total"], &Vec::from_iter(ids)[..]),
            (&json!(1101), &newest_first[..listed])
        );
    }
    let text = sandbox.transcript(&["log"]);
    let lines = Vec::from_iter(text.lines().skip(2));
    let ids = lines.iter().map(|line| line[..5].trim_end().parse::<u64>().unwrap());
    assert_eq!(Vec::from_iter(ids), newest_first);
    assert!(lines[1099].ends_with("Grow @early"));
}
