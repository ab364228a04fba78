//! Bad input gets its place and a next step, and changes nothing.

use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::{POLES, Sandbox, totals};

/// The transcript of commands that must leave the first state the newest.
fn refused(sandbox: &Sandbox, commands: &[&str]) -> String {
    let transcript = sandbox.transcript(commands);
    assert_eq!(transcript.matches("[exit 1]").count(), commands.len(), "{transcript}");
    assert_eq!(sandbox.json("log", 0)["states"][0]["id"], 1);
    transcript
}

#[test]
fn a_missing_file_or_an_unknown_format() {
    let sandbox = Sandbox::with_poles();
    assert_snapshot!(refused(&sandbox, &["import nothing.csv", "export poles poles.xyz"]), @r"
    $ strata import nothing.csv
    ! error: nothing.csv: cannot open it
    !   caused by: No such file or directory (os error 2)
    ! hint: check the file's name
    [exit 1]
    $ strata export poles poles.xyz
    ! error: poles.xyz: the extension names no format that Geostrata knows
    ! hint: use one of .csv, .tsv, .geojson, .geojsonl, .gpkg, .sqlite, .parquet, .xlsx, .fgb, .shp, .zip; or with GDAL installed, .gml, .gdb and others
    [exit 1]
    ");
}

#[test]
fn a_truncated_file() {
    let sandbox = Sandbox::with_poles();
    for name in ["cut.gpkg", "cut.parquet"] {
        sandbox.setup(&[&format!("export poles {name}")]);
        let whole = std::fs::read(sandbox.path(name)).unwrap();
        sandbox.write(name, &whole[..whole.len() / 2]);
    }
    sandbox.write("cut.geojson", r#"{"type":"FeatureCollection","features":[{"type":"Fea"#);
    sandbox.write("cut.csv", "tag,material\nP1,wood\nP2,\"ste");
    assert_snapshot!(refused(&sandbox, &["import cut.gpkg", "import cut.parquet", "import cut.geojson", "import cut.csv"]), @r"
    $ strata import cut.gpkg
    ! error: cut.gpkg: the file is cut short: it has 45056 of 90112 bytes
    ! hint: copy or download the file again
    [exit 1]
    $ strata import cut.parquet
    ! error: cut.parquet: it is not a complete Parquet file
    !   caused by: Parquet error: Invalid Parquet file. Corrupt footer
    ! hint: copy or export the file again
    [exit 1]
    $ strata import cut.geojson
    ! error: cut.geojson, feature 1: the file ends too early
    ! hint: it is cut short; copy or export it again
    [exit 1]
    $ strata import cut.csv
    ! error: cut.csv, line 3: a quote opens here and is never closed
    ! hint: the file may be cut short; otherwise close the quote
    [exit 1]
    ");
}

#[test]
fn a_duplicate_or_null_key() {
    let sandbox = Sandbox::with_poles();
    sandbox.write("twice.csv", POLES.replace("P3", "P1"));
    sandbox.write("null.csv", POLES.replace("P2", ""));
    assert_snapshot!(refused(&sandbox, &["import twice.csv --table poles", "import null.csv --table poles"]), @r"
    $ strata import twice.csv --table poles
    ! error: twice.csv, table poles, line 4, key P1, column tag: the key is repeated, first seen in line 2
    ! hint: remove one of the rows, or name another key with --key
    [exit 1]
    $ strata import null.csv --table poles
    ! error: null.csv, table poles, line 3, column tag: the key has no value
    ! hint: fill it in, or choose another key
    [exit 1]
    ");
    let error = &sandbox.json("import twice.csv --table poles", 1)["error"];
    let place = json!(["kind", "file", "table", "line", "column"].map(|name| &error[name]));
    assert_eq!(place, json!(["duplicate-key", "twice.csv", "poles", 4, "tag"]));
}

#[test]
fn a_value_of_the_wrong_type() {
    let sandbox = Sandbox::empty();
    sandbox.setup(&[
        "init",
        "table create meters --column id:integer --column reading:number --key id",
    ]);
    sandbox.write("meters.csv", "id,reading\n1,2.5\n2,broken\n");
    assert_snapshot!(refused(&sandbox, &["import meters.csv", "row insert meters id=1 reading=high"]), @r#"
    $ strata import meters.csv
    ! error: meters.csv, table meters, line 3, column reading: "broken" is not a number
    ! hint: write a number like 1234 or 1234.5, or leave the cell empty
    [exit 1]
    $ strata row insert meters id=1 reading=high
    ! error: table meters, key 1, column reading: "high" is not a number
    ! hint: write a number like 1234 or 1234.5, or leave the cell empty
    [exit 1]
    "#);
}

#[test]
fn another_crs_than_the_tables() {
    let sandbox = Sandbox::with_poles();
    assert_snapshot!(refused(&sandbox, &["import poles.csv --crs EPSG:4326"]), @r"
    $ strata import poles.csv --crs EPSG:4326
    ! error: poles.csv, table poles, column geometry: the file is in EPSG:4326, and the table is in EPSG:28992
    ! hint: import it as another table, and export that with --crs EPSG:28992
    [exit 1]
    ");
}

#[test]
fn an_unknown_version_moment_table_or_row() {
    let sandbox = Sandbox::with_poles();
    assert_snapshot!(refused(&sandbox, &[
        "import poles.csv --version nowhere",
        "import poles.csv --moment yesterday",
        "export poles out.csv --at default@2024-13-01",
        "export poles out.csv --at default@99",
        "export pipes out.csv",
        "row get poles P9",
        "post default",
    ]), @r#"
    $ strata import poles.csv --version nowhere
    ! error: there is no version "nowhere"
    ! hint: `strata version list` shows them
    [exit 1]
    $ strata import poles.csv --moment yesterday
    ! error: "yesterday" is not a moment
    ! hint: write a date such as 2024-05-31, or a time with its zone such as 2024-05-31T14:00:00Z
    [exit 1]
    $ strata export poles out.csv --at default@2024-13-01
    ! error: "2024-13-01" is not a state id, a marker or a moment
    ! hint: `strata marker list` shows the markers; for a moment, write a date such as 2024-05-31, or a time with its zone such as 2024-05-31T14:00:00Z
    [exit 1]
    $ strata export poles out.csv --at default@99
    ! error: there is no state 99
    ! hint: the newest is 1; `strata log` lists them
    [exit 1]
    $ strata export pipes out.csv
    ! error: there is no table "pipes"
    ! hint: the tables are poles
    [exit 1]
    $ strata row get poles P9
    ! error: table poles, key P9: there is no such row
    [exit 1]
    $ strata post default
    ! error: default has no parent
    ! hint: name another version; `strata version list` shows them
    [exit 1]
    "#);
}

#[test]
fn what_looks_like_the_wrong_file_needs_confirming() {
    let sandbox = Sandbox::empty();
    let rows: String = (1..=200).map(|id| format!("{id},a\n")).collect();
    sandbox.write("t.csv", format!("id,name\n{rows}"));
    sandbox.setup(&["init", "import t.csv --key id"]);
    sandbox.write("few.csv", "id,name\n1,a\n");
    sandbox.write("narrow.csv", format!("id\n{}", rows.replace(",a", "")));
    assert_snapshot!(refused(&sandbox, &["import few.csv --table t", "import narrow.csv --table t"]), @r"
    $ strata import few.csv --table t
    ! error: few.csv, table t: the file would delete 199 of 200 rows
    ! hint: if it is the right file, add --force; if it has only a part of the table, name that with --bbox or --where
    [exit 1]
    $ strata import narrow.csv --table t
    ! error: narrow.csv, table t: the file lacks column name, which would be dropped
    ! hint: if it is the right file, add --force; if it was renamed, use `strata table alter --rename-column`
    [exit 1]
    ");
    assert_eq!(totals(&sandbox.json("import few.csv --table t --force", 0)), [0, 0, 199]);
}
