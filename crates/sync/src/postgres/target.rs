//! A replica in one schema of a PostgreSQL database.

use arrow::array::RecordBatch;
use geostrata_model::{Error, Field, Result, Rows, Type, hint};
use twox_hash::XxHash64;

use super::columns::{Definition, survey};
use super::encode::{Outgoing, sql_type};
use super::session::Session;
use super::spatial::{Postgis, declared_srid};
use super::{Address, decode, listed, quoted, rules};
use crate::{Access, Alter, Layout, Presence, TableName, Target};

/// The table with the replica's record.
const RECORD: &str = "strata_replica";
/// Where changed rows wait for the statement that applies them.
const INCOMING: &str = "pg_temp.strata_incoming";

const NAME_BYTES: usize = 63;
const MOST_COLUMNS: usize = 1600;
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// A PostgreSQL or PostGIS replica. It connects when it is first used.
pub struct Postgres {
    address: Address,
    /// The schema that holds the record, and the tables that are not mapped to another.
    schema: Option<String>,
    session: Option<Session>,
    in_transaction: bool,
}

fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > NAME_BYTES || name.contains('\0') {
        let message = format!("a name in PostgreSQL has 1 to {NAME_BYTES} bytes, and no NUL");
        return Err(Error::refused(message).with_hint("rename it, or leave it out"));
    }
    Ok(())
}

fn names(fields: &[Field]) -> String {
    listed(fields.iter().map(|field| &field.name))
}

impl Postgres {
    /// The replica in `schema`, or else in the first schema of the user's search path.
    pub fn new(address: Address, schema: Option<String>) -> Result<Self> {
        schema.as_deref().map(check_name).transpose()?;
        Ok(Self { address, schema, session: None, in_transaction: false })
    }

    pub(super) fn session(&self) -> &Session {
        self.session.as_ref().expect("a transaction has begun")
    }

    fn schema_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        table.schema.as_deref().or(self.schema.as_deref()).unwrap_or_default()
    }

    fn qualified(&self, table: &TableName) -> String {
        format!("{}.{}", quoted(self.schema_of(table)), quoted(&table.name))
    }

    fn record_name() -> TableName {
        TableName { schema: None, name: RECORD.to_owned() }
    }

    /// `IF NOT EXISTS` would need the right to create schemas even when there is nothing to do.
    fn require_schema(&self, table: &TableName) -> Result<()> {
        let schema = quoted(self.schema_of(table));
        match self.session().text("SELECT to_regnamespace($1)::text", &[&schema])? {
            Some(_) => Ok(()),
            None => self.session().run(&format!("CREATE SCHEMA {schema}")),
        }
    }

    /// Indexes share their names with tables, so `t_pkey` is taken once there is a table `t`.
    fn require_no_index(&self, table: &TableName) -> Result<()> {
        let sql = "SELECT '' FROM pg_index WHERE indexrelid = to_regclass($1)";
        match self.session().text(sql, &[&self.qualified(table)])? {
            Some(_) => Err(Error::refused("PostgreSQL has an index of that name")
                .in_table(&table.to_string())
                .with_hint("rename the table, or leave it out")),
            None => Ok(()),
        }
    }

    fn start(&mut self, access: Access) -> Result<()> {
        // Reading what was committed during the wait for the lock needs READ COMMITTED. The
        // keepalives make the server give up the lock of a client that has vanished.
        let begin = match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            Access::Write => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL tcp_keepalives_idle = 60"
            }
        };
        if self.session.as_ref().is_none_or(|session| session.run(begin).is_err()) {
            self.session = None;
            self.session.insert(Session::connect(&self.address)?).run(begin)?;
        }
        self.in_transaction = true;
        if self.schema.is_none() {
            let current = self.session().text("SELECT current_schema()::text", &[])?;
            self.schema = Some(current.ok_or_else(|| {
                Error::not_found("the user's search path has no schema")
                    .with_hint(hint!("add " {schema}))
            })?);
        }
        Ok(())
    }

    /// Copies rows to a temporary table, and runs a statement that reads it.
    fn through_incoming(
        &self,
        table: &str,
        outgoing: &Outgoing<'_>,
        columns: &str,
        sql: &str,
    ) -> Result<()> {
        let session = self.session();
        let create =
            format!("CREATE TABLE {INCOMING} AS SELECT {columns} FROM {table} WITH NO DATA");
        session.run(&create).map_err(drifted)?;
        session.copy_in(&format!("COPY {INCOMING} FROM STDIN (FORMAT binary)"), outgoing)?;
        session.run(&format!("{sql}; DROP TABLE {INCOMING}")).map_err(drifted)
    }
}

/// Adds the way out to an error that the source's own rows and tables cannot have caused.
fn drifted(error: Error) -> Error {
    use geostrata_model::ErrorKind::{Constraint, NotFound};
    match error.kind() {
        Constraint | NotFound => {
            error.with_hint(hint!("if the replica has been edited, add " {repair = true}))
        }
        _ => error,
    }
}

