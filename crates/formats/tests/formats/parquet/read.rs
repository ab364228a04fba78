use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Float64Type, Int8Type};
use geostrata_model::{Crs, ErrorKind, Position};
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::data_type::{
    ByteArrayType, DataType as Stored, FixedLenByteArrayType, Int96, Int96Type,
};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type as StoredType;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::*;

fn plain(columns: Vec<(&str, ArrayRef)>) -> Sample {
    Sample::foreign(columns, json!(null))
}

/// A file of one required column, of a type that Arrow does not write.
fn raw<T: Stored>(schema: StoredType, values: &[T::T]) -> Sample {
    let sample = Sample::new();
    let file = File::create(&sample.path).unwrap();
    let mut writer = SerializedFileWriter::new(file, Arc::new(schema), Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();
    sample
}

fn schema(column: &str) -> StoredType {
    parse_message_type(&format!("message m {{ required {column}; }}")).unwrap()
}

fn list(items: ArrayRef, lengths: &[usize]) -> ArrayRef {
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    shared(ListArray::new(item, OffsetBuffer::from_lengths(lengths.iter().copied()), items, None))
}

fn numbers(members: &[(&str, &[f64])]) -> ArrayRef {
    let members =
        members.iter().map(|&(name, values)| (name, shared(Float64Array::from(values.to_vec()))));
    shared(StructArray::try_from(members.collect::<Vec<_>>()).unwrap())
}

fn point() -> ArrayRef {
    parsed(Type::Geometry, &["POINT (1 2)"])
}

#[test]
fn arrow_types_become_the_type_that_holds_them() {
    let sample = plain(vec![
        ("a", shared(UInt8Array::from(vec![255]))),
        ("b", shared(UInt32Array::from(vec![u32::MAX]))),
        ("c", shared(UInt64Array::from(vec![u64::MAX]))),
        ("d", shared(["x"].into_iter().collect::<DictionaryArray<Int8Type>>())),
        ("e", shared(StringViewArray::from(vec!["0042"]))),
        ("f", shared(NullArray::new(1))),
        ("g", shared(TimestampSecondArray::from(vec![60]).with_timezone("Europe/Paris"))),
        ("h", shared(TimestampMillisecondArray::from(vec![-1000]))),
        ("i", shared(Time32SecondArray::from(vec![61]))),
        ("j", shared(Date64Array::from(vec![86_400_000]))),
        ("k", shared(DurationSecondArray::from(vec![90]))),
    ]);
    let expected = [
        "a int16: 255",
        "b integer: 4294967295",
        "c decimal(20,0): 18446744073709551615",
        "d text: x",
        "e text: 0042",
        "f empty: ",
        "g instant: 1970-01-01T00:01:00Z",
        "h timestamp: 1969-12-31T23:59:59",
        "i time: 00:01:01",
        "j date: 1970-01-02",
        "k text: PT90S",
    ];
    assert_eq!(sample.show(Loss::Refuse), expected);
}

#[test]
fn nested_values_become_json_without_losing_nan() {
    let floats = ListArray::from_iter_primitive::<Float64Type, _, _>([Some([
        Some(0.5),
        None,
        Some(f64::NAN),
    ])]);
    let mut map = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    map.keys().append_value(7);
    map.values().append_value("a\"b");
    map.append(true).unwrap();
    let sample = plain(vec![
        ("l", shared(floats)),
        ("m", shared(map.finish())),
        ("s", numbers(&[("x", &[1.5])])),
    ]);
    assert_eq!(
        sample.show(Loss::Refuse),
        [r#"l json: [0.5,null,"NaN"]"#, r#"m json: {"7":"a\"b"}"#, r#"s json: {"x":1.5}"#]
    );
}

#[test]
fn nanoseconds_are_refused_unless_loss_is_accepted() {
    let sample = plain(vec![("seen", shared(TimestampNanosecondArray::from(vec![1000, 1001])))]);
    let error = sample.read(Loss::Refuse).unwrap_err();
    assert_eq!(
        (error.kind(), error.place().position),
        (ErrorKind::Refused, Some(Position::Row(2)))
    );
    assert_eq!(error.place().column.as_deref(), Some("seen"));
    assert!(error.hint().unwrap().contains("--accept-loss"));
    assert_eq!(sample.read(Loss::Accept).unwrap().1.column(0).to_data().buffer::<i64>(0), [1, 1]);
}

#[test]
fn int96_keeps_distant_dates_and_notices_nanoseconds() {
    let file = |nanoseconds| {
        raw::<Int96Type>(schema("int96 t"), &[Int96::from(vec![nanoseconds, 0, 5_373_484])])
    };
    assert_eq!(file(0).show(Loss::Refuse), ["t timestamp: 9999-12-31T00:00:00"]);
    assert_eq!(file(1).read(Loss::Refuse).unwrap_err().kind(), ErrorKind::Refused);
}

#[test]
fn uuids_keep_their_type_and_intervals_become_text() {
    let fixed = |column, bytes: Vec<u8>| {
        raw::<FixedLenByteArrayType>(schema(column), &[bytes.into()]).show(Loss::Refuse)
    };
    assert_eq!(
        fixed("fixed_len_byte_array(16) u (UUID)", (0..16).collect()),
        ["u uuid: 00010203-0405-0607-0809-0a0b0c0d0e0f"]
    );
    let interval = [14_u32, 3, 1500].iter().flat_map(|part| part.to_le_bytes()).collect();
    assert_eq!(fixed("fixed_len_byte_array(12) i (INTERVAL)", interval), ["i text: P14M3DT1.5S"]);
}

#[test]
fn an_absent_crs_is_crs84_and_a_null_one_is_unknown() {
    let read = |column| {
        let (info, _) = Sample::foreign(vec![("g", point())], json!({"columns": {"g": column}}))
            .read(Loss::Refuse)
            .unwrap();
        (info.fields[0].crs().map(Crs::to_string), info.crs_assumed)
    };
    assert_eq!(read(json!({"encoding": "WKB"})), (Some("OGC:CRS84".into()), true));
    assert_eq!(read(json!({"encoding": "WKB", "crs": null})), (None, false));
    let wkt = Crs::parse("EPSG:28992").unwrap().wkt();
    assert_eq!(read(json!({"encoding": "WKB", "crs": wkt})), (Some("EPSG:28992".into()), false));
}

#[test]
fn the_logical_type_alone_makes_a_column_geometry() {
    let column = StoredType::primitive_type_builder("g", Physical::BYTE_ARRAY)
        .with_repetition(Repetition::REQUIRED)
        .with_logical_type(Some(LogicalType::geography(Some("srid:4269".into()), None)));
    let schema =
        StoredType::group_type_builder("m").with_fields(vec![Arc::new(column.build().unwrap())]);
    let sample = raw::<ByteArrayType>(
        schema.build().unwrap(),
        &[point().as_binary::<i32>().value(0).into()],
    );
    let geometry = sample.read(Loss::Refuse).unwrap().0.fields.remove(0).geometry.unwrap();
    assert_eq!(
        (geometry.crs.unwrap().epsg(), geometry.edges.as_deref()),
        (Some(4269), Some("spherical"))
    );
}

#[test]
fn native_encodings_become_wkb() {
    let points =
        numbers(&[("x", &[0.0, 1.0, 0.0]), ("y", &[0.0, 2.0, 0.0]), ("z", &[5.0, 6.0, 5.0])]);
    let item = Arc::new(Field::new("xy", DataType::Float64, false));
    let interleaved = FixedSizeListArray::new(
        item,
        2,
        shared(Float64Array::from(vec![1.0, 2.0, 3.0, 4.0])),
        None,
    );
    let sample = Sample::foreign(
        vec![("a", list(list(list(points, &[3]), &[1]), &[1, 0])), ("b", shared(interleaved))],
        json!({"columns": {"a": {"encoding": "multipolygon"}, "b": {"encoding": "point"}}}),
    );
    let batch = sample.read(Loss::Refuse).unwrap().1;
    assert_eq!(
        batch.column(0),
        &parsed(
            Type::Geometry,
            &["MULTIPOLYGON Z (((0 0 5, 1 2 6, 0 0 5)))", "MULTIPOLYGON Z EMPTY"]
        )
    );
    assert_eq!(batch.column(1), &parsed(Type::Geometry, &["POINT (1 2)", "POINT (3 4)"]));
}

#[test]
fn the_primary_geometry_leads_and_its_covering_is_not_data() {
    let corners = ["xmin", "ymin", "xmax", "ymax"];
    let covering: serde_json::Map<_, _> =
        corners.iter().map(|&corner| (corner.into(), json!(["box", corner]))).collect();
    let bounds = numbers(&corners.map(|corner| (corner, &[1.0][..])));
    let sample = Sample::foreign(
        vec![("id", parsed(Type::Int64, &["1"])), ("a", point()), ("box", bounds), ("b", point())],
        json!({"primary_column": "b", "columns": {"a": {}, "b": {"covering": {"bbox": covering}}}}),
    );
    let names: Vec<String> =
        sample.read(Loss::Refuse).unwrap().0.fields.into_iter().map(|field| field.name).collect();
    assert_eq!(names, ["id", "b", "a"]);
}

#[test]
fn a_pandas_index_is_data_unless_it_counts_rows() {
    let columns = |index| {
        let columns = vec![
            ("a", parsed(Type::Text, &["x", "y"])),
            ("__index_level_0__", parsed(Type::Int64, index)),
        ];
        plain(columns).show(Loss::Refuse).len()
    };
    assert_eq!((columns(&["0", "1"]), columns(&["0", "2"])), (1, 2));
}

#[test]
fn a_huge_row_group_is_split_and_errors_keep_their_row() {
    let sample = plain(vec![("n", shared(Int32Array::from_iter_values(0..140_000)))]);
    let layer = geostrata_formats::open(&sample.path, &ReadOptions::default()).unwrap().remove(0);
    let rows = layer.rows(&[(0, Type::Int64)]).unwrap();
    assert_eq!(rows.parts(), 2);
    assert_eq!(
        rows.collect().unwrap().column(0),
        &shared(Int64Array::from_iter_values(0..140_000))
    );
    let error =
        layer.rows(&[(0, Type::Int16)]).unwrap().read(1).unwrap().next().unwrap().unwrap_err();
    assert_eq!(error.place().position, Some(Position::Row(70_001)));
}

#[test]
fn damage_is_an_error_and_never_a_panic() {
    let texts = parsed(Type::Text, &["a", "~", "a"]);
    let sample = plain(vec![("t", texts.clone()), ("l", list(texts, &[2, 0, 1]))]);
    let whole = std::fs::read(&sample.path).unwrap();
    for length in [0, 3, whole.len() / 2, whole.len() - 1] {
        std::fs::write(&sample.path, &whole[..length]).unwrap();
        assert_eq!(
            sample.read(Loss::Refuse).unwrap_err().message(),
            "it is not a complete Parquet file"
        );
    }
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    for index in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[index] = random.random();
        std::fs::write(&sample.path, bytes).unwrap();
        match sample.read(Loss::Refuse) {
            Ok((_, batch)) => assert_eq!(batch.num_rows(), 3, "byte {index}"),
            Err(error) => {
                assert_eq!(error.place().file.as_ref(), Some(&sample.path), "byte {index}")
            }
        }
    }
}

#[test]
fn xy_is_refused_rather_than_ignored() {
    let sample = plain(vec![("x", Arc::new(Int64Array::from(vec![1])))]);
    let xy = Some(("x".to_owned(), "x".to_owned()));
    let options = geostrata_formats::ReadOptions { xy, ..Default::default() };
    let error = geostrata_formats::open(&sample.path, &options).err().unwrap();
    assert!(error.message().contains("coordinate columns"), "{error}");
}
