//! Reading and writing CSV and TSV.

use geostrata_formats::{DateOrder, Loss, ReadOptions, WriteOptions};
use geostrata_model::{ErrorKind, Position, Type, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{File, every_type, options, read, table, types};

fn csv(contents: impl AsRef<[u8]>) -> File {
    File::with("in.csv", contents)
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (contents, shown) in cases {
        assert_eq!(csv(contents).show(), *shown, "from {contents:?}");
    }
}

fn xy() -> Option<(String, String)> {
    Some(("x".into(), "y".into()))
}

#[test]
fn untidy_files_read_like_the_clean_one() {
    let utf16: Vec<u8> =
        "\u{feff}a\tb\r\n1\té\r\n2\ty".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files = [
        "a,b\n1,é\n2,y\n",
        "\u{feff}a,b\r\n1,é\r\n2,y",
        "a;b\r1;é\r2;y\r",
        "a|b\n1|é\n2|y\n",
        "sep=:\na:b\n1:é\n2:y\n",
        "\n a , b \n\n1,é\n,\n  \n2,y\n\n",
        "a,b,,\n1,é,,\n2,y\n",
        "a,b\n1,é,\n2,y,\n",
        "a,,b\n1,,é\n2,,y\n",
        "\"a\",\"b \"\n\"1\",\"é\"\n\"\",\"\"\n\"2\", \"y\" \n",
        "Report\na,b\n1,é\n2,y\n",
        "Report, final;;\n;;\na;b;\n1;é;\n2;y;\n",
    ];
    for contents in files.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        let shown = csv(contents).show();
        assert_eq!(shown, "a:integer b:text / <1> <é> / <2> <y>", "{}", contents.escape_ascii());
    }
    let notices = csv("Report\n\na,b\n1,2\n").open().info().notices.clone();
    assert_eq!(notices, ["the header is on line 3; the titles above it were skipped"]);
}

#[test]
fn cells_keep_their_meaning() {
    check(&[
        ("a,b\n0042,\n42,\"\"\n", "a:text b:text / <0042> ~ / <42> <>"),
        (
            "\"a\",\"b\"\n\"1\",\"\"\n\"\",\"2024-01-02\"\n",
            "a:integer b:date / <1> ~ / ~ <2024-01-02>",
        ),
        ("a,b,c\n1,\"2\",\n", "a:integer b:text c:empty / <1> <2> ~"),
        (",a\nx,5\" pipe\n", "column_1:text a:text / <x> <5\" pipe>"),
        ("a\tb\n\"Big\" one\t\"x\"\"\ny\"\n", "a:text b:text / <\"Big\" one> <x\"\ny>"),
        ("tags\na|b|c\nd|e|f\n", "tags:text / <a|b|c> / <d|e|f>"),
        ("a,b\n1.5,\"2\"\n", "a:number b:integer / <1.5> <2>"),
        ("a,b\n", "a:empty b:empty"),
    ]);
    assert_eq!(csv("a\n1.50\n").show_as(&[Type::Text]), " / <1.50>");
    assert!(csv("a\n1\n").open().info().fields[0].provisional);
}

