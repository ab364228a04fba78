//! `table` and `row`.

use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::{Sandbox, totals};

#[test]
fn a_table_is_created_with_its_constraints_and_dropped() {
    let sandbox = Sandbox::with_poles();
    assert_snapshot!(sandbox.transcript(&[
        "table create lamps --column pole:text --column watts:int16 --column at:geometry --crs EPSG:28992 --references pole:poles --cascade",
        "row insert lamps pole=P1 watts=60",
        "table show lamps",
        "table drop poles",
        "row delete poles P1",
        "table drop lamps",
        "table list",
        "table list --at default@3",
    ]), @r"
    $ strata table create lamps --column pole:text --column watts:int16 --column at:geometry --crs EPSG:28992 --references pole:poles --cascade
    Made state 2 in default
      lamps  created
    $ strata row insert lamps pole=P1 watts=60
    Made state 3 in default
      lamps  1 inserted
    The new row's key is 1
    $ strata table show lamps
    lamps: 1 row
      fid    integer
      pole   text
      watts  int16
      at     geometry  EPSG:28992
    Key: fid (surrogate)
    Constraint: (pole) references poles, deletes cascade
    $ strata table drop poles
    ! error: table poles: table lamps refers to it
    ! hint: drop that table, or its reference, first
    [exit 1]
    $ strata row delete poles P1
    Made state 4 in default
      poles  1 deleted
      lamps  1 deleted
    $ strata table drop lamps
    Made state 5 in default
      lamps  dropped
    $ strata table list
    TABLE  ROWS  COLUMNS  KEY  CRS
    poles  2     4        tag  EPSG:28992
    $ strata table list --at default@3
    TABLE  ROWS  COLUMNS  KEY  CRS
    poles  3     4        tag  EPSG:28992
    lamps  1     4        fid  EPSG:28992
    ");
}

#[test]
fn alterations_make_one_state_and_constraints_can_be_dropped() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["version create v"]);
    assert_snapshot!(sandbox.transcript(&[
        "table alter poles --version v --rename masts --rename-column material:kind --add-column code:text --add-column beside:text --widen-column height:number --set-crs EPSG:3857 --not-null kind,height --unique code --valid-values kind:wood,steel --range height:-1..30 --references beside:masts:cascade",
        "table show masts --version v",
        "row set masts P1 kind=glass --version v",
        "row set masts P1 height=31 --version v",
        "row set masts P1 --null kind --version v",
        "table alter masts --version v --drop-not-null kind,height --drop-unique code --drop-valid-values kind --drop-range height --drop-references beside --drop-column code",
        "diff default v",
    ]), @r#"
    $ strata table alter poles --version v --rename masts --rename-column material:kind --add-column code:text --add-column beside:text --widen-column height:number --set-crs EPSG:3857 --not-null kind,height --unique code --valid-values kind:wood,steel --range height:-1..30 --references beside:masts:cascade
    Made state 2 in v
      masts  definition changed
    $ strata table show masts --version v
    masts: 3 rows
      tag       text      inferred
      kind      text      inferred
      height    number
      geometry  geometry  EPSG:3857
      code      text
      beside    text
    Key: tag
    Constraint: kind is not null
    Constraint: height is not null
    Constraint: unique (code)
    Constraint: (beside) references masts, deletes cascade
    Constraint: kind is one of wood, steel
    Constraint: height is from -1 to 30
    $ strata row set masts P1 kind=glass --version v
    ! error: table masts, key P1, column kind: "glass" breaks the rule that kind is one of wood, steel
    ! hint: correct the row, or change the constraint with `strata table alter`
    [exit 1]
    $ strata row set masts P1 height=31 --version v
    ! error: table masts, key P1, column height: "31" breaks the rule that height is from -1 to 30
    ! hint: correct the row, or change the constraint with `strata table alter`
    [exit 1]
    $ strata row set masts P1 --null kind --version v
    ! error: table masts, key P1, column kind: a value is required
    ! hint: correct the row, or change the constraint with `strata table alter`
    [exit 1]
    $ strata table alter masts --version v --drop-not-null kind,height --drop-unique code --drop-valid-values kind --drop-range height --drop-references beside --drop-column code
    Made state 3 in v
      masts  definition changed
    $ strata diff default v
    masts: no row differs
      table renamed from poles
      column material renamed to kind
      column height changed from integer to number
      CRS of geometry set to EPSG:3857
      column beside added (text)
    From state 1 to 3: no row differs
    "#);
    assert_eq!(sandbox.json("table show masts --at v", 0)["constraints"], json!([]));
}

#[test]
fn a_failing_alteration_takes_the_others_with_it() {
    let sandbox = Sandbox::with_poles();
    assert_snapshot!(sandbox.transcript(&["table alter poles --add-column note:text --unique material"]), @r#"
    $ strata table alter poles --add-column note:text --unique material
    ! error: table poles, key P2, column material: "wood" must be unique, and the row with key P1 has it too
    ! hint: correct the row, or change the constraint with `strata table alter`
    [exit 1]
    "#);
    assert_eq!(sandbox.json("table show poles", 0)["columns"].as_array().unwrap().len(), 4);
}

#[test]
fn rows_are_edited_one_at_a_time() {
    let sandbox = Sandbox::with_poles();
    assert_eq!(
        totals(&sandbox.json("row insert poles tag=P4 'geometry=POINT (1 2)'", 0)),
        [1, 0, 0]
    );
    assert_eq!(totals(&sandbox.json("row set poles P1 material= --null height", 0)), [0, 1, 0]);
    assert_eq!(totals(&sandbox.json("row delete poles P2", 0)), [0, 0, 1]);
    assert_snapshot!(sandbox.transcript(&[
        "row get poles P1",
        "row list poles --limit 2",
        "row list poles --bbox 0.5,0,5,5 --json",
        "row insert poles tag=P1",
    ]), @r#"
    $ strata row get poles P1
    tag       P1
    material  ""
    height    null
    geometry  POINT (0 0)
    $ strata row list poles --limit 2
    tag  material  height  geometry
    P1   ""        null    Point (0 0)
    P3   steel     12      Point (80 5)
    ! hint: there are more rows; raise --limit, or use `strata export`
    $ strata row list poles --bbox 0.5,0,5,5 --json
    {"rows":[{"tag":"P4","material":null,"height":null,"geometry":"POINT (1 2)"}],"more":false}
    $ strata row insert poles tag=P1
    ! error: table poles, key P1: two rows have this key
    [exit 1]
    "#);
}
