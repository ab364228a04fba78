//! Deliveries that correct earlier ones, and deliveries with mistakes in them.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_core::{
    BatchId, BatchStatus, By, ConflictKind, MergeOptions, Outcome, Scope, Side, Unposted,
};
use geostrata_load::{Check, CommitType, Guard, ImportOptions, LoadOptions, Loaded, Overwritten};
use geostrata_model::{ErrorKind, Result, StateId};

use crate::delivery::{committed, under};
use crate::site::{Site, keyed, totals};

const BY_OBJECT: MergeOptions = MergeOptions { by: By::Object, favor: None };

fn favoring(side: Side) -> MergeOptions {
    MergeOptions { favor: Some(side), ..BY_OBJECT }
}

impl Site {
    /// Loads rows into `t`, whose key is `well`.
    fn results(&self, rows: &str, version: &str) -> Loaded {
        let key = Some(vec!["well".to_owned()]);
        let options = LoadOptions { key, version: Some(version.into()), ..LoadOptions::default() };
        self.deliver(&[("t.csv", &format!("well,value\n{rows}\n"))], &options)
    }

    fn revert(&self, batch: u64) -> Result<Outcome> {
        Ok(self.db.revert_batch(BatchId(batch), None, BY_OBJECT)?.1)
    }

    fn merge_in(&self, rows: &str) {
        let file = format!("well,value\n{rows}\n");
        committed(self.deliver(&[("t.csv", &file)], &under(CommitType::InsertAndMerge)));
    }

    /// Reverts a state in `default`, and returns the number of conflicts that stop it.
    fn revert_state(&self, state: u64, options: MergeOptions) -> Result<usize> {
        let mut draft = self.db.edit("default")?;
        let conflicts = draft.revert(StateId(state), options)?;
        draft.commit("Revert").map(|_| conflicts.len())
    }

    fn status(&self, batch: u64) -> BatchStatus {
        self.db.batch(BatchId(batch)).unwrap().status.unwrap()
    }
}

#[test]
fn a_revert_leaves_what_a_later_batch_delivered_until_that_is_reverted_too() {
    let site = Site::new();
    site.results("A,1\nB,2\nwrong,3", "default");
    let report = committed(site.results("A,1\nB,5\nC,6", "default")).report;
    assert_eq!(report.overwritten, [Overwritten { batch: BatchId(1), rows: 1 }]);
    assert_eq!(report.tables[0].unchanged, 1);

    let outcome = site.revert(1).unwrap();
    assert_eq!((totals(&outcome), outcome.left), ([0, 0, 1], 2));
    assert_eq!(site.rows("default", "t"), ["A|1", "B|5", "C|6"]);
    assert_eq!(site.revert(1).unwrap_err().kind(), ErrorKind::Refused);
    site.revert(2).unwrap();
    assert_eq!(site.rows("default", "t"), [""; 0]);
}

#[test]
fn a_batch_whose_rows_were_all_delivered_again_is_reverted_without_a_state() {
    let site = Site::new();
    site.results("A,1", "default");
    site.results("A,1", "default");
    let outcome = site.revert(1).unwrap();
    assert_eq!((outcome.state, outcome.left, site.status(1)), (None, 1, BatchStatus::Reverted));
    assert_eq!((site.status(2), site.rows("default", "t").len()), (BatchStatus::Posted, 1));
}

#[test]
fn a_batchs_status_follows_its_rows() {
    let site = Site::new();
    site.results("A,1", "default");
    for (version, rows) in [("taken", "B,2\nC,3"), ("refused", "D,4")] {
        site.db.create_version(version, "default", "").unwrap();
        site.results(rows, version);
    }
    assert_eq!([1, 2].map(|batch| site.status(batch)), [BatchStatus::Posted, BatchStatus::Waiting]);
    site.db.delete_version("refused", Unposted::Discard).unwrap();
    assert_eq!(site.status(3), BatchStatus::TurnedDown);

    site.db.post("taken", &Scope::Rows("t".into(), vec![vec!["B".into()]]), BY_OBJECT).unwrap();
    assert!(site.revert(2).unwrap_err().message().contains("some rows of batch 2"));
    site.db.post("taken", &Scope::All, BY_OBJECT).unwrap();
    assert_eq!(site.status(2), BatchStatus::Posted);
    let revert = site.revert(2).unwrap().state.unwrap();
    assert_eq!((site.status(2), site.rows("default", "t").len()), (BatchStatus::Reverted, 1));

    let mut draft = site.db.edit("default").unwrap();
    draft.revert(revert, BY_OBJECT).unwrap();
    draft.commit("Take the revert back").unwrap();
    assert_eq!(site.status(2), BatchStatus::Posted);
}

