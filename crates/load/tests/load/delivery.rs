//! Commit types, batch numbers and reverting.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use geostrata_core::{BatchId, BatchOutcome, By, MergeOptions, Scope, Side};
use geostrata_load::CommitType::{self, *};
use geostrata_load::{
    ExportOptions, ImportOptions, LoadOptions, LoadReport, Loaded, Overwritten, PackageFormat,
    Progress, Silent, load,
};

use crate::site::{Site, keyed};

const HEADER: &str = "sys_loc_code,total_depth,driller,loc_type";
const OLD: &str = "MW-01,,E. Miller,MW";
const NEW: &str = "MW-01,30,J. Smith,\nMW-02,25,J. Smith,";
const BY_OBJECT: MergeOptions = MergeOptions { by: By::Object, favor: None };

/// Each commit type, MW-01 afterwards with its batch, and whether MW-02 is inserted.
const EXAMPLE: [(CommitType, &str, bool); 7] = [
    (InsertOnly, "MW-01,,E. Miller,MW,1", true),
    (MergeOnly, "MW-01,30,E. Miller,MW,1", false),
    (UpdateOnly, "MW-01,30,J. Smith,MW,2", false),
    (ReplaceOnly, "MW-01,30,J. Smith,,2", false),
    (InsertAndMerge, "MW-01,30,E. Miller,MW,1", true),
    (InsertAndUpdate, "MW-01,30,J. Smith,MW,2", true),
    (InsertAndReplace, "MW-01,30,J. Smith,,2", true),
];

impl Site {
    /// Loads files that are already there.
    pub fn load(&self, names: &[&str], options: &LoadOptions) -> Loaded {
        let paths: Vec<_> = names.iter().map(|name| self.path(name)).collect();
        load(&self.db, &paths, options, &Silent).unwrap()
    }

    /// Writes files, and loads them as one package.
    pub fn deliver(&self, files: &[(&str, &str)], options: &LoadOptions) -> Loaded {
        files.iter().for_each(|(name, text)| drop(self.file(name, text)));
        self.load(&files.iter().map(|(name, _)| *name).collect::<Vec<_>>(), options)
    }

    fn wells(&self, rows: &str, options: &LoadOptions) -> Loaded {
        committed(self.deliver(&[("wells.csv", &format!("{HEADER}\n{rows}\n"))], options))
    }

    /// The wells with their batch numbers, as CSV without its header.
    fn stamped(&self, at: &str) -> Vec<String> {
        let columns = Some(HEADER.split(',').map(str::to_owned).collect());
        let options =
            ExportOptions { at: Some(at.into()), columns, with_batch: true, ..Default::default() };
        geostrata_load::export(&self.db, "wells", &self.to("out.csv"), &options, &Silent).unwrap();
        let text = std::fs::read_to_string(self.path("out.csv")).unwrap();
        assert_eq!(text.lines().next().unwrap(), format!("{HEADER},ebatch"));
        text.lines().skip(1).map(|line| line.replace(".0,", ",")).collect()
    }
}

pub fn committed(loaded: Loaded) -> Loaded {
    assert_eq!(loaded.batch.outcome, BatchOutcome::Committed, "{:#?}", loaded.report);
    loaded
}

pub fn under(ty: CommitType) -> LoadOptions {
    LoadOptions { commit_type: Some(ty), ..LoadOptions::default() }
}

fn in_review(ty: CommitType) -> LoadOptions {
    LoadOptions { version: Some("review".into()), ..under(ty) }
}

/// A plain table with MW-01 from batch 1.
fn plain() -> Site {
    let site = Site::new();
    site.wells(OLD, &LoadOptions { key: Some(vec!["sys_loc_code".into()]), ..under(InsertOnly) });
    site
}

/// The same under the built-in format.
fn formatted() -> Site {
    let site = Site::new();
    PackageFormat::find(&site.db, "wells").unwrap().add(&site.db, "default").unwrap();
    assert_eq!(site.wells(OLD, &under(InsertOnly)).batch.format.unwrap(), "wells");
    site
}

fn expected(first: &str, inserts: bool) -> Vec<&str> {
    std::iter::once(first).chain(inserts.then_some("MW-02,25,J. Smith,,2")).collect()
}

fn post(site: &Site) -> geostrata_core::Outcome {
    site.db.post("review", &Scope::All, MergeOptions::default()).unwrap()
}

#[test]
fn each_commit_type_meets_rows_in_its_own_way() {
    for (ty, first, inserts) in EXAMPLE {
        for site in [plain(), formatted()] {
            let Loaded { batch, report, .. } = site.wells(NEW, &under(ty));
            assert_eq!(site.stamped("default"), expected(first, inserts), "{ty}");
            let (rejected, inserted) = (u64::from(ty == InsertOnly), u64::from(inserts));
            assert_eq!(
                [
                    report.counts.inserted,
                    report.counts.updated,
                    report.skipped,
                    report.rejected,
                    batch.rows
                ],
                [inserted, 1 - rejected, 1 - inserted, rejected, inserted + 1 - rejected],
                "{ty}"
            );
            let overwritten =
                first.ends_with('2').then_some(Overwritten { batch: BatchId(1), rows: 1 });
            assert_eq!(report.overwritten, Vec::from_iter(overwritten), "{ty}");
            assert_eq!(LoadReport::of(&site.db.batch(BatchId(2)).unwrap()), report);
        }
    }
}

