//! The README beside the data, with the SQL that reads it.

use geostrata_model::Type;
use geostrata_model::quoting::{is_disruptive, shell_word, sql_name, sql_text};
use jiff::Timestamp;

use crate::columns::{Columns, Shown};
use crate::location::Location;
use crate::manifest::Manifest;

pub(super) const README: &str = "README.md";

/// A moment that is after every row's.
const LATEST: &str = "9999-01-01 00:00:00+00:00";

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    DuckDb,
    Spark,
}

impl Dialect {
    fn name(self, name: &str) -> String {
        match self {
            Self::DuckDb => sql_name(name),
            Self::Spark => format!("`{}`", name.replace('`', "``")),
        }
    }

    fn text(self, text: &str) -> String {
        match self {
            Self::DuckDb => sql_text(text),
            Self::Spark => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
        }
    }

    fn glob(self, address: &str) -> String {
        let literal = |letter: char| match self {
            Self::DuckDb if "[*?".contains(letter) => format!("[{letter}]"),
            Self::Spark if "[]*?{}".contains(letter) => format!("\\{letter}"),
            _ => letter.to_string(),
        };
        let glob = format!("{}/*.parquet", address.chars().map(literal).collect::<String>());
        match glob.strip_prefix("s3://").filter(|_| self == Self::Spark) {
            Some(rest) => self.text(&format!("s3a://{rest}")),
            None => self.text(&glob),
        }
    }
}

/// The parts of a query that follow from the columns.
struct Query<'a> {
    columns: &'a Columns,
    dialect: Dialect,
}

impl Query<'_> {
    fn stored(&self, column: &Shown) -> String {
        self.dialect.name(&self.columns.stored[column.stored].field.name)
    }

    fn key(&self) -> String {
        self.columns.key.iter().map(|name| self.dialect.name(name)).collect::<Vec<_>>().join(", ")
    }

    fn same_key(&self) -> String {
        let same = |name: &String| format!("later.{0} = s.{0}", self.dialect.name(name));
        self.columns.key.iter().map(same).collect::<Vec<_>>().join(" AND ")
    }

    /// The table's present columns, under their present names.
    fn select(&self) -> String {
        let column = |column: &Shown| {
            let (stored, name) = (self.stored(column), self.dialect.name(&column.field.name));
            match self.columns.stored[column.stored].field.ty {
                Type::Empty => format!("CAST(NULL AS STRING) AS {name}"),
                _ if stored == name => format!("s.{name}"),
                _ => format!("s.{stored} AS {name}"),
            }
        };
        let columns = self.columns.at(Timestamp::MAX).columns.iter();
        columns.map(column).collect::<Vec<_>>().join(", ")
    }

    /// The newest state of each key among the rows of `states` that pass `test`.
    fn newest(&self, test: &str) -> String {
        format!(
            "  SELECT *, row_number() OVER (\n    \
             PARTITION BY {} ORDER BY GDB_FROM_DATE DESC, GDB_FILE DESC) AS GDB_RANK\n  \
             FROM states{test}",
            self.key()
        )
    }

    fn states(&self) -> &'static str {
        match self.dialect {
            Dialect::DuckDb => {
                "WITH states AS NOT MATERIALIZED (\n  \
                 SELECT * FROM read_parquet(getvariable('files'),\n    \
                 union_by_name = true, hive_partitioning = false, filename = 'GDB_FILE')\n  \
                 WHERE GDB_FROM_DATE <= getvariable('moment')\n)"
            }
            Dialect::Spark => {
                "WITH states AS (\n  \
                 SELECT *, input_file_name() AS GDB_FILE FROM files\n  \
                 WHERE GDB_FROM_DATE <= session.moment\n)"
            }
        }
    }

    fn whole(&self) -> String {
        let (states, newest, select) = (self.states(), self.newest(""), self.select());
        format!(
            "{states}, ranked AS (\n{newest}\n)\nSELECT {select}\nFROM ranked s\nWHERE GDB_RANK = 1 AND GDB_IS_DELETE = 0;"
        )
    }

    /// Without its closing semicolon, so that a further test can follow.
    fn extent(&self, geometry: &Shown) -> String {
        let [x0, y0, x1, y1] = ["x0", "y0", "x1", "y1"].map(|name| match self.dialect {
            Dialect::DuckDb => format!("getvariable('{name}')"),
            Dialect::Spark => format!("session.{name}"),
        });
        let mut test = format!(
            "\n  WHERE bbox.xmin <= {x1} AND bbox.xmax >= {x0}\n    AND bbox.ymin <= {y1} AND bbox.ymax >= {y0}"
        );
        if self.columns.geometries().next() != Some(geometry.stored) {
            // The covering has the bounds of a column that has been dropped.
            test = format!(" WHERE {} IS NOT NULL", self.stored(geometry));
        }
        let once = if self.dialect == Dialect::DuckDb { " MATERIALIZED" } else { "" };
        format!(
            "{}, near AS{once} (\n{}\n)\nSELECT {}\nFROM near s\nLEFT JOIN (\n  \
             SELECT {}, GDB_FROM_DATE FROM states\n  \
             WHERE GDB_FROM_DATE > (SELECT min(GDB_FROM_DATE) FROM near)\n\
             ) later ON {} AND later.GDB_FROM_DATE > s.GDB_FROM_DATE\n\
             WHERE GDB_RANK = 1 AND GDB_IS_DELETE = 0 AND later.GDB_FROM_DATE IS NULL",
            self.states(),
            self.newest(&test),
            self.select(),
            self.key(),
            self.same_key()
        )
    }
}

