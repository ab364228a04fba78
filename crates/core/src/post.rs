//! Writing a version's changes to its parent.

use std::sync::Arc;

use geostrata_model::{Error, ErrorKind, Result, StateId, Table, Value, hint};

use crate::commit::{Base, Pending, commit, net_runs};
use crate::constraints::violations;
use crate::fill::Occasion;
use crate::key::{Key, Keys};
use crate::merge::{Merged, Purpose};
use crate::reconcile::{Family, retrying};
use crate::view::Pair;
use crate::{
    Conflict, Database, Diff, Digest, MergeOptions, Outcome, Preview, Scope, Snapshot, StateKind,
    Version, Violation, key_text,
};

/// How many of the rows that a selection lacks are named.
const NAMED: usize = 10;

/// What else a post can be told.
#[derive(Clone, Copy, Debug, Default)]
pub struct Posting<'a> {
    /// The message of the parent's state.
    pub message: Option<&'a str>,
    /// The state that was reviewed. The post is refused if the version is at any other.
    pub expect: Option<StateId>,
}

/// What posting a whole version would make of its parent.
pub struct Review {
    /// The parent.
    pub parent: Version,
    /// The parent as it is.
    pub before: Snapshot,
    /// The parent after the post. Where a conflict is open, it holds a stand-in.
    pub after: Snapshot,
    /// The conflicts that would stop the post.
    pub conflicts: Vec<Conflict>,
    /// The violations of rules that would stop it. While a conflict is open, none are looked for.
    pub violations: Vec<Violation>,
    /// The token with which a post of any selection is refused if the review has changed.
    pub seen: String,
}

impl Family {
    /// A digest of a post that changes the parent by `diff`. The version's own state counts too,
    /// since a post also reconciles what it does not write.
    fn digest(&self, what: &str, merged: &Merged, diff: &Diff) -> Result<Digest> {
        let sides = (self.version.id, self.edit.token(), self.parent.id);
        Digest::of((what, sides)).with_conflicts(&merged.conflicts).with_diff(&self.target, diff)
    }

    fn review(&self, options: MergeOptions) -> Result<Review> {
        let merged = self.merge(options).run(Purpose::Preview)?;
        Ok(Review {
            parent: self.parent.clone(),
            before: self.target.clone(),
            conflicts: merged.open_conflicts(),
            violations: Vec::new(),
            seen: self.digest("review", &merged, &self.target.diff(&merged.work)?)?.token(),
            after: merged.work,
        })
    }
}

impl Database {
    /// Works out what a post of a whole version would write, with its resolutions. It takes no lock.
    pub fn review(&self, version: &Version, options: MergeOptions) -> Result<Review> {
        retrying(|| {
            let mut review = self.family(version.id)?.review(options)?;
            let Review { before, after, conflicts, violations, .. } = &mut review;
            if conflicts.is_empty() && !after.schema.rules.is_empty() {
                let added = after.added_violations(before, &before.diff(after)?);
                *violations = added.map_err(|error| self.failure_of_rules(error))?;
            }
            Ok(review)
        })
    }

    /// Reconciles a version and writes its changes, or those in `scope`, as one state of its
    /// parent. While a conflict is open, nothing changes. The outcome is the parent's.
    pub fn post(&self, version: &str, scope: &Scope, options: MergeOptions) -> Result<Outcome> {
        self.post_with(version, scope, options, Posting::default())
    }

    /// Like [`post`](Self::post), with a message or an expected state.
    pub fn post_with(
        &self,
        version: &str,
        scope: &Scope,
        options: MergeOptions,
        Posting { message, expect }: Posting<'_>,
    ) -> Result<Outcome> {
        let (version, _locks) = self.lock_with_parent(self.version(version)?.id)?;
        retrying(|| {
            let family = self.family(version.id)?;
            if let Some(seen) = expect.filter(|seen| *seen != family.edit.id()) {
                let what = format!("version {} is no longer at state {seen}", version.name);
                return Err(Error::new(ErrorKind::Stale, what).with_hint("review it again"));
            }
            let merge = if *scope == Scope::All {
                family.merge(options)
            } else {
                family.merge_in_place(options)
            };
            let merged = merge.run(self.purpose())?;
            // A post of exactly what was reviewed is bound to nothing else.
            let is_reviewed = match &self.preview.expect {
                Some(seen) => *seen == family.review(options)?.seen,
                None => false,
            };
            let unbound = Preview { expect: None, ..self.preview.clone() };
            let db = if is_reviewed { &self.previewing(unbound) } else { self };
            match db.stopped(&version, &merged, options.by)? {
                Some(stopped) => Ok(stopped),
                None => db.write_post(&family, &merged, scope, message),
            }
        })
    }

