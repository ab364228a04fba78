//! Extracts that come back. `interop/test_returning.py` tries every format against a model.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_core::{Alteration, BatchOutcome, MergeOptions, Preview, Rule, Scope, Side};
use geostrata_load::{
    Base, Check, CommitType, ExportOptions, Guard, ImportOptions, LoadOptions, Silent, WhichCopy,
};
use geostrata_model::{ErrorKind, OnDelete, Position};

use crate::delivery::{committed, under};
use crate::site::{Site, in_version, keyed, totals};

const MAINS: &str = "fid,name,size,wkt\n1,a,5,POINT (1 1)\n2,b,,POINT (2 2)\n3,far,7,POINT (9 9)\n";
const FAR: &str = "3|far|7|POINT (9 9)";

fn west() -> ExportOptions {
    ExportOptions { extent: Some("0,0,3,3".parse().unwrap()), ..ExportOptions::default() }
}

fn forced() -> ImportOptions {
    ImportOptions { guard: Guard::Confirmed, ..ImportOptions::default() }
}

impl Site {
    /// Has the mains, of which the first two have gone out as `west.csv`.
    fn with_extract() -> Self {
        let site = Self::new();
        site.csv(MAINS, &ImportOptions::default()).unwrap();
        site.export("west.csv", &west());
        site
    }

    /// Edits a text file.
    fn replace(&self, name: &str, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{text}");
        self.file(name, &text.replace(old, new));
    }

    /// Adds a main to the extract under the file's next id, which is that of the far one.
    fn add_main(&self) {
        self.replace("west.csv", "(2 2)\n", "(2 2)\n3,new,4,POINT (1 2)\n");
    }

    fn take_back(&self, name: &str) -> [u64; 3] {
        totals(&self.import(name, &ImportOptions::default()).unwrap().outcome)
    }

    fn refusal(&self, name: &str) -> String {
        self.import(name, &ImportOptions::default()).unwrap_err().to_string()
    }

    /// Takes out of a GeoPackage's record what format 1 did not write.
    fn as_format_1(&self, name: &str, origin: &str) {
        let unknown = "'$.writing', '$.origin.export', '$.origin.keys', '$.origin.condition'";
        let record =
            format!("json_patch(json_remove(metadata, {unknown}), '{{\"origin\": {origin}}}')");
        self.sql(name, &format!("UPDATE gpkg_metadata SET metadata = {record}"));
    }
}

#[test]
fn a_new_row_never_takes_the_place_of_one_that_stayed_behind() {
    let site = Site::with_extract();
    site.add_main();
    let outcome = site.import("west.csv", &ImportOptions::default()).unwrap().outcome;
    assert_eq!(Vec::from_iter(outcome.renumbered.iter().map(|row| (row.old, row.new))), [(3, 4)]);
    site.replace("west.csv", "new,4", "new,8");
    assert_eq!(site.take_back("west.csv"), [0, 1, 0]);
    assert_eq!(site.rows("default", "t")[2..], [FAR, "4|new|8|POINT (1 2)"]);
}

#[test]
fn an_export_of_some_columns_has_the_key() {
    let site = Site::with_extract();
    site.export(
        "names.csv",
        &ExportOptions { columns: Some(vec!["name".into()]), ..Default::default() },
    );
    site.replace("names.csv", "name,fid\na,1\nb,2\n", "name,fid\nB,2\n");
    assert_eq!(site.take_back("names.csv"), [0, 1, 1]);
    assert_eq!(site.rows("default", "t"), ["2|B||POINT (2 2)", FAR]);
}

#[test]
fn a_whole_export_leaves_no_sidecar_of_an_earlier_part() {
    let site = Site::with_extract();
    assert!(site.path("west.csv.strata").exists());
    site.export("west.csv", &ExportOptions::default());
    assert!(!site.path("west.csv.strata").exists());
}

