//! Reading and writing workbooks.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use calamine::{Data, Reader, Xlsx};
use geostrata_formats::{DateOrder, Loss, ReadOptions, WriteOptions};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, ErrorKind, Field, Position, Rows, Type};
use rust_xlsxwriter::{Format, Formula, Worksheet, XlsxError};

use crate::support::{File, every_type, options, output, read, table, types, workbook, zip};

fn sheet(fill: impl FnOnce(&mut Worksheet) -> Result<&mut Worksheet, XlsxError>) -> File {
    File::with("in.xlsx", workbook(|book| fill(book.add_worksheet()).map(drop)))
}

/// A column named `a` of numbers in one format.
fn formatted(code: &str, values: &[f64]) -> File {
    let format = Format::new().set_num_format(code);
    sheet(|sheet| sheet.write(0, 0, "a")?.write_column_with_format(1, 0, values.to_vec(), &format))
}

/// The workbook with a text replaced in its XML.
fn edited(file: &File, from: &str, to: &str) -> File {
    let mut archive = zip::ZipArchive::new(std::fs::File::open(&file.path).unwrap()).unwrap();
    let entries = Vec::from_iter((0..archive.len()).map(|index| {
        let entry = archive.by_index(index).unwrap();
        (entry.name().unwrap().into_owned(), std::io::read_to_string(entry).unwrap())
    }));
    assert!(entries.iter().any(|(_, xml)| xml.contains(from)), "{from} is not in the workbook");
    let texts = Vec::from_iter(entries.iter().map(|(_, xml)| xml.replace(from, to)));
    let entries = entries.iter().zip(&texts).map(|((name, _), xml)| (&**name, xml.as_bytes()));
    File::with("in.xlsx", zip(&Vec::from_iter(entries)))
}

fn export(rows: &MemoryRows, loss: Loss) -> geostrata_model::Result<File> {
    File::export("out.xlsx", rows, &options(loss))
}

#[test]
fn types_come_from_the_cells_and_text_stays_text() {
    let file = sheet(|sheet| {
        sheet.write_row(
            0,
            0,
            ["code", "digits", "count", "depth", "ok", "mixed", "wkt", "none"],
        )?;
        sheet.write_row(1, 0, ["0042", "12"])?.write_row(1, 2, [3, 4])?.write(1, 4, true)?;
        sheet.write(1, 5, 1)?.write(1, 6, "POINT (1 2)")?;
        sheet.write(2, 2, "5")?.write(2, 3, 1e17)?.write(2, 5, "<0.5")
    });
    assert_eq!(
        file.show(),
        "code:text digits:text count:integer depth:number ok:boolean mixed:text wkt:geometry none:empty \
         / <0042> <12> <3> <4> <true> <1> <POINT (1 2)> ~ / ~ ~ <5> <1e17> ~ <<0.5> ~ ~"
    );
    assert!(file.open().info().fields[2].provisional);
    assert_eq!(
        file.open().info().notices,
        ["column digits is read as text: its numbers are stored as text"]
    );
}

#[test]
fn titles_margins_and_empty_rows_are_skipped() {
    let file = sheet(|sheet| {
        sheet.write(0, 1, "Wells, spring round")?.write_row(2, 1, [" id ", "depth"])?;
        sheet.write_row(3, 1, [1, 2])?.write(4, 1, " ")?.write(6, 1, 3)?.write(6, 2, "deep")
    });
    assert_eq!(file.show(), "id:integer depth:text / <1> <2> / <3> <deep>");
    assert_eq!(
        file.open().info().notices,
        ["the header is on row 3; the titles above it were skipped"]
    );
    assert_eq!(file.open().position(1), Position::Row(7));
    assert!(file.show_as(&[Type::Int64; 2]).starts_with("table Sheet1, row 7, column depth: "));
}

#[test]
fn dates_follow_the_workbooks_date_system() {
    let days = formatted("d-mmm-yy", &[1.0, 59.0, 61.0, 43_924.0]);
    assert_eq!(days.show(), "a:date / <1900-01-01> / <1900-02-28> / <1900-03-01> / <2020-04-03>");
    let of_1904 = edited(&days, "<workbookPr ", "<workbookPr date1904=\"1\" ");
    assert_eq!(
        of_1904.show(),
        "a:date / <1904-01-02> / <1904-02-29> / <1904-03-02> / <2024-04-04>"
    );
    assert_eq!(formatted("yyyy-mm-dd", &[43_924.999_999_999]).show(), "a:date / <2020-04-04>");
    assert_eq!(formatted("yyyy-mm-dd", &[43_924.25]).show(), "a:timestamp / <2020-04-03T06:00:00>");
    assert_eq!(formatted("h:mm AM/PM", &[0.0, 0.75]).show(), "a:time / <00:00:00> / <18:00:00>");
    assert_eq!(formatted("[h]:mm", &[0.5, 1.5]).show(), "a:text / <12:00:00> / <36:00:00>");
    for serial in [60.0, 0.0, -1.0, 3e6, 1e18] {
        assert!(formatted("yyyy-mm-dd", &[serial]).show().contains("the cell shows #DATE("));
    }
}

