//! A table or view of PostgreSQL as a layer to import.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use geostrata_core::Database;
use geostrata_formats::{Layer, LayerInfo, names_row_number};
use geostrata_load::{ImportOptions, Imported, Progress, import_layers};
use geostrata_model::convert::convert;
use geostrata_model::definition::ReferenceDefinition;
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, GeometryInfo, OnDelete, Position, Result, Rows, Type, hint};

use super::catalog::Attribute;
use super::encode::sql_type;
use super::session::Session;
use super::spatial::{Admits, Postgis, declared_srid};
use super::{Address, decode, quoted};

/// A numeric without a precision gets this many digits before the point.
const WHOLE_DIGITS: u8 = 20;
const MOST_DIGITS: u8 = 38;

/// Makes a table equal to a table or view in PostgreSQL: the options' layer, or else the one with
/// the table's name.
pub fn import_postgres(
    db: &Database,
    address: &Address,
    options: &ImportOptions,
    progress: &dyn Progress,
) -> Result<Imported> {
    if options.xy.is_some() {
        return Err(Error::invalid("only text files have coordinate columns")
            .with_hint(hint!("leave " {xy} " out, and import a view that makes the point")));
    }
    let name = options.layer.as_deref().or(options.table.as_deref());
    let layer = PostgresLayer::open(address, name, db.path())?;
    import_layers(db, &layer.source.clone(), &[Box::new(layer)], options, progress)
}

/// A run of whole rows in the spool.
struct Chunk {
    offset: u64,
    bytes: usize,
    first_row: u64,
    rows: usize,
}

/// A table as it was at one moment. Its rows wait in a temporary file, so that they can be read
/// more than once, on every core, without holding a transaction open.
struct PostgresLayer {
    info: LayerInfo,
    /// What stands for a file's path in messages. It has no password.
    source: PathBuf,
    spool: Mutex<File>,
    chunks: Vec<Chunk>,
}

impl PostgresLayer {
    /// Fetches `TABLE` or `SCHEMA.TABLE`. The temporary file goes in the folder `scratch`.
    fn open(address: &Address, name: Option<&str>, scratch: &Path) -> Result<Self> {
        let session = Session::connect(address)?;
        session.run(
            "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL DateStyle = ISO;
             SET LOCAL TimeZone = UTC; SET LOCAL extra_float_digits = 3",
        )?;
        let (schema, name) = find(&session, name)?;
        let source = PathBuf::from(format!("{address}/{schema}.{name}"));
        let table = format!("{}.{}", quoted(&schema), quoted(&name));
        let mut survey =
            Survey { session: &session, table, info: LayerInfo { name, ..LayerInfo::default() } };
        let query = survey.describe().map_err(|error| error.in_file(&source))?;
        let failed = |cause| Error::io("write to", scratch, cause);
        let (mut spool, mut chunks) = (tempfile::tempfile_in(scratch).map_err(failed)?, Vec::new());
        let (mut offset, mut first_row) = (0, 0);
        session.copy_out(&query, |chunk| {
            let rows = decode::columns(chunk, survey.info.fields.len())?[0].len();
            chunks.push(Chunk { offset, bytes: chunk.len(), first_row, rows });
            (offset, first_row) = (offset + chunk.len() as u64, first_row + rows as u64);
            spool.write_all(chunk).map_err(failed)
        })?;
        session.run("COMMIT")?;
        Ok(Self { info: survey.info, source, spool: Mutex::new(spool), chunks })
    }
}

/// The schema and name of the table that the user means. An exact spelling comes before any other
/// case, and a table on the search path before one elsewhere.
fn find(session: &Session, wanted: Option<&str>) -> Result<(String, String)> {
    let sql = "
        SELECT nspname::text, relname::text, pg_table_is_visible(pg_class.oid)
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'
        ORDER BY 1, 2";
    let rows = session.query(sql, &[])?;
    let all: Vec<(String, String, bool)> =
        rows.iter().map(|row| (row.get(0), row.get(1), row.get(2))).collect();
    let full = |(schema, name, _): &(String, String, bool)| format!("{schema}.{name}");
    let text = wanted.unwrap_or_default();
    let rank = |table: &(String, String, bool)| {
        let names = [full(table), table.1.clone()];
        let exact = names.iter().any(|name| name == text);
        let loose = names.iter().any(|name| name.to_lowercase() == text.to_lowercase());
        loose.then_some((exact, table.2))
    };
    let best = all.iter().filter_map(rank).max();
    let found: Vec<_> = all.iter().filter(|table| best.is_some() && rank(table) == best).collect();
    let (error, choices) = match (&found[..], wanted) {
        ([(schema, name, _)], _) => return Ok((schema.clone(), name.clone())),
        (_, None) => (Error::invalid("no table is named"), all.iter().collect()),
        ([], _) => {
            (Error::not_found(format!("PostgreSQL has no table {text:?}")), all.iter().collect())
        }
        _ => (Error::invalid(format!("several tables are called {text:?}")), found),
    };
    let choices: Vec<String> = choices.into_iter().take(20).map(full).collect();
    Err(error.with_hint(hint!("choose one with " {layer} ", such as " {..choices.join(", ")})))
}

