//! One sync: from the replica's position to the state that it follows, in one transaction.

use geostrata_core::{Counts, Database, Diff, Filter, Reference, Snapshot, Version};
use geostrata_load::{ExpressionReader, Metered, Progress};
use geostrata_model::{Column, Error, Result, Rows, StateId, hint};
use serde::Serialize;

use crate::drift::{Comparison, source};
use crate::pins::Pins;
use crate::plan::{Plan, Step, same_key};
use crate::record::Record;
use crate::{Access, Choices, Layout, Presence, Target};

/// What happens to a table that is in the way, and that no sync of this database created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Foreign {
    /// The sync stops.
    #[default]
    Refuse,
    /// It is replaced, as `--overwrite` asks.
    Overwrite,
}

/// What happens to a table of the replica that is no longer chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dropping {
    /// The sync stops.
    #[default]
    Refuse,
    /// It is dropped, as `--force` asks.
    Confirmed,
}

/// How the rows to send are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// From the differences since the replica's position.
    #[default]
    Differences,
    /// By comparing every row, as `--repair` asks. It needs no history, and undoes drift.
    Compare,
}

/// How to sync.
#[derive(Clone, Debug, Default)]
pub struct SyncOptions {
    /// What the replica is to hold.
    pub choices: Choices,
    /// What happens to tables that are in the way.
    pub foreign: Foreign,
    /// What happens to tables that are no longer chosen.
    pub dropping: Dropping,
    /// How the rows to send are found.
    pub method: Method,
    /// A version to create at exactly the state that was sent, once the replica has it.
    pub child_version: Option<String>,
    /// What reads the condition, if the replica has one.
    pub expressions: Option<ExpressionReader>,
}

/// What a sync did to one table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TableSynced {
    /// Its name in the replica.
    pub table: String,
    /// `created`, `dropped`, `reloaded` or `altered`, if more than its rows changed.
    pub definition: Option<&'static str>,
    /// The rows that were sent.
    #[serde(flatten)]
    pub counts: Counts,
}

/// What a sync did.
#[derive(Clone, Debug)]
pub struct Synced {
    /// The reference that the replica follows.
    pub version: String,
    /// The state that the replica was at.
    pub from: Option<StateId>,
    /// The state that it is at now.
    pub to: StateId,
    /// The tables that changed.
    pub tables: Vec<TableSynced>,
    /// The version that was created at that state.
    pub child: Option<Version>,
}

/// Brings a replica up to date. After an error or a crash it is either as it was, or up to date.
pub fn sync(
    db: &Database,
    target: &mut dyn Target,
    options: &SyncOptions,
    progress: &dyn Progress,
) -> Result<Synced> {
    options.child_version.as_ref().map(|name| db.check_version_name(name)).transpose()?;
    let sent = send(db, target, options, progress);
    target.rollback();
    let (synced, to) = sent?;
    let child = options
        .child_version
        .as_ref()
        .map(|name| db.create_version_at(name, &to, "", Default::default()));
    Ok(Synced { child: child.transpose()?, ..synced })
}

