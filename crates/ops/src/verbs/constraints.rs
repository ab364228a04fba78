//! The constraints that a request adds to a table, or drops from it.

use geostrata_core::{Alteration, Rule};
use geostrata_model::OnDelete;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{Names, pair};

/// Columns that hold a key of another table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForeignKey {
    /// The columns.
    pub columns: Names,
    /// The other table.
    pub table: String,
    /// Whether rows are deleted along with the row that they refer to.
    #[serde(default)]
    pub cascade: bool,
}

/// The values that a column may hold.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValidValues {
    /// The column.
    pub column: String,
    /// The values, as CSV shows them.
    pub values: Vec<String>,
}

/// The bounds that a column lies within.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    /// The column.
    pub column: String,
    /// The least value, as CSV shows it.
    pub min: Option<String>,
    /// The greatest.
    pub max: Option<String>,
}

fn foreign_key(text: &str) -> Result<ForeignKey, String> {
    let (columns, table) = pair::<':'>(text)?;
    let cascading = table.strip_suffix(":cascade");
    let cascade = cascading.is_some();
    Ok(ForeignKey {
        columns: Names::split(&columns),
        table: cascading.unwrap_or(&table).to_owned(),
        cascade,
    })
}

fn valid_values(text: &str) -> Result<ValidValues, String> {
    pair::<':'>(text)
        .map(|(column, values)| ValidValues { column, values: Names::split(&values).0 })
}

fn bounds(text: &str) -> Result<Bounds, String> {
    let (column, bounds) = pair::<':'>(text)?;
    let (min, max) = bounds.split_once("..").ok_or("it needs bounds, as in height:0..30")?;
    let [min, max] = [min, max].map(|text| (!text.is_empty()).then(|| text.to_owned()));
    Ok(Bounds { column, min, max })
}

/// Constraints to add.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Constraints")]
#[serde(default)]
pub struct Constraints {
    /// Each of these columns has a value
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub not_null: Vec<String>,
    /// No two rows agree in all of these columns
    #[arg(long, value_name = "COLS")]
    pub unique: Vec<Names>,
    /// These columns hold a key of TABLE; add :cascade to delete rows along with it
    #[arg(long, value_name = "COLS:TABLE", value_parser = foreign_key)]
    pub references: Vec<ForeignKey>,
    /// Make every reference given here cascade
    #[arg(long, requires = "references")]
    pub cascade: bool,
    /// The column holds one of these values
    #[arg(long, value_name = "COL:A,B", value_parser = valid_values)]
    pub valid_values: Vec<ValidValues>,
    /// The column lies within these bounds, of which one may be left out
    #[arg(long, value_name = "COL:MIN..MAX", value_parser = bounds)]
    pub range: Vec<Bounds>,
}

/// Constraints to drop.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Dropping constraints")]
#[serde(default)]
pub struct DroppedConstraints {
    /// Allow nulls in these columns
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub drop_not_null: Vec<String>,
    /// Allow repeated values in these columns
    #[arg(long, value_name = "COLS")]
    pub drop_unique: Vec<Names>,
    /// Drop the reference from these columns
    #[arg(long, value_name = "COLS")]
    pub drop_references: Vec<Names>,
    /// Drop this column's list of values
    #[arg(long, value_name = "COL")]
    pub drop_valid_values: Vec<String>,
    /// Drop this column's bounds
    #[arg(long, value_name = "COL")]
    pub drop_range: Vec<String>,
}

impl Constraints {
    pub(super) fn alterations(self) -> impl Iterator<Item = Alteration> {
        let references = self.references.into_iter().map(move |key| {
            let on_delete =
                if key.cascade || self.cascade { OnDelete::Cascade } else { OnDelete::Refuse };
            Rule::References(key.columns.0, key.table, on_delete)
        });
        (self.not_null.into_iter().map(Rule::NotNull))
            .chain(self.unique.into_iter().map(|columns| Rule::Unique(columns.0)))
            .chain(references)
            .chain(self.valid_values.into_iter().map(|it| Rule::ValidValues(it.column, it.values)))
            .chain(self.range.into_iter().map(|it| Rule::Range(it.column, it.min, it.max)))
            .map(Alteration::Constrain)
    }
}

impl DroppedConstraints {
    pub(super) fn alterations(self) -> impl Iterator<Item = Alteration> {
        let reference =
            |columns: Names| Rule::References(columns.0, String::new(), OnDelete::default());
        (self.drop_not_null.into_iter().map(Rule::NotNull))
            .chain(self.drop_unique.into_iter().map(|columns| Rule::Unique(columns.0)))
            .chain(self.drop_references.into_iter().map(reference))
            .chain(
                self.drop_valid_values
                    .into_iter()
                    .map(|column| Rule::ValidValues(column, Vec::new())),
            )
            .chain(self.drop_range.into_iter().map(|column| Rule::Range(column, None, None)))
            .map(Alteration::Unconstrain)
    }
}