#[test]
fn dates_typed_as_text_need_an_order_when_they_are_ambiguous() {
    let settled = sheet(|sheet| sheet.write_column(0, 0, ["a", "25/12/2020"]));
    assert_eq!(settled.show(), "a:date / <2020-12-25>");
    let file = sheet(|sheet| sheet.write_column(0, 0, ["a", "03/04/2020"]));
    assert!(file.show_as(&[Type::Date]).contains("is ambiguous"));
    let day_first = ReadOptions { date_order: Some(DateOrder::DayFirst), ..Default::default() };
    assert_eq!(file.show_with(&day_first), "a:date / <2020-04-03>");
}

#[test]
fn errors_and_formulas_without_results_do_not_pass_for_nulls() {
    let file = sheet(|sheet| {
        sheet.write(0, 0, "a")?.write(1, 0, Formula::new("1+1").set_result("2"))?;
        sheet.write(2, 0, Formula::new("NA()").set_result("#N/A"))
    });
    assert_eq!(
        file.show(),
        "table Sheet1, row 3, column a: the cell shows #N/A in place of a value"
    );
    let accepting = ReadOptions { loss: Loss::Accept, ..Default::default() };
    assert_eq!(file.show_with(&accepting), "a:integer / <2> / ~");
    assert_eq!(
        edited(&file, "<v>2</v>", "<v></v>").show(),
        "table Sheet1, row 2, column A: the cell has a formula that was never calculated"
    );
}

#[test]
fn a_far_away_cell_costs_nothing_or_is_refused() {
    let with_stray =
        |column| sheet(|sheet| sheet.write(0, 0, "a")?.write(1, 0, 1)?.write(1_048_575, column, 2));
    assert_eq!(with_stray(9000).show(), "a:integer column_9001:integer / <1> ~ / ~ <2>");
    assert_eq!(
        with_stray(16_383).show(),
        "table Sheet1, row 1048576, column XFD: the sheet has more than 10000 columns"
    );
    let long = sheet(|sheet| sheet.write(0, 9999, "a")?.write_column(1, 0, 0..20_001));
    assert!(long.show().contains("more than 200000000 cells"));
}

#[test]
fn what_is_no_workbook_is_refused() {
    assert!(File::with("in.xlsx", "a,b\n").show().starts_with("it is text"));
    assert!(File::with("in.xlsx", zip(&[("a.txt", b"1")])).show().starts_with("it is damaged"));
    assert!(File::with("in.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1").show().contains("has a password"));
    assert_eq!(sheet(|sheet| Ok(sheet)).show(), "the workbook is empty");
    let two = formatted("0", &[1.0, 2.0]);
    assert!(edited(&two, "r=\"A3\"", "r=\"A2\"").show().ends_with("cells are out of order"));
}

#[test]
fn each_visible_sheet_is_a_layer() {
    let book = workbook(|book| {
        for name in ["One", "Lists", "Two"] {
            book.add_worksheet().set_name(name)?.set_hidden(name == "Lists").write(0, 0, name)?;
        }
        Ok(())
    });
    let file = File::with("in.xlsx", book);
    let layers = geostrata_formats::open(&file.path, &ReadOptions::default()).unwrap();
    assert_eq!(Vec::from_iter(layers.iter().map(|layer| &layer.info().name)), ["One", "Two"]);
    assert!(layers[0].info().notices[0].ends_with("as the layer: Lists"));
    let named = |name: &str| {
        file.show_with(&ReadOptions { layer: Some(name.into()), ..Default::default() })
    };
    assert_eq!(named("lists"), "Lists:empty");
    assert_eq!(named("Three"), "there is no layer \"Three\"");
}

#[test]
fn every_type_comes_back_with_its_record() {
    let mut every = every_type();
    every.fields[2].geometry.as_mut().unwrap().crs = Some(Crs::parse("EPSG:28992").unwrap());
    let edges = table(&[
        (" a_x0041_ ", Type::Text, &["_x0041_", "\r", "\0\u{ffff}", "=1+1", " "]),
        ("day", Type::Date, &["1899-12-31", "1900-02-28", "1900-03-01", "9999-12-31", "~"]),
        (
            "at",
            Type::Timestamp,
            &["9999-12-31T23:59:59.999", "2024-01-01T00:00:00.000001", "~", "~", "~"],
        ),
        (
            "float",
            Type::Float64,
            &["0.30000000000000004", "5e-324", "1.7976931348623157e308", "1e-300", "~"],
        ),
        (
            "tiny",
            Type::Decimal(38, 35),
            &["0.00000000000000000000001", "0", "100", "0.1234567890123456", "~"],
        ),
        ("count", Type::Int64, &["999999999999999", "1000000000000000000", "-1", "0", "~"]),
    ]);
    for rows in [every, edges] {
        let file = export(&rows, Loss::Refuse).unwrap();
        let layer = file.open();
        assert_eq!(layer.info().fields, rows.fields);
        assert_eq!(layer.info().notices, [""; 0]);
        assert_eq!(layer.info().record.as_ref().unwrap().table, "things");
        assert_eq!(layer.info().crs_assumed, rows.fields[2].crs().is_none());
        assert_eq!(read(&*layer, &types(&rows.fields)).unwrap(), rows.collect().unwrap());
    }
}

