//! An export that has come back before: only what is new in it counts as an edit.
//!
//! Its record still names the state that it went out from. Against that alone, its new rows would
//! be added twice, and a cell that was changed twice would conflict with itself. So each import and
//! load leaves a receipt with the edits that it took.

use std::collections::HashSet;
use std::str::FromStr;

use geostrata_core::{Draft, Receipt, Side, key_text};
use geostrata_model::{Error, KeyKind, Result, StateId, Token, Value, hint};

use super::edits::{EditList, EditedRow};
use super::keys::Keys;
use super::kinship::{Clue, Kinship, Verdict, by_origin, has_cell, spelled};
use super::receipts::{self, Content};
use super::{Changes, Edits, Returned, Terms};

/// What the user says of a file, where an export has been copied and it is not clear which copy
/// this is.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum WhichCopy {
    /// It is the file that came back before, so the edits that it no longer has are taken back.
    Same,
    /// It is another copy, so the edits that came back before stay.
    Other,
}

impl FromStr for WhichCopy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "same" => Ok(Self::Same),
            "other" => Ok(Self::Other),
            _ => Err(Error::invalid(format!("{text:?} is neither same nor other"))),
        }
    }
}

/// An earlier return, as the file at hand relates to it.
struct Earlier {
    content: Content<EditList>,
    state: StateId,
    in_effect: bool,
    waits_in: Option<String>,
    kinship: Kinship,
}

/// What a layer's own receipt will say of the earlier ones.
#[derive(Clone, Copy, Default)]
pub(super) struct Succession {
    pub number: usize,
    pub continues: Option<usize>,
    /// Whether the receipt that it continues has all the same edits, so that none is needed.
    is_repeat: bool,
}

impl Returned<'_> {
    /// The edits of some layers that the version has had before. Their new rows get their ids back.
    pub(super) fn recall(
        &mut self,
        draft: &Draft,
        layers: &[usize],
        terms: &Terms<'_>,
    ) -> Result<Changes> {
        let mut lists = Vec::new();
        for &index in layers {
            let edits = &mut self.edits[index];
            let taken = edits.recall(draft, terms, &mut self.notices);
            lists.push(taken.map_err(|error| error.in_file(&edits.file).in_table(&edits.name))?);
        }
        let layers = || {
            let edits = layers.iter().map(|&index| &self.edits[index]);
            edits.zip(&lists).map(|(edits, list)| (edits.base.schema(), &*edits.table, list))
        };
        let keys = Keys::of_layers(layers());
        Ok(Changes(layers().map(|layer| keys.translate_layer(layer)).collect()))
    }

    /// Has a draft store the receipts for the edits that have been merged into it.
    pub fn add_receipts(&self, draft: &mut Draft, terms: &Terms<'_>) {
        for edits in &self.edits {
            let Some(export) = edits.export else { continue };
            let Succession { number, continues, is_repeat } = edits.succession;
            // Only its new rows could come twice, and a working copy knows the rest from its journal.
            let new_rows = (terms.is_checkin).then(|| EditList {
                rows: edits.rows().iter().filter(|row| row.id.is_some()).cloned().collect(),
                added: edits.list.added.clone(),
                ..EditList::default()
            });
            let has_news = match &new_rows {
                Some(list) => !list.rows.is_empty(),
                None => !is_repeat && (continues.is_some() || !edits.list.is_empty()),
            };
            if has_news {
                let content = Content {
                    number,
                    continues: continues.filter(|_| !terms.is_checkin),
                    place: terms.place.clone(),
                    is_checkin: terms.is_checkin,
                    edits: new_rows.as_ref().unwrap_or(&edits.list),
                };
                draft.add_receipt(
                    edits.base.id(),
                    (export, edits.table.id),
                    spelled(&content).as_bytes(),
                );
            }
            if edits.is_partial {
                terms.place.note_partial_export(draft, &edits.table);
            }
        }
    }
}

