use arrow::array::{Array, AsArray, Int64Array};
use arrow::datatypes::Float32Type;
use geostrata_formats::{Output, Record, WriteOptions};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, ErrorKind, Field, GeometryInfo, KeyKind};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;

use super::*;

fn table(columns: Vec<(Field, &[&str])>) -> MemoryRows {
    let arrays = columns.iter().map(|(field, texts)| parsed(field.ty, texts)).collect();
    let fields: Vec<Field> = columns.into_iter().map(|(field, _)| field).collect();
    MemoryRows {
        batches: vec![RecordBatch::try_new(Field::arrow_schema(&fields), arrays).unwrap()],
        fields,
    }
}

fn geometry(crs: Crs) -> Field {
    let info = GeometryInfo { crs: Some(crs), declared: 1003, edges: None };
    Field { geometry: Some(info), ..Field::new("geom", Type::Geometry) }
}

fn write(rows: &MemoryRows, loss: Loss) -> Result<Sample> {
    let (fields, key) = (rows.fields.clone(), vec!["id".to_owned()]);
    let record = Record {
        table: "wells".into(),
        fields,
        key,
        key_kind: KeyKind::Natural,
        origin: None,
        redefinition: None,
        writing: None,
        operations: Default::default(),
        model: None,
    };
    let options = WriteOptions {
        moment: jiff::Timestamp::UNIX_EPOCH,
        overwrite: false,
        loss,
        ..Default::default()
    };
    let sample = Sample::new();
    geostrata_formats::write(&sample.path, &[Output { record, rows }], &options)?;
    Ok(sample)
}

fn reader(sample: &Sample) -> ParquetRecordBatchReaderBuilder<File> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(&sample.path).unwrap()).unwrap()
}

fn geo(sample: &Sample) -> Option<serde_json::Value> {
    reader(sample).schema().metadata().get("geo").map(|text| serde_json::from_str(text).unwrap())
}