#[test]
fn a_file_with_no_record_is_the_whole_truth_within_its_extent() {
    let site = Site::with_extract();
    let within = ImportOptions { extent: west().extent, ..ImportOptions::default() };
    let crew = "fid,name,size,wkt\n1,a,6,POINT (1 1)\n3,new,4,POINT (1 2)\n";
    assert_eq!(totals(&site.csv(crew, &within).unwrap().outcome), [1, 1, 1]);
    assert_eq!(site.rows("default", "t"), ["1|a|6|POINT (1 1)", FAR, "4|new|4|POINT (1 2)"]);
    assert_eq!(site.csv(crew, &within).unwrap().outcome.state, None);

    let stray = format!("{}3,far,8,POINT (9 9)\n", crew.replace("3,new", "4,new"));
    let error = site.csv(&stray, &within).unwrap_err();
    assert_eq!(error.place().position, Some(Position::Line(4)), "{error}");
    assert_eq!(site.import("west.csv", &within).unwrap_err().kind(), ErrorKind::Refused);
}

#[test]
fn an_import_does_what_its_dry_run_showed_or_nothing() {
    let site = Site::with_extract();
    site.add_main();
    let run = |dry_run, expect| {
        site.import(
            "west.csv",
            &ImportOptions { preview: Preview { dry_run, expect }, ..Default::default() },
        )
    };
    let shown = run(true, None).unwrap();
    assert_eq!((totals(&shown.outcome), site.rows("default", "t").len()), ([1, 0, 0], 3));
    site.replace("west.csv", "new,4", "new,5");
    assert_eq!(run(false, shown.seen).unwrap_err().kind(), ErrorKind::Stale);
    let shown = run(true, None).unwrap();
    site.set("default", 1, "name", "tuesday");
    assert_eq!(run(false, shown.seen).unwrap_err().kind(), ErrorKind::Stale);
    let shown = run(true, None).unwrap();
    assert_eq!(run(false, shown.seen).unwrap().outcome.renumbered, shown.outcome.renumbered);
}

#[test]
fn edits_count_again_where_the_version_does_not_have_them() {
    let site = Site::with_extract();
    site.db.create_version("review", "default", "").unwrap();
    site.add_main();
    assert_eq!(site.take_back("west.csv"), [1, 0, 0]);
    let mut draft = site.db.edit("default").unwrap();
    draft.restore(&site.db.snapshot("default@1").unwrap(), &Scope::All).unwrap();
    draft.commit("Restore").unwrap();
    assert_eq!(site.take_back("west.csv"), [1, 0, 0]);
    assert_eq!(totals(&site.import("west.csv", &in_version("review")).unwrap().outcome), [1, 0, 0]);
    site.db.post("review", &Scope::All, MergeOptions::default()).unwrap();
    assert_eq!(site.rows("default", "t")[2..], [FAR, "4|new|4|POINT (1 2)"]);
}

#[test]
fn a_second_copy_at_the_same_path_does_not_overwrite_the_first_ones_new_row() {
    for (copy, rows) in [(WhichCopy::Other, 5), (WhichCopy::Same, 4)] {
        let site = Site::with_extract();
        site.add_main();
        site.take_back("west.csv");
        site.replace("west.csv", "new,4,POINT (1 2)", "other,4,POINT (2 1)");
        assert!(site.refusal("west.csv").contains("that copy or another"));
        site.import("west.csv", &ImportOptions { copy: Some(copy), ..Default::default() }).unwrap();
        assert_eq!(site.rows("default", "t").len(), rows);
    }
}

#[test]
fn what_a_spreadsheet_may_have_done_stops_the_file() {
    let site = Site::new();
    site.csv("id,code,size\n007,0042,5\n008,0043,6\n", &keyed("id")).unwrap();
    let columns = Some(["id", "code", "size"].map(str::to_owned).to_vec());
    for (old, new, cause) in
        [("0042", "42", "spreadsheet"), ("007", "7", "spreadsheet"), (",5", ",1O", "1O")]
    {
        site.export("out.csv", &ExportOptions { columns: columns.clone(), ..Default::default() });
        site.replace("out.csv", old, new);
        assert!(site.refusal("out.csv").contains(cause), "{}", site.refusal("out.csv"));
    }
    site.import("out.csv", &forced()).unwrap();
    assert_eq!(site.rows("default", "t"), ["007|0042|1O", "008|0043|6"]);
}

