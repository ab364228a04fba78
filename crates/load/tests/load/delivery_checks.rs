//! The checks of a package, and the shapes that its files may have.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_core::{Alteration, BatchOutcome, Rule};
use geostrata_load::CommitType::*;
use geostrata_load::{
    LISTED_FAULTS, LoadOptions, LoadReport, Loaded, PackageFormat, RECORDED_FAULTS,
};
use geostrata_model::OnDelete;

use crate::delivery::{committed, under};
use crate::site::{Site, keyed};

const LAB: &str = r#"
name = "lab"
date_patterns = ["%m/%d/%Y"]
facility = { column = "site", default = "main" }

[[sections]]
name = "Units"
key = ["unit"]
columns = [{ name = "unit" }]
tables = [{ name = "units", shared = true }]

[[sections]]
name = "Samples"
key = ["sample"]
columns = [
  { name = "sample", length = 4 },
  { name = "taken", type = "date", required = true },
  { name = "matrix", values = ["WG", "NA"] },
  { name = "ph", type = "number", min = 0, max = 14 },
]
tables = [{ name = "samples" }]

[[sections]]
name = "Results"
key = ["sample", "method", "analyte"]
columns = [
  { name = "sample" },
  { name = "method" },
  { name = "analyst" },
  { name = "analyte" },
  { name = "value", type = "number", as_reported = "reported" },
  { name = "unit", reference = "units" },
]

[[sections.tables]]
name = "tests"
key = ["sample", "method"]
columns = ["analyst"]
parents = [{ table = "samples", columns = ["sample"] }]

[[sections.tables]]
name = "results"
parents = [{ table = "tests", columns = ["sample", "method"] }]
"#;

/// A database with the format, the unit mg/l and the sample S1.
fn lab() -> Site {
    let site = Site::new();
    PackageFormat::parse(LAB).unwrap().add(&site.db, "default").unwrap();
    committed(
        site.deliver(&[("Units.csv", "mg/l\n"), ("Samples.csv", "S1,03/04/2020,WG,7\n")], &any()),
    );
    site
}

fn any() -> LoadOptions {
    LoadOptions::default()
}

/// Each error of a rejected package, as its section, line, column, value and check.
fn errors(loaded: Loaded) -> Vec<String> {
    assert_eq!(loaded.batch.outcome, BatchOutcome::Rejected, "{:#?}", loaded.report);
    assert_eq!(loaded.report.error_count, loaded.report.errors.len() as u64);
    let errors = loaded.report.errors.iter();
    errors
        .map(|e| {
            format!("{} {} {} [{}] {}", e.section, e.line.unwrap_or(0), e.column, e.value, e.check)
        })
        .collect()
}

#[test]
fn every_error_is_reported_at_once_and_nothing_is_committed() {
    let site = lab();
    let samples = "S2,02/30/2020,XX,acid\nLONG5,,WG,15\nS2,01/01/2020,,\n,01/01/2020,,\nS3,01/01/2020,,7,surplus\n";
    let results = "S1,M,Ann,Zn,1,mg/l\nS1,M,Bob,Cu,1,ppm\nS9,M,,Zn,1,\nS2,M,,Zn,1,\n";
    assert_eq!(
        errors(site.deliver(&[("Results.csv", results), ("Samples.csv", samples)], &any())),
        [
            "Samples 1 taken [02/30/2020] date",
            "Samples 1 matrix [XX] valid-value",
            "Samples 1 ph [acid] type",
            "Samples 2 sample [LONG5] length",
            "Samples 2 taken [] required",
            "Samples 2 ph [15] range",
            "Samples 3 sample [S2] duplicate",
            "Samples 4 sample [] required",
            "Samples 5  [surplus] layout",
            "Results 2 analyst [Bob] duplicate",
            "Results 2 unit [ppm] valid-value",
            "Results 3 sample [S9] orphan",
        ]
    );
    assert_eq!(site.rows("default", "samples").len(), 1);
}

#[test]
fn one_section_fills_two_tables_and_keeps_results_as_reported() {
    let site = lab();
    let files =
        [("Results.csv", "S1,M,,Zn,0.010,ppm\nS1,M,Ann,Cu,,mg/l\n"), ("Units.csv", "ppm\n")];
    assert_eq!(committed(site.deliver(&files, &any())).batch.rows, 3);
    assert_eq!(site.rows("default", "tests"), ["main|S1|M|Ann"]);
    assert_eq!(
        site.rows("default", "results"),
        ["main|S1|M|Cu|||mg/l", "main|S1|M|Zn|0.01|0.010|ppm"]
    );
}

