//! A function of ours on whole arrays.

use std::hash::{Hash, Hasher};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub(super) type Kernel = fn(&[ArrayRef]) -> Result<ArrayRef, ArrowError>;

/// Two functions with the same name and argument types are equal, and have to do the same.
pub(super) fn function(
    name: &str,
    takes: &[DataType],
    gives: DataType,
    kernel: Kernel,
) -> ScalarUDF {
    let signature = Signature::exact(takes.to_vec(), Volatility::Immutable);
    Function { name: name.to_owned(), signature, gives, kernel }.into()
}

#[derive(Debug)]
struct Function {
    name: String,
    signature: Signature,
    gives: DataType,
    kernel: Kernel,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Outcome<DataType> {
        Ok(self.gives.clone())
    }

    fn invoke_with_args(&self, given: ScalarFunctionArgs) -> Outcome<ColumnarValue> {
        Ok(ColumnarValue::Array((self.kernel)(&ColumnarValue::values_to_arrays(&given.args)?)?))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.signature == other.signature
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
