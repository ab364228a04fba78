//! Words for null, censored results and wide sheets.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_load::CommitType::*;
use geostrata_load::{LoadOptions, Loaded, PackageFormat};

use crate::delivery::{committed, under};
use crate::delivery_model::errors;
use crate::site::Site;

const LONG: &str = r#"
name = "lab"
nulls = ["NA", "ND", -999]

[[sections]]
name = "t"
key = ["id"]
columns = [
  { name = "id" },
  { name = "value", type = "number", min = 0, censored = { flag = "flag", limit = "limit" } },
  { name = "note" },
]
"#;

const WIDE: &str = r#"
name = "lab"
nulls = ["-"]

[[sections]]
name = "t"
key = ["sample", "analyte"]
columns = [
  { name = "sample" },
  { name = "taken", type = "date" },
  { name = "analyte", values = ["Cu", "Pb", "pH"] },
  { name = "unit" },
  { name = "value", type = "number", censored = { flag = "flag", limit = "limit" } },
  { name = "analysed", type = "date" },
]
tables = [
  { name = "samples", key = ["sample"], columns = ["taken"] },
  { name = "t", checks = [{ name = "pH", condition = "analyte <> 'pH' OR value <= 14" }] },
]

[sections.unpivot]
value = "value"
heading = "analyte"
followed_by = ["analysed"]
headings = { "Lead (ug/l)" = { analyte = "Pb", unit = "ug/l" } }
"#;

fn with_format(source: &str) -> Site {
    let site = Site::new();
    PackageFormat::parse(source).unwrap().add(&site.db, "default").unwrap();
    site
}

fn deliver(site: &Site, text: &str) -> Loaded {
    site.deliver(&[("t.csv", text)], &LoadOptions::default())
}

#[test]
fn a_censored_result_splits_into_a_flag_and_a_limit() {
    let site = with_format(LONG);
    let text = "id,value\nA,<0.5\nB,ND<10\nC,nd < 1e-3\nD,ND\nE,≥ 200\nF,7\nG,\nH,ND 2\nI,<=3\n";
    committed(deliver(&site, text));
    assert_eq!(
        site.rows("default", "t"),
        [
            "A||<|0.5|",
            "B||<|10|",
            "C||<|0.001|",
            "D||ND||",
            "E||>=|200|",
            "F|7|||",
            "G||||",
            "H||ND|2|",
            "I||<=|3|"
        ]
    );
    committed(deliver(&site, "id;value\nA;<0,25\nF;7,5\n"));
    let rows = site.rows("default", "t");
    assert_eq!([&rows[0], &rows[5]], ["A||<|0.25|", "F|7.5|||"]);

    let bad = deliver(&site, "id,value\nA,<\nB,<x\nC,ND-5\nD,NDMA\nE,<<1\nF,<inf\nG,<-1\n");
    let check = |line| format!("t.csv:{line}:value:{}", if line == 8 { "range" } else { "type" });
    assert_eq!(errors(&bad), Vec::from_iter((2..=8).map(check)));
}

#[test]
fn a_format_names_its_own_marks_and_may_keep_words() {
    let own = "as_reported = 'text', allow_words = true, required = true, censored = { otherwise = 'Y', marks = { '*' = 'N' },";
    let site = with_format(&LONG.replace("censored = {", own));
    committed(deliver(&site, "id,value\nA,*0.010\nB,2.0\nC,Cloudy\n"));
    assert_eq!(site.rows("default", "t"), ["A||*0.010|N|0.01|", "B|2|2.0|Y||", "C||Cloudy|||"]);
    let bad = deliver(&site, "id,value\nD,<1\nE,1.2.3\nF,NA\n");
    assert_eq!(
        errors(&bad),
        ["t.csv:2:value:type", "t.csv:3:value:type", "t.csv:4:value:required"]
    );
}