#[test]
fn other_readers_see_numbers_and_dates_but_never_a_formula() {
    let rows = table(&[
        ("text", Type::Text, &["=1+1"]),
        ("money", Type::Decimal(9, 2), &["1.50"]),
        ("long", Type::Int64, &["9007199254740993"]),
        ("day", Type::Date, &["2020-04-03"]),
    ]);
    let file = export(&rows, Loss::Refuse).unwrap();
    let mut book: Xlsx<_> = calamine::open_workbook(&file.path).unwrap();
    let cells = book.worksheet_range("things").unwrap();
    assert_eq!(
        cells[1][..3],
        [Data::from("=1+1"), Data::Float(1.5), Data::from("9007199254740993")]
    );
    assert!(matches!(cells[1][3], Data::DateTime(day) if day.as_f64() == 43_924.0));
    assert!(book.worksheet_formula("things").unwrap().is_empty());
}

#[test]
fn a_recorded_type_gives_way_to_values_that_no_longer_fit() {
    let file = export(&table(&[("a", Type::Int16, &["7"])]), Loss::Refuse).unwrap();
    assert_eq!(edited(&file, "<v>7</v>", "<v>8</v>").show(), "a:int16 / <8>");
    assert_eq!(edited(&file, "<v>7</v>", "<v>7.5</v>").show(), "a:number / <7.5>");
    let damaged = edited(&file, "key_kind", "kind");
    let error = geostrata_formats::open(&damaged.path, &ReadOptions::default()).err().unwrap();
    assert!(error.message().contains("record of the export is damaged"), "{error}");
}

#[test]
fn points_go_out_and_come_back_as_two_columns() {
    let rows =
        table(&[("g", Type::Geometry, &["POINT (1.5 2)", "~"]), ("id", Type::Int64, &["1", "2"])]);
    let xy = Some(("x".into(), "y".into()));
    let file =
        File::export("out.xlsx", &rows, &WriteOptions { xy: xy.clone(), ..options(Loss::Refuse) })
            .unwrap();
    assert_eq!(file.show(), "x:number y:integer id:integer / <1.5> <2> <1> / ~ ~ <2>");
    assert_eq!(
        file.show_with(&ReadOptions { xy, ..Default::default() }),
        "geometry:geometry id:integer / <POINT (1.5 2)> <1> / ~ <2>"
    );
}

#[test]
fn what_a_sheet_cannot_hold_is_refused() {
    let long = "😀".repeat(16_384);
    let rows = table(&[("id", Type::Int64, &["5"]), ("note", Type::Text, &[&long])]);
    let error = export(&rows, Loss::Refuse).err().unwrap();
    assert!(error.to_string().contains("key 5, column note: the value is longer"), "{error}");
    assert!(error.hint().unwrap().contains("--accept-loss"));
    assert!(export(&rows, Loss::Accept).unwrap().show().ends_with(&format!("<{}>", &long[4..])));

    let nulls = table(&[("a", Type::Text, &["x", "~"])]);
    assert_eq!(
        export(&nulls, Loss::Refuse).err().unwrap().place().position,
        Some(Position::Row(2))
    );

    let fields = vec![Field::new("a", Type::Boolean)];
    let flags = Arc::new(BooleanArray::from(vec![true; 1 << 20]));
    let batches = vec![RecordBatch::try_new(Field::arrow_schema(&fields), vec![flags]).unwrap()];
    let error = export(&MemoryRows { fields, batches }, Loss::Accept).err().unwrap();
    assert!(error.message().contains("at most 1048576 rows"));
}

#[test]
fn tables_become_sheets_if_their_names_can() {
    let (file, rows) = (File::with("out.xlsx", ""), table(&[("a", Type::Int64, &["1"])]));
    let write = |names: [&str; 2], loss| {
        geostrata_formats::write(
            &file.path,
            &names.map(|name| output(name, &[], &rows)),
            &options(loss),
        )
    };
    let long = "a".repeat(32);
    for name in [&long, "a/b", "'a", "History", "ONE"] {
        assert_eq!(write(["one", name], Loss::Refuse).unwrap_err().kind(), ErrorKind::Refused);
    }
    assert_eq!(write(["a/b", &long], Loss::Accept).unwrap(), 2);
    let layers = geostrata_formats::open(&file.path, &ReadOptions::default()).unwrap();
    assert_eq!(Vec::from_iter(layers.iter().map(|layer| &layer.info().name)), ["a_b", &long[1..]]);
}

#[test]
fn repeated_names_are_numbered() {
    let file = sheet(|sheet| sheet.write_row(0, 0, ["Date", "date", "Date_2", "Date"]));
    assert_eq!(file.show(), "Date:empty date_3:empty Date_2:empty Date_4:empty");
    assert_eq!(
        file.open().info().notices,
        ["columns that repeat a name are numbered: date_3 and 1 more"]
    );
}
