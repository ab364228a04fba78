//! The constraints that a request adds to a table, or drops from it.

use geostrata_core::{Alteration, Rule, Schema};
use geostrata_model::definition::ReferenceDefinition;
use geostrata_model::geometry::{Kind, ShapeType};
use geostrata_model::{OnDelete, Relationship, Tracking};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{Names, pair, parsed};

/// Columns that refer to a row of another table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForeignKey {
    /// The columns.
    pub columns: Names,
    /// The other table, and after it in brackets its unique columns, if not its key is meant.
    pub table: String,
    /// Whether rows are deleted along with the row that they refer to.
    #[serde(default)]
    pub cascade: bool,
    /// How forms present it.
    pub relationship: Option<Relationship>,
}

impl ForeignKey {
    fn rule(self, cascade: bool, schema: &Schema) -> Rule {
        // A table's own name may end in brackets.
        let with_columns = self.table.strip_suffix(')').and_then(|text| text.rsplit_once('('));
        let (table, to) = with_columns
            .filter(|_| schema.find(&self.table).is_none())
            .unwrap_or((&self.table, ""));
        Rule::Relates(ReferenceDefinition {
            columns: self.columns.0,
            table: if to.is_empty() { table } else { table.trim_end() }.to_owned(),
            to: Names::split(to).0,
            on_delete: if self.cascade || cascade { OnDelete::Cascade } else { OnDelete::Refuse },
            relationship: self.relationship,
        })
    }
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
        relationship: None,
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

fn length(text: &str) -> Result<(String, u32), String> {
    let (column, most) = text.rsplit_once(':').ok_or("it needs a length, as in owner:50")?;
    Ok((column.to_owned(), most.parse().map_err(|_| "a length is a whole number")?))
}

fn shape(text: &str) -> Result<(String, ShapeType), String> {
    let (column, ty) = pair::<':'>(text)?;
    Ok((column, parsed(&ty)?))
}

fn tracking(text: &str) -> Result<(String, Tracking), String> {
    let (column, what) = pair::<':'>(text)?;
    let what = serde_json::from_value(what.into());
    Ok((column, what.map_err(|_| "a column tracks creator, created, editor or edited")?))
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
    /// Keep an index of these columns. Unique columns and references have one already
    #[arg(long, value_name = "COLS")]
    pub index: Vec<Names>,
    /// These columns hold a key of TABLE, or of TABLE(COLS); add :cascade to delete rows along with it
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
    /// The column's texts have at most N characters
    #[arg(long, value_name = "COL:N", value_parser = length)]
    pub length: Vec<(String, u32)>,
    /// The column's values are in this domain
    #[arg(long, value_name = "COL:NAME", value_parser = pair::<':'>)]
    pub domain: Vec<(String, String)>,
    /// This column's codes are the table's subtypes
    #[arg(long, value_name = "COL")]
    pub subtype: Option<String>,
    /// The column's geometries are of this type, such as "MultiPolygon Z"
    #[arg(long, value_name = "COL:TYPE", value_parser = shape)]
    pub shape: Vec<(String, ShapeType)>,
    /// The column's geometries are valid
    #[arg(long, value_name = "COL")]
    pub valid_shape: Vec<String>,
    /// This condition in SQL is false for no row
    #[arg(long, value_name = "NAME:EXPR", value_parser = pair::<':'>)]
    pub check: Vec<(String, String)>,
    /// A new row that leaves the column out gets this SQL's value; uuid() makes a GlobalID
    #[arg(long, value_name = "COL:EXPR", value_parser = pair::<':'>)]
    pub default: Vec<(String, String)>,
    /// The column always holds this SQL's value
    #[arg(long, value_name = "COL:EXPR", value_parser = pair::<':'>)]
    pub computed: Vec<(String, String)>,
    /// The column records each row's creator, created, editor or edited
    #[arg(long, value_name = "COL:WHAT", value_parser = tracking)]
    pub tracks: Vec<(String, Tracking)>,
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
    /// Drop the index of these columns
    #[arg(long, value_name = "COLS")]
    pub drop_index: Vec<Names>,
    /// Drop the reference from these columns
    #[arg(long, value_name = "COLS")]
    pub drop_references: Vec<Names>,
    /// Drop this column's list of values
    #[arg(long, value_name = "COL")]
    pub drop_valid_values: Vec<String>,
    /// Drop this column's bounds
    #[arg(long, value_name = "COL")]
    pub drop_range: Vec<String>,
    /// Allow texts of any length in this column
    #[arg(long, value_name = "COL")]
    pub drop_length: Vec<String>,
    /// Take the domain off this column
    #[arg(long, value_name = "COL")]
    pub drop_domain: Vec<String>,
    /// Stop this column's codes being the subtypes
    #[arg(long, value_name = "COL")]
    pub drop_subtype: Option<String>,
    /// Have this column's domain and default depend on no other column
    #[arg(long, value_name = "COL")]
    pub drop_cases: Vec<String>,
    /// Allow geometries of any type in this column
    #[arg(long, value_name = "COL")]
    pub drop_shape: Vec<String>,
    /// Allow invalid geometries in this column
    #[arg(long, value_name = "COL")]
    pub drop_valid_shape: Vec<String>,
    /// Drop this check
    #[arg(long, value_name = "NAME")]
    pub drop_check: Vec<String>,
    /// Drop this column's default
    #[arg(long, value_name = "COL")]
    pub drop_default: Vec<String>,
    /// Stop computing this column; it keeps its values
    #[arg(long, value_name = "COL")]
    pub drop_computed: Vec<String>,
    /// Stop tracking in this column; it keeps its values
    #[arg(long, value_name = "COL")]
    pub drop_tracks: Vec<String>,
}

impl Constraints {
    /// Fails if two checks have one name, since the later would silently replace the earlier.
    pub(super) fn require_distinct_checks(&self) -> geostrata_model::Result<()> {
        geostrata_model::require_distinct("check", self.check.iter().map(|(name, _)| name))
    }

