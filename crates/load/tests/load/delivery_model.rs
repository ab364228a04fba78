//! Loads into tables that have domains, checks, defaults and computed columns.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_core::{BatchOutcome, MergeOptions};
use geostrata_load::CommitType::{self, *};
use geostrata_load::{Check, LoadOptions, Loaded, PackageFormat};

use crate::delivery::{committed, under};
use crate::site::Site;

const NETWORK: &str = r#"
domains = [{ name = "materials", type = "text", codes = [{ code = "PVC" }, { code = "DI" }] }]

[[tables]]
name = "zones"
key = ["id"]
unique = [["code"]]
columns = [{ name = "id", type = "integer" }, { name = "code", type = "text" }]

[[tables]]
name = "pipes"
key = ["id"]
references = [{ columns = ["zone"], table = "zones", to = ["code"] }]
checks = [{ name = "bore", condition = "inner_mm < outer_mm" }]
columns = [
  { name = "id", type = "text", length = 3 },
  { name = "material", type = "text", domain = "materials" },
  { name = "inner_mm", type = "integer" },
  { name = "outer_mm", type = "integer" },
  { name = "zone", type = "text" },
  { name = "ratio", type = "integer", computed = "outer_mm / inner_mm", max = 9 },
  { name = "geom", type = "geometry", shape = "LineString" },
]

[[tables]]
name = "valves"
key = ["id"]
columns = [
  { name = "id", type = "text" },
  { name = "inches", type = "integer" },
  { name = "status", type = "text", default = "'open'", not_null = true },
  { name = "mm", type = "integer", computed = "inches * 25" },
  { name = "guid", type = "uuid", default = "uuid()", not_null = true },
  { name = "edited", type = "instant", tracks = "edited", not_null = true },
]

[[tables]]
name = "notes"
key = ["fid"]
surrogate = true
columns = [{ name = "fid", type = "integer" }, { name = "text", type = "text", length = 2 }]
"#;

const PIPES: &str = "id,material,inner_mm,outer_mm,zone,geom";

const VALVES: &str = r#"
name = "valves"
[[sections]]
name = "valves"
key = ["id"]
columns = [{ name = "id" }, { name = "inches", type = "integer" }]
"#;

fn network() -> Site {
    let site = Site::new();
    let mut draft = site.db.edit("default").unwrap();
    draft.define(&toml::from_str(NETWORK).unwrap()).unwrap();
    draft.commit("Define").unwrap();
    committed(site.deliver(&[("zones.csv", "id,code\n5,N\n")], &LoadOptions::default()));
    site
}

/// Each check error of a rejected package, as `file:line:column:check`.
pub fn errors(loaded: &Loaded) -> Vec<String> {
    assert_eq!(loaded.batch.outcome, BatchOutcome::Rejected, "{:#?}", loaded.report);
    assert_eq!(loaded.report.error_count, loaded.report.errors.len() as u64);
    let errors = loaded.report.errors.iter();
    errors
        .map(|it| format!("{}:{}:{}:{}", it.file, it.line.unwrap_or(0), it.column, it.check))
        .collect()
}

#[test]
fn every_row_that_breaks_a_constraint_is_listed_with_its_line() {
    let site = network();
    let rows = [
        "A,PVC,1,2,N,\"LINESTRING (0 0, 1 1)\"",
        "B,cheese,1,2,S,",
        "LONG,DI,3,2,W,",
        "",
        "D,DI,1,20,,POINT (0 0)",
    ];
    let expected = [
        "pipes.csv:3:material:valid-value",
        "pipes.csv:4:id:length",
        "pipes.csv:4:inner_mm,outer_mm:condition",
        "pipes.csv:4:zone:orphan",
        "pipes.csv:6:outer_mm,inner_mm:range",
        "pipes.csv:6:geom:shape",
    ];
    let deliver = |last: &str| {
        let pipes = format!("{PIPES}\n{}\n{last}", rows.join("\n"));
        let files = [("pipes.csv", &*pipes), ("zones.csv", "id,code\n6,S\n")];
        errors(&site.deliver(&files, &LoadOptions::default()))
    };
    assert_eq!(deliver(""), expected);
    // Errors of the older kinds hide none of them.
    let more = ["pipes.csv:7:inner_mm:type", "pipes.csv:8:id:duplicate", "pipes.csv:9:id:required"];
    assert_eq!(deliver("E,DI,x,2,,\nA,DI,1,2,,\n,DI,1,2,,\n"), [&expected[..], &more].concat());
    assert!(site.rows("default", "pipes").is_empty());
}

