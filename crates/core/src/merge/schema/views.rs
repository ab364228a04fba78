//! Merging saved views. A view's query is one value, which merges like a cell.

use std::sync::Arc;

use geostrata_model::Table;

use super::Merger;
use crate::SavedView;
use crate::merge::Side;
use crate::merge::conflict::Fingerprint;
use crate::merge::triple::{SIDES, Triple};
use crate::named::placeholder;
use crate::schema::one_line;

impl Merger<'_> {
    /// The views that both sides come to, each with the placeholders that claim its name among the
    /// tables' names.
    pub(super) fn views(&mut self) -> Vec<(SavedView, Triple<Arc<Table>>)> {
        let sides = self.sides.each_ref().map(|side| &side.schema.views[..]);
        let mut merged = Vec::new();
        for triple in Triple::align(sides, |a, b| a.is_named(&b.name), |_, _| false) {
            let kept = triple.agreed(|view| view).is_none().then(|| self.settle_view(&triple));
            let view = kept.map_or_else(|| triple.agreed(|view| view)?, |it| triple.original(it));
            let Some(view) = view else { continue };
            let mut claims = Triple::new(
                SIDES.map(|side| triple.original(side).map(|_| placeholder(&view.name))),
            );
            kept.into_iter().for_each(|side| claims.keep(side));
            merged.push((view.clone(), claims));
        }
        merged
    }

    /// Records the conflict of a view that the sides changed differently, and says whose stands.
    fn settle_view(&mut self, triple: &Triple<SavedView>) -> Side {
        let Some(view) = triple.all().next() else { return Side::Target };
        let says = |side| match triple.original(side) {
            Some(view) => format!("defines the view as {}", one_line(&view.query)),
            None => "dropped the view".to_owned(),
        };
        let detail =
            format!("the edit {}, and the target {}", says(Side::Edit), says(Side::Target));
        let about = Fingerprint::default().with_json(&SIDES.map(|side| triple.original(side)));
        self.conflict(&placeholder(&view.name), None, detail, about).unwrap_or(Side::Target)
    }
}
