//! Functions that give what they are given.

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

/// Stands around an expression while a query is planned, and adds a label to its name.
///
/// DataFusion finds expressions by their names, and leaves casts, brackets and the contents of
/// subqueries out of those. It would take `max(x)` and `max(CAST(x AS REAL))` for one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Named(Signature);

impl Named {
    pub const NAME: &str = "#named";

    pub fn function() -> ScalarUDF {
        Self(Signature::any(2, Volatility::Immutable)).into()
    }
}

impl ScalarUDFImpl for Named {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_name(&self, given: &[Expr]) -> Outcome<String> {
        let label = given.last().and_then(Expr::as_literal).map(ToString::to_string);
        let value = given.first().map(|value| value.schema_name().to_string());
        Ok(format!("({}{})", value.unwrap_or_default(), label.unwrap_or_default()))
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, given: &[DataType]) -> Outcome<DataType> {
        Ok(given[0].clone())
    }

    fn invoke_with_args(&self, mut given: ScalarFunctionArgs) -> Outcome<ColumnarValue> {
        Ok(given.args.swap_remove(0))
    }
}
