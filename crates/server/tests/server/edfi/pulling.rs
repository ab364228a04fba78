//! Pulling from our own server.

use geostrata_access::Accounts;
use geostrata_core::{Alteration, Filter};
use geostrata_edfi::{Credentials, PullOptions, Pulled, pull};
use geostrata_model::{ErrorKind, Result, Value};
use tempfile::TempDir;

use super::*;

pub fn database() -> (TempDir, Database) {
    let folder = tempfile::tempdir().unwrap();
    let db = Database::create(folder.path()).unwrap();
    (folder, db)
}

pub fn prune(db: &Database) {
    db.compress(Some(db.now())).unwrap();
}

fn pull_with(site: &Site, root: &str, copy: &Database, options: PullOptions) -> Result<Pulled> {
    let accounts = Accounts(&site.db);
    let name = format!("puller{}", accounts.list()?.len());
    let added = accounts.add(&name, Role::Reader, None)?;
    let credentials = Credentials { key: added.account.key, secret: added.secret.reveal().into() };
    let options = PullOptions { credentials: Some(credentials), page_size: 3, ..options };
    pull(copy, &format!("{}{root}", site.visitor().base), &options)
}

pub fn pull_all(site: &Site, copy: &Database) -> Pulled {
    pull_with(site, "", copy, PullOptions::default()).unwrap()
}

#[track_caller]
pub fn assert_equal(source: &Database, copy: &Database) {
    let content = |db: &Database| {
        let at = db.snapshot("default").unwrap();
        let tables = at.schema().tables.iter().map(|table| {
            let rows = at.table(&table.name).unwrap().scan(&Filter::default()).unwrap();
            let rules = table.constraints.iter().map(|rule| at.schema().describe(table, rule));
            format!("{:?}", (&table.name, table.fields(), Vec::from_iter(rules), rows.values()))
        });
        std::collections::BTreeSet::from_iter(tables)
    };
    assert_eq!(content(copy), content(source));
}

#[test]
fn every_window_of_random_edits_and_key_changes_lands_as_one_equal_state() {
    let (site, (_folder, copy), mut seed) = (Site::new(), database(), 7_u64);
    school_tables(&site.db);
    let mut below = |bound: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((seed >> 33) % bound) as i64
    };
    for round in 0..60 {
        for step in 0..14 {
            let mut draft = site.db.edit("default").unwrap();
            let (a, b) = (Value::from(below(5)), Value::from(below(5)));
            let note = Value::from(format!("{round}.{step}"));
            let key = [Value::from(below(3).to_string()), a.clone()];
            let cells = [
                ("student", key[0].clone()),
                ("schoolId", a.clone()),
                ("nextSchoolId", if below(3) == 0 { b.clone() } else { Value::Null }),
                ("note", note.clone()),
            ];
            let children = "sample_enrolments";
            let done = match below(11) {
                0 | 1 => draft.insert("schools", &[("schoolId", a), ("name", note)]).map(drop),
                2 => draft.delete("schools", &[a]),
                3 => draft.update("schools", &[a], &[("schoolId", b)]),
                4 => {
                    let swap =
                        [(vec![a.clone()], vec![b.clone()]), (vec![b.clone()], vec![a.clone()])];
                    draft.change_keys("schools", if a == b { &[] } else { &swap })
                }
                5 | 6 => draft.insert(children, &cells).map(drop),
                7 => draft.update(children, &key, &[("schoolId", b), ("note", note)]),
                _ => draft.delete(children, &key),
            };
            // Many break a constraint, or name a row that is not there.
            drop(done.and_then(|()| draft.commit("Edit")));
        }
        let before = copy.newest_state().unwrap().0;
        let options = PullOptions { overlap: below(2) as u64 * 6, ..PullOptions::default() };
        let pulled = pull_with(&site, "", &copy, options).unwrap();
        assert_equal(&site.db, &copy);
        assert!(copy.newest_state().unwrap().0 <= before + 1);
        assert_eq!(pulled.reloaded.is_empty(), round > 0);
    }
    assert_eq!(pull_all(&site, &copy).outcome.state, None);
}

#[test]
fn a_row_keeps_its_id_through_a_pulled_key_change() {
    let ((site, _), (_folder, copy)) = (poles(Site::new(), 2), database());
    let id = |tag: i64| {
        let at = copy.snapshot("default").unwrap();
        let table = at.schema().table("poles").unwrap();
        at.row_ids(table).unwrap().of(table, &[tag.into()]).unwrap()
    };
    pull_all(&site, &copy);
    let before = id(1);
    edit(&site.db, "default", |d| d.update("poles", &[1.into()], &[("tag", 8.into())]).unwrap());
    pull_all(&site, &copy);
    assert_eq!(id(8), before);
}

#[test]
fn a_resource_whose_columns_have_changed_is_read_again() {
    let ((site, _), (_folder, copy)) = (poles(Site::new(), 4), database());
    pull_all(&site, &copy);
    edit(&site.db, "default", |draft| {
        let rename = Alteration::RenameColumn("land_use".into(), "zone".into());
        draft.alter_table("poles", rename).unwrap();
        draft.delete("poles", &[2.into()]).unwrap();
    });
    assert_eq!(pull_all(&site, &copy).reloaded, ["poles"]);
    assert_equal(&site.db, &copy);
}

#[test]
fn a_pruned_or_replaced_source_is_noticed_until_everything_is_read_again() {
    let ((site, _), (_folder, copy)) = (poles(Site::new(), 5), database());
    let attempt = |full| {
        pull_with(&site, "/versions/plan", &copy, PullOptions { full, ..Default::default() })
    };
    let delete =
        |version, tag: i64| edit(&site.db, version, |d| d.delete("poles", &[tag.into()]).unwrap());
    site.db.create_version("plan", "default", "").unwrap();
    delete("plan", 1);
    attempt(false).unwrap();

    site.db.delete_version("plan", geostrata_core::Unposted::Discard).unwrap();
    site.db.create_version("plan", "default", "").unwrap();
    delete("plan", 2);
    assert_eq!(attempt(false).unwrap_err().kind(), ErrorKind::Stale);
    let counts = attempt(true).unwrap().outcome.counts();
    assert_eq!((counts.inserted, counts.updated, counts.deleted), (1, 0, 1));

    delete("plan", 3);
    delete("plan", 4);
    prune(&site.db);
    let error = attempt(false).unwrap_err();
    assert_eq!((error.kind(), error.hint().unwrap().contains("--full")), (ErrorKind::Pruned, true));
    assert_eq!(attempt(true).unwrap().outcome.counts().deleted, 2);
}

#[test]
fn a_pull_overwrites_no_other_rows_and_takes_no_secret_from_its_url() {
    let ((site, _), (other, _)) = (poles(Site::new(), 2), poles(Site::new(), 3));
    let error = pull_with(&site, "", &other.db, PullOptions::default()).unwrap_err();
    assert_eq!((error.kind(), other.db.newest_state().unwrap().0), (ErrorKind::Refused, 1));
    let url = site.visitor().base.replace("//", "//key:hidden@");
    let error = pull(&other.db, &url, &PullOptions::default()).unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && !format!("{error:?}").contains("hidden"));
}
