//! Tables going out to files.

use geostrata_core::NewTable;
use geostrata_load::{Base, Destination, ExportOptions, ImportOptions, Silent};
use geostrata_model::{Field, Type};

use crate::site::{Site, in_version, keyed};

#[test]
fn a_table_exported_and_imported_again_is_unchanged() {
    let cells = [
        ("flag", Type::Boolean, "true"),
        ("long", Type::Int64, "9007199254740993"),
        ("ratio", Type::Float64, "0.1"),
        ("price", Type::Decimal(12, 3), "0.010"),
        ("code", Type::Text, "0042"),
        ("blank", Type::Text, ""),
        ("bytes", Type::Binary, "\\x00ff"),
        ("day", Type::Date, "1899-12-31"),
        ("local", Type::Timestamp, "2020-03-29T02:30:00.000001"),
        ("moment", Type::Instant, "2020-03-29T02:30:00Z"),
        ("document", Type::Json, r#"{"a":[1,null]}"#),
        ("shape", Type::Geometry, "LINESTRING Z (1 2 3,4 5 6)"),
    ];
    for extension in ["csv", "tsv", "gpkg", "sqlite", "parquet", "geojson", "geojsonl"] {
        for width in [cells.len(), cells.len() - 1] {
            let site = Site::new();
            let mut draft = site.db.edit("default").unwrap();
            let fields = cells[..width].iter().map(|(name, ty, _)| Field::new(*name, *ty));
            let fields = fields.chain([Field::new("tag", Type::Text)]).collect();
            draft.create_table(NewTable::natural("t", fields, &["tag"])).unwrap();
            let row: Vec<_> = cells[..width]
                .iter()
                .map(|(name, _, text)| (*name, (*text).into()))
                .chain([("tag", "NA".into())])
                .collect();
            draft.insert("t", &row).unwrap();
            draft.insert("t", &[("tag", "nulls".into())]).unwrap();
            draft.commit("").unwrap();
            let name = format!("t.{extension}");
            site.export(&name, &ExportOptions::default());
            let whole = ImportOptions { base: Base::Whole, ..ImportOptions::default() };
            assert_eq!(site.import(&name, &whole).unwrap().outcome.state, None, "{name}");
            if !extension.ends_with("sv") {
                let other = Site::new();
                std::fs::copy(site.path(&name), other.path(&name)).unwrap();
                other.import(&name, &ImportOptions::default()).unwrap();
                assert_eq!(
                    (other.columns(), other.rows("default", "t")),
                    (site.columns(), site.rows("default", "t")),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn an_existing_file_is_replaced_only_when_asked() {
    let site = Site::new();
    site.csv("id\n1\n", &keyed("id")).unwrap();
    let path = site.file("out.csv", "precious");
    let to = Destination { path: path.clone(), ..Destination::default() };
    assert!(
        geostrata_load::export(&site.db, "t", &to, &ExportOptions::default(), &Silent).is_err()
    );
    assert_eq!(std::fs::read_to_string(path).unwrap(), "precious");
}

#[test]
fn a_conflict_file_has_a_row_for_each_side() {
    let site = Site::new();
    site.csv("id,name\n1,a\n2,b\n", &keyed("id")).unwrap();
    site.db.create_version("v", "default", "").unwrap();
    site.csv("id,name\n2,b\n", &in_version("v")).unwrap();
    site.set("default", 1, "name", "x");
    geostrata_load::write_conflicts(
        &site.db.conflicts("v", None).unwrap(),
        &site.to("c.csv"),
        site.db.now(),
    )
    .unwrap();
    let text = std::fs::read_to_string(site.path("c.csv")).unwrap();
    let rows: Vec<&str> = text.lines().skip(1).collect();
    assert!(
        rows.len() == 2 && rows[0].ends_with("ancestor,1,a") && rows[1].ends_with("target,1,x"),
        "{text}"
    );
    assert!(rows.iter().all(|row| row.contains("delete-update")), "{text}");
}
