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
            other => other.to_string(),
        },
        DataFusionError::ResourcesExhausted(_) => return out_of_memory(),
        DataFusionError::ArrowError(cause, _) => match cause.as_ref() {
            ArrowError::CastError(text) | ArrowError::ParseError(text) => text.clone(),
            ArrowError::ArithmeticOverflow(text) => {
                format!("overflow in {}", text.trim_start_matches("Overflow happened on: "))
            }
            ArrowError::ComputeError(text) | ArrowError::InvalidArgumentError(text) => text.clone(),
            other => other.to_string(),
        },
        other => other.message().into_owned(),
    };
    if text.starts_with("Physical plan does not support") && text.contains("<subquery>") {
        return Error::invalid("a subquery of this kind is not supported here")
            .with_hint("write it as a join");
    }
    let call = text.split_once("No function matches the given name and argument types '");
    if let Some((call, _)) = call.and_then(|(_, rest)| rest.split_once("'. ")) {
        let call = call.replace("Utf8", "text").replace("Binary", "geometry or bytes");
        return Error::invalid(format!("the arguments do not fit the function: {call}"))
            .with_hint("check their number and types, and convert with CAST(… AS type)");
    }
    Error::invalid(text.trim().replace('\n', " "))
}

/// DataFusion and its functions assert things that a statement can make untrue.
pub(crate) fn caught<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::invalid("the query engine cannot handle this statement")))
}

pub(crate) fn out_of_memory() -> Error {
    Error::refused("the query needs more memory than it may have")
        .with_hint("ask for, sort, join or group fewer rows or columns")
}