#[test]
fn an_extract_that_lacks_a_column_never_drops_it() {
    let site = Site::with_extract();
    site.file("west.csv", "fid,name,wkt\n1,A,POINT (1 1)\n2,b,POINT (2 2)\n");
    assert!(site.refusal("west.csv").contains("column size"));
    site.import("west.csv", &forced()).unwrap();
    assert_eq!(site.rows("default", "t"), ["1|A|5|POINT (1 1)", "2|b||POINT (2 2)", FAR]);
}

#[test]
fn a_load_takes_the_edits_that_its_commit_type_allows() {
    let (old, blank, filled) = ("1|tuesday|5|POINT (1 1)", "2|b||POINT (2 2)", "2|b|6|POINT (2 2)");
    let (cleared, new) = ("1|tuesday||POINT (1 1)", "4|new|4|POINT (1 2)");
    for (ty, rows, rejected) in [
        (CommitType::InsertAndUpdate, vec![cleared, filled, FAR, new], 0),
        (CommitType::InsertOnly, vec![old, blank, FAR, new], 2),
        (CommitType::InsertAndMerge, vec![old, filled, FAR, new], 0),
        (CommitType::UpdateOnly, vec![old, filled, FAR], 0),
        (CommitType::ReplaceOnly, vec![cleared, filled, FAR], 0),
    ] {
        let site = Site::with_extract();
        site.add_main();
        site.replace("west.csv", "a,5", "a,");
        site.replace("west.csv", "b,", "b,6");
        site.set("default", 1, "name", "tuesday");
        assert_eq!(committed(site.load(&["west.csv"], &under(ty))).report.rejected, rejected);
        assert_eq!(site.rows("default", "t"), rows, "{ty}");
    }
}

#[test]
fn a_conflict_in_a_load_is_a_check_error_and_the_batch_can_be_reverted() {
    let site = Site::with_extract();
    site.replace("west.csv", "1,a,5,POINT (1 1)\n2,b", "2,crew");
    site.set("default", 2, "name", "office");
    let stopped = site.load(&["west.csv"], &LoadOptions::default());
    assert_eq!(stopped.batch.outcome, BatchOutcome::Rejected);
    assert_eq!(
        (stopped.report.errors[0].check, &*stopped.report.errors[0].column),
        (Check::Conflict, "name")
    );

    let favored = LoadOptions { favor: Some(Side::Edit), ..LoadOptions::default() };
    let batch = committed(site.load(&["west.csv"], &favored)).batch;
    assert_eq!(site.rows("default", "t"), ["2|crew||POINT (2 2)", FAR]);
    site.db.revert_batch(batch.id, None, MergeOptions::default()).unwrap();
    assert_eq!(site.rows("default", "t"), ["1|a|5|POINT (1 1)", "2|office||POINT (2 2)", FAR]);
}