#[test]
fn a_clash_with_a_stored_row_is_the_fault_of_the_packages_row() {
    let site = network();
    let zones = |text| site.deliver(&[("zones.csv", text)], &LoadOptions::default());
    // One key sorts before the stored row's, and one after it.
    for text in ["id,code\n9,S\n1,N\n", "id,code\n1,S\n9,N\n"] {
        let loaded = zones(text);
        assert_eq!(errors(&loaded), ["zones.csv:3:code:duplicate"]);
        assert!(loaded.report.errors[0].message.contains("key 5"), "{:?}", loaded.report);
    }
    assert_eq!(errors(&zones("id,code\n8,S\n7,S\n")), ["zones.csv:3:code:duplicate"]);

    committed(site.deliver(&[("pipes.csv", "id,zone\nA,N\n")], &LoadOptions::default()));
    let renamed = zones("id,code\n4,S\n5,W\n");
    assert_eq!(errors(&renamed), ["zones.csv:3:code:orphan"]);
    assert!(renamed.report.errors[0].message.contains("table pipes, key A"));
}

#[test]
fn a_row_is_judged_as_the_commit_type_would_leave_it() {
    let site = network();
    let pipes = |rows: &str, ty| {
        site.deliver(&[("pipes.csv", &format!("id,inner_mm,outer_mm\n{rows}"))], &under(ty))
    };
    committed(pipes("A,1,2\n", InsertOnly));
    let failed = |line| [format!("pipes.csv:{line}:inner_mm,outer_mm:condition")];
    assert_eq!(errors(&pipes("A,5,2\nB,5,2\n", InsertOnly)), failed(3));
    assert_eq!(errors(&pipes("A,5,2\nB,5,2\n", UpdateOnly)), failed(2));
    assert_eq!(errors(&pipes("A,5,\n", UpdateOnly)), failed(2));
    assert_eq!(committed(pipes("A,5,2\nB,1,2\n", InsertOnly)).report.rejected, 1);
    committed(pipes("A,5,\n", ReplaceOnly));
}

#[test]
fn rows_without_their_key_and_formulas_that_fail_have_lines_too() {
    let site = network();
    let notes = site.deliver(&[("notes.csv", "text\nok\nlong\nok\nlong\n")], &under(InsertOnly));
    assert_eq!(errors(&notes), ["notes.csv:3:text:length", "notes.csv:5:text:length"]);
    let text = "id,inner_mm,outer_mm\nC,0,2\nB,1,2\nA,0,2\n";
    let zero = site.deliver(&[("pipes.csv", text)], &under(InsertOnly));
    assert_eq!(
        errors(&zero),
        [2, 4].map(|it| format!("pipes.csv:{it}:outer_mm,inner_mm:computed"))
    );
}

#[test]
fn a_column_that_the_database_fills_is_not_required_of_the_file() {
    let site = network();
    let valves = |text| errors(&site.deliver(&[("valves.csv", text)], &LoadOptions::default()));
    assert_eq!(valves("id,inches,guid\nA,x,\n"), ["valves.csv:2:inches:type"]);
    assert_eq!(valves("id,status\nA,shut\nB,\n"), ["valves.csv:3:status:required"]);
}

#[test]
fn filled_columns_hold_under_every_commit_type_a_reload_and_a_revert() {
    let types = CommitType::ALL.into_iter().filter(|&ty| ty != FormatSpecific);
    for (ty, has_format) in types.flat_map(|ty| [(ty, false), (ty, true)]) {
        let site = network();
        if has_format {
            PackageFormat::parse(VALVES).unwrap().add(&site.db, "default").unwrap();
        }
        let valves = |text| committed(site.deliver(&[("valves.csv", text)], &under(ty)));
        committed(site.deliver(&[("valves.csv", "id,inches\nA,\n")], &under(InsertOnly)));
        let cells = || {
            let rows = site.rows("default", "valves");
            Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.split('|').map(String::from))))
        };
        let before = cells();

        let batch = valves("id,inches\nA,2\nB,4\n").batch.id;
        let after = cells();
        let is_updated = ty != InsertOnly;
        assert_eq!(after[0][2..4], ["open", if is_updated { "50" } else { "" }], "{ty}");
        assert_eq!(after[0][4], before[0][4], "{ty}: the GlobalID stays");
        assert_eq!(after[0][5] != before[0][5], is_updated, "{ty}: the stamp follows the edit");
        assert_eq!(after.len() == 2, !matches!(ty, MergeOnly | UpdateOnly | ReplaceOnly));
        for new in &after[1..] {
            assert_eq!(new[..4], ["B", "4", "open", "100"]);
            assert!(new[4].len() == 36 && new[4] != after[0][4] && !new[5].is_empty());
        }

        let again = valves("id,inches\nA,2\nB,4\n");
        assert_eq!((again.report.counts.total(), cells()), (0, after), "{ty}");
        for id in [again.batch.id, batch].into_iter().skip(usize::from(ty == InsertOnly)) {
            let (_, outcome) = site.db.revert_batch(id, None, MergeOptions::default()).unwrap();
            assert!(outcome.conflicts.is_empty(), "{ty}");
        }
        let unstamped =
            |rows: Vec<Vec<String>>| Vec::from_iter(rows.iter().map(|it| it[..5].to_vec()));
        assert_eq!(unstamped(cells()), unstamped(before), "{ty}");
    }
}

const WATER: &str = r#"
name = "water"
facility = { column = "site", default = "main" }

