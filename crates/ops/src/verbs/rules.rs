//! Rules over many rows or tables, their violations, and the exceptions to them.

use geostrata_core::{Draft, violation_id};
use geostrata_load::export_saved_view;
use geostrata_model::{Error, Result, RuleDefinition, RuleKind, StateId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{At, Change, Paging, Previewing, Style, Writing};
use crate::reports::{ViolationInfo, Written, violation_rows};
use crate::values::Names;
use crate::{Caller, FileName, Files, Operation};

/// What a rule asks for. Exactly one is given.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[group(required = true, multiple = false)]
#[serde(default)]
pub struct Requirement {
    /// No two shapes overlap, within a table or between two
    #[arg(long, value_name = "T[,OTHER]")]
    pub no_overlap: Option<Names>,
    /// The polygons of a table enclose no area that they do not cover
    #[arg(long, value_name = "T")]
    pub no_gaps: Option<Names>,
    /// The shapes of the second table cover each shape of the first
    #[arg(long, value_name = "T,OTHER")]
    pub covered_by: Option<Names>,
    /// Each point lies on a line
    #[arg(long, value_name = "POINTS,LINES")]
    pub point_on_line: Option<Names>,
    /// Each point lies at an end of a line
    #[arg(long, value_name = "POINTS,LINES")]
    pub point_at_end: Option<Names>,
    /// Each end of a line lies at a point
    #[arg(long, value_name = "LINES,POINTS")]
    pub ends_at_points: Option<Names>,
    /// Each end of a line meets a line of the same table
    #[arg(long, value_name = "T")]
    pub no_dangles: Option<Names>,
    /// Lines meet only where one of them ends, within a table or between two
    #[arg(long, value_name = "T[,OTHER]")]
    pub no_crossings: Option<Names>,
    /// This query returns nothing; each row that it does return is a violation
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    pub query: Option<String>,
}

impl Requirement {
    fn rule(self, name: &str) -> Result<RuleDefinition> {
        let kinds = [
            (RuleKind::NoOverlap, self.no_overlap),
            (RuleKind::NoGaps, self.no_gaps),
            (RuleKind::CoveredBy, self.covered_by),
            (RuleKind::PointOnLine, self.point_on_line),
            (RuleKind::PointAtEnd, self.point_at_end),
            (RuleKind::EndsAtPoints, self.ends_at_points),
            (RuleKind::NoDangles, self.no_dangles),
            (RuleKind::NoCrossings, self.no_crossings),
        ];
        let given = kinds
            .into_iter()
            .filter_map(|(kind, tables)| Some(RuleDefinition::topology(name, kind, &tables?.0)))
            .chain(self.query.map(|sql| RuleDefinition::query(name, sql)));
        match <[RuleDefinition; 1]>::try_from(Vec::from_iter(given)) {
            Ok([rule]) => Ok(rule),
            Err(_) => Err(Error::invalid("a rule needs either a query or one kind of topology")),
        }
    }
}

/// Runs the queries of a draft's new rules within the caller's limits, which do not hold when the
/// rules are enforced. Otherwise a rule would be a way around them.
pub(super) fn try_new_queries(draft: &Draft, caller: &Caller<'_>) -> Result<()> {
    let geostrata_sql::Limits { time, memory } = caller.limits.sql;
    if time.is_none() && memory.is_none() {
        return Ok(());
    }
    let is_new = |sql: &&String| {
        draft.base().schema().rules.iter().all(|old| old.query.as_ref() != Some(sql))
    };
    for sql in draft.schema().rules.iter().filter_map(|rule| rule.query.as_ref()).filter(is_new) {
        caller.sql().query_in(draft, sql)?.values()?;
    }
    Ok(())
}

/// Add a rule; rows that break it already stop nobody
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AddRule {
    /// The rule's name
    pub name: String,
    /// What it asks for.
    #[command(flatten)]
    #[serde(flatten)]
    pub requirement: Requirement,
    /// Places this near count as one, in the table's units [default: 0.001, or 1e-8 for degrees]
    #[arg(long, value_name = "DISTANCE", allow_negative_numbers = true)]
    pub tolerance: Option<f64>,
    /// What the rule is for
    #[arg(long, value_name = "TEXT")]
    pub description: Option<String>,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
}

impl Operation for AddRule {
    type Report = Written;
    const NAME: &str = "addRule";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&Previewing::default(), caller)?;
        if let Some(other) = draft.schema().find_rule(&self.name) {
            return Err(Error::refused(format!("there is a rule {:?} already", other.name)));
        }
        draft.save_rule(RuleDefinition {
            tolerance: self.tolerance,
            description: self.description,
            ..self.requirement.rule(&self.name)?
        })?;
        try_new_queries(&draft, caller)?;
        Written::commit(draft, &self.to.message.or(format!("Add rule {}", self.name)), caller)
    }
}

/// List the rules, with their exceptions
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListRules {
    /// Only this rule
    pub name: Option<String>,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
}

/// The rules of one state.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rules {
    /// In the order of their names.
    pub rules: Vec<RuleDefinition>,
    /// For each rule by its name, the ids of its exceptions, in their order.
    pub exception_ids: std::collections::BTreeMap<String, Vec<String>>,
}

impl Operation for ListRules {
    type Report = Rules;
    const NAME: &str = "listRules";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let at = caller.find(self.at.named())?.snapshot;
        let rules = match &self.name {
            Some(name) => vec![at.schema().rule(name)?.clone()],
            None => at.schema().rules.clone(),
        };
        let ids = |rule: &RuleDefinition| {
            let ids = rule.exceptions.iter().map(|it| violation_id(rule, &it.rows, &it.at));
            (rule.name.clone(), ids.collect())
        };
        Ok(Rules { exception_ids: rules.iter().map(ids).collect(), rules })
    }
}