fn send(
    db: &Database,
    target: &mut dyn Target,
    options: &SyncOptions,
    progress: &dyn Progress,
) -> Result<(Synced, Reference)> {
    let old = match target.begin(Access::Write)?.map(|json| Record::of(db, &json)) {
        Some(Err(_)) if options.foreign == Foreign::Overwrite => None,
        old => old.transpose()?,
    };
    let settings = old.as_ref().map(|old| old.settings.clone()).unwrap_or_default();
    let mut settings = settings.with(&options.choices, options.method);
    // Read under the target's lock, so that a sync that had to wait never takes the replica back.
    let to = db.reference(settings.version())?;
    let position = old.as_ref().filter(|_| options.method == Method::Differences);
    let position = position.map(|old| old.position(db)).transpose()?;
    let limit = settings.sight(to.snapshot.schema(), options.expressions)?;
    let position = position.map(|position| limit.on(&position)).transpose()?;
    let (seen, layouts) =
        (limit.on(&to.snapshot)?, settings.layouts(to.snapshot.schema(), &limit)?);
    let new = Record::new(db.token()?, &to.snapshot, settings, layouts);
    let (pins, from) = (Pins::of(db, &target.name()), old.as_ref().map(|old| old.state));
    let mut tables = Vec::new();
    if old.as_ref() == Some(&new) && position.is_some() {
        pins.hold(from, new.state)?;
    } else {
        let owned = old.map(|old| old.tables).unwrap_or_default();
        let plan = plan(target, owned, &new.tables, &to.snapshot, options)?;
        pins.hold(from, new.state)?;
        let run = Run { from: position.as_ref(), to: &seen, progress };
        tables = run.carry_out(target, &plan).inspect_err(|_| {
            if from != Some(new.state) {
                // The first error is the one to report, and the next sync clears a pin that is left.
                let _ = pins.release(new.state);
            }
        })?;
        target.commit(&new.to_json())?;
        from.filter(|&from| from != new.state).map(|from| pins.release(from)).transpose()?;
    }
    let version = new.settings.version().to_owned();
    Ok((Synced { version, from, to: new.state, tables, child: None }, to))
}

/// Pairs the tables that the replica has with those that it should have.
fn plan(
    target: &mut dyn Target,
    mut owned: Vec<Layout>,
    wanted: &[Layout],
    to: &Snapshot,
    options: &SyncOptions,
) -> Result<Plan> {
    let source_id = |old: &Layout| to.schema().by_id(old.id).map(|table| table.id);
    let is_wanted = |id| wanted.iter().any(|new| new.id == id);
    let unchosen = owned.iter().find(|old| source_id(old).is_some_and(|id| !is_wanted(id)));
    if let Some(old) = unchosen.filter(|_| options.dropping == Dropping::Refuse) {
        return Err(Error::refused("the replica has it, and it is no longer chosen")
            .in_table(&old.name.to_string())
            .with_hint(hint!(
                "name it with " {table} " too, or add " {force = true}
                " to drop it from the replica"
            )));
    }
    let mut in_the_way = Vec::new();
    for new in wanted {
        let name = new.name.to_string();
        target.check(new).map_err(|error| error.in_table(&name))?;
        // A target that ignores case would take our own table for a stranger.
        let is_ours = owned.iter().any(|old| old.name.clashes_with(&new.name));
        if !is_ours && target.inspect(new)? != Presence::Absent {
            if options.foreign == Foreign::Refuse {
                return Err(Error::refused("the target has a table of that name already")
                    .in_table(&name)
                    .with_hint(hint!(
                        "no sync of this database created it; " {overwrite = true} " replaces it"
                    )));
            }
            in_the_way.push(Layout { rules: Vec::new(), ..new.clone() });
        }
    }
    let mut steps = Vec::new();
    for new in wanted {
        let mut at =
            owned.iter().position(|old| source_id(old) == Some(new.id) && same_key(old, new));
        if let Some(index) = at.filter(|_| options.method == Method::Compare) {
            at = (target.inspect(&owned[index])? == Presence::Fits).then_some(index);
        }
        steps.push(Step { old: at.map(|index| owned.remove(index)), new: new.clone() });
    }
    if options.method == Method::Compare {
        for old in &mut owned {
            if target.inspect(old)? == Presence::Absent {
                old.rules.clear();
            }
        }
    }
    owned.extend(in_the_way);
    Ok(Plan { dropped: owned, steps })
}

struct Run<'a> {
    /// The state that the replica's rows can be trusted to show.
    from: Option<&'a Snapshot>,
    to: &'a Snapshot,
    progress: &'a dyn Progress,
}

/// What was written to a table, and the keys that are still to be deleted.
type Written = (Counts, Option<Box<dyn Rows>>);

