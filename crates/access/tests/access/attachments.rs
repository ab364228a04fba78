//! An account has an attachment exactly where it has its row.

use std::collections::{BTreeMap, BTreeSet};

use geostrata_access::{Grant, Session};
use geostrata_core::{
    Action, Draft, Filter, MergeOptions, NewAttachment, NewTable, RowEdit, Scope, Snapshot, Which,
};
use geostrata_model::definition::{ColumnDefinition, ReferenceDefinition, TableDefinition};
use geostrata_model::{ErrorKind, Field, OnDelete, Relationship, Result, StateId, Type, Value};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{School, refusal};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    ByKey,
    ByGlobalId,
    LinkTable,
}

const LAYOUTS: [Layout; 3] = [Layout::ByKey, Layout::ByGlobalId, Layout::LinkTable];

impl Layout {
    /// The table of files, and its columns for their key and name.
    fn files(self) -> [&'static str; 3] {
        match self {
            Self::LinkTable => ["media", "id", "name"],
            _ => ["pupils__ATTACH", "ATTACHMENTID", "ATT_NAME"],
        }
    }

    fn school(self) -> School {
        let school = School::new();
        match self {
            Self::ByKey => {}
            Self::ByGlobalId => school.change("default", |draft| {
                let mut model = draft.schema().definitions();
                let id = ColumnDefinition::new("GlobalID", Type::Uuid);
                let pupils = model.tables.iter_mut().find(|it| it.name == "pupils").unwrap();
                pupils.columns.push(ColumnDefinition { default: Some("uuid()".into()), ..id });
                pupils.unique.push(vec!["GlobalID".into()]);
                draft.define(&model)
            }),
            Self::LinkTable => school.change("default", add_link_table),
        }
        school
    }
}

fn add_link_table(draft: &mut Draft) -> Result<()> {
    let fields = [("data", Type::Binary), ("content_type", Type::Text), ("name", Type::Text)];
    draft.create_table(NewTable::surrogate(
        "media",
        fields.map(|(name, ty)| Field::new(name, ty)).into(),
        Some("id"),
    ))?;
    let fields = vec![Field::new("base_id", Type::Text), Field::new("related_id", Type::Int64)];
    let links = draft.create_table(NewTable::surrogate("links", fields, None))?;
    let refer = |(column, table): (&str, &str)| ReferenceDefinition {
        columns: vec![column.into()],
        table: table.into(),
        on_delete: OnDelete::Cascade,
        relationship: Some(Relationship {
            name: "photos".into(),
            media: true,
            ..Relationship::default()
        }),
        ..ReferenceDefinition::default()
    };
    let references = [("base_id", "pupils"), ("related_id", "media")].map(refer).into();
    let links = TableDefinition { references, ..draft.schema().definition_of(&links) };
    draft.declare(&[links])
}

fn attach(draft: &mut Draft, pupil: &str, name: &str) -> Result<()> {
    let file = NewAttachment {
        name: name.into(),
        content_type: "text/plain".into(),
        content: name.into(),
    };
    draft.attach(("pupils", &[pupil.into()]), file, None).map(drop)
}

fn change_as(
    session: &Session,
    version: &str,
    edit: impl FnOnce(&mut Draft) -> Result<()>,
) -> Result<()> {
    let mut draft = session.editor(version)?.edit(version)?;
    edit(&mut draft)?;
    draft.commit("Edit").map(drop)
}

/// The name of each file, by its id.
type Names = BTreeMap<String, String>;

fn names_in(rows: Vec<Vec<Value>>) -> Names {
    rows.iter().map(|row| (row[0].to_string(), row[1].to_string())).collect()
}

fn id_and_name(layout: Layout) -> Filter {
    Filter {
        columns: Some(layout.files()[1..].iter().map(|&it| it.into()).collect()),
        ..Filter::default()
    }
}

fn names(at: &Snapshot, layout: Layout) -> Names {
    names_in(
        at.table(layout.files()[0]).unwrap().scan(&id_and_name(layout)).unwrap().values().unwrap(),
    )
}