#[test]
fn a_waiting_batch_that_repeats_a_reverted_one_is_not_lost_at_its_post() {
    let site = Site::new();
    site.results("A,1", "default");
    site.results("A,9\nC,3", "default");
    site.db.create_version("review", "default", "").unwrap();
    site.results("A,9\nC,3", "review");
    site.revert(2).unwrap();
    let conflicts = site.db.post("review", &Scope::All, Default::default()).unwrap().conflicts;
    let kinds = Vec::from_iter(conflicts.iter().map(|conflict| conflict.kind));
    assert_eq!(kinds, [ConflictKind::UpdateUpdate, ConflictKind::UpdateDelete]);
    assert!(conflicts[1].detail.contains("batch 3 delivered the row again"), "{conflicts:?}");
    site.db.post("review", &Scope::All, favoring(Side::Edit)).unwrap();
    assert_eq!(site.rows("default", "t"), ["A|9", "C|3"]);
}

#[test]
fn a_correction_back_to_the_old_value_conflicts_with_the_batch_that_it_corrects() {
    for (earlier, later) in [("default", "v"), ("v", "default")] {
        let site = Site::new();
        site.results("A,1", "default");
        site.db.create_version("v", "default", "").unwrap();
        site.results("A,5", earlier);
        site.results("A,1", later);
        let conflicts = site.db.post("v", &Scope::All, Default::default()).unwrap().conflicts;
        assert_eq!(conflicts[0].columns, ["value"], "{later}");
    }
}

#[test]
fn batches_that_deliver_other_cells_of_a_row_merge() {
    for later in ["well,b\nA,2\n", "well,a,b\nA,,2\n"] {
        let site = Site::new();
        let key = Some(vec!["well".to_owned()]);
        let in_default = LoadOptions { key, ..LoadOptions::default() };
        site.deliver(&[("t.csv", "well,a,b\nA,,1\nB,0,0\n")], &in_default);
        site.db.create_version("v", "default", "").unwrap();
        site.deliver(&[("t.csv", "well,a\nA,5\n")], &in_default);
        site.deliver(&[("t.csv", later)], &LoadOptions { version: Some("v".into()), ..in_default });
        site.db.post("v", &Scope::All, Default::default()).unwrap();
        assert_eq!(site.rows("default", "t")[0], "A|5|2");
    }
}

#[test]
fn a_revert_leaves_what_later_batches_have_merged_into_until_they_are_reverted_too() {
    let site = Site::new();
    site.results("A,1", "default");
    site.results("C,3\nD,4", "default");
    site.merge_in("C,3");
    site.merge_in("C,3\nE,5");
    assert!(site.revert_state(2, BY_OBJECT).unwrap_err().message().contains("a later batch"));
    assert_eq!(site.revert(2).unwrap().left, 1);
    assert_eq!(site.rows("default", "t"), ["A|1", "C|3", "E|5"]);
    site.revert(4).unwrap();
    assert_eq!(site.rows("default", "t"), ["A|1", "C|3"]);
    site.revert(3).unwrap();
    assert_eq!(site.rows("default", "t"), ["A|1"]);
    assert_eq!(site.status(3), BatchStatus::Reverted);
}

#[test]
fn the_revert_of_a_state_stops_at_a_row_that_a_later_batch_has_repeated() {
    let site = Site::new();
    site.results("A,1", "default");
    site.results("A,9\nC,3\nD,4", "default");
    site.results("A,9\nC,3", "default");
    assert_eq!(site.revert_state(2, BY_OBJECT).unwrap(), 2);
    site.revert_state(2, favoring(Side::Target)).unwrap();
    assert_eq!(site.rows("default", "t"), ["A|9", "C|3"]);
}

#[test]
fn a_batch_whose_state_is_reverted_or_restored_away_is_reverted() {
    let site = Site::new();
    site.results("A,1", "default");
    site.results("B,2", "default");
    site.revert_state(2, BY_OBJECT).unwrap();
    assert_eq!(site.status(2), BatchStatus::Reverted);
    // The batch is reverted once, so a second request leaves the rows of a new load alone.
    site.results("B,2", "default");
    assert!(site.revert(2).unwrap_err().message().contains("already"));
    assert_eq!(site.rows("default", "t"), ["A|1", "B|2"]);

    let mut draft = site.db.edit("default").unwrap();
    let first = site.db.snapshot_of(StateId(1)).unwrap();
    draft.restore(&first, &Scope::Tables(vec!["t".into()])).unwrap();
    draft.commit("Restore").unwrap();
    assert_eq!([1, 3].map(|it| site.status(it)), [BatchStatus::Posted, BatchStatus::Reverted]);
}

