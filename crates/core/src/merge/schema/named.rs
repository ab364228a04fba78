//! Merging the parts of a schema that are [known by name](Named), such as domains.

use geostrata_model::same_name;

use super::{Merger, other};
use crate::Schema;
use crate::merge::Side;
use crate::merge::conflict::Fingerprint;
use crate::merge::triple::{SIDES, Triple};
use crate::named::{Named, placeholder};

impl Merger<'_> {
    /// Those of one kind that both sides come to, in the order of their names. `tables` has
    /// the merged tables.
    pub(super) fn named<T: Named>(&mut self, tables: &Schema) -> Vec<T> {
        let carried = self.sides.each_ref().map(|side| {
            Vec::from_iter(T::all(&side.schema).iter().map(|it| it.carried(&side.schema, tables)))
        });
        let sides = carried.each_ref().map(Vec::as_slice);
        if sides[0] == sides[1] {
            return sides[2].to_vec();
        }
        let mut merged = Schema::default();
        for triple in Triple::align(sides, |a, b| same_name(a.name(), b.name()), |_, _| false) {
            let [ancestor, edit, target] = SIDES.map(|side| triple.original(side));
            let agreed = triple
                .agreed(Clone::clone)
                .or_else(|| T::combine(ancestor, edit?, target?).map(Some));
            let item =
                agreed.unwrap_or_else(|| triple.original(self.settle_named(&triple)).cloned());
            item.into_iter().for_each(|item| merged.put_named(item));
        }
        std::mem::take(T::all_mut(&mut merged))
    }

    /// Records the conflict of something that the sides changed differently, and says whose stands.
    fn settle_named<T: Named>(&mut self, triple: &Triple<T>) -> Side {
        let Some(any) = triple.all().next() else { return Side::Target };
        let says = |side| match (triple.original(Side::Ancestor), triple.original(side)) {
            (_, None) => "dropped it".to_owned(),
            (None, Some(item)) => format!("created it ({})", item.describe()),
            (Some(old), Some(item)) => format!("changed it ({})", item.describe_change(old)),
        };
        let detail =
            format!("the edit {}, and the target {}", says(Side::Edit), says(Side::Target));
        let about = Fingerprint::default().with_json(&SIDES.map(|side| triple.original(side)));
        self.conflict(&placeholder(&any.label()), None, detail, about).unwrap_or(Side::Target)
    }

    /// A domain that one side dropped and the other uses is a conflict.
    pub(super) fn settle_dropped_domains(&mut self, schema: &mut Schema) {
        for side in [Side::Edit, Side::Target] {
            for domain in &self.sides[side as usize].schema.domains {
                if schema.find_domain(&domain.name).is_some() {
                    continue;
                }
                let users = schema.domain_users(&domain.name);
                let Some((table, column)) = users.first() else { continue };
                let detail = format!(
                    "the {} dropped it, and the {side} uses it for {}.{}",
                    other(side),
                    table.name,
                    column.name
                );
                let about = Fingerprint::default().with_json(domain);
                match self.conflict(&placeholder(&domain.label()), None, detail, about) {
                    Some(kept) if kept == other(side) => schema.replace_domain(&domain.name, None),
                    _ => schema.put_named(domain.clone()),
                }
            }
        }
    }
}