#[test]
fn facilities_keep_equal_codes_apart() {
    let site = lab();
    let north = LoadOptions { facility: Some("north".into()), ..under(InsertOnly) };
    let result = ("Results.csv", "S1,M,,Zn,1,mg/l\n");
    assert_eq!(errors(site.deliver(&[result], &north)), ["Results 1 sample [S1] orphan"]);
    committed(site.deliver(&[result, ("Samples.csv", "S1,01/01/2021,,\n")], &north));
    std::fs::create_dir(site.path("17.south.lab")).unwrap();
    site.file("17.south.lab/Samples.txt", "S1,01/01/2022,,\n");
    committed(site.load(&["17.south.lab"], &any()));
    let sites: Vec<_> =
        site.rows("default", "samples").iter().map(|row| row[..8].to_owned()).collect();
    assert_eq!(sites, ["main|S1|", "north|S1", "south|S1"]);
}

#[test]
fn a_required_value_is_asked_only_of_rows_that_would_lack_it() {
    let site = lab();
    let load = |text, ty| site.deliver(&[("Samples.csv", text)], &under(ty));
    committed(load("S1,,,8\n", InsertAndUpdate));
    committed(load("sample,ph\nS1,9\nS2,9\n", ReplaceOnly));
    assert_eq!(errors(load("S1,,,8\n", ReplaceOnly)), ["Samples 1 taken [] required"]);
    assert_eq!(
        errors(load("sample,ph\nS1,9\nS2,9\n", InsertAndMerge)),
        ["Samples 0 taken [] required"]
    );
    assert_eq!(
        errors(load("taken,ph\n01/01/2020,9\n", UpdateOnly)),
        ["Samples 0 sample [] required"]
    );
    assert_eq!(site.rows("default", "samples"), ["main|S1|2020-03-04|WG|9"]);
}

#[test]
fn files_as_people_save_them_load_like_clean_ones() {
    for text in [
        "S2,12/31/2020,NA,6.5\n",
        "December\nS2,31.12.2020,NA,6.5\n",
        "\"#sample\",\"#Taken\",\"MATRIX\",\"pH\"\r\n\"S2\",\"12/31/2020\",\"NA\",\"6.5\"\r\n",
        "#sample,taken,matrix,ph\n#Text(4),Date,Text,Numeric\n# a remark\nS2,12/31/2020,NA,6.5\n",
        "Samples of December\n\nph;Matrix;sample;taken\n6,5;na;S2;2020-12-31\n;;;\n",
        "\u{feff}sample\ttaken\tmatrix\tph\t\n S2 \t31 Dec 2020\tNA\t6.5\t\n",
    ] {
        let site = lab();
        committed(site.deliver(&[("SAMPLES.txt", text)], &any()));
        assert_eq!(site.rows("default", "samples")[1..], ["main|S2|2020-12-31|NA|6.5"], "{text}");
    }
}

#[test]
fn a_date_that_could_be_either_is_not_guessed() {
    let site = Site::new();
    PackageFormat::find(&site.db, "wells").unwrap().add(&site.db, "default").unwrap();
    let load = |text| site.deliver(&[("wells.csv", text)], &any());
    let loaded = load("sys_loc_code,installed_on\nA,03/04/2020\n");
    assert!(loaded.report.errors[0].message.contains("ambiguous"));
    committed(load("sys_loc_code,installed_on\nA,03/04/2020\nB,13/04/2020\n"));
    assert!(site.rows("default", "wells")[0].contains("2020-04-03"));
}

#[test]
fn a_day_first_column_is_not_half_read_by_a_month_first_pattern() {
    let loaded = lab().deliver(&[("Samples.csv", "S2,03/04/2020,,\nS3,13/04/2020,,\n")], &any());
    assert_eq!(errors(loaded), ["Samples 2 taken [13/04/2020] date"]);
}

#[test]
fn unknown_columns_and_files_are_errors_and_a_note_is_passed_over() {
    let site = lab();
    let good = ("Samples.csv", "S2,01/01/2020,,\n");
    let header = ("Samples.csv", "sample,taken,colour,TAKEN\nS2,01/01/2020,red,\n");
    assert_eq!(
        errors(site.deliver(&[header], &any())),
        ["Samples 1 colour [] layout", "Samples 1 TAKEN [] layout"]
    );
    assert_eq!(
        errors(site.deliver(&[good, ("Reslts.csv", "S1,M,,Zn,1,\n")], &any())),
        [" 0  [] layout"]
    );
    let noted = committed(site.deliver(&[good, ("readme.txt", "Here are the samples.\n")], &any()));
    assert!(noted.report.notices[0].contains("readme.txt"));
}

