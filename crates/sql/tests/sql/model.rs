//! Domains, defaults, GlobalIDs, stamps, computed columns, checks and references to unique columns.

use geostrata_access::Session;
use geostrata_core::{
    Actor, Alteration, ConflictKind, MergeOptions, Outcome, Preview, Rule, Scope, Side, Workspace,
};
use geostrata_model::definition::Definitions;
use geostrata_model::{Case, Code, Field, KeyKind, OnDelete, Result, StateId, Type, Value};
use geostrata_sql::Sql;
use serde_json::json;

use crate::site::{Site, ask};

/// Mains with every kind of constraint, and valves that refer to their GlobalIDs.
fn water() -> Definitions {
    serde_json::from_value(json!({
        "domains": [
            { "name": "materials", "type": "text", "codes": [{ "code": "PVC" }, { "code": "DI", "label": "Iron" }] },
            { "name": "sizes", "type": "integer", "min": "10", "max": "99" },
            { "name": "trunk sizes", "type": "integer", "min": "100", "max": "900" },
        ],
        "tables": [
            { "name": "mains", "key": ["tag"], "unique": [["gid"]], "subtype": "kind", "columns": [
                { "name": "tag", "type": "text", "length": 3 },
                { "name": "kind", "type": "integer", "default": "1" },
                { "name": "material", "type": "text", "domain": "materials", "default": "'PVC'", "alias": "Made of" },
                { "name": "size", "type": "integer", "domain": "sizes", "depends_on": "kind",
                  "cases": [{ "when": "2", "domain": "trunk sizes", "default": "300" }] },
                { "name": "low", "type": "integer" },
                { "name": "high", "type": "integer" },
                { "name": "twice", "type": "integer", "computed": "2 * fall" },
                { "name": "fall", "type": "integer", "computed": "high - low" },
                { "name": "gid", "type": "uuid", "default": "uuid()" },
                { "name": "maker", "type": "text", "tracks": "creator" },
                { "name": "editor", "type": "text", "tracks": "editor" },
                { "name": "edited", "type": "instant", "tracks": "edited" },
                { "name": "shape", "type": "geometry", "crs": "EPSG:28992", "shape": "MultiPolygon", "valid": true },
            ], "checks": [{ "name": "downhill", "condition": "high >= \"low\"" }] },
            { "name": "valves", "key": ["tag"], "columns": [
                { "name": "tag", "type": "text" },
                { "name": "main", "type": "uuid" },
            ], "references": [{ "columns": ["main"], "table": "mains", "to": ["gid"], "on_delete": "cascade" }] },
        ],
    }))
    .unwrap()
}

const ID: &str = "6f1d3c2a-9b47-4e05-8c11-2d7a5e90b3f4";

impl Site {
    /// Main A has the GlobalID [`ID`], and `v` is a version that starts from there.
    fn water() -> Self {
        let site = Self::empty();
        site.change("default", |draft| draft.define(&water())).unwrap();
        site.by(
            "ann",
            "default",
            &format!("INSERT INTO mains (tag, low, high, gid) VALUES ('A', 1, 9, '{ID}')"),
        );
        site.db.create_version("v", "default", "").unwrap();
        site
    }

    pub fn change<T>(
        &self,
        version: &str,
        change: impl FnOnce(&mut Workspace) -> Result<T>,
    ) -> Result<Outcome> {
        let mut draft = self.db.edit(version)?;
        change(&mut draft)?;
        draft.commit("Change the model")
    }

    pub fn alter(&self, version: &str, table: &str, rule: Rule) -> Result<Outcome> {
        self.change(version, |draft| draft.alter_table(table, Alteration::Constrain(rule)))
    }

    fn by(&self, author: &str, version: &str, statements: &str) {
        let session = Session::local(&self.db.acting_as(Actor::named(author)));
        Sql::new(session).at(version).execute(statements, "Edit").unwrap();
    }

    fn post_favoring(&self, favor: Option<Side>) -> Vec<ConflictKind> {
        let outcome =
            self.db.post("v", &Scope::All, MergeOptions { favor, ..MergeOptions::default() });
        outcome.unwrap().conflicts.iter().map(|conflict| conflict.kind).collect()
    }

    fn edit_codes(&self, version: &str, change: impl FnOnce(&mut Vec<Code>)) -> Result<Outcome> {
        self.change(version, |draft| {
            let mut domain = draft.schema().domain("materials")?.clone();
            change(&mut domain.codes);
            draft.save_domain(domain)
        })
    }
}

