//! Rules in the schema, and what they let through.

use geostrata_access::{Grant, Role, RowLimit};
use geostrata_core::{
    Alteration, ConflictKind, Draft, MergeOptions, NewTable, Outcome, Preview, SavedView, Scope,
    Side, Violation,
};
use geostrata_model::{ErrorKind, Field, KeyKind, Result, RuleDefinition, RuleKind, Type};

use crate::access::account;
use crate::site::{Site, refusal, shape};

pub fn square(x: f64, y: f64, size: f64) -> String {
    let (east, north) = (x + size, y + size);
    format!("'POLYGON(({x} {y}, {east} {y}, {east} {north}, {x} {north}, {x} {y}))'")
}

impl Site {
    pub fn draft_in(
        &self,
        version: &str,
        edit: impl FnOnce(&mut Draft) -> Result<()>,
    ) -> Result<Outcome> {
        let mut draft = self.db.edit(version)?;
        edit(&mut draft)?;
        draft.commit("Change")
    }

    pub fn add_rule(&self, version: &str, rule: RuleDefinition) {
        self.draft_in(version, |draft| draft.save_rule(rule)).unwrap();
    }

    pub fn edit_in(&self, version: &str, statements: &str) {
        let done = self.sql.clone().at(version).execute(statements, "Edit");
        done.unwrap_or_else(|error| panic!("{statements}: {error}"));
    }

    fn branch(&self, names: &[&str]) {
        for name in names {
            self.db.create_version(name, "default", "").unwrap();
        }
    }

    fn post_of(&self, version: &str, scope: &Scope) -> Result<Outcome> {
        self.db.post(version, scope, MergeOptions::default())
    }

    fn post_whole(&self, version: &str) -> Result<Outcome> {
        self.post_of(version, &Scope::All)
    }

    pub fn would_add(&self, version: &str) -> Vec<Violation> {
        let db = self.db.previewing(Preview { dry_run: true, expect: None });
        db.post(version, &Scope::All, MergeOptions::default()).unwrap().violations
    }

    /// The rows of each violation, with a star if it has been accepted.
    fn violators(&self, at: &str) -> String {
        let each = self.db.snapshot(at).unwrap().validate(None).unwrap().into_iter().map(|it| {
            let rows = Vec::from_iter(it.rows.iter().map(ToString::to_string)).join("+");
            rows + if it.exception.is_some() { "*" } else { "" }
        });
        Vec::from_iter(each).join(";")
    }

    fn rules_at(&self, at: &str) -> String {
        let schema = self.db.snapshot(at).unwrap().schema().clone();
        Vec::from_iter(schema.rules.iter().map(|it| format!("{}: {it}", it.name))).join(";")
    }

    fn alter_in(&self, version: &str, table: &str, alteration: Alteration) -> Result<Outcome> {
        self.draft_in(version, |draft| draft.alter_table(table, alteration).map(drop))
    }

    pub fn accept_all(&self, version: &str, rule: &str) {
        let found = self.db.snapshot(version).unwrap().validate(Some(rule)).unwrap();
        let ids = Vec::from_iter(found.into_iter().map(|it| it.id));
        self.draft_in(version, |draft| draft.accept_violations(rule, &ids, "Surveyed")).unwrap();
    }
}

fn lot(id: i64, owner: &str, x: f64) -> String {
    format!("INSERT INTO lots VALUES ({id}, '{owner}', {})", square(x, 0.0, 10.0))
}

/// Lots 1 and 2 share an edge, under the rule `apart`.
fn lots() -> Site {
    let site = Site::empty();
    let fields = vec![
        Field::new("id", Type::Int64),
        Field::new("owner", Type::Text),
        shape("geom", "EPSG:28992"),
    ];
    site.define("lots", fields, &["id"]);
    site.run(&[lot(1, "city", 0.0), lot(2, "farm", 10.0)].join(";"));
    site.add_rule("default", RuleDefinition::topology("apart", RuleKind::NoOverlap, &["LOTS"]));
    site
}

