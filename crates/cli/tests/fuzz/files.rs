//! The readers of files, and what is loaded through them.

use std::path::Path;

use geostrata::files::{
    ApplyOptions, DiffOptions, ImportOptions, LoadOptions, Loss, PackageFormat, Silent, apply,
    differences, import, load,
};
use geostrata::publish::{ExtractOptions, PublishOptions, extract, publish};
use geostrata::{Before, Error, Result, Value};
use geostrata_formats::ReadOptions;
use geostrata_model::convert::MAX_VALUE_BYTES;
use zip::CompressionMethod::Stored;

use crate::mutator::Mutator;
use crate::runner::Target;
use crate::site::{Members, Site, unzip, zip};

const WELLS: &str = include_str!("../../../load/formats/wells.toml");
/// A page may say that it unpacks to the limit, and is then copied once.
const PARQUET_MEMORY: usize = 4 * MAX_VALUE_BYTES;

/// Reads and spells every cell of every layer.
pub fn read(path: &Path, options: &ReadOptions) -> Result<()> {
    for layer in geostrata_formats::open(path, options)? {
        let types = Vec::from_iter(layer.info().fields.iter().map(|field| field.ty).enumerate());
        let rows = layer.rows(&types)?;
        for part in 0..rows.parts() {
            for batch in rows.read(part)? {
                for (array, &(_, ty)) in batch?.columns().iter().zip(&types) {
                    (0..array.len()).for_each(|row| drop(Value::at(array, ty, row).to_string()));
                }
            }
        }
        layer.position(0);
    }
    Ok(())
}

fn read_somehow(path: &Path, mutator: &mut Mutator) -> Result<()> {
    let loss = *mutator.pick(&[Loss::Refuse, Loss::Accept]);
    read(path, &ReadOptions { loss, ..ReadOptions::default() })
}

/// Mutates the table as it is exported under a name, and some other samples.
fn whole_file(target: &Target, cases: u64, name: &str, others: &[&str]) {
    let site = Site::new();
    let mut samples = vec![site.export(name)];
    samples.extend(others.iter().map(|text| text.as_bytes().to_vec()));
    target.run(cases, |mutator| read_somehow(&site.write(name, mutator.bytes(&samples)), mutator));
}

/// A zip in which one member has been mutated, with its checksum right.
fn rezipped(members: &Members, mutator: &mut Mutator) -> Vec<u8> {
    let (mut members, index) = (members.clone(), mutator.below(members.len()));
    members[index].1 = mutator.bytes(&[&members[index].1]);
    zip(&members, Stored)
}

fn members_of(cases: u64, name: &str) {
    let (target, site) = (Target::new(), Site::new());
    let mut members = unzip(&site.export(name));
    members.retain(|(name, _)| !name.contains("theme"));
    target.run(cases, |mutator| {
        read_somehow(&site.write(name, rezipped(&members, mutator)), mutator)
    });
}

#[test]
fn csv() {
    let others = [
        "Wells\r\n\r\n\"id\";\"depth\";\"on\"\r\n\"1\";\"1.234,5\";\"31.12.2024\"\r\nTotal;;\r\n",
        "\u{feff}sep=|\na| b| wkt\n1| x| SRID=4326;POINT (1 2)\n",
        "a\tgeom\t\n\"x\" y\t0101000020E6100000000000000000F03F000000000000F03F\t\n",
    ];
    whole_file(&Target::new(), 200, "t.csv", &others);
}

#[test]
fn geojson() {
    let other = r#"{"features":[{"id":1,"type":"Feature","properties":{"fid":1,"a":[1]},"x":0,
        "geometry":{"type":"Point","coordinates":[1,2],"crs":{"properties":{"code":4326}}}}],"crs":null}"#;
    whole_file(&Target::new(), 100, "t.geojson", &[other]);
}

#[test]
fn geojson_sequences() {
    whole_file(
        &Target::new(),
        100,
        "t.geojsonl",
        &["\u{1e}{\"type\":\"Point\",\"coordinates\":[]}\n"],
    );
}

#[test]
fn flatgeobuf() {
    whole_file(&Target::new(), 100, "t.fgb", &[]);
}

#[test]
fn parquet() {
    whole_file(&Target::new().allowing(PARQUET_MEMORY), 60, "t.parquet", &[]);
}

#[test]
fn zips() {
    whole_file(&Target::new(), 40, "t.zip", &[]);
}

#[test]
fn shapefiles() {
    members_of(60, "t.zip");
}

#[test]
fn workbooks() {
    members_of(40, "t.xlsx");
}

/// Most of a small SQLite file is free space, so this mutates what is in use: a stretch of bytes,
/// or one value of a table.
#[test]
fn geopackages() {
    let (target, site) = (Target::new(), Site::new());
    let sample = site.export("t.gpkg");
    let is_used = |&at: &usize| sample[at..at + 64].iter().any(|&byte| byte != 0);
    let used = Vec::from_iter((0..sample.len()).step_by(64).filter(is_used));
    let file = rusqlite::Connection::open(site.path("t.gpkg")).unwrap();
    let first = |row: &rusqlite::Row<'_>| row.get::<_, Vec<u8>>(0);
    let blob = file.query_row("SELECT geom FROM things", [], first).unwrap();
    let blob_at = sample.windows(blob.len()).position(|bytes| bytes == blob).unwrap();
    target.run(60, |mutator| {
        let at = *mutator.pick(&used);
        let stretch =
            mutator.pick(&[at..at + 64, at..at + 64, blob_at..blob_at + blob.len()]).clone();
        let (mut new, mut bytes) = (mutator.bytes(&[&sample[stretch.clone()]]), sample.clone());
        new.resize(stretch.len(), b' ');
        bytes.splice(stretch, new);
        read_somehow(&site.write("mutated.gpkg", bytes), mutator)
    });
}

