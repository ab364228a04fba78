//! What a reader cannot judge alone, because it depends on the column that the cells go to.

use geostrata_model::{Error, Hint, Type};

/// A reason to doubt what a column of a file means, if it goes to a certain kind of column.
#[derive(Clone, Debug)]
pub struct Doubt {
    /// The column of the file.
    pub column: String,
    /// Where its cells would change their meaning.
    pub(crate) target: Target,
    pub(crate) message: String,
    pub(crate) hint: Hint,
}

/// A kind of column of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// One that has no type yet, and would become text.
    Untyped,
    /// One that holds text, or would.
    Text,
    /// One that holds whole numbers already.
    Integers,
}

impl Doubt {
    /// Fails if it applies. `own` is the column's type in the file, and `stored` that in the
    /// table, which is `Empty` for a new column.
    pub fn check(&self, own: Type, stored: Type) -> Result<(), Error> {
        let becomes_text = stored == Type::Empty && own == Type::Text;
        let applies = match self.target {
            Target::Untyped => becomes_text,
            Target::Text => becomes_text || stored == Type::Text,
            Target::Integers => stored.is_integer(),
        };
        if !applies {
            return Ok(());
        }
        Err(Error::refused(self.message.clone())
            .in_column(&self.column)
            .with_hint(self.hint.clone()))
    }
}
