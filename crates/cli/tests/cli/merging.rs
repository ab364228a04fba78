//! `version`, `reconcile`, `conflicts`, `resolve` and `post`.

use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::{Sandbox, totals};

/// Version `v` and `default` clash in two cells of P1, and over deleting P2.
fn conflicted() -> Sandbox {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "version create v",
        "row set poles P1 height=10 'geometry=POINT (3 4)' --version v",
        "row set poles P2 height=11 --version v",
        "row set poles P1 height=12 material=steel 'geometry=POINT (0 1)'",
        "row delete poles P2",
    ]);
    sandbox
}

#[test]
fn version_list_draws_the_tree() {
    let sandbox = conflicted();
    sandbox.setup(&[
        "version create v/a --from v",
        "version create v/a/1 --from v/a",
        "version create v/b --from v --author north-crew",
        "version create w --from default@1",
        "version create w/a --from w",
        "table alter poles --add-column note:text --version w",
        "version alter w --rename x --owner planning --description 'Add notes'",
    ]);
    assert_snapshot!(sandbox.transcript(&["version list"]), @r"
    $ strata version list
    VERSION         STATE  AGE  OWNER       AHEAD   BEHIND  CONFLICTS  DESCRIPTION
    default         5      Ns   gis-office
    ├─ v            3      Ns   gis-office  ~2      ~1 -1   2
    │  ├─ v/a       3      Ns   gis-office  0       0       0
    │  │  └─ v/a/1  3      Ns   gis-office  0       0       0
    │  └─ v/b       3      Ns   north-crew  0       0       0
    └─ x            6      Ns   planning    schema  ~1 -1   0          Add notes
       └─ w/a       1      Ns   gis-office  0       schema  0
    ");
    let v = &sandbox.json("version list", 0)["versions"][1];
    assert_eq!((totals(&v["ahead"]), totals(&v["behind"])), ([0, 2, 0], [0, 1, 1]));
    assert_eq!(json!([v["name"], v["parent"], v["conflicts"]]), json!(["v", "default", 2]));
}

#[test]
fn unposted_changes_are_given_up_only_by_force() {
    assert_snapshot!(conflicted().transcript(&["version create V", "version delete v", "version delete v --force"]), @r#"
    $ strata version create V
    ! error: there is a version "v" already
    ! hint: choose another name; names ignore case
    [exit 1]
    $ strata version delete v
    ! error: version v has unposted changes to 2 rows
    ! hint: post them with `strata post v`, or give them up with --force
    [exit 1]
    $ strata version delete v --force
    Deleted version v
    "#);
}

#[test]
fn conflicts_stop_reconcile_and_post_until_they_are_resolved() {
    assert_snapshot!(conflicted().transcript(&[
        "reconcile v",
        "resolve v --table poles --key P1 --column height --keep edit",
        "conflicts v",
        "conflicts v --out conflicts.csv",
        "resolve v --keep target",
        "post v",
        "row list poles",
        "conflicts v",
    ]), @r"
    $ strata reconcile v
    Stopped by 2 conflicts; nothing changed
      poles P1  update-update  both changed height, geometry
      poles P2  update-delete  the edit changed height, and the target deleted the row
    ! hint: `strata conflicts v` shows both sides
    [exit 3]
    $ strata resolve v --table poles --key P1 --column height --keep edit
    Kept the edit in 1 conflict; 2 still open
    ! hint: `strata resolve v --table poles --key P1 --column geometry --keep edit` keeps this version's side; target keeps the parent's, ancestor neither
    $ strata conflicts v
    poles P1  update-update: both changed height, geometry
      COLUMN    ANCESTOR     EDIT                    TARGET
      height    9            10                      12                      resolved: keep edit
      geometry  Point (0 0)  Point (3 4): moved 5 m  Point (0 1): moved 1 m

    poles P2  update-delete: the edit changed height, and the target deleted the row
      COLUMN  ANCESTOR  EDIT  TARGET
      height  9         11    (no row)

    2 open conflicts in v
    ! hint: `strata resolve v --table poles --key P1 --column geometry --keep edit` keeps this version's side; target keeps the parent's, ancestor neither
    $ strata conflicts v --out conflicts.csv
    2 open conflicts in v
    Wrote 5 rows to conflicts.csv
    ! hint: `strata resolve v --table poles --key P1 --column geometry --keep edit` keeps this version's side; target keeps the parent's, ancestor neither
    $ strata resolve v --keep target
    Kept the target in 2 conflicts; 0 still open
    ! hint: the decisions take effect with `strata reconcile v` or `strata post v`
    $ strata post v
    Made state 6 in default
      poles  1 updated
    $ strata row list poles
    tag  material  height  geometry
    P1   steel     10      Point (0 1)
    P3   steel     12      Point (80 5)
    $ strata conflicts v
    No conflicts in v
    ");
}

#[test]
fn json_counts_open_conflicts() {
    let sandbox = conflicted();
    for (command, status) in
        [("reconcile v", 3), ("reconcile --all", 3), ("post v", 3), ("conflicts v", 0)]
    {
        let object = sandbox.json(command, status);
        assert_eq!((&object["conflicts"], object.get("state")), (&json!(2), None), "{command}");
    }
    let first = &sandbox.json("conflicts v", 0)["conflict_details"][0];
    assert_eq!(["ancestor", "edit", "target"].map(|side| &first[side]["height"]), [9, 10, 12]);
    assert_eq!(sandbox.json("resolve v --table poles --key P2 --keep edit", 0)["conflicts"], 1);
    let posted = sandbox.json("post v --favor target", 0);
    assert_eq!(
        (totals(&posted), &posted["conflicts"], &posted["state"]),
        ([1, 0, 0], &json!(0), &json!(6))
    );
}

#[test]
fn the_suggested_command_resolves_the_conflict() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "version create 'north crew'",
        "row insert poles \"tag=it's\" height=1 --version 'north crew'",
        "row insert poles \"tag=it's\" height=2",
    ]);
    let transcript = sandbox.transcript(&["conflicts 'north crew'"]);
    let suggested = transcript.split('`').nth(1).unwrap().strip_prefix("strata ").unwrap();
    assert_eq!(sandbox.json(suggested, 0)["conflicts"], 0);
}