#[test]
fn a_result_its_flag_and_its_limit_are_one_value_under_every_commit_type() {
    let cells = [("", "||"), ("7", "7||"), ("<2", "|<|2"), ("ND", "|ND|")];
    let pairs =
        Vec::from_iter(cells.iter().flat_map(|old| cells.iter().map(move |new| (old, new))));
    for ty in [MergeOnly, UpdateOnly, ReplaceOnly] {
        let site = with_format(LONG);
        let (mut first, mut second, mut expected) = (String::new(), String::new(), Vec::new());
        for (id, (old, new)) in ('a'..).zip(&pairs) {
            first += &format!("{id},{},\n", old.0);
            second += &format!("{id},{},x\n", new.0);
            let keeps =
                ty == MergeOnly && !old.0.is_empty() || ty == UpdateOnly && new.0.is_empty();
            expected.push(format!("{id}|{}|x", if keeps { old.1 } else { new.1 }));
        }
        committed(deliver(&site, &first));
        let before = site.rows("default", "t");
        let batch = committed(site.deliver(&[("t.csv", &second)], &under(ty))).batch.id;
        assert_eq!(site.rows("default", "t"), expected, "{ty}");
        site.db.revert_batch(batch, None, Default::default()).unwrap();
        assert_eq!(site.rows("default", "t"), before, "{ty}");
    }
}

#[test]
fn words_stand_for_null_but_not_in_keys_nor_in_another_case() {
    let site = with_format(LONG);
    committed(deliver(&site, "A,NA,NA\nB,-999,Na\nC,-999.0,-999\nNA,ND,ND\n"));
    assert_eq!(site.rows("default", "t"), ["A||||", "B||||Na", "C||||", "NA||ND||"]);

    site.sql(
        "t.sqlite",
        "CREATE TABLE t (id TEXT, value REAL); INSERT INTO t VALUES ('D', -999), ('E', 1)",
    );
    committed(site.load(&["t.sqlite"], &LoadOptions::default()));
    assert_eq!(site.rows("default", "t")[3..5], ["D||||", "E|1|||"]);

    let site = with_format(&LONG.replace("name = \"note\"", "name = 'note', nulls = []"));
    committed(deliver(&site, "A,NA,NA\n"));
    assert_eq!(site.rows("default", "t"), ["A||||NA"]);
}

#[test]
fn a_wide_sheet_gives_a_row_for_each_filled_cell() {
    let site = with_format(WIDE);
    let text = "Results\nsample,Cu,analysed,\"Lead\n(ug/l)\",pH,analysed,taken\n\
        S1,1.5,2020-01-03,<2,7,2020-01-02,2020-01-01\nS2,-,,,,2020-02-02,2020-02-01\n";
    committed(deliver(&site, text));
    assert_eq!(site.rows("default", "samples"), ["S1|2020-01-01", "S2|2020-02-01"]);
    let expected = [
        "S1|Cu||1.5|||2020-01-03",
        "S1|Pb|ug/l||<|2|",
        "S1|pH||7|||2020-01-02",
        "S2|pH|||||2020-02-02",
    ];
    assert_eq!(site.rows("default", "t"), expected);
    assert_eq!(committed(deliver(&site, text)).report.counts.total(), 0);

    // Rejected rows are written long, and load as they are.
    let options = LoadOptions { rejected_to: Some(site.to("again.t.csv")), ..under(InsertOnly) };
    assert_eq!(committed(site.deliver(&[("t.csv", text)], &options)).report.rejected, 6);
    let other = with_format(WIDE);
    committed(deliver(&other, &std::fs::read_to_string(site.path("again.t.csv")).unwrap()));
    assert_eq!(other.rows("default", "t"), expected);
}

