//! A database with words planted where only some may look, and requests aimed at it.

use std::collections::HashMap;

use geostrata_access::{Accounts, Gate, Grant, Role, RowLimit};
use geostrata_core::{
    Actor, Alteration, Database, Draft, NewAttachment, NewTable, Rule, Visibility,
};
use geostrata_model::{Crs, Field, GeometryInfo, OnDelete, Type, Value};
use serde_json::json;

use super::lines::Need;
use crate::site::{Client, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    Stranger,
    Revoked,
    Reader,
    Editor,
    /// The editor who owns every version but `default`.
    Owner,
    /// An editor of `wells`.
    OneTable,
    /// An editor who only reads `wells`.
    ReadOnly,
    /// An editor of the wells in the north.
    SomeRows,
    Admin,
}

/// Where something is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sight {
    Open,
    South,
    OtherTable,
    PrivateVersion,
}

/// Names, which a request may hold and its answer repeat, are other words than values.
pub const PLANTED: [(&str, Sight); 8] = [
    ("zopen", Sight::Open),
    ("zkey", Sight::South),
    ("zrow", Sight::South),
    ("77.125", Sight::South),
    ("ztable", Sight::OtherTable),
    ("zcell", Sight::OtherTable),
    ("zsecret", Sight::PrivateVersion),
    ("zvalue", Sight::PrivateVersion),
];

impl Caller {
    pub fn sees(self, sight: Sight) -> bool {
        match (self, sight) {
            (Self::Stranger | Self::Revoked, _) | (Self::SomeRows, Sight::South) => false,
            (Self::OneTable | Self::ReadOnly | Self::SomeRows, Sight::OtherTable) => false,
            (_, Sight::PrivateVersion) => matches!(self, Self::Owner | Self::Admin),
            _ => true,
        }
    }
}

/// How a request differs from one for a northern well in a public version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aim {
    Plain,
    Protected,
    Private,
    /// A state of the private version, by its id alone.
    PrivateState,
    HiddenTable,
    HiddenRow,
}

fn has_any(line: &str, words: &[&str]) -> bool {
    words.iter().any(|word| line.contains(word))
}

fn names_version(line: &str) -> bool {
    has_any(line, &["{version}", "versions/{name}", "markers/{name}", "batches/{id}"])
}

fn is_mounted(need: Need, line: &str) -> bool {
    let of_no_version = matches!(need, Need::Account | Need::Admin)
        || has_any(
            line,
            &[
                "/api/session",
                "/sign-in",
                "/health",
                "/assets",
                "/api/formats",
                "/api/batches",
                "clash",
                "/oauth",
                "/api/reconcile",
            ],
        );
    !names_version(line) && !of_no_version
}

impl Aim {
    /// The aims that make a difference to a line.
    pub fn of(need: Need, line: &str) -> Vec<Self> {
        let mut aims = vec![Self::Plain];
        if names_version(line) || is_mounted(need, line) {
            aims.extend([Self::Protected, Self::Private]);
            let takes_states = matches!(need, Need::Sight | Need::Search | Need::Careful);
            aims.extend((takes_states && !line.contains("{name}")).then_some(Self::PrivateState));
        }
        aims.extend(has_any(line, &["{table}", "{resource}"]).then_some(Self::HiddenTable));
        let of_a_row = has_any(line, &["{key}", "{district}", "{*id}", "{resource}/{id}"]);
        aims.extend(of_a_row.then_some(Self::HiddenRow));
        aims
    }

    pub fn needs(self) -> Option<Sight> {
        match self {
            Self::Plain | Self::Protected => None,
            Self::Private | Self::PrivateState => Some(Sight::PrivateVersion),
            Self::HiddenTable => Some(Sight::OtherTable),
            Self::HiddenRow => Some(Sight::South),
        }
    }

    /// The hidden name, and one that nothing has.
    pub fn twin(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Private => Some(("zsecret", "ysecret")),
            Self::HiddenTable => Some(("ztable", "ytable")),
            Self::HiddenRow => Some(("zkey", "ykey")),
            _ => None,
        }
    }
}

