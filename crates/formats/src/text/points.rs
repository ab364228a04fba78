//! Writing a point as two columns.

use geostrata_model::geometry::{Body, Kind, Shape};
use geostrata_model::{Error, Field, Result, Type, geometry, hint};

use crate::Loss;

/// The names to write, and the field that is written as the two columns `xy`.
pub(crate) fn header_names<'a>(
    fields: &'a [Field],
    xy: Option<&'a (String, String)>,
) -> Result<(Vec<&'a str>, Option<usize>)> {
    let mut names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
    if names.is_empty() {
        return Err(Error::invalid("there are no columns to write"));
    }
    let point = xy.map(|xy| point_column(fields, xy)).transpose()?;
    if let (Some(index), Some((x, y))) = (point, xy) {
        names.splice(index..=index, [x.as_str(), y.as_str()]);
    }
    Ok((names, point))
}

fn point_column(fields: &[Field], (x, y): &(String, String)) -> Result<usize> {
    let index = fields.iter().position(|field| field.ty == Type::Geometry).ok_or_else(|| {
        Error::invalid("there is no geometry to write as coordinates")
            .with_hint(hint!("leave out " {xy}))
    })?;
    let is_taken = |name: &str| {
        name.trim().is_empty()
            || fields.iter().enumerate().any(|(at, field)| at != index && field.is_named(name))
    };
    if is_taken(x) || is_taken(y) || x.to_lowercase() == y.to_lowercase() {
        return Err(Error::invalid(format!("the coordinates cannot be named {x:?} and {y:?}"))
            .with_hint(hint!("give " {xy} " two names that no other column has")));
    }
    Ok(index)
}

/// The x and y to write for a geometry, which must be a point or null.
pub(crate) fn coordinates(wkb: Option<&[u8]>, loss: Loss) -> Result<Option<[f64; 2]>> {
    let point = wkb.and_then(point_of);
    let is_exact = wkb.is_none_or(|wkb| point.is_some() && wkb.len() == 21);
    if let Some(wkb) = wkb.filter(|_| !is_exact && (point.is_none() || loss == Loss::Refuse)) {
        let hint = match point {
            Some(_) => hint!(
                "leave out " {xy} " to write WKT, or add " {accept_loss = true} " to drop Z and M"
            ),
            None => hint!("leave out " {xy} " to write WKT"),
        };
        let shape = geometry::describe(wkb);
        return Err(Error::refused(format!("two coordinates cannot hold this geometry ({shape})"))
            .with_hint(hint));
    }
    Ok(point)
}

/// The x and y of a point that has them.
fn point_of(wkb: &[u8]) -> Option<[f64; 2]> {
    let shape = Shape::parse(wkb).ok().filter(|shape| shape.ty().kind == Kind::Point)?;
    let Body::Points(points) = shape.body() else { return None };
    points.xy().next().filter(|point| point.iter().all(|value| value.is_finite()))
}