impl Target for Postgres {
    fn name(&self) -> String {
        let schema = self.schema.as_ref().map(|schema| format!(", schema {schema}"));
        format!("{}{}", self.address, schema.unwrap_or_default())
    }

    fn begin(&mut self, access: Access) -> Result<Option<String>> {
        self.start(access)?;
        let (session, name) = (self.session(), Self::record_name());
        let record = self.qualified(&name);
        if access == Access::Write {
            let lock = XxHash64::oneshot(0, record.as_bytes()) >> 1;
            session.run(
                "SELECT set_config('lock_timeout', '10min', true) \
                 WHERE current_setting('lock_timeout') = '0'",
            )?;
            session.run(&format!("SELECT pg_advisory_xact_lock({lock})"))?;
        }
        // Unlike `to_regclass`, a query sees a table that was created during the wait.
        let sql = "SELECT '' FROM pg_tables WHERE schemaname = $1 AND tablename = $2";
        match session.text(sql, &[self.schema_of(&name), RECORD])? {
            Some(_) => session.text(&format!("SELECT record::text FROM {record}"), &[]),
            None => Ok(None),
        }
    }

    fn commit(&mut self, record: &str) -> Result<()> {
        let (session, name) = (self.session(), Self::record_name());
        let table = self.qualified(&name);
        if !session.exists(&table)? {
            self.require_schema(&name)?;
            session.run(&format!(
                "CREATE TABLE {table} (state bigint PRIMARY KEY, synced timestamptz, record json)"
            ))?;
        }
        session.run(&format!("DELETE FROM {table}"))?;
        let values = "($1::json ->> 'state')::bigint, clock_timestamp(), $1::json";
        session.query(&format!("INSERT INTO {table} VALUES ({values})"), &[record])?;
        session.run("COMMIT").map_err(drifted)?;
        self.in_transaction = false;
        Ok(())
    }

    fn rollback(&mut self) {
        if std::mem::take(&mut self.in_transaction) && self.session().run("ROLLBACK").is_err() {
            self.session = None;
        }
    }

    fn check(&self, table: &Layout) -> Result<()> {
        table.name.schema.iter().chain([&table.name.name]).try_for_each(|name| check_name(name))?;
        if table.name.name == RECORD {
            return Err(Error::refused("the replica needs this name for its own record")
                .with_hint("rename the table, or leave it out"));
        }
        if table.columns.len() > MOST_COLUMNS {
            return Err(Error::refused(format!("PostgreSQL allows {MOST_COLUMNS} columns"))
                .with_hint(hint!("choose some with " {columns})));
        }
        for Field { name, .. } in table.columns.iter().map(|column| &column.field) {
            check_name(name).map_err(|error| error.in_column(name))?;
            if SYSTEM_COLUMNS.contains(&name.as_str()) {
                return Err(Error::refused("PostgreSQL keeps this name for a column of its own")
                    .in_column(name)
                    .with_hint(hint!(
                        "rename it (capitals are enough), or leave it out with " {columns}
                    )));
            }
        }
        Ok(())
    }

    fn inspect(&mut self, table: &Layout) -> Result<Presence> {
        let (session, name) = (self.session(), self.qualified(&table.name));
        if !session.exists(&name)? {
            return Ok(Presence::Absent);
        }
        self.require_no_index(&table.name)?;
        let (attributes, key) = (session.attributes(&name)?, session.primary_key(&name)?);
        let mut fits = key.iter().eq(table.key_fields().iter().map(|field| &field.name));
        for column in &table.columns {
            fits &= match attributes.iter().find(|it| it.name == column.name) {
                Some(found) if column.ty == Type::Geometry && found.base == "geometry" => {
                    let wanted = Postgis::install(session)?.find_srid(column.crs())?;
                    declared_srid(found).is_none_or(|srid| Some(srid) == wanted)
                }
                found => found.is_some_and(|found| found.declared == sql_type(column.ty)),
            };
        }
        Ok(if fits { Presence::Fits } else { Presence::Differs })
    }

    fn create(&mut self, table: &Layout, rows: &dyn Rows) -> Result<()> {
        let (session, name) = (self.session(), self.qualified(&table.name));
        let definitions = table.columns.iter().zip(survey(table, rows)?);
        let definitions = definitions.map(|(column, admits)| self.define(column, admits));
        let definitions = definitions.collect::<Result<Vec<_>>>()?;
        let columns = || table.columns.iter().zip(&definitions);
        let list: Vec<_> =
            columns().map(|(it, ty)| format!("{} {}", quoted(&it.name), ty.sql)).collect();
        self.require_schema(&table.name)?;
        self.require_no_index(&table.name)?;
        session.run(&format!("CREATE TABLE {name} ({})", list.join(", ")))?;
        let srids = definitions.iter().map(Definition::srid).collect();
        // Frozen rows need not be written again by their first reader, nor by VACUUM.
        let copy = format!("COPY {name} FROM STDIN (FORMAT binary, FREEZE)");
        session.copy_in(&copy, &Outgoing { rows, key: table.key_indices(), srids })?;
        session
            .run(&format!("ALTER TABLE {name} ADD PRIMARY KEY ({})", names(&table.key_fields())))?;
        for (column, definition) in columns() {
            definition.note_srid(&name, column)?;
            self.index(&name, column)?;
        }
        session.run(&format!("ANALYZE {name}"))
    }