#[test]
fn by_object_makes_edits_of_different_columns_conflict() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "version create v",
        "row set poles P1 height=10 --version v",
        "row set poles P1 material=steel",
    ]);
    assert_snapshot!(sandbox.transcript(&["post v --by object", "conflicts v", "reconcile v --by attribute"]), @r"
    $ strata post v --by object
    Stopped by 1 conflict; nothing changed
      poles P1  update-update  both changed the row, in material, height
    ! hint: `strata conflicts v` shows both sides
    [exit 3]
    $ strata conflicts v
    poles P1  update-update: both changed the row, in material, height
      COLUMN    ANCESTOR  EDIT  TARGET
      material  wood      wood  steel
      height    9         10    9

    1 open conflict in v
    ! hint: `strata resolve v --table poles --key P1 --keep edit` keeps this version's side; target keeps the parent's, ancestor neither
    $ strata reconcile v --by attribute
    Made state 4 in v
      poles  1 updated
    ");
}

#[test]
fn constraint_and_schema_conflicts_are_explained() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "table create lamps --column id:text --column pole:text --key id --references pole:poles",
        "version create v",
        "row insert lamps id=L1 pole=P3 --version v",
        "table alter poles --rename-column height:metres --version v",
        "row delete poles P3",
        "table alter poles --rename-column height:length",
    ]);
    assert_snapshot!(sandbox.transcript(&["conflicts v"]), @r"
    $ strata conflicts v
    poles  schema: the edit named it metres, and the target length

    lamps L1  constraint: it refers to poles P3, which would not exist
      COLUMN  ANCESTOR  EDIT  TARGET
      pole    (no row)  P3    (no row)

    2 open conflicts in v
    ! hint: `strata resolve v --table poles --column metres --schema --keep edit` keeps this version's side; target keeps the parent's, ancestor neither
    ");
}

#[test]
fn reconcile_all_carries_on_past_conflicts() {
    let sandbox = conflicted();
    sandbox.setup(&[
        "version create old --from default@1",
        "version create old/child --from old",
        "version create new",
    ]);
    assert_snapshot!(sandbox.transcript(&["reconcile --all", "reconcile --all --favor edit"]), @r"
    $ strata reconcile --all
    v          2 conflicts
    old        state 6: 1 updated, 1 deleted
    old/child  state 7: 1 updated, 1 deleted
    new        up to date
    Reconciled 2 of 4 versions; 1 stopped by conflicts
    ! hint: `strata conflicts v` shows both sides
    [exit 3]
    $ strata reconcile --all --favor edit
    v          state 8: 1 updated
    old        up to date
    old/child  up to date
    new        up to date
    Reconciled 1 of 4 versions
    ");
}

#[test]
fn a_partial_post_leaves_the_rest_in_the_version() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["version create v"]);
    for key in ["P1", "P2", "P3"] {
        sandbox.setup(&[&format!("row set poles {key} height=20 --version v")]);
    }
    assert_snapshot!(sandbox.transcript(&["post v --table poles --key P1 P3", "diff default v", "post v --table poles", "post v"]), @r"
    $ strata post v --table poles --key P1 P3
    Made state 5 in default
      poles  2 updated
    $ strata diff default v
    poles: 1 updated
      ~ P2
          height  9 → 20
    From state 5 to 6: 1 updated
    $ strata post v --table poles
    Made state 7 in default
      poles  1 updated
    $ strata post v
    Nothing changed in default
    ");
}

#[test]
fn json_lists_every_conflict_of_a_long_list() {
    let sandbox = Sandbox::empty();
    for value in ["old", "ours", "theirs"] {
        let rows = String::from_iter((0..120).map(|id| format!("{id},{value}\n")));
        sandbox.write(&format!("{value}.csv"), format!("id,value\n{rows}"));
    }
    sandbox.setup(&[
        "init",
        "import old.csv --table t --key id",
        "version create v",
        "import ours.csv --table t --version v",
        "import theirs.csv --table t",
    ]);
    let listed = sandbox.json("conflicts v", 0);
    let details = listed["conflict_details"].as_array().unwrap();
    let found = details.iter().map(|it| [it["key"].clone(), it["edit"]["value"].clone()]);
    assert!(found.eq((0..120).map(|id| [json!(id.to_string()), json!("ours")])));
}
