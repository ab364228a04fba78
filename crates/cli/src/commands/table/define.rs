//! `strata table create` and `strata table alter`

use geostrata_core::{Alteration, Database, NewTable, Rule};
use geostrata_model::{Crs, Error, Field, OnDelete, Result, Table};

use crate::args::{self, Destination, list, pair, parsed};
use crate::report::Report;
use crate::show::outcome::commit;

const TYPES: &str = "\
Types: boolean, int16, int32, integer, float32, number, decimal(P,S), text, binary, date, time,
timestamp, instant, json, geometry.";

/// Create an empty table
#[derive(clap::Args, Debug)]
#[command(after_help = TYPES)]
pub struct Create {
    /// The table's name
    table: String,
    /// The columns; may be repeated
    #[arg(long, value_name = "NAME:TYPE", required = true, num_args = 1.., value_parser = field)]
    column: Vec<Field>,
    /// The key's columns [default: a new surrogate key, fid]
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = args::key)]
    key: Vec<String>,
    /// The coordinate system of the geometry, such as EPSG:28992
    #[arg(long, value_name = "C")]
    crs: Option<String>,
    #[command(flatten)]
    to: Destination,
    #[command(flatten)]
    rules: Rules,
}

/// Change a table's definition, as one state
#[derive(clap::Args, Debug)]
#[command(after_help = format!("Options may be repeated. Drops come first, then renames, then the rest.\n{TYPES}"))]
pub struct Alter {
    /// The table
    table: String,
    /// Give the table another name
    #[arg(long, value_name = "NAME")]
    rename: Option<String>,
    /// Add a column, null in every row
    #[arg(long, value_name = "NAME:TYPE", value_parser = field)]
    add_column: Vec<Field>,
    /// Drop a column and its constraints; earlier states keep its values
    #[arg(long, value_name = "NAME")]
    drop_column: Vec<String>,
    /// Rename a column
    #[arg(long, value_name = "OLD:NEW", value_parser = pair::<':'>)]
    rename_column: Vec<(String, String)>,
    /// Give a column a type that holds all its values
    #[arg(long, value_name = "NAME:TYPE", value_parser = field)]
    widen_column: Vec<Field>,
    /// Say what the coordinates mean; none is changed
    #[arg(long, value_name = "[COL:]C")]
    set_crs: Vec<String>,
    /// Set the columns of files that imports leave out; '' for none
    #[arg(long, value_name = "COLS")]
    ignore: Option<String>,
    #[command(flatten)]
    to: Destination,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    dropped: DroppedRules,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Constraints")]
struct Rules {
    /// Each of these columns has a value
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    not_null: Vec<String>,
    /// No two rows agree in all of these columns
    #[arg(long, value_name = "COLS")]
    unique: Vec<String>,
    /// These columns hold a key of TABLE; add :cascade to delete rows along with it
    #[arg(long, value_name = "COLS:TABLE", value_parser = reference)]
    references: Vec<Rule>,
    /// Make every reference given here cascade
    #[arg(long, requires = "references")]
    cascade: bool,
    /// The column holds one of these values
    #[arg(long, value_name = "COL:A,B", value_parser = pair::<':'>)]
    valid_values: Vec<(String, String)>,
    /// The column lies within these bounds, of which one may be left out
    #[arg(long, value_name = "COL:MIN..MAX", value_parser = range)]
    range: Vec<Rule>,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Dropping constraints")]
struct DroppedRules {
    /// Allow nulls in these columns
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    drop_not_null: Vec<String>,
    /// Allow repeated values in these columns
    #[arg(long, value_name = "COLS")]
    drop_unique: Vec<String>,
    /// Drop the reference from these columns
    #[arg(long, value_name = "COLS")]
    drop_references: Vec<String>,
    /// Drop this column's list of values
    #[arg(long, value_name = "COL")]
    drop_valid_values: Vec<String>,
    /// Drop this column's bounds
    #[arg(long, value_name = "COL")]
    drop_range: Vec<String>,
}

fn field(text: &str) -> Result<Field, String> {
    let (name, ty) = text.rsplit_once(':').ok_or("it needs a type, as in height:number")?;
    Ok(Field::new(name, parsed(ty)?))
}

fn reference(text: &str) -> Result<Rule, String> {
    let (columns, table) = pair::<':'>(text)?;
    Ok(match table.strip_suffix(":cascade") {
        Some(table) => Rule::References(list(&columns), table.to_owned(), OnDelete::Cascade),
        None => Rule::References(list(&columns), table, OnDelete::Refuse),
    })
}

fn range(text: &str) -> Result<Rule, String> {
    let (column, bounds) = pair::<':'>(text)?;
    let (min, max) = bounds.split_once("..").ok_or("it needs bounds, as in height:0..30")?;
    let bound = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    Ok(Rule::Range(column, bound(min), bound(max)))
}

impl Rules {
    fn alterations(self) -> impl Iterator<Item = Alteration> {
        let references = self.references.into_iter().map(move |rule| match rule {
            Rule::References(columns, table, _) if self.cascade => {
                Rule::References(columns, table, OnDelete::Cascade)
            }
            other => other,
        });
        (self.not_null.into_iter().map(Rule::NotNull))
            .chain(self.unique.into_iter().map(|columns| Rule::Unique(list(&columns))))
            .chain(references)
            .chain(
                self.valid_values
                    .into_iter()
                    .map(|(column, values)| Rule::ValidValues(column, list(&values))),
            )
            .chain(self.range)
            .map(Alteration::Constrain)
    }
}

impl DroppedRules {
    fn alterations(self) -> impl Iterator<Item = Alteration> {
        let reference =
            |columns: String| Rule::References(list(&columns), String::new(), OnDelete::default());
        (self.drop_not_null.into_iter().map(Rule::NotNull))
            .chain(self.drop_unique.into_iter().map(|columns| Rule::Unique(list(&columns))))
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

/// Reads `COL:CRS`, or a CRS alone for the table's first geometry column.
fn set_crs(table: &Table, text: &str) -> Result<Alteration> {
    let named = text.split_once(':').and_then(|(name, crs)| Some((table.column(name).ok()?, crs)));
    let (column, crs) = named.or_else(|| Some((table.geometry()?, text))).ok_or_else(|| {
        Error::invalid("it has no geometry column, so it has no CRS").in_table(&table.name)
    })?;
    Ok(Alteration::SetCrs(column.name.clone(), Crs::parse(crs)?))
}

pub fn create(db: &Database, args: Create) -> Result<Report> {
    let (mut draft, name) = (db.edit(&args.to.version)?, &args.table);
    let table = draft.create_table(match &args.key[..] {
        [] => NewTable::surrogate(name, args.column, None),
        key => NewTable::natural(name, args.column, key),
    })?;
    let crs = args.crs.map(|crs| set_crs(&table, &crs)).transpose()?;
    for alteration in crs.into_iter().chain(args.rules.alterations()) {
        draft.alter_table(name, alteration)?;
    }
    commit(draft, &args.to.message.or(format!("Create table {name}")))
}

pub fn alter(db: &Database, args: Alter) -> Result<Report> {
    let mut draft = db.edit(&args.to.version)?;
    let mut table = draft.schema().table(&args.table)?.clone();
    let ignored = args.ignore.as_deref().map(list);
    let alterations = (args.dropped.alterations())
        .chain(args.drop_column.into_iter().map(Alteration::DropColumn))
        .chain(args.rename.map(Alteration::Rename))
        .chain(args.rename_column.into_iter().map(|(old, new)| Alteration::RenameColumn(old, new)))
        .chain(args.add_column.into_iter().map(Alteration::AddColumn))
        .chain(args.widen_column.into_iter().map(Alteration::Widen))
        .chain(ignored.map(Alteration::Ignore))
        .chain(args.rules.alterations());
    for alteration in alterations {
        table = draft.alter_table(&table.name, alteration)?;
    }
    for crs in &args.set_crs {
        table = draft.alter_table(&table.name, set_crs(&table, crs)?)?;
    }
    commit(draft, &args.to.message.or(format!("Alter table {}", args.table)))
}