#[test]
fn post_carries_values_and_batch_numbers_to_the_parent() {
    for (ty, first, inserts) in EXAMPLE {
        let site = formatted();
        site.db.create_version("review", "default", "").unwrap();
        site.wells(NEW, &in_review(ty));
        assert_eq!(site.stamped("default"), [format!("{OLD},1")]);
        post(&site);
        assert_eq!(site.stamped("default"), expected(first, inserts), "{ty}");
    }
}

#[test]
fn a_batch_number_alone_is_no_difference_or_conflict_but_is_posted() {
    let site = formatted();
    site.db.create_version("review", "default", "").unwrap();
    let again = site.wells(OLD, &in_review(InsertAndUpdate));
    assert_eq!((again.report.counts.total(), again.batch.rows), (0, 1));
    assert_eq!(again.report.loaded_before, [BatchId(1)]);
    let shown = again.report.clone().with_earlier_loads(|id| site.db.batch(id).map(Some)).unwrap();
    assert_eq!(shown.notices, ["this package was loaded before, as batch 1 in default"]);
    // The first release stored that notice. A reader who may not see the batch does not get it.
    let stored = geostrata_core::Batch { report: serde_json::json!(shown), ..again.batch.clone() };
    let hidden = LoadReport::of(&stored).with_earlier_loads(|_| Ok(None)).unwrap();
    assert!(hidden.notices.is_empty() && hidden.loaded_before.is_empty());
    let [parent, child] = ["default", "review"].map(|at| site.db.snapshot(at).unwrap());
    assert_eq!(parent.diff(&child).unwrap().counts().total(), 0);
    post(&site);
    assert_eq!(site.stamped("default"), [format!("{OLD},2")]);

    site.wells(OLD, &in_review(InsertAndUpdate));
    site.wells("MW-01,12,E. Miller,MW", &under(InsertAndUpdate));
    assert!(site.db.post("review", &Scope::All, BY_OBJECT).unwrap().conflicts.is_empty());
    assert!(site.stamped("default")[0].starts_with("MW-01,12,E. Miller,MW,"));
}

#[test]
fn a_dry_run_reports_what_the_commit_does_and_leaves_nothing() {
    for (ty, ..) in EXAMPLE {
        let site = plain();
        let dry = site.wells(NEW, &LoadOptions { dry_run: true, ..under(ty) });
        assert_eq!(site.db.batches(9).unwrap().len(), 1);
        assert_eq!(site.stamped("default"), [format!("{OLD},1")]);
        assert_eq!(dry.report, site.wells(NEW, &under(ty)).report, "{ty}");
    }
}

#[test]
fn a_column_that_the_file_lacks_is_left_alone_even_by_replace() {
    let other = Site::new();
    other.csv("sys_loc_code,total_depth\nMW-01,30\n", &keyed("sys_loc_code")).unwrap();
    for name in ["wells.csv", "wells.parquet"] {
        other.export(name, &ExportOptions::default());
        for site in [plain(), formatted()] {
            let table = name.ends_with("parquet").then(|| "wells".to_owned());
            let options = LoadOptions { table, ..under(ReplaceOnly) };
            committed(load(&site.db, &[other.path(name)], &options, &Silent).unwrap());
            assert_eq!(site.stamped("default"), ["MW-01,30,E. Miller,MW,2"], "{name}");
        }
    }
}

#[test]
fn revert_restores_values_and_batch_numbers_before_and_after_post() {
    for posted in [false, true] {
        let site = formatted();
        site.db.create_version("review", "default", "").unwrap();
        site.wells(NEW, &in_review(InsertAndReplace));
        posted.then(|| post(&site));
        let (version, outcome) = site.db.revert_batch(BatchId(2), None, BY_OBJECT).unwrap();
        assert_eq!(version.name, if posted { "default" } else { "review" });
        assert_eq!(site.stamped(&version.name), [format!("{OLD},1")]);
        assert_eq!(site.db.batch(BatchId(2)).unwrap().reverted_by, [outcome.state.unwrap()]);
    }
}

