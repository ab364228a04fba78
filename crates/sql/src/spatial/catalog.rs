//! The functions that make, write, measure and take apart one geometry.

use geo::{ConvexHull, Coord, Geometry, Line, LineString, OpType, Polygon};
use geostrata_formats::reproject::Tolerance;
use geostrata_formats::{Loss, json};
use geostrata_model::geometry::{self, Body as Parts, Kind, Measures, Point, Shape, ShapeType};
use geostrata_model::{Error, Extent, Result, Type, Value};

use super::call::{Body, Function, Row};
use super::overlay::{buffer, overlay};
use super::parts::{self, Part};
use super::{linear, planar, simplify, snap, split, transform, valid};

pub(super) fn functions() -> Vec<Function> {
    let shape = |names, takes, run| Function::by_row(names, takes, Type::Geometry, run);
    let number = |names, run| Function::by_row(names, "g", Type::Float64, run);
    let count = |names, run| Function::by_row(names, "g", Type::Int32, run);
    let text = |names, run| Function::by_row(names, "g", Type::Text, run);
    let same = |row: &Row<'_>| Ok(Value::Geometry(row.wkb(0).to_vec()));
    vec![
        shape("st_geomfromtext st_geometryfromtext st_geomfromwkb", "gC", same),
        shape("st_setsrid st_setcrs", "gc", same),
        shape("st_geomfromgeojson", "tC", |row| {
            let bad = |error| Error::invalid(format!("it is not JSON: {error}"));
            json::read_geometry(serde_json::from_str(row.text(0)).map_err(bad)?)
                .map(Value::Geometry)
        }),
        shape("st_point", "nnC", |row| point(row, false, false)),
        shape("st_pointz", "nnnC", |row| point(row, true, false)),
        shape("st_pointm st_makepointm", "nnnC", |row| point(row, false, true)),
        shape("st_pointzm", "nnnnC", |row| point(row, true, true)),
        shape("st_makepoint", "nnNN", |row| point(row, row.count() > 2, row.count() > 3)),
        shape("st_makeenvelope", "nnnnC", |row| {
            let (x0, y0, x1, y1) = (row.number(0)?, row.number(1)?, row.number(2)?, row.number(3)?);
            let extent = Extent { x0: x0.min(x1), y0: y0.min(y1), x1: x0.max(x1), y1: y0.max(y1) };
            Ok(Value::Geometry(planar::rectangle(extent)))
        }),
        shape("st_envelope", "g", |row| envelope(row, 0.0)),
        shape("st_expand", "gn", |row| envelope(row, row.number(1)?)),
        shape("st_collect", "gg", |row| {
            planar::collect(&[row.wkb(0), row.wkb(1)]).map(Value::Geometry)
        }),
        shape("st_multi", "g", |row| match row.shape(0)?.ty().kind {
            Kind::Point | Kind::LineString | Kind::Polygon => {
                planar::collect(&[row.wkb(0)]).map(Value::Geometry)
            }
            _ => Ok(Value::Geometry(row.wkb(0).to_vec())),
        }),
        shape("st_geometryn", "gn", |row| {
            let (members, place) = (members(row.shape(0)?), row.number(1)?);
            let member = members.get((place as usize).wrapping_sub(1));
            Ok(member.map_or(Value::Null, |member| copy(member, member.ty())))
        }),
        shape("st_force2d", "g", |row| {
            let shape = row.shape(0)?;
            Ok(copy(&shape, ShapeType { z: false, m: false, ..shape.ty() }))
        }),
        shape("st_force3d st_force3dz", "gN", |row| {
            let shape = row.shape(0)?;
            let height = if row.count() > 1 { row.number(1)? } else { 0.0 };
            let raised = parts::changed(
                &shape,
                ShapeType { z: true, m: false, ..shape.ty() },
                &mut |_, run| {
                    run.iter_mut().for_each(|point| point.z = point.z.or(Some(height)));
                },
            );
            Ok(raised.map_or(Value::Null, Value::Geometry))
        }),
        shape("st_startpoint", "g", |row| {
            let shape = row.shape(0)?;
            let mut first = None;
            shape.for_each_run(&mut |_, mut run| first = first.or(run.next()));
            Ok(vertex(first, &shape))
        }),
        shape("st_endpoint", "g", |row| {
            let shape = row.shape(0)?;
            let mut last = None;
            shape.for_each_run(&mut |_, run| last = run.last().or(last));
            let is_line = matches!(
                shape.ty().kind,
                Kind::LineString | Kind::CircularString | Kind::CompoundCurve
            );
            Ok(vertex(last.filter(|_| is_line), &shape))
        }),
        shape("st_makevalid", "g", |row| valid::make_valid(&row.shape(0)?).map(Value::Geometry)),
        shape("st_snap", "ggn", snap::snap),
        shape("st_split", "gg", split::split),
        shape("st_closestpoint", "gg", linear::closest_point),
        shape("st_lineinterpolatepoint", "gn", linear::interpolate_point),
        shape("st_linesubstring", "gnn", linear::substring),
        shape("st_simplify", "gn", simplify::simplify),
        shape("st_simplifyvw", "gn", simplify::by_area),
        shape("st_orientedenvelope", "g", oriented_envelope),
        shape("st_simplifypreservetopology", "gn", simplify::preserving_topology),
        shape("st_curvetoline", "g", |row| {
            let mut wkb = Vec::new();
            geometry::flatten(row.wkb(0), Measures::Keep, &mut wkb).map(|()| Value::Geometry(wkb))
        }),
        shape("st_buffer", "gn", buffer),
        shape("st_intersection", "gg", |row| overlay(row, OpType::Intersection)),
        shape("st_union", "gg", |row| overlay(row, OpType::Union)),
        shape("st_difference", "gg", |row| overlay(row, OpType::Difference)),
        shape("st_symdifference", "gg", |row| overlay(row, OpType::Xor)),
        reprojection("st_transform", Tolerance::Published),
        reprojection(transform::PRECISE, Tolerance::Metre),
        reprojection("st_roughtransform", Tolerance::Any),
        Function::by_row("st_asbinary st_aswkb", "g", Type::Binary, same),
        text("st_astext", |row| {
            let mut wkt = String::new();
            geometry::write_wkt(row.wkb(0), &mut wkt).map(|()| wkt.into())
        }),
        text("st_asgeojson", |row| {
            let mut text = String::new();
            planar::straight(&row.shape(0)?)?;
            let written = json::write_geometry(row.wkb(0), Loss::Refuse, &mut text);
            written.or_else(|error| planar::flat(&row.shape(0)?).and(Err(error)))?;
            Ok(text.into())
        }),
        text("geometrytype", |row| {
            let ty = row.shape(0)?.ty();
            let suffix = if ty.m && !ty.z { "M" } else { "" };
            Ok((ty.kind.name().to_uppercase() + suffix).into())
        }),
        text("st_geometrytype", |row| Ok(format!("ST_{}", row.shape(0)?.ty().kind).into())),
        number("st_x", |row| ordinate(row, |point| Some(point.x))),
        number("st_y", |row| ordinate(row, |point| Some(point.y))),
        number("st_z", |row| ordinate(row, |point| point.z)),
        number("st_m", |row| ordinate(row, |point| point.m)),
        number("st_xmin", |row| edge(row, |extent| extent.x0)),
        number("st_ymin", |row| edge(row, |extent| extent.y0)),
        number("st_xmax", |row| edge(row, |extent| extent.x1)),
        number("st_ymax", |row| edge(row, |extent| extent.y1)),
        number("st_zmin", |row| height(row, f64::min)),
        number("st_zmax", |row| height(row, f64::max)),
        number("st_area", |row| {
            let shape = row.shape(0)?;
            planar::straight(&shape).map(|()| area(&shape).into())
        }),
        number("st_length", |row| length(row, Kind::LineString)),
        number("st_perimeter", |row| length(row, Kind::Polygon)),
        number("st_3dlength", length_in_space),
        Function::by_row("st_linelocatepoint", "gg", Type::Float64, linear::locate_point),
        Function::by_row("st_isvalid", "g", Type::Boolean, |row| {
            Ok(valid::is_valid(&row.shape(0)?)?.into())
        }),
        text("st_isvalidreason", |row| Ok(valid::reason(&row.shape(0)?)?.into())),
        Function::by_row("st_isclosed", "g", Type::Boolean, |row| {
            Ok(is_closed(&row.shape(0)?).into())
        }),
        count("st_numinteriorrings", |row| {
            let shape = row.shape(0)?;
            let rings = match (shape.ty().kind, shape.body()) {
                (_, Parts::Rings(rings)) => rings.len(),
                (Kind::CurvePolygon, Parts::Members(rings)) => rings.len(),
                _ => return Ok(Value::Null),
            };
            Ok(Value::Integer(rings.saturating_sub(1) as i64))
        }),
        count("st_npoints", |row| Ok(Value::Integer(row.shape(0)?.vertices() as i64))),
        count("st_ndims st_coorddim", |row| {
            Ok(Value::Integer(row.shape(0)?.ty().dimensions() as i64))
        }),
        count("st_numgeometries", |row| Ok(Value::Integer(members(row.shape(0)?).len() as i64))),
        Function::by_row("st_isempty", "g", Type::Boolean, |row| {
            Ok(row.shape(0)?.is_empty().into())
        }),
        Function::new(
            "st_srid",
            "g",
            Type::Int32,
            Body::Batch(Box::new(|call| {
                let code =
                    super::call::crs_of(&call.given.arg_fields[0]).and_then(|crs| crs.epsg());
                call.each(Type::Int32, &|_| Ok(Value::Integer(code.unwrap_or(0).into())))
            })),
        ),
    ]
}

