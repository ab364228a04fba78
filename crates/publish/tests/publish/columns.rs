//! Tables whose definitions change, and values that GeoParquet has no room for.

use geostrata_core::{Alteration, NewTable, Scope};
use geostrata_formats::Loss;
use geostrata_model::{ErrorKind, Field, Type, Value};
use geostrata_publish::{ExtractOptions, PublishOptions};

use crate::site::{Site, TABLE, extent, layer, rolling_up};

fn stored_types(site: &Site, column: &str) -> Vec<Type> {
    let ty = |path| {
        layer(path).info().fields.iter().find(|field| field.name == column).map(|field| field.ty)
    };
    site.files().iter().map(|path| path.as_path()).filter_map(ty).collect()
}

#[test]
fn a_renamed_column_keeps_its_name_in_the_files_and_needs_no_new_file() {
    let site = Site::new();
    site.publish();
    site.alter(Alteration::RenameColumn("owner".into(), "holder".into()));
    assert!(site.publish().files.is_empty());
    site.alter(Alteration::AddColumn(Field::new("owner", Type::Boolean)));
    site.set(1, "holder", "Elm");
    assert_eq!(site.publish().notices, ["column owner is named owner_2 in the files"]);
    assert_eq!(stored_types(&site, "owner"), [Type::Text; 2]);
    let readme = std::fs::read_to_string(site.public.join("README.md")).unwrap();
    assert!(
        readme.contains(r#"s."owner" AS "holder", s."area", s."shape", s."owner_2" AS "owner""#)
    );
    site.assert_agrees();
}

#[test]
fn a_wider_type_reaches_the_earlier_files() {
    let site = Site::new();
    site.publish();
    site.alter(Alteration::Widen(Field::new("area", Type::Text)));
    site.set(1, "area", "about ten");
    site.publish();
    assert_eq!(stored_types(&site, "area"), [Type::Int32, Type::Text, Type::Text]);
    site.try_publish(&PublishOptions { roll_up: false, ..rolling_up() }).unwrap();
    assert_eq!(stored_types(&site, "area"), [Type::Text; 2]);
    site.assert_agrees();
}

#[test]
fn a_column_that_comes_back_does_not_bring_values_that_were_cleared_meanwhile() {
    let site = Site::new();
    site.set(1, "owner", Value::Null);
    let cleared = site.db.snapshot("default").unwrap();
    site.set(1, "owner", "Elm");
    site.alter(Alteration::DropColumn("owner".into()));
    site.edit(|draft| draft.restore(&cleared, &Scope::All));
    site.publish();
    site.assert_agrees();
}

#[test]
fn an_integer_that_no_float_holds_is_never_rounded() {
    let site = Site::new();
    site.alter(Alteration::Widen(Field::new("area", Type::Int64)));
    site.set(1, "area", (1i64 << 53) + 1);
    site.set(1, "area", 1i64);
    site.publish();
    site.alter(Alteration::Widen(Field::new("area", Type::Float64)));
    assert!(site.publish().notices[0].starts_with("a file keeps its earlier types"));
    site.assert_agrees();
}

#[test]
fn a_table_without_geometry_with_a_composite_key_is_published() {
    let site = Site::empty();
    let fields = [
        ("day", Type::Date),
        ("well", Type::Text),
        ("GDB_FROM_DATE", Type::Json),
        ("none", Type::Empty),
    ];
    let fields = fields.map(|(name, ty)| Field::new(name, ty)).to_vec();
    site.edit(|draft| {
        draft.create_table(NewTable::natural(TABLE, fields, &["well", "day"])).map(drop)
    });
    assert_eq!((site.publish().files.len(), site.stored_rows().len()), (1, 0));
    for (day, well) in [("2020-01-02", "b"), ("2020-01-01", "b"), ("2020-01-03", "")] {
        let cells = [("day", day.into()), ("well", well.into()), ("GDB_FROM_DATE", "[1]".into())];
        site.edit(|draft| draft.insert(TABLE, &cells).map(drop));
    }
    site.edit(|draft| draft.delete(TABLE, &["b".into(), "2020-01-02".into()]));
    site.publish();
    site.assert_agrees();
    let error =
        site.extract(&ExtractOptions { extent: extent("0,0,1,1"), ..ExtractOptions::default() });
    assert_eq!(error.unwrap_err().message(), "an extent needs geometry, and there is none");
}

#[test]
fn curves_and_measures_are_refused_until_their_loss_is_accepted() {
    let site = Site::new();
    site.set(2, "shape", "CIRCULARSTRING (0 0, 1 1, 2 0)");
    let error = site.try_publish(&PublishOptions::default()).unwrap_err();
    assert_eq!((error.kind(), error.place().key.as_deref()), (ErrorKind::Refused, Some("2")));
    assert!(error.hint().unwrap().contains("--accept-loss") && site.files().is_empty());
    site.try_publish(&PublishOptions { loss: Loss::Accept, ..PublishOptions::default() }).unwrap();
    site.set(3, "shape", "POINT ZM (1 2 3 4)");
    site.publish();
    let rows = site.extract(&ExtractOptions::default()).unwrap();
    assert!(rows.contains("LINESTRING (0 0") && rows.contains("POINT Z (1 2 3)"), "{rows}");
}

#[test]
fn chosen_columns_come_in_key_order_even_without_the_key() {
    let site = Site::new();
    site.set(1, "owner", "Yew");
    site.publish();
    for memory in [0, usize::MAX] {
        let options = ExtractOptions {
            columns: Some(vec!["OWNER".into()]),
            memory,
            ..ExtractOptions::default()
        };
        assert_eq!(
            site.extract(&options).unwrap().lines().collect::<Vec<_>>(),
            ["owner", "Yew", "Birch", "Cedar"]
        );
    }
}