#[test]
fn faults_name_their_line() {
    check(&[
        ("", "line 1: the file is empty"),
        ("a,A\n1,2\n", "line 1: two columns are named \"A\""),
        ("a,b\n\"x\ny\",2\n3\n", "line 4: the row has 1 cell, but the header names 2"),
        ("a,b\r\n1,2\r\n1,x,\r\n", "line 3: the row has 3 cells, but the header names 2"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: the row has 3 cells, but the header names 2"),
        ("name\nDoe, Jo\nRoe, Al\n", "line 2: the row has 2 cells, but the header names 1"),
        ("a;b\n1;2\n3;\"cut", "line 3: a quote opens here and is never closed"),
        ("a,b\n1,\"x\"y\n", "line 2: text follows the closing quote of a cell that starts here"),
        ("a\0,\0b\0", "line 1: the text is not UTF-8"),
        (&"a,".repeat(10_001), "line 1: there are more than 10000 columns"),
    ]);
    assert_eq!(csv(b"a,b\n1,x\n2,caf\xe9\n").show(), "line 3: the text is not UTF-8");
    let shown = csv("a,b\n1,2\n\n3,x\ny,4\n").show_as(&[Type::Int64, Type::Int64]);
    assert_eq!(shown, "line 4, column b: \"x\" is not a number");
}

#[test]
fn local_spellings_are_read_where_they_are_settled() {
    check(&[
        ("a;b\n1,5;1.234,5\n2;-1.000\n", "a:number b:number / <1.5> <1234.5> / <2> <-1000>"),
        ("a;b\n1,5;1,234\n", "a:number b:number / <1.5> <1.234>"),
        ("a;b\n1.5;1.234\n", "a:number b:number / <1.5> <1.234>"),
        ("a;b\n1,5;1.234\n", "a:number b:text / <1.5> <1.234>"),
        (
            "a;b\n192.168.100.200;1,5\n1;2.5\n",
            "a:text b:text / <192.168.100.200> <1,5> / <1> <2.5>",
        ),
        ("a,b\n1.234,\"1,2\"\n", "a:number b:text / <1.234> <1,2>"),
        (
            "a,b\n03/04/2020,03/04/2020\n13/4/2020,4/13/2020\n",
            "a:date b:date / <2020-04-03> <2020-03-04> / <2020-04-13> <2020-04-13>",
        ),
        (
            "a;b;c\n3.4.2020;5-Jan-2020;2020/1/2 1:05 PM\n",
            "a:date b:date c:timestamp / <2020-04-03> <2020-01-05> <2020-01-02T13:05:00>",
        ),
    ]);
    assert_eq!(csv("a,b\n\"1,234.5\",\"2,5\"\n").show_as(&[Type::Float64; 2]), " / <1234.5> <2.5>");
}

#[test]
fn doubtful_spellings_are_never_guessed() {
    for (contents, ty, problem) in [
        (
            "a;b\n03/04/2020;\n",
            Type::Date,
            "line 2, column a: \"03/04/2020\" is ambiguous: it could be 2020-04-03 or 2020-03-04",
        ),
        (
            "a;b\n7;\n1.234;\n",
            Type::Float64,
            "line 3, column a: \"1.234\" is ambiguous: it could be 1.234 or 1234",
        ),
        (
            "a;b\n13/01/2020;\n01/13/2020;\n",
            Type::Date,
            "line 2, column a: \"13/01/2020\" is in a column that mixes day-first with month-first dates",
        ),
    ] {
        let file = csv(contents);
        let info = file.open().info().clone();
        assert_eq!((info.fields[0].ty, info.notices.len()), (Type::Text, 1), "{contents}");
        assert_eq!(file.show_as(&[ty]), problem);
    }
    let culprit = |contents| csv(contents).show_as(&[Type::Float64]);
    assert_eq!(culprit("a;b\n1,5;\nn/a;\n"), "line 3, column a: \"n/a\" is not a number");
    assert_eq!(culprit("a,b\n1.234,\n\"1,5\",\n"), "line 3, column a: \"1,5\" is not a number");
}

#[test]
fn geometry_is_found_as_wkt_or_wkb() {
    let wkb = "0101000000000000000000F03F0000000000000040";
    check(&[
        ("n,place\n1,point(1 2)\n2,\n", "n:integer place:geometry / <1> <POINT (1 2)> / <2> ~"),
        (
            &format!("geom,hash\n{wkb},{wkb}\n"),
            &format!("geom:geometry hash:text / <POINT (1 2)> <{wkb}>"),
        ),
        ("name\nPoint (north)\n", "name:text / <Point (north)>"),
        (
            "wkt\nSRID=4326;POINT(1 2)\nSRID=28992;POINT(1 2)\n",
            "line 3, column wkt: the geometry has SRID 28992, but an earlier one has 4326",
        ),
    ]);
    assert!(csv("wkt\nPOINT (1 2)\nPOINT (1\n").show().starts_with("line 3, column wkt: "));
    let plain = csv("wkt\nPOINT (1 2)\n").open().info().clone();
    assert!(plain.crs_assumed && !plain.fields[0].provisional);
    let extended = csv("wkt\nSRID=28992;POINT (1 2)\n").open().info().clone();
    assert_eq!(
        extended.fields[0].geometry.clone().unwrap().crs.unwrap().code(),
        Some(("EPSG", "28992"))
    );
}

#[test]
fn two_columns_make_a_point() {
    let show =
        |contents| csv(contents).show_with(&ReadOptions { xy: xy(), ..ReadOptions::default() });
    assert_eq!(
        show("a;Y;X;b\n1;2,5;3;4\n5;;;6\n"),
        "a:integer geometry:geometry b:integer / <1> <POINT (3 2.5)> <4> / <5> ~ <6>"
    );
    assert_eq!(
        show("x,y\n1,\n"),
        "line 2, column y: the point has only one of its two coordinates"
    );
    assert_eq!(show("x,y\nNaN,1\n"), "line 2, column x: \"NaN\" is not a coordinate");
    assert_eq!(show("x,z\n1,2\n"), "there is no column \"y\" to take coordinates from");
}

#[test]
fn points_are_written_as_two_columns_or_refused() {
    let export = |wkt, loss| {
        let rows = table(&[("id", Type::Int64, &["1", "2"]), ("at", Type::Geometry, &["~", wkt])]);
        File::export("out.csv", &rows, &WriteOptions { xy: xy(), ..options(loss) })
            .map(|file| file.text())
    };
    assert_eq!(export("POINT (1.5 2)", Loss::Refuse).unwrap(), "id,x,y\n1,,\n2,1.5,2\n");
    assert_eq!(export("POINT Z (1.5 2 3)", Loss::Accept).unwrap(), "id,x,y\n1,,\n2,1.5,2\n");
    for wkt in ["POINT Z (1 2 3)", "POINT EMPTY", "LINESTRING (0 0, 1 1)"] {
        let error = export(wkt, Loss::Refuse).unwrap_err();
        assert_eq!((error.kind(), error.place().key.as_deref()), (ErrorKind::Refused, Some("2")));
    }
}

#[test]
fn every_type_comes_back_exactly() {
    let rows = every_type();
    for name in ["out.csv", "out.tsv"] {
        let layer = File::export(name, &rows, &options(Loss::Refuse)).unwrap().open();
        assert_eq!(read(&*layer, &types(&rows.fields)).unwrap(), rows.batches[0]);
    }
}

#[test]
fn a_fresh_import_finds_the_types_again() {
    let rows = table(&[
        ("id", Type::Int64, &["1", "2"]),
        ("whole", Type::Float64, &["3", "~"]),
        ("digits", Type::Text, &["42", ""]),
        ("day", Type::Text, &["31/12/2024", "~"]),
        (" at", Type::Instant, &["2024-01-01T01:00:00+01:00", "~"]),
    ]);
    let file = File::export("out.csv", &rows, &options(Loss::Refuse)).unwrap();
    assert_eq!(
        file.text(),
        "id,whole,digits,day,\" at\"\n1,3.0,\"42\",\"31/12/2024\",2024-01-01T00:00:00Z\n2,,\"\",,\n"
    );
    let layer = file.open();
    assert_eq!(read(&*layer, &types(&layer.info().fields)).unwrap(), rows.batches[0]);
}

#[test]
fn a_row_of_nulls_is_kept_or_refused() {
    let export =
        |ty, loss| File::export("out.csv", &table(&[("a", ty, &["1", "~"])]), &options(loss));
    assert_eq!(export(Type::Int64, Loss::Refuse).unwrap().show(), "a:integer / <1> / ~");
    let error = export(Type::Text, Loss::Refuse).err().unwrap();
    assert_eq!(
        (error.kind(), error.place().position),
        (ErrorKind::Refused, Some(Position::Row(2)))
    );
    assert_eq!(export(Type::Text, Loss::Accept).unwrap().show_as(&[Type::Text]), " / <1> / <>");
}

#[test]
fn parts_are_cut_at_true_records_even_when_cells_look_like_rows() {
    let (cell, count) = ("7,x\n".repeat(1000), 2400);
    let mut contents: String = (0..count).map(|row| format!("{row},\"{cell}\"\n")).collect();
    contents = format!("n,text\n{contents}0.5,end\n");
    let layer = csv(&contents).open();
    assert_eq!(types(&layer.info().fields), [Type::Float64, Type::Text]);
    let rows = layer.rows(&[(0, Type::Float64), (1, Type::Text)]).unwrap();
    let batch = rows.collect().unwrap();
    assert_eq!((rows.parts(), batch.num_rows()), (3, count + 1));
    for row in 0..count {
        assert_eq!(Value::at(batch.column(0), Type::Float64, row), Value::Float(row as f64));
        assert_eq!(Value::at(batch.column(1), Type::Text, row), cell.as_str().into());
    }
    assert_eq!(layer.position(1100), Position::Line(2 + 1100 * 1001));
}

const PIECES: [&str; 20] = [
    ",",
    ";",
    "\t",
    "|",
    "\"",
    "\n",
    "\r",
    " ",
    "1",
    "234",
    ".",
    "/",
    "-",
    "é",
    "a b",
    "\u{feff}",
    "sep=",
    "POINT (1 2)",
    "1/2/2020",
    ":",
];

fn jumble(random: &mut StdRng, most: usize) -> String {
    (0..random.random_range(0..=most)).filter_map(|_| PIECES.choose(random).copied()).collect()
}

#[test]
fn any_text_comes_back_exactly() {
    let mut random = StdRng::seed_from_u64(1);
    for round in 0..300 {
        let texts: Vec<String> = (0..12).map(|_| jumble(&mut random, 3)).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let names: Vec<String> =
            (0..1 + round % 3).map(|n| format!("{}c{n}", texts[9 + n])).collect();
        let columns =
            names.iter().zip(texts.chunks(3)).map(|(name, cells)| (&**name, Type::Text, cells));
        let rows = table(&Vec::from_iter(columns));
        let formulas = geostrata_formats::Formulas::Keep;
        let options = geostrata_formats::WriteOptions { formulas, ..options(Loss::Refuse) };
        let file = File::export(["out.csv", "out.tsv"][round % 2], &rows, &options).unwrap();
        let mut reading = ReadOptions::default();
        reading.framing.footer = Some(0);
        let batch = read(&*file.open_with(&reading).unwrap(), &types(&rows.fields)).unwrap();
        assert_eq!(batch, rows.batches[0], "{:?}", file.text());
    }
}

#[test]
fn a_file_that_opens_reads_as_its_own_types() {
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..2000 {
        let contents = format!("a;b\n{};1\n{};1\n", jumble(&mut random, 4), jumble(&mut random, 4));
        if let Ok(layer) = csv(&contents).open_with(&ReadOptions::default()) {
            let found = types(&layer.info().fields);
            let result = read(&*layer, &found);
            assert!(result.is_ok() || found.contains(&Type::Geometry), "{contents:?}: {result:?}");
        }
    }
}

#[test]
fn a_stated_date_order_settles_dates_and_is_held_to() {
    let show = |contents, order| {
        csv(contents).show_with(&ReadOptions { date_order: Some(order), ..ReadOptions::default() })
    };
    let ambiguous = "a\n03/04/2020\n2020-01-02\n5 May 2020\n";
    let others = " / <2020-01-02> / <2020-05-05>";
    assert_eq!(show(ambiguous, DateOrder::DayFirst), format!("a:date / <2020-04-03>{others}"));
    assert_eq!(show(ambiguous, DateOrder::MonthFirst), format!("a:date / <2020-03-04>{others}"));
    assert_eq!(show("a\n03.04.2020\n", DateOrder::MonthFirst), "a:date / <2020-03-04>");
    assert_eq!(
        show("a\n03/04/2020\n25/12/2020\n", DateOrder::MonthFirst),
        "line 3, column a: \"25/12/2020\" is not a date with the month first"
    );
    let layer = csv(ambiguous).open();
    assert!(layer.info().notices[0].contains("date order"));
    assert!(read(&*layer, &[Type::Date]).unwrap_err().hint().unwrap().contains("--date-order"));
}

#[test]
fn what_a_writer_adds_to_every_cell_is_no_part_of_it() {
    check(&[
        ("a, b, c\n1, x,  y\n2, , z\n", "a:integer b:text c:text / <1> <x> < y> / <2> ~ <z>"),
        ("a,b\n1, x\n", "a:integer b:text / <1> < x>"),
        ("\"a\",\"b\"\n\"1\",\"\"\n\"2\",\"x\"\n", "a:integer b:text / <1> ~ / <2> <x>"),
        ("\"a\",\"b\"\n\"1\",\"\"\n\"2\",\n", "a:integer b:text / <1> <> / <2> ~"),
    ]);
}

#[test]
fn local_numbers_need_no_semicolons_where_they_are_beyond_doubt() {
    check(&[
        ("a\tb\n1,5\tx\n1.234,5\ty\n", "a:number b:text / <1.5> <x> / <1234.5> <y>"),
        ("a\tb\n25.000\tx\n1.234,5\ty\n", "a:number b:text / <25000> <x> / <1234.5> <y>"),
        ("a\tb\n1,5\t2.5\n", "a:text b:number / <1,5> <2.5>"),
        (
            "a,b\n\"1,234.5\",\u{2212}2.5\n7,1.5\n",
            "a:number b:number / <1234.5> <-2.5> / <7> <1.5>",
        ),
        ("a,b\n\"1,2\",x\n3,y\n", "a:text b:text / <1,2> <x> / <3> <y>"),
    ]);
    let lists = table(&[("a", Type::Text, &["1,2"]), ("id", Type::Int64, &["1"])]);
    let file = File::export("out.tsv", &lists, &options(Loss::Refuse)).unwrap();
    assert_eq!(file.show(), "a:text id:integer / <1,2> <1>");
}

#[test]
fn a_notice_names_the_cell_that_makes_text_of_numbers() {
    let file = csv("a,b,code,name\n(2.5),\"1,2\",0042,x\n1,3,1200,y\n2,4,1300,5\n");
    assert_eq!(
        file.open().info().notices,
        [
            "column a is read as text: \"(2.5)\" is unlike most of its values",
            "column b is read as text: \"1,2\" may be a number, but is not written like 1234.5",
        ]
    );
}

#[test]
fn rows_that_look_like_no_data_stop_the_file() {
    let totals = "the row looks like a row of totals";
    let last_totals = "the last row looks like a row of totals";
    for (rows, problem) in [
        ("A,1,x\nSubtotal,1,x\nB,2,y\n", format!("line 3: {totals}")),
        ("A,1,x\nTotal,9,\nB,2,y\n", format!("line 3: {totals}")),
        ("Total,3,x\nA,1,x\nB,2,y\n", format!("line 2: {totals}")),
        ("A,1,x\nTotal: 1 row,,\n", format!("line 3: {last_totals}")),
        ("A,1,x\nB,2,y\n,3,\n", format!("line 4: {last_totals}")),
        ("North district,,\nA,1,x\n", "line 2: the row looks like a title or a note".into()),
        ("A,1,x\nND = not detected,,\n", "line 3: the last row looks like a note".into()),
        ("A,1,x\nv,id,n\n2,B,y\n", "line 3: the row looks like the header of another table".into()),
    ] {
        let file = csv(format!("id,v,n\n{rows}"));
        assert_eq!(file.show(), problem);
        let mut options = ReadOptions::default();
        options.framing.footer = Some(0);
        assert!(file.open_with(&options).is_ok());
    }
    let far_down = format!("id,v\n{}Subtotal,1\nB,2\n", "A,1\n".repeat(5000));
    assert_eq!(csv(far_down).show(), format!("line 5002: {totals}"));
}

#[test]
fn rows_that_only_resemble_totals_or_notes_are_data() {
    for (rows, count) in [
        ("Total,5,x\nDissolved,1,y\nTotal,7,z\n", 3),
        ("Total Nitrogen,1,\nLead,2,y\n", 2),
        ("Main Street,,\nHigh Street,2,y\n", 2),
        ("A,1,x\nB,2,y\n,9,\n", 3),
        ("A,n/a,ND\nB,2,3\nC,4,5\n", 3),
        ("A,1,x\nID,V,N\nB,2,y\n", 2),
    ] {
        let layer = csv(format!("id,v,n\n{rows}")).open();
        assert_eq!(read(&*layer, &[Type::Text]).unwrap().num_rows(), count, "{rows}");
    }
}

#[test]
fn a_header_that_is_missing_or_has_two_lines_stops_the_file() {
    let labels = "line 2: it has words above columns of values, as units or a header have";
    check(&[
        ("id,depth,conc\n,m,mg/L\nA,1.5,0.2\nB,2.5,0.3\n", labels),
        ("Project,Landfill,2024\nid,depth,conc\nA,1.5,0.2\nB,2.5,0.3\n", labels),
        (
            "MW-1,2024-01-01,1.5\nMW-2,2024-01-02,2.5\n",
            "line 1: it looks like a row of values, and not like a header",
        ),
        ("a,2\n3,4\nx,5\n", "a:text 2:integer / <3> <4> / <x> <5>"),
        ("land,2019,2020\nNL,1,2\n", "land:text 2019:integer 2020:integer / <NL> <1> <2>"),
        ("well,2024-01-01\nA,1.5\n", "well:text 2024-01-01:number / <A> <1.5>"),
    ]);
}

#[test]
fn commas_in_names_do_not_hide_the_separator() {
    check(&[
        ("Tiefe, m;Wert, mg\n1,5;2,5\n", "Tiefe, m:number Wert, mg:number / <1.5> <2.5>"),
        ("a;b\n1 250,5;x\n", "a:number b:text / <1250.5> <x>"),
    ]);
}

#[test]
fn codes_are_not_taken_for_numbers_or_dates() {
    check(&[
        ("a,b,c\n12E3,7440-09-7,1e21\n", "a:text b:text c:number / <12E3> <7440-09-7> <1e21>"),
        ("a,b\n2024-12-5,1.5E3\n", "a:date b:number / <2024-12-05> <1500>"),
    ]);
}