/// What a reader accepts goes all the way into a version, which must then be whole and readable.
#[test]
fn imports_and_differences() {
    let (target, site) = (Target::new().allowing(PARQUET_MEMORY), Site::new());
    let samples = ["t.csv", "t.geojson", "t.parquet", "t.fgb"].map(|name| {
        let out = Some(site.to(name));
        let options = DiffOptions { out, before: Before::Include, ..DiffOptions::default() };
        differences(&site.db, "default@1", "default", &options, &Silent).unwrap();
        (name, std::fs::read(site.path(name)).unwrap(), site.export(name))
    });
    target.run(20, |mutator| {
        let ((name, changes, table), site) = (mutator.pick(&samples), Site::new());
        site.db.create_version("v", "default@1", "").unwrap();
        let (version, into) = (Some("v".to_owned()), Some("things".to_owned()));
        if mutator.below(2) == 0 {
            let options = ApplyOptions { version, table: into, ..ApplyOptions::default() };
            apply(&site.db, &site.write(name, mutator.bytes(&[changes])), &options, &Silent)?;
        } else {
            let into = mutator.pick(&[into, Some("new".into())]).clone();
            let options = ImportOptions { version, table: into, ..ImportOptions::default() };
            import(&site.db, &site.write(name, mutator.bytes(&[table])), &options, &Silent)?;
        }
        assert_eq!(site.db.check().unwrap().problems, [""; 0]);
        Ok(())
    });
}

#[test]
fn package_formats() {
    let (target, site) = (Target::new(), Site::new());
    let lines = Vec::from_iter(WELLS.lines().filter(|line| !line.starts_with('#'))).join("\n");
    target.run(100, |mutator| {
        PackageFormat::read(&site.write("format.toml", mutator.bytes(&[&lines]))).map(drop)
    });
}

#[test]
fn packages() {
    let (target, site) = (Target::new(), Site::new());
    PackageFormat::parse(WELLS).unwrap().add(&site.db, "default").unwrap();
    let members = [
        ("wells.csv", "sys_loc_code,total_depth,installed_on,latitude\nW1,12.5,2020-01-31,43\n"),
        ("water_levels.txt", "\"W1\"\t\"2024-05-01 10:00\"\t1.5\tm\tN\t\"a \"\"b\"\"\"\n"),
    ];
    let members = Vec::from(members.map(|(name, text)| (name.to_owned(), text.into())));
    let options = LoadOptions { format: Some("wells".into()), dry_run: true, ..Default::default() };
    target.run(30, |mutator| {
        let path = site.write("wells.zip", rezipped(&members, mutator));
        load(&site.db, &[path], &options, &Silent)?.failure.map_or(Ok(()), Err::<(), Error>)
    });
}

#[test]
fn publication_manifests() {
    let (target, site) = (Target::new(), Site::new());
    let folder = site.path("public").display().to_string();
    publish(&site.db, "things", &folder, &PublishOptions::default()).unwrap();
    let manifest = std::fs::read_to_string(site.path("public/manifest.json")).unwrap();
    let (sample, _) = manifest.rsplit_once(",\"checksum\"").unwrap();
    target.run(100, |mutator| {
        let mut bytes = mutator.bytes(&[sample]);
        let checksum = twox_hash::XxHash64::oneshot(0, &bytes);
        bytes.extend(format!(",\"checksum\":\"{checksum:016x}\"}}\n").into_bytes());
        site.write("public/manifest.json", bytes);
        extract(&folder, &site.to("out.csv"), &ExtractOptions::default()).map(drop)
    });
}

#[test]
fn edfi_openapi_documents() {
    let (target, site) = (Target::new(), Site::new());
    let page = |name: &str| {
        let schema =
            serde_json::json!({ "items": { "$ref": format!("#/definitions/edFi_{name}") } });
        let filter =
            serde_json::json!({ "in": "query", "name": "schoolId", "x-Ed-Fi-isIdentity": true });
        serde_json::json!({ "get": { "parameters": [filter], "responses": { "200": { "schema": schema } } } })
    };
    let sample = serde_json::json!({
        "paths": { "/ed-fi/schools": page("school"), "/tpdm/rooms": page("room") },
        "definitions": {
            "edFi_school": { "properties": {
                "schoolId": { "type": "integer", "format": "int32" },
                "grades": { "type": "array", "items": { "$ref": "#/definitions/edFi_room" } },
            } },
            "edFi_schoolReference": { "properties": { "schoolId": { "type": "integer" }, "link": {} } },
            "edFi_room": { "required": ["homeSchoolReference"], "properties": {
                "opened": { "type": "string", "format": "date", "x-Ed-Fi-isIdentity": true },
                "homeSchoolReference": { "$ref": "#/definitions/edFi_schoolReference" },
            } },
        },
    })
    .to_string();
    target.run(100, |mutator| {
        let path = site.write(["api.json", "api.yml"][mutator.below(2)], mutator.bytes(&[&sample]));
        geostrata_edfi::import_openapi(&mut site.db.edit("default")?, &path, &[]).map(drop)
    });
}
