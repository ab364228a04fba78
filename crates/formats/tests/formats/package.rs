//! Zips, folders and workbooks as parts, and their bare cells.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use geostrata_formats::ReadOptions;
use geostrata_formats::package::{Limits, Package, Part};
use geostrata_model::{Result, Type};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rust_xlsxwriter::{Format, Formula};

use crate::support::{File, options, read, table, workbook, zip};

fn open(path: &Path) -> Result<Package> {
    Package::open(&[path], Limits::default())
}

fn names(package: &Package) -> Vec<&str> {
    package.parts().iter().map(Part::name).collect()
}

fn refusal(name: &str, contents: &[u8], limits: Limits) -> String {
    let file = File::with(name, contents);
    let error = Package::open(&[&file.path], limits).err().expect("a refusal");
    assert!(error.hint().is_some(), "{error} has no hint");
    error.to_string().replace(&format!("{}/", file.path.parent().unwrap().display()), "")
}

/// Each row as its number and its cells.
fn raw(part: &Part, expected: usize) -> Vec<String> {
    let rows = part.raw(expected, &Default::default()).unwrap();
    let batches = (0..rows.parts()).flat_map(|part| rows.read(part)).map(Result::unwrap);
    let shown = batches.flat_map(|batch| {
        assert!(batch.columns.len() >= expected);
        (0..batch.len())
            .map(move |row| format!("{}:{}", batch.numbers[row], batch.row(row).join("|")))
    });
    shown.collect()
}

fn raw_text(contents: &str, expected: usize) -> Vec<String> {
    raw(&open(&File::with("a.txt", contents).path).unwrap().parts()[0], expected)
}

