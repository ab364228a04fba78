//! Describing and merging the changes to a rule.

use geostrata_model::{Exception, RuleDefinition};

use super::{exceptions_of, violation, violation_id, without_exceptions};
use crate::Schema;
use crate::named::Named;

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
            if earlier
                .is_none_or(|earlier| (&earlier.reason, earlier.size) != (&it.reason, it.size))
            {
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