#[test]
fn two_valid_versions_cannot_be_posted_into_an_overlap() {
    let site = lots();
    site.branch(&["a", "b"]);
    site.edit_in("a", &lot(3, "x", 30.0));
    site.edit_in("b", &[lot(4, "y", 35.0), lot(5, "y", 60.0)].join(";"));
    site.post_whole("a").unwrap();
    assert_eq!(site.violators("b"), "");
    let newest = site.db.newest_state().unwrap();
    let error = site.post_whole("b").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Constraint);
    assert!(error.message().contains("lots 3 and lots 4: they overlap, near 37.5 5"), "{error}");
    let only = |id: i64| Scope::Rows("lots".into(), vec![vec![id.into()]]);
    assert_eq!(site.post_of("b", &only(4)).unwrap_err().kind(), ErrorKind::Constraint);
    assert_eq!(site.db.newest_state().unwrap(), newest);
    let review = site.db.review(&site.db.version("b").unwrap(), MergeOptions::default()).unwrap();
    assert_eq!(review.violations, site.would_add("b"));
    assert_eq!(review.violations.len(), 1);

    // The rest can be posted, and the version itself may hold the overlap.
    site.post_of("b", &only(5)).unwrap();
    assert_eq!(
        (site.violators("b"), site.violators("default")),
        ("lots 3+lots 4".into(), "".into())
    );
}

#[test]
fn every_parent_is_guarded_and_so_is_an_undo_in_default() {
    let site = lots();
    site.branch(&["a"]);
    site.db.create_version("below", "a", "").unwrap();
    site.edit_in("below", &lot(3, "x", 5.0));
    assert_eq!(site.post_whole("below").unwrap_err().others().len(), 1);

    site.refuses(&lot(3, "x", 15.0), "would break the rule apart");
    let before = site.db.snapshot("default").unwrap();
    site.run("DELETE FROM lots WHERE id = 2");
    let deletion = site.db.newest_state().unwrap();
    site.run(&lot(3, "x", 15.0));
    let revert =
        site.draft_in("default", |it| it.revert(deletion, MergeOptions::default()).map(drop));
    let scope = Scope::Rows("lots".into(), vec![vec![2.into()]]);
    for done in [revert, site.draft_in("default", |it| it.restore(&before, &scope))] {
        assert!(done.unwrap_err().message().contains("lots 2 and lots 3"));
    }
}

#[test]
fn old_violations_stop_nobody() {
    let site = lots();
    site.draft_in("default", |draft| draft.drop_rule("apart")).unwrap();
    site.run(&lot(3, "farm", 15.0));
    site.branch(&["a"]);
    site.add_rule("a", RuleDefinition::topology("apart", RuleKind::NoOverlap, &["lots"]));
    site.add_rule(
        "a",
        RuleDefinition::query("no farms", "SELECT * FROM lots WHERE owner LIKE 'farm%'"),
    );
    let shared = "SELECT left(owner, 4) AS who, count(*) FROM lots GROUP BY 1 HAVING count(*) > 1";
    site.add_rule("a", RuleDefinition::query("one each", shared));
    site.edit_in("a", "UPDATE lots SET owner = 'farmer' WHERE id = 3");
    site.post_whole("a").unwrap();
    assert_eq!(site.violators("default"), "lots 2+lots 3;lots 2;lots 3;");

    site.run(&format!(
        "UPDATE lots SET owner = 'farms', geom = {} WHERE id = 3",
        square(16.0, 0.0, 10.0)
    ));
    site.alter_in("default", "lots", Alteration::SetKey(vec!["owner".into()], KeyKind::Natural))
        .unwrap();
    // Putting one right gives no licence for another.
    site.refuses(
        "DELETE FROM lots WHERE id = 2; UPDATE lots SET owner = 'farmland' WHERE id = 1",
        "no farms",
    );
}