    pub(super) fn alterations(self, schema: &Schema) -> impl Iterator<Item = Alteration> + use<> {
        let references =
            Vec::from_iter(self.references.into_iter().map(|it| it.rule(self.cascade, schema)));
        (self.not_null.into_iter().map(Rule::NotNull))
            .chain(self.unique.into_iter().map(|columns| Rule::Unique(columns.0)))
            .chain(self.index.into_iter().map(|columns| Rule::Indexed(columns.0)))
            .chain(references)
            .chain(self.valid_values.into_iter().map(|it| Rule::ValidValues(it.column, it.values)))
            .chain(self.range.into_iter().map(|it| Rule::Range(it.column, it.min, it.max)))
            .chain(self.length.into_iter().map(|(column, most)| Rule::Length(column, most)))
            .chain(self.domain.into_iter().map(|(column, name)| Rule::Domain(column, name)))
            .chain(self.subtype.map(Rule::Subtype))
            .chain(self.shape.into_iter().map(|(column, ty)| Rule::Shape(column, ty)))
            .chain(self.valid_shape.into_iter().map(Rule::ValidShape))
            .chain(self.default.into_iter().map(|(column, sql)| Rule::Default(column, sql)))
            .chain(self.tracks.into_iter().map(|(column, what)| Rule::Tracks(column, what)))
            .chain(self.computed.into_iter().map(|(column, sql)| Rule::Computed(column, sql)))
            .chain(self.check.into_iter().map(|(name, sql)| Rule::Check(name, sql)))
            .map(Alteration::Constrain)
    }
}

impl DroppedConstraints {
    pub(super) fn alterations(self) -> impl Iterator<Item = Alteration> {
        // Only a rule's kind and its columns, or its name, say which one goes.
        let each = |names: Vec<String>, rule: fn(String) -> Rule| names.into_iter().map(rule);
        let reference =
            |columns: Names| Rule::References(columns.0, String::new(), OnDelete::default());
        const POINT: ShapeType = ShapeType { kind: Kind::Point, z: false, m: false };
        (self.drop_references.into_iter().map(reference))
            .chain(each(self.drop_not_null, Rule::NotNull))
            .chain(each(self.drop_valid_values, |it| Rule::ValidValues(it, Vec::new())))
            .chain(each(self.drop_range, |it| Rule::Range(it, None, None)))
            .chain(each(self.drop_length, |it| Rule::Length(it, 0)))
            .chain(each(self.drop_domain, |it| Rule::Domain(it, String::new())))
            .chain(self.drop_subtype.map(Rule::Subtype))
            .chain(each(self.drop_cases, |it| Rule::Depends(it, String::new(), Vec::new())))
            .chain(each(self.drop_shape, |it| Rule::Shape(it, POINT)))
            .chain(each(self.drop_valid_shape, Rule::ValidShape))
            .chain(each(self.drop_check, |it| Rule::Check(it, String::new())))
            .chain(each(self.drop_default, |it| Rule::Default(it, String::new())))
            .chain(each(self.drop_computed, |it| Rule::Computed(it, String::new())))
            .chain(each(self.drop_tracks, |it| Rule::Tracks(it, Tracking::Editor)))
            .chain(self.drop_unique.into_iter().map(|columns| Rule::Unique(columns.0)))
            .chain(self.drop_index.into_iter().map(|columns| Rule::Indexed(columns.0)))
            .map(Alteration::Unconstrain)
    }
}