/// Finds out a table's definition.
struct Survey<'a> {
    session: &'a Session,
    table: String,
    info: LayerInfo,
}

impl Survey<'_> {
    /// Fills in the layer's description, and gives the query for its rows.
    fn describe(&mut self) -> Result<String> {
        let mut selected = Vec::new();
        for attribute in self.session.attributes(&self.table)? {
            let field = self.field(&attribute).map_err(|error| error.in_column(&attribute.name))?;
            let name = quoted(&attribute.name);
            selected.push(match field.ty {
                Type::Json => format!("to_json({name})"),
                Type::Text => format!("{name}::text"),
                _ => name,
            });
            self.info.model.column(&field).not_null = attribute.not_null;
            self.info.fields.push(field);
        }
        if selected.is_empty() {
            return Err(Error::invalid("the table has no columns"));
        }
        for restriction in self.session.restrictions(&self.table)? {
            let on_delete = if restriction.cascades { OnDelete::Cascade } else { OnDelete::Refuse };
            let (columns, to) = (restriction.columns, restriction.parent_columns);
            match restriction.parent {
                Some(table) => {
                    self.info.model.table.references.push(ReferenceDefinition {
                        columns,
                        table,
                        to,
                        relationship: None,
                        on_delete,
                    });
                }
                None if restriction.kind == "p" => self.info.key = columns,
                None => {}
            }
        }
        let unique = self.session.indexes(&self.table)?.into_iter().filter(|index| index.unique);
        self.info.model.table.unique = unique.map(|index| index.columns).collect();
        let numbers = |field: &Field| {
            field.ty.is_integer()
                && self.info.key == std::slice::from_ref(&field.name)
                && names_row_number(&field.name)
        };
        if self.info.fields.iter().any(numbers) {
            self.info.row_number = self.info.key.pop();
        }
        Ok(format!("SELECT {} FROM {}", selected.join(", "), self.table))
    }

    fn field(&mut self, attribute: &Attribute) -> Result<Field> {
        let ty = match attribute.base.as_str() {
            "geometry" | "geography" => return self.geometry(attribute),
            "numeric" => return self.numeric(attribute),
            "bool" => Type::Boolean,
            "int2" => Type::Int16,
            "int4" => Type::Int32,
            "int8" => Type::Int64,
            "float4" => Type::Float32,
            "float8" => Type::Float64,
            "bytea" => Type::Binary,
            "date" => Type::Date,
            "time" => Type::Time,
            "timestamp" => Type::Timestamp,
            "timestamptz" => Type::Instant,
            "json" | "jsonb" => Type::Json,
            "text" | "varchar" | "bpchar" | "name" => Type::Text,
            "uuid" => Type::Uuid,
            _ => {
                return Ok(self
                    .instead(attribute, if attribute.is_array { Type::Json } else { Type::Text }));
            }
        };
        Ok(Field::new(&attribute.name, ty))
    }

    fn instead(&mut self, attribute: &Attribute, ty: Type) -> Field {
        let (table, Attribute { name, declared, .. }) = (&self.info.name, attribute);
        self.info
            .notices
            .push(format!("{table}: column {name} ({declared}) is taken as {}", sql_type(ty)));
        Field::new(name, ty)
    }

    fn numeric(&mut self, attribute: &Attribute) -> Result<Field> {
        if let Ok(ty) = attribute.declared.replace("numeric", "decimal").parse() {
            return Ok(Field::new(&attribute.name, ty));
        }
        // NaN and the infinities are not below any number.
        let (name, table) = (quoted(&attribute.name), &self.table);
        let sql = format!(
            "SELECT coalesce(max(scale({name})), 0)::text FROM {table}
             HAVING coalesce(max(abs({name})) < 1e{WHOLE_DIGITS}, true)"
        );
        let scale = self.session.text(&sql, &[])?.and_then(|scale| scale.parse::<u8>().ok());
        Ok(match scale.filter(|&scale| scale <= MOST_DIGITS - WHOLE_DIGITS) {
            Some(scale) => {
                let field = Field::new(&attribute.name, Type::Decimal(WHOLE_DIGITS + scale, scale));
                Field { provisional: true, ..field }
            }
            None => self.instead(attribute, Type::Text),
        })
    }

    fn geometry(&mut self, attribute: &Attribute) -> Result<Field> {
        let Some(postgis) = Postgis::find(self.session)? else {
            return Ok(self.instead(attribute, Type::Text));
        };
        let srid = match declared_srid(attribute).filter(|&srid| srid != 0) {
            Some(srid) => srid,
            None => self.srid_of_values(&postgis, &quoted(&attribute.name))?,
        };
        let info = GeometryInfo {
            crs: postgis.crs(srid)?,
            declared: Admits::of_column(attribute).declared(),
            edges: (attribute.base == "geography").then(|| "spherical".to_owned()),
        };
        if srid != 0 && info.crs.is_none() {
            let table = &self.info.name;
            self.info
                .notices
                .push(format!("{table}: SRID {srid} has no definition, so the CRS is unknown"));
        }
        Ok(Field { geometry: Some(info), ..Field::new(&attribute.name, Type::Geometry) })
    }

    fn srid_of_values(&self, postgis: &Postgis<'_>, column: &str) -> Result<u32> {
        let (schema, table) = (&postgis.schema, &self.table);
        let sql = format!(
            "SELECT DISTINCT {schema}.st_srid({column}) FROM {table} WHERE {column} IS NOT NULL ORDER BY 1"
        );
        let srids: Vec<i32> = self.session.query(&sql, &[])?.iter().map(|row| row.get(0)).collect();
        match srids[..] {
            [first, second, ..] => {
                Err(Error::invalid(format!("it mixes SRIDs {first} and {second}"))
                    .with_hint("import a view that transforms the column to one of them"))
            }
            _ => Ok(srids.first().map_or(0, |srid| srid.unsigned_abs())),
        }
    }
}

