//! `compress`, `pin`, `check` and `backup`.

use insta::assert_snapshot;

use crate::sandbox::Sandbox;

#[test]
fn compress_says_what_holds_old_rows() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["version create stale", "row set poles P1 height=10"]);
    assert_snapshot!(sandbox.transcript(&["compress", "compress"]), @r"
    $ strata compress
    Folded 2 segments (4 rows) into 2; 1 superseded row moved to history
    Size: [SIZE] → [SIZE], with 1 row in history
    Old rows are still held, without slowing anyone, by:
      version stale  state 1  YYYY-MM-DDThh:mm:ss.ffffffZ
    $ strata compress
    Nothing to fold
    Size: [SIZE] → [SIZE], with 1 row in history
    Old rows are still held, without slowing anyone, by:
      version stale  state 1  YYYY-MM-DDThh:mm:ss.ffffffZ
    ");
}

#[test]
fn prune_keeps_what_is_pinned_until_it_is_released() {
    let sandbox = Sandbox::empty();
    sandbox.setup(&["init"]);
    for year in 2020..2024 {
        sandbox.write("t.csv", format!("id,year\n1,{year}\n"));
        sandbox.setup(&[&format!("import t.csv --key id --moment {year}-01-01")]);
    }
    assert_snapshot!(sandbox.transcript(&[
        "pin create replica --at default@1",
        "pin list",
        "compress --prune-before 2022-06-30",
        "row get t 1 --at default@1",
        "row get t 1 --at default@2",
        "pin release replica",
    ]), @r"
    $ strata pin create replica --at default@1
    Pinned state 1 as replica
    $ strata pin list
    PIN      KEEPS    AGE  HOLDER
    replica  state 1  Ns   user
    $ strata compress --prune-before 2022-06-30
    Pruned history before YYYY-MM-DDThh:mm:ss.ffffffZ: forgot 1 state and 1 old row
    Kept from before then, for:
      pin replica  state 1  YYYY-MM-DDThh:mm:ss.ffffffZ
    Folded 3 segments (3 rows) into 2; 2 superseded rows moved to history
    Size: [SIZE] → [SIZE], with 2 rows in history
    $ strata row get t 1 --at default@1
    id    1
    year  2020
    $ strata row get t 1 --at default@2
    ! error: state 2 has been pruned
    ! hint: history is complete from state 3 (YYYY-MM-DDThh:mm:ss.ffffffZ)
    [exit 1]
    $ strata pin release replica
    Released pin replica
    ");
    let pruned = &sandbox.json("compress --prune-before 2022-06-30", 0)["pruned"];
    assert_eq!(pruned["before"], "2022-06-30T23:59:59.999999Z");
    assert_eq!(sandbox.json("row get t 1 --at default@1", 1)["error"]["kind"], "pruned");
}

#[test]
fn a_backup_is_a_database() {
    let sandbox = Sandbox::with_poles();
    assert_snapshot!(sandbox.transcript(&["backup copy", "backup copy", "--db copy check", "--db copy table list"]), @r"
    $ strata backup copy
    Copied everything up to state 1 to copy (1 segment, [SIZE])
    $ strata backup copy
    ! error: copy: it exists already
    ! hint: name a new or empty folder
    [exit 1]
    $ strata --db copy check
    Checked 1 version, 1 state and 1 segment (3 stored rows, [SIZE])
    No damage found
    $ strata --db copy table list
    TABLE  ROWS  COLUMNS  KEY  CRS
    poles  3     4        tag  EPSG:28992
    ");
}

#[test]
fn check_fails_on_a_damaged_segment() {
    let sandbox = Sandbox::empty();
    let rows: String = (0..30_000).map(|id| format!("{id},meter number {id}\n")).collect();
    sandbox.write("t.csv", format!("id,name\n{rows}"));
    sandbox.setup(&["init", "import t.csv --key id"]);
    assert_eq!(sandbox.json("check", 0)["ok"], true);
    let segment =
        sandbox.path(".strata/segments").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&segment).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::remove_file(&segment).unwrap();
    std::fs::write(&segment, bytes).unwrap();
    let checked = sandbox.json("check", 1);
    assert_eq!((&checked["ok"], &checked["error"]["kind"]), (&false.into(), &"damaged".into()));
    assert!(!checked["problems"].as_array().unwrap().is_empty());
}
