//! Listing tables and saved views, and showing their definitions.

use geostrata_core::{Reference, SavedView};
use geostrata_model::{About, KeyKind, Result, StateId, Type};
use geostrata_sql::ViewReader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::At;
use crate::reports::ColumnInfo;
use crate::{Caller, Operation};

/// A table, or a saved view.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Table")]
pub struct TableInfo {
    /// Its name.
    pub name: String,
    /// A table's small number, which is the same in every version and is never another table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<u32>,
    /// Its alias and description.
    #[serde(flatten)]
    pub about: About,
    /// A view's query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// How many rows it has.
    pub rows: u64,
    /// The key's columns.
    pub key: Vec<String>,
    /// Whether the key means something.
    pub key_kind: KeyKind,
    /// The coordinate system of its geometry, if that is known.
    pub crs: Option<String>,
    /// Its columns.
    pub columns: Vec<ColumnInfo>,
    /// Its constraints, in words.
    pub constraints: Vec<String>,
    /// The columns of files that imports leave out.
    pub ignored: Vec<String>,
    /// Its first geometry column.
    pub geometry: Option<String>,
    /// Whether the account may change its rows here.
    pub editable: bool,
}

impl TableInfo {
    fn of_table(at: &Reference, name: &str, caller: &Caller<'_>) -> Result<Self> {
        let view = at.snapshot.table(name)?;
        let table = view.table();
        let name = format!("count {} {:?}", at.snapshot.id(), table.id);
        let is_present = at.snapshot.id() == at.version.head && !at.version.deleted;
        Ok(Self {
            name: table.name.clone(),
            number: at.snapshot.table_number(table)?,
            about: table.about.clone(),
            query: None,
            rows: *caller.session.remember(name, || Ok((view.count()?, 0)))?,
            key: table.key_names(),
            key_kind: table.key_kind,
            crs: table.geometry().and_then(|column| column.crs()).map(ToString::to_string),
            columns: ColumnInfo::all_of(table),
            constraints: table
                .constraints
                .iter()
                .map(|it| at.snapshot.schema().describe(table, it))
                .collect(),
            ignored: table.ignored.clone(),
            geometry: table.geometry().map(|column| column.name.clone()),
            editable: is_present && caller.session.may_edit(&at.version.name, table),
        })
    }

    fn of_view(view: &ViewReader) -> Result<Self> {
        let SavedView { name, query } = view.definition().clone();
        let columns = Vec::from_iter(view.fields().iter().map(ColumnInfo::from));
        Ok(Self {
            name,
            number: None,
            about: About::default(),
            query: Some(query),
            rows: view.count()?,
            key: Vec::new(),
            key_kind: KeyKind::Natural,
            crs: columns.iter().find_map(|column| column.crs.clone()),
            geometry: columns.iter().find(|it| it.ty == Type::Geometry).map(|it| it.name.clone()),
            columns,
            constraints: Vec::new(),
            ignored: Vec::new(),
            editable: false,
        })
    }
}

/// List the tables and saved views
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListTables {
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
}

/// The tables and saved views of one state.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tables {
    /// The version.
    pub version: String,
    /// The state.
    pub at: StateId,
    /// The tables.
    pub tables: Vec<TableInfo>,
    /// The saved views.
    pub views: Vec<SavedView>,
}

impl Operation for ListTables {
    type Report = Tables;
    const NAME: &str = "listTables";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let at = caller.find(self.at.named())?;
        let schema = at.snapshot.schema();
        let tables =
            schema.tables.iter().map(|table| TableInfo::of_table(&at, &table.name, caller));
        Ok(Tables {
            version: at.version.name.clone(),
            at: at.snapshot.id(),
            tables: tables.collect::<Result<_>>()?,
            views: schema.views.clone(),
        })
    }
}

/// Show a table's columns, key, CRS, constraints and number of rows
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct GetTable {
    /// The table, or a saved view
    pub table: String,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
}

impl Operation for GetTable {
    type Report = TableInfo;
    const NAME: &str = "getTable";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let at = caller.find(self.at.named())?;
        match caller.sql().view(&at.snapshot, &self.table)? {
            Some(view) => TableInfo::of_view(&view),
            None => TableInfo::of_table(&at, &self.table, caller),
        }
    }
}