    fn write_post(
        &self,
        family: &Family,
        merged: &Merged,
        scope: &Scope,
        message: Option<&str>,
    ) -> Result<Outcome> {
        let Family { version, parent, target, .. } = family;
        let mut posted = select(target, merged, scope)?;
        let own_states = (version.id, version.own(&family.edit.state));
        if *scope != Scope::All {
            posted.drop_lapsed_exceptions(&[target])?;
            if target.schema.rules.iter().any(|rule| !rule.exceptions.is_empty()) {
                posted.moves = family.edit.posted_moves(
                    &family.ancestor,
                    own_states,
                    &target.diff(&posted)?,
                )?;
                posted.drop_exceptions_of_moved(target)?;
            }
        }
        let diff = target.diff(&posted)?;
        self.require_allowed(target, &posted, &diff)?;
        let mut own = if *scope == Scope::All {
            Pending { retires: true, ..family.moved_base(merged)? }
        } else {
            require_complete(target, &posted, &diff)?;
            require_whole_moves(&posted, &merged.work, target, &diff)?;
            family.reconciled(merged)?
        };
        let changes = target.totals(&posted, &diff)?;
        let seen = self.preview.decide(|| family.digest("post", merged, &diff))?;
        let dropped = changes.iter().map(|it| it.id).filter(|&id| !posted.schema.has(id)).collect();
        let mut outcome = Outcome { changes: changes.clone(), dropped, seen, ..merged.outcome() };
        let violations = self.broken_rules(target, &posted, &diff)?;
        if self.preview.dry_run {
            return Ok(Outcome { violations, ..outcome });
        }
        Violation::refuse_any(&violations)?;
        let is_hidden = self.private_to(version.id)?.len() > self.private_to(parent.id)?.len();
        let name = if is_hidden { "a private version" } else { &version.name };
        let theirs = Pending {
            message: message.map_or_else(|| format!("Post {name}"), str::to_owned),
            moves: family.edit.posted_moves(&family.ancestor, own_states, &diff)?,
            revivals: merged.work.posted_revivals(&family.ancestor, &family.edit, &diff)?,
            runs: net_runs(&posted, Some((target, &diff)))?,
            ..Pending::new((parent, &family.author), StateKind::Post, &posted, changes)
        };
        if theirs.is_empty() {
            if version.base != target.id() {
                own.schema = if own.retires { target.schema.clone() } else { own.schema };
                commit(&self.store, vec![own], None, &[])?;
            }
            return Ok(outcome);
        }
        let own = Pending {
            kind: StateKind::Posted,
            base: Base::JustPosted,
            message: format!("Post to {}", parent.name),
            ..own
        };
        outcome.state = commit(&self.store, vec![theirs, own], None, &[])?.first().copied();
        Ok(outcome)
    }
}

/// Fails if a selection puts another row under a key, and leaves behind the move of the row that had
/// it, or the changes of the rows that refer to that one. No constraint would tell.
fn require_whole_moves(
    posted: &Snapshot,
    whole: &Snapshot,
    target: &Snapshot,
    diff: &Diff,
) -> Result<()> {
    let require_posted = |table: &Arc<Table>, keys: Keys| {
        let [old, ours, all] = [target, posted, whole].map(|state| state.counterpart(table));
        let (old, ours, all) = (old?, ours?, all?);
        let taken = Pair { old: &old, new: &ours }.changed(keys.clone())?.keys;
        let wanted = Pair { old: &old, new: &all }.changed(keys)?.keys;
        let Some(key) = wanted.iter().find(|&key| !taken.contains(key)) else { return Ok(()) };
        let error =
            Error::refused("the selection needs this row, as it gives a key to another row");
        let error = error.in_table(&table.name).at_key(crate::key::show(table, key));
        Err(error.with_hint("add it to the selection, or post the whole version"))
    };
    for diff in &diff.tables {
        let Some(table) = target.schema.counterpart(diff.table()) else { continue };
        let rows = target.whereabouts(table, whole)?;
        let passed = rows.iter().filter(|(_, row)| row.has_successor).map(|(key, _)| Key(key));
        let passed = diff.pair().changed(passed.collect())?.keys;
        if passed.is_empty() {
            continue;
        }
        let moved = passed.iter().map(|key| &rows[key.0]).filter(|row| row.is_same);
        require_posted(table, Keys::sorted(moved.map(|row| Key(&row.key))))?;
        for (child, link) in target.schema.links_to(table).filter(|(_, link)| link.is_to_key()) {
            for (keys, _) in link.referrers(&target.view(child)?, &passed.iter().collect())? {
                require_posted(child, keys)?;
            }
        }
    }
    Ok(())
}

