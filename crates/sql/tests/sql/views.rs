//! Saved views: what they show, and how they move between versions.

use geostrata_access::{Grant, Role, RowLimit};
use geostrata_core::{
    ConflictFilter, ConflictKind, Database, Filter, MergeOptions, NewTable, Scope, Side, Unposted,
};
use geostrata_model::{ErrorKind, Field, StateId, Type};

use crate::access::account;
use crate::site::{Site, ask, refusal, text};

const TALL: &str = "CREATE VIEW Tall AS SELECT tag, height AS Metres FROM poles WHERE height > 8 ORDER BY height DESC";

impl Site {
    fn run_in(&self, version: &str, statements: &str) {
        self.sql.clone().at(version).execute(statements, "").unwrap();
    }

    fn views(&self, at: &str) -> String {
        ask(&self.sql.clone().at(at), "SHOW VIEWS")
    }

    fn post(&self, scope: Scope) -> geostrata_model::Result<geostrata_core::Outcome> {
        self.db.post("work", &scope, MergeOptions::default())
    }

    /// Has the version `work`, from a state with the view `v`.
    fn branched() -> Self {
        let site = Self::new();
        site.run("CREATE VIEW v AS SELECT 0");
        site.db.create_version("work", "default", "").unwrap();
        site
    }
}

fn only(name: &str) -> Scope {
    Scope::Tables(vec![name.to_owned()])
}