#[test]
fn a_new_key_is_no_new_overlap_and_a_copy_is() {
    let site = lots();
    site.branch(&["a"]);
    site.edit_in("a", &lot(3, "x", 15.0));
    site.accept_all("a", "apart");
    site.post_whole("a").unwrap();
    site.run("UPDATE lots SET id = 7 WHERE id = 3");
    assert_eq!(site.violators("default"), "lots 2+lots 7");
    site.refuses(&lot(8, "x", 15.0), "lots 2 and lots 8");
}

#[test]
fn an_exception_does_not_pass_to_the_row_that_takes_its_key() {
    let swap = "UPDATE lots SET id = 4 - id WHERE id IN (1, 3)";
    for swaps_in in ["default", "whole", "part"] {
        let site = lots();
        site.branch(&["a"]);
        site.edit_in("a", &lot(3, "x", 15.0));
        site.accept_all("a", "apart");
        site.post_whole("a").unwrap();
        site.branch(&["whole", "part"]);
        site.edit_in(swaps_in, swap);
        match swaps_in {
            "whole" => drop(site.post_whole("whole").unwrap()),
            "part" => drop(site.post_of("part", &Scope::Tables(vec!["lots".into()])).unwrap()),
            _ => {}
        }
        let exceptions = || {
            let head = site.db.snapshot("default").unwrap();
            head.schema().rule("apart").unwrap().exceptions.len()
        };
        assert_eq!(exceptions(), 0, "{swaps_in}");
        let swapped = site.db.snapshot("default").unwrap().id();
        site.draft_in("default", |it| it.revert(swapped, Default::default()).map(drop)).unwrap();
        assert_eq!(exceptions(), 1, "{swaps_in}");
    }
}

