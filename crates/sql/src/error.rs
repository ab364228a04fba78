//! Errors on their way into DataFusion and out again.

use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use geostrata_model::Error;

/// Wraps an error so that [`ours`] finds it again.
pub(crate) fn theirs(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The error at the root of one of DataFusion's, without the names of its internals.
pub(crate) fn ours(error: DataFusionError) -> Error {
    let root = error.find_root();
    let text = match root {
        DataFusionError::External(cause) => match cause.downcast_ref::<Error>() {
            Some(error) => return error.copy(),
            None => cause.to_string(),
        },
        DataFusionError::SchemaError(cause, _) => match cause.as_ref() {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let mut names: Vec<&str> = Vec::new();
                for column in valid_fields {
                    names.extend((!names.contains(&column.name())).then_some(column.name()));
                }
                let error = Error::not_found(format!("there is no column {:?}", field.flat_name()));
                let quotes = "text goes in single quotes";
                return error.with_hint(match names.join(", ").as_str() {
                    "" => quotes.to_owned(),
                    names => format!("the columns are {names}; {quotes}"),
                });
            }
            SchemaError::AmbiguousReference { field } => {
                return Error::invalid(format!("the name {:?} is ambiguous", field.name))
                    .with_hint(
                        "say which table's column it is, or give a result another name with AS",
                    );
            }
            SchemaError::DuplicateQualifiedField { name, .. }
            | SchemaError::DuplicateUnqualifiedField { name } => {
                return Error::invalid(format!("there are two columns named {name:?}"))
                    .with_hint("give each table or column a name of its own with AS");
            }
        },
        DataFusionError::ResourcesExhausted(_) => return out_of_memory(),
        DataFusionError::ArrowError(cause, _) => match cause.as_ref() {
            ArrowError::CastError(text) | ArrowError::ParseError(text) => text.clone(),
            ArrowError::ArithmeticOverflow(text) => {
                format!("overflow in {}", text.trim_start_matches("Overflow happened on: "))
            }
            ArrowError::ComputeError(text) | ArrowError::InvalidArgumentError(text) => text.clone(),
            ArrowError::DivideByZero => "division by zero".to_owned(),
            other => other.to_string(),
        },
        DataFusionError::Internal(text) if !text.contains("Function '") => return beyond_engine(),
        other => other.message().into_owned(),
    };
    reworded(&text)
}

