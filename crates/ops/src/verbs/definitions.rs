//! Creating, altering and dropping tables.

use geostrata_core::{Alteration, Draft, NewTable};
use geostrata_edfi::import_openapi;
use geostrata_model::{Crs, Error, Field, KeyKind, Result, Table, Type};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::constraints::{Constraints, DroppedConstraints};
use super::presentation::Presentation;
use crate::options::{Change, Previewing};
use crate::reports::Written;
use crate::values::{Names, pair, parsed};
use crate::{Caller, FileName, Files, Operation};

/// A column's name and type.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewColumn {
    /// Its name.
    pub name: String,
    /// Its type, such as `integer` or `decimal(9,2)`.
    #[serde(rename = "type")]
    pub ty: Type,
}

impl NewColumn {
    fn parse(text: &str) -> Result<Self, String> {
        let (name, ty) = text.rsplit_once(':').ok_or("it needs a type, as in height:number")?;
        Ok(Self { name: name.to_owned(), ty: parsed(ty)? })
    }

    fn field(self) -> Field {
        Field::new(self.name, self.ty)
    }
}

impl Change {
    /// Starts a draft in which definitions may be changed.
    pub(super) fn edit(&self, preview: &Previewing, caller: &Caller<'_>) -> Result<Draft> {
        let version = self.version(caller)?;
        preview.session(caller).unlimited_editor(&version)?.edit(&version)
    }
}

/// Reads `COL:CRS`, or a CRS alone for the table's first geometry column.
fn set_crs(table: &Table, text: &str) -> Result<Alteration> {
    let named = text.split_once(':').and_then(|(name, crs)| Some((table.column(name).ok()?, crs)));
    let (column, crs) = named.or_else(|| Some((table.geometry()?, text))).ok_or_else(|| {
        Error::invalid("it has no geometry column, so it has no CRS").in_table(&table.name)
    })?;
    Ok(Alteration::SetCrs(column.name.clone(), Crs::parse(crs)?))
}

/// Create an empty table
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct CreateTable {
    /// The table's name
    pub table: String,
    /// The columns; may be repeated
    #[arg(long = "column", value_name = "NAME:TYPE", required = true, num_args = 1.., value_parser = NewColumn::parse)]
    pub columns: Vec<NewColumn>,
    /// The key's columns [default: a new surrogate key, fid]
    #[arg(long, value_name = "COLS", value_delimiter = ',', allow_negative_numbers = true)]
    #[serde(default)]
    pub key: Vec<String>,
    /// The coordinate system of the geometry, such as EPSG:28992
    #[arg(long, value_name = "C")]
    pub crs: Option<String>,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// Its constraints.
    #[command(flatten)]
    #[serde(flatten)]
    pub constraints: Constraints,
    /// How it appears in forms.
    #[command(flatten)]
    #[serde(flatten)]
    pub presentation: Presentation,
}

impl Operation for CreateTable {
    type Report = Written;
    const NAME: &str = "createTable";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&Previewing::default(), caller)?;
        self.constraints.require_distinct_checks()?;
        let name = &self.table;
        let fields = self.columns.into_iter().map(NewColumn::field).collect();
        let table = draft.create_table(match &self.key[..] {
            [] => NewTable::surrogate(name, fields, None),
            key => NewTable::natural(name, fields, key),
        })?;
        let crs = self.crs.map(|crs| set_crs(&table, &crs)).transpose()?;
        for alteration in crs.into_iter().chain(self.constraints.alterations(draft.schema())) {
            draft.alter_table(name, alteration)?;
        }
        self.presentation.apply(name, &mut draft)?;
        Written::commit(draft, &self.to.message.or(format!("Create table {name}")), caller)
    }
}

