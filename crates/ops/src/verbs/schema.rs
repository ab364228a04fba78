//! The whole model as one TOML file.

use geostrata_core::{Schema, TableDiff};
use geostrata_load::{read_toml, toml_text};
use geostrata_model::definition::Definitions;
use geostrata_model::{Error, Result, hint, same_name};
use geostrata_sql::ViewReader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{At, Change, Previewing};
use crate::reports::Written;
use crate::{Caller, FileName, Files, Operation};

/// Print the whole model as TOML: tables, columns, constraints, domains, views and rules
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct GetSchema {
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
}

/// The model of one state.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Model {
    /// Its parts.
    pub model: Definitions,
    /// The same as the text of a schema file.
    pub toml: String,
}

impl Operation for GetSchema {
    type Report = Model;
    const NAME: &str = "getSchema";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let model = caller.find(self.at.named())?.snapshot.schema().definitions();
        Ok(Model { toml: toml_text(&model)?, model })
    }
}

/// Make the model what a TOML file says, as one state
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ApplySchema {
    /// The file
    pub file: FileName,
    /// Drop the tables, columns and rules that the file lacks
    #[arg(long)]
    #[serde(default)]
    pub force: bool,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

/// What applying a schema file did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AppliedSchema {
    /// The state, and the rows that changed.
    #[serde(flatten)]
    pub written: Written,
    /// Each change to the model, in words.
    pub changes: Vec<String>,
}

/// The table or the columns whose values are not in the schema that a difference leads to.
fn lost_by(diff: &TableDiff, after: &Schema) -> Vec<String> {
    let old = diff.table_before();
    // A table whose key changes is stored anew, under the same columns.
    match after.across_widening(old).or(after.with_other_key(old)) {
        Some(new) => {
            let gone = old.columns.iter().filter(|column| new.counterpart(column).is_none());
            gone.map(|column| format!("column {} of {}", column.name, old.name)).collect()
        }
        None => Vec::from_iter(diff.is_dropped().then(|| format!("table {}", old.name))),
    }
}

impl Operation for ApplySchema {
    type Report = AppliedSchema;
    const NAME: &str = "applySchema";

    fn files(&self) -> Files {
        Files::reading([&self.file])
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let path = caller.input(&self.file)?;
        let wanted: Definitions = read_toml(&path)?;
        let mut draft = self.to.edit(&self.preview, caller)?;
        draft.define(&wanted).map_err(|error| error.in_file(&path))?;
        for view in wanted.views.iter().filter(|it| !draft.base().schema().views.contains(it)) {
            ViewReader::new(&caller.sql(), draft.snapshot(), view)
                .map_err(|error| error.in_file(&path))?;
        }
        super::rules::try_new_queries(&draft, caller).map_err(|error| error.in_file(&path))?;
        let (mut changes, mut lost) = (Vec::new(), Vec::new());
        for diff in draft.base().diff(draft.snapshot())?.tables_and_views() {
            let name = &diff.table().name;
            changes.extend(diff.schema_changes().iter().map(|change| format!("{name}: {change}")));
            lost.extend(lost_by(diff, draft.schema()));
        }
        let is_kept = |name: &str| wanted.rules.iter().any(|rule| same_name(&rule.name, name));
        let rules = draft.base().schema().rules.iter().filter(|rule| !is_kept(&rule.name));
        lost.extend(rules.map(|rule| format!("rule {}", rule.name)));
        if !lost.is_empty() && !self.force {
            return Err(Error::refused(format!("it lacks {}, which would be dropped", lost.join(", ")))
                .in_file(&path)
                .with_hint(hint!("to rename a table or a column, give its old name as `was`; to drop them, add " {force = true})));
        }
        let message = format!("Apply {}", path.file_name().unwrap_or_default().display());
        Ok(AppliedSchema {
            written: Written::commit(draft, &self.to.message.or(message), caller)?,
            changes,
        })
    }
}