#[test]
fn a_row_that_has_a_new_key_conflicts_with_the_revert_of_its_batch() {
    for (side, expected) in [(Side::Edit, &["A2|1"][..]), (Side::Target, &["A2|9", "C2|3"])] {
        let site = Site::new();
        site.results("A,1", "default");
        site.results("A,9\nC,3\nD,4", "default");
        let mut draft = site.db.edit("default").unwrap();
        for (old, new) in [("A", "A2"), ("C", "C2")] {
            draft.update("t", &[old.into()], &[("well", new.into())]).unwrap();
        }
        draft.commit("Correct the keys").unwrap();
        let conflicts = site.revert(2).unwrap().conflicts;
        assert_eq!(conflicts.len(), 2);
        assert!(conflicts[1].detail.contains("changed its key to C2"), "{conflicts:?}");
        site.db.revert_batch(BatchId(2), None, favoring(side)).unwrap();
        assert_eq!(site.rows("default", "t"), expected);
    }
}

#[test]
fn the_posted_rows_of_a_batch_count_until_they_are_reverted_too() {
    for is_deleted in [false, true] {
        let site = Site::new();
        site.results("A,1", "default");
        site.db.create_version("v", "default", "").unwrap();
        site.results("B,2\nC,3", "v");
        site.db.post("v", &Scope::Rows("t".into(), vec![vec!["B".into()]]), BY_OBJECT).unwrap();
        assert_eq!(site.status(2), BatchStatus::Waiting);
        if is_deleted {
            site.db.delete_version("v", Unposted::Discard).unwrap();
        } else {
            site.db.revert_batch(BatchId(2), Some("v"), BY_OBJECT).unwrap();
        }
        assert_eq!(site.status(2), BatchStatus::Posted);
        site.revert(2).unwrap();
        assert_eq!(site.rows("default", "t"), ["A|1"]);
        assert_eq!(site.status(2), BatchStatus::Reverted);
    }
}

#[test]
fn versions_and_reverts_go_on_across_a_key_that_a_load_has_widened() {
    for [first, second, wide, last] in
        [["1", "2", "2.5", "3"], ["2024-01-01", "2024-01-02", "2024-01-03 10:00", "2024-01-04"]]
    {
        let site = Site::new();
        let values = || {
            let rows = site.rows("default", "t");
            Vec::from_iter(rows.iter().map(|row| row.split_once('|').unwrap().1.to_owned()))
        };
        site.results(&format!("{first},a\n{second},b"), "default");
        site.merge_in(&format!("{second},b"));
        site.db.create_version("v", "default", "").unwrap();
        site.results(&format!("{first},edited"), "v");
        let counts = site.results(&format!("{wide},c"), "default").report.counts;
        assert_eq!((counts.inserted, counts.total()), (1, 1));
        assert!(site.db.post("v", &Scope::All, BY_OBJECT).unwrap().conflicts.is_empty());
        site.results(&format!("{last},d"), "default");
        assert_eq!(totals(&site.revert(4).unwrap()), [0, 0, 1]);
        assert_eq!(site.revert(1).unwrap().left, 2);
        assert_eq!(values(), ["edited", "b", "d"]);
    }
}

#[test]
fn a_key_that_a_program_has_respelled_does_not_double_its_row() {
    let site = Site::new();
    site.results("0042,1\nMW-01,1\nMüller,1\n10,1\n7440-09-7,1\n75-01-4,1\n1-2,1", "default");
    for key in [
        "42",
        "MW–01",
        "MW-\u{200b}01",
        "Mu\u{308}ller",
        "10.0",
        "9/7/7440",
        "1/4/1975",
        "N1,1\nn1",
    ] {
        let errors = site.results(&format!("X,1\n{key},2"), "default").report.errors;
        assert_eq!(Vec::from_iter(errors.iter().map(|it| it.check)), [Check::Duplicate], "{key}");
    }
    committed(site.results(
        "420,1\n100,1\nMW-1,1\n2-1,1\n7440-07-9,1\n1.1,1\n1.10,1\nWMS,1\nW MS,1",
        "default",
    ));
}

#[test]
fn rows_without_a_key_are_not_added_twice() {
    let site = Site::new();
    site.csv("note\nfirst\n", &ImportOptions::default()).unwrap();
    let deliver = || site.deliver(&[("t.csv", "note\nsecond\n")], &LoadOptions::default());
    committed(deliver());
    assert!(deliver().failure.unwrap().message().contains("added again"));
    site.revert(1).unwrap();
    committed(deliver());
    assert_eq!(site.rows("default", "t").len(), 2);
}

