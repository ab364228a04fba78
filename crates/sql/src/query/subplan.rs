//! A subquery as a function of the outer row, like PostgreSQL's SubPlan.
//!
//! The outer values are put into its plan as constants, so the store's keys and indexes serve it.
//! What it finds is kept for the next row with the same values.

use std::collections::{BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as Outcome;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Subquery, Volatility,
};
use futures_util::StreamExt;
use geostrata_model::Error;

use super::engine::{self, Engine};
use super::scope;
use crate::error::theirs;
use crate::language::canonical;

/// How much is kept for other outer rows before it is all forgotten.
const KEPT_BYTES: usize = 8 << 20;
/// About what an entry of a set or a map takes besides its contents.
const ENTRY_BYTES: usize = 64;

/// What is asked of a subquery's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Question {
    /// The value in the only row, or null if there is none.
    Value,
    Exists,
    /// Whether a given value compares in this way with any of them.
    Any(Operator),
}

pub(super) struct Subplan {
    plan: Arc<LogicalPlan>,
    /// The references to outer rows. Their values follow the compared value among the arguments.
    references: Vec<Expr>,
    question: Question,
    engine: Arc<Engine>,
    kept: Mutex<Kept>,
    signature: Signature,
}

struct Kept {
    by_outer_values: HashMap<Vec<ScalarValue>, Found>,
    memory: MemoryReservation,
}

/// What a subquery gave for one outer row.
#[derive(Default)]
struct Found {
    rows: usize,
    first: Option<ScalarValue>,
    has_null: bool,
    /// The values that are not null, as bytes that sort as they do.
    values: BTreeSet<Box<[u8]>>,
}

impl Subplan {
    /// An expression on `row` that answers the question.
    pub fn call(
        inner: &Subquery,
        question: Question,
        compared: Expr,
        row: &DFSchema,
        engine: &Arc<Engine>,
    ) -> Expr {
        let references = inner.outer_ref_columns.clone();
        let argument = |reference: &Expr| match reference {
            Expr::OuterReferenceColumn(_, it) if row.has_column(it) => Expr::Column(it.clone()),
            further_out => further_out.clone(),
        };
        let mut arguments = vec![compared];
        arguments.extend(references.iter().map(argument));
        let kept = Kept { by_outer_values: HashMap::new(), memory: engine.reservation() };
        let subplan = Self {
            plan: inner.subquery.clone(),
            references,
            question,
            engine: engine.clone(),
            kept: Mutex::new(kept),
            // Otherwise it would be run while the query is planned, or on the store's threads.
            signature: Signature::any(arguments.len(), Volatility::Volatile),
        };
        ScalarUDF::from(subplan).call(arguments)
    }

    fn bound(&self, values: &[ScalarValue]) -> Outcome<LogicalPlan> {
        scope::walk((*self.plan).clone(), &mut |step, around| {
            let bind = |part: Expr| {
                let index = self.references.iter().position(|reference| *reference == part);
                Ok(match (&part, index.filter(|_| scope::unbound(&part, around).is_some())) {
                    (Expr::OuterReferenceColumn(field, _), Some(index)) => {
                        let notes = Some(FieldMetadata::from(&**field)).filter(|it| !it.is_empty());
                        Transformed::yes(Expr::Literal(values[index].clone(), notes))
                    }
                    _ => Transformed::no(part),
                })
            };
            scope::note_references(scope::map_named(step, |it| Ok(it.transform_up(bind)?.data))?)
        })
    }

    async fn run(
        &self,
        outer: &[ScalarValue],
        compared: &DataType,
        memory: &MemoryReservation,
    ) -> Outcome<Found> {
        let mut stream = self.engine.execute(self.bound(outer)?).await?;
        let mut found = Found::default();
        while let Some(batch) = stream.next().await.transpose()? {
            found.rows += batch.num_rows();
            match self.question {
                _ if batch.num_rows() == 0 => {}
                Question::Exists => break,
                Question::Value if found.rows > 1 => {
                    let error =
                        Error::invalid("a subquery that stands for a value gave several rows");
                    return Err(theirs(
                        error.with_hint("aggregate them, or add ORDER BY and LIMIT 1"),
                    ));
                }
                Question::Value => {
                    let value = ScalarValue::try_from_array(batch.column(0), 0)?.compacted();
                    memory.try_grow(value.size())?;
                    found.first = Some(value);
                }
                Question::Any(_) => found.add(&cast(batch.column(0), compared)?, memory)?,
            }
        }
        Ok(found)
    }