impl Layer for PostgresLayer {
    fn info(&self) -> &LayerInfo {
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        let fields = self.info.requested(columns)?;
        let indices = columns.iter().map(|&(index, _)| index).collect();
        Ok(Box::new(Spooled { layer: self, indices, fields }))
    }

    fn position(&self, row: u64) -> Position {
        Position::Row(row + 1)
    }
}

struct Spooled<'a> {
    layer: &'a PostgresLayer,
    indices: Vec<usize>,
    fields: Vec<Field>,
}

impl Rows for Spooled<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.layer.chunks.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let PostgresLayer { info, source, spool, chunks } = self.layer;
        let (chunk, mut bytes) = (&chunks[part], vec![0; chunks[part].bytes]);
        let mut spool = spool.lock().unwrap_or_else(PoisonError::into_inner);
        let read =
            spool.seek(SeekFrom::Start(chunk.offset)).and_then(|_| spool.read_exact(&mut bytes));
        drop(spool);
        read.map_err(|cause| Error::io("read", source, cause))?;
        let columns = decode::columns(&bytes, info.fields.len())?;
        let arrays = self.indices.iter().zip(&self.fields).map(|(&index, field)| {
            let own = info.fields[index].ty;
            let array = decode::array(&columns[index], own);
            array.and_then(|array| convert(&array, own, field.ty)).map_err(|misfit| {
                let position = self.layer.position(chunk.first_row + misfit.index as u64);
                misfit.error.in_file(source).at(position).in_column(&field.name)
            })
        });
        let batch = Field::batch(&self.fields, arrays.collect::<Result<_>>()?, chunk.rows)?;
        Ok(Box::new(std::iter::once(Ok(batch))))
    }

    fn estimated_rows(&self) -> u64 {
        self.layer.chunks.last().map_or(0, |last| last.first_row + last.rows as u64)
    }

    fn count(&self, part: usize) -> Result<usize> {
        Ok(self.layer.chunks[part].rows)
    }
}
