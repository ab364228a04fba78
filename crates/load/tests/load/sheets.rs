//! Tables as people lay them out for the eye.

use geostrata_load::{
    DateOrder, Destination, ExportOptions, Formulas, Framing, ImportOptions, Silent, encoding_named,
};

use crate::site::{Site, keyed};

fn framed(framing: Framing) -> ImportOptions {
    ImportOptions { framing, ..keyed("well") }
}

fn rows(text: &str, options: &ImportOptions) -> Result<Vec<String>, String> {
    let site = Site::new();
    site.csv(text, options)
        .map_err(|error| format!("{error}; {}", error.hint().unwrap_or_default()))?;
    Ok(site.rows("default", "t"))
}

#[test]
fn a_row_of_totals_or_a_note_stops_the_file_until_the_footer_is_named() {
    let table = "well,unit,value\nA,m,1\nB,m,2\n";
    for footer in ["Total,,3\n", ",Sum:,3\n,,\n", "\nSource: the county,,\n"] {
        let text = format!("{table}{footer}");
        assert!(rows(&text, &keyed("well")).unwrap_err().contains("--footer"), "{footer}");
        let options = framed(Framing { footer: Some(1), ..Framing::default() });
        assert_eq!(rows(&text, &options).unwrap(), ["A|m|1", "B|m|2"]);
    }
    let options = framed(Framing { footer: Some(0), ..Framing::default() });
    assert_eq!(rows(&format!("{table}Total,,3\n"), &options).unwrap().len(), 3);
}

#[test]
fn a_line_that_could_be_the_header_stops_the_file_until_one_is_named() {
    let text = "Site,,Results\nwell,unit,value\nA,m,1\n";
    assert!(rows(text, &keyed("well")).unwrap_err().contains("--header-row 1 or --header-row 2"));
    assert_eq!(
        rows(text, &framed(Framing { header_row: Some(2), ..Framing::default() })).unwrap(),
        ["A|m|1"]
    );
    assert!(
        rows(text, &framed(Framing { header_row: Some(9), ..Framing::default() }))
            .unwrap_err()
            .contains("empty")
    );
}

#[test]
fn a_header_that_is_repeated_is_no_row() {
    assert_eq!(
        rows("well,value\r\nA,1\r\n\u{feff}well,value\r\nB,2", &keyed("well")).unwrap(),
        ["A|1", "B|2"]
    );
    assert!(
        rows("well,name\nA,x\nwell,name\n", &keyed("well"))
            .unwrap_err()
            .contains("repeats the header")
    );
}

#[test]
fn an_encoding_is_named_and_never_guessed() {
    let site = Site::new();
    std::fs::write(site.path("t.csv"), b"well,unit\nA,\xb5g\n").unwrap();
    assert!(
        site.import("t.csv", &keyed("well")).unwrap_err().hint().unwrap().contains("--encoding")
    );
    let encoding = Some(encoding_named("latin1").unwrap());
    site.import("t.csv", &framed(Framing { encoding, ..Framing::default() })).unwrap();
    assert_eq!(site.rows("default", "t"), ["A|µg"]);
}

#[test]
fn years_of_two_digits_are_read_where_every_program_agrees_on_them() {
    let options = ImportOptions { date_order: Some(DateOrder::MonthFirst), ..keyed("well") };
    let text = "well,day,release\nA,3/4/24,1.2.10\nB,12/31/99,1.3.11\n";
    assert_eq!(rows(text, &options).unwrap(), ["A|2024-03-04|1.2.10", "B|1999-12-31|1.3.11"]);
    assert!(rows(text, &keyed("well")).unwrap_err().contains("--date-order"));
    assert!(
        rows("well,day\nA,3/4/55\n", &options).unwrap_err().contains("1955-03-04 or 2055-03-04")
    );
}

#[test]
fn a_formula_leaves_in_a_csv_file_only_when_asked_and_comes_back_as_no_edit() {
    let site = Site::new();
    site.csv("well,note\nA,=1+1\nB,-\nC,\"-5\"\n", &keyed("well")).unwrap();
    let export = |formulas| {
        let to = Destination { formulas, ..site.to("out.csv") };
        geostrata_load::export(&site.db, "t", &to, &ExportOptions::default(), &Silent)?;
        Ok::<_, geostrata_model::Error>(std::fs::read_to_string(site.path("out.csv")).unwrap())
    };
    assert_eq!(export(Formulas::Refuse).unwrap_err().place().key.as_deref(), Some("A"));
    assert_eq!(export(Formulas::Keep).unwrap(), "well,note\nA,=1+1\nB,-\nC,\"-5\"\n");
    assert_eq!(export(Formulas::Text).unwrap(), "well,note\nA,'=1+1\nB,-\nC,\"-5\"\n");
    assert_eq!(site.import("out.csv", &ImportOptions::default()).unwrap().outcome.state, None);
}
