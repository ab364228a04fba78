//! Geometry in CASE, `coalesce`, subqueries and comparisons, where DataFusion sees only bytes.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result as Outcome;
use datafusion::functions::core::coalesce::CoalesceFunc;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};
use geostrata_model::{Error, Field, GeometryInfo, Result, Type};

use super::SCALARS;
use super::same::Same;
use crate::error::theirs;
use crate::fields;

/// Bytes, unless they come from geometries, which then have to share their coordinate system.
pub(crate) fn merged(sources: Vec<GeometryInfo>) -> Result<Field> {
    let mut sources = sources.into_iter();
    let Some(mut all) = sources.next() else { return Ok(Field::new("", Type::Binary)) };
    for other in sources {
        if let Some((a, b)) = all.crs.as_ref().zip(other.crs.as_ref())
            && !a.is_equivalent(b)
        {
            return Err(Error::invalid(format!("it mixes geometry in {a} and in {b}"))
                .with_hint("bring one into the other's system with ST_Transform"));
        }
        all.declared = if all.declared == other.declared { all.declared } else { 0 };
        all.crs = all.crs.or(other.crs);
    }
    Ok(Field { geometry: Some(all), ..Field::new("", Type::Geometry) })
}

/// The values that a CASE or a `coalesce` chooses among.
pub(super) fn choices(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::Case(case) => {
            let results = case.when_then_expr.iter_mut().map(|(_, then)| then);
            results.chain(&mut case.else_expr).map(Box::as_mut).collect()
        }
        Expr::ScalarFunction(call) => {
            let chooses = call.name() == "coalesce";
            call.args.iter_mut().filter(|_| chooses).collect()
        }
        _ => Vec::new(),
    }
}

/// Reads text beside a geometry as WKT, and has a choice of geometries keep their system.
pub(super) fn keep_geometry(mut expr: Expr, schema: &DFSchema) -> Outcome<Transformed<Expr>> {
    let geometry = |value: &Expr| {
        let field = match value {
            Expr::ScalarSubquery(inner) => inner.subquery.schema().fields().first()?.clone(),
            _ => value.to_field(schema).ok()?.1,
        };
        fields::noted(&field)?.geometry
    };
    let own = matches!(expr, Expr::ScalarSubquery(_)).then(|| geometry(&expr)).flatten();
    let compares = matches!(&expr, Expr::BinaryExpr(both) if both.op.negate().is_some());
    let mut values = match &mut expr {
        Expr::BinaryExpr(both) if compares => vec![&mut *both.left, &mut *both.right],
        other => choices(other),
    };
    let mut sources = Vec::from_iter(values.iter().filter_map(|value| geometry(value)).chain(own));
    if sources.is_empty() {
        return Ok(Transformed::no(expr));
    }
    for value in &mut values {
        if value.get_type(schema)?.is_string() {
            **value = SCALARS["st_geomfromtext"].call(vec![value.clone()]);
            sources.push(GeometryInfo::default());
        }
    }
    let field = merged(sources).map_err(theirs)?;
    Ok(Transformed::yes(if compares { expr } else { Same::labelled(expr, &field) }))
}

/// DataFusion's `coalesce`, which also takes NULL and text beside bytes.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
struct Coalesce(CoalesceFunc);

pub(super) fn coalesce() -> Arc<ScalarUDF> {
    Arc::new(ScalarUDF::from(Coalesce::default()).with_aliases(["nvl", "ifnull"]))
}

impl ScalarUDFImpl for Coalesce {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Outcome<Vec<DataType>> {
        let fits = |ty: &DataType| ty.is_binary() || ty.is_string() || ty.is_null();
        if given.contains(&DataType::Binary) && given.iter().all(fits) {
            return Ok(vec![DataType::Binary; given.len()]);
        }
        self.0.coerce_types(given)
    }

    fn return_type(&self, given: &[DataType]) -> Outcome<DataType> {
        self.0.return_type(given)
    }

    fn return_field_from_args(&self, given: ReturnFieldArgs) -> Outcome<FieldRef> {
        self.0.return_field_from_args(given)
    }

    fn simplify(&self, given: Vec<Expr>, context: &SimplifyContext) -> Outcome<ExprSimplifyResult> {
        self.0.simplify(given, context)
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, given: ScalarFunctionArgs) -> Outcome<ColumnarValue> {
        self.0.invoke_with_args(given)
    }
}