#[test]
fn revert_stops_where_its_rows_were_edited_since() {
    let site = formatted();
    site.wells(NEW, &under(InsertAndUpdate));
    let mut draft = site.db.edit("default").unwrap();
    draft.update("wells", &["MW-01".into()], &[("loc_type", "PZ".into())]).unwrap();
    draft.commit("Edit").unwrap();
    let before = site.stamped("default");
    assert_eq!(site.db.revert_batch(BatchId(2), None, BY_OBJECT).unwrap().1.conflicts.len(), 1);
    assert_eq!(site.stamped("default"), before);
    site.db
        .revert_batch(BatchId(2), None, MergeOptions { favor: Some(Side::Target), ..BY_OBJECT })
        .unwrap();
    assert_eq!(site.stamped("default"), before[..1]);
}

#[test]
fn rejected_rows_are_named_by_line_and_written_for_repair() {
    for site in [plain(), formatted()] {
        let options = LoadOptions { rejected_to: Some(site.to("fix.csv")), ..under(InsertOnly) };
        let report = site.wells("MW-02,25,,\n\nMW-01,30.50,J. Smith,", &options).report;
        let [row] = &report.rejected_rows[..] else { panic!("{report:?}") };
        assert_eq!((row.line, &*row.value), (Some(4), "MW-01"));
        let text = std::fs::read_to_string(site.path("fix.csv")).unwrap();
        assert!(
            text.starts_with(HEADER) && text.lines().count() == 2 && text.contains("30.5"),
            "{text}"
        );
        committed(
            site.load(
                &["fix.csv"],
                &LoadOptions { table: Some("wells".into()), ..under(UpdateOnly) },
            ),
        );
        assert_eq!(site.stamped("default")[0], "MW-01,30.5,J. Smith,MW,3");
    }
}

struct Interrupt(Arc<AtomicBool>);

impl Progress for Interrupt {
    fn start(&self, _table: &str, _rows: u64) {}

    fn advance(&self, _rows: u64) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn cancelling_while_rows_are_written_leaves_the_data_untouched() {
    for site in [plain(), formatted()] {
        let (options, path) =
            (LoadOptions::default(), site.file("wells.csv", &format!("{HEADER}\n{NEW}")));
        load(&site.db, &[path], &options, &Interrupt(options.cancel.clone())).unwrap();
        let batch = site.db.batch(BatchId(2)).unwrap();
        assert_eq!((batch.outcome, batch.rows, batch.state), (BatchOutcome::Cancelled, 0, None));
        assert_eq!(site.stamped("default"), [format!("{OLD},1")]);
    }
}

#[test]
fn the_outcome_tells_the_submitters_faults_from_other_failures() {
    let site = plain();
    let outcome = |name, text, options: &LoadOptions| {
        let loaded = site.deliver(&[(name, text)], options);
        let batch = site.db.batch(loaded.batch.id).unwrap();
        assert!(batch.rows == 0 && LoadReport::of(&batch).failure.is_some());
        batch.outcome
    };
    let any = LoadOptions::default();
    assert_eq!(outcome("wells.zip", "not a zip", &any), BatchOutcome::Rejected);
    assert_eq!(outcome("wells.parquet", "not Parquet", &any), BatchOutcome::Rejected);
    assert_eq!(outcome("walls.csv", "a,b\n1,2\n", &any), BatchOutcome::Rejected);
    assert_eq!(
        outcome("wells.csv", "sys_loc_code,colour\nMW-01,red\n", &any),
        BatchOutcome::Rejected
    );
    assert_eq!(
        outcome("wells.csv", "sys_loc_code\nMW-01\n", &in_review(MergeOnly)),
        BatchOutcome::Failed
    );
    assert_eq!(
        outcome("wells.csv", "sys_loc_code\nMW-01\n", &under(FormatSpecific)),
        BatchOutcome::Failed
    );
    let files = site.db.batch(BatchId(2)).unwrap().files;
    assert_eq!((&*files[0].name, files[0].size, files[0].sha256.len()), ("wells.zip", 9, 64));
}

#[test]
fn a_files_batch_numbers_are_not_data() {
    let site = plain();
    site.stamped("default");
    std::fs::remove_file(site.path("out.csv.strata")).unwrap();
    committed(
        site.load(&["out.csv"], &LoadOptions { table: Some("wells".into()), ..under(UpdateOnly) }),
    );
    let options = ImportOptions { table: Some("wells".into()), ..ImportOptions::default() };
    assert_eq!(site.import("out.csv", &options).unwrap().outcome.state, None);
    assert_eq!(site.stamped("default"), [format!("{OLD},2")]);
}

#[test]
fn plain_files_widen_provisional_columns_and_make_one_state() {
    let site = Site::new();
    let options = LoadOptions { key: Some(vec!["id".into()]), ..LoadOptions::default() };
    let both = committed(site.deliver(&[("t.csv", "id,v\n1,2\n"), ("u.csv", "id\n7\n")], &options));
    assert_eq!((both.batch.state.unwrap().0, both.report.tables.len()), (1, 2));
    committed(site.deliver(&[("t.csv", "V,ID\n2.5,2\n")], &LoadOptions::default()));
    assert_eq!(site.rows("default", "t"), ["1|2", "2|2.5"]);
}
