//! When a package counts as completely written.

use std::fs;

use geostrata_core::BatchOutcome::{Committed, Rejected};
use geostrata_load::{Destination, ExportOptions, Silent};

use crate::support::{GOOD, Site, zipped};

#[test]
fn a_file_is_loaded_only_once_it_has_stopped_growing() {
    let site = Site::with("settle = '10s'");
    site.put("wells.csv", &GOOD[..34]);
    assert_eq!((site.round(), site.after(9)), (1, 1));
    site.put("wells.csv", GOOD);
    assert_eq!((site.after(9), site.after(9)), (1, 1));
    assert_eq!(site.outcomes(), []);
    assert_eq!(site.after(1), 0);
    assert!(site.has_wells());
    assert_eq!(site.filed("accepted"), ["wells.csv"]);
}

#[test]
fn temporary_hidden_and_user_files_are_passed_over() {
    let site = Site::new();
    let names = ["wells.csv.part", "a.CRDOWNLOAD", "a.tmp", ".wells.csv", "~$a.xlsx", "me.usr"];
    names.iter().for_each(|name| site.put(name, GOOD));
    fs::create_dir(site.path("empty")).unwrap();
    assert_eq!((site.round(), site.after(86_400), site.outcomes()), (0, 0, vec![]));
    assert!(names.iter().chain(&["empty"]).all(|name| site.path(name).exists()));

    fs::rename(site.path(names[0]), site.path("wells.csv")).unwrap();
    site.round();
    assert_eq!(site.outcomes(), [Committed]);
}

#[test]
fn a_folder_waits_for_the_last_of_its_files() {
    let site = Site::new();
    site.put("spring/wells.csv", GOOD);
    let levels = "sys_loc_code,measured_at,depth_unit\nMW-01,2020-03-04 10:00:00,m\n";
    site.put("spring/water_levels.csv.part", levels);
    assert_eq!((site.round(), site.after(600)), (1, 1));
    fs::rename(site.path("spring/water_levels.csv.part"), site.path("spring/water_levels.csv"))
        .unwrap();
    site.round();
    assert_eq!(site.filed("accepted"), ["spring"]);
    assert_eq!(site.db.batches(1).unwrap()[0].rows, 3);
}

#[test]
fn a_folder_that_is_never_finished_is_not_loaded_in_part() {
    let site = Site::new();
    site.put("spring/wells.csv", GOOD);
    site.put("spring/water_levels.csv.part", "");
    assert_eq!((site.round(), site.after(1800)), (1, 0));
    assert_eq!((site.filed("failed"), site.outcomes()), (vec!["spring".into()], vec![]));
}

#[test]
fn a_zip_without_its_directory_is_waited_for_and_then_rejected() {
    let (site, zip) = (Site::new(), zipped(GOOD));
    site.put("from/lab/slow.zip", &zip[..zip.len() - 30]);
    site.put("from/lab/cut.zip", &zip[..zip.len() - 30]);
    assert_eq!((site.round(), site.after(1799)), (2, 2));
    site.put("from/lab/slow.zip", &zip);
    assert_eq!((site.round(), site.after(1)), (1, 0));
    assert_eq!(site.outcomes(), [Committed, Rejected]);
    assert!(site.filed("rejected").contains(&"cut.zip".to_owned()));
}

#[test]
fn packages_load_in_the_order_in_which_they_were_completed() {
    let site = Site::with("settle = '10s'");
    site.put("z.zip", zipped(GOOD));
    site.round();
    site.put("a.zip", zipped("sys_loc_code,total_depth\nMW-01,31\n"));
    site.after(1);
    site.after(60);
    let newest_first: Vec<_> = site.db.batches(9).unwrap().iter().map(|b| b.rows).collect();
    assert_eq!(newest_first, [1, 2]);
}

#[cfg(unix)]
#[test]
fn links_are_not_followed() {
    let site = Site::new();
    let private = site.root.path().join("wells.csv");
    fs::write(&private, GOOD).unwrap();
    site.put("from/lab/spring/notes.txt", "see the link");
    for link in ["from/lab/wells.csv", "from/lab/spring/wells.csv"] {
        std::os::unix::fs::symlink(&private, site.path(link)).unwrap();
    }
    site.round();
    assert_eq!(site.outcomes(), []);
    assert_eq!(site.receiver.told(), ["admin failed", "admin failed"]);
}

#[test]
fn an_export_is_taken_with_its_sidecar() {
    let site = Site::new();
    site.put("wells.csv", GOOD);
    site.round();
    let to = Destination { path: site.path("depths.csv"), ..Destination::default() };
    let columns = Some(vec!["total_depth".to_owned()]);
    let options = ExportOptions { columns, ..ExportOptions::default() };
    geostrata_load::export(&site.db, "wells", &to, &options, &Silent).unwrap();
    site.round();
    // Only the sidecar says which table the file is of.
    assert_eq!(site.outcomes(), [Committed, Committed]);
    assert!(!site.path("depths.csv.strata").exists());
}
