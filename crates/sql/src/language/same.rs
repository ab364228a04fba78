//! A function that gives what it is given.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use geostrata_model::Field;

use crate::fields;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Same {
    label: Option<FieldRef>,
    signature: Signature,
}

impl Same {
    pub const NAME: &str = "same";

    /// A value that the optimizer does not look into.
    pub fn plain(value: Expr) -> Expr {
        Self::call(value, None)
    }

    /// A geometry that is known to be of `field`'s kind and coordinate system.
    pub fn labelled(value: Expr, field: &Field) -> Expr {
        Self::call(value, Some(fields::to_arrow(field).into()))
    }

    fn call(value: Expr, label: Option<FieldRef>) -> Expr {
        let signature = Signature::any(1, Volatility::Immutable);
        ScalarUDF::from(Self { label, signature }).call(vec![value])
    }
}

impl ScalarUDFImpl for Same {
    fn name(&self) -> &str {
        if self.label.is_some() { "st_same" } else { Self::NAME }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> Outcome<DataType> {
        Ok(given[0].clone())
    }

    fn return_field_from_args(&self, given: ReturnFieldArgs) -> Outcome<FieldRef> {
        Ok(self.label.as_ref().unwrap_or(&given.arg_fields[0]).clone())
    }

    fn invoke_with_args(&self, mut given: ScalarFunctionArgs) -> Outcome<ColumnarValue> {
        Ok(given.args.swap_remove(0))
    }
}
