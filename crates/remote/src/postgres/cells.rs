//! The catalog's statements and cells in PostgreSQL's terms.

use geostrata_core::backend::Cell;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

type Failure = Box<dyn std::error::Error + Sync + Send>;

/// `?` and `?N` as `$N`. No statement of the catalog has a question mark for anything else.
pub(super) fn numbered(sql: &str) -> String {
    let mut pieces = sql.split('?');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.zip(1..).fold(start, |sql, (piece, number)| {
        match piece.starts_with(|c: char| c.is_ascii_digit()) {
            true => format!("{sql}${piece}"),
            false => format!("{sql}${number}{piece}"),
        }
    })
}

#[derive(Debug)]
pub(super) struct Parameter<'a>(&'a Cell);

pub(super) fn typed(cell: &Cell) -> (Parameter<'_>, Type) {
    let ty = match cell {
        Cell::Null => Type::UNKNOWN,
        Cell::Integer(_) => Type::INT8,
        Cell::Real(_) => Type::FLOAT8,
        Cell::Text(_) => Type::TEXT,
        Cell::Blob(_) => Type::BYTEA,
    };
    (Parameter(cell), ty)
}

impl ToSql for Parameter<'_> {
    fn to_sql(&self, ty: &Type, out: &mut bytes::BytesMut) -> Result<IsNull, Failure> {
        match self.0 {
            Cell::Null => Ok(IsNull::Yes),
            Cell::Integer(value) => value.to_sql(ty, out),
            Cell::Real(value) => value.to_sql(ty, out),
            Cell::Text(value) => value.to_sql(ty, out),
            Cell::Blob(value) => value.to_sql(ty, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

struct Answer(Cell);

impl<'a> FromSql<'a> for Answer {
    fn from_sql(ty: &Type, raw: &'a [u8]) -> Result<Self, Failure> {
        Ok(Self(match *ty {
            Type::BOOL => bool::from_sql(ty, raw)?.into(),
            Type::INT8 => i64::from_sql(ty, raw)?.into(),
            Type::BYTEA => raw.to_vec().into(),
            _ => String::from_sql(ty, raw)?.into(),
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self(Cell::Null))
    }

    fn accepts(ty: &Type) -> bool {
        matches!(*ty, Type::BOOL | Type::INT8 | Type::BYTEA | Type::TEXT)
    }
}

pub(super) fn cells_of(row: &Row) -> Result<Vec<Cell>, tokio_postgres::Error> {
    (0..row.len()).map(|index| row.try_get(index).map(|Answer(cell)| cell)).collect()
}
