//! What a condition implies about the values of one column.

use arrow::array::{Array, ArrayRef};
use geostrata_model::{Column, Field, Type};

use crate::key::can_be_key;
use crate::store::segment::ValueSpan;

/// Values outside which no row meets a [`Condition`](crate::Condition). Null is always outside.
///
/// The store uses them to search indexes, to skip zones, and to rule out rows while their cells are
/// still encoded. It tests the condition on the rows that are left, unless that is known to be needless.
#[derive(Clone, Debug)]
pub struct Bounds {
    column: String,
    ty: Type,
    pub(crate) span: ValueSpan,
    /// The values, if they can be listed.
    values: Option<ArrayRef>,
}

impl Bounds {
    /// The column has one of these values. Gives nothing unless they are of the column's own type,
    /// and that type has an order.
    pub fn one_of(column: &Field, values: ArrayRef) -> Option<Self> {
        let fits = can_be_key(column.ty) && *values.data_type() == column.ty.arrow();
        let span = fits.then(|| ValueSpan::of(&values))??;
        Some(Self { column: column.name.clone(), ty: column.ty, span, values: Some(values) })
    }

    /// The same with every value between them.
    pub fn or_between(self) -> Self {
        Self { values: None, ..self }
    }

    /// The same with every smaller value.
    pub fn or_less(self) -> Self {
        Self { span: self.span.and_below(), values: None, ..self }
    }

    /// The same with every greater value.
    pub fn or_greater(self) -> Self {
        Self { span: self.span.and_above(), values: None, ..self }
    }

    /// The values greater than all of these. Gives nothing for text and binary.
    pub fn greater(&self) -> Option<Self> {
        Some(Self { span: self.span.above()?, values: None, ..self.clone() })
    }

    /// The values less than all of these. Gives nothing for text and binary.
    pub fn less(&self) -> Option<Self> {
        Some(Self { span: self.span.below()?, values: None, ..self.clone() })
    }

    /// Whether they are all the values of their span, and not some that are listed.
    pub(crate) fn is_one_span(&self) -> bool {
        self.values.as_ref().is_none_or(|values| values.len() == 1)
    }

    /// The name of the column.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// The same for the column under another name.
    pub fn renamed(self, column: String) -> Self {
        Self { column, ..self }
    }

    pub(crate) fn is_about(&self, column: &Column) -> bool {
        column.is_named(&self.column) && column.ty == self.ty
    }

    pub(crate) fn values(&self) -> Option<&ArrayRef> {
        self.values.as_ref()
    }
}