    fn answers(&self, arguments: &[ArrayRef], gives: &DataType) -> Outcome<ArrayRef> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let Kept { by_outer_values, memory } = &mut *kept;
        let compared = &arguments[0];
        let (keys, nulls) = (sortable(compared)?, compared.logical_nulls());
        let mut answers = Vec::with_capacity(compared.len());
        for row in 0..compared.len() {
            let outer = arguments[1..].iter().map(|it| ScalarValue::try_from_array(it, row));
            let outer = outer.collect::<Outcome<Vec<_>>>()?;
            if !by_outer_values.contains_key(&outer) {
                if memory.size() > KEPT_BYTES {
                    by_outer_values.clear();
                    memory.free();
                }
                memory.try_grow(ENTRY_BYTES + ScalarValue::size_of_vec(&outer))?;
                let run = self.run(&outer, compared.data_type(), memory);
                let found = engine::runtime().map_err(theirs)?.block_on(run)?;
                by_outer_values.insert(outer.clone(), found);
            }
            let found = &by_outer_values[&outer];
            answers.push(match (self.question, &found.first) {
                (Question::Value, Some(value)) => value.cast_to(gives)?,
                (Question::Value, None) => ScalarValue::try_from(gives)?,
                (Question::Exists, _) => ScalarValue::from(found.rows > 0),
                (Question::Any(op), _) => {
                    let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                    ScalarValue::Boolean(found.any(op, (!is_null).then(|| keys.row(row).data()))?)
                }
            });
        }
        match answers.is_empty() {
            true => Ok(arrow::array::new_empty_array(gives)),
            false => ScalarValue::iter_to_array(answers),
        }
    }
}

fn sortable(values: &ArrayRef) -> Outcome<Rows> {
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    Ok(converter.convert_columns(&[canonical(values)?])?)
}

impl Found {
    fn add(&mut self, values: &ArrayRef, memory: &MemoryReservation) -> Outcome<()> {
        let nulls = values.logical_nulls();
        for (row, key) in sortable(values)?.iter().enumerate() {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                self.has_null = true;
            } else if self.values.insert(key.data().into()) {
                memory.try_grow(ENTRY_BYTES + key.data().len())?;
            }
        }
        Ok(())
    }

    /// `value op ANY (…)`, in which a null on either side makes false unknown.
    fn any(&self, op: Operator, value: Option<&[u8]>) -> Outcome<Option<bool>> {
        let (Some(value), Some(least), Some(most)) =
            (value, self.values.first(), self.values.last())
        else {
            return Ok((self.rows == 0).then_some(false));
        };
        let holds = match op {
            Operator::Eq => self.values.contains(value),
            Operator::NotEq => value != &**least || value != &**most,
            Operator::Lt => value < &**most,
            Operator::LtEq => value <= &**most,
            Operator::Gt => value > &**least,
            Operator::GtEq => value >= &**least,
            _ => return Err(theirs(Error::invalid("ANY and ALL follow =, <>, <, <=, > or >="))),
        };
        Ok((holds || !self.has_null).then_some(holds))
    }
}

impl ScalarUDFImpl for Subplan {
    fn name(&self) -> &str {
        "subplan"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Outcome<DataType> {
        Ok(match self.question {
            Question::Value => self.plan.schema().field(0).data_type().clone(),
            _ => DataType::Boolean,
        })
    }

    fn invoke_with_args(&self, given: ScalarFunctionArgs) -> Outcome<ColumnarValue> {
        let arrays = given.args.iter().map(|argument| argument.to_array(given.number_rows));
        let arrays = arrays.collect::<Outcome<Vec<_>>>()?;
        let answers = tokio::task::block_in_place(|| self.answers(&arrays, given.return_type()));
        answers.map(ColumnarValue::Array)
    }
}

impl std::fmt::Debug for Subplan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Subplan").field(&self.question).finish()
    }
}

impl PartialEq for Subplan {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Subplan {}

impl Hash for Subplan {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}
