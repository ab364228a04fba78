//! Rules as a part of a state's schema, and defining them.
//!
//! A rule names its tables, so wherever a table may get another name, its rules [follow](follow).

mod changes;
mod enforce;
mod engine;
mod follow;
mod lapse;
mod needs;
mod violation;

use geostrata_model::{Crs, Error, Exception, Result, RuleDefinition, RuleKind, hint, same_name};

pub use self::engine::{Examined, Reads, RuleEngine};
pub use self::violation::{Size, Violation, violation_id};
use crate::edit::check_name;
use crate::{Schema, Workspace};

/// A millimetre in metres, and about the same in degrees.
const USUAL_TOLERANCE: f64 = 0.001;
const USUAL_TOLERANCE_IN_DEGREES: f64 = 1e-8;
/// The most exceptions of a rule. Every commit that changes a definition stores them again.
const MOST_EXCEPTIONS: usize = 100_000;

pub(crate) fn without_exceptions(rule: &RuleDefinition) -> RuleDefinition {
    RuleDefinition { exceptions: Vec::new(), ..rule.clone() }
}

/// A rule's exceptions, by the ids of their violations.
fn exceptions_of(rule: &RuleDefinition) -> std::collections::HashMap<String, &Exception> {
    rule.exceptions.iter().map(|it| (violation_id(rule, &it.rows, &it.at), it)).collect()
}

impl Schema {
    /// The rule with this name, whatever the case.
    pub fn find_rule(&self, name: &str) -> Option<&RuleDefinition> {
        self.named(name)
    }

    /// Like [`find_rule`](Self::find_rule), but a missing rule is an error.
    pub fn rule(&self, name: &str) -> Result<&RuleDefinition> {
        self.named(name).ok_or_else(|| {
            Error::not_found(format!("there is no rule {name:?}"))
                .with_hint(hint!({strata rule list} " shows the rules"))
        })
    }

    /// The coordinate system of a topology rule's tables. Fails unless they all have it.
    fn crs_of(&self, rule: &RuleDefinition) -> Result<Option<&Crs>> {
        let mut all = Vec::new();
        for name in &rule.tables {
            let column = self.table(name)?.geometry();
            all.push(
                column.ok_or_else(|| Error::invalid("it has no geometry").in_table(name))?.crs(),
            );
        }
        match all[..] {
            [Some(a), Some(b)] if !a.is_equivalent(b) => Err(Error::invalid(format!(
                "{} is in {a}, and {} is in {b}",
                rule.tables[0], rule.tables[1]
            ))
            .with_hint("write the rule as a query, with ST_Transform")),
            _ => Ok(all.into_iter().flatten().next()),
        }
    }

    /// The rule as it is stored, unless something is wrong with it.
    fn canonical_rule(&self, mut rule: RuleDefinition) -> Result<RuleDefinition> {
        check_name("rule", &rule.name)?;
        let is_query = rule.kind == RuleKind::Query;
        if is_query != rule.query.is_some() {
            return Err(Error::invalid("a rule has a query if, and only if, its kind is query"));
        }
        if rule.kind.is_about_pairs() {
            rule.tables.dedup_by(|a, b| same_name(a, b));
        }
        if !rule.kind.tables().contains(&rule.tables.len()) {
            return Err(Error::invalid(match rule.kind.tables().into_inner() {
                (_, 0) => "a query names its own tables",
                (1, 1) => "this kind of rule is about one table",
                (1, _) => "this kind of rule is about one table or two",
                _ => "this kind of rule is about two tables",
            }));
        }
        for name in &mut rule.tables {
            *name = self.table(name)?.name.clone();
        }
        if matches!(&rule.tables[..], [one, other] if one == other) {
            return Err(Error::invalid("this kind of rule is about two different tables"));
        }
        // Coordinates of no known system may well be degrees.
        let usual = match self.crs_of(&rule)?.is_none_or(Crs::is_geographic) {
            true => USUAL_TOLERANCE_IN_DEGREES,
            false => USUAL_TOLERANCE,
        };
        rule.tolerance = match rule.tolerance {
            Some(_) if is_query => return Err(Error::invalid("a query has no tolerance")),
            Some(given) if !(given >= 0.0 && given.is_finite()) => {
                return Err(Error::invalid("the tolerance is negative or not finite"));
            }
            given => given.or((!is_query).then_some(usual)),
        };
        rule.description.take_if(|text| text.trim().is_empty());
        if rule.exceptions.iter().any(|it| it.reason.trim().is_empty()) {
            return Err(Error::invalid("an exception needs a reason"));
        }
        if rule.exceptions.iter().filter_map(|it| it.size).any(|it| it < 0.0 || !it.is_finite()) {
            return Err(Error::invalid("the size of an exception is negative or not finite"));
        }
        if rule.exceptions.len() > MOST_EXCEPTIONS {
            return Err(Error::invalid(format!(
                "it can have at most {MOST_EXCEPTIONS} exceptions"
            )));
        }
        let by_id = std::collections::BTreeMap::from_iter(exceptions_of(&rule));
        rule.exceptions = by_id.into_values().cloned().collect();
        Ok(rule)
    }

