//! An export that has come back before: only what is new in it counts as an edit.
//!
//! Its record still names the state that it went out from. Against that alone, its new rows would
//! be added twice, and a cell that was changed twice would conflict with itself. So each import and
//! load leaves a receipt with the edits that it took.

use std::collections::HashSet;
use std::str::FromStr;

use geostrata_core::{Draft, Side, key_text};
use geostrata_model::{Error, ErrorKind, KeyKind, Result, StateId, Token, Value};
use serde::{Deserialize, Serialize};

use super::edits::{EditList, EditedRow};
use super::keys::Keys;
use super::kinship::{Clue, Kinship, Verdict, by_origin, has_cell, spelled};
use super::{Changes, Edits, Returned, Terms};

/// What the user says of a file, where an export has been copied and it is not clear which copy
/// this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// What a receipt holds for one layer.
#[derive(Serialize, Deserialize)]
struct Content<L> {
    /// Counts the receipts of this layer of the export.
    number: usize,
    /// The receipt of the same copy that this one takes the place of.
    continues: Option<usize>,
    place: String,
    edits: L,
}

/// An earlier return, as the file at hand relates to it.
struct Earlier {
    content: Content<EditList>,
    state: StateId,
    in_effect: bool,
    kinship: Kinship,
}

/// What a layer's own receipt will say of the earlier ones.
#[derive(Clone, Copy, Default)]
pub(super) struct Succession {
    number: usize,
    continues: Option<usize>,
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
    pub(crate) fn add_receipts(&self, draft: &mut Draft, place: &str) {
        for edits in &self.edits {
            let Succession { number, continues, is_repeat } = edits.succession;
            let has_news = !is_repeat && (continues.is_some() || !edits.list.is_empty());
            if let Some(export) = edits.export.filter(|_| has_news) {
                let content =
                    Content { number, continues, place: place.to_owned(), edits: &edits.list };
                draft.add_receipt(
                    edits.base.id(),
                    (export, edits.table.id),
                    spelled(&content).as_bytes(),
                );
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
                "{}: edits that this export brought up to state {state} were not taken again; `strata import --base {}` would take them all",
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
        let mut all = Vec::new();
        for receipt in draft.receipts(self.base.id(), (export, self.table.id))? {
            let content: Content<EditList> =
                serde_json::from_slice(&receipt.content).map_err(|cause| {
                    Error::new(ErrorKind::Damaged, "the receipt of a file cannot be read")
                        .because(cause)
                })?;
            self.succession.number = self.succession.number.max(content.number + 1);
            all.push((content, receipt.state, receipt.in_effect));
        }
        if all.is_empty() && export == Token(0) {
            all.extend(self.imported_by_format_1(draft, terms)?);
            self.succession.number += 1;
        }
        let in_effect = all.iter().filter(|(.., in_effect)| *in_effect);
        let superseded =
            HashSet::<usize>::from_iter(in_effect.filter_map(|(content, ..)| content.continues));
        all.retain(|(content, ..)| !superseded.contains(&content.number));
        let relate = |(mut content, state, in_effect): (Content<EditList>, _, bool)| {
            self.align(&mut content.edits);
            let kinship = Kinship::of(&self.table, &self.list, &content.edits);
            Earlier { content, state, in_effect: in_effect && !terms.repeats_edits, kinship }
        };
        Ok(all.into_iter().map(relate).collect())
    }

    /// Format 1 noted only the states that a path's imports made, and kept the file's ids. The rows
    /// that those states added are therefore the file's.
    fn imported_by_format_1(
        &self,
        draft: &Draft,
        terms: &Terms<'_>,
    ) -> Result<Option<(Content<EditList>, StateId, bool)>> {
        let name = format!("{} {} {}", draft.version().id.0, self.base.token(), terms.place);
        let entry = terms.db.entry("imported", &name)?.unwrap_or_default();
        let states = Vec::from_iter(entry.split(' ').filter_map(|id| id.parse().ok().map(StateId)));
        let Some(&last) = states.last() else { return Ok(None) };
        let table = &self.table;
        let stored = |state: StateId, key: &[Value]| match terms.db.snapshot_of(state) {
            Err(error) if error.kind() == ErrorKind::Pruned => Ok(None),
            snapshot => {
                let snapshot = snapshot?;
                let same =
                    snapshot.schema().counterpart(table).filter(|it| it.columns == table.columns);
                same.map_or(Ok(None), |same| snapshot.table(&same.name)?.get(key))
            }
        };
        let mut edits = EditList::default();
        for row in self.rows().iter().filter(|row| !row.key.contains(&Value::Null)) {
            let Some(values) = stored(last, &row.key)? else { continue };
            let mut changed = Vec::new();
            for &state in &states {
                let Some(after) = stored(state, &row.key)? else { continue };
                let before = stored(terms.db.state(state)?.previous, &row.key)?;
                let is_changed =
                    |&index: &usize| before.as_ref().is_none_or(|it| it[index] != after[index]);
                if row.origin.is_some() || before.is_none() || !changed.is_empty() {
                    changed.extend((0..after.len()).filter(is_changed));
                }
            }
            let is_edit = |(index, value): &(usize, Value)| {
                changed.contains(index)
                    && !table.key.contains(&table.columns[*index].id)
                    && (row.origin.is_some() || *value != Value::Null)
            };
            let cells = values.into_iter().enumerate().filter(is_edit).collect();
            let id = row
                .id_in_file()
                .filter(|_| row.origin.is_none() && table.key_kind == KeyKind::Surrogate);
            edits.rows.extend((!changed.is_empty()).then(|| EditedRow {
                cells,
                id,
                ..row.clone()
            }));
        }
        let place = terms.place.clone();
        Ok(Some((
            Content { number: self.succession.number, continues: None, place, edits },
            last,
            true,
        )))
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

    /// Which of the earlier returns was of this very copy, if any.
    fn continued(&self, earlier: &[Earlier], terms: &Terms<'_>) -> Result<Option<usize>> {
        let said = terms.copy.or(terms.merge.favor.and_then(|side| match side {
            Side::Edit => Some(WhichCopy::Same),
            Side::Target => Some(WhichCopy::Other),
            Side::Ancestor => None,
        }));
        let is_same_place = |other: &Earlier| other.content.place == terms.place;
        let best = |wanted: &[Verdict]| {
            let candidates = earlier.iter().enumerate().filter(|(_, other)| {
                other.in_effect && wanted.contains(&other.kinship.verdict(is_same_place(other)))
            });
            candidates.max_by_key(|(_, other)| {
                (other.kinship.kept, is_same_place(other), other.kinship.revised)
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
        for &(at, then, _) in other.kinship.new_rows.iter().filter(|(.., clue)| *clue != Clue::Key)
        {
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
        "add --copy same if that file has been edited further, which takes back what it lacks; \
        or --copy other if this is somebody else's copy, which keeps those edits",
    )
}