impl Edits<'_> {
    fn recall(
        &mut self,
        draft: &Draft,
        terms: &Terms<'_>,
        notices: &mut Vec<String>,
    ) -> Result<EditList> {
        let mut earlier = self.earlier_returns(draft, terms)?;
        self.require_none_waiting(&earlier, terms)?;
        let continued = self.continued(&earlier, terms)?;
        let continued = continued.map(|index| earlier.remove(index));
        let mut taken = EditList::default();
        let mut states = Vec::new();
        if let Some(Earlier { content, state, kinship, .. }) = continued {
            for (at, other, _) in kinship.new_rows {
                self.list.rows[at].id = content.edits.rows[other].id;
            }
            self.succession.continues = Some(content.number);
            self.succession.is_repeat =
                content.place == terms.place && spelled(&content.edits) == spelled(&self.list);
            taken = content.edits;
            states.push(state);
        }
        for other in earlier.iter().rev() {
            let recognized = self.take_ids(other);
            if other.in_effect && other.kinship.kept > 0 {
                self.add_shared(other, &recognized, &mut taken);
                states.push(other.state);
            }
        }
        if let Some(state) = states.into_iter().max() {
            notices.push(format!(
                "{}: edits of this export that came back before, up to state {state}, were passed over; an import with state {} as its base would take them all",
                self.name,
                self.base.id()
            ));
            for field in std::mem::take(&mut taken.widened) {
                if !self.list.widened.iter().any(|other| other.name == field.name) {
                    self.list.widened.push(field);
                }
            }
            taken.widened.clone_from(&self.list.widened);
            taken.added.clone_from(&self.list.added);
            taken.dropped.retain(|name| self.list.dropped.contains(name));
        }
        Ok(taken)
    }

    /// The last return of each copy of the export, oldest first.
    fn earlier_returns(&mut self, draft: &Draft, terms: &Terms<'_>) -> Result<Vec<Earlier>> {
        let Some(export) = self.export else { return Ok(Vec::new()) };
        let mut all = receipts::read(draft, &self.base, (Some(export), self.table.id))?;
        self.succession.number =
            all.iter().map(|(content, _)| content.number + 1).max().unwrap_or(0);
        // Equal rows in two working copies are two, and their journals say which are not.
        all.retain(|(content, _)| !(content.is_checkin && terms.is_checkin));
        if all.is_empty() && export == Token(0) {
            all.extend(self.imported_by_format_1(draft, terms)?);
            self.succession.number += 1;
        }
        let in_effect = all.iter().filter(|(_, receipt)| receipt.in_effect);
        let superseded =
            HashSet::<usize>::from_iter(in_effect.filter_map(|(content, ..)| content.continues));
        all.retain(|(content, ..)| !superseded.contains(&content.number));
        let relate = |(mut content, Receipt { state, in_effect, waits_in, .. }): (
            Content<EditList>,
            Receipt,
        )| {
            self.align(&mut content.edits);
            let kinship = Kinship::of(&self.table, &self.list, &content.edits);
            Earlier {
                content,
                state,
                in_effect: in_effect && !terms.repeats_edits,
                waits_in,
                kinship,
            }
        };
        Ok(all.into_iter().map(relate).collect())
    }

    /// Gives the cells of an earlier return the indices of this one's. Those of an added column
    /// that the file no longer has are left out, and so stay in the database.
    fn align(&self, earlier: &mut EditList) {
        let width = self.table.columns.len();
        let place = |index: usize| {
            let Some(added) = index.checked_sub(width) else { return Some(index) };
            let name = &earlier.added.get(added)?.name;
            Some(width + self.list.added.iter().position(|field| field.is_named(name))?)
        };
        for row in &mut earlier.rows {
            row.cells.retain_mut(|(index, _)| place(*index).map(|place| *index = place).is_some());
        }
    }

    /// A new row that waits in another version would be there twice once both are posted, unless
    /// the two are equal.
    fn require_none_waiting(&self, earlier: &[Earlier], terms: &Terms<'_>) -> Result<()> {
        for other in earlier.iter().filter(|_| terms.copy != Some(WhichCopy::Other)) {
            let is_revised =
                |(.., clue): &(usize, usize, Clue)| !matches!(clue, Clue::Everything | Clue::Cells);
            if let Some(version) = &other.waits_in
                && self.table.key_kind == KeyKind::Surrogate
                && other.kinship.new_rows.iter().any(is_revised)
                && other.kinship.verdict(terms.place.nearness(&other.content.place))
                    != Verdict::Other
            {
                return Err(Error::refused(format!(
                    "its new rows seem to be corrections of those that this export brought to version {version}, which has not posted them"
                ))
                .with_hint(hint!(
                    "take it into {version}, or delete that version first; "
                    "or if it is another copy, add " {copy = "other"}
                )));
            }
        }
        Ok(())
    }

    /// Which of the earlier returns was of this very copy, if any.
    fn continued(&self, earlier: &[Earlier], terms: &Terms<'_>) -> Result<Option<usize>> {
        let said = terms.copy.or(terms.merge.favor.and_then(|side| match side {
            Side::Edit => Some(WhichCopy::Same),
            Side::Target => Some(WhichCopy::Other),
            Side::Ancestor => None,
        }));
        let nearness = |other: &Earlier| terms.place.nearness(&other.content.place);
        let best = |wanted: &[Verdict]| {
            let candidates = earlier.iter().enumerate().filter(|(_, other)| {
                other.in_effect && wanted.contains(&other.kinship.verdict(nearness(other)))
            });
            candidates.max_by_key(|(_, other)| {
                (other.kinship.kept, nearness(other), other.kinship.revised)
            })
        };
        let found = match (terms.copy, best(&[Verdict::Same]), best(&[Verdict::Unknown])) {
            (Some(WhichCopy::Other), ..) => None,
            (_, Some(same), _) => Some(same),
            (_, None, Some((_, other))) if said.is_none() => return Err(which_copy(other)),
            (_, None, Some(unknown)) => Some(unknown).filter(|_| said == Some(WhichCopy::Same)),
            (Some(WhichCopy::Same), None, None) => best(&[Verdict::Other]),
            (None, None, None) => None,
        };
        Ok(found.map(|(index, _)| index))
    }

    /// Gives the new rows that evidently came with another return the ids that they got then.
    /// Returns their indices here and there.
    fn take_ids(&mut self, other: &Earlier) -> Vec<(usize, usize)> {
        let mut used = HashSet::<i64>::from_iter(self.rows().iter().filter_map(|row| row.id));
        let mut recognized = Vec::new();
        for &(at, then, _) in other.kinship.new_rows.iter().filter(|(.., clue)| clue.is_firm()) {
            let id = other.content.edits.rows[then].id;
            let row = &mut self.list.rows[at];
            if row.id.is_none() && id.is_none_or(|id| used.insert(id)) {
                row.id = id;
            }
            recognized.extend((row.id == id).then_some((at, then)));
        }
        recognized
    }

    /// Adds to `taken` the edits that the file shares with another copy's return.
    fn add_shared(&self, other: &Earlier, recognized: &[(usize, usize)], taken: &mut EditList) {
        let earlier = &other.content.edits;
        let texts = |keys: &[Vec<Value>]| {
            HashSet::<String>::from_iter(keys.iter().map(|key| key_text(key)))
        };
        let (theirs, had) = (texts(&earlier.deleted), texts(&taken.deleted));
        let is_shared =
            |key: &&Vec<Value>| theirs.contains(&key_text(key)) && !had.contains(&key_text(key));
        taken.deleted.extend(self.list.deleted.iter().filter(is_shared).cloned());

        let identity = |row: &EditedRow| match (&row.origin, row.id) {
            (Some(origin), _) => format!("was {}", key_text(origin)),
            (None, Some(id)) => format!("new {id}"),
            (None, None) => format!("new {}", key_text(&row.key)),
        };
        let had = HashSet::<String>::from_iter(taken.rows.iter().map(identity));
        let gone = texts(&taken.deleted);
        let edited = by_origin(earlier);
        let changed = self.rows().iter().filter_map(|row| {
            let origin =
                Some(key_text(row.origin.as_ref()?)).filter(|origin| !gone.contains(origin))?;
            Some((row, *edited.get(&origin)?))
        });
        let new = recognized.iter().map(|&(at, then)| (&self.list.rows[at], &earlier.rows[then]));
        for (row, then) in changed.chain(new).filter(|(row, _)| !had.contains(&identity(row))) {
            let cells = row.cells.iter().filter(|cell| has_cell(then, cell)).cloned().collect();
            let has_moved_apart = key_text(&row.key) != key_text(&then.key);
            let key = row.origin.as_ref().filter(|_| has_moved_apart).unwrap_or(&row.key).clone();
            taken.rows.push(EditedRow { cells, key, ..row.clone() });
        }
    }
}

fn which_copy(other: &Earlier) -> Error {
    let Kinship { kept, revised, missing, .. } = other.kinship;
    Error::refused(format!(
        "this export came back before, in state {}, and the file may be that copy or another: of the edits taken then, it has {kept}, has changed {revised} and lacks {missing}",
        other.state
    ))
    .with_hint(
        hint!(
            "add " {copy = "same"} " if that file has been edited further, "
            "which takes back what it lacks; or " {copy = "other"}
            " if this is somebody else's copy, which keeps those edits"
        ),
    )
}
