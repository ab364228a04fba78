//! Keyword arguments, as the library's types.

use std::path::PathBuf;
use std::time::Duration;

use geostrata::files::{Constraints, DateOrder, Destination, Loss};
use geostrata::{
    By, Crs, Error, Extent, MergeOptions, Result, Side, Timestamp, Value, parse_moment,
};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt};

use crate::call::raised;

const SIDES: [(&str, Side); 3] =
    [("edit", Side::Edit), ("target", Side::Target), ("ancestor", Side::Ancestor)];

/// What a call was given as `**options`.
pub(crate) type Keywords<'a, 'py> = &'a Bound<'py, PyDict>;

/// The options of a call. One that is absent counts as `None`.
pub(crate) struct Options<'a, 'py>(pub Option<Keywords<'a, 'py>>);

impl<'py> Options<'_, 'py> {
    pub fn object(&self, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        let found = self.0.map(|all| all.get_item(name)).transpose()?.flatten();
        Ok(found.filter(|value| !value.is_none()))
    }

    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let Some(value) = self.object(name)? else { return Ok(None) };
        value.extract::<T>().map(Some).map_err(|cause| {
            let cause: PyErr = cause.into();
            PyTypeError::new_err(format!("argument '{name}': {}", cause.value(value.py())))
        })
    }

    pub fn need<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        self.get(name)?.ok_or_else(|| PyTypeError::new_err(format!("argument '{name}' is None")))
    }

    pub fn flag(&self, name: &str) -> PyResult<bool> {
        Ok(self.get(name)?.unwrap_or(false))
    }

    /// A length of time, given in seconds.
    pub fn seconds(&self, name: &str) -> PyResult<Option<Duration>> {
        let duration = self.get(name)?.map(Duration::try_from_secs_f64).transpose();
        let wrong = format!("{name} has to be a finite number of seconds, and not negative");
        duration.map_err(|_| raised(Error::invalid(wrong)))
    }

    /// A text whose syntax the library knows.
    pub fn parsed<T>(&self, name: &str, parse: fn(&str) -> Result<T>) -> PyResult<Option<T>> {
        self.get::<String>(name)?.as_deref().map(parse).transpose().map_err(raised)
    }

    /// One of a few words.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> PyResult<Option<T>> {
        let Some(given) = self.get::<String>(name)? else { return Ok(None) };
        let found = choices.iter().find(|(word, _)| *word == given).map(|(_, choice)| *choice);
        found.map(Some).ok_or_else(|| {
            let words = Vec::from_iter(choices.iter().map(|(word, _)| *word)).join(", ");
            let error = Error::invalid(format!("{name} cannot be {given:?}"));
            raised(error.with_hint(format!("it is one of {words}")))
        })
    }

    pub fn values(&self, name: &str) -> PyResult<Option<Vec<Value>>> {
        self.object(name)?.as_ref().map(values).transpose()
    }

    pub fn keys(&self) -> PyResult<Option<Vec<Vec<Value>>>> {
        let each = |keys: Bound<'py, PyAny>| -> PyResult<Vec<Vec<Value>>> {
            keys.try_iter()?.map(|key| values(&key?)).collect()
        };
        self.object("keys")?.map(each).transpose()
    }

    pub fn crs(&self) -> PyResult<Option<Crs>> {
        self.parsed("crs", Crs::parse)
    }

    pub fn extent(&self) -> PyResult<Option<Extent>> {
        self.parsed("bbox", |text| text.parse())
    }

    pub fn moment(&self, name: &str) -> PyResult<Option<Timestamp>> {
        self.parsed(name, parse_moment)
    }

    pub fn loss(&self) -> PyResult<Loss> {
        Ok(Loss::accepted_if(self.flag("accept_loss")?))
    }

    pub fn constraints(&self) -> PyResult<Constraints> {
        Ok(if self.flag("no_constraints")? { Constraints::Leave } else { Constraints::Take })
    }

    pub fn date_order(&self) -> PyResult<Option<DateOrder>> {
        self.choice("date_order", &[("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst)])
    }

    pub fn by(&self) -> PyResult<Option<By>> {
        self.choice("by", &[("attribute", By::Attribute), ("object", By::Object)])
    }

    pub fn keep(&self) -> PyResult<Side> {
        self.choice("keep", &SIDES)?.ok_or_else(|| PyTypeError::new_err("argument 'keep' is None"))
    }

    pub fn framing(&self) -> PyResult<geostrata::files::Framing> {
        Ok(geostrata::files::Framing {
            encoding: self.parsed("encoding", geostrata_load::encoding_named)?,
            header_row: self.get("header_row")?,
            range: self.parsed("range", |text| text.parse())?,
            footer: self.get("footer")?,
        })
    }

    pub fn merge(&self) -> PyResult<MergeOptions> {
        let favor = self.choice("favor", &SIDES[..2])?;
        Ok(MergeOptions { by: self.by()?.unwrap_or_default(), favor })
    }

    /// The file that the option `name` names, and how it is written.
    pub fn destination(&self, name: &str) -> PyResult<Option<Destination>> {
        let (overwrite, loss, xy) = (self.flag("overwrite")?, self.loss()?, self.get("xy")?);
        let formulas = self.parsed("formulas", |text| text.parse())?.unwrap_or_default();
        Ok(self.get::<PathBuf>(name)?.map(|path| Destination {
            path,
            overwrite,
            loss,
            xy,
            formulas,
        }))
    }

    pub fn out(&self) -> PyResult<Destination> {
        self.destination("out")?.ok_or_else(|| PyTypeError::new_err("argument 'out' is None"))
    }
}

/// The Python half has made every cell one of these few types.
pub(crate) fn value(cell: &Bound<'_, PyAny>) -> PyResult<Value> {
    Ok(if cell.is_none() {
        Value::Null
    } else if cell.is_instance_of::<PyBool>() {
        Value::Boolean(cell.extract()?)
    } else if cell.is_instance_of::<PyInt>() {
        Value::Integer(cell.extract()?)
    } else if cell.is_instance_of::<PyFloat>() {
        Value::Float(cell.extract()?)
    } else if let Ok(bytes) = cell.cast::<PyBytes>() {
        Value::Binary(bytes.as_bytes().to_vec())
    } else {
        Value::Text(cell.extract()?)
    })
}

pub(crate) fn values(cells: &Bound<'_, PyAny>) -> PyResult<Vec<Value>> {
    cells.try_iter()?.map(|cell| value(&cell?)).collect()
}