#[test]
fn every_way_of_reading_shows_the_attachments_of_the_rows_that_are_seen() {
    for (layout, seed) in LAYOUTS.into_iter().zip(0..) {
        let (school, mut random) = (layout.school(), StdRng::seed_from_u64(seed));
        let (vendor, table) = (school.vendor(), layout.files()[0]);
        school.change("default", |draft| attach(draft, "n", "first"));
        // Whether each pupil is in the north, and the names of their files.
        let mut pupils =
            BTreeMap::from([("n", (true, vec!["first".to_owned()])), ("s", (false, vec![]))]);
        let mut states: Vec<(Snapshot, Names)> = Vec::new();
        for round in 0..40 {
            let pupil = ["n", "s", "x"][random.random_range(0..3)];
            let key = [Value::from(pupil)];
            let district =
                |is_north| ("district", Value::from(if is_north { "north" } else { "south" }));
            school.change("default", |draft| {
                match (pupils.get_mut(pupil), random.random_range(0..8)) {
                    (None, kind) => {
                        pupils.insert(pupil, (kind < 4, Vec::new()));
                        draft
                            .insert("pupils", &[("id", pupil.into()), district(kind < 4)])
                            .map(drop)
                    }
                    (Some(_), 0) => {
                        pupils.remove(pupil);
                        draft.delete("pupils", &key)
                    }
                    (Some((is_north, _)), 1..4) => {
                        *is_north = !*is_north;
                        draft.update("pupils", &key, &[district(*is_north)])
                    }
                    (Some((_, files)), 4) if !files.is_empty() => {
                        let name = files.pop();
                        let all = draft.snapshot().attachments("pupils", &key)?;
                        draft.detach(
                            ("pupils", &key),
                            all.iter().find(|it| it.name == name).unwrap(),
                        )
                    }
                    (Some((_, files)), _) => {
                        files.push(format!("file {round}"));
                        attach(draft, pupil, &format!("file {round}"))
                    }
                }
            });
            let now = vendor.snapshot("default").unwrap();
            let seen = names(&now, layout);
            let expected =
                pupils.values().filter(|(is_north, _)| *is_north).flat_map(|(_, files)| files);
            assert_eq!(
                BTreeSet::from_iter(seen.values()),
                expected.collect(),
                "{layout:?} {round}"
            );
            for (then, before) in states.iter().rev().step_by(3).take(4) {
                let lacking = |a: &Names, b: &Names| {
                    a.keys().filter(|id| !b.contains_key(*id)).count() as u64
                };
                let counts = then.diff_table(&now, table).unwrap().counts();
                assert_eq!(
                    (counts.inserted, counts.deleted),
                    (lacking(&seen, before), lacking(before, &seen))
                );
                let (window, mut followed) =
                    (now.window(table, then.id()).unwrap(), before.clone());
                window
                    .deleted()
                    .unwrap()
                    .iter()
                    .for_each(|it| drop(followed.remove(&it.key[0].to_string())));
                followed
                    .extend(names_in(window.rows(&id_and_name(layout)).unwrap().values().unwrap()));
                assert_eq!(followed, seen, "{layout:?} {round}");
            }
            states.push((now, seen));
        }
        let (end, _) = states.last().unwrap();
        let seen_at = |state: StateId, id: i64| {
            end.sibling(state)
                .ok()
                .filter(|at| at.schema().find(table).is_some())
                .is_some_and(|at| names(&at, layout).contains_key(&id.to_string()))
        };
        let mut told = 0;
        for id in 1..30 {
            for event in vendor.row_history(end, table, &[id.into()]).unwrap() {
                assert_eq!(event.change.new.is_some(), seen_at(event.state.id, id));
                assert_eq!(event.change.old.is_some(), seen_at(event.state.previous, id));
                told += 1;
            }
        }
        assert!(told > 0);
        let other = school.editor("other", Some(vec![Grant::new("grades"), Grant::new(table)]));
        assert_eq!(
            refusal(other.snapshot("default").unwrap().table(table)),
            Some(ErrorKind::NotFound)
        );
    }
}

#[test]
fn an_editor_changes_the_attachments_of_their_own_rows_only() {
    for layout in LAYOUTS {
        let school = layout.school();
        let (vendor, [table, _, name]) = (school.vendor(), layout.files());
        let forbidden = Some(ErrorKind::Forbidden);
        assert_eq!(
            refusal(change_as(&vendor, "default", |draft| attach(draft, "s", "no"))),
            forbidden
        );
        // In two layouts this creates the table, in a version and again in its parent.
        vendor.editor("default").unwrap().create_version("work", "default", "").unwrap();
        change_as(&vendor, "work", |draft| attach(draft, "n", "mine")).unwrap();
        school.change("default", |draft| attach(draft, "s", "theirs"));
        let posted =
            vendor.post("work", &Scope::All, MergeOptions::default(), Default::default()).unwrap();
        assert_eq!(posted.conflicts, []);
        let all = names(&school.db.snapshot("default").unwrap(), layout);
        let id = |name| {
            Value::Integer(all.iter().find(|(_, it)| *it == name).unwrap().0.parse().unwrap())
        };
        let rename = |file| {
            let action =
                Action::Update(Which::Key(vec![id(file)]), vec![(name.to_owned(), "new".into())]);
            vendor.edit_row("default", RowEdit::new(table, action), "Rename")
        };
        assert_eq!(refusal(rename("theirs")), Some(ErrorKind::NotFound));
        rename("mine").unwrap();
        assert_eq!(
            refusal(change_as(&vendor, "default", |draft| draft.delete(table, &[id("theirs")]))),
            forbidden
        );
        let take = |draft: &mut Draft| match layout {
            Layout::ByKey => draft.update(table, &[id("theirs")], &[("REL_id", "n".into())]),
            Layout::ByGlobalId => {
                let own = draft.snapshot().table("pupils")?.get(&["n".into()])?.unwrap().remove(3);
                draft.update(table, &[id("theirs")], &[("REL_GLOBALID", own)])
            }
            Layout::LinkTable => draft
                .insert("links", &[("base_id", "n".into()), ("related_id", id("theirs"))])
                .map(drop),
        };
        assert_eq!(refusal(change_as(&vendor, "default", take)), forbidden, "{layout:?}");
        change_as(&vendor, "default", |draft| draft.delete("pupils", &["n".into()])).unwrap();
        assert_eq!(names(&vendor.snapshot("default").unwrap(), layout), Names::new());
    }
}

