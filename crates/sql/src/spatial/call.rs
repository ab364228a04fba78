//! What every spatial function shares: its arguments, nulls, coordinate systems and errors.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use geo::Geometry;
use geostrata_model::convert::{Builder, convert};
use geostrata_model::geometry::Shape;
use geostrata_model::{Crs, Error, Field, GeometryInfo, Result, Type, Value};

use super::figure::{Facts, Figure};
use super::{planar, transform};
use crate::error::{ours, theirs};
use crate::fields;

type ForAll = dyn Fn(&Call<'_>) -> Result<ArrayRef> + Send + Sync;

pub(super) enum Body {
    /// Gives the value for a row in which no argument is null.
    Row(fn(&Row<'_>) -> Result<Value>),
    /// Gives the values for all rows.
    Batch(Box<ForAll>),
}

pub(super) struct Function {
    name: &'static str,
    aliases: Vec<String>,
    /// A letter for each argument: `g` geometry, `n` number, `t` text, `c` a coordinate system,
    /// which the last of becomes the result's. Those in upper case may be left out.
    takes: &'static str,
    gives: Type,
    body: Body,
    signature: Signature,
}

impl Function {
    /// `names` are separated by spaces.
    pub fn new(names: &'static str, takes: &'static str, gives: Type, body: Body) -> Self {
        let mut names = names.split(' ');
        let (name, signature) = (names.next(), Signature::user_defined(Volatility::Immutable));
        let (name, aliases) = (name.unwrap_or_default(), names.map(str::to_owned).collect());
        Self { name, aliases, takes, gives, body, signature }
    }

    pub fn by_row(
        names: &'static str,
        takes: &'static str,
        gives: Type,
        run: fn(&Row<'_>) -> Result<Value>,
    ) -> Self {
        Self::new(names, takes, gives, Body::Row(run))
    }

    fn kinds(&self) -> impl Iterator<Item = char> {
        self.takes.chars().map(|kind| kind.to_ascii_lowercase())
    }

    fn failed(&self, error: Error) -> Error {
        error.within(self.name)
    }

    fn usage(&self) -> Error {
        let word = |kind: char| {
            let word = match kind.to_ascii_lowercase() {
                'g' => "a geometry",
                'n' => "a number",
                't' => "text",
                _ => "a constant coordinate system such as 4326 or 'EPSG:4326'",
            };
            format!("{}{word}", if kind.is_uppercase() { "optionally " } else { "" })
        };
        let words: Vec<String> = self.takes.chars().map(word).collect();
        self.failed(Error::invalid(format!("it takes {}", words.join(", then "))))
    }

    fn accepted(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let accept = |(kind, ty): (char, &DataType)| match kind {
            'g' if ty.is_string() => Some(DataType::Utf8),
            'g' => (ty.is_binary() || ty.is_null()).then_some(DataType::Binary),
            'n' => (ty.is_numeric() || ty.is_null()).then_some(DataType::Float64),
            't' => (ty.is_string() || ty.is_null()).then_some(DataType::Utf8),
            _ => (ty.is_string() || ty.is_integer()).then(|| ty.clone()),
        };
        let least = self.takes.chars().filter(char::is_ascii_lowercase).count();
        let types: Option<Vec<_>> = self.kinds().zip(given).map(accept).collect();
        types
            .filter(|_| (least..=self.takes.len()).contains(&given.len()))
            .ok_or_else(|| self.usage())
    }

    fn result(&self, arguments: &ReturnFieldArgs<'_>) -> Result<Field> {
        self.accepted(&Vec::from_iter(arguments.arg_fields.iter().map(|f| f.data_type().clone())))?;
        let mut crs: Option<Crs> = None;
        for (index, kind) in self.kinds().take(arguments.arg_fields.len()).enumerate() {
            if kind == 'c' {
                let named = arguments.scalar_arguments[index].ok_or_else(|| self.usage())?;
                crs = Some(transform::crs(named)?);
            } else if let Some(own) = crs_of(&arguments.arg_fields[index]) {
                if let Some(other) = crs.as_ref().filter(|other| !other.is_equivalent(&own)) {
                    let text = format!("one geometry is in {other} and the other in {own}");
                    let hint = "bring one into the other's system with ST_Transform";
                    return Err(self.failed(Error::invalid(text).with_hint(hint)));
                }
                crs = crs.or(Some(own));
            }
        }
        let geometry =
            (self.gives == Type::Geometry).then(|| GeometryInfo { crs, ..GeometryInfo::default() });
        Ok(Field { geometry, ..Field::new(self.name, self.gives) })
    }

    fn run(&self, given: &ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_scalar = |value: &ColumnarValue| matches!(value, ColumnarValue::Scalar(_));
        let mut arguments = Vec::new();
        for (value, kind) in given.args.iter().zip(self.kinds()) {
            let mut array = value.to_array(1).map_err(ours)?;
            if kind == 'g' && array.data_type().is_string() {
                array = convert(&array, Type::Text, Type::Geometry)?;
            }
            let step = usize::from(!is_scalar(value));
            arguments.push(Argument { array, step, last: RefCell::default() });
        }
        let constant = given.args.iter().all(is_scalar);
        let rows = if constant { 1 } else { given.number_rows };
        let call = Call { arguments, rows, given };
        let array = match &self.body {
            Body::Row(run) => call.each(self.gives, run)?,
            Body::Batch(run) => run(&call)?,
        };
        Ok(match constant {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0).map_err(ours)?),
            false => ColumnarValue::Array(array),
        })
    }
}

pub(super) fn crs_of(field: &FieldRef) -> Option<Crs> {
    fields::noted(field)?.geometry?.crs
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    // An error from here would be buried in a list of signatures, so `result` gives it instead.
    fn coerce_types(&self, given: &[DataType]) -> Outcome<Vec<DataType>> {
        Ok(self.accepted(given).unwrap_or_else(|_| given.to_vec()))
    }

    fn return_type(&self, _: &[DataType]) -> Outcome<DataType> {
        Ok(self.gives.arrow())
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Outcome<FieldRef> {
        Ok(fields::to_arrow(&self.result(&arguments).map_err(theirs)?).into())
    }

    fn invoke_with_args(&self, given: ScalarFunctionArgs) -> Outcome<ColumnarValue> {
        self.run(&given).map_err(|error| theirs(self.failed(error)))
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// The arguments of a function, for a batch of rows.
pub(super) struct Call<'a> {
    arguments: Vec<Argument>,
    pub rows: usize,
    pub given: &'a ScalarFunctionArgs,
}

struct Argument {
    array: ArrayRef,
    /// Zero for a constant, of which the array has one.
    step: usize,
    /// The geometry that was read last, and its index. In a join, one side repeats.
    last: RefCell<Option<(usize, Rc<Facts>)>>,
}

impl Call<'_> {
    pub fn each(&self, ty: Type, run: &dyn Fn(&Row<'_>) -> Result<Value>) -> Result<ArrayRef> {
        let mut builder = Builder::new(ty, self.rows);
        for row in 0..self.rows {
            if self.arguments.iter().any(|argument| argument.array.is_null(row * argument.step)) {
                builder.push_null();
            } else {
                builder.push(&run(&Row { arguments: &self.arguments, row })?)?;
            }
        }
        Ok(builder.finish())
    }
}

/// The arguments of a function, for one row.
pub(super) struct Row<'a> {
    arguments: &'a [Argument],
    row: usize,
}

impl<'a> Row<'a> {
    fn cell(&self, index: usize) -> (&'a ArrayRef, usize) {
        (&self.arguments[index].array, self.row * self.arguments[index].step)
    }

    pub fn count(&self) -> usize {
        self.arguments.len()
    }

    pub fn number(&self, index: usize) -> Result<f64> {
        let (array, row) = self.cell(index);
        let number = Some(array.as_primitive::<Float64Type>().value(row));
        number.filter(|n| n.is_finite()).ok_or_else(|| Error::invalid("a number is not finite"))
    }

    pub fn text(&self, index: usize) -> &'a str {
        let (array, row) = self.cell(index);
        array.as_string::<i32>().value(row)
    }

    pub fn wkb(&self, index: usize) -> &'a [u8] {
        let (array, row) = self.cell(index);
        array.as_binary::<i32>().value(row)
    }

    pub fn shape(&self, index: usize) -> Result<Shape<'a>> {
        Shape::parse(self.wkb(index))
    }

    /// What is known of a geometry, which is kept for as long as the next rows have the same.
    fn facts(&self, index: usize) -> Result<Rc<Facts>> {
        let ((array, row), wkb) = (self.cell(index), self.wkb(index));
        let mut last = self.arguments[index].last.borrow_mut();
        if let Some((at, facts)) = &*last
            && (*at == row || array.as_binary::<i32>().value(*at) == wkb)
        {
            return Ok(facts.clone());
        }
        Ok(last.insert((row, Rc::new(Facts::of(wkb)?))).1.clone())
    }

    /// Compares the first two arguments.
    pub fn pair<T>(&self, work: impl FnOnce(Figure<'_>, Figure<'_>) -> Result<T>) -> Result<T> {
        let (a, b) = (self.facts(0)?, self.facts(1)?);
        work(Figure { wkb: self.wkb(0), facts: &a }, Figure { wkb: self.wkb(1), facts: &b })
    }

    pub fn planar(&self, index: usize) -> Result<Geometry> {
        planar::read(&self.shape(index)?)
    }
}