pub struct World {
    pub site: Site,
    tokens: HashMap<Caller, Option<String>>,
    /// What stands for some of the names in braces.
    fixed: Vec<(&'static str, String)>,
    /// Ed-Fi's ids, by table and key.
    ids: HashMap<(&'static str, &'static str), String>,
}

fn change(db: &Database, version: &str, message: &str, edit: impl FnOnce(&mut Draft)) {
    let mut draft = db.edit(version).unwrap();
    edit(&mut draft);
    draft.commit(message).unwrap();
}

fn set(draft: &mut Draft, table: &str, key: &str, column: &str, value: &str) {
    draft.update(table, &[key.into()], &[(column, value.into())]).unwrap();
}

fn add_tables(draft: &mut Draft) {
    let crs = Some(Crs::parse("EPSG:4326").unwrap());
    let geometry = Some(GeometryInfo { crs, declared: 1, edges: None });
    let mut fields =
        ["tag", "district", "note", "crew"].map(|name| Field::new(name, Type::Text)).to_vec();
    fields.push(Field { geometry, ..Field::new("geom", Type::Geometry) });
    let mut add = |table, rows: &[(&str, &str, &str)]| {
        draft.create_table(NewTable::natural(table, fields.clone(), &["tag"])).unwrap();
        for &(tag, district, note) in rows {
            let place = if district == "north" { "POINT (5 5)" } else { "POINT (77.125 9)" };
            let cells = [("tag", tag), ("district", district), ("note", note), ("geom", place)];
            draft.insert(table, &cells.map(|(name, text)| (name, Value::from(text)))).unwrap();
        }
    };
    add("ztable", &[("N1", "north", "zcell1"), ("zcellkey", "north", "zcell2")]);
    let north =
        ["N1", "N2", "N3", "gone", "old", "moved", "used"].map(|tag| (tag, format!("zopen{tag}")));
    let south = ["zkey", "zrowgone", "zrowold", "zrowclash"].into_iter().zip(1..);
    let south: Vec<_> = south.map(|(tag, n)| (tag, format!("zrow{n}"))).collect();
    let north = north.iter().map(|(tag, note)| (*tag, "north", note.as_str()));
    add(
        "wells",
        &Vec::from_iter(north.chain(south.iter().map(|(tag, note)| (*tag, "south", &**note)))),
    );
    let refers = |to: &str| Rule::References(vec!["crew".into()], to.into(), OnDelete::Refuse);
    let unique = Rule::Unique(vec!["note".into()]);
    for (table, rule) in
        [("wells", unique), ("wells", refers("ztable")), ("ztable", refers("wells"))]
    {
        draft.alter_table(table, Alteration::Constrain(rule)).unwrap();
    }
    set(draft, "ztable", "zcellkey", "crew", "used");
    for (table, key, word) in
        [("wells", "N1", "zopen"), ("wells", "zkey", "zrow"), ("ztable", "N1", "zcell")]
    {
        let file = NewAttachment {
            name: "note.txt".into(),
            content_type: word.into(),
            content: word.into(),
        };
        draft.attach((table, &[key.into()]), file, None).unwrap();
    }
}

fn add_history(db: &Database) {
    change(db, "default", "Start", add_tables);
    change(db, "default", "Tidy up", |draft| {
        for prefix in ["", "zrow"] {
            let key = |name| vec![Value::from(format!("{prefix}{name}"))];
            draft.delete("wells", &key("gone")).unwrap();
            draft.change_keys("wells", &[(key("old"), key("renamed"))]).unwrap();
        }
        set(draft, "wells", "moved", "district", "south");
        set(draft, "wells", "moved", "note", "zrow moved");
    });
    change(db, "default", "zrow again", |draft| set(draft, "wells", "moved", "note", "zrow again"));
}

fn add_versions(db: &Database) {
    let owner = db.acting_as(Actor::named("Owner"));
    let versions = [
        ("open", "default", Visibility::Public, "zopen"),
        ("guarded", "default", Visibility::Protected, "zopen"),
        ("zsecret", "default", Visibility::Private, "zvalue"),
        ("zsecret2", "default", Visibility::Private, "zvalue"),
        ("zsecretbelow", "zsecret2", Visibility::Public, "zvalue below"),
        ("clash", "default", Visibility::Public, "zopen"),
    ];
    for (name, from, visibility, word) in versions {
        owner.create_version_at(name, &db.reference(from).unwrap(), word, visibility).unwrap();
        change(&owner, name, word, |draft| set(draft, "wells", "N2", "note", word));
        owner.create_marker(&format!("{name}mark"), name).unwrap();
    }
    // The newest states are hidden ones, as are two of the three conflicts.
    let clashes =
        [("wells", "N3", "zopen"), ("wells", "zrowclash", "zrow"), ("ztable", "zcellkey", "zcell")];
    for version in ["clash", "default"] {
        for (table, key, word) in clashes {
            let note = format!("{word} in {version}");
            change(db, version, &note, |draft| set(draft, table, key, "note", &note));
        }
    }
}

impl World {
    pub fn new() -> Self {
        let site = Site::new();
        let db = &site.db;
        let admin = site.user("Admin", Role::Admin, None);
        let load = |version: &str, row: &str| {
            let path = format!("/api/packages?name=wells.csv&version={version}");
            let answer =
                admin.send("POST", &path, &[], format!("tag,district\n{row}\n").as_bytes());
            assert_eq!(answer.status, 200, "{}", answer.text());
        };
        add_history(db);
        load("default", "zrowloaded,south");
        let loaded = db.newest_state().unwrap();
        add_versions(db);
        load("zsecret", "zvalueloaded,north");

        let (mut read_only, mut north) = (Grant::new("wells"), Grant::new("wells"));
        read_only.read_only = true;
        north.rows.push(RowLimit::new("district", vec!["north".into()]));
        let accounts = [
            (Caller::Revoked, Role::Admin, None),
            (Caller::Reader, Role::Reader, None),
            (Caller::Editor, Role::Editor, None),
            (Caller::Owner, Role::Editor, None),
            (Caller::OneTable, Role::Editor, Some(vec![Grant::new("wells")])),
            (Caller::ReadOnly, Role::Editor, Some(vec![read_only])),
            (Caller::SomeRows, Role::Editor, Some(vec![north])),
        ];
        let add = |(caller, role, grants)| {
            (caller, site.user(&format!("{caller:?}"), role, grants).token)
        };
        let mut tokens = HashMap::from(accounts.map(add));
        tokens.extend([(Caller::Stranger, None), (Caller::Admin, admin.token.clone())]);
        Accounts(db).revoke("revoked").unwrap();

        let spare = Accounts(db).add("spare", Role::Reader, None).unwrap();
        let (key, secret) = (&spare.account.key, spare.secret.reveal());
        let client = json!({ "grant_type": "client_credentials", "client_id": key, "client_secret": secret });
        let code = Gate::new(db.clone()).sign_in_code("spare").unwrap();
        let fixed = vec![
            ("{credentials}", json!({ "key": key, "secret": secret }).to_string()),
            ("{client}", client.to_string()),
            ("{code}", code.token.reveal().to_owned()),
            ("{state}", loaded.to_string()),
            ("users/{name}", "users/spare".to_owned()),
            ("formats/{name}", "formats/wells".to_owned()),
            ("assets/{name}", "assets/page.js".to_owned()),
            ("{namespace}", "ed-fi".to_owned()),
            ("{component}", "resources".to_owned()),
            ("{z}/{x}/{y}", "0/0/0.mvt".to_owned()),
        ];
        let id = |(table, key)| {
            let found = admin.get(&format!("/data/v3/ed-fi/{table}?tag={key}")).json();
            ((table, key), found[0]["id"].as_str().unwrap().to_owned())
        };
        let ids = [("wells", "N1"), ("wells", "zkey"), ("ztable", "N1")].map(id).into();
        Self { site, tokens, fixed, ids }
    }

