//! A format's conditions across rows and tables, which become rules of the database.

use geostrata_core::Workspace;
use geostrata_model::{Error, Result, RuleDefinition, hint, same_name};
use serde::{Deserialize, Serialize};

use super::PackageFormat;

/// A query that must return nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FormatRule {
    /// Its name among the database's rules.
    pub name: String,
    /// The SQL. An error gives the line of the row whose whole key it returns.
    pub query: String,
    /// What it asks for, in words that an error quotes.
    pub description: Option<String>,
}

impl PackageFormat {
    /// Saves the format's rules, and drops those that only its `earlier` declaration has. A rule
    /// that stays keeps its exceptions.
    pub(super) fn install_rules(
        &self,
        workspace: &mut Workspace,
        earlier: Option<&Self>,
    ) -> Result<()> {
        let has =
            |format: &Self, name: &str| format.rules.iter().any(|it| same_name(&it.name, name));
        for old in earlier.iter().flat_map(|format| &format.rules) {
            if !has(self, &old.name) && workspace.schema().find_rule(&old.name).is_some() {
                workspace.drop_rule(&old.name)?;
            }
        }
        for FormatRule { name, query, description } in &self.rules {
            let present = workspace.schema().find_rule(name);
            let is_ours = |rule: &RuleDefinition| {
                earlier.is_some_and(|format| has(format, name))
                    || rule.query.as_deref().map(str::trim) == Some(query.trim())
            };
            if present.is_some_and(|rule| !is_ours(rule)) {
                return Err(Error::refused(format!("there is another rule {name:?} already"))
                    .with_hint(hint!(
                        "give the format's rule another name, or drop that one with "
                        {strata rule drop}
                    )));
            }
            workspace.save_rule(RuleDefinition {
                description: description.clone(),
                exceptions: present.map(|rule| rule.exceptions.clone()).unwrap_or_default(),
                ..RuleDefinition::query(name, query.trim())
            })?;
        }
        Ok(())
    }
}
