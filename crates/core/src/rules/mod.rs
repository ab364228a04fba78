//! Rules as a part of a state's schema: defining them, and comparing and merging them.
//!
//! A rule names its tables, so wherever a table may get another name, its rules [follow](follow).

mod enforce;
mod engine;
mod follow;
mod violation;

use geostrata_model::{Crs, Error, Exception, Result, RuleDefinition, RuleKind, hint, same_name};

pub use self::engine::{Examined, Reads, RuleEngine};
pub use self::violation::{Violation, violation_id};
use crate::edit::check_name;
use crate::named::Named;
use crate::{Schema, Snapshot, Workspace};

/// A millimetre in metres, and about the same in degrees.
const USUAL_TOLERANCE: f64 = 0.001;
const USUAL_TOLERANCE_IN_DEGREES: f64 = 1e-8;
/// The most exceptions of a rule. Every commit that changes a definition stores them again.
const MOST_EXCEPTIONS: usize = 100_000;

fn without_exceptions(rule: &RuleDefinition) -> RuleDefinition {
    RuleDefinition { exceptions: Vec::new(), ..rule.clone() }
}

/// A rule's exceptions, by the ids of their violations.
fn exceptions_of(rule: &RuleDefinition) -> std::collections::HashMap<String, &Exception> {
    rule.exceptions.iter().map(|it| (violation_id(rule, &it.rows, &it.at), it)).collect()
}

impl Named for RuleDefinition {
    const KIND: &str = "rule";

    fn name(&self) -> &str {
        &self.name
    }

    fn all(schema: &Schema) -> &[Self] {
        &schema.rules
    }

    fn all_mut(schema: &mut Schema) -> &mut Vec<Self> {
        &mut schema.rules
    }

    fn describe(&self) -> String {
        let bare = without_exceptions(self);
        match self.exceptions.is_empty() {
            true => self.to_string(),
            false => format!("{self}, {}", self.describe_change(&bare)),
        }
    }

    fn describe_change(&self, old: &Self) -> String {
        let mut parts = Vec::new();
        if old.to_string() != self.to_string() {
            parts.push(format!("from {old} to {self}"));
        }
        if old.description != self.description {
            parts.push(format!("described as {:?}", self.description.as_deref().unwrap_or("")));
        }
        let (then, now) = (exceptions_of(old), exceptions_of(self));
        let subject = |it: &Exception| violation::subject(&it.rows, &it.at);
        for it in &old.exceptions {
            if !now.contains_key(&violation_id(old, &it.rows, &it.at)) {
                parts.push(format!("exception for {} withdrawn", subject(it)));
            }
        }
        for it in &self.exceptions {
            let earlier = then.get(&violation_id(self, &it.rows, &it.at));
            if earlier.is_none_or(|earlier| earlier.reason != it.reason) {
                parts.push(format!("exception for {} accepted: {:?}", subject(it), it.reason));
            }
        }
        if parts.is_empty() {
            parts.push("another order or spelling".to_owned());
        }
        parts.join(", ")
    }

    fn carried(&self, from: &Schema, to: &Schema) -> Self {
        to.adopted(self, from)
    }

    /// Each exception merges on its own, so that two versions can each accept some. Where both
    /// changed the same one, the target's stands.
    fn combine(ancestor: Option<&Self>, edit: &Self, target: &Self) -> Option<Self> {
        let (ours, theirs) = (without_exceptions(edit), without_exceptions(target));
        let mut combined = match ancestor.map(without_exceptions) {
            _ if ours == theirs => theirs,
            Some(then) if then == ours => theirs,
            Some(then) if then == theirs => ours,
            _ => return None,
        };
        let then = ancestor.map(exceptions_of).unwrap_or_default();
        let (ours, theirs) = (exceptions_of(edit), exceptions_of(target));
        let ids = std::collections::BTreeSet::from_iter(ours.keys().chain(theirs.keys()));
        for id in ids {
            let kept = if theirs.get(id) == then.get(id) { &ours } else { &theirs };
            combined.exceptions.extend(kept.get(id).map(|&it| it.clone()));
        }
        Some(combined)
    }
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
    let named = Error::new(error.kind(), format!("in rule {}: {}", rule.name, error.in_full()));
    error.advice().cloned().into_iter().fold(named, Error::with_hint)
}

impl Snapshot {
    /// The names of the tables that a rule reads. Fails if it cannot be checked in this state.
    fn tables_of(&self, rule: &RuleDefinition) -> Result<Vec<String>> {
        match &rule.query {
            Some(sql) => engine::rule_engine()?.reads(sql, &self.examined()).map(|it| it.tables),
            None => self.schema.crs_of(rule).map(|_| rule.tables.clone()),
        }
    }

    /// Fails if a rule that `before` had too would now read other columns: a table's next geometry
    /// column, or in a subquery a column of the same name in the query around it.
    fn require_same_meaning(&self, rule: &RuleDefinition, before: &Self) -> Result<()> {
        let Some(old) = before.schema.find_rule(&rule.name) else { return Ok(()) };
        for name in &rule.tables {
            let now = self.schema.table(name)?;
            let geometry = before.schema.successor(now).and_then(|then| then.geometry());
            if geometry.is_some_and(|column| now.counterpart(column).is_none()) {
                return Err(Error::invalid("its geometry would be dropped").in_table(name));
            }
        }
        let (Some(then), Some(now)) = (&old.query, &rule.query) else { return Ok(()) };
        let is_same_query = self.schema.adopted(old, &before.schema).query == rule.query;
        if !is_same_query || self.schema.views != before.schema.views {
            return Ok(());
        }
        let engine = engine::rule_engine()?;
        let Ok(then) = engine.reads(then, &before.examined()) else { return Ok(()) };
        let now = engine.reads(now, &self.examined())?;
        match then.outer_columns.symmetric_difference(&now.outer_columns).next() {
            Some(column) => {
                Err(Error::invalid(format!("a subquery would take {column} for another column")))
            }
            None => Ok(()),
        }
    }

    /// Fails if the changes since `before` have taken away something that a rule needs.
    pub(crate) fn require_rules_fit(&self, before: &Self) -> Result<()> {
        if self.schema.rules.is_empty() || self.schema == before.schema {
            return Ok(());
        }
        for rule in &self.schema.rules {
            let fits = self.tables_of(rule).and_then(|_| self.require_same_meaning(rule, before));
            fits.map_err(|error| {
                let message =
                    format!("the rule {} would lack what it needs: {}", rule.name, error.in_full());
                Error::refused(message).with_hint(hint!(
                    "keep what it needs, or first drop the rule with " {strata rule drop}
                ))
            })?;
        }
        Ok(())
    }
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
            let Violation { rows, at, .. } = found.get(id).ok_or_else(|| {
                Error::not_found(format!("the rule {} has no violation {id:?} here", rule.name))
                    .with_hint(hint!(
                        {strata validate} " lists them; to accept one that only a post would add, "
                        "reconcile the version first"
                    ))
            })?;
            let reason = reason.to_owned();
            rule.exceptions.push(Exception { rows: rows.clone(), at: at.clone(), reason });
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