fn code(code: &str) -> Code {
    Code { code: code.to_owned(), label: None }
}

#[test]
fn definitions_come_back_as_they_went_in_and_change_nothing_when_applied_again() {
    let site = Site::water();
    assert_eq!(site.db.snapshot("default").unwrap().schema().definitions(), water());
    assert_eq!(site.change("default", |draft| draft.define(&water())).unwrap().state, None);
    site.change("default", |draft| draft.define(&Definitions::default())).unwrap();
    assert_eq!(site.db.snapshot("default").unwrap().schema().definitions(), Definitions::default());
}

#[test]
fn each_constraint_refuses_what_breaks_it() {
    let site = Site::water();
    for (change, words) in [
        ("material = 'cheese'", r#""cheese" is not in the domain materials: PVC, DI (Iron)"#),
        ("tag = 'long'", "at most 3 characters"),
        ("size = 300", "not in the domain sizes"),
        ("size = 50, kind = 2", "where kind is 2, \"50\" is not in the domain trunk sizes"),
        ("low = 10", "fails the check downhill"),
        ("shape = 'POINT (0 0)'", "a Point breaks the rule that shape is a MultiPolygon"),
        ("shape = 'POLYGON Z ((0 0 1, 1 0 1, 1 1 1, 0 0 1))'", "a Polygon Z breaks"),
        ("shape = 'POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))'", "not valid"),
        ("fall = 3", "it is computed"),
        ("editor = 'eve'", "it records who last changed the row"),
        ("gid = 'nonsense'", "is not a UUID"),
        ("high = 9223372036854775807", "key A"),
    ] {
        site.refuses(&format!("UPDATE mains SET {change}"), words);
    }
    site.run("UPDATE mains SET tag = 'äöü', size = 300, kind = 2, shape = 'POLYGON ((0 0, 1 0, 1 1, 0 0))'");
    site.refuses("UPDATE mains SET kind = 1", "not in the domain sizes");
    assert!(site.edit_codes("default", |codes| codes.retain(|it| it.code != "PVC")).is_err());
    let without_cases =
        Alteration::Unconstrain(Rule::Depends("size".into(), String::new(), Vec::new()));
    assert!(site.change("default", |draft| draft.alter_table("mains", without_cases)).is_err());
    assert!(
        site.alter("default", "mains", Rule::Check("steep".into(), "fall > 8".into())).is_err()
    );
}

#[test]
fn a_default_fills_what_a_new_row_leaves_out_and_not_a_null_that_is_given() {
    let site = Site::water();
    site.run(
        "INSERT INTO mains (tag, kind) VALUES ('B', 2);
         INSERT INTO mains (tag, material) VALUES ('C', NULL), ('D', DEFAULT);
         UPDATE mains SET material = NULL WHERE tag = 'A'; UPDATE mains SET low = 2 WHERE tag = 'A'",
    );
    site.change("default", |draft| {
        draft.insert("mains", &[("tag", "E".into()), ("kind", 2.into())])?;
        draft.insert("mains", &[("tag", "F".into()), ("kind", Value::Null)])
    })
    .unwrap();
    site.refuses(
        "INSERT INTO mains (tag, size) VALUES ('G', DEFAULT)",
        "depends on another column",
    );
    let rows = site.ask("SELECT tag, kind, material, size FROM mains");
    assert_eq!(rows, "A,1,,;B,2,PVC,300;C,1,,;D,1,PVC,;E,2,PVC,300;F,,PVC,");
}

#[test]
fn a_copy_gets_a_new_global_id_and_the_original_keeps_its_own() {
    let site = Site::water();
    site.run("INSERT INTO mains (tag, gid) SELECT copy, gid FROM mains, (VALUES ('0'), ('1'), ('B')) AS c(copy)");
    site.run("UPDATE mains SET gid = NULL, low = 0");
    site.run("UPDATE mains SET tag = 'Z' WHERE tag = 'A'");
    site.gives(&[
        ("SELECT count(DISTINCT gid) FROM mains", "4"),
        (&format!("SELECT tag FROM mains WHERE gid = '{{{}}}'", ID.to_uppercase()), "Z"),
        (
            &format!("SELECT CAST('{}' AS UUID), TRY_CAST('x' AS UUID)", ID.to_uppercase()),
            &format!("{ID},"),
        ),
    ]);
    site.refuses(&format!("UPDATE mains SET gid = '{ID}' WHERE tag = 'B'"), "must be unique");
}

#[test]
fn stamps_follow_real_edits_and_never_conflict() {
    let site = Site::water();
    site.by("bob", "v", "UPDATE mains SET low = 2");
    site.by("cai", "default", "UPDATE mains SET high = 7");
    assert_eq!(site.post_favoring(None), []);
    assert_eq!(site.ask("SELECT maker, editor, fall, twice FROM mains"), "ann,cai,5,10");
    let before = site.db.newest_state().unwrap();
    site.by("dee", "default", "UPDATE mains SET low = 2");
    assert_eq!(site.db.newest_state().unwrap(), before);
    site.by("dee", "default", "UPDATE mains SET tag = 'B'");
    site.by("eve", "default", "INSERT INTO mains SELECT * REPLACE ('C' AS tag) FROM mains");
    assert_eq!(site.ask("SELECT tag, maker, editor FROM mains"), "B,ann,dee;C,eve,eve");
    let mut draft = site.db.edit("default").unwrap();
    draft.restore(&site.db.snapshot("default@2").unwrap(), &Scope::All).unwrap();
    draft.commit("Restore").unwrap();
    assert_eq!(site.ask("SELECT * FROM mains"), site.ask(r#"SELECT * FROM "mains@default@2""#));
}

#[test]
fn a_dry_run_binds_a_write_that_generates_values() {
    let site = Site::water();
    let insert = |preview, low: i64| {
        let mut draft = site.db.previewing(preview).edit("default")?;
        draft.insert("mains", &[("tag", "B".into()), ("low", low.into())])?;
        draft.commit("Add")
    };
    let expect = insert(Preview { dry_run: true, expect: None }, 1).unwrap().seen;
    assert!(insert(Preview { dry_run: false, expect: expect.clone() }, 2).is_err());
    assert_eq!(insert(Preview { dry_run: false, expect }, 1).unwrap().state, Some(StateId(3)));
}

#[test]
fn formulas_follow_a_renamed_column_through_a_merge() {
    let site = Site::water();
    let rename = Alteration::RenameColumn("low".into(), "Löw end".into());
    site.change("default", |draft| draft.alter_table("mains", rename)).unwrap();
    site.alter("v", "mains", Rule::Check("above".into(), "'é' <> 'x' AND\n low > 0".into()))
        .unwrap();
    assert_eq!(site.post_favoring(None), []);
    site.refuses(r#"UPDATE mains SET "löw end" = 0"#, "check above: 'é' <> 'x' AND");
    site.run(r#"UPDATE mains SET "löw end" = 4"#);
    assert_eq!(site.ask("SELECT twice FROM mains"), "10");
    let drop = Alteration::DropColumn("high".into());
    assert!(site.change("default", |draft| draft.alter_table("mains", drop)).is_err());
    assert!(site.alter("default", "mains", Rule::Computed("high".into(), "twice".into())).is_err());
}

#[test]
fn codes_merge_one_by_one_and_a_dropped_one_clashes_with_its_use() {
    let site = Site::water();
    site.edit_codes("default", |codes| codes.push(code("CU"))).unwrap();
    site.edit_codes("v", |codes| codes.push(code("PE"))).unwrap();
    assert_eq!(site.post_favoring(None), []);
    let codes =
        || site.db.snapshot("default").unwrap().schema().domain("materials").unwrap().to_string();
    assert_eq!(codes(), "PVC, DI (Iron), CU, PE");
    site.edit_codes("default", |codes| codes.truncate(3)).unwrap();
    site.by("bob", "v", "UPDATE mains SET material = 'PE'");
    assert_eq!(site.post_favoring(None), [ConflictKind::Constraint]);
    assert_eq!(site.post_favoring(Some(Side::Edit)), []);
    assert_eq!(
        (codes().as_str(), site.ask("SELECT material FROM mains").as_str()),
        ("PVC, DI (Iron), CU, PE", "PE")
    );
    for (version, label) in [("default", "Plastic"), ("v", "Vinyl")] {
        site.edit_codes(version, |codes| codes[0].label = Some(label.into())).unwrap();
    }
    assert_eq!(site.post_favoring(None), [ConflictKind::Schema]);
}

#[test]
fn a_domain_that_one_side_dropped_and_the_other_uses_is_a_conflict() {
    for (favor, is_kept) in [(Side::Edit, true), (Side::Target, false)] {
        let site = Site::water();
        let free = Alteration::Unconstrain(Rule::Domain("material".into(), String::new()));
        site.change("default", |draft| {
            draft.alter_table("mains", free).and_then(|_| draft.drop_domain("materials"))
        })
        .unwrap();
        site.alter("v", "valves", Rule::Domain("tag".into(), "materials".into())).unwrap();
        assert_eq!(site.post_favoring(None), [ConflictKind::Schema]);
        assert_eq!(site.post_favoring(Some(favor)), []);
        assert_eq!(site.sql.execute("INSERT INTO valves (tag) VALUES ('x')", "").is_err(), is_kept);
    }
}

#[test]
fn a_partial_post_needs_the_code_that_its_rows_use() {
    let site = Site::water();
    site.edit_codes("v", |codes| codes.push(code("PE"))).unwrap();
    site.by("bob", "v", "UPDATE mains SET material = 'PE'");
    let post = |names: &[&str]| {
        let scope = Scope::Tables(names.iter().map(|name| (*name).to_owned()).collect());
        site.db.post("v", &scope, MergeOptions::default())
    };
    assert!(post(&["mains"]).unwrap_err().to_string().contains("not in the domain materials"));
    post(&["mains", "domain materials"]).unwrap();
    assert_eq!(site.ask("SELECT material FROM mains"), "PE");
}

#[test]
fn a_reference_to_a_unique_column_is_enforced_and_cascades() {
    let site = Site::water();
    site.refuses("INSERT INTO valves SELECT 'V', uuid()", "which would not exist");
    site.run("INSERT INTO valves SELECT 'V', gid FROM mains");
    site.refuses("UPDATE mains SET gid = uuid()", "which would not exist");
    site.run("UPDATE mains SET tag = 'B'");
    assert_eq!(site.ask("SELECT m.tag FROM valves JOIN mains m ON gid = main"), "B");
    site.run("DELETE FROM mains");
    assert_eq!(site.ask("SELECT count(*) FROM valves"), "0");
    let mut draft = site.db.edit("default").unwrap();
    let rows = Scope::Rows("mains".into(), vec![vec!["B".into()]]);
    draft.restore(&site.db.snapshot("default@4").unwrap(), &rows).unwrap();
    draft.commit("Restore").unwrap();
    assert_eq!(site.ask("SELECT tag FROM valves"), "V");
}

#[test]
fn keeping_a_new_child_brings_back_the_row_whose_global_id_it_has() {
    for (favor, left) in [(Side::Edit, "1,1"), (Side::Target, "0,0")] {
        let site = Site::water();
        site.by("bob", "v", "INSERT INTO valves SELECT 'V', gid FROM mains");
        site.run("DELETE FROM mains");
        assert_eq!(site.post_favoring(None), [ConflictKind::Constraint]);
        assert_eq!(site.post_favoring(Some(favor)), []);
        assert_eq!(
            site.ask("SELECT (SELECT count(*) FROM mains), (SELECT count(*) FROM valves)"),
            left
        );
    }
}

#[test]
fn columns_that_one_side_adds_are_filled_in_the_rows_of_the_other() {
    for (adder, other) in [("default", "v"), ("v", "default")] {
        let site = Site::new();
        site.db.create_version("v", "default", "").unwrap();
        site.change(adder, |draft| {
            let mut model = draft.schema().definitions();
            let more = json!([
                { "name": "gid", "type": "uuid", "default": "uuid()", "not_null": true },
                { "name": "status", "type": "text", "default": "'up'", "not_null": true },
                { "name": "x", "type": "number", "computed": "ST_X(geom)" },
            ]);
            model.tables[0].columns.extend(serde_json::from_value::<Vec<_>>(more).unwrap());
            draft.define(&model)
        })
        .unwrap();
        let ids = ask(&site.sql.clone().at(adder), "SELECT gid FROM poles");
        site.by(
            "bob",
            other,
            "INSERT INTO poles (tag, geom) VALUES ('R', 'POINT (7 0)');
             UPDATE poles SET geom = 'POINT (3 3)' WHERE tag = 'P1'",
        );
        assert_eq!(site.post_favoring(None), []);
        site.gives(&[
            ("SELECT tag, status, x FROM poles", "P1,up,3;P2,up,10;P3,up,10;Q1,up,;R,up,7"),
            ("SELECT count(DISTINCT gid) FROM poles", "5"),
            ("SELECT gid FROM poles WHERE tag < 'R'", &ids),
        ]);
    }
}

#[test]
fn a_changed_key_keeps_rows_and_references() {
    let site = Site::water();
    site.run("INSERT INTO valves SELECT 'V', gid FROM mains; INSERT INTO mains (tag) VALUES ('B')");
    let rekey = |column: &str| {
        let key = Alteration::SetKey(vec![column.to_owned()], KeyKind::Natural);
        site.change("default", |draft| draft.alter_table("mains", key))
    };
    let all = || site.ask("SELECT * FROM mains ORDER BY tag");
    let before = all();
    assert!(rekey("low").is_err() && rekey("maker").is_err());
    for column in ["gid", "tag", "gid"] {
        rekey(column).unwrap();
        assert_eq!(all(), before);
        site.refuses("INSERT INTO valves SELECT 'W', uuid()", "which would not exist");
    }
    site.run("INSERT INTO mains (tag) VALUES ('C'), ('D'); DELETE FROM mains WHERE tag = 'A'");
    site.gives(&[("SELECT count(gid) FROM mains", "3"), ("SELECT count(*) FROM valves", "0")]);
}

#[test]
fn edits_merge_across_a_change_of_key() {
    for (changer, editor, key) in [
        ("default", "v", "set"),
        ("v", "default", "set"),
        ("default", "v", "gid"),
        ("v", "default", "gid"),
    ] {
        let site = Site::new();
        site.run("DELETE FROM poles WHERE tag = 'P3'");
        site.db.create_version("v", "default", "").unwrap();
        site.by("ann", changer, "UPDATE poles SET height = 1 WHERE tag = 'P1'");
        site.change(changer, |draft| {
            let mut model = draft.schema().definitions();
            let gid = json!({ "name": "gid", "type": "uuid", "default": "uuid()" });
            model.tables[0].columns.push(serde_json::from_value(gid).unwrap());
            model.tables[0].key = vec![key.to_owned()];
            draft.define(&model)
        })
        .unwrap();
        let edits = r#"UPDATE poles SET owner = 'new' WHERE tag = 'P1'; DELETE FROM poles WHERE tag = 'P2';
            INSERT INTO poles (tag, "set") VALUES ('R', '2020-01-01')"#;
        site.by("bob", editor, edits);
        assert_eq!(
            site.db.reconcile("v", MergeOptions::default()).unwrap().conflicts.len(),
            0,
            "{changer} {key}"
        );
        assert_eq!(site.post_favoring(None), []);
        assert_eq!(
            site.ask("SELECT tag, height, owner FROM poles ORDER BY tag"),
            "P1,1,new;Q1,7,;R,,"
        );
        assert_eq!(site.db.snapshot("default").unwrap().schema().tables[0].key_names(), [key]);
    }
}

#[test]
fn rows_that_do_not_fit_a_new_key_are_a_conflict() {
    let site = Site::water();
    let key = Alteration::SetKey(vec!["low".into()], KeyKind::Natural);
    site.change("default", |draft| draft.alter_table("mains", key)).unwrap();
    site.by("bob", "v", "INSERT INTO mains (tag, low) VALUES ('B', 1)");
    assert!(site.post_favoring(None).contains(&ConflictKind::Schema));
}

#[test]
fn a_default_may_read_the_clock() {
    let site = Site::water();
    site.alter("default", "mains", Rule::Default("edited".into(), "now()".into())).unwrap();
    site.run("INSERT INTO mains (tag) VALUES ('B')");
    let since = "SELECT tag FROM mains WHERE edited > (SELECT edited FROM mains WHERE tag = 'A') AND edited <= now()";
    assert_eq!(site.ask(since), "B");
    assert!(
        site.alter("default", "mains", Rule::Computed("edited".into(), "now()".into())).is_err()
    );
    assert_eq!(site.db.snapshot("default").unwrap().log(Some("domain sizes"), 9).unwrap().len(), 1);
}

#[test]
fn a_restored_row_has_its_old_stamps_and_the_defaults_of_newer_columns() {
    let site = Site::water();
    site.run("DELETE FROM mains");
    site.change("default", |draft| {
        let mut model = draft.schema().definitions();
        let state = json!({ "name": "state", "type": "text", "default": "'up'", "not_null": true });
        model.tables[0].columns.push(serde_json::from_value(state).unwrap());
        draft.define(&model)
    })
    .unwrap();
    let mut draft = site.db.edit("default").unwrap();
    let row = Scope::Rows("mains".into(), vec![vec!["A".into()]]);
    draft.restore(&site.db.snapshot("default@2").unwrap(), &row).unwrap();
    draft.commit("Restore").unwrap();
    assert_eq!(site.ask("SELECT maker, editor, gid, state FROM mains"), format!("ann,ann,{ID},up"));
}

#[test]
fn a_renamed_tracking_column_stamps_the_rows_of_the_same_state() {
    let site = Site::water();
    let mut draft = site.db.acting_as(Actor::named("bob")).edit("default").unwrap();
    draft.alter_table("mains", Alteration::RenameColumn("editor".into(), "by".into())).unwrap();
    draft.update("mains", &["A".into()], &[("low", 2.into())]).unwrap();
    draft.commit("Rename and edit").unwrap();
    assert_eq!(site.ask("SELECT maker, \"by\" FROM mains"), "ann,bob");
}

#[test]
fn a_default_has_to_be_a_value_that_its_column_may_hold() {
    let site = Site::water();
    let default = |column: &str, sql: &str| Rule::Default(column.into(), sql.into());
    let case = |domain: Option<&str>, default: &str| {
        let domain = domain.map(str::to_owned);
        let case = Case { when: "2".into(), domain, default: Some(default.into()) };
        Rule::Depends("size".into(), "kind".into(), vec![case])
    };
    site.by("ann", "default", "DELETE FROM mains");
    for (rule, words) in [
        (default("material", "'cheese'"), "\"cheese\" breaks the rule that material is in domain"),
        (default("size", "5"), "is in domain sizes"),
        (case(Some("trunk sizes"), "50"), "is in domain trunk sizes"),
        (case(None, "300"), "is in domain sizes"),
        (Rule::Length("material".into(), 2), "its default \"PVC\""),
        (Rule::Range("kind".into(), Some("2".into()), None), "its default \"1\""),
        (Rule::ValidValues("kind".into(), vec!["2".into()]), "its default \"1\""),
    ] {
        let error = site.alter("default", "mains", rule).unwrap_err();
        assert!(error.message().contains(words), "{error}");
    }
    let error = site.edit_codes("default", |codes| drop(codes.remove(0))).unwrap_err();
    assert!(error.message().starts_with("its default \"PVC\""), "{error}");

    site.edit_codes("v", |codes| codes.push(code("CU"))).unwrap();
    site.alter("v", "mains", default("material", "'CU'")).unwrap();
    let only = Scope::Tables(vec!["mains".into()]);
    let error = site.db.post("v", &only, MergeOptions::default()).unwrap_err();
    assert!(error.message().starts_with("the selection needs other changes"), "{error}");
}

#[test]
fn a_default_whose_code_the_other_side_dropped_is_a_conflict() {
    for (kept, default, codes) in [
        (Side::Edit, "'DI'", "PVC, DI (Iron), CU"),
        (Side::Target, "'PVC'", "PVC, CU"),
        (Side::Ancestor, "'PVC'", "PVC, DI (Iron), CU"),
    ] {
        let site = Site::water();
        site.alter("v", "mains", Rule::Default("material".into(), "'DI'".into())).unwrap();
        site.edit_codes("default", |codes| codes[1] = code("CU")).unwrap();
        assert_eq!(site.post_favoring(None), [ConflictKind::Schema]);
        assert_eq!(site.post_favoring(Some(kept)), []);
        let model = site.db.snapshot("default").unwrap().schema().definitions();
        assert_eq!(model.tables[0].columns[2].default.as_deref(), Some(default));
        assert_eq!(model.domain("materials").unwrap().to_string(), codes);
    }
}

#[test]
fn a_row_that_comes_back_with_its_global_id_under_another_key_is_the_same_row() {
    let site = Site::water();
    site.define("notes", ["no", "main"].map(|it| Field::new(it, Type::Text)).into(), &["no"]);
    let reference = Rule::References(vec!["main".into()], "mains".into(), OnDelete::Cascade);
    site.alter("default", "notes", reference).unwrap();
    site.run("INSERT INTO notes VALUES ('1', 'A')");
    let again = format!("DELETE FROM mains; INSERT INTO mains (tag, gid) VALUES ('B', '{ID}')");
    site.by("bob", "default", &again);
    assert_eq!(site.ask("SELECT main, maker, editor FROM notes, mains"), "B,ann,bob");

    // A new row under the key that another has left is a row of its own.
    site.by("cy", "default", "UPDATE mains SET tag = 'C'; INSERT INTO mains (tag) VALUES ('B')");
    let rows = format!("SELECT tag, maker, gid = '{ID}' FROM mains ORDER BY 1");
    assert_eq!(site.ask(&rows), "B,cy,false;C,ann,true");
}