#[test]
fn a_view_is_read_like_a_table_at_any_state() {
    let site = Site::new();
    site.run(TALL);
    site.run("UPDATE poles SET height = 20 WHERE tag = 'Q1'");
    site.run("CREATE VIEW top AS SELECT max(metres) AS m FROM tall");
    site.gives(&[
        ("SELECT * FROM tall", "Q1,20;P2,11.5;P1,9"),
        ("SELECT tag FROM tall WHERE metres < 15 LIMIT 1", "P2"),
        (r#"SELECT * FROM "tall@default@3""#, "P2,11.5;P1,9"),
        (
            r#"SELECT (SELECT count(*) FROM tall t), (SELECT count(*) FROM "tall@default@3" t)"#,
            "3,2",
        ),
        ("SELECT tag FROM poles WHERE tag NOT IN (SELECT tag FROM tall)", "P3"),
        ("WITH poles AS (SELECT 1) SELECT * FROM top", "20"),
        ("SELECT name FROM strata.tables", "Poles"),
    ]);
    let answer = site.sql.query("SELECT * FROM tall").unwrap();
    assert_eq!(Vec::from_iter(answer.fields().iter().map(|it| &it.name)), ["Tag", "Metres"]);
    assert!(site.ask("EXPLAIN SELECT * FROM tall WHERE tag = 'P1'").contains("by values"));
    assert_eq!(refusal(&site.sql, r#"SELECT * FROM "tall@default@2""#).kind(), ErrorKind::NotFound);
    assert_eq!(site.run(&TALL.replace("CREATE", "CREATE OR REPLACE")).state(), None);
}

#[test]
fn the_query_is_kept_as_it_was_written() {
    let site = Site::new();
    let query = "SELECT 'é;' AS \"Ä\", -- why\n\ttag\r\n  FROM Poles";
    site.run(&format!("SELECT 'ü';\n  /* é */ CREATE VIEW \"My view\" AS {query} ; SELECT 1"));
    assert_eq!(site.views("default"), format!("My view,{query}"));
}

#[test]
fn what_is_no_view_is_refused() {
    let site = Site::new();
    site.run("CREATE VIEW a AS SELECT 1 AS x; CREATE VIEW b AS SELECT x FROM a");
    site.refuses("CREATE VIEW A AS SELECT 2", "already");
    site.refuses("CREATE OR REPLACE VIEW poles AS SELECT 2", "already");
    site.refuses("CREATE VIEW c AS SELECT nothing FROM poles", "no column");
    site.refuses("CREATE OR REPLACE VIEW a AS SELECT x FROM b", "reads itself");
    site.refuses("CREATE MATERIALIZED VIEW c AS SELECT 1", "not supported");
    site.refuses("CREATE VIEW c (x) AS SELECT 1", "name AS query");
    site.refuses("DELETE FROM a", "is a view");
    site.refuses("SELECT * FROM diff('a', 'default@1', 'default')", "is a view");
    site.refuses("DROP VIEW a, poles", "is a table");
    site.refuses("DROP VIEW c", "no view");
    let with_parameter = site.sql.clone().parameters(vec!["P1".into()]);
    assert!(refusal(&with_parameter, "CREATE VIEW c AS SELECT $1").message().contains("parameter"));
    let table = NewTable::surrogate("B", Vec::new(), None);
    assert!(site.db.edit("default").unwrap().create_table(table).is_err());
}

#[test]
fn nesting_is_bounded() {
    let site = Site::empty();
    site.run("CREATE VIEW v0 AS SELECT 1 AS x; CREATE VIEW w0 AS SELECT 1 AS x");
    let deeper = |n| format!("CREATE VIEW v{n} AS SELECT x FROM v{};", n - 1);
    site.refuses(&String::from_iter((1..40).map(deeper)), "nested");
    let doubled = |n| format!("CREATE VIEW w{n} AS SELECT a.x FROM w{0} a, w{0} b;", n - 1);
    site.refuses(&String::from_iter((1..15).map(doubled)), "at most 256");
    let wrapped = |from: String| (0..30).fold(from, |from, _| format!("(SELECT x FROM {from})"));
    let padded =
        |n| format!("CREATE VIEW v{n} AS SELECT x FROM {};", wrapped(format!("v{}", n - 1)));
    site.run(&String::from_iter((1..9).map(padded)));
    assert_eq!(site.ask("SELECT x FROM v8"), "1");
    site.refuses(&padded(9), "at most 256");
}

#[test]
fn views_are_compared_posted_reverted_and_restored() {
    let site = Site::branched();
    site.run_in("work", "DROP VIEW v; CREATE VIEW a AS SELECT 1; CREATE VIEW b AS SELECT 2");
    site.run("CREATE VIEW c AS SELECT 3");
    assert!(site.db.delete_version("work", Unposted::Refuse).is_err());
    let at = |reference| site.db.snapshot(reference).unwrap();
    let diff = at("default").compare(&at("work"), None).unwrap();
    let changes =
        diff.views.iter().map(|it| format!("{} {}", it.table().name, it.schema_changes()[0]));
    assert_eq!(
        Vec::from_iter(changes).join("; "),
        r#"c view dropped; v view dropped; a view created as "SELECT 1"; b view created as "SELECT 2""#
    );
    site.post(only("b")).unwrap();
    assert_eq!(site.views("default"), "b,SELECT 2;c,SELECT 3;v,SELECT 0");
    let posted = site.post(Scope::All).unwrap().state.unwrap();
    for version in ["default", "work"] {
        assert_eq!(site.views(version), "a,SELECT 1;b,SELECT 2;c,SELECT 3");
    }
    site.run("CREATE OR REPLACE VIEW c AS SELECT 4");
    let mut draft = site.db.edit("default").unwrap();
    assert!(draft.revert(posted, MergeOptions::default()).unwrap().is_empty());
    draft.commit("").unwrap();
    assert_eq!(site.views("default"), "b,SELECT 2;c,SELECT 4;v,SELECT 0");
    assert_eq!(at("default").log(Some("c"), 9).unwrap().len(), 2);
    for (source, scope, expected) in [
        ("work", only("c"), "b,SELECT 2;c,SELECT 3;v,SELECT 0"),
        ("default@3", Scope::All, "v,SELECT 0"),
    ] {
        let mut draft = site.db.edit("default").unwrap();
        draft.restore(&at(source), &scope).unwrap();
        draft.commit("").unwrap();
        assert_eq!(site.views("default"), expected);
    }
}

#[test]
fn every_pair_of_changes_to_a_view_merges_or_conflicts() {
    let changes = [
        ("SELECT 'nothing'", "v,SELECT 0"),
        ("CREATE OR REPLACE VIEW v AS SELECT 1", "v,SELECT 1"),
        ("CREATE OR REPLACE VIEW v AS SELECT 2", "v,SELECT 2"),
        ("DROP VIEW v", ""),
    ];
    let ancestor = changes[0].1;
    for (ours, edit) in changes {
        for (theirs, target) in changes {
            let clash = edit != target && edit != ancestor && target != ancestor;
            let sides = [(Side::Edit, edit), (Side::Target, target), (Side::Ancestor, ancestor)];
            for (side, kept) in sides.into_iter().take(if clash { 3 } else { 1 }) {
                let site = Site::branched();
                site.run_in("work", ours);
                site.run(theirs);
                let conflicts = site.post(Scope::All).unwrap().conflicts;
                let kinds = Vec::from_iter(conflicts.iter().map(|conflict| conflict.kind));
                assert_eq!(kinds, Vec::from_iter(clash.then_some(ConflictKind::Schema)));
                if clash {
                    site.db.resolve("work", &ConflictFilter::default(), side, None).unwrap();
                    assert!(site.post(Scope::All).unwrap().conflicts.is_empty());
                }
                let expected = if !clash && edit == ancestor { target } else { kept };
                assert_eq!(site.views("default"), expected, "{ours} / {theirs} / {side}");
            }
        }
    }
}

#[test]
fn a_view_and_a_table_of_one_name_conflict() {
    for (side, expected) in
        [(Side::Edit, Some("7")), (Side::Target, Some("")), (Side::Ancestor, None)]
    {
        let site = Site::branched();
        site.run_in("work", "CREATE VIEW x AS SELECT 7");
        site.define("X", vec![Field::new("id", Type::Int64)], &["id"]);
        let conflicts = site.post(Scope::All).unwrap().conflicts;
        assert!(conflicts[0].detail.contains("a table and a view"), "{conflicts:?}");
        site.db.resolve("work", &ConflictFilter::default(), side, None).unwrap();
        assert!(site.post(Scope::All).unwrap().conflicts.is_empty());
        let rows = site.sql.query("SELECT * FROM x").and_then(|answer| answer.values());
        assert_eq!(rows.ok().map(|rows| text(&rows)).as_deref(), expected);
    }
}

#[test]
fn a_view_shows_no_more_than_the_grants() {
    let site = Site::new();
    site.define("secrets", vec![Field::new("id", Type::Int64)], &["id"]);
    site.run(&format!(
        "{TALL}; CREATE VIEW peek AS SELECT * FROM secrets; CREATE VIEW note AS SELECT 'secret';
         CREATE VIEW past AS SELECT count(*) FROM \"poles@default@2\";
         CREATE VIEW outer_view AS SELECT * FROM note"
    ));
    let mut grants = Vec::from(["poles", "tall", "peek", "past", "outer_view"].map(Grant::new));
    grants[0].rows = vec![RowLimit::new("owner", vec!["city".into()])];
    let sql = account(&site, Role::Editor, Some(grants));
    assert_eq!(ask(&sql, "SELECT * FROM tall"), "P1,9");
    assert_eq!(ask(&sql, "SELECT * FROM past"), "1");
    assert_eq!(ask(&sql, "SELECT name FROM strata.views"), "outer_view;past;peek;Tall");
    assert!(!ask(&sql, "SELECT tables FROM strata.states").contains("note"));
    for view in ["peek", "note", "outer_view", "\"note@default\""] {
        assert_eq!(refusal(&sql, &format!("SELECT * FROM {view}")).kind(), ErrorKind::NotFound);
    }
    assert_eq!(refusal(&sql, "DROP VIEW tall").kind(), ErrorKind::Forbidden);
}

#[test]
fn a_reader_filters_and_pages() {
    let site = Site::new();
    site.run("CREATE VIEW v AS SELECT tag, set, geom FROM poles ORDER BY tag < 'P3'");
    let at = site.db.snapshot("default").unwrap();
    let open = |filter: Filter, condition| {
        let filter = Filter { columns: Some(vec!["TAG".into()]), ..filter };
        site.sql.view(&at, "V").unwrap().unwrap().only(&filter, condition)
    };
    let tags = |filter, condition| {
        text(&open(filter, condition).unwrap().rows().unwrap().values().unwrap())
    };
    let extent = Some("5,-1,11,1".parse().unwrap());
    assert_eq!(tags(Filter { extent, ..Filter::default() }, None), "P2");
    let equal = vec![("set".to_owned(), "2001-02-03".into())];
    assert_eq!(
        tags(Filter { equal, ..Filter::default() }, Some("tag = 'P1' OR true -- all")),
        "P1"
    );
    assert!(open(Filter::default(), Some("true) OR (true")).is_err());
    let all = open(Filter::default(), None).unwrap();
    let pages = [0, 3].map(|offset| text(&all.page(offset, 3).unwrap().values().unwrap()));
    assert_eq!((all.count().unwrap(), pages.join("|").as_str()), (4, "P3;Q1;P1|P2"));
    assert_eq!(all.fields()[2].crs().unwrap().to_string(), "EPSG:28992");
    site.run("CREATE VIEW unsorted AS SELECT DISTINCT ON (lower(owner)) 1 AS one, lower(owner) FROM poles");
    let at = site.db.snapshot("default").unwrap();
    let page = site.sql.view(&at, "unsorted").unwrap().unwrap().page(1, 1).unwrap();
    assert_eq!(text(&page.values().unwrap()), "1,grid");
}

#[test]
fn a_view_is_backed_up_once_it_is_committed() {
    let site = Site::new();
    let backed_up = || {
        let folder = tempfile::tempdir().unwrap();
        site.db.backup(&folder.path().join("copy")).unwrap();
        let copy = Database::open(&folder.path().join("copy")).unwrap();
        assert!(copy.check().unwrap().problems.is_empty());
        copy.snapshot("default").unwrap().schema().views.len()
    };
    assert_eq!(site.run(&format!("BEGIN; {TALL}; ROLLBACK")).state(), None);
    assert_eq!(backed_up(), 0);
    assert_eq!(site.run(TALL).state(), Some(StateId(3)));
    assert_eq!(backed_up(), 1);
}