#[test]
fn equal_contents_share_a_fingerprint_however_they_come() {
    let folder = tempfile::tempdir().unwrap();
    let loose = [("B.csv", "xyz"), ("A.txt", "abc")].map(|(name, contents)| {
        fs::write(folder.path().join(name), contents).unwrap();
        folder.path().join(name)
    });
    fs::write(folder.path().join("me.usr"), "secret").unwrap();
    let package = Package::open(&loose, Limits::default()).unwrap();
    let file = &package.files().unwrap()[1];
    assert_eq!((&*file.name, file.size), ("A.txt", 3));
    assert_eq!(file.sha256, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");

    let fingerprint = |path: &Path| open(path).unwrap().fingerprint().unwrap();
    let zipped = |entries: &[(&str, &[u8])]| fingerprint(&File::with("p.ZIP", zip(entries)).path);
    let expected = package.fingerprint().unwrap();
    assert_eq!(fingerprint(folder.path()), expected);
    assert_eq!(zipped(&[("in/B.csv", b"xyz"), ("in/A.txt", b"abc"), ("s.htm", b"ok")]), expected);
    assert_eq!(zipped(&[("A.txt", b"abc"), ("inner.zip", &zip(&[("B.csv", b"xyz")]))]), expected);
    assert_ne!(zipped(&[("A.txt", b"abc"), ("B.csv", b"xyZ")]), expected);
}

#[test]
fn clutter_and_passwords_are_passed_over_and_other_files_reported() {
    let clutter =
        ["__MACOSX/in/A.txt", "in/.hidden.csv", "~$book.xlsx", "Sum.HTML", "me.USR", "Thumbs.db"];
    let mut entries = Vec::from_iter(clutter.map(|name| (name, &b"x"[..])));
    entries.extend([("./in/A.txt", &b"1"[..]), ("report.pdf", b"x")]);
    let file = File::with("p.zip", zip(&entries));
    let package = open(&file.path).unwrap();
    assert_eq!(names(&package), ["A"]);
    assert_eq!(
        Vec::from_iter(package.files().unwrap().iter().map(|file| &file.name)),
        ["in/A.txt"]
    );
    assert_eq!(package.unread(), [file.path.join("report.pdf")]);
}

#[test]
fn sheets_and_layers_inside_a_zip_are_parts() {
    let book = workbook(|book| {
        book.add_worksheet().set_name("Wells")?.write_column(0, 0, ["id", "MW-01"])?;
        book.add_worksheet().set_name("Lists")?.set_hidden(true).write(0, 0, "x")?;
        book.add_worksheet();
        Ok(())
    });
    let rows = table(&[("id", Type::Int64, &["7"])]);
    let export = |name| {
        fs::read(&File::export(name, &rows, &options(Default::default())).unwrap().path).unwrap()
    };
    let entries =
        [("b.xlsx", &book), ("g.gpkg", &export("g.gpkg")), ("p.parquet", &export("p.parquet"))];
    let file = File::with("p.zip", zip(&entries.map(|(name, bytes)| (name, &bytes[..]))));
    let package = open(&file.path).unwrap();
    assert_eq!(names(&package), ["Wells", "things", "p"]);
    assert_eq!(package.unread(), [file.path.join("b.xlsx/Lists")]);
    assert!(package.parts()[0].to_string().ends_with("p.zip/b.xlsx, sheet Wells"));
    for part in package.parts() {
        let layer = part.layer(&ReadOptions::default()).unwrap();
        assert_eq!(read(&*layer, &[Type::Text]).unwrap().num_rows(), 1);
        assert_eq!(part.raw(0, &Default::default()).is_ok(), part.name() == "Wells");
    }
}

#[test]
fn errors_name_the_entry_and_not_its_unpacked_copy() {
    let file =
        File::with("p.zip", zip(&[("in/A.csv", b"n\n1\nx\n"), ("in/B.csv", b"a,b\n1,\"2\n")]));
    let (package, options) = (open(&file.path).unwrap(), ReadOptions::default());
    let [a, b] = package.parts() else { panic!() };
    let misfit = read(&*a.layer(&options).unwrap(), &[Type::Int64]).unwrap_err();
    assert!(misfit.to_string().contains("p.zip/in/A.csv, line 3, column n"), "{misfit}");
    for error in [b.layer(&options).err().unwrap(), b.raw(2, &Default::default()).err().unwrap()] {
        assert!(error.to_string().contains("p.zip/in/B.csv, line 2: a quote opens"), "{error}");
    }
}

#[test]
fn faulty_zips_are_refused_with_the_reason() {
    let refused = |contents: &[u8]| refusal("p.zip", contents, Limits::default());
    assert_eq!(
        refused(&zip(&[("../A.txt", b"1")])),
        "p.zip: the entry \"../A.txt\" points outside the zip"
    );
    assert_eq!(
        refused(&zip(&[("a/S.txt", b"1"), ("b/s.csv", b"2")])),
        "two parts are named s: p.zip/a/S.txt and p.zip/b/s.csv"
    );
    assert_eq!(refused(&zip(&[("a.pdf", b"1")])), "p.zip: the package holds no table");

    let whole = zip(&[("A.txt", &[b'1'; 1000])]);
    assert!(refused(&whole[..whole.len() - 30]).starts_with("p.zip: it is damaged"));
    let directory = whole.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
    let changed = |offset: usize, byte: u8| {
        let mut bytes = whole.clone();
        bytes[directory + offset] = byte;
        refused(&bytes)
    };
    let (flags, checksum, size) = (8, 16, 25);
    assert_eq!(changed(flags, 1), "p.zip: the entry \"A.txt\" is encrypted");
    assert!(changed(checksum, 0).starts_with("p.zip/A.txt: it is damaged"));
    assert!(changed(size, 0).starts_with("p.zip/A.txt: it is damaged"));

    let mut linked = zip::ZipWriter::new(Cursor::new(Vec::new()));
    linked.add_symlink("A.txt", "B.txt", zip::write::SimpleFileOptions::default()).unwrap();
    assert!(refused(linked.finish().unwrap().get_ref()).ends_with("is a symbolic link"));
    let nested = (0..3).fold(whole.clone(), |inner, _| zip(&[("z.zip", &inner)]));
    assert!(refused(&nested).contains("more than 3 deep"));

    let mut twice = zip(&[("A.txt", b"1"), ("B.txt", b"2")]);
    while let Some(at) = twice.windows(5).position(|name| name == b"B.txt") {
        twice[at] = b'A';
    }
    assert_eq!(refused(&twice), "p.zip: two of its entries have the same name");
}

#[cfg(unix)]
#[test]
fn links_in_a_folder_are_not_followed() {
    let (outside, folder) = (File::with("x.csv", "1"), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(&outside.path, folder.path().join("A.csv")).unwrap();
    assert!(open(folder.path()).err().unwrap().message().starts_with("it is a link"));
}

#[test]
fn limits_count_all_zips_and_workbooks_together() {
    let limits = Limits { unpacked_bytes: 1000, entries: 50 };
    let two = zip(&[("A.txt", &[b'1'; 600]), ("in.zip", &zip(&[("B.txt", &[b'1'; 600])]))]);
    assert_eq!(
        refusal("p.zip", &two, limits),
        "p.zip/in.zip: it unpacks to more than 1000 bytes, which is the limit"
    );
    let book = workbook(|book| book.add_worksheet().write(0, 0, "a").map(drop));
    assert!(refusal("b.xlsx", &book, limits).starts_with("b.xlsx: it unpacks to more"));
    assert!(
        refusal("p.zip", &two, Limits { entries: 1, ..limits }).contains("more than 1 entries")
    );
}

#[test]
fn the_separator_is_found_without_a_header() {
    assert_eq!(
        raw_text("\"a,1\",\"\",\"0.010\"\r\n\"b\",\"x\"\"\",\r\n", 0),
        ["1:a,1||0.010", "2:b|x\"|"]
    );
    assert_eq!(
        raw_text("1,1-DCE\t2\" PVC\tN\n1,2-DCA\t\tY\n", 0),
        ["1:1,1-DCE|2\" PVC|N", "2:1,2-DCA||Y"]
    );
    assert_eq!(raw_text("a;1,5;2,5\nb;1,5;2,5\n", 0), ["1:a|1,5|2,5", "2:b|1,5|2,5"]);
    assert_eq!(raw_text("a\t1,2,3,4\nb\t5,6,7,8\n", 2), ["1:a|1,2,3,4", "2:b|5,6,7,8"]);
    assert_eq!(raw_text("a;b\nc\n", 1), ["1:a;b", "2:c"]);
    assert_eq!(raw_text("\u{feff}sep=:\na:b\n", 0), ["2:a|b"]);
    assert_eq!(raw_text("", 3), [""; 0]);
}

#[test]
fn ragged_rows_keep_their_own_width_and_line() {
    let rows = raw_text("Title\n\n,,\n\"\",\" \"\na,\"b\nb\",c\nd,e\rf, g ,h,i\nj,k,l", 3);
    assert_eq!(rows, ["1:Title", "5:a|b\nb|c", "7:d|e", "8:f| g |h|i", "9:j|k|l"]);
}

#[test]
fn lines_are_numbered_across_the_parts_of_a_large_file() {
    let mut random = rand::rngs::StdRng::seed_from_u64(3);
    let long = "x".repeat(900);
    let (mut contents, mut expected, mut line) = (String::new(), Vec::new(), 1);
    while contents.len() < 13 << 20 {
        // The first part has no quotes, and the others have line ends inside them.
        let lines = if contents.len() < 5 << 20 { 1 } else { random.random_range(1..9) };
        let cell = vec![&*long; lines].join("\n");
        let rest = ",".repeat(if random.random_ratio(1, 2000) { 5000 } else { 1 });
        let (end, quote) =
            (["\n", "\r\n", "\n\n"].choose(&mut random).unwrap(), "\"".repeat(lines.min(2) - 1));
        contents += &format!("{quote}{cell}{quote}{rest}{line}{end}");
        expected.push(format!("{line}:{cell}{}{line}", rest.replace(',', "|")));
        line += lines + usize::from(*end == "\n\n");
    }
    assert!(raw_text(&contents, 2) == expected);
}

#[test]
fn sheet_cells_come_as_a_person_would_expect() {
    let book = workbook(|book| {
        let sheet = book.add_worksheet();
        let cells = [
            (0.01, "0.000"),
            (0.0125, "0.0"),
            (501.0, "00000"),
            (0.25, "0.00%"),
            (43_924.5, "m/d/yy h:mm"),
            (43_924.0, "m/d/yy"),
        ];
        for (column, (value, code)) in (0..).zip(cells) {
            sheet.write_with_format(1, column, value, &Format::new().set_num_format(code))?;
        }
        sheet
            .write(4, 0, 3)?
            .write(4, 2, Formula::new("1/0").set_result("#DIV/0!"))?
            .write(5, 0, " ")?;
        Ok(())
    });
    let file = File::with("b.xlsx", book);
    let package = open(&file.path).unwrap();
    let part = &package.parts()[0];
    assert_eq!(
        raw(part, 4),
        ["2:0.010|0.0125|00501|0.25|2020-04-03T12:00:00|2020-04-03", "5:3||#DIV/0!|"]
    );
    assert_eq!(
        part.raw(4, &Default::default()).unwrap().read(0).next().unwrap().unwrap().errors,
        [(1, 2)]
    );
}