#[test]
fn a_typo_is_a_check_error_and_changes_no_type() {
    let site = Site::new();
    site.results("A,10.5", "default");
    let errors = site.results("B,1O.5\nC,9\nD,n/a", "default").report.errors;
    let found = Vec::from_iter(errors.iter().map(|fault| (fault.line.unwrap(), fault.check)));
    assert_eq!(found, [(2, Check::Type), (4, Check::Type)]);
    assert_eq!(site.results("B,9\nC,007", "default").report.errors[0].line, Some(3));

    let typo = "well,value\nA,1O.5\n";
    assert_eq!(site.csv(typo, &ImportOptions::default()).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(site.columns(), ["well:text", "value:number"]);
    site.csv(typo, &ImportOptions { guard: Guard::Confirmed, ..Default::default() }).unwrap();
    assert_eq!(site.columns(), ["well:text", "value:text"]);
}

#[test]
fn inferred_dates_widen_to_timestamps() {
    let site = Site::new();
    site.csv("day,seen\n2024-01-15,2024-01-16\n", &keyed("day")).unwrap();
    let later = "day,seen\n2024-01-15,2024-01-16\n2024-02-01 09:30,2024-02-02 10:00\n";
    site.csv(later, &ImportOptions::default()).unwrap();
    assert_eq!(site.columns(), ["day:timestamp", "seen:timestamp"]);
    assert_eq!(site.rows("default", "t")[0], "2024-01-15T00:00:00|2024-01-16T00:00:00");
}

#[test]
fn a_key_in_another_case_or_spacing_does_not_double_its_row() {
    let site = Site::new();
    site.results("MW 1,1\nÉtang,2", "default");
    let rows = "mw 1,5\nMW 2,5\nMW1,5\néTANG,5";
    let report = geostrata_load::LoadReport::of(&site.results(rows, "default").batch);
    // The option that settles it is in the stored hint, as data, and not in the check errors.
    let options = report.advice.as_ref().unwrap().options();
    assert_eq!(options, [("exact_keys".to_owned(), Some("true".to_owned()))]);
    let report = report.worded(geostrata_model::Wording::Python);
    assert!(report.hint.unwrap().contains("exact_keys=True"));
    let errors = report.errors;
    assert_eq!(Vec::from_iter(errors.iter().map(|fault| fault.line.unwrap())), [2, 4, 5]);
    committed(site.load(&["t.csv"], &LoadOptions { exact_keys: true, ..LoadOptions::default() }));
    assert_eq!(site.rows("default", "t").len(), 6);
}

#[test]
fn a_laboratorys_correction_erases_the_result_that_it_withdraws() {
    let site = Site::new();
    let deliver = |test_type: &str, result: &str| {
        let sample = "sys_sample_code,sample_matrix_code,sample_type_code\nS1,WG,N\n";
        let results = format!(
            "sys_sample_code,lab_anl_method_name,analysis_date,fraction,column_number,test_type,cas_rn,\
            chemical_name,result_type_code,reportable_result,result_value,detect_flag\n\
            S1,E200.8,05/02/2020 15:03,T,NA,{test_type},7439-92-1,Lead,TRG,Yes,{result}\n"
        );
        let options = LoadOptions { format: Some("nysdec-v3".into()), ..LoadOptions::default() };
        site.deliver(&[("Sample_v3.txt", sample), ("TestResultQC_v3.txt", &results)], &options)
    };
    committed(deliver("initial", "19.2,Y"));
    for (test_type, result, check) in [
        ("INITIAL", "1.92,Y", Check::Duplicate),
        ("initial", "NaN,Y", Check::Type),
        ("initial", "-inf,Y", Check::Type),
    ] {
        assert_eq!(
            Vec::from_iter(deliver(test_type, result).report.errors.iter().map(|it| it.check)),
            [check]
        );
    }
    committed(deliver("initial", ",N"));
    let stored = site.rows("default", "results");
    assert!(stored.len() == 1 && !stored[0].contains("19.2"), "{stored:?}");
}

#[test]
fn a_file_that_is_written_to_while_it_is_read_is_not_taken() {
    struct Appender(std::path::PathBuf);
    impl geostrata_load::Progress for Appender {
        fn start(&self, _: &str, _: u64) {
            let mut file = std::fs::File::options().append(true).open(&self.0).unwrap();
            std::io::Write::write_all(&mut file, b"B,2\n").unwrap();
        }
        fn advance(&self, _: u64) {}
    }
    let site = Site::new();
    site.results("A,1", "default");
    let path = site.path("t.csv");
    let appender = Appender(path.clone());
    let error =
        geostrata_load::import(&site.db, &path, &ImportOptions::default(), &appender).unwrap_err();
    assert!(error.message().contains("changed while"), "{error}");
    site.file("t.csv", "well,value\nA,5\n");
    let loaded =
        geostrata_load::load(&site.db, &[path], &LoadOptions::default(), &appender).unwrap();
    assert!(loaded.failure.unwrap().message().contains("changed while"));
    assert_eq!(site.rows("default", "t"), ["A|1"]);
}
