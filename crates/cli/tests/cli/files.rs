//! `import`, `export`, `apply` and files of differences.

use insta::assert_snapshot;

use crate::sandbox::{POLES, Sandbox, totals};

#[test]
fn import_stores_only_what_differs() {
    let sandbox = Sandbox::with_poles();
    sandbox.write("poles.csv", POLES.replace("P1,wood", "P1,steel").replace("P3", "P4"));
    let imported = sandbox.json("import poles.csv", 0);
    assert_eq!(
        (totals(&imported), &imported["state"], &imported["conflicts"]),
        ([1, 1, 1], &2.into(), &0.into())
    );
    assert_eq!(sandbox.json("import poles.csv", 0).get("state"), None);
    assert_snapshot!(sandbox.transcript(&["import poles.csv"]), @r"
    $ strata import poles.csv
    Nothing changed in default
    ");
}

#[test]
fn a_table_comes_back_unchanged_through_every_format() {
    let sandbox = Sandbox::with_poles();
    for extension in ["csv", "tsv", "gpkg", "parquet", "sqlite"] {
        assert_eq!(sandbox.json(&format!("export poles out.{extension}"), 0)["rows"], 3);
        let imported = sandbox.json(&format!("import out.{extension} --table poles --whole"), 0);
        assert_eq!(imported.get("state"), None, "{extension}");
    }
    assert_eq!(sandbox.read("out.csv"), POLES);
}

#[test]
fn export_chooses_rows_and_columns_and_does_not_overwrite_unasked() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["row set poles P1 height=10"]);
    assert_snapshot!(sandbox.transcript(&[
        "export poles out.csv",
        "export poles out.csv",
        "export poles out.csv --overwrite --at default@1 --columns tag,height --bbox -50,-1,1,1",
    ]), @r"
    $ strata export poles out.csv
    Wrote 3 rows at state 2 to out.csv
    $ strata export poles out.csv
    ! error: out.csv: the file exists
    ! hint: add --overwrite to replace it
    [exit 1]
    $ strata export poles out.csv --overwrite --at default@1 --columns tag,height --bbox -50,-1,1,1
    Wrote 2 rows at state 1 to out.csv
    ");
    assert_eq!(sandbox.read("out.csv"), "tag,height\nP1,9\nP2,9\n");
}

#[test]
fn snapshots_come_back_by_moment() {
    let sandbox = Sandbox::empty();
    sandbox.write("old.csv", "id,x,y,noise\n1,5,52,a\n");
    sandbox.write("new.csv", "id,x,y,noise\n1,6,52,b\n");
    sandbox.setup(&[
        "init",
        "import old.csv --table t --key id --xy x,y --crs EPSG:4326 --ignore noise --moment 2020-01-01",
        "import new.csv --table t --xy x,y --moment 2021-01-01",
        "export t then.csv --at default@2020-06-01",
    ]);
    assert_eq!(sandbox.read("then.csv"), "id,geometry\n1,POINT (5 52)\n");
}

#[test]
fn import_against_a_base_keeps_later_work_and_stops_at_a_conflict() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["row set poles P1 height=10", "row set poles P2 height=11"]);
    sandbox.write("poles.csv", POLES.replace("P1,wood,9", "P1,wood,15"));
    assert_eq!(sandbox.json("import poles.csv --base default@1", 3)["conflicts"], 1);
    assert_snapshot!(sandbox.transcript(&[
        "import poles.csv --base default@1",
        "import poles.csv --base default@1 --favor edit",
        "row list poles",
    ]), @r"
    $ strata import poles.csv --base default@1
    Stopped by 1 conflict; nothing changed
      poles P1  update-update  both changed height
    ! hint: add --favor edit to keep the file's side, or --favor target to keep the database's
    [exit 3]
    $ strata import poles.csv --base default@1 --favor edit
    Made state 4 in default
      poles  1 updated
    $ strata row list poles
    tag  material  height  geometry
    P1   wood      15      Point (0 0)
    P2   wood      11      Point (-40 0)
    P3   steel     12      Point (80 5)
    ");
}

#[test]
fn applying_a_file_of_differences_gives_the_other_side() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&[
        "version create copy",
        "row set poles P1 height=10",
        "row delete poles P2",
        "row insert poles tag=P4",
        "diff copy default --out before.csv --before",
    ]);
    assert_snapshot!(sandbox.transcript(&[
        "diff copy default --out changes.csv --child-version next",
        "diff copy default --out changes.csv --child-version not-made",
        "apply changes.csv --table poles --version copy",
        "diff copy next",
        "log not-made",
    ]), @r#"
    $ strata diff copy default --out changes.csv --child-version next
    poles: 1 inserted, 1 updated, 1 deleted
    From state 1 to 4: 1 inserted, 1 updated, 1 deleted
    Wrote 3 rows to changes.csv
    Created version next at state 4
    $ strata diff copy default --out changes.csv --child-version not-made
    ! error: changes.csv: the file exists
    ! hint: add --overwrite to replace it
    [exit 1]
    $ strata apply changes.csv --table poles --version copy
    Made state 5 in copy
      poles  1 inserted, 1 updated, 1 deleted
    $ strata diff copy next
    From state 5 to 4: no row differs
    $ strata log not-made
    ! error: there is no version "not-made"
    ! hint: `strata version list` shows them
    [exit 1]
    "#);
    assert_snapshot!(sandbox.read("before.csv"), @r"
    tag,material,height,geometry,fme_db_operation,before_material,before_height,before_geometry
    P1,wood,10,POINT (0 0),UPDATE,wood,9,POINT (0 0)
    P2,wood,9,POINT (-40 0),DELETE,,,
    P4,,,,INSERT,,,
    ");
}