/// Drop a rule with its exceptions; earlier states keep it
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct DropRule {
    /// The rule
    pub name: String,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

impl Operation for DropRule {
    type Report = Written;
    const NAME: &str = "dropRule";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&self.preview, caller)?;
        draft.drop_rule(&self.name)?;
        Written::commit(draft, &self.to.message.or(format!("Drop rule {}", self.name)), caller)
    }
}

fn require_some(ids: &[String]) -> Result<()> {
    if ids.is_empty() {
        Err(Error::invalid("give the id of at least one violation"))
    } else {
        Ok(())
    }
}

/// Accept violations of a rule as exceptions, so that they stop no post
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AcceptViolations {
    /// The rule
    pub name: String,
    /// The violations, by the ids that a validation or a refused post gave
    #[arg(value_name = "ID", required = true)]
    pub ids: Vec<String>,
    /// Why they are acceptable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: String,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

impl Operation for AcceptViolations {
    type Report = Written;
    const NAME: &str = "acceptViolations";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&self.preview, caller)?;
        require_some(&self.ids)?;
        draft.accept_violations(&self.name, &self.ids, &self.reason)?;
        let message = format!("Accept an exception to rule {}", self.name);
        Written::commit(draft, &self.to.message.or(message), caller)
    }
}

/// Withdraw exceptions to a rule, so that they count as violations again
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct WithdrawExceptions {
    /// The rule
    pub name: String,
    /// The exceptions, by the ids of their violations
    #[arg(value_name = "ID", required = true)]
    pub ids: Vec<String>,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
}

impl Operation for WithdrawExceptions {
    type Report = Written;
    const NAME: &str = "withdrawExceptions";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&Previewing::default(), caller)?;
        require_some(&self.ids)?;
        draft.withdraw_exceptions(&self.name, &self.ids)?;
        let message = format!("Withdraw an exception to rule {}", self.name);
        Written::commit(draft, &self.to.message.or(message), caller)
    }
}

/// Find every violation of the rules
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Validate {
    /// The state to check: NAME, or NAME@X for a state id, marker or moment [default: default]
    #[arg(value_name = "REF")]
    pub at: Option<String>,
    /// Only this rule
    #[arg(long, value_name = "NAME")]
    pub rule: Option<String>,
    /// Also list, and write, the violations that have been accepted
    #[arg(long)]
    #[serde(default)]
    pub with_exceptions: bool,
    /// Which of them to list.
    #[command(flatten)]
    #[serde(flatten)]
    pub paging: Paging,
    /// Add each place in longitude and latitude, as the tiles place it
    #[arg(skip)]
    #[serde(default)]
    pub map: bool,
    /// Write them all to a file, each with its place
    #[arg(long, value_name = "FILE")]
    pub out: Option<FileName>,
    /// How the file is written.
    #[command(flatten)]
    #[serde(flatten)]
    pub writing: Writing,
}

/// What checking the rules of one state found.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    /// How many violations there are, without those that have been accepted.
    pub violations: usize,
    /// How many have been accepted as exceptions.
    pub exceptions: usize,
    /// The state.
    pub at: StateId,
    /// Each rule that was checked.
    pub rules: Vec<RuleCounts>,
    /// The violations, or a page of them.
    pub violation_details: Vec<ViolationInfo>,
    /// The file that was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// How often one rule is broken.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RuleCounts {
    /// The rule.
    pub rule: String,
    /// Its violations, without those that have been accepted.
    pub violations: usize,
    /// Those that have been accepted.
    pub exceptions: usize,
}

impl Operation for Validate {
    type Report = Validation;
    const NAME: &str = "validate";
    const READS_ONLY: bool = true;

    fn files(&self) -> Files {
        Files::writing(&self.out, self.writing.overwrite)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let to = self.out.as_ref().map(|out| self.writing.to(out, caller)).transpose()?;
        let (offset, limit) = caller.page(self.paging)?;
        let at = caller.find(self.at.as_deref())?.snapshot;
        let mut found = at.validate(self.rule.as_deref())?;
        let checked = match &self.rule {
            Some(name) => std::slice::from_ref(at.schema().rule(name)?),
            None => &at.schema().rules,
        };
        // An account with limited grants may break a rule that it cannot list.
        let names = checked.iter().map(|it| &it.name).chain(found.iter().map(|it| &it.rule));
        let counts = |rule: &String| {
            let own = found.iter().filter(|it| it.rule == *rule);
            let exceptions = own.clone().filter(|it| it.exception.is_some()).count();
            RuleCounts { rule: rule.clone(), violations: own.count() - exceptions, exceptions }
        };
        let rules =
            Vec::from_iter(std::collections::BTreeSet::from_iter(names).into_iter().map(counts));
        found.retain(|it| self.with_exceptions || it.exception.is_none());
        if let Some(to) = &to {
            let rows = violation_rows(&found)?;
            export_saved_view("violations", rows, to, None, caller.session.now(), caller.progress)?;
        }
        let page = found.iter().skip(offset).take(limit);
        let style = Style { map: self.map, ..Style::default() };
        Ok(Validation {
            violations: rules.iter().map(|it| it.violations).sum(),
            exceptions: rules.iter().map(|it| it.exceptions).sum(),
            at: at.id(),
            rules,
            violation_details: ViolationInfo::all(page, style, &at, caller)?,
            file: self.out.map(|out| out.to_string()),
        })
    }
}