impl Run<'_> {
    fn carry_out(&self, target: &mut dyn Target, plan: &Plan) -> Result<Vec<TableSynced>> {
        let lasting = plan.prepare(target)?;
        let (mut tables, mut deletes) = (Vec::new(), Vec::new());
        for old in &plan.dropped {
            if !plan.steps.iter().any(|step| step.new.name == old.name) {
                let (table, counts) = (old.name.to_string(), Counts::default());
                tables.push(TableSynced { table, definition: Some("dropped"), counts });
            }
        }
        for (step, rules) in plan.steps.iter().zip(&lasting) {
            let layout = Layout { rules: rules.clone(), ..step.new.clone() };
            let table = layout.name.to_string();
            let (counts, deleted) =
                self.write(target, step, &layout).map_err(|error| error.in_table(&table))?;
            deletes.extend(deleted.filter(|_| counts.deleted > 0).map(|keys| (layout, keys)));
            let definition = match step.old {
                None => Some("created"),
                Some(_) if step.reloads() => Some("reloaded"),
                Some(_) => step.redefines().then_some("altered"),
            };
            if definition.is_some() || counts.total() > 0 {
                tables.push(TableSynced { table, definition, counts });
            }
        }
        for (table, keys) in deletes.iter().rev() {
            target
                .delete(table, &**keys)
                .map_err(|error| error.in_table(&table.name.to_string()))?;
        }
        plan.finish(target, lasting)?;
        Ok(tables)
    }

    fn write(&self, target: &mut dyn Target, step: &Step, table: &Layout) -> Result<Written> {
        let (source, name) = (source(self.to, table)?, table.name.to_string());
        if step.old.is_none() || step.reloads() {
            let scan = source.scan(&table.filter())?;
            let rows = Metered::start(&name, &scan, self.progress);
            match step.old {
                None => target.create(table, &rows)?,
                Some(_) => target.upsert(table, &rows)?,
            }
            let inserted = match table.extent {
                None => source.count()?,
                Some(_) => count(&table.keys_in(&source)?)?,
            };
            return Ok((Counts { inserted, ..Counts::default() }, None));
        }
        let (written, deleted, counts): (_, Box<dyn Rows>, _) = match self.differences(step)? {
            Some(diff) => {
                let Some(diff) = diff.tables.iter().find(|diff| diff.table().id == table.id) else {
                    return Ok((Counts::default(), None));
                };
                let changes = diff.for_copy(&table.columns, table.window())?;
                (changes.written, Box::new(changes.deleted), changes.counts)
            }
            None => {
                let found = Comparison::of(target, table, &source, self.progress)?;
                let filter = Filter { keys: Some(found.wrong().collect()), ..table.filter() };
                let counts = found.counts();
                (source.scan(&filter)?, Box::new(found.extra), counts)
            }
        };
        if counts.inserted + counts.updated > 0 {
            target.upsert(table, &Metered::start(&name, &written, self.progress))?;
        }
        Ok((counts, Some(deleted)))
    }

    /// The differences in a step's table, if they are all that the replica lacks.
    fn differences(&self, step: &Step) -> Result<Option<Diff>> {
        let (Some(from), Some(old)) = (self.from, &step.old) else { return Ok(None) };
        let (then, now) = (from.schema().by_id(old.id), self.to.schema().by_id(step.new.id));
        let (Some(then), Some(now)) = (then, now) else { return Ok(None) };
        // Two tables can have become one, and the differences continue only one of them.
        let continues = from.schema().counterpart(now).is_some_and(|it| it.id == then.id);
        if !continues || !step.same_selection(|column: &Column| then.counterpart(column).is_none())
        {
            return Ok(None);
        }
        from.diff_table(self.to, &now.name).map(Some)
    }
}

fn count(rows: &dyn Rows) -> Result<u64> {
    (0..rows.parts()).map(|part| Ok(rows.count(part)? as u64)).sum()
}