fn point(row: &Row<'_>, z: bool, m: bool) -> Result<Value> {
    let (ty, mut wkb) = (ShapeType { kind: Kind::Point, z, m }, Vec::new());
    ty.write_header(&mut wkb);
    for index in 0..ty.dimensions() {
        wkb.extend(row.number(index)?.to_le_bytes());
    }
    Ok(Value::Geometry(wkb))
}

fn envelope(row: &Row<'_>, margin: f64) -> Result<Value> {
    let extent = row.shape(0)?.extent().map(|extent| extent.widened(margin));
    match extent.filter(|extent| extent.x0 <= extent.x1 && extent.y0 <= extent.y1) {
        Some(extent) => Ok(Value::Geometry(planar::rectangle(extent))),
        None if extent.is_none() => Ok(Value::Geometry(row.wkb(0).to_vec())),
        None => planar::from_text("POLYGON EMPTY").map(Value::Geometry),
    }
}

/// The rectangle of least area around a shape. One of its sides lies along an edge of the hull.
fn oriented_envelope(row: &Row<'_>) -> Result<Value> {
    let hull = row.planar(0)?.convex_hull();
    let mut corners = hull.exterior().0.clone();
    corners.dedup();
    let around = |edge: Line| {
        let along = edge.delta() / edge.dx().hypot(edge.dy());
        let across = Coord { x: -along.y, y: along.x };
        let [(u0, u1), (v0, v1)] = [along, across].map(|axis| {
            let offsets = corners.iter().map(|&corner| corner - edge.start);
            let places = offsets.map(|offset| offset.x * axis.x + offset.y * axis.y);
            places.fold((0.0, 0.0), |(low, high), at| (at.min(low), at.max(high)))
        });
        let ring = [(u0, v0), (u1, v0), (u1, v1), (u0, v1)];
        ((u1 - u0) * (v1 - v0), ring.map(|(u, v)| edge.start + along * u + across * v))
    };
    let rectangles = corners.windows(2).map(|ends| around(Line::new(ends[0], ends[1])));
    let least = rectangles.min_by(|a, b| a.0.total_cmp(&b.0));
    Ok(Value::Geometry(planar::write(&match (&corners[..], least) {
        (&[only], _) => Geometry::Point(only.into()),
        (&[from, to] | &[from, to, _], _) => LineString(vec![from, to]).into(),
        (_, least) => {
            let ring = least.into_iter().flat_map(|(_, ring)| ring).collect();
            Polygon::new(ring, Vec::new()).into()
        }
    })))
}