/// DataFusion's text in the user's terms. One that shows a tree or a plan is replaced whole.
fn reworded(text: &str) -> Error {
    let between = |start: &str, end: &str| Some(text.split_once(start)?.1.split_once(end)?.0);
    let misfit = |what: &str| {
        Error::invalid(format!("the arguments do not fit the function: {}", in_sql_terms(what)))
            .with_hint("check their number and types, and convert with CAST(… AS type)")
    };
    if let Some(call) = between("No function matches the given name and argument types '", "'. ")
        .or_else(|| between("satisfy a call to '", "'"))
        .or_else(|| between("Function '", "'"))
    {
        return misfit(call);
    }
    if text.contains("<subquery>")
        || text.contains("OuterReferenceColumn")
        || text.contains("outer_ref(")
    {
        return Error::invalid("a subquery of this kind is not supported here")
            .with_hint("write it as a join, or as a subquery in the SELECT list or in WHERE");
    }
    if let Some(column) = between("column \"", "\" must appear in the GROUP BY") {
        return Error::invalid(format!("{column} has to be in GROUP BY, or inside an aggregate"));
    }
    if text.contains("expression WindowFunction(") || text.contains("expression AggregateFunction(")
    {
        return Error::invalid("an aggregate or a window function cannot stand here")
            .with_hint("give it a name in a subquery, and use that name");
    }
    if text.contains("sliding accumulator") {
        return Error::invalid(
            "this aggregate takes only a frame that starts at UNBOUNDED PRECEDING",
        );
    }
    if let Some(name) = between("Invalid function '", "'") {
        return Error::invalid(format!("there is no function {name}()"));
    }
    if text.starts_with("Unsupported binary operator") {
        return Error::invalid("the statement has an operator that is not supported")
            .with_hint("use a function, such as ST_Intersects for &&");
    }
    if let Some(operation) = between("temporal operation ", ":")
        .or_else(|| between("arithmetic expression ", " to valid"))
    {
        return Error::invalid(format!("there is no operator for {}", in_sql_terms(operation)));
    }
    if text.contains("array literal") {
        return Error::invalid("there are no arrays").with_hint("write a list as IN (a, b, c)");
    }
    if text.starts_with("Projections require unique expression names") {
        return Error::invalid("two columns of a SELECT have one name")
            .with_hint("give each its own with AS");
    }
    if text.contains("ast node") || text.contains("AST node") {
        let kind = text.split([' ', ':']).find(|word| {
            word.starts_with(char::is_uppercase) && !matches!(*word, "Unsupported" | "AST")
        });
        let kind = kind.and_then(|word| word.split('(').next()).unwrap_or("this").to_uppercase();
        return Error::invalid(format!("this kind of SQL is not supported: {kind}"));
    }
    // A value of the user's, which is in quotes, may have anything in it.
    let outside_quotes = String::from_iter(text.split('\'').step_by(2));
    if INTERNALS.iter().any(|sign| outside_quotes.contains(sign)) {
        return match text.split_once(':').filter(|(start, _)| is_plain(start)) {
            Some((start, _)) if start.starts_with("Unsupported") => {
                Error::invalid(start.to_lowercase())
            }
            _ => beyond_engine(),
        };
    }
    Error::invalid(in_sql_terms(text.trim()).replace('\n', " "))
}

/// What only a dump of the parser's or the planner's own structures has.
const INTERNALS: [&str; 10] = [
    "Literal(",
    " { ",
    "Some(",
    "Span(",
    "Exec",
    "hysical plan",
    "ogical plan",
    "LogicalPlan",
    "DataFusion",
    "Optimizer",
];

fn is_plain(text: &str) -> bool {
    text.chars().all(|letter| letter.is_alphabetic() || letter == ' ')
}

/// Respells Arrow's names of types, but not in quoted values.
fn in_sql_terms(text: &str) -> String {
    const NAMES: [(&str, &str); 17] = [
        ("Interval(MonthDayNano)", "interval"),
        ("Duration(µs)", "a difference of times"),
        ("Utf8View", "text"),
        ("LargeUtf8", "text"),
        ("Utf8", "text"),
        ("UInt64", "bigint"),
        ("Int64", "bigint"),
        ("Int32", "integer"),
        ("Int16", "smallint"),
        ("Float64", "double"),
        ("Float32", "real"),
        ("Decimal128", "decimal"),
        ("Date32", "date"),
        ("Time64(µs)", "time"),
        ("Timestamp(µs, \"UTC\")", "timestamptz"),
        ("Timestamp(µs)", "timestamp"),
        ("Binary", "geometry or bytes"),
    ];
    let respell = |(index, part): (usize, &str)| match index % 2 {
        0 => NAMES.iter().fold(part.to_owned(), |part, (theirs, ours)| part.replace(theirs, ours)),
        _ => part.to_owned(),
    };
    Vec::from_iter(text.split('\'').enumerate().map(respell)).join("'")
}

fn beyond_engine() -> Error {
    Error::invalid("the query engine cannot handle this statement")
        .with_hint("write it in smaller steps with WITH, or give its values their types with CAST")
}

/// DataFusion and its functions assert things that a statement can make untrue.
pub(crate) fn caught<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(beyond_engine()))
}

pub(crate) fn out_of_memory() -> Error {
    Error::refused("the query needs more memory than it may have")
        .with_hint("ask for, sort, join or group fewer rows or columns")
}