#[test]
fn exceptions_are_versioned_and_merge_one_by_one() {
    let site = lots();
    site.branch(&["a", "b"]);
    for (version, id, x) in [("a", 3, -5.0), ("b", 4, 15.0)] {
        site.edit_in(version, &lot(id, "x", x));
        site.post_whole(version).unwrap_err();
        site.accept_all(version, "apart");
    }
    // The exception has to be posted along with the row.
    site.post_of("a", &Scope::Tables(vec!["lots".into()])).unwrap_err();
    site.post_of("a", &Scope::Tables(vec!["lots".into(), "rule apart".into()])).unwrap();
    let before = site.db.snapshot("default").unwrap();
    site.post_whole("b").unwrap();
    assert_eq!(site.violators("default"), "lots 1+lots 3*;lots 2+lots 4*");
    let diff = before.diff(&site.db.snapshot("default").unwrap()).unwrap();
    assert_eq!(
        diff.views[0].schema_changes()[0].to_string(),
        "changed: exception for lots 2 and lots 4 accepted: \"Surveyed\""
    );
    site.draft_in("default", |it| it.restore(&before, &Scope::Tables(vec!["rule apart".into()])))
        .unwrap();
    assert_eq!(site.violators("default"), "lots 1+lots 3*;lots 2+lots 4");
    let unknown =
        site.draft_in("default", |it| it.accept_violations("apart", &["f00".into()], "Why"));
    assert_eq!(unknown.unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn an_exception_follows_its_row_to_another_surrogate_key() {
    let site = Site::empty();
    let table = NewTable::surrogate(
        "lots",
        vec![Field::new("owner", Type::Text), shape("geom", "EPSG:28992")],
        None,
    );
    site.draft_in("default", |draft| draft.create_table(table).map(drop)).unwrap();
    site.run(&lot(1, "city", 0.0));
    site.add_rule("default", RuleDefinition::topology("apart", RuleKind::NoOverlap, &["lots"]));
    site.branch(&["a"]);
    site.run(&lot(2, "far", 50.0));
    site.edit_in("a", &lot(2, "near", 5.0));
    site.accept_all("a", "apart");
    assert_eq!(site.post_whole("a").unwrap().renumbered.len(), 1);
    assert_eq!(site.violators("default"), "lots 1+lots 3*");
}

#[test]
fn rules_follow_a_table_that_is_renamed_on_either_side() {
    let site = lots();
    site.branch(&["a", "b"]);
    let query =
        "WITH lots AS (SELECT Lots.id, owner FROM Lots)\nSELECT l.id FROM lots l WHERE owner = 'é'";
    site.add_rule("a", RuleDefinition::query("q", query));
    site.alter_in("b", "lots", Alteration::Rename("my \"plots\"".into())).unwrap();
    site.post_of("b", &Scope::Tables(vec!["my \"plots\"".into()])).unwrap();
    site.post_whole("a").unwrap();
    assert_eq!(
        site.rules_at("default"),
        "apart: no overlaps in my \"plots\", with tolerance 0.001;q: no rows from WITH lots AS \
         (SELECT Lots.id, owner FROM \"my \"\"plots\"\"\" AS Lots) SELECT l.id FROM lots l WHERE owner = 'é'"
    );
    site.alter_in("default", "my \"plots\"", Alteration::Rename("plots".into())).unwrap();
    site.refuses("UPDATE plots SET owner = 'é' WHERE id = 1", "rule q: plots 1");
    site.refuses(&lot(3, "x", 5.0).replace("lots", "plots"), "rule apart");
}

#[test]
fn what_a_rule_needs_cannot_be_dropped() {
    let site = lots();
    site.branch(&["a"]);
    site.add_rule("a", RuleDefinition::query("q", "SELECT id FROM lots WHERE owner = ''"));
    site.alter_in("a", "lots", Alteration::AddColumn(shape("label", "EPSG:28992"))).unwrap();
    let drop_column = |name: &str| Alteration::DropColumn(name.into());
    for (done, rule) in [
        (site.draft_in("a", |draft| draft.drop_table("lots")), "apart"),
        (site.alter_in("a", "lots", drop_column("geom")), "apart"),
        (site.alter_in("a", "lots", drop_column("owner")), "q"),
        (
            site.alter_in("a", "lots", Alteration::RenameColumn("owner".into(), "holder".into())),
            "q",
        ),
    ] {
        let error = done.unwrap_err();
        assert!(error.message().starts_with(&format!("the rule {rule} would lack")), "{error}");
    }
}

#[test]
fn a_merge_that_takes_away_what_a_rule_needs_is_a_conflict() {
    let drop_column = |name: &str| Alteration::DropColumn(name.into());
    let rename = |old: &str, new: &str| Alteration::RenameColumn(old.into(), new.into());
    type Take<'a> = &'a dyn Fn(&mut Draft) -> Result<()>;
    let view = SavedView { name: "held".into(), query: "SELECT id, owner FROM lots".into() };
    let takes: [Take<'_>; 4] = [
        &|draft| draft.alter_table("notes", drop_column("text")).map(drop),
        &|draft| draft.alter_table("notes", rename("text", "body")).map(drop),
        &|draft| draft.drop_table("notes"),
        &|draft| draft.drop_view("held"),
    ];
    let query = "SELECT notes.id FROM notes JOIN held ON text = owner WHERE text = 'nobody'";
    for (case, take) in takes.into_iter().enumerate() {
        for (maker, taker) in [(Side::Edit, Side::Target), (Side::Target, Side::Edit)] {
            for kept in [maker, taker, Side::Ancestor] {
                let site = lots();
                let fields = ["id", "text", "spare"].map(|name| Field::new(name, Type::Text));
                site.define("notes", fields.into(), &["id"]);
                site.run("INSERT INTO notes VALUES ('1', 'city', 'x')");
                site.draft_in("default", |draft| draft.save_view(view.clone())).unwrap();
                site.branch(&["a"]);
                let version = |side| if side == Side::Edit { "a" } else { "default" };
                site.add_rule(version(maker), RuleDefinition::query("q", query));
                // The taker's other changes stand, whatever is decided.
                site.edit_in(version(taker), "UPDATE lots SET owner = 'mill' WHERE id = 2");
                site.alter_in(version(taker), "lots", rename("geom", "shape")).unwrap();
                site.draft_in(version(taker), take).unwrap();

                let at = format!("case {case}, made by the {maker}, keeping the {kept}");
                let conflicts = site.post_whole("a").unwrap().conflicts;
                let [conflict] = &conflicts[..] else { panic!("{at}: {conflicts:?}") };
                assert_eq!(
                    (conflict.kind, &*conflict.table.name),
                    (ConflictKind::Schema, "rule q")
                );
                let options = MergeOptions { favor: Some(kept), ..MergeOptions::default() };
                assert!(site.db.reconcile("a", options).unwrap().conflicts.is_empty(), "{at}");
                site.post_whole("a").unwrap_or_else(|error| panic!("{at}: {error}"));
                assert_eq!(site.rules_at("default").contains("q:"), kept == maker, "{at}");
                let notes = site.sql.query("SELECT text FROM notes JOIN held ON text = owner");
                let notes = notes.and_then(|answer| answer.values()).ok();
                assert_eq!(notes, (kept != taker).then(|| vec![vec!["city".into()]]), "{at}");
                assert_eq!(site.ask("SELECT owner FROM lots WHERE ST_XMin(shape) > 5"), "mill");
            }
        }
    }
}

#[test]
fn a_violation_that_grows_is_added_also_if_it_was_accepted() {
    let site = lots();
    let shift = |x| format!("UPDATE lots SET geom = {} WHERE id = 3", square(x, 0.0, 10.0));
    site.branch(&["a"]);
    site.edit_in("a", &lot(3, "x", 18.0));
    site.accept_all("a", "apart");
    site.post_whole("a").unwrap();
    site.refuses(&shift(17.0), "lots 2 and lots 3: they overlap, worse than before");
    site.run(&shift(17.9995));
    site.run(&shift(19.0));
    site.run(&shift(18.0));
    assert_eq!(site.violators("default"), "lots 2+lots 3*");

    site.db.reconcile("a", MergeOptions::default()).unwrap();
    site.edit_in("a", &shift(17.0));
    assert_eq!(site.violators("a"), "lots 2+lots 3");
    site.accept_all("a", "apart");
    site.post_whole("a").unwrap();
}

#[test]
fn an_exception_goes_with_its_row_whoever_deletes_that() {
    for scope in [Scope::All, Scope::Rows("lots".into(), vec![vec![3.into()]])] {
        let site = lots();
        site.branch(&["a"]);
        site.edit_in("a", &[lot(3, "city", 15.0), lot(4, "city", -5.0)].join(";"));
        site.accept_all("a", "apart");
        site.post_whole("a").unwrap();
        site.edit_in("a", "DELETE FROM lots WHERE id = 3");
        site.post_of("a", &scope).unwrap();
        site.refuses(&lot(3, "x", 15.0), "lots 2 and lots 3");

        let mut grant = Grant::new("lots");
        grant.rows = vec![RowLimit::new("owner", vec!["city".into()])];
        let crew = account(&site, Role::Editor, Some(vec![grant]));
        crew.execute("DELETE FROM lots WHERE id = 4", "").unwrap();
        let deletion = site.db.newest_state().unwrap();
        site.refuses(&lot(4, "x", -5.0), "lots 1 and lots 4");
        site.draft_in("default", |it| it.revert(deletion, MergeOptions::default()).map(drop))
            .unwrap();
        assert_eq!(site.violators("default"), "lots 1+lots 4*");
    }
}

#[test]
fn a_subquery_does_not_pass_on_to_a_column_of_the_same_name() {
    let site = lots();
    site.define(
        "people",
        vec![Field::new("no", Type::Int64), Field::new("owner", Type::Text)],
        &["no"],
    );
    let query =
        "SELECT id FROM lots WHERE NOT EXISTS (SELECT 1 FROM people WHERE no = id AND owner > '')";
    site.add_rule("default", RuleDefinition::query("q", query));
    let error =
        site.alter_in("default", "people", Alteration::DropColumn("owner".into())).unwrap_err();
    assert!(error.message().contains("would take lots.owner for another column"), "{error}");
    site.alter_in("default", "lots", Alteration::Rename("plots".into())).unwrap();
    site.alter_in("default", "plots", Alteration::DropColumn("owner".into())).unwrap();
}

#[test]
fn different_changes_to_a_rule_conflict() {
    let site = lots();
    site.branch(&["a"]);
    let within = |tolerance| RuleDefinition {
        tolerance: Some(tolerance),
        ..RuleDefinition::topology("apart", RuleKind::NoOverlap, &["lots"])
    };
    site.add_rule("a", within(0.5));
    site.add_rule("default", within(0.1));
    assert_eq!(site.post_whole("a").unwrap().conflicts[0].table.name, "rule apart");
    let options = MergeOptions { favor: Some(Side::Edit), ..MergeOptions::default() };
    site.db.post("a", &Scope::All, options).unwrap();
    site.run(&lot(3, "x", 19.6));
    site.refuses(&lot(4, "x", -9.4), "they overlap");
}

#[test]
fn a_rule_that_cannot_be_checked_is_refused() {
    let site = lots();
    site.define("notes", vec![Field::new("id", Type::Int64)], &["id"]);
    site.define("wells", vec![Field::new("id", Type::Int64), shape("geom", "EPSG:4326")], &["id"]);
    let query = |sql| RuleDefinition::query("r", sql);
    let topology = |kind, tables: &[&str]| RuleDefinition::topology("r", kind, tables);
    for (rule, words) in [
        (query("DELETE FROM lots"), "a rule has to be one query"),
        (query("SELECT 1"), "reads no table"),
        (query("SELECT id FROM lots WHERE random() < 0.5"), "the same answer"),
        (query("SELECT id FROM \"lots@default@2\""), "only tables and views"),
        (query("SELECT * FROM history('lots')"), "only tables and views"),
        (query("SELECT * FROM lots, strata.tables"), "only tables and views"),
        (query("SELECT id FROM lots WHERE CAST(owner AS INT) > 0"), "city"),
        (topology(RuleKind::NoGaps, &["notes"]), "no geometry"),
        (topology(RuleKind::CoveredBy, &["lots"]), "two tables"),
        (topology(RuleKind::CoveredBy, &["wells", "lots"]), "EPSG:4326"),
        (
            RuleDefinition { tolerance: Some(f64::NAN), ..topology(RuleKind::NoGaps, &["lots"]) },
            "tolerance",
        ),
    ] {
        let error = site.draft_in("default", |draft| draft.save_rule(rule)).unwrap_err();
        assert!(error.message().contains(words), "{words}: {error}");
    }
}

#[test]
fn a_limited_account_is_bound_by_rows_that_it_is_not_told_of() {
    let site = lots();
    site.define("zones", vec![Field::new("id", Type::Int64), shape("geom", "EPSG:28992")], &["id"]);
    site.run(&format!("INSERT INTO zones VALUES (1, {})", square(-100.0, -100.0, 200.0)));
    site.add_rule(
        "default",
        RuleDefinition::topology("zoned", RuleKind::CoveredBy, &["lots", "zones"]),
    );
    let mut grant = Grant::new("lots");
    grant.rows = vec![RowLimit::new("owner", vec!["city".into()])];
    let sql = account(&site, Role::Editor, Some(vec![grant]));
    let told = |x| {
        let error = refusal(&sql, &lot(3, "city", x));
        assert!(error.others().is_empty());
        error.message().to_owned()
    };
    assert_eq!(told(15.0), "it would break the rule apart: it involves rows that are not yours");
    assert_eq!(told(95.0), "it would break a rule: it involves rows that are not yours");
    assert!(told(-5.0).contains("lots 1 and lots 3: they overlap, near 2.5 5"));
    sql.execute(&lot(3, "city", 20.0), "").unwrap();
}