#[test]
fn a_grant_that_names_the_attachments_narrows_them() {
    let school = Layout::ByKey.school();
    school.change("default", |draft| attach(draft, "n", "first"));
    let mut read_only = Grant::new("pupils__ATTACH");
    read_only.read_only = true;
    let clerk = school.editor("clerk", Some(vec![Grant::new("pupils"), read_only]));
    assert_eq!(names(&clerk.snapshot("default").unwrap(), Layout::ByKey).len(), 1);
    assert_eq!(
        refusal(change_as(&clerk, "default", |draft| attach(draft, "n", "no"))),
        Some(ErrorKind::Forbidden)
    );
}

#[test]
fn a_conflict_hides_the_side_on_which_the_row_is_another_s() {
    let school = Layout::ByKey.school();
    let vendor = school.vendor();
    let rename = |draft: &mut Draft, name: &str| {
        draft.update("pupils__ATTACH", &[1.into()], &[("ATT_NAME", name.into())])
    };
    school.change("default", |draft| attach(draft, "n", "first"));
    school.db.create_version("work", "default", "").unwrap();
    change_as(&vendor, "work", |draft| rename(draft, "mine")).unwrap();
    school.change("default", |draft| {
        draft.update("pupils", &["n".into()], &[("district", "south".into())])?;
        rename(draft, "secret")
    });
    let conflicts = vendor.conflicts("work", None).unwrap();
    assert!(conflicts.len() == 1 && conflicts[0].edit.is_some() && conflicts[0].target.is_none());
}

#[test]
fn a_file_that_another_row_links_to_outlives_being_detached() {
    let school = Layout::LinkTable.school();
    school.change("default", |draft| {
        attach(draft, "n", "shared")?;
        draft.insert("links", &[("base_id", "s".into()), ("related_id", 1.into())]).map(drop)
    });
    for (pupil, left) in [("n", 1), ("s", 0)] {
        let key = [Value::from(pupil)];
        school.change("default", |draft| {
            let file = draft.snapshot().attachments("pupils", &key)?.remove(0);
            assert_eq!(draft.snapshot().attachment_content(&file)?, b"shared");
            draft.detach(("pupils", &key), &file)
        });
        assert_eq!(names(&school.db.snapshot("default").unwrap(), Layout::LinkTable).len(), left);
    }
}

#[test]
fn a_shared_file_is_changed_only_by_someone_who_has_all_of_its_rows() {
    let school = Layout::LinkTable.school();
    let rename = |name: &'static str| {
        move |draft: &mut Draft| draft.update("media", &[1.into()], &[("name", name.into())])
    };
    school.change("default", |draft| attach(draft, "n", "own"));
    let vendor = school.vendor();
    change_as(&vendor, "default", rename("still own")).unwrap();
    school.change("default", |draft| {
        draft.insert("links", &[("base_id", "s".into()), ("related_id", 1.into())]).map(drop)
    });
    assert_eq!(
        refusal(change_as(&vendor, "default", rename("shared"))),
        Some(ErrorKind::Forbidden)
    );
}

#[test]
fn a_grant_on_attachments_gives_nothing_once_they_follow_no_row() {
    let school = Layout::ByKey.school();
    school.change("default", |draft| attach(draft, "s", "secret"));
    let clerk = school.editor("clerk", Some(vec![Grant::new("pupils__ATTACH")]));
    school.change("default", |draft| {
        let mut model = draft.schema().definitions();
        model.tables.iter_mut().for_each(|table| table.references.clear());
        draft.define(&model)
    });
    assert!(clerk.snapshot("default").unwrap().table("pupils__ATTACH").is_err());
}

#[test]
fn first_attachments_that_name_their_rows_differently_are_not_blended() {
    let school = Layout::ByKey.school();
    school.db.create_version("work", "default", "").unwrap();
    school.change("work", |draft| attach(draft, "n", "same"));
    school.change("default", |draft| {
        let mut model = draft.schema().definitions();
        let id = ColumnDefinition {
            default: Some("uuid()".into()),
            ..ColumnDefinition::new("g", Type::Uuid)
        };
        model.tables.iter_mut().find(|it| it.name == "pupils").unwrap().columns.push(id);
        draft.define(&model)
    });
    school.change("default", |draft| attach(draft, "s", "same"));
    let post =
        || school.db.post("work", &Scope::All, MergeOptions::default()).unwrap().conflicts.len();
    assert_eq!(post(), 1);
    let rename = geostrata_core::Alteration::Rename("earlier".into());
    school.change("work", |draft| draft.alter_table("pupils__ATTACH", rename).map(drop));
    assert_eq!(post(), 0);
    let now = school.db.snapshot("default").unwrap();
    assert_eq!(
        ["n", "s"].map(|key| now.attachments("pupils", &[key.into()]).unwrap().len()),
        [1, 1]
    );
}
