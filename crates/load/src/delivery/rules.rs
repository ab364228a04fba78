//! Tracing the violations of rules to the lines of a package.

use geostrata_core::{Findings, Snapshot, Violation, key_text, parse_key};
use geostrata_model::{Constraint, Result, RowKey, Value};

use super::check::Planned;
use super::faults::Faults;
use super::listing::{Listing, Origin};
use super::{Check, Fault, Job};
use crate::format::PackageFormat;

/// How many violations the notices of a load into a version describe.
const NOTICED: usize = 10;

impl Job<'_> {
    /// Says which lines will keep the version from being posted. They do not stop the load, since
    /// only a violation that a version has can be accepted as an exception.
    pub(super) fn warn_of_rules(
        &mut self,
        stored: &Snapshot,
        facility: Option<(&PackageFormat, &str)>,
        parts: &[Planned<'_>],
    ) {
        let find = || -> Result<Faults> {
            let (workspace, written) = self.trial(stored, facility, parts)?;
            let after = workspace.snapshot().clone();
            let mut listing = Listing::new(&written, &after, &self.faults, &self.report.package);
            listing.rules(&self.db.findings(workspace, 1)?)?;
            Ok(listing.found)
        };
        match find() {
            Ok(found) if found.count() == 0 => {}
            Ok(found) => {
                let (count, version) = (found.count(), &self.batch.version);
                self.alterations.push(format!(
                    "violations of rules that have to be corrected or accepted before {version} \
                     can be posted: {count}"
                ));
                let first = found.into_list().into_iter().take(NOTICED);
                self.alterations.extend(first.map(|fault| fault.to_string()));
            }
            Err(error) => {
                self.alterations.push(format!("the rules were not checked: {}", error.message()));
            }
        }
    }
}

impl<'a> Listing<'a> {
    /// Notes each violation of a rule that the trial's rows add.
    pub fn rules(&mut self, findings: &Findings) -> Result<()> {
        for violation in findings.broken_rules()? {
            let mut origins = Vec::from_iter(violation.rows.iter().map(|row| self.origin_of(row)));
            // Of several rows the last is blamed, as of a repeated key.
            let place = |origin: &Option<Origin<'_>>| {
                origin.map(|(it, row)| (it.sheet.order, it.rows[row]))
            };
            let last = (0..origins.len()).max_by_key(|&at| place(&origins[at]));
            let own = last.filter(|&at| origins[at].is_some());
            let others = (0..origins.len()).filter(|&at| Some(at) != own);
            let others = others.map(|at| match origins[at] {
                Some((it, row)) => {
                    format!("line {} of {}", it.sheet.lines[it.rows[row]], it.sheet.file)
                }
                None => violation.rows[at].to_string(),
            });
            let message = self.describe(&violation, &Vec::from_iter(others));
            let blamed = match own {
                Some(at) => origins[at],
                None => self.parent_in_package(&violation)?,
            };
            origins.push(blamed);
            match blamed {
                // A cell that could not be read is null in the trial, and may be the whole cause.
                _ if origins.iter().flatten().any(|&origin| self.has_known_fault(origin)) => {}
                Some((written, index)) => {
                    let key = written.sheet.section.indices(&written.target.key);
                    let place = (Some(written.rows[index]), &key[..]);
                    written.sheet.fault(&mut self.found, place, Check::Rule, |_| message);
                }
                None if self.known.count() == 0 => self.found.add((0, 0, 0), || Fault {
                    section: String::new(),
                    file: self.package.to_owned(),
                    line: None,
                    column: String::new(),
                    value: String::new(),
                    check: Check::Rule,
                    message,
                }),
                None => {}
            }
        }
        Ok(())
    }

    fn origin_of(&self, row: &RowKey) -> Option<Origin<'a>> {
        self.origin((self.after.schema().find(&row.table)?, row.key.clone()))
    }

    fn has_known_fault(&self, (written, index): Origin<'_>) -> bool {
        let mut columns = 0..written.sheet.section.columns.len();
        columns.any(|column| written.sheet.has_fault(self.known, written.rows[index], column))
    }

    /// A row of the package that one of the violation's rows belongs to, in a table that the rule
    /// reads. A corrected sample is so blamed for a stored test that now comes before it.
    fn parent_in_package(&self, violation: &Violation) -> Result<Option<Origin<'a>>> {
        for row in &violation.rows {
            let view = self.after.table(&row.table)?;
            let table = view.table();
            let Some(values) = view.get(&parse_key(table, &row.key)?)? else { continue };
            let parent = |constraint: &Constraint| {
                let Constraint::References { columns, table: id, to, .. } = constraint else {
                    return None;
                };
                let parent = self.after.schema().by_id(*id).filter(|_| to.is_empty())?;
                violation.tables.iter().find(|name| parent.is_named(name))?;
                let key = columns.iter().map(|&id| values[table.index_of(id)].clone());
                self.origin((parent, key_text(&Vec::<Value>::from_iter(key))))
            };
            if let Some(origin) = table.constraints.iter().find_map(parent) {
                return Ok(Some(origin));
            }
        }
        Ok(None)
    }

    /// What is wrong, for a submitter who cannot read the rule. `others` are its other rows.
    fn describe(&self, violation: &Violation, others: &[String]) -> String {
        let mut text = match violation.rule.as_str() {
            "" => "it breaks a rule".to_owned(),
            name => format!("it breaks the rule {name}"),
        };
        let rule = self.after.schema().find_rule(&violation.rule);
        text.extend(rule.and_then(|it| it.description.as_ref()).map(|it| format!(" ({it})")));
        if !others.is_empty() {
            text += &format!(" with {}", others.join(" and "));
        }
        format!("{text}: {}", violation.problem)
    }
}
