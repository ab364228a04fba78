//! Loads that create tables or pick layers, and what a load says of rows and names that it doubts.

use geostrata_core::BatchOutcome;
use geostrata_load::{Check, Constraints, ImportOptions, LoadOptions, Silent};

use crate::delivery::committed;
use crate::import::NETWORK;
use crate::site::Site;

#[test]
fn a_created_table_gets_the_constraints_of_its_file() {
    let site = Site::new();
    site.sql("network.sqlite", NETWORK);
    committed(site.load(&["network.sqlite"], &LoadOptions::default()));
    let orphan = site.deliver(&[("transformers.csv", "id,pole\n5,9\n")], &LoadOptions::default());
    assert_eq!(orphan.report.errors[0].check, Check::Orphan);
}

#[test]
fn a_file_that_breaks_its_own_constraints_loads_only_without_them() {
    let site = Site::new();
    let sql =
        format!("PRAGMA foreign_keys = OFF; {NETWORK} INSERT INTO transformers VALUES (5, 9)");
    site.sql("network.sqlite", &sql);
    let refused = site.load(&["network.sqlite"], &LoadOptions::default());
    assert_eq!((refused.report.errors[0].check, refused.report.error_count), (Check::Orphan, 1));
    let leave = LoadOptions { constraints: Constraints::Leave, ..LoadOptions::default() };
    committed(site.load(&["network.sqlite"], &leave));
    assert_eq!(site.rows("default", "transformers"), ["1|2", "5|9"]);
}

#[test]
fn naming_a_table_picks_a_layer_of_each_file_and_drops_no_file() {
    let site = Site::new();
    site.sql("network.sqlite", NETWORK);
    site.file("more.csv", "id,tag\n3,P3\n");
    let to = |table: &str| LoadOptions { table: Some(table.into()), ..LoadOptions::default() };
    committed(site.load(&["network.sqlite", "more.csv"], &to("poles")));
    assert_eq!(site.rows("default", "poles"), ["1|P1", "2|P2", "3|P3"]);
    assert!(site.load(&["network.sqlite"], &to("masts")).failure.is_some());
}

#[test]
fn a_password_file_is_not_recorded_even_when_nothing_can_be_opened() {
    let files = [("cut.zip", "PK"), ("lab.usr", "secret")];
    let batch = Site::new().deliver(&files, &LoadOptions::default()).batch;
    assert_eq!(batch.outcome, BatchOutcome::Rejected);
    assert_eq!(Vec::from_iter(batch.files.iter().map(|file| file.name.as_str())), ["cut.zip"]);
}

#[test]
fn an_export_with_batch_numbers_finds_its_section() {
    let options = LoadOptions { format: Some("wells".into()), ..LoadOptions::default() };
    let files = [("out.csv", "sys_loc_code,driller,ebatch\nMW-01,Lee,7\n")];
    assert_eq!(committed(Site::new().deliver(&files, &options)).report.counts.inserted, 1);
}

#[test]
fn a_facility_that_the_packages_name_puts_in_doubt_stops_it() {
    let site = Site::new();
    std::fs::create_dir(site.path("1.SOUTH.other")).unwrap();
    site.file("1.SOUTH.other/Sample_v3.csv", "sys_sample_code\n");
    let options = LoadOptions { format: Some("nysdec-v3".into()), ..LoadOptions::default() };
    let doubt = site.load(&["1.SOUTH.other"], &options).report.failure.unwrap();
    assert!(doubt.contains("may say facility SOUTH"), "{doubt}");
    let north = LoadOptions { facility: Some("NORTH".into()), ..options.clone() };
    assert_eq!(committed(site.load(&["1.SOUTH.other"], &north)).batch.facility.unwrap(), "NORTH");

    let mut name = "1.SOUTH.other".to_owned();
    for ending in ["", " (1)", ".rev1", "_rev1", " - Copy"] {
        let old = std::mem::replace(&mut name, format!("1.SOUTH.nysdec-v3{ending}"));
        std::fs::rename(site.path(&old), site.path(&name)).unwrap();
        let clash = site.load(&[&name], &north).report.failure.unwrap();
        assert!(clash.contains("says facility SOUTH"), "{clash}");
        assert_eq!(committed(site.load(&[&name], &options)).batch.facility.unwrap(), "SOUTH");
    }
}

#[test]
fn a_last_row_of_totals_stops_a_load_until_the_footer_is_named() {
    let files = [("wells.csv", "sys_loc_code,total_depth\nMW-01,3\n\"Total\",3\n\n")];
    let formatted = LoadOptions { format: Some("wells".into()), ..LoadOptions::default() };
    let plain = LoadOptions { key: Some(vec!["sys_loc_code".into()]), ..LoadOptions::default() };
    for mut options in [formatted, plain] {
        let site = Site::new();
        let report = site.deliver(&files, &options).report;
        assert!(report.errors[0].message.contains("looks like a row of totals"), "{report:?}");
        options.framing.footer = Some(1);
        assert_eq!(committed(site.deliver(&files, &options)).report.counts.inserted, 1);
    }
}