#[test]
fn every_type_comes_back_exactly() {
    let columns: [(Type, &[&str]); 15] = [
        (Type::Empty, &["~", "~", "~"]),
        (Type::Boolean, &["true", "false", "~"]),
        (Type::Int16, &["-32768", "1", "~"]),
        (Type::Int32, &["-2147483648", "2147483647", "~"]),
        (Type::Int64, &["-9223372036854775808", "9223372036854775807", "~"]),
        (Type::Float32, &["0.5", "inf", "~"]),
        (Type::Float64, &["NaN", "-0", "~"]),
        (Type::Decimal(1, 0), &["-9", "0", "~"]),
        (Type::Decimal(38, 2), &["-999999999999999999999999999999999999.99", "0.01", "~"]),
        (Type::Text, &["0042", "", "~"]),
        (Type::Date, &["0001-01-01", "9999-12-31", "~"]),
        (Type::Time, &["00:00:00", "23:59:59.999999", "~"]),
        (Type::Timestamp, &["1900-01-01T00:00:00.000001", "2024-02-29T12:00:00", "~"]),
        (Type::Instant, &["1900-01-01T00:00:00Z", "2024-02-29T12:00:00+02:00", "~"]),
        (Type::Json, &[r#"{"b":1,"a":[null]}"#, "null", "~"]),
    ];
    let field =
        |ty: Type| Field { provisional: ty == Type::Text, ..Field::new(format!("a.{ty}"), ty) };
    let mut columns = Vec::from(columns.map(|(ty, texts)| (field(ty), texts)));
    columns.push((
        geometry(Crs::parse("EPSG:28992").unwrap()),
        &["POINT Z (1 2 3)", "POLYGON EMPTY", "~"],
    ));
    columns.push((
        Field::new("second", Type::Geometry),
        &["~", "GEOMETRYCOLLECTION (POINT (1 2))", "POINT EMPTY"],
    ));
    let rows = table(columns);
    let (info, batch) = write(&rows, Loss::Refuse).unwrap().read(Loss::Refuse).unwrap();
    assert_eq!((info.name.as_str(), &info.fields), ("wells", &rows.fields));
    assert_eq!(batch, rows.batches[0]);
}

#[test]
fn metadata_and_covering_describe_the_shapes() {
    let shapes = ["POINT (0.1 0.1)", "LINESTRING Z (1 2 3, 4 5 6)", "~", "POINT EMPTY"];
    let sample = write(&table(vec![(geometry(Crs::crs84()), &shapes)]), Loss::Refuse).unwrap();
    let column = geo(&sample).unwrap()["columns"]["geom"].take();
    assert_eq!(column["geometry_types"], json!(["Point", "LineString Z"]));
    assert_eq!(column["bbox"], json!([0.1, 0.1, 4.0, 5.0]));
    assert_eq!(column["crs"]["id"], json!({"authority": "OGC", "code": "CRS84"}));

    let batch = reader(&sample).build().unwrap().next().unwrap().unwrap();
    let bounds = batch["bbox"].as_struct();
    let corner = |name: &str| f64::from(bounds[name].as_primitive::<Float32Type>().value(0));
    assert!(corner("xmin") < 0.1 && 0.1 < corner("xmax"));
    assert_eq!(bounds.nulls(), batch["geom"].nulls());
}

#[test]
fn an_empty_table_has_no_bbox_and_a_plain_one_no_geo() {
    let sample = write(&table(vec![(geometry(Crs::crs84()), &[])]), Loss::Refuse).unwrap();
    assert_eq!(geo(&sample).unwrap()["columns"]["geom"].get("bbox"), None);
    assert_eq!(sample.show(Loss::Refuse), ["geom geometry: "]);
    assert_eq!(
        geo(&write(&table(vec![(Field::new("id", Type::Int64), &["1"])]), Loss::Refuse).unwrap()),
        None
    );
}

#[test]
fn bounds_on_a_sphere_hold_the_bulge_of_an_edge() {
    let mut field = geometry(Crs::crs84());
    field.geometry.as_mut().unwrap().edges = Some("spherical".into());
    let sample = write(&table(vec![(field, &["LINESTRING (0 45, 90 45)"])]), Loss::Refuse).unwrap();
    let column = geo(&sample).unwrap()["columns"]["geom"].take();
    assert_eq!((&column["edges"], &column["bbox"][1]), (&json!("spherical"), &json!(45.0)));
    assert!((column["bbox"][3].as_f64().unwrap() - 54.7356).abs() < 1e-4);
}

#[test]
fn a_column_called_bbox_stays_data() {
    let rows = table(vec![
        (Field::new("BBox", Type::Text), &["mine"]),
        (geometry(Crs::crs84()), &["POINT (1 2)"]),
    ]);
    let sample = write(&rows, Loss::Refuse).unwrap();
    assert_eq!(
        geo(&sample).unwrap()["columns"]["geom"]["covering"]["bbox"]["xmin"],
        json!(["geom_bbox", "xmin"])
    );
    assert_eq!(sample.read(Loss::Refuse).unwrap().1, rows.batches[0]);
}

#[test]
fn measures_and_curves_are_refused_unless_loss_is_accepted() {
    for (shape, kept) in [
        ("LINESTRING ZM (1 2 3 4, 5 6 7 8)", "LineString Z"),
        ("CIRCULARSTRING (0 0, 1 1, 2 0)", "LineString"),
    ] {
        let shapes = ["POINT (1 2)", shape];
        let rows = table(vec![
            (Field::new("id", Type::Int64), &["7", "8"]),
            (geometry(Crs::crs84()), &shapes),
        ]);
        let error = write(&rows, Loss::Refuse).err().unwrap();
        assert_eq!(
            (error.place().key.as_deref(), error.place().column.as_deref()),
            (Some("8"), Some("geom"))
        );
        assert!(error.hint().unwrap().contains("--accept-loss"));
        let metadata = geo(&write(&rows, Loss::Accept).unwrap()).unwrap();
        assert_eq!(metadata["columns"]["geom"]["geometry_types"], json!(["Point", kept]));
    }
}

#[test]
fn a_crs_without_a_definition_is_refused_or_kept_in_the_record_alone() {
    let rows = table(vec![(
        geometry(Crs::from_parts(Some(("ACME", "1")), None).unwrap()),
        &["POINT (1 2)"],
    )]);
    assert_eq!(write(&rows, Loss::Refuse).err().unwrap().kind(), ErrorKind::Refused);
    let sample = write(&rows, Loss::Accept).unwrap();
    assert_eq!(geo(&sample).unwrap()["columns"]["geom"].get("crs"), Some(&json!(null)));
    assert_eq!(sample.read(Loss::Refuse).unwrap().0.fields, rows.fields);
}

#[test]
fn sparse_parts_share_row_groups_and_keep_their_order() {
    let fields = vec![Field::new("id", Type::Int64)];
    let mut ids = 0..;
    let sizes = [10; 40].into_iter().chain([150_000, 0]).chain([10; 40]);
    let batches = sizes.map(|size| {
        let ids = Int64Array::from_iter_values(ids.by_ref().take(size).collect::<Vec<_>>());
        RecordBatch::try_new(Field::arrow_schema(&fields), vec![shared(ids)]).unwrap()
    });
    let rows = MemoryRows { batches: batches.collect(), fields };
    let sample = write(&rows, Loss::Refuse).unwrap();
    assert!(reader(&sample).metadata().num_row_groups() <= 3);
    assert_eq!(
        sample.read(Loss::Refuse).unwrap().1.column(0),
        &shared(Int64Array::from_iter_values(0..150_800))
    );
}
