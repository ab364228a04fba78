//! Every way to write a row accepts and refuses the same rows.
//!
//! Each random case is made valid, or made to break one known rule. It is then written by every
//! path to a version of its own. `STRATA_SEEDS=100..200` runs other seeds than the usual few.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

use std::collections::BTreeMap;

use geostrata::sql::{Session, Sql};
use geostrata::{Database, Filter, Value};
use geostrata_access::Role;
use geostrata_server::{Config, Server};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value as Json, json};

use crate::sandbox::{Sandbox, shown};

const SETUP: [&str; 8] = [
    "init",
    "table create owners --column name:text --key name",
    "row insert owners name=city",
    "table create valves --column tag:text --column street:text --column turns:int16 \
     --column depth:integer --column kind:text --column serial:text --column owner:text \
     --column price:decimal(6,2) --column laid:date --column open:boolean --key tag \
     --not-null street --range depth:1..40 --valid-values kind:gate,ball --unique serial \
     --references owner:owners",
    "row insert valves tag=V1 street=Main serial=S1",
    "row insert valves tag=V2 street=High serial=S2",
    "table create trees --column kind:text",
    "row insert trees kind=oak",
];

/// A column, with values that it takes and values that it refuses. An empty text is null.
type Values = (&'static str, &'static [&'static str], &'static [&'static str]);

const COLUMNS: [Values; 9] = [
    ("street", &["Mill", "0042", "l'Église"], &[""]),
    ("turns", &["-32768", "32767", ""], &["32768", "1.5", "many"]),
    ("depth", &["1", "40", ""], &["0", "41"]),
    ("kind", &["gate", "ball", ""], &["plug"]),
    ("serial", &["S3", ""], &["S2"]),
    ("owner", &["city", ""], &["nobody"]),
    ("price", &["9999.99", "-0.01", ""], &["10000.25", "0.125"]),
    ("laid", &["2024-02-29", ""], &["2023-02-29", "soon"]),
    ("open", &["true", "false", ""], &["maybe"]),
];

/// One row to write.
struct Case {
    table: &'static str,
    /// The key comes first.
    cells: Vec<(&'static str, String)>,
    is_new: bool,
    /// The column whose value has to be refused.
    fault: Option<&'static str>,
}

impl Case {
    /// A valve that is new or changed, with a bad value in the column `fault`.
    fn valve(random: &mut StdRng, fault: Option<&'static str>) -> Self {
        let is_new = fault == Some("tag") || random.random_bool(0.5);
        let tag = match (is_new, fault) {
            (false, _) => "V1".to_owned(),
            // The limit is in bytes, and each of these takes two.
            (true, Some("tag")) => "é".repeat(4096) + &"k".repeat(random.random_range(1..900)),
            (true, _) => "é".repeat(*[1, 4096].choose(random).unwrap()),
        };
        let cell = |&(name, good, bad): &Values| {
            let values = if fault == Some(name) { bad } else { good };
            (name, (*values.choose(random).unwrap()).to_owned())
        };
        let cells = [("tag", tag)].into_iter().chain(COLUMNS.iter().map(cell)).collect();
        Self { table: "valves", cells, is_new, fault }
    }

    /// A new tree that brings its own surrogate key.
    fn tree(random: &mut StdRng, fault: Option<&'static str>) -> Self {
        let keys = if fault.is_some() { [(1 << 62) + 1, i64::MAX] } else { [7, 1 << 62] };
        let cells = vec![("fid", keys.choose(random).unwrap().to_string()), ("kind", "ash".into())];
        Self { table: "trees", cells, is_new: true, fault }
    }

    fn key(&self) -> &str {
        &self.cells[0].1
    }

    fn names(&self) -> String {
        Vec::from_iter(self.cells.iter().map(|(name, _)| *name)).join(",")
    }

    fn line(&self) -> String {
        Vec::from_iter(self.cells.iter().map(|(_, value)| value.as_str())).join(",")
    }

    fn json(&self) -> Json {
        let cell = |(name, text): &(&str, String)| {
            let typed = serde_json::from_str(text).ok().filter(|_| *name != "street");
            let value = if text.is_empty() { Json::Null } else { typed.unwrap_or(json!(text)) };
            ((*name).to_owned(), value)
        };
        Json::Object(self.cells.iter().map(cell).collect())
    }

    /// A statement that both Geostrata and SQLite understand.
    fn statement(&self) -> String {
        let literal = |text: &str| match text {
            "" => "NULL".to_owned(),
            "true" | "false" => text.to_owned(),
            _ => format!("'{}'", text.replace('\'', "''")),
        };
        if self.is_new {
            let values = Vec::from_iter(self.cells.iter().map(|(_, text)| literal(text)));
            return format!(
                "INSERT INTO {} ({}) VALUES ({})",
                self.table,
                self.names(),
                values.join(",")
            );
        }
        let set = self.cells[1..].iter().map(|(name, text)| format!("{name} = {}", literal(text)));
        format!("UPDATE valves SET {} WHERE tag = 'V1'", Vec::from_iter(set).join(", "))
    }
}

struct Site {
    sandbox: Sandbox,
    db: Database,
    server: Server,
}

/// Writes a case to a version, or says why it did not.
type Path = fn(&Site, &str, &Case) -> Result<(), String>;

const PATHS: [(&str, Path); 9] = [
    ("library", Site::library),
    ("sql", Site::sql),
    ("row", Site::row),
    ("import", Site::import),
    ("load", Site::load),
    ("apply", Site::apply),
    ("checkin", Site::checkin),
    ("http", Site::http),
    ("ogc", Site::ogc),
];

impl Site {
    fn new() -> Self {
        let sandbox = Sandbox::empty();
        sandbox.setup(&SETUP);
        let db = Database::open(&sandbox.path(".strata")).unwrap();
        let listen = ([127, 0, 0, 1], 0).into();
        let config = Config { listen, anonymous: Some(Role::Editor), ..Config::default() };
        Self { server: Server::start(db.clone(), config).unwrap(), sandbox, db }
    }

    /// A table's rows as lines of CSV, by their keys.
    fn rows(&self, version: &str, table: &str) -> BTreeMap<String, String> {
        let view = self.db.snapshot(version).unwrap().table(table).unwrap();
        let rows = view.scan(&Filter::default()).unwrap().values().unwrap();
        let line = |row: &[Value]| Vec::from_iter(row.iter().map(Value::to_string)).join(",");
        rows.iter().map(|row| (row[0].to_string(), line(row))).collect()
    }

    /// The table as it is with the case written.
    fn rows_with(&self, case: &Case) -> BTreeMap<String, String> {
        let mut rows = self.rows("default", case.table);
        rows.insert(case.key().to_owned(), case.line());
        rows
    }

    fn run(&self, command: &str, arguments: &[String]) -> Result<(), String> {
        let output = self.sandbox.strata(command).args(arguments).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{command}: {}", shown(&output));
        output.status.success().then_some(()).ok_or_else(|| shown(&output))
    }

    fn send(&self, method: &str, path: &str, kind: &str, body: &Json) -> Result<(), String> {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.server.address()))
            .header("Content-Type", kind);
        let agent: ureq::Agent = config.build().into();
        let mut response = agent.run(request.body(body.to_string()).unwrap()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        assert!(!response.status().is_server_error(), "{path}: {text}");
        response.status().is_success().then_some(()).ok_or(text)
    }

    fn library(&self, version: &str, case: &Case) -> Result<(), String> {
        let value = |text: &str| if text.is_empty() { Value::Null } else { text.into() };
        let cells = Vec::from_iter(case.cells.iter().map(|(name, text)| (*name, value(text))));
        let mut draft = self.db.edit(version).unwrap();
        let written = if case.is_new {
            draft.insert(case.table, &cells).map(drop)
        } else {
            draft.update(case.table, &[case.key().into()], &cells)
        };
        // The commit follows a failure too, to show that nothing is left of it.
        written.and(draft.commit("Write").map(drop)).map_err(|error| error.to_string())
    }

    fn sql(&self, version: &str, case: &Case) -> Result<(), String> {
        let mut draft = self.db.edit(version).unwrap();
        let written = Sql::new(Session::local(&self.db)).execute_in(&mut draft, &case.statement());
        written.and(draft.commit("Write")).map(drop).map_err(|error| error.to_string())
    }

    fn row(&self, version: &str, case: &Case) -> Result<(), String> {
        let mut arguments = Vec::new();
        for (name, text) in &case.cells {
            if !text.is_empty() {
                arguments.push(format!("{name}={text}"));
            } else if !case.is_new {
                arguments.push(format!("--null={name}"));
            }
        }
        let (verb, key) = if case.is_new { ("insert", "") } else { ("set", case.key()) };
        self.run(&format!("row {verb} --version {version} {} {key}", case.table), &arguments)
    }

    fn import(&self, version: &str, case: &Case) -> Result<(), String> {
        let lines = Vec::from_iter(self.rows_with(case).into_values()).join("\n");
        self.sandbox.write("whole.csv", format!("{}\n{lines}\n", case.names()));
        self.run(&format!("import whole.csv --table {} --version {version}", case.table), &[])
    }

    fn load(&self, version: &str, case: &Case) -> Result<(), String> {
        self.sandbox.write("delivery.csv", format!("{}\n{}\n", case.names(), case.line()));
        let options = format!("--table {} --version {version}", case.table);
        self.run(&format!("load delivery.csv --commit-type insert-and-replace {options}"), &[])
    }

    fn apply(&self, version: &str, case: &Case) -> Result<(), String> {
        let operation = if case.is_new { "INSERT" } else { "UPDATE" };
        let text = format!("fme_db_operation,{}\n{operation},{}\n", case.names(), case.line());
        self.sandbox.write("changes.csv", text);
        self.run(&format!("apply changes.csv --table {} --version {version}", case.table), &[])
    }

    fn checkin(&self, version: &str, case: &Case) -> Result<(), String> {
        self.sandbox.setup(&[&format!("checkout {version}.gpkg --version {version}")]);
        let file = rusqlite::Connection::open(self.sandbox.path(&format!("{version}.gpkg")));
        // The file has some of the constraints itself.
        file.unwrap().execute(&case.statement(), []).map_err(|error| error.to_string())?;
        self.run(&format!("checkin {version}.gpkg"), &[])
    }

    fn http(&self, version: &str, case: &Case) -> Result<(), String> {
        let mut edit = json!({ "operation": "insert", "table": case.table, "values": case.json() });
        if !case.is_new {
            (edit["operation"], edit["key"]) = (json!("update"), json!(case.key()));
        }
        let body = json!({ "version": version, "edits": [edit] });
        self.send("POST", "/api/edits", "application/json", &body)
    }

    fn ogc(&self, version: &str, case: &Case) -> Result<(), String> {
        let items = format!("/versions/{version}/ogc/collections/{}/items", case.table);
        let feature = json!({ "type": "Feature", "geometry": null, "properties": case.json() });
        let (method, path) = if case.is_new { ("POST", items) } else { ("PUT", items + "/V1") };
        self.send(method, &path, "application/geo+json", &feature)
    }
}

#[test]
fn every_write_path_accepts_and_refuses_the_same_rows() {
    let seeds = std::env::var("STRATA_SEEDS").map_or(0..1, |range| {
        let (start, end) = range.split_once("..").unwrap();
        start.parse().unwrap()..end.parse().unwrap()
    });
    let mut wrong = Vec::new();
    for seed in seeds {
        let site = Site::new();
        let random = &mut StdRng::seed_from_u64(seed);
        let faults = COLUMNS.iter().map(|(name, ..)| Some(*name)).chain([Some("tag")]);
        let faults = faults.chain([None; 6]);
        let mut cases = Vec::from_iter(faults.map(|fault| Case::valve(random, fault)));
        cases.extend([Some("fid"), None].map(|fault| Case::tree(random, fault)));
        for (number, case) in cases.iter().enumerate() {
            let expected = match case.fault {
                Some(_) => site.rows("default", case.table),
                None => site.rows_with(case),
            };
            for (name, write) in PATHS {
                // These two give every new row a key from the counter, whatever it brings.
                if case.table == "trees" && matches!(name, "checkin" | "ogc") {
                    continue;
                }
                let version = format!("{name}{number}");
                site.db.create_version(&version, "default", "").unwrap();
                let result = write(&site, &version, case);
                let found = site.rows(&version, case.table);
                if result.is_err() != case.fault.is_some() || found != expected {
                    let line = case.line().replace("éé", "").replace("kk", "");
                    let fault = case.fault.unwrap_or("nothing");
                    wrong.push(format!("seed {seed}, {name}, {fault} wrong in {line}: {result:?}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
