//! Which resources a pull reads, from where on, and into which tables.

use std::collections::{HashMap, HashSet};

use geostrata_core::{Alteration, Database, Draft};
use geostrata_model::{ColumnId, Error, ErrorKind, Hint, Result, hint};

use super::follower::{Follower, Position, Reading};
use super::source::{Source, Versions};
use crate::definition::Definition;
use crate::import::{conform, is_selected, require_known};
use crate::order::{Edge, levels};

pub(super) fn start_again() -> Hint {
    hint!("add " {full = true} " to read everything again")
}

/// Prepares the tables, and has the commit store their new positions. Parents come first.
pub(super) fn followers(
    db: &Database,
    draft: &mut Draft,
    source: &Source<'_>,
    newest: &Versions,
    notices: &mut Vec<String>,
) -> Result<Vec<Follower>> {
    let (options, prefix) = (source.options, format!("{} {} ", draft.version().id.0, source.url));
    let mut positions = HashMap::new();
    for (table, position) in db.entries_of::<Position>().under(&prefix)? {
        if draft.schema().find(&table).is_some() {
            positions.insert(table.to_lowercase(), position);
        }
    }
    let offered = source.definitions(notices)?;
    require_known(&offered, &options.tables)?;
    let (mut all, mut closed) = (Vec::new(), Vec::new());
    for definition in offered {
        let (name, selected) =
            (definition.address.table(), is_selected(&definition, &options.tables));
        let position = positions.remove(&name.to_lowercase());
        let is_new = selected && position.is_none();
        if is_new && options.tables.is_empty() && !source.may_read(&definition.address)? {
            closed.push(name);
        } else if selected || position.is_some() {
            all.push((definition, position, selected));
        }
    }
    let mut gone: Vec<String> = positions.values().map(|p| p.definition.address.table()).collect();
    gone.sort();
    for (names, why) in [(closed, "does not let this client read"), (gone, "no longer has")] {
        notices
            .extend((!names.is_empty()).then(|| format!("the server {why} {}", names.join(", "))));
    }

    // A reference to a table that does not follow this server could not be kept whole.
    let followed: HashSet<String> = all.iter().map(|(one, ..)| one.address.table()).collect();
    let (mut checked, mut upheld) = (HashSet::new(), Vec::new());
    let reads_all = options.full || newest.are_off;
    for (definition, position, _) in all.iter_mut().filter(|(.., selected)| *selected) {
        definition.foreign_keys.retain(|(_, parent)| followed.contains(parent));
        let name = definition.address.table();
        let mut wanted = definition.clone();
        match position {
            None if !options.full => require_empty(draft, &name)?,
            None => {}
            Some(position) => {
                if !reads_all
                    && checked.insert((position.change_version, position.position.clone()))
                {
                    position.require_reachable(source, newest)?;
                }
                retire(draft, &name, &position.definition, definition)?;
                // A reference that the table has given up since is not declared again.
                let (schema, table) = (draft.schema(), draft.schema().table(&name)?);
                let is_declared = |(columns, parent): &(Vec<String>, String)| {
                    schema.references_from(table).any(|(theirs, ours)| {
                        let names = ours.iter().map(|&column| &table.columns[column].name);
                        theirs.is_named(parent) && names.eq(columns)
                    })
                };
                let had = |reference: &_| position.definition.foreign_keys.contains(reference);
                let is_intact =
                    position.columns.iter().all(|&id| table.columns.iter().any(|it| it.id == id));
                wanted.foreign_keys.retain(|it| !is_intact || !had(it) || is_declared(it));
            }
        }
        upheld.push(wanted);
    }
    conform(draft, &Vec::from_iter(&upheld))?;

    let mut followers = Vec::new();
    for (definition, position, selected) in in_order(all) {
        let table = draft.schema().table(&definition.address.table())?.clone();
        let columns = definition.fields.iter().filter_map(|field| table.column(&field.name).ok());
        let columns: Vec<ColumnId> = columns.map(|column| column.id).collect();
        let same = |then: &Position| {
            (then.definition.source, &then.definition.fields, &then.columns)
                == (definition.source, &definition.fields, &columns)
        };
        let reading = match position.as_ref().filter(|then| !reads_all && same(then)) {
            _ if !selected => Reading::Aside,
            // A server that drifts would leave out the rows that change while they are read.
            None => Reading::Whole(newest.position.is_some().then_some(newest.newest)),
            Some(then) => {
                let after = then.change_version.saturating_sub(options.overlap);
                Reading::Window(after.saturating_add(1).max(newest.oldest), newest.newest)
            }
        };
        let mut follower = Follower::new(&definition, &table, reading);
        let name = format!("{prefix}{}", table.name.to_lowercase());
        if selected {
            let (change_version, position) = (newest.newest, newest.position.clone());
            let position = Position { change_version, position, definition, columns };
            draft.put_entry(&name, &position);
        } else {
            follower.reset = position.map(|then| (name, Position { columns: Vec::new(), ..then }));
        }
        followers.push(follower);
    }
    Ok(followers)
}

