//! A missing or damaged file is an error that names it, never fewer rows.

use std::fs;

use geostrata_publish::{ExtractOptions, PublishOptions};

use crate::site::Site;

#[test]
fn a_file_that_is_missing_or_cut_short_is_named() {
    let site = Site::new();
    site.publish();
    site.set(1, "owner", "Elm");
    site.publish();
    for path in site.files().into_iter().chain([site.public.join("manifest.json")]) {
        let bytes = fs::read(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
        for _ in 0..2 {
            let error = site.extract(&ExtractOptions::default()).unwrap_err();
            assert_eq!(error.place().file.as_ref(), Some(&path), "{error}");
            let error = site.try_publish(&PublishOptions::default()).unwrap_err();
            assert!(
                error.to_string().contains(path.file_name().unwrap().to_str().unwrap()),
                "{error}"
            );
            let _ = fs::remove_file(&path);
        }
        fs::write(&path, bytes).unwrap();
    }
    site.assert_agrees();
}

#[test]
fn no_changed_byte_changes_an_answer() {
    let site = Site::new();
    site.edit(|draft| draft.delete(crate::site::TABLE, &[2.into()]));
    site.publish();
    let (path, right) = (site.files().remove(0), site.extract(&ExtractOptions::default()).unwrap());
    let (bytes, mut noticed) = (fs::read(&path).unwrap(), 0);
    for at in (0..bytes.len()).filter(|at| at % if *at < 600 { 3 } else { 41 } == 0) {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        fs::write(&path, changed).unwrap();
        match site.extract(&ExtractOptions::default()) {
            Ok(rows) => assert_eq!(rows, right, "byte {at}"),
            Err(error) => {
                assert_eq!(error.place().file.as_ref(), Some(&path), "byte {at}: {error}");
                noticed += 1;
            }
        }
    }
    assert!(noticed > 100);
}

#[test]
fn a_manifest_cannot_name_a_file_elsewhere() {
    let site = Site::new();
    let name = site.publish().files.remove(0);
    let path = site.public.join("manifest.json");
    let text = fs::read_to_string(&path).unwrap();
    for (old, new) in [(&*name, &*format!("../public/{name}")), ("\"stored\":1", "\"stored\":9")] {
        fs::write(&path, text.replace(old, new)).unwrap();
        let error = site.extract(&ExtractOptions::default()).unwrap_err();
        assert_eq!(error.place().file.as_ref(), Some(&path));
    }
}
