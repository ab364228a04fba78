//! Committing a file's edits, and planning its refresh.

use geostrata_access::{Role, Session};
use geostrata_core::{
    Database, Digest, Draft, Keeps, Outcome, Preview, Seen, Snapshot, Version, key_text,
};
use geostrata_load::returning::{Edits, Returned, Terms};
use geostrata_model::{Error, ErrorKind, Position, Result, Value, hint};

use super::base::{self, Base};
use super::edits::{self, Touched};
use super::receipts::{Marks, Receipts};
use super::refresh::Planner;
use super::{after_commit, pins};
use crate::layer::mark_fields;
use crate::messages::{Checkin, Refresh, Step, Taken};
use crate::{Message, RowSets};

/// How many rows a refusal lists.
const LISTED_ROWS: usize = 1000;

/// What the edits came to.
struct Committed {
    /// The version, with the state that the file is to show as its head.
    version: Version,
    outcome: Outcome,
    notices: Vec<String>,
    seen: Option<String>,
    /// The receipts to delete once the file has committed.
    spent: Vec<(String, String)>,
}

impl Message for Checkin {
    type Reply = Taken;

    fn answer(mut self, session: &Session, mut sets: RowSets) -> Result<(Taken, RowSets)> {
        let layers = std::mem::take(&mut self.layers);
        let base = Base::of(session, &self.position)?;
        let version = base::version(session, &self.position, self.version.as_deref())?;
        if !self.preview.dry_run {
            session.discard_checkin_changes(&self.position.spent)?;
        }
        let writer = session.merging_editor(&version);
        let whole = match writer {
            Ok(db) => db.snapshot_of(base.snapshot.id())?,
            Err(_) => base.snapshot.clone(),
        };
        let marks = Marks::read(&*sets.take(mark_fields())?)?;
        let find = |(form, misfits)| {
            let (layer, given) = base.layer(&form, self.guard)?;
            let name = layer.name.clone();
            edits::find(&base, &whole, (layer, given), (&self.file, misfits), &mut sets)
                .map_err(|error| error.in_table(&name))
        };
        let (touched, edits): (Vec<_>, Vec<_>) =
            layers.into_iter().map(find).collect::<Result<_>>()?;
        let committed = match writer {
            Ok(db) => self.commit(&base, db, &version, edits, &marks)?,
            // Whoever may read a version may refresh a copy of it.
            Err(_) if edits.iter().all(Edits::is_empty) && self.preview == Preview::default() => {
                let outcome = Outcome::default();
                Committed { version, outcome, notices: Vec::new(), seen: None, spent: Vec::new() }
            }
            Err(error) if session.role() < Role::Editor => return Err(error),
            Err(error) => {
                return Err(error.with_hint(
                    hint!("create a version from it, and take the edits there with " {version}),
                ));
            }
        };
        let Committed { version, outcome, notices, seen, spent } = committed;
        let mut plan = None;
        if outcome.conflicts.is_empty() && !self.preview.dry_run {
            let planned = self.refresh(&base, &version, (&touched, &marks), spent);
            plan = planned.map_err(|error| after_commit(error, outcome.state))?;
        }
        let (refresh, rows) = plan.unzip();
        let taken = Taken { version: version.name, outcome, notices, seen, refresh };
        Ok((taken, rows.unwrap_or_default()))
    }
}

impl Checkin {
    fn commit(
        &self,
        base: &Base<'_>,
        db: &Database,
        version: &Version,
        mut edits: Vec<Edits<'_>>,
        marks: &Marks,
    ) -> Result<Committed> {
        let session = base.session;
        let Self { merge, guard, copy, repeats_edits, ref preview, .. } = *self;
        let mut draft = session.begin_edit(version)?;
        let mut version = draft.version().clone();
        let mut receipts = Receipts::find(db, marks, &base.snapshot, &version)?;
        let mut notices = Vec::new();
        if receipts.resumes() {
            notices.push("an earlier checkin was interrupted after its commit; its edits were not taken again".into());
        }
        let seen = preview.decide(|| {
            let start = Digest::of((draft.version().id, draft.base().token(), merge, guard, copy));
            Ok(edits.iter().fold(start, |digest, edits| edits.add_to(digest)))
        })?;
        let terms = Terms {
            db,
            merge,
            place: self.place.clone(),
            is_checkin: true,
            guard,
            copy,
            repeats_edits,
            dry_run: preview.dry_run,
            batch: None,
        };
        let taken = receipts.take_earlier(&mut edits);
        let mut returned = Returned::new(edits)?;
        let conflicts = returned.merge(&mut draft, &terms, taken)?;
        let outcome = if conflicts.is_empty() {
            notices.append(&mut returned.notices);
            returned.add_receipts(&mut draft, &terms);
            if let Some(mark) = marks.last() {
                receipts.issue(&mut draft, mark, &returned);
            }
            self.finish(draft).map(|outcome| returned.with_renumbered(outcome)).or_else(
                |error| {
                    if error.kind() == ErrorKind::Forbidden {
                        let head = session.head_of(&version)?;
                        Error::if_any(beyond_grants(
                            db,
                            (&base.snapshot, &head),
                            returned.edits(),
                        )?)?;
                    }
                    Err(returned.explain(db, error))
                },
            )?
        } else {
            session.stopped_by(conflicts, base.snapshot.id(), draft.base().id())?
        };
        version.head = outcome.state.unwrap_or(version.head);
        Ok(Committed { version, outcome, notices, seen, spent: receipts.spent })
    }