#[test]
fn a_plain_file_is_checked_against_its_tables_constraints() {
    let site = Site::new();
    site.csv("id,parent,n,code\n1,,5,a\n", &keyed("id")).unwrap();
    let mut draft = site.db.edit("default").unwrap();
    let n = geostrata_model::Field::new("n", geostrata_model::Type::Int64);
    draft.alter_table("t", Alteration::Widen(n)).unwrap();
    for rule in [
        Rule::NotNull("n".into()),
        Rule::Range("n".into(), None, Some("9".into())),
        Rule::Unique(vec!["code".into()]),
        Rule::References(vec!["parent".into()], "t".into(), OnDelete::Refuse),
    ] {
        draft.alter_table("t", Alteration::Constrain(rule)).unwrap();
    }
    draft.commit("Constrain").unwrap();
    let load = |text| errors(site.deliver(&[("t.csv", text)], &any()));
    assert_eq!(
        load("id,parent,n,code\n1,,,\n2,3,x,b\n3,8,10,b\n\n3,1,,\n"),
        [
            "t 3 n [x] type",
            "t 4 parent [8] orphan",
            "t 4 n [10] range",
            "t 4 code [b] duplicate",
            "t 6 id [3] duplicate",
            "t 6 n [] required"
        ]
    );
    assert_eq!(load("id,n\n2,10\n3,11\n"), ["t 2 n [10] range", "t 3 n [11] range"]);
    assert_eq!(load("id,n,code\n2,1,a\n"), ["t 2 code [a] duplicate"]);
    let options = LoadOptions { table: Some("t".into()), ..any() };
    let twice = site.deliver(&[("a.csv", "id,n\n2,1\n"), ("b.csv", "id,n\n2,2\n")], &options);
    assert_eq!(errors(twice), ["t 2 id [2] duplicate"]);
}

#[test]
fn the_error_file_holds_no_formula() {
    let site = lab();
    let options = LoadOptions { errors_to: Some(site.to("errors.csv")), ..any() };
    site.deliver(&[("Samples.csv", "S2,01/01/2020,=1+1,-3\n")], &options);
    let text = std::fs::read_to_string(site.path("errors.csv")).unwrap().replace('"', "");
    assert!(
        text.contains("Samples,Samples.csv,1,matrix,'=1+1,valid-value,")
            && text.contains(",ph,-3,range,"),
        "{text}"
    );
}

#[test]
fn errors_past_the_limit_are_counted_and_the_first_are_listed() {
    let rows = LISTED_FAULTS / 4 + 10;
    let loaded = lab().deliver(&[("Samples.csv", &"LONG5,,X,\n".repeat(rows))], &any());
    assert_eq!(loaded.report.error_count, rows as u64 * 4 - 1);
    assert_eq!(loaded.report.errors.len(), LISTED_FAULTS);
    assert_eq!(LoadReport::of(&loaded.batch).errors, loaded.report.errors[..RECORDED_FAULTS]);
    assert_eq!(loaded.report.errors.last().unwrap().line, Some(LISTED_FAULTS as u64 / 4 + 1));
}

#[test]
fn short_rows_and_empty_files_are_errors() {
    let site = lab();
    let load = |text| errors(site.deliver(&[("Samples.csv", text)], &any()));
    assert_eq!(load("S2,01/01/2020,WG,7\nS3,01/01/2020,WG\n"), ["Samples 2  [] layout"]);
    assert_eq!(load("S2,01/01/2020,WG\nS3,01/01/2020,WG\n"), ["Samples 0  [] layout"]);
    assert_eq!(load(""), [" 0  [] layout"]);
}

#[test]
fn rejected_rows_of_several_sections_load_again_from_a_workbook_or_loose_files() {
    let files =
        [("Samples.csv", "S1,03/04/2020,WG,7\n"), ("Results.csv", "S1,M,Ann,Zn,0.010,mg/l\n")];
    for (out, written) in
        [("fix.xlsx", &["fix.xlsx"][..]), ("fix.csv", &["fix.Samples.csv", "fix.Results.csv"])]
    {
        let site = lab();
        committed(site.deliver(&files, &any()));
        let options = LoadOptions { rejected_to: Some(site.to(out)), ..under(InsertOnly) };
        assert_eq!(committed(site.deliver(&files, &options)).report.rejected, 3);
        let again = committed(site.load(written, &under(ReplaceOnly)));
        assert_eq!((again.batch.rows, again.report.counts.total()), (2, 0), "{out}");
    }
}
