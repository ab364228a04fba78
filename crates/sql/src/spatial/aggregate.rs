//! One geometry from those of many rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use geostrata_model::geometry::{self, Body, Shape};
use geostrata_model::{Extent, Field, GeometryInfo, Result, Type};

use super::call::crs_of;
use super::{overlay, planar};
use crate::error::theirs;
use crate::fields;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Way {
    Extent,
    Union,
    Collect,
}

pub(crate) fn aggregates() -> Vec<Arc<AggregateUDF>> {
    let signature = Signature::exact(vec![DataType::Binary], Volatility::Immutable);
    let function = |way| Arc::new(Aggregate { way, signature: signature.clone() }.into());
    [Way::Extent, Way::Union, Way::Collect].map(function).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Aggregate {
    way: Way,
    signature: Signature,
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        match self.way {
            Way::Extent => "st_extent",
            Way::Union => "st_union_agg",
            Way::Collect => "st_collect_agg",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Outcome<DataType> {
        Ok(DataType::Binary)
    }

    fn return_field(&self, given: &[FieldRef]) -> Outcome<FieldRef> {
        let info = GeometryInfo { crs: given.first().and_then(crs_of), ..GeometryInfo::default() };
        let field = Field { geometry: Some(info), ..Field::new(self.name(), Type::Geometry) };
        Ok(fields::to_arrow(&field).into())
    }

    fn accumulator(&self, given: AccumulatorArgs) -> Outcome<Box<dyn Accumulator>> {
        if given.is_distinct && self.way == Way::Collect {
            return Err(theirs(geostrata_model::Error::invalid("st_collect takes no DISTINCT")));
        }
        Ok(Box::new(Gathered { way: self.way, extent: None, shapes: Vec::new(), bytes: 0 }))
    }
}

#[derive(Debug)]
struct Gathered {
    way: Way,
    extent: Option<Extent>,
    shapes: Vec<Vec<u8>>,
    bytes: usize,
}

impl Gathered {
    fn add(&mut self, wkb: &[u8]) -> Result<()> {
        if self.way == Way::Extent {
            let both = geometry::extent(wkb)?.into_iter().chain(self.extent);
            self.extent = both.reduce(|a, b| a.union(&b));
        } else {
            self.bytes += wkb.len() + size_of::<Vec<u8>>();
            self.shapes.push(wkb.to_vec());
        }
        Ok(())
    }

    /// Adds what another accumulator has gathered.
    fn merge(&mut self, wkb: &[u8]) -> Result<()> {
        let (Way::Collect, Body::Members(mut members)) = (self.way, Shape::parse(wkb)?.body())
        else {
            return self.add(wkb);
        };
        members.try_for_each(|member| {
            let mut wkb = Vec::new();
            planar::copy(&member, member.ty(), &mut wkb);
            self.add(&wkb)
        })
    }
}

impl Accumulator for Gathered {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Outcome<()> {
        let mut shapes = values[0].as_binary::<i32>().iter().flatten();
        shapes.try_for_each(|wkb| self.add(wkb)).map_err(theirs)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Outcome<()> {
        let mut shapes = states[0].as_binary::<i32>().iter().flatten();
        shapes.try_for_each(|wkb| self.merge(wkb)).map_err(theirs)
    }

    fn evaluate(&mut self) -> Outcome<ScalarValue> {
        let shapes: Vec<&[u8]> = self.shapes.iter().map(Vec::as_slice).collect();
        Ok(ScalarValue::Binary(match self.way {
            Way::Extent => self.extent.map(planar::rectangle),
            _ if shapes.is_empty() => None,
            Way::Union => Some(overlay::union(&shapes).map_err(theirs)?),
            Way::Collect => Some(planar::collect(&shapes).map_err(theirs)?),
        }))
    }

    fn state(&mut self) -> Outcome<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes
    }
}
