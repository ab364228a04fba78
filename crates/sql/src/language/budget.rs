//! A limit on the text and bytes that functions build, which DataFusion's memory pool does not see.
//!
//! Each call in a statement is charged for the most that it has built from one batch of rows. It
//! is charged before it runs, by an estimate from its arguments.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};

use super::same::Same;
use crate::error::{out_of_memory, theirs};

/// The functions that can give far more than they take, if need be by nesting.
const GROWING: [&str; 11] = [
    "repeat",
    "lpad",
    "rpad",
    "replace",
    "regexp_replace",
    "concat",
    "concat_ws",
    "overlay",
    "to_char",
    "st_collect",
    Same::NAME,
];

#[derive(Debug)]
pub(crate) struct Budget {
    bytes: usize,
    spent: AtomicUsize,
    /// The rows of a batch, into each of which a constant may be copied.
    rows: usize,
    /// Whether any value may be, as by a join.
    repeats_rows: bool,
}

impl Budget {
    pub fn new(bytes: usize, rows: usize, repeats_rows: bool) -> Arc<Self> {
        Arc::new(Self { bytes, spent: AtomicUsize::new(0), rows, repeats_rows })
    }

    /// Has a step of an expression charged, if it builds text or bytes.
    pub fn charge(self: &Arc<Self>, expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
        let builds = |expr: &Expr| {
            expr.get_type(schema).is_ok_and(|ty| ty.is_string() || ty.is_binary() || ty.is_nested())
        };
        let mut expr = match &expr {
            Expr::BinaryExpr(both) if both.op == Operator::StringConcat => Same::plain(expr),
            Expr::ScalarFunction(call) if !call.func.short_circuits() && builds(&expr) => expr,
            _ => return Transformed::no(expr),
        };
        if let Expr::ScalarFunction(call) = &mut expr {
            let (inner, budget) = (call.func.clone(), self.clone());
            call.func = Arc::new(Charged { inner, budget, most: AtomicUsize::new(0) }.into());
        }
        Transformed::yes(expr)
    }
}

#[derive(Debug)]
struct Charged {
    inner: Arc<ScalarUDF>,
    budget: Arc<Budget>,
    most: AtomicUsize,
}

impl Charged {
    fn pay(&self, given: &ScalarFunctionArgs) -> Outcome<()> {
        let is_constant = |value: &ColumnarValue| matches!(value, ColumnarValue::Scalar(_));
        let column = |value: &ColumnarValue| -> Outcome<_> {
            Ok((value.to_array(1)?, usize::from(!is_constant(value))))
        };
        let arguments = Arguments(given.args.iter().map(column).collect::<Outcome<_>>()?);
        let constant = given.args.iter().all(is_constant);
        let (mut total, mut longest) = (0_usize, 0_usize);
        for row in 0..if constant { 1 } else { given.number_rows } {
            let bytes = arguments.estimate(self.name(), row);
            (total, longest) = (total.saturating_add(bytes), longest.max(bytes));
        }
        let Budget { bytes, spent, rows, repeats_rows } = &*self.budget;
        if (constant || *repeats_rows) && GROWING.contains(&self.name()) {
            total = total.max(longest.saturating_mul(*rows));
        }
        let fits = total <= *bytes && {
            let more = total.saturating_sub(self.most.fetch_max(total, Ordering::Relaxed));
            spent.fetch_add(more, Ordering::Relaxed) + more <= *bytes
        };
        fits.then_some(()).ok_or_else(|| theirs(out_of_memory().with_hint("build shorter texts")))
    }
}

/// Each argument's values, and 0 if it is a constant or else 1.
struct Arguments(Vec<(ArrayRef, usize)>);

impl Arguments {
    fn cell(&self, index: usize, row: usize) -> Option<(&ArrayRef, usize)> {
        let (array, step) = self.0.get(index)?;
        Some((array, row * step)).filter(|(array, row)| array.is_valid(*row))
    }

    fn text(&self, index: usize, row: usize) -> Option<&str> {
        let (array, row) = self.cell(index, row)?;
        Some(match array.data_type() {
            DataType::Utf8 => array.as_string::<i32>().value(row),
            DataType::LargeUtf8 => array.as_string::<i64>().value(row),
            _ => array.as_string_view_opt()?.value(row),
        })
    }

    fn length(&self, index: usize, row: usize) -> usize {
        let Some((array, at)) = self.cell(index, row) else { return 0 };
        match (self.text(index, row), array.as_binary_opt::<i32>()) {
            (Some(text), _) => text.len(),
            (_, Some(bytes)) => bytes.value(at).len(),
            _ if array.data_type().is_primitive() => 0,
            _ => array.slice(at, 1).to_data().get_slice_memory_size().unwrap_or(0),
        }
    }

    fn count(&self, index: usize, row: usize) -> usize {
        let count = self.cell(index, row).and_then(|(array, row)| {
            usize::try_from(array.as_primitive_opt::<Int64Type>()?.value(row)).ok()
        });
        count.unwrap_or(0)
    }

    /// About the most bytes that a function gives for a row.
    fn estimate(&self, function: &str, row: usize) -> usize {
        let (length, text) = (|at| self.length(at, row), |at| self.text(at, row).unwrap_or(""));
        let (times, each) = match function {
            "repeat" => (self.count(1, row), length(0)),
            "lpad" | "rpad" => (self.count(1, row), if text(2).is_ascii() { 1 } else { 4 }),
            "replace" if length(2) > length(1) => (text(0).matches(text(1)).count(), length(2)),
            // A replacement may be made at every place, and may name the whole match many times.
            "regexp_replace" if text(3).contains('g') => (length(0) + 1, length(2)),
            "regexp_replace" => (length(0), text(2).matches(['\\', '$']).count()),
            "concat_ws" => (self.0.len(), length(0)),
            "to_char" => (16, length(1)),
            _ => (0, 0),
        };
        times.saturating_mul(each).saturating_add((0..self.0.len()).map(length).sum())
    }
}

impl ScalarUDFImpl for Charged {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Outcome<Vec<DataType>> {
        self.inner.coerce_types(given)
    }

    fn return_type(&self, given: &[DataType]) -> Outcome<DataType> {
        self.inner.return_type(given)
    }

    fn return_field_from_args(&self, given: ReturnFieldArgs) -> Outcome<FieldRef> {
        self.inner.return_field_from_args(given)
    }

    fn simplify(&self, given: Vec<Expr>, context: &SimplifyContext) -> Outcome<ExprSimplifyResult> {
        // `concat` would give way to a call that is not charged.
        if GROWING.contains(&self.name()) {
            return Ok(ExprSimplifyResult::Original(given));
        }
        self.inner.simplify(given, context)
    }

    fn invoke_with_args(&self, given: ScalarFunctionArgs) -> Outcome<ColumnarValue> {
        self.pay(&given)?;
        self.inner.invoke_with_args(given)
    }
}

impl PartialEq for Charged {
    fn eq(&self, other: &Self) -> bool {
        self.inner == other.inner
    }
}

impl Eq for Charged {}

impl Hash for Charged {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inner.hash(state);
    }
}