fn copy(shape: &Shape<'_>, ty: ShapeType) -> Value {
    let mut wkb = Vec::new();
    planar::copy(shape, ty, &mut wkb);
    Value::Geometry(wkb)
}

fn vertex(point: Option<Point>, of: &Shape<'_>) -> Value {
    point.map_or(Value::Null, |point| Value::Geometry(Part::point(point).write(of.ty())))
}

/// Whether each line and ring ends where it starts, at the same height.
fn is_closed(shape: &Shape<'_>) -> bool {
    let place = |point: Point| (point.x, point.y, point.z);
    match shape.body() {
        _ if shape.is_empty() => false,
        Parts::Rings(mut rings) => {
            rings.all(|ring| ring.clone().next().map(place) == ring.last().map(place))
        }
        Parts::Members(mut members) if shape.ty().kind != Kind::CompoundCurve => {
            members.all(|it| is_closed(&it))
        }
        _ => {
            let (mut first, mut last) = (None, None);
            shape.for_each_run(&mut |_, run| {
                first = first.or(run.clone().next());
                last = run.last().or(last);
            });
            first.map(place) == last.map(place)
        }
    }
}

fn members(shape: Shape<'_>) -> Vec<Shape<'_>> {
    match (shape.ty().kind, shape.body()) {
        _ if shape.is_empty() => Vec::new(),
        (Kind::CompoundCurve | Kind::CurvePolygon, _) => vec![shape],
        (_, Parts::Members(members)) => members.collect(),
        _ => vec![shape],
    }
}

fn ordinate(row: &Row<'_>, pick: fn(Point) -> Option<f64>) -> Result<Value> {
    let shape = row.shape(0)?;
    match (shape.ty().kind, shape.body()) {
        (Kind::Point, Parts::Points(mut points)) => {
            Ok(points.next().and_then(pick).map_or(Value::Null, Value::Float))
        }
        (kind, _) => Err(Error::invalid(format!("it takes a Point, not a {kind}"))
            .with_hint("ST_Centroid(geometry) gives one")),
    }
}

fn edge(row: &Row<'_>, pick: fn(Extent) -> f64) -> Result<Value> {
    Ok(row.shape(0)?.extent().map(pick).map_or(Value::Null, Value::Float))
}

fn height(row: &Row<'_>, pick: fn(f64, f64) -> f64) -> Result<Value> {
    let mut found = None;
    row.shape(0)?.for_each_run(&mut |_, run| {
        found = run.map(|point| point.z.unwrap_or(0.0)).chain(found).reduce(pick);
    });
    Ok(found.map_or(Value::Null, Value::Float))
}

/// Worked out on the WKB itself, since sums of areas are common and copying would cost the most.
fn area(shape: &Shape<'_>) -> f64 {
    match shape.body() {
        Parts::Points(_) => 0.0,
        Parts::Members(members) => members.fold(0.0, |sum, member| sum + area(&member)),
        Parts::Rings(rings) => rings.enumerate().fold(0.0, |sum, (index, ring)| {
            let mut points = ring.xy();
            // Measuring from the first point keeps the digits that large coordinates would lose.
            let [x0, y0] = points.next().unwrap_or_default();
            let (twice, _) = points.fold((0.0, [0.0; 2]), |(twice, last), [x, y]| {
                let next = [x - x0, y - y0];
                (twice + last[0] * next[1] - next[0] * last[1], next)
            });
            sum + f64::abs(twice) / if index == 0 { 2.0 } else { -2.0 }
        }),
    }
}

fn length(row: &Row<'_>, of: Kind) -> Result<Value> {
    let (shape, mut sum) = (row.shape(0)?, 0.0);
    planar::straight(&shape)?;
    shape.for_each_run(&mut |kind, run| {
        let edges = run.xy().zip(run.xy().skip(1)).filter(|_| kind == of);
        edges.for_each(|(a, b)| sum += f64::hypot(b[0] - a[0], b[1] - a[1]));
    });
    Ok(sum.into())
}

/// A line without heights has its length in the plane.
fn length_in_space(row: &Row<'_>) -> Result<Value> {
    let parts = parts::of(&row.shape(0)?)?;
    let lines = parts.iter().filter(|part| part.kind == Kind::LineString);
    let lengths = lines.flat_map(|line| line.runs[0].windows(2)).map(|ends| {
        let rise = ends[0].z.zip(ends[1].z).map_or(0.0, |(from, to)| to - from);
        f64::hypot(ends[1].x - ends[0].x, ends[1].y - ends[0].y).hypot(rise)
    });
    Ok(lengths.fold(0.0, |sum, length| sum + length).into())
}

fn reprojection(name: &'static str, tolerance: Tolerance) -> Function {
    let body = Body::Batch(Box::new(move |call| transform::transform(call, tolerance)));
    Function::new(name, "gcC", Type::Geometry, body)
}