[[sections]]
name = "Results"
key = ["well", "analyte"]
columns = [
  { name = "well" },
  { name = "place", type = "geometry", crs = "EPSG:4326", computed = "ST_Point(lon, lat, 4326)" },
  { name = "lon", type = "number" },
  { name = "lat", type = "number" },
  { name = "analyte" },
  { name = "detected", type = "boolean" },
  { name = "result", type = "number", stored_as = "amount" },
  { name = "unit" },
  { name = "mg_l", type = "number", computed = "amount / CASE unit WHEN 'mg/l' THEN 1 WHEN 'ug/l' THEN 1000 END" },
]

[[sections.tables]]
name = "wells"
key = ["well"]
columns = ["lon", "lat", "place"]
checks = [{ name = "north", condition = "ST_Y(place) > 0" }]

[[sections.tables]]
name = "results"
checks = [
  { name = "a non-detect has no value", condition = "detected OR amount IS NULL" },
  { name = "the unit converts", condition = "amount IS NULL OR mg_l IS NOT NULL" },
]
"#;

fn water(source: &str) -> Site {
    let site = Site::new();
    PackageFormat::parse(source).unwrap().add(&site.db, "default").unwrap();
    site
}

#[test]
fn a_format_computes_columns_that_its_files_do_not_have() {
    let site = water(WATER);
    let text = "W1,4,52,Cu,yes,250,ug/l\nW1,4,52,Pb,no,,\n";
    committed(site.deliver(&[("Results.csv", text)], &LoadOptions::default()));
    assert_eq!(site.rows("default", "wells"), ["main|W1|4|52|POINT (4 52)"]);
    assert_eq!(
        site.rows("default", "results"),
        ["main|W1|Cu|true|250|ug/l|0.25", "main|W1|Pb|false|||"]
    );
    let text = "well,analyte,unit,mg_l\nW1,Cu,mg/l,7\n";
    committed(site.deliver(&[("Results.csv", text)], &LoadOptions::default()));
    assert_eq!(site.rows("default", "results")[0], "main|W1|Cu|true|250|mg/l|250");
}

#[test]
fn a_formats_checks_name_the_columns_of_the_file() {
    let site = water(WATER);
    let deliver = |text| site.deliver(&[("Results.csv", text)], &LoadOptions::default());
    let expected = [
        "Results.csv:1:detected,result:condition",
        "Results.csv:2:lon,lat:condition",
        "Results.csv:3:result,unit:condition",
    ];
    let text = "W1,4,52,Cu,no,1,mg/l\nW2,4,-52,Cu,no,,\nW2,4,-52,Pb,yes,1,oz\n";
    assert_eq!(errors(&deliver(text)), expected);
    let more = format!("{text}W3,4,52,Cu,maybe,1,mg/l\n");
    assert_eq!(errors(&deliver(&more)), [&expected[..], &["Results.csv:4:detected:type"]].concat());

    committed(deliver("W1,4,52,Cu,yes,1,mg/l\n"));
    let withdrawn = deliver("W1,4,52,Cu,no,,\n").report.errors.remove(0);
    assert_eq!(withdrawn.check, Check::Condition);
    assert!(withdrawn.message.contains("a blank keeps the stored value"), "{withdrawn}");
}

#[test]
fn a_changed_format_replaces_its_checks_and_a_faulty_one_is_not_kept() {
    let site = water(WATER);
    let add = |source: String| PackageFormat::parse(&source).unwrap().add(&site.db, "default");
    let south = || site.deliver(&[("Results.csv", "W2,4,-52,Cu,no,,\n")], &LoadOptions::default());
    assert!(add(WATER.into()).unwrap().state.is_none());
    let error = add(WATER.replace("ST_Y(place)", "ST_Y(plaice)")).unwrap_err();
    assert!(error.hint().unwrap().contains("\"north\""), "{error}");
    assert_eq!(errors(&south()).len(), 1);
    add(WATER.replace("checks = [{ name = \"north\"", "# ")).unwrap();
    committed(south());
    assert!(add(WATER.into()).unwrap_err().to_string().contains("north"));
}

#[test]
fn a_copy_of_a_built_in_format_from_before_its_checks_goes_on_without_them() {
    let built_in = PackageFormat::built_in("nysdec-v3").unwrap().unwrap();
    let older = built_in.source.lines().filter(|line| !line.contains("condition ="));
    let site = water(&Vec::from_iter(older).join("\n"));
    let sample = |code: &str| {
        let header = "sys_sample_code,sample_matrix_code,sample_type_code,start_depth,end_depth";
        let text = format!("{header}\n{code},WG,N,5,2\n");
        site.deliver(&[("Sample_v3.csv", &text)], &LoadOptions::default())
    };
    let batch = committed(sample("S1")).batch.id;
    assert!(built_in.add(&site.db, "default").is_err());
    site.db.revert_batch(batch, None, MergeOptions::default()).unwrap();
    built_in.add(&site.db, "default").unwrap();
    assert_eq!(errors(&sample("S2")), ["Sample_v3.csv:2:start_depth,end_depth:condition"]);
}