/// A block of code that nothing in it can end.
fn block(language: &str, code: &str) -> String {
    let longest = code.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{code}\n{fence}")
}

/// Text that Markdown shows as it is, on one line.
fn plain(text: &str) -> String {
    let is_in_word = |at: usize| {
        text[..at].ends_with(char::is_alphanumeric)
            && text[at + 1..].starts_with(char::is_alphanumeric)
    };
    let escape = |(at, letter): (usize, char)| match letter {
        _ if is_disruptive(letter) => " ".to_owned(),
        '_' if is_in_word(at) => letter.to_string(),
        _ if "\\`*_[]<>|&#~!$".contains(letter) => format!("\\{letter}"),
        _ => letter.to_string(),
    };
    text.char_indices().map(escape).collect()
}

fn column_table(columns: &Columns) -> String {
    let row = |(place, stored): (usize, &crate::columns::Stored)| {
        let field = &stored.field;
        let mut notes = Vec::from_iter(columns.key.contains(&field.name).then(|| "Key".to_owned()));
        notes.extend(field.crs().map(|crs| format!("In {crs}")));
        match columns.at(Timestamp::MAX).columns.iter().find(|column| column.stored == place) {
            None => notes.push("Dropped since".to_owned()),
            Some(column) if column.field.name != field.name => {
                notes.push(format!("Now named {}", column.field.name))
            }
            Some(_) => {}
        }
        notes.extend(
            (field.ty == Type::Empty).then(|| "In no file, since it has had no value".to_owned()),
        );
        format!("| {} | {} | {} |\n", plain(&field.name), field.ty, plain(&notes.join(". ")))
    };
    format!(
        "| Column in the files | Type | Notes |\n|---|---|---|\n{}\
         | GDB_FROM_DATE | instant | When the row began to hold. It holds until the next row of its key |\n\
         | GDB_IS_DELETE | int16 | 1 if the feature was deleted then. The row has its last values |\n\
         | GDB_BRANCH_ID | int32 | Always 0 |",
        columns.stored.iter().enumerate().map(row).collect::<String>()
    )
}