    fn alter(&mut self, table: &Layout, change: &Alter) -> Result<()> {
        let (session, name) = (self.session(), self.qualified(&table.name));
        let alter = |action: String| session.run(&format!("ALTER TABLE {name} {action}"));
        let done = match change {
            Alter::Rename(new) => {
                let moved = TableName { schema: new.schema.clone(), ..table.name.clone() };
                if self.schema_of(new) != self.schema_of(&table.name) {
                    self.require_schema(new)?;
                    alter(format!("SET SCHEMA {}", quoted(self.schema_of(new))))?;
                }
                let (moved, new) = (self.qualified(&moved), quoted(&new.name));
                session.run(&format!("ALTER TABLE {moved} RENAME TO {new}"))
            }
            Alter::RenameColumn { from, to } => {
                alter(format!("RENAME {} TO {}", quoted(from), quoted(to)))
            }
            Alter::AddColumn(column) => self.add_column(&name, column),
            Alter::DropColumn(column) => alter(format!("DROP {}", quoted(column))),
            Alter::Retype(field) => (table.columns.iter())
                .filter(|old| old.name == field.name)
                .try_for_each(|old| self.retype(&name, old, field)),
            // TRUNCATE would show an empty table to readers whose transaction is older.
            Alter::Clear => session.run(&format!("DELETE FROM {name}")),
            Alter::AddRule(rule) => rules::add(session, table, rule, |name| self.qualified(name)),
            Alter::DropRule(rule) => rules::remove(session, table, &name, rule),
        };
        done.map_err(drifted)
    }

    fn drop_table(&mut self, name: &TableName) -> Result<()> {
        self.session().run(&format!("DROP TABLE IF EXISTS {}", self.qualified(name)))
    }

    fn upsert(&mut self, table: &Layout, rows: &dyn Rows) -> Result<()> {
        let name = self.qualified(&table.name);
        let srids = table.columns.iter().zip(survey(table, rows)?);
        let srids =
            srids.map(|(column, needed)| self.admit(&name, column, needed).map_err(drifted));
        let outgoing =
            Outgoing { rows, key: table.key_indices(), srids: srids.collect::<Result<_>>()? };
        let values = table.columns.iter().filter(|column| !table.key.contains(&column.id));
        let values: Vec<_> =
            values.map(|it| format!("{0} = excluded.{0}", quoted(&it.name))).collect();
        let action = match values.is_empty() {
            true => "NOTHING".to_owned(),
            false => format!("UPDATE SET {}", values.join(", ")),
        };
        let (columns, key) = (names(&table.fields()), names(&table.key_fields()));
        let room = rules::make_room(table, &name, INCOMING);
        let sql = format!(
            "{room}INSERT INTO {name} AS replica ({columns}) TABLE {INCOMING} ON CONFLICT ({key}) DO {action}"
        );
        self.through_incoming(&name, &outgoing, &columns, &sql)
    }

    fn delete(&mut self, table: &Layout, keys: &dyn Rows) -> Result<()> {
        let (name, key, width) =
            (self.qualified(&table.name), names(&table.key_fields()), table.key.len());
        let outgoing = Outgoing { rows: keys, key: (0..width).collect(), srids: vec![0; width] };
        let sql =
            format!("ANALYZE {INCOMING}; DELETE FROM {name} WHERE ({key}) IN (TABLE {INCOMING})");
        self.through_incoming(&name, &outgoing, &key, &sql)
    }

    fn read(
        &mut self,
        table: &Layout,
        each: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let fields = table.fields();
        let query = format!("SELECT {} FROM {}", names(&fields), self.qualified(&table.name));
        self.session().copy_out(&query, |chunk| {
            let columns = decode::columns(chunk, fields.len())?;
            let arrays = columns.iter().zip(&fields).map(|(cells, field)| {
                decode::array(cells, field.ty).map_err(|misfit| {
                    let hint = hint!(
                        "somebody has edited the replica; delete that row there, and "
                        {repair = true}
                    );
                    misfit.error.in_column(&field.name).with_hint(hint)
                })
            });
            each(RecordBatch::try_new(
                Field::arrow_schema(&fields),
                arrays.collect::<Result<_>>()?,
            )?)
        })
    }
}