/// Change a table's definition, as one state
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AlterTable {
    /// The table
    pub table: String,
    /// Give the table another name
    #[arg(long, value_name = "NAME")]
    pub rename: Option<String>,
    /// Add a column; rows get its default, or null
    #[arg(long, value_name = "NAME:TYPE", value_parser = NewColumn::parse)]
    #[serde(default)]
    pub add_column: Vec<NewColumn>,
    /// Drop a column and its constraints; earlier states keep its values
    #[arg(long, value_name = "NAME")]
    #[serde(default)]
    pub drop_column: Vec<String>,
    /// Rename a column: its old name, and its new one
    #[arg(long, value_name = "OLD:NEW", value_parser = pair::<':'>)]
    #[serde(default)]
    pub rename_column: Vec<(String, String)>,
    /// Give a column a type that holds all its values
    #[arg(long, value_name = "NAME:TYPE", value_parser = NewColumn::parse)]
    #[serde(default)]
    pub widen_column: Vec<NewColumn>,
    /// Make these columns the key; the rows are stored anew
    #[arg(long, value_name = "COLS")]
    pub key: Option<Names>,
    /// Say what the coordinates mean; none is changed
    #[arg(long, value_name = "[COL:]C")]
    #[serde(default)]
    pub set_crs: Vec<String>,
    /// Set the columns of files that imports leave out; '' for none
    #[arg(long, value_name = "COLS")]
    pub ignore: Option<Names>,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
    /// The constraints to add.
    #[command(flatten)]
    #[serde(flatten)]
    pub constraints: Constraints,
    /// The constraints to drop.
    #[command(flatten)]
    #[serde(flatten)]
    pub dropped: DroppedConstraints,
    /// How it appears in forms.
    #[command(flatten)]
    #[serde(flatten)]
    pub presentation: Presentation,
}

impl Operation for AlterTable {
    type Report = Written;
    const NAME: &str = "alterTable";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&self.preview, caller)?;
        self.constraints.require_distinct_checks()?;
        let mut table = draft.schema().table(&self.table)?.clone();
        // The old key's columns can go only once there is a new key.
        let in_key = |name: &String| table.key_columns().iter().any(|column| column.is_named(name));
        let (old_key, dropped): (Vec<_>, Vec<_>) = self.drop_column.into_iter().partition(in_key);
        let alterations = (self.dropped.alterations())
            .chain(dropped.into_iter().map(Alteration::DropColumn))
            .chain(self.rename.map(Alteration::Rename))
            .chain(
                self.rename_column.into_iter().map(|(old, new)| Alteration::RenameColumn(old, new)),
            )
            .chain(self.add_column.into_iter().map(|column| Alteration::AddColumn(column.field())))
            .chain(self.widen_column.into_iter().map(|column| Alteration::Widen(column.field())))
            .chain(self.ignore.map(|columns| Alteration::Ignore(columns.into())))
            .chain(self.constraints.alterations(draft.schema()))
            .chain(self.key.map(|key| Alteration::SetKey(key.0, KeyKind::Natural)))
            .chain(old_key.into_iter().map(Alteration::DropColumn));
        for alteration in alterations {
            table = draft.alter_table(&table.name, alteration)?;
        }
        for crs in &self.set_crs {
            table = draft.alter_table(&table.name, set_crs(&table, crs)?)?;
        }
        self.presentation.apply(&table.name, &mut draft)?;
        Written::commit(draft, &self.to.message.or(format!("Alter table {}", self.table)), caller)
    }
}

/// Drop a table; earlier states keep it
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct DropTable {
    /// The table
    pub table: String,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

impl Operation for DropTable {
    type Report = Written;
    const NAME: &str = "dropTable";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&self.preview, caller)?;
        draft.drop_table(&self.table)?;
        Written::commit(draft, &self.to.message.or(format!("Drop table {}", self.table)), caller)
    }
}

/// Create the tables that an Ed-Fi OpenAPI document describes, as one state
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct CreateFromOpenapi {
    /// The document, in JSON or YAML
    pub file: FileName,
    /// Only these resources; may be repeated [default: all]
    #[arg(long, value_name = "T", num_args = 1..)]
    #[serde(default)]
    pub table: Vec<String>,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
}

impl Operation for CreateFromOpenapi {
    type Report = Written;
    const NAME: &str = "createFromOpenapi";

    fn files(&self) -> Files {
        Files::reading([&self.file])
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let path = caller.input(&self.file)?;
        let mut draft = self.to.edit(&Previewing::default(), caller)?;
        let notices = import_openapi(&mut draft, &path, &self.table)?;
        let message =
            format!("Create tables from {}", path.file_name().unwrap_or_default().display());
        Ok(Written::commit(draft, &self.to.message.or(message), caller)?.noting(notices))
    }
}
