//! Random work on related tables: no state is broken, no row changes identity, and posts end.

use std::collections::{BTreeMap, BTreeSet};

use geostrata_core::{
    Alteration, By, ConflictFilter, Draft, MergeOptions, NewTable, Rule, Scope, Snapshot, Unposted,
};
use geostrata_model::{Constraint, ErrorKind, OnDelete, Result, StateId, Type, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{SIDES, TestDb, fields, for_seeds, values};

/// Each row has a label of its own, and repeats the label of the row that it refers to.
const TABLES: [&str; 3] = ["poles", "boxes", "meters"];
const COLUMNS: [(&str, Type); 4] = [
    ("label", Type::Text),
    ("owner", Type::Int64),
    ("owner_label", Type::Text),
    ("tag", Type::Int64),
];

#[test]
fn no_state_breaks_a_constraint_and_deciding_everything_ends_in_a_post() {
    for_seeds(0..6, |seed| Network::new(seed, Work::Clashing).run());
}

#[test]
fn rows_from_files_with_the_same_ids_all_arrive_with_their_references() {
    for_seeds(0..6, |seed| Network::new(seed, Work::Colliding).run());
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    /// Deletes, repeated tags and changing constraints.
    Clashing,
    /// New rows that bring the next id that their version has free.
    Colliding,
}

struct Network {
    db: TestDb,
    random: StdRng,
    work: Work,
    labels: BTreeSet<String>,
}

fn reference(table: usize, on_delete: OnDelete) -> Rule {
    Rule::References(vec!["owner".into()], TABLES[table.saturating_sub(1)].into(), on_delete)
}

/// Checks a state's constraints from its rows alone.
fn assert_valid(snapshot: &Snapshot) {
    let state = snapshot.id();
    for table in &snapshot.schema().tables {
        let rows = values(snapshot, &table.name);
        let distinct = |column: usize| {
            let cells = rows.iter().filter(|row| row[column] != Value::Null);
            let cells: Vec<String> = cells.map(|row| row[column].to_string()).collect();
            BTreeSet::from_iter(&cells).len() == cells.len()
        };
        for constraint in &table.constraints {
            let column = table.index_of(constraint.columns()[0]);
            let holds = match constraint {
                Constraint::Unique { .. } => distinct(column),
                Constraint::References { table, .. } => {
                    let owners = values(snapshot, &snapshot.schema().by_id(*table).unwrap().name);
                    let found = |row: &Vec<Value>| owners.iter().any(|owner| owner[0] == row[2]);
                    rows.iter().all(|row| row[2] == Value::Null || found(row))
                }
                _ => rows.iter().all(|row| row[column] != Value::Null),
            };
            assert!(holds, "state {state} breaks {constraint:?} of {}: {rows:?}", table.name);
        }
    }
}

fn assert_references_keep_their_meaning(snapshot: &Snapshot) {
    for (index, table) in TABLES.iter().enumerate() {
        let owners = values(snapshot, TABLES[index.saturating_sub(1)]);
        for row in values(snapshot, table).iter().filter(|row| row[2] != Value::Null) {
            let owner = owners.iter().find(|owner| owner[0] == row[2]).unwrap();
            assert_eq!(owner[1], row[3], "state {}: {table} {row:?}", snapshot.id());
        }
    }
}

impl Network {
    fn new(seed: u64, work: Work) -> Self {
        let db = TestDb::new(seed);
        db.change("default", |draft| {
            for (index, table) in TABLES.into_iter().enumerate() {
                draft.create_table(NewTable::surrogate(table, fields(&COLUMNS), None))?;
                let on_delete = [OnDelete::Refuse, OnDelete::Cascade][(seed >> index & 1) as usize];
                draft.alter_table(table, Alteration::Constrain(reference(index, on_delete)))?;
                if work == Work::Clashing {
                    draft.alter_table(
                        table,
                        Alteration::Constrain(Rule::Unique(vec!["tag".into()])),
                    )?;
                }
            }
            Ok(())
        });
        Self { db, random: StdRng::seed_from_u64(!seed), work, labels: BTreeSet::new() }
    }

    fn run(mut self) {
        for step in 0..90 {
            let versions = self.db.versions().unwrap();
            let (version, depth) = versions.choose(&mut self.random).unwrap();
            let name = &version.name;
            println!(
                "[{}] {name}, head {} on {}",
                self.db.newest_state().unwrap(),
                version.head,
                version.base
            );
            match self.random.random_range(0..20) {
                0..3 if versions.len() < 5 => self.db.branch(&format!("v{step}"), name),
                3..8 if *depth > 0 => self.merge(name),
                8 if *depth > 0 => self.finish(name),
                _ => self.edit(name),
            }
        }
        while let [_, .., (last, _)] = &self.db.versions().unwrap()[..] {
            self.finish(&last.name);
        }
        for state in 1..=self.db.newest_state().unwrap().0 {
            let snapshot = self.db.snapshot_of(StateId(state)).unwrap();
            assert_valid(&snapshot);
            if self.work == Work::Colliding {
                assert_references_keep_their_meaning(&snapshot);
            }
        }
        let end = self.db.snapshot("default").unwrap();
        let rows = TABLES.iter().flat_map(|table| values(&end, table));
        let mut labels: Vec<String> = rows.map(|row| row[1].to_string()).collect();
        labels.sort();
        assert!(self.work == Work::Clashing || labels.iter().eq(&self.labels), "each row once");
        self.db.assert_sound();
    }

    fn edit(&mut self, name: &str) {
        let mut draft = self.db.edit(name).unwrap();
        for _ in 0..self.random.random_range(1..4) {
            self.change(&mut draft).unwrap();
        }
        if let Err(error) = draft.commit("Edit") {
            assert!(
                self.work == Work::Clashing && error.kind() == ErrorKind::Constraint,
                "{error}"
            );
        }
    }

    fn change(&mut self, draft: &mut Draft) -> Result<()> {
        let index = self.random.random_range(0..TABLES.len());
        let (table, rows) = (TABLES[index], values(draft.snapshot(), TABLES[index]));
        let owners = values(draft.snapshot(), TABLES[index.saturating_sub(1)]);
        let mut cells =
            match owners.choose(&mut self.random).filter(|_| self.random.random_bool(0.8)) {
                Some(owner) => vec![("owner", owner[0].clone()), ("owner_label", owner[1].clone())],
                None => Vec::new(),
            };
        let tag = ("tag", Value::Integer(self.random.random_range(0..7)));
        let clashing = self.work == Work::Clashing;
        match (self.random.random_range(0..12), rows.choose(&mut self.random)) {
            (0..3, Some(row)) if clashing => draft.delete(table, &row[..1]),
            (3, _) if clashing => {
                let unique = Rule::Unique(vec!["tag".into()]);
                let rules =
                    [unique, Rule::NotNull("tag".into()), reference(index, OnDelete::Refuse)];
                let rule = rules.choose(&mut self.random).unwrap();
                draft
                    .alter_table(table, Alteration::Unconstrain(rule.clone()))
                    .or_else(|_| draft.alter_table(table, Alteration::Constrain(rule.clone())))
                    .map(drop)
            }
            (4 | 5, Some(row)) => draft.update(table, &row[..1], &[tag]),
            (6, Some(row)) => draft.update(table, &row[..1], &cells),
            _ => {
                let label = format!("row {}", self.labels.len());
                cells.push(("label", label.clone().into()));
                cells.extend(self.random.random_bool(0.8).then_some(tag));
                self.labels.insert(label);
                if !clashing && self.random.random_bool(0.8) {
                    let last = rows.last().map_or(0, |row| row[0].to_string().parse().unwrap());
                    cells.push(("fid", Value::Integer(last + 1)));
                }
                println!("    {table} {cells:?}");
                draft.insert(table, &cells).map(drop)
            }
        }
    }

    /// Decides every conflict for one side, in advance or as an option.
    fn decide(&mut self, name: &str) -> MergeOptions {
        let side = *SIDES.choose(&mut self.random).unwrap();
        let by = *[By::Attribute, By::Object].choose(&mut self.random).unwrap();
        println!("    keep {side}, {by:?}");
        if self.random.random_bool(0.5) {
            return MergeOptions { by, favor: Some(side) };
        }
        let conflicts = self.db.conflicts(name, Some(by)).unwrap();
        let mut kinds = BTreeMap::<String, usize>::new();
        conflicts
            .iter()
            .for_each(|conflict| *kinds.entry(conflict.kind.to_string()).or_default() += 1);
        assert!(self.work == Work::Clashing || !kinds.contains_key("constraint"), "{conflicts:?}");
        if !conflicts.is_empty() {
            let resolved = self.db.resolve(name, &ConflictFilter::default(), side, Some(by));
            assert_eq!(resolved.unwrap().open, [], "of {kinds:?}");
        }
        MergeOptions { by, favor: None }
    }

    fn merge(&mut self, name: &str) {
        let options = self.decide(name);
        let table = TABLES.choose(&mut self.random).unwrap().to_string();
        let choice = self.random.random_range(0..5);
        let outcome = match choice {
            0 | 1 => self.db.reconcile(name, options),
            2 => match self.db.post(name, &Scope::Tables(vec![table]), options) {
                Err(error) if error.kind() == ErrorKind::Refused => {
                    self.db.reconcile(name, options)
                }
                other => other,
            },
            _ => self.db.post(name, &Scope::All, options),
        };
        let outcome = outcome.unwrap();
        println!("    merge {choice}: {:?}", outcome.renumbered);
        assert_eq!(outcome.conflicts, []);
    }

    fn finish(&mut self, name: &str) {
        let options = self.decide(name);
        let outcome = self.db.post(name, &Scope::All, options).unwrap();
        println!("    finish {name}: {:?}", outcome.renumbered);
        assert_eq!(outcome.conflicts, []);
        self.db.delete_version(name, Unposted::Refuse).unwrap();
    }
}
