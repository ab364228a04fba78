//! Declaring formats, adding them, and the commit types that they offer.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_core::{BatchOutcome, Outcome};
use geostrata_load::CommitType::*;
use geostrata_load::{LoadOptions, PackageFormat};

use crate::delivery::{committed, under};
use crate::site::Site;

const CODES: &str = r#"
[[sections]]
name = "t"
key = ["code"]
columns = [{ name = "code" }, { name = "label" }]
"#;

fn add(site: &Site, head: &str, sections: &str) -> Outcome {
    let format = PackageFormat::parse(&format!("name = 'codes'\n{head}\n{sections}")).unwrap();
    format.add(&site.db, "default").unwrap()
}

#[test]
fn a_faulty_declaration_is_refused_with_its_place() {
    let label = |rest: &str| CODES.replace("\"label\"", &format!("\"label\", {rest}"));
    let table = |rest: &str| format!("{CODES}tables = [{{ name = 'u', {rest} }}]");
    for (source, expected) in [
        (label("lenght = 3"), "line 6: unknown field `lenght`"),
        (label("type = 'nummer'"), "\"nummer\" is not a type"),
        (label("type = 'integer', length = 3"), "section t: column label: `length`"),
        (label("type = 'integer', min = 3, max = 2"), "column label: `min` is above `max`"),
        (label("type = 'integer', values = ['a']"), "column label: values:"),
        (label("type = 'date', date_patterns = ['%m/%d']"), "is not a pattern for a date"),
        (label("as_reported = 'CODE'"), "table t: stored column \"CODE\" is there twice"),
        (CODES.replace("[\"code\"]", "['id']"), "section t: key: the section has no column \"id\""),
        (CODES.repeat(2), "section \"t\" is there twice"),
        (table("columns = ['code']"), "column label: no table takes it"),
        (table("parents = [{ table = 'u', columns = ['code', 'label'] }]"), "must match its key"),
        (format!("commit.default = 'format-specific'{CODES}"), "needs a `commit_type` for table t"),
        (
            format!("commit = {{ default = 'merge-only', allowed = ['insert-only'] }}{CODES}"),
            "commit: merge-only",
        ),
    ] {
        let error = PackageFormat::parse(&format!("name = 'codes'\n{source}")).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn adding_again_is_harmless_and_a_changed_format_alters_its_tables() {
    let site = Site::new();
    assert!(
        add(&site, "", &CODES.replace("\"label\"", "'label', required = true")).state.is_some()
    );
    committed(site.deliver(&[("t.csv", "A,first\n")], &LoadOptions::default()));
    let changed = CODES.replace("}]", "}, { name = 'rank', type = 'integer' }]");
    assert!(add(&site, "", &changed).state.is_some());
    assert!(add(&site, "", &changed).state.is_none());
    committed(site.deliver(&[("t.csv", "B,,2\n")], &LoadOptions::default()));
    assert_eq!(site.rows("default", "t"), ["A|first|", "B||2"]);
}

#[test]
fn the_commit_type_comes_from_the_load_then_the_format_then_the_database() {
    let site = Site::new();
    let used = |options: &LoadOptions| {
        committed(site.deliver(&[("t.csv", "A,a\n")], options)).batch.commit_type
    };
    add(&site, "", CODES);
    assert_eq!(used(&LoadOptions::default()), "insert-and-update");
    MergeOnly.make_database_default(&site.db).unwrap();
    assert_eq!(used(&LoadOptions::default()), "merge-only");
    add(
        &site,
        "commit = { default = 'update-only', allowed = ['update-only', 'insert-only'] }",
        CODES,
    );
    assert_eq!(used(&LoadOptions::default()), "update-only");
    assert_eq!(used(&under(InsertOnly)), "insert-only");
    assert_eq!(site.load(&["t.csv"], &under(ReplaceOnly)).batch.outcome, BatchOutcome::Failed);
}

#[test]
fn nulls_never_erase_reference_values() {
    let site = Site::new();
    add(&site, "reference_values = true", CODES);
    for text in ["A,first\nB,second\n", "A,\nB,other\n"] {
        committed(site.deliver(&[("t.csv", text)], &under(InsertAndReplace)));
    }
    assert_eq!(site.rows("default", "t"), ["A|first", "B|other"]);
}

#[test]
fn format_specific_takes_each_tables_own_type() {
    let site = Site::new();
    let options = LoadOptions { format: Some("wells".into()), ..under(FormatSpecific) };
    for (driller, remark) in [("Ann", "windy"), ("Bob", "")] {
        let wells = format!("Sys Loc Code,Driller\nA,{driller}\n");
        let levels = format!("A,2020-01-01 10:00,3,M,no,{remark}\n");
        committed(site.deliver(&[("water_levels.csv", &levels), ("wells.csv", &wells)], &options));
    }
    assert_eq!(site.rows("default", "wells"), ["A||Ann||||"]);
    assert!(site.rows("default", "water_levels")[0].ends_with("|3|m|false|"));
    assert!(PackageFormat::added(&site.db, "wells").unwrap().is_some());
}

#[test]
fn a_table_that_no_longer_fits_its_format_is_not_the_submitters_fault() {
    let site = Site::new();
    add(&site, "", CODES);
    let mut draft = site.db.edit("default").unwrap();
    draft.drop_table("t").unwrap();
    draft.commit("Drop").unwrap();
    let loaded = site.deliver(&[("t.csv", "A,a\n")], &LoadOptions::default());
    assert_eq!(loaded.batch.outcome, BatchOutcome::Failed);
}

#[test]
fn the_built_in_formats_install() {
    let site = Site::new();
    for format in PackageFormat::all_built_in().unwrap() {
        assert!(format.add(&site.db, "default").unwrap().state.is_some());
    }
    let nysdec = PackageFormat::find(&site.db, "NYSDEC-v3").unwrap();
    assert_eq!(nysdec.sections.iter().map(|s| s.columns.len()).collect::<Vec<_>>(), [29, 66, 8]);
}