pub(super) fn text(manifest: &Manifest, location: &Location) -> String {
    let (columns, address) = (&manifest.columns, location.address());
    let geometry = columns.at(Timestamp::MAX).geometry();
    let [duck, spark] = [Dialect::DuckDb, Dialect::Spark].map(|dialect| Query { columns, dialect });
    let corners = [("x0", "-1e30"), ("y0", "-1e30"), ("x1", "1e30"), ("y1", "1e30")];
    let corners = |set: fn(&str, &str) -> String| {
        corners
            .iter()
            .filter(|_| geometry.is_some())
            .map(|(name, value)| set(name, value))
            .collect::<String>()
    };

    let mut parts = vec![
        format!("# {}", plain(&manifest.source.table)),
        "Each row of these Parquet files is one state of one feature. Rows are only ever added, so the files \
         give the table as it was at any moment. A row may be in two files at once, and the queries below allow for that."
            .to_owned(),
    ];
    parts.extend(manifest.source.since.map(|since| format!("History starts at {since:.6}.")));
    parts.extend(manifest.gaps.iter().map(|gap| {
        format!("The history from {:.6} until {:.6} is incomplete.", gap.start, gap.end)
    }));
    parts.push(column_table(columns));

    let extent = if geometry.is_some() { " --bbox X0,Y0,X1,Y1" } else { "" };
    let command = format!("strata extract {} out.gpkg --at MOMENT{extent}", shell_word(address));
    parts.extend(["## With Geostrata".to_owned(), block("sh", &command)]);

    let settings = format!(
        "SET VARIABLE files = {};\nSET VARIABLE moment = TIMESTAMPTZ '{LATEST}';{}",
        Dialect::DuckDb.glob(address),
        corners(|name, value| format!("\nSET VARIABLE {name} = {value};"))
    );
    let advice = if geometry.is_some() {
        "the moment, and the extent in the geometry's coordinates"
    } else {
        "the moment"
    };
    parts.extend(["## With DuckDB".to_owned(), format!("Set {advice}."), block("sql", &settings)]);
    if let Some(geometry) = geometry {
        let query = duck.extent(geometry);
        let window = "ST_MakeEnvelope(getvariable('x0'), getvariable('y0'), getvariable('x1'), getvariable('y1'))";
        parts.extend([
            "### This extent at this moment".to_owned(),
            "This gives the features whose bounding boxes touch the extent. One that had moved away or been \
             deleted by then is left out."
                .to_owned(),
            block("sql", &format!("{query};")),
            "### The same, testing the shapes themselves".to_owned(),
            "This needs the `spatial` extension.".to_owned(),
            block("sql", &format!("LOAD spatial;\n{query}\n  AND ST_Intersects(s.{}, {window});", duck.stored(geometry))),
        ]);
    }
    parts.extend([
        "### The whole table at this moment".to_owned(),
        block("sql", &duck.whole()),
        "### From a web server".to_owned(),
        "A web server cannot list its files, so take their names from the manifest. `base` is the address of this folder."
            .to_owned(),
        block(
            "sql",
            "SET VARIABLE files = (\n  SELECT list(getvariable('base') || '/' || file.name)\n  \
             FROM (SELECT unnest(files) AS file FROM read_json(getvariable('base') || '/manifest.json')));",
        ),
    ]);

    let settings = format!(
        "CREATE OR REPLACE TEMPORARY VIEW files USING parquet\n  OPTIONS (path {}, mergeSchema 'true');\n\
         DECLARE OR REPLACE moment TIMESTAMP DEFAULT TIMESTAMP '{LATEST}';{}",
        Dialect::Spark.glob(address),
        corners(|name, value| format!("\nDECLARE OR REPLACE {name} DOUBLE DEFAULT {value};"))
    );
    parts.extend([
        "## With Spark SQL".to_owned(),
        format!("These need Spark 4. Set {advice}."),
        block("sql", &settings),
    ]);
    if let Some(geometry) = geometry {
        parts.extend([
            "### This extent at this moment".to_owned(),
            "This tests bounding boxes, and gives the geometry as WKB.".to_owned(),
            block("sql", &format!("{};", spark.extent(geometry))),
        ]);
    }
    parts.extend(["### The whole table at this moment".to_owned(), block("sql", &spark.whole())]);
    parts.join("\n\n") + "\n"
}