impl Position {
    fn require_reachable(&self, source: &Source<'_>, newest: &Versions) -> Result<()> {
        let reached = self.change_version;
        let (kind, fault) = if reached > newest.newest {
            (ErrorKind::Stale, "is back before it, as after a restore from a backup")
        } else if reached.saturating_add(1) < newest.oldest {
            (ErrorKind::Pruned, "has pruned the changes that followed")
        } else {
            match self.position.as_deref().map(|position| source.available(Some(position))) {
                Some(Err(error)) if error.kind() == ErrorKind::Stale => (
                    ErrorKind::Stale,
                    "has another history, as after a restore or a change of grants",
                ),
                checked => return checked.transpose().map(drop),
            }
        };
        let message =
            format!("the last pull reached change version {reached}, and the server {fault}");
        Err(Error::new(kind, message).with_hint(start_again()))
    }
}

fn require_empty(draft: &Draft, table: &str) -> Result<()> {
    if draft.schema().find(table).is_none() || draft.snapshot().table(table)?.count()? == 0 {
        return Ok(());
    }
    Err(Error::refused("it has rows that were not pulled from this server")
        .in_table(table)
        .with_hint(hint!(
            "add " {full = true} " to make it equal to the server's, or choose others with "
            {table}
        )))
}

/// Drops the constraints and columns that a resource had and no longer has.
fn retire(draft: &mut Draft, table: &str, then: &Definition, now: &Definition) -> Result<()> {
    let rules = then.rules().filter(|rule| !now.rules().any(|kept| kept == *rule));
    let fields = then.fields.iter().filter(|field| !then.key.contains(&field.name));
    let fields = fields.filter(|old| {
        let holds = |new: &geostrata_model::Field| {
            old.ty.widens_to(new.ty) && (old.crs().is_none() || old.crs() == new.crs())
        };
        !now.fields.iter().any(|new| new.is_named(&old.name) && holds(new))
    });
    let columns = fields.map(|field| Alteration::DropColumn(field.name.clone()));
    for alteration in rules.map(Alteration::Unconstrain).chain(columns) {
        match draft.alter_table(table, alteration) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

fn in_order<A, B>(all: Vec<(Definition, A, B)>) -> impl Iterator<Item = (Definition, A, B)> {
    let places: HashMap<String, usize> =
        all.iter().map(|(definition, ..)| definition.address.table()).zip(0..).collect();
    let mut edges = Vec::new();
    for (child, (definition, ..)) in all.iter().enumerate() {
        for (columns, parent) in &definition.foreign_keys {
            // Key changes travel down the references that are part of a key.
            let required = columns.iter().any(|column| definition.key.contains(column));
            edges.extend(places.get(parent).map(|&parent| Edge { parent, child, required }));
        }
    }
    let mut all: Vec<_> = levels(all.len(), &edges).into_iter().zip(all).collect();
    all.sort_by_key(|(level, _)| *level);
    all.into_iter().map(|(_, one)| one)
}