    /// What an account with limited grants is shown of the rules: the topology of tables that it
    /// has. A query, or an exception, may quote rows that it does not.
    pub(crate) fn take_visible_rules(&mut self, source: &Self) {
        let is_seen = |rule: &&RuleDefinition| {
            rule.query.is_none() && rule.tables.iter().all(|name| self.find(name).is_some())
        };
        self.rules = source.rules.iter().filter(is_seen).map(without_exceptions).collect();
    }
}

/// Says which rule an error is about.
fn in_rule(rule: &RuleDefinition, error: Error) -> Error {
    error.within(format_args!("in rule {}", rule.name))
}

impl Workspace {
    /// Saves a rule, in place of any of its name. Rows that break it already stop nobody.
    pub fn save_rule(&mut self, rule: RuleDefinition) -> Result<()> {
        let prepare = || {
            let rule = self.schema().canonical_rule(rule.clone())?;
            self.work.tables_of(&rule).map(|_| rule)
        };
        let rule = prepare().map_err(|error| in_rule(&rule, error))?;
        self.work.schema_mut().put_named(rule);
        Ok(())
    }

    /// Drops a rule with its exceptions. Earlier states still have it.
    pub fn drop_rule(&mut self, name: &str) -> Result<()> {
        self.schema().rule(name)?;
        self.work.schema_mut().remove_named::<RuleDefinition>(name);
        Ok(())
    }

    /// Accepts as exceptions the violations of a rule that have these ids.
    pub fn accept_violations(&mut self, rule: &str, ids: &[String], reason: &str) -> Result<()> {
        let mut rule = self.schema().rule(rule)?.clone();
        let found = self.work.all_violations(&rule)?;
        let found =
            std::collections::HashMap::<_, _>::from_iter(found.iter().map(|it| (&it.id, it)));
        for id in ids {
            let Violation { rows, at, size, .. } = found.get(id).ok_or_else(|| {
                Error::not_found(format!("the rule {} has no violation {id:?} here", rule.name))
                    .with_hint(hint!(
                        {strata validate} " lists them; to accept one that only a post would add, "
                        "reconcile the version first"
                    ))
            })?;
            rule.exceptions.push(Exception {
                rows: rows.clone(),
                at: at.clone(),
                size: size.map(|size| size.amount),
                reason: reason.to_owned(),
            });
        }
        self.save_rule(rule)
    }

    /// Withdraws the exceptions for the violations that have these ids.
    pub fn withdraw_exceptions(&mut self, rule: &str, ids: &[String]) -> Result<()> {
        let rule = self.schema().rule(rule)?;
        let mut left = exceptions_of(rule);
        if let Some(id) = ids.iter().find(|id| !left.contains_key(*id)) {
            return Err(Error::not_found(format!(
                "the rule {} has no exception {id:?}",
                rule.name
            )));
        }
        left.retain(|id, _| !ids.contains(id));
        let exceptions = left.into_values().cloned().collect();
        self.save_rule(RuleDefinition { exceptions, ..rule.clone() })
    }
}