/// The parent with the changes in `scope`.
fn select(target: &Snapshot, merged: &Merged, scope: &Scope) -> Result<Snapshot> {
    let (work, mut posted) = (&merged.work, target.clone());
    match scope {
        Scope::All => return Ok(work.clone()),
        Scope::Tables(names) => {
            for name in names {
                if posted.schema_mut().take_labelled(&work.schema, name) {
                    continue;
                }
                let is_view = [work, target].iter().any(|it| it.schema.find_view(name).is_some());
                match work.schema.find_view(name) {
                    Some(view) => posted.schema_mut().put_view(view.clone()),
                    None => posted.schema_mut().remove_view(name),
                }
                if let Some(gone) = target
                    .schema
                    .find(name)
                    .filter(|table| work.schema.counterpart(table).is_none())
                {
                    posted.schema_mut().tables.retain(|table| !table.is(gone));
                    if work.schema.find(name).is_none() {
                        continue;
                    }
                }
                if !is_view || work.schema.find(name).is_some() {
                    let earlier = posted.schema.clone();
                    posted.stage_table(&work.table(name)?)?;
                    posted.schema_mut().follow_renames(&earlier);
                    posted.schema_mut().take_missing_domains(&work.schema);
                }
            }
        }
        Scope::Rows(name, keys) => {
            select_rows(&mut posted, merged, name, keys)?;
            // The parent may compute its columns otherwise than the version does.
            posted.fill(target, Occasion::Copy)?;
        }
        Scope::Several(scopes) => {
            return scopes.iter().try_fold(posted, |posted, scope| select(&posted, merged, scope));
        }
    }
    Ok(posted)
}

fn select_rows(
    posted: &mut Snapshot,
    merged: &Merged,
    name: &str,
    keys: &[Vec<Value>],
) -> Result<()> {
    let ours = merged.work.table(name)?;
    let needs = |what: String| {
        let error = Error::refused(format!(
            "the selection needs {what}, which the parent does not have yet"
        ));
        error
            .in_table(&ours.table.name)
            .with_hint(hint!("post the whole table, by leaving out " {key}))
    };
    let table = posted
        .schema
        .counterpart(&ours.table)
        .cloned()
        .ok_or_else(|| needs("the table itself".to_owned()))?;
    for key in keys {
        let old = Keys::of_values(&ours.table, key)?;
        let moved = merged
            .renumbered
            .iter()
            .find(|moved| table.answers_to(moved.table) && moved.old == old.get(0).integer());
        let key = moved.map_or_else(|| key.clone(), |moved| vec![Value::Integer(moved.new)]);
        let (values, current) = (ours.get(&key)?, posted.view(&table)?.get(&key)?);
        if values.is_none() && current.is_none() {
            return Err(Error::not_found("neither the version nor its parent has this row")
                .in_table(&table.name)
                .at_key(key_text(&key)));
        }
        for (column, value) in ours
            .table
            .columns
            .iter()
            .zip(values.iter().flatten())
            .filter(|(_, value)| **value != Value::Null)
        {
            match table.counterpart(column) {
                None => return Err(needs(format!("column {}", column.name))),
                Some(theirs)
                    if theirs.ty != column.ty && !survives(value, theirs.ty, column.ty) =>
                {
                    return Err(needs(format!("column {} as {}", column.name, column.ty)));
                }
                Some(_) => {}
            }
        }
        // Columns that the version has dropped keep the parent's values.
        let row = values.map(|values| {
            let mut row = current.unwrap_or_else(|| vec![Value::Null; table.columns.len()]);
            ours.overlay(values, &table, &mut row);
            row
        });
        posted.put_row(&table, Keys::of_values(&table, &key)?, row.as_deref(), &ours)?;
    }
    Ok(())
}

/// Whether a value of a widened column is the same after being stored as the narrower type.
fn survives(value: &Value, narrow: geostrata_model::Type, wide: geostrata_model::Type) -> bool {
    let stored = Value::array(std::slice::from_ref(value), narrow).ok();
    let back =
        stored.and_then(|stored| geostrata_model::convert::convert(&stored, narrow, wide).ok());
    back.is_some_and(|back| Value::at(&back, wide, 0) == *value)
}

/// Refuses a selection that is not valid without the version's other changes.
fn require_complete(target: &Snapshot, posted: &Snapshot, diff: &Diff) -> Result<()> {
    let refusal = |what: String| {
        Error::new(
            ErrorKind::Refused,
            format!("the selection needs other changes of the version: {what}"),
        )
        .with_hint("post those first, or together with it")
    };
    for (index, table) in posted.schema.tables.iter().enumerate() {
        if posted.schema.tables[..index].iter().any(|other: &Arc<_>| other.is_named(&table.name)) {
            return Err(refusal(format!("the parent has another table called {}", table.name)));
        }
    }
    posted.schema.require_distinct_names().map_err(|error| refusal(error.to_string()))?;
    let fit = posted.schema.require_defaults_fit(&target.schema);
    let found =
        fit.and_then(|()| violations(target, posted, diff, NAMED)).map_err(|error| match error
            .kind()
        {
            ErrorKind::Constraint => refusal(error.to_string()),
            _ => error,
        })?;
    let reasons = found
        .iter()
        .map(|violation| Ok(violation.error(posted)?.to_string()))
        .collect::<Result<Vec<_>>>()?;
    if reasons.is_empty() { Ok(()) } else { Err(refusal(reasons.join("; "))) }
}
