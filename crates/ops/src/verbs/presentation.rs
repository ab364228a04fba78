//! What a request says about how a table appears in forms: aliases, descriptions, and the
//! drop-down lists and defaults that depend on another column.

use geostrata_core::{Alteration, Rule, Workspace};
use geostrata_model::{Case, Error, Result, same_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::pair;

/// What holds for a column in the rows where another column has one value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct When {
    /// The column.
    pub column: String,
    /// The other column.
    pub on: String,
    /// Its value, as CSV shows it.
    pub value: String,
    /// The name of the domain, or the default as CSV shows it.
    pub then: String,
}

fn when(text: &str) -> Result<When, String> {
    let parts = pair::<':'>(text).and_then(|(column, rest)| {
        let (on, rest) = pair::<'='>(&rest)?;
        pair::<':'>(&rest).map(|(value, then)| When { column, on, value, then })
    });
    parts.map_err(|_| "write it like diameter:kind=main:main_sizes".to_owned())
}

/// Aliases, descriptions and cases.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Forms")]
#[serde(default)]
pub struct Presentation {
    /// The name that people see for a column, or with no COL for the table; no TEXT drops it
    #[arg(long, value_name = "COL:TEXT", value_parser = pair::<':'>)]
    pub alias: Vec<(String, String)>,
    /// What a column holds, or with no COL the table; no TEXT drops it
    #[arg(long, value_name = "COL:TEXT", value_parser = pair::<':'>)]
    pub description: Vec<(String, String)>,
    /// The column's domain in the rows where column ON has this value
    #[arg(long, value_name = "COL:ON=VALUE:NAME", value_parser = when)]
    pub domain_when: Vec<When>,
    /// The column's default, as plain text, in the rows where column ON has this value
    #[arg(long, value_name = "COL:ON=VALUE:TEXT", value_parser = when)]
    pub default_when: Vec<When>,
}

impl Presentation {
    /// Lays it over what the table has.
    pub(super) fn apply(self, name: &str, draft: &mut Workspace) -> Result<()> {
        for (is_alias, texts) in [(true, self.alias), (false, self.description)] {
            for (column, text) in texts {
                let (table, column) =
                    (draft.schema().table(name)?, Some(column).filter(|it| !it.is_empty()));
                let owner = column.as_ref().map(|it| table.column(it)).transpose()?;
                let mut about = owner.map_or(&table.about, |column| &column.about).clone();
                *(if is_alias { &mut about.alias } else { &mut about.description }) = Some(text);
                draft.alter_table(name, Alteration::Describe(column, about))?;
            }
        }
        for (is_domain, all) in [(true, self.domain_when), (false, self.default_when)] {
            for When { column, on, value, then } in all {
                let definition = draft.schema().definition_of(draft.schema().table(name)?);
                let present = definition.column(&column);
                if let Some(other) =
                    present.and_then(|it| it.depends_on.as_ref()).filter(|it| !same_name(it, &on))
                {
                    let error = Error::refused(format!("it depends on {other} already"));
                    return Err(error.in_table(name).in_column(&column));
                }
                let mut cases = present.map(|it| it.cases.clone()).unwrap_or_default();
                let place = cases.iter().take_while(|case| case.when != value).count();
                cases.extend(
                    (place == cases.len()).then(|| Case { when: value, ..Case::default() }),
                );
                let case = &mut cases[place];
                *(if is_domain { &mut case.domain } else { &mut case.default }) = Some(then);
                draft.alter_table(name, Alteration::Constrain(Rule::Depends(column, on, cases)))?;
            }
        }
        Ok(())
    }
}