    /// A client of a copy of this world.
    pub fn client(&self, copy: &Site, caller: Caller) -> Client {
        let mut client = copy.visitor();
        client.token = self.tokens[&caller].clone();
        client
    }

    /// A line with its names filled in.
    pub fn request(&self, line: &str, need: Need, aim: Aim) -> String {
        let version = match aim {
            Aim::Protected => "guarded".to_owned(),
            Aim::Private => "zsecret".to_owned(),
            Aim::PrivateState => self.site.db.version("zsecret").unwrap().head.to_string(),
            _ => "open".to_owned(),
        };
        let table = if aim == Aim::HiddenTable { "ztable" } else { "wells" };
        let (key, district) =
            if aim == Aim::HiddenRow { ("zkey", "south") } else { ("N1", "north") };
        let aimed = [
            ("markers/{name}", format!("markers/{version}mark")),
            ("batches/{id}", format!("batches/{}", if aim == Aim::Private { 2 } else { 1 })),
            ("{name}", version.clone()),
            ("{version}", version.clone()),
            ("{table}", table.to_owned()),
            ("{resource}", table.to_owned()),
            ("{key}", key.to_owned()),
            ("{*id}", key.to_owned()),
            ("{id}", self.ids[&(table, key)].clone()),
            ("{district}", district.to_owned()),
        ];
        let root =
            if is_mounted(need, line) { format!(" /versions/{version}/") } else { " /".into() };
        let line = line.replacen(" /", &root, 1);
        self.fixed.iter().chain(&aimed).fold(line, |line, (name, value)| line.replace(name, value))
    }
}

/// All that a request could have changed, apart from tokens and resolutions.
pub fn fingerprint(site: &Site) -> String {
    let db = &site.db;
    let (accounts, batches) = (Accounts(db).list(), db.batches(9).unwrap().len());
    format!("{:?}", (db.newest_state(), db.versions(), db.markers(), accounts, batches))
}