#[test]
fn an_error_in_a_wide_sheet_names_its_cell_once() {
    let site = with_format(WIDE);
    let text = "sample,taken,Cu,analysed,pH,Zn\nS1,never,1,,7,1\nS2,,x,soon,15,2\nS3,2020-01-01,,,,\nS1,,2,,,\n";
    let expected = [
        "t.csv:1:Zn:valid-value",
        "t.csv:2:taken:date",
        "t.csv:3:Cu:type",
        "t.csv:3:analysed of Cu:date",
        "t.csv:3:pH:condition",
        "t.csv:4::required",
        "t.csv:5:sample,Cu:duplicate",
    ];
    assert_eq!(errors(&deliver(&site, text)), expected);
    let header = deliver(&site, "sample,analysed,Cu,Cu,unit\nS1,,1,2,\n");
    assert_eq!(
        errors(&header),
        ["analysed", "Cu", "unit"].map(|it| format!("t.csv:1:{it}:layout"))
    );
    assert_eq!(errors(&deliver(&site, "S1,2020-01-01,1,2,3,4\n")), ["t.csv:0::layout"]);

    let listed = with_format(&WIDE.replace("heading = \"analyte\"", ""));
    assert_eq!(errors(&deliver(&listed, "sample,Lead (ug/l),Cu\nS1,1,2\n")), ["t.csv:1:Cu:layout"]);
}

#[test]
fn a_wide_workbook_may_have_short_rows_and_a_sheet_to_ignore() {
    let mut book = rust_xlsxwriter::Workbook::new();
    let cover = book.add_worksheet().set_name("Cover").unwrap();
    cover.write_row_matrix(0, 0, [["Client", "Us"], ["Job", "7"]]).unwrap();
    let sheet = book.add_worksheet().set_name("t").unwrap();
    let header = ["sample", "taken", "Cu", "analysed", "Pb", "analysed", "pH", "analysed"];
    sheet.write_row(0, 0, header).unwrap().write_row(1, 0, ["S1", "", "2"]).unwrap();
    let site = with_format(&format!("ignore = ['cover']{WIDE}"));
    book.save(site.path("book.xlsx")).unwrap();
    committed(
        site.load(&["book.xlsx"], &LoadOptions { format: Some("lab".into()), ..under(InsertOnly) }),
    );
    assert_eq!(site.rows("default", "t"), ["S1|Cu||2|||"]);
}

#[test]
fn a_wide_table_with_typed_columns_unpivots_too() {
    let site = with_format(WIDE);
    let sql = "CREATE TABLE t (sample TEXT, Cu REAL, pH INTEGER, Pb TEXT);
        INSERT INTO t VALUES ('S1', 1.234, 7, '<2'), ('S2', NULL, 8, NULL)";
    site.sql("t.sqlite", sql);
    committed(site.load(&["t.sqlite"], &LoadOptions::default()));
    assert_eq!(
        site.rows("default", "t"),
        ["S1|Cu||1.234|||", "S1|Pb|||<|2|", "S1|pH||7|||", "S2|pH||8|||"]
    );
}

#[test]
fn a_declaration_that_contradicts_itself_is_refused() {
    for (source, expected) in [
        (LONG.replace("\"number\", min = 0", "'text'"), "are for numbers"),
        (LONG.replace("min = 0", "allow_words = true"), "needs `as_reported`"),
        (LONG.replace("\"limit\"", "'NOTE'"), "stored column \"note\" is there twice"),
        (LONG.replace("[\"id\"]", "['value']"), "value is in a key"),
        (LONG.replace("\"limit\"", "'limit', marks = { '-' = 'N' }"), "starts as a number"),
        (LONG.replace("min = 0", "computed = '1'"), "a computed column is in no file"),
        (WIDE.replace("value = \"value\"", "value = 'unit'"), "both a heading and a cell"),
        (WIDE.replace("unit = \"ug/l\"", "units = 'g'"), "unpivot: the section has no column"),
        (WIDE.replace("\"sample\", \"analyte\"]", "'sample']"), "a column that the headings give"),
    ] {
        let error = PackageFormat::parse(&source).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}
