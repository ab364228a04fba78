//! Loads that a rule refuses, and the rules that a format declares.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_core::{MergeOptions, Scope};
use geostrata_load::{LoadOptions, Loaded, PackageFormat};
use geostrata_model::{RuleDefinition, RuleKind};

use crate::delivery::committed;
use crate::delivery_model::errors;
use crate::site::Site;

const LAB: &str = r#"
name = "lab"

[[sections]]
name = "samples"
key = ["sample"]
columns = [{ name = "sample" }, { name = "taken", type = "date" }]

[[sections]]
name = "tests"
key = ["sample", "method"]
columns = [{ name = "sample" }, { name = "method" }, { name = "analysed", type = "date" }]
tables = [{ name = "tests", parents = [{ table = "samples", columns = ["sample"] }] }]

[[rules]]
name = "holding-time"
description = "analysis follows sampling within 28 days"
query = """
SELECT t.sample, t.method, t.analysed, s.taken
FROM tests t JOIN samples s ON s.sample = t.sample
WHERE t.analysed NOT BETWEEN s.taken AND s.taken + 28
"""
"#;

const TESTS: &str = "S1,a,2020-01-09\nS1,b,2020-01-10\nS1,c,2020-02-07\nS1,d,2020-02-08\n";

fn add(site: &Site, source: &str) -> geostrata_model::Result<geostrata_core::Outcome> {
    PackageFormat::parse(source).unwrap().add(&site.db, "default")
}

fn lab() -> Site {
    let site = Site::new();
    add(&site, LAB).unwrap();
    site
}

fn deliver(site: &Site, tests: &str, version: &str) -> Loaded {
    let options = LoadOptions { version: Some(version.into()), ..LoadOptions::default() };
    site.deliver(&[("tests.csv", tests), ("samples.csv", "S1,2020-01-10\n")], &options)
}

fn add_rule(site: &Site, rule: RuleDefinition) {
    let mut draft = site.db.edit("default").unwrap();
    draft.save_rule(rule).unwrap();
    draft.commit("Add a rule").unwrap();
}

#[test]
fn a_formats_rule_rejects_a_package_with_the_line_of_each_violation() {
    let site = lab();
    let expected = ["tests.csv:1:sample,method:rule", "tests.csv:4:sample,method:rule"];
    let loaded = deliver(&site, TESTS, "default");
    assert_eq!(errors(&loaded), expected);
    let message = &loaded.report.errors[0].message;
    assert!(message.contains("within 28 days") && message.contains("2020-01-09"), "{message}");
    let more = deliver(&site, &format!("{TESTS}S1,e,soon\n"), "default");
    assert_eq!(errors(&more), [&expected[..], &["tests.csv:5:analysed:date"]].concat());

    committed(deliver(&site, "S1,b,2020-01-10\n", "default"));
    let files = [("samples.csv", "S0,2020-01-01\nS1,2020-01-11\n")];
    let corrected = site.deliver(&files, &LoadOptions::default());
    assert_eq!(errors(&corrected), ["samples.csv:2:sample:rule"]);
    assert!(corrected.report.errors[0].message.contains("with tests S1,b"));
}

#[test]
fn a_version_takes_the_package_with_notices_and_exceptions_outlive_a_changed_format() {
    let site = lab();
    site.db.create_version("review", "default", "").unwrap();
    let notices = committed(deliver(&site, TESTS, "review")).report.notices;
    assert!(notices[0].ends_with("before review can be posted: 2"), "{notices:?}");
    assert!(notices[2].starts_with("tests.csv, line 4"), "{notices:?}");
    let post = || site.db.post("review", &Scope::All, MergeOptions::default());
    assert!(post().is_err());

    let mut draft = site.db.edit("review").unwrap();
    let ids = Vec::from_iter(draft.snapshot().validate(None).unwrap().into_iter().map(|it| it.id));
    draft.accept_violations("holding-time", &ids, "The laboratory has explained").unwrap();
    draft.commit("Accept").unwrap();
    post().unwrap();
    assert_eq!(committed(deliver(&site, TESTS, "default")).report.counts.total(), 0);

    assert!(add(&site, LAB).unwrap().state.is_none());
    add(&site, &LAB.replace("28", "14")).unwrap();
    let rules = || site.db.snapshot("default").unwrap().schema().rules.clone();
    assert!(rules()[0].query.as_ref().unwrap().contains("14") && rules()[0].exceptions.len() == 2);
    add(&site, LAB.split("[[rules]]").next().unwrap()).unwrap();
    assert!(rules().is_empty());
}

#[test]
fn a_format_neither_takes_over_a_rule_nor_keeps_one_that_cannot_run() {
    let site = lab();
    add_rule(&site, RuleDefinition::query("ours", "SELECT sample FROM samples WHERE sample = ''"));
    let taken = add(&site, &LAB.replace("holding-time", "OURS")).unwrap_err();
    assert!(taken.message().contains("another rule"), "{taken}");
    let broken = add(&site, &LAB.replace("s.taken + 28", "s.due")).unwrap_err();
    assert!(broken.message().contains("in rule holding-time"), "{broken}");
    assert_eq!(PackageFormat::find(&site.db, "lab").unwrap().source, LAB);
}

#[test]
fn a_violation_that_names_no_row_is_the_whole_packages() {
    let site = lab();
    add_rule(&site, RuleDefinition::query("few", "SELECT count(*) FROM tests HAVING count(*) > 1"));
    let loaded = deliver(&site, "S1,a,\nS1,b,\n", "default");
    assert_eq!(errors(&loaded), ["tests.csv, samples.csv:0::rule"]);
}

#[test]
fn a_plain_file_that_breaks_topology_is_told_its_lines() {
    let site = Site::new();
    let square = |x: u8| format!("\"POLYGON (({x} 0, {0} 0, {0} 2, {x} 2, {x} 0))\"", x + 2);
    site.csv(&format!("owner,wkt\nAnn,{}\n", square(0)), &Default::default()).unwrap();
    add_rule(&site, RuleDefinition::topology("apart", RuleKind::NoOverlap, &["t"]));
    let rows = [10, 1, 20, 11].map(|x| format!("Bob,{}\n", square(x))).concat();
    let loaded = site.deliver(&[("t.csv", &format!("owner,wkt\n{rows}"))], &LoadOptions::default());
    assert_eq!(errors(&loaded), ["t.csv:3:fid:rule", "t.csv:5:fid:rule"]);
    for (error, other) in loaded.report.errors.iter().zip(["with t 1:", "with line 2 of t.csv:"]) {
        assert!(error.message.contains(other), "{error}");
    }
}