#[test]
fn a_partial_export_of_format_1_stops_at_a_row_that_may_be_new() {
    let site = Site::new();
    site.csv("fid,name\n1,a\n2,b\n3,far\n", &ImportOptions::default()).unwrap();
    site.export("old.gpkg", &ExportOptions::default());
    site.as_format_1("old.gpkg", r#"{"partial": true}"#);
    site.sql("old.gpkg", "DELETE FROM t WHERE fid = 3; UPDATE t SET name = 'A' WHERE fid = 1");
    assert_eq!(site.take_back("old.gpkg"), [0, 1, 0]);
    site.sql("old.gpkg", "INSERT INTO t VALUES (3, 'new')");
    assert!(site.refusal("old.gpkg").contains("may be a new row"));
}

#[test]
fn an_export_that_format_1_has_imported_brings_its_new_row_once() {
    let site = Site::new();
    site.csv("fid,name,size\n1,a,5\n", &ImportOptions::default()).unwrap();
    site.export("old.gpkg", &ExportOptions::default());
    site.as_format_1("old.gpkg", "{}");
    let path = site.path("old.gpkg").canonicalize().unwrap();
    let default = site.db.version("default").unwrap().id.0;
    let name =
        format!("{default} {} {}", site.db.snapshot("default").unwrap().token(), path.display());
    site.csv("fid,name,size\n1,a,6\n2,new,1\n", &ImportOptions::default()).unwrap();
    site.db.set_entry("imported", &name, Some("2")).unwrap();

    site.sql("old.gpkg", "UPDATE t SET size = 7; INSERT INTO t VALUES (2, 'new', 2)");
    assert_eq!(site.take_back("old.gpkg"), [0, 2, 0]);
    assert_eq!(site.rows("default", "t"), ["1|a|7", "2|new|2"]);
}

/// Hydrants `t`, whose inspections go when they do.
fn hydrants() -> Site {
    let site = Site::new();
    site.csv("tag,flow,wkt\nH1,500,POINT (1 1)\nH2,600,POINT (2 2)\n", &keyed("tag")).unwrap();
    site.child("tag\nH1\nH2\n", "tag");
    site.export("out.csv", &west());
    site
}

impl Site {
    /// Adds the table `child`, whose column refers to `t`.
    fn child(&self, rows: &str, column: &str) {
        self.file("child.csv", rows);
        self.take_back("child.csv");
        let mut draft = self.db.edit("default").unwrap();
        let rule = Rule::References(vec![column.into()], "t".into(), OnDelete::Cascade);
        draft.alter_table("child", Alteration::Constrain(rule)).unwrap();
        draft.commit("Refer").unwrap();
    }
}

#[test]
fn a_row_with_a_new_key_keeps_its_children_or_stops_the_file() {
    let site = hydrants();
    site.replace("out.csv", "H1,500", "H9,1");
    assert!(site.refusal("out.csv").contains("under another key"));
    site.replace("out.csv", "H9,1", "H9,500");
    site.take_back("out.csv");
    site.replace("out.csv", "H9,500", "H9,1");
    assert_eq!(site.take_back("out.csv"), [0, 1, 0]);
    assert_eq!(site.rows("default", "child"), ["1|H9", "2|H2"]);
}

#[test]
fn the_halves_of_a_split_feature_are_the_old_row_and_a_new_one() {
    let site = Site::with_extract();
    site.replace("west.csv", "1,a,5,POINT (1 1)\n", "1,a,3,POINT (1 1)\n1,a,2,POINT (1 2)\n");
    assert_eq!(site.take_back("west.csv"), [1, 1, 0]);
    assert_eq!(site.take_back("west.csv"), [0, 0, 0]);
    assert_eq!(site.rows("default", "t")[3], "4|a|2|POINT (1 2)");
}

#[test]
fn a_column_that_is_added_and_filled_is_no_renumbering() {
    let site = Site::with_extract();
    site.file("west.csv", "fid,name,size,wkt,crew\n1,a,5,POINT (1 1),x\n2,b,,POINT (2 2),y\n");
    assert_eq!(site.take_back("west.csv"), [0, 2, 0]);
}

#[test]
fn another_weeks_rows_under_the_same_name_overwrite_nothing() {
    let site = Site::new();
    site.csv("fid,tag,day,result\n1,H1,1,ok\n", &ImportOptions::default()).unwrap();
    let columns = Some(["fid", "tag", "day", "result"].map(str::to_owned).to_vec());
    site.export("form.csv", &ExportOptions { columns, ..ExportOptions::default() });
    site.replace("form.csv", "ok\n", "ok\n,H1,20,ok\n");
    site.take_back("form.csv");
    site.replace("form.csv", "H1,20", "H1,27");
    assert!(site.refusal("form.csv").contains("that copy or another"));
}

#[test]
fn a_reference_that_may_mean_another_files_new_row_stops_either_order() {
    for order in [["west.csv", "valves.csv"], ["valves.csv", "west.csv"]] {
        let site = Site::with_extract();
        site.child("main\n1\n", "main");
        site.export("west.csv", &west());
        let options = ExportOptions { columns: Some(vec!["main".into()]), ..Default::default() };
        geostrata_load::export(&site.db, "child", &site.to("valves.csv"), &options, &Silent)
            .unwrap();
        site.add_main();
        site.replace("valves.csv", "1,1\n", "1,1\n3,2\n");
        let first =
            site.import(order[0], &ImportOptions::default()).unwrap().outcome.state.unwrap();
        assert!(site.refusal(order[1]).contains("new row"));

        let mut draft = site.db.edit("default").unwrap();
        draft.revert(first, MergeOptions::default()).unwrap();
        draft.commit("Revert").unwrap();
        committed(site.load(&order, &LoadOptions::default()));
        let main = site.rows("default", "t").pop().unwrap();
        let valve = site.rows("default", "child").pop().unwrap();
        assert_eq!(main.split('|').next(), valve.split('|').nth(1));
    }
}

#[test]
fn an_extract_that_comes_again_without_its_record_is_stopped() {
    let site = Site::with_extract();
    site.add_main();
    let into_t = LoadOptions { table: Some("t".into()), ..LoadOptions::default() };
    committed(site.load(&["west.csv"], &into_t));
    std::fs::remove_file(site.path("west.csv.strata")).unwrap();
    assert_eq!(site.load(&["west.csv"], &into_t).batch.outcome, BatchOutcome::Rejected);
    assert_eq!(site.rows("default", "t")[2], FAR);
}

#[test]
fn a_correction_goes_to_the_version_where_the_first_file_waits() {
    let site = Site::with_extract();
    site.db.create_version("first", "default", "").unwrap();
    site.add_main();
    site.import("west.csv", &in_version("first")).unwrap();
    site.replace("west.csv", "new,4", "new,8");
    assert!(site.refusal("west.csv").contains("version first"));
}

#[test]
fn an_export_of_a_table_that_has_been_made_again_is_stopped() {
    let site = Site::with_extract();
    let mut draft = site.db.edit("default").unwrap();
    draft.drop_table("t").unwrap();
    draft.commit("Drop").unwrap();
    site.csv(MAINS, &ImportOptions::default()).unwrap();
    assert!(site.refusal("west.csv").contains("another table of this name"));
}

fn some_columns(names: &str) -> ExportOptions {
    let columns = Some(names.split(',').map(str::to_owned).collect());
    ExportOptions { columns, ..ExportOptions::default() }
}

#[test]
fn an_older_export_of_the_same_name_does_not_undo_later_work() {
    let site = Site::with_extract();
    let older = std::fs::read_to_string(site.path("west.csv")).unwrap();
    site.csv(&format!("{}4,e,1,POINT (0 1)\n", MAINS.replace("b,,", "b,7,")), &forced()).unwrap();
    site.export("west.csv", &west());
    site.export("west.csv", &west());
    let newer = std::fs::read_to_string(site.path("west.csv")).unwrap();

    site.file("west.csv", &older.replace("a,5", "a,9"));
    assert!(site.refusal("west.csv").contains("more like the one of state 1"));
    assert!(site.load(&["west.csv"], &LoadOptions::default()).failure.is_some());
    let of_first = ImportOptions { base: Base::At("1".into()), ..ImportOptions::default() };
    assert_eq!(totals(&site.import("west.csv", &of_first).unwrap().outcome), [0, 1, 0]);

    site.file("west.csv", &newer.replace("b,7", "b,8"));
    assert_eq!(site.take_back("west.csv"), [0, 1, 0]);
    let expected = ["1|a|9|POINT (1 1)", "2|b|8|POINT (2 2)", FAR, "4|e|1|POINT (0 1)"];
    assert_eq!(site.rows("default", "t"), expected);
}

#[test]
fn rows_that_a_footer_leaves_out_are_not_deleted() {
    let site = Site::with_extract();
    let mut options = LoadOptions::default();
    options.framing.footer = Some(1);
    assert!(site.load(&["west.csv"], &options).failure.unwrap().message().contains("left out"));
    site.replace("west.csv", "(2 2)\n", "(2 2)\nTotal,,5,\n");
    committed(site.load(&["west.csv"], &options));
    assert_eq!(site.rows("default", "t").len(), 3);
}

#[test]
fn a_row_that_went_out_is_no_row_of_totals_but_an_added_one_is() {
    let site = Site::new();
    let mut first = keyed("id");
    first.framing.footer = Some(0);
    site.csv("id,v\nDissolved,1\nTotal,2\n", &first).unwrap();
    for name in ["out.xlsx", "out.csv"] {
        site.export(name, &some_columns("id,v"));
        assert_eq!(site.take_back(name), [0, 0, 0]);
        committed(site.load(&[name], &LoadOptions::default()));
    }
    site.replace("out.csv", "Total,2\n", "Total,2\nSum,3\n");
    assert!(site.refusal("out.csv").contains("row of totals"));
}

#[test]
fn what_saving_has_damaged_stops_a_file_with_or_without_its_record() {
    let cases = [
        ("1234567890123456", "1.23457E+15", "1234567890123457"),
        ("0.123456789012", "0.123456789", "0.12"),
        ("2024-03-14T10:11:12", "3/14/2024 10:11", "2024-03-14T10:12:00"),
        ("1-2", "2-Jan", "2-1"),
        ("Łódź", "?ód?", "Lodz"),
        ("µg/L", "Âµg/L", "ug/L"),
        ("0042", "42", "0043"),
    ];
    for (stored, damaged, edited) in cases {
        for export in [some_columns("id,v"), ExportOptions::default()] {
            let site = Site::new();
            site.csv(&format!("id,v\nA,{stored}\n"), &keyed("id")).unwrap();
            site.export("t.csv", &export);
            site.replace("t.csv", stored, damaged);
            assert!(site.refusal("t.csv").contains("as if a spreadsheet"), "{damaged}");
            site.replace("t.csv", damaged, edited);
            assert_eq!(site.take_back("t.csv"), [0, 1, 0], "{edited}");
        }
    }
}

#[test]
fn an_escaped_formula_whose_record_is_gone_is_no_edit() {
    let site = Site::new();
    site.csv("id,v\nA,-dup\n", &keyed("id")).unwrap();
    site.file("t.csv", "id,v\nA,'-dup\n");
    assert!(site.refusal("t.csv").contains("record is gone"));
}

#[test]
fn a_respelled_key_stops_a_file_with_or_without_its_record() {
    for export in [some_columns("id,v"), ExportOptions::default()] {
        let site = Site::new();
        site.csv("id,v\nA,1\nB,2\nC,3\n", &keyed("id")).unwrap();
        site.export("t.csv", &export);
        site.replace("t.csv", "C,3", "c ,3");
        assert!(site.refusal("t.csv").contains("\"C\""), "{}", site.refusal("t.csv"));
        assert_eq!(totals(&site.import("t.csv", &forced()).unwrap().outcome), [1, 0, 1]);
    }
}

#[test]
fn no_row_takes_the_key_and_the_children_of_a_deleted_one() {
    let site = hydrants();
    let mut draft = site.db.edit("default").unwrap();
    draft.delete("t", &["H2".into()]).unwrap();
    let moved = draft.change_keys("t", &[(vec!["H1".into()], vec!["H2".into()])]);
    let updated = draft.update("t", &["H1".into()], &[("tag", "H2".into())]);
    for refused in [moved, updated] {
        assert!(refused.unwrap_err().message().contains("still refer to the deleted row"));
    }
}
