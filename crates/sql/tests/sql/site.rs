//! A small database, and answers as text.

use geostrata_access::Session;
use geostrata_core::{Database, NewTable};
use geostrata_model::{Crs, Error, Field, GeometryInfo, Type, Value};
use geostrata_sql::{Executed, Sql};

pub struct Site {
    pub db: Database,
    pub sql: Sql,
    _folder: tempfile::TempDir,
}

pub fn shape(name: &str, crs: &str) -> Field {
    let info = GeometryInfo { crs: Some(Crs::parse(crs).unwrap()), ..GeometryInfo::default() };
    Field { geometry: Some(info), ..Field::new(name, Type::Geometry) }
}

/// Cells between commas, and rows between semicolons.
pub fn text(rows: &[Vec<Value>]) -> String {
    let row = |row: &Vec<Value>| Vec::from_iter(row.iter().map(Value::to_string)).join(",");
    Vec::from_iter(rows.iter().map(row)).join(";")
}

pub fn ask(sql: &Sql, query: &str) -> String {
    let rows = sql.query(query).and_then(|answer| answer.values());
    text(&rows.unwrap_or_else(|error| panic!("{query}: {error}")))
}

pub fn refusal(sql: &Sql, statements: &str) -> Error {
    let answer =
        sql.execute(statements, "").and_then(|done| done.answer.map(|it| it.values()).transpose());
    answer.err().unwrap_or_else(|| panic!("{statements} was accepted"))
}

impl Site {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::create(folder.path()).unwrap();
        Self { sql: Sql::new(Session::local(&db)), db, _folder: folder }
    }

    /// State 1 defines `Poles`, and state 2 has its four rows.
    pub fn new() -> Self {
        let site = Self::empty();
        let columns = [
            ("Tag", Type::Text),
            ("Height", Type::Float64),
            ("owner", Type::Text),
            ("set", Type::Date),
        ];
        let fields = columns.map(|(name, ty)| Field::new(name, ty));
        site.define("Poles", [&fields[..], &[shape("geom", "EPSG:28992")]].concat(), &["Tag"]);
        site.run(
            "INSERT INTO poles VALUES ('P1', 9, 'city', '2001-02-03', 'POINT(0 0)'),
             ('P2', 11.5, 'City', '2010-01-01', ST_Point(10, 0)),
             ('P3', NULL, 'grid', NULL, 'POINT(10 10)'), ('Q1', 7, NULL, '1999-12-31', NULL)",
        );
        site
    }

    pub fn define(&self, table: &str, fields: Vec<Field>, key: &[&str]) {
        let mut draft = self.db.edit("default").unwrap();
        draft.create_table(NewTable::natural(table, fields, key)).unwrap();
        draft.commit("Define").unwrap();
    }

    pub fn run(&self, statements: &str) -> Executed {
        self.sql.execute(statements, "Edit").unwrap_or_else(|error| panic!("{statements}: {error}"))
    }

    pub fn ask(&self, query: &str) -> String {
        ask(&self.sql, query)
    }

    /// Checks that statements fail with these words, and change nothing.
    #[track_caller]
    pub fn refuses(&self, statements: &str, words: &str) {
        let before = self.db.newest_state().unwrap();
        let error = refusal(&self.sql, statements).to_string();
        assert!(error.contains(words), "{statements}: {error}");
        assert_eq!(self.db.newest_state().unwrap(), before, "{statements}");
    }

    #[track_caller]
    pub fn gives(&self, cases: &[(&str, &str)]) {
        let found = |(query, expected): &(&str, &str)| {
            let rows = self.sql.query(query).and_then(|answer| answer.values());
            let found = rows.map_or_else(|error| format!("error: {error}"), |rows| text(&rows));
            (found != *expected).then(|| format!("{query}\n  gave {found}\n  not  {expected}"))
        };
        let wrong = Vec::from_iter(cases.iter().filter_map(found));
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}