    fn finish(&self, draft: Draft) -> Result<Outcome> {
        if self.preview.dry_run { draft.dry_run() } else { draft.commit(&self.message) }
    }

    /// What brings the file to the version's head; none if it is there.
    fn refresh(
        &self,
        base: &Base<'_>,
        version: &Version,
        (touched, marks): (&[Touched], &Marks),
        spent: Vec<(String, String)>,
    ) -> Result<Option<(Refresh, RowSets)>> {
        let session = base.session;
        let head = session.head_of(version)?;
        let mut position = self.position.clone();
        base::move_to(session, &mut position, version, &head)?;
        position.location = self.location.clone();
        position.is_stale = false;
        let has_moved = position != self.position;
        position.spent = spent;
        let mut planner = Planner::new(session, &head, &base.selection, position);
        planner.update_all(base, touched, &self.other_tables)?;
        let (refresh, rows) = planner.finish(version);
        if !has_moved
            && marks.last().is_none()
            && refresh.steps.iter().all(|step| matches!(step, Step::Update { .. }))
            && touched.iter().all(|touched| touched.layer.has_same_columns())
        {
            return Ok(None);
        }
        // Until the file has committed, it may be at either state.
        let older = base.snapshot.id().min(head.id());
        pins::hold(session, &refresh.position, older, Keeps::Onward)?;
        Ok(Some((refresh, rows)))
    }
}

/// Names the edits that the account's grants do not allow, once a commit has been refused for that.
/// Both states are as the account sees them.
fn beyond_grants(
    db: &Database,
    (base, head): (&Snapshot, &Snapshot),
    all: &[Edits<'_>],
) -> Result<Vec<Error>> {
    let refusal = |problem: &str, table: &str| {
        Error::new(ErrorKind::Forbidden, problem)
            .in_table(table)
            .with_hint("undo the edit in the file; or an admin can widen the account's grants, or check the file in")
    };
    let mut found = Vec::new();
    for edits in all.iter().filter(|edits| !edits.is_empty()) {
        let table = edits.table();
        let changeable = db.changeable(head, table)?;
        if matches!(changeable, Seen::Nothing) {
            found.push(refusal("the account may only read this table", &table.name));
            continue;
        }
        let then = base.table(&table.name)?;
        let now = head.schema().counterpart(table).map(|now| head.table(&now.name)).transpose()?;
        for row in edits.rows() {
            if found.len() >= LISTED_ROWS {
                break;
            }
            let stored = row.origin.as_ref().map(|key| then.get(key)).transpose()?.flatten();
            let mut values = stored.unwrap_or_else(|| vec![Value::Null; table.columns.len()]);
            let key = table.key.iter().map(|&id| table.index_of(id)).zip(row.key.iter().cloned());
            for (index, value) in key.chain(row.cells.iter().cloned()) {
                if let Some(cell) = values.get_mut(index) {
                    *cell = value;
                }
            }
            let kept = now.as_ref().zip(row.origin.as_ref()).map(|(now, key)| now.get(key));
            let problem = match kept.transpose()? {
                Some(None) => "the row has been changed since, and is no longer the account's",
                _ if changeable.includes(table, &values)? => continue,
                _ => "the account may not write a row with these values",
            };
            let error = refusal(problem, &table.name).at(Position::Row(row.number));
            found.push(error.at_key(key_text(&row.key)));
        }
    }
    Ok(found)
}