#[test]
fn a_notice_of_an_import_names_one_layer_of_several() {
    let site = Site::new();
    site.sql("network.sqlite", &format!("{NETWORK} CREATE UNIQUE INDEX low ON poles (lower(tag))"));
    let notices = site.import("network.sqlite", &ImportOptions::default()).unwrap().notices;
    assert!(notices[0].starts_with("poles: left out the unique index"), "{notices:?}");
}

#[test]
fn a_whole_row_that_starts_like_a_comment_is_a_check_error() {
    let options = LoadOptions { format: Some("wells".into()), ..LoadOptions::default() };
    let bad_lines = |text| {
        let errors = Site::new().deliver(&[("wells.csv", text)], &options).report.errors;
        Vec::from_iter(errors.iter().map(|fault| fault.line.unwrap()))
    };
    assert_eq!(bad_lines("sys_loc_code,driller\nB,Lee\n#2 Well,Lee\n"), [3]);
    assert_eq!(bad_lines("#1,3,Lee,MW,,,\nB,3,Lee,MW,,,\n"), [1]);
    assert_eq!(bad_lines("#sys_loc_code,total_depth\n#Text(20),Numeric\nB,3\n# checked\n"), [0; 0]);
}

#[test]
fn shapefiles_load_loose_and_zipped_and_no_table_of_a_zip_is_passed_over() {
    let other = Site::new();
    other.csv("id,v,wkt\nA,2,POINT (1 2)\n", &crate::site::keyed("id")).unwrap();
    other.export("t.shp", &Default::default());
    std::fs::remove_file(other.path("t.shp.strata")).unwrap();
    other.file("t.shp.xml", "<metadata/>");
    other.file("u.csv", "id,v\nB,3\n");
    let mut zip = zip::ZipWriter::new(std::fs::File::create(other.path("d.zip")).unwrap());
    for name in ["t.shp", "t.shx", "t.dbf", "t.shp.xml", "u.csv"] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::copy(&mut std::fs::File::open(other.path(name)).unwrap(), &mut zip).unwrap();
    }
    zip.finish().unwrap();

    let options = LoadOptions { key: Some(vec!["id".into()]), ..LoadOptions::default() };
    for (name, tables) in [("t.shp", 1), ("d.zip", 2)] {
        let site = Site::new();
        let loaded = geostrata_load::load(&site.db, &[other.path(name)], &options, &Silent);
        assert_eq!(committed(loaded.unwrap()).report.tables.len(), tables);
        assert!(site.rows("default", "t")[0].contains("POINT (1 2)"));
    }
    assert!(other.import("d.zip", &Default::default()).unwrap_err().message().contains("u.csv"));
}

#[test]
fn a_sheet_that_is_hidden_or_a_copy_is_not_passed_over() {
    let site = Site::new();
    site.csv("id\nA\n", &crate::site::keyed("id")).unwrap();
    let failure = |second: &str, is_hidden: bool, table: Option<&str>| {
        let mut book = rust_xlsxwriter::Workbook::new();
        let first = if is_hidden { "u" } else { "t" };
        book.add_worksheet().set_name(first).unwrap().write_column(0, 0, ["id", "B"]).unwrap();
        let sheet = book.add_worksheet().set_name(second).unwrap().set_hidden(is_hidden);
        sheet.write_column(0, 0, ["id", "C"]).unwrap();
        book.save(site.path("book.xlsx")).unwrap();
        let key = Some(vec!["id".into()]);
        let options = LoadOptions { key, table: table.map(Into::into), ..Default::default() };
        site.load(&["book.xlsx"], &options).report.failure.unwrap_or_default()
    };
    assert!(failure("t", true, None).contains("is hidden"));
    assert!(failure("t (2)", false, Some("t")).contains("t (2)"));
    assert_eq!(failure("Lists", true, None), "");
}

#[test]
fn reverting_the_batch_that_created_a_table_keeps_the_table_and_later_rows() {
    let site = Site::new();
    let options = LoadOptions { key: Some(vec!["id".into()]), ..LoadOptions::default() };
    let first = committed(site.deliver(&[("t.csv", "id,v\n1,a\n")], &options)).batch.id;
    let second = committed(site.deliver(&[("t.csv", "id,v\n2,b\n")], &options)).batch.id;
    site.db.revert_batch(first, None, Default::default()).unwrap();
    assert_eq!(site.rows("default", "t"), ["2|b"]);
    site.db.revert_batch(second, None, Default::default()).unwrap();
    assert!(site.rows("default", "t").is_empty());
}
