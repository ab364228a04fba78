//! A missing or damaged file is an error that names it, never fewer rows.

use std::fs;

use geostrata_model::ErrorKind;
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
        fs::write(&path, sealed(&text.replace(old, new))).unwrap();
        let error = site.extract(&ExtractOptions::default()).unwrap_err();
        assert_eq!(error.place().file.as_ref(), Some(&path));
    }
    assert_eq!(sealed(&text), text);
}

/// A manifest with its checksum put right.
fn sealed(text: &str) -> String {
    let content = text.rsplit_once(",\"checksum\"").unwrap().0;
    let checksum = twox_hash::XxHash64::oneshot(0, content.as_bytes());
    format!("{content},\"checksum\":\"{checksum:016x}\"}}\n")
}

#[test]
fn every_changed_byte_of_a_manifest_is_noticed() {
    let site = Site::new();
    site.publish();
    let path = site.public.join("manifest.json");
    let bytes = fs::read(&path).unwrap();
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        fs::write(&path, changed).unwrap();
        let error = site.extract(&ExtractOptions::default()).unwrap_err();
        assert_eq!((error.kind(), error.place().file.as_ref()), (ErrorKind::Damaged, Some(&path)));
    }
}

#[test]
fn a_newer_manifest_is_refused_as_newer() {
    let site = Site::new();
    site.publish();
    fs::write(site.public.join("manifest.json"), r#"{"geostrata_publication":2}"#).unwrap();
    let error = site.extract(&ExtractOptions::default()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert!(error.to_string().contains("format 2"), "{error}");
}
