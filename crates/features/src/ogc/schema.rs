//! A collection's properties as JSON Schema: all of them, and those that filters can use.

use geostrata_core::{Filter, Schema, TableView};
use geostrata_model::geometry::{Shape, ShapeType};
use geostrata_model::{Column, Constraint, Fill, Result, Table, Type, Value, constant_of};
use serde_json::{Map, Value as Json, json};

use super::Service;
use super::datetime::time_column;
use super::edit::is_surrogate;
use super::parameters::is_queryable;

/// How many features QGIS looks at to tell the geometry type. If none of them has a shape and no
/// type is declared, it opens the layer without geometry.
const GEOMETRY_SAMPLE: usize = 10;

/// The schema of a column's values, apart from its constraints. Each may also be null.
pub(super) fn of_type(column: &Column) -> Json {
    let typed = |ty: &str, format: &str| json!({ "type": ty, "format": format });
    match column.ty {
        Type::Boolean => json!({ "type": "boolean" }),
        Type::Int16 | Type::Int32 => typed("integer", "int32"),
        Type::Int64 => typed("integer", "int64"),
        Type::Float32 => typed("number", "float"),
        Type::Float64 => typed("number", "double"),
        Type::Decimal(..) => json!({ "type": "number" }),
        Type::Empty | Type::Text | Type::Binary => json!({ "type": "string" }),
        Type::Date => typed("string", "date"),
        Type::Time => typed("string", "time"),
        Type::Timestamp | Type::Instant => typed("string", "date-time"),
        Type::Uuid => json!({ "type": "string", "format": "uuid" }),
        Type::Json => json!({ "type": ["object", "array", "string", "number", "boolean"] }),
        Type::Geometry => {
            let declared =
                column.geometry.as_ref().and_then(|it| ShapeType::from_code(it.declared));
            let kind = declared.map_or("any", |ty| ty.kind.flattened().name());
            json!({ "format": format!("geometry-{}", kind.to_lowercase()) })
        }
    }
}

fn role(table: &Table, column: &Column) -> Option<&'static str> {
    let is = |other: Option<&Column>| other.is_some_and(|other| other.id == column.id);
    match () {
        () if is(table.geometry()) => Some("primary-geometry"),
        () if table.key == [column.id] => Some("id"),
        () if is(time_column(table)) => Some("primary-instant"),
        () => None,
    }
}

fn property(model: &Schema, table: &Table, column: &Column) -> Json {
    let mut schema = of_type(column);
    schema["x-ogc-propertySeq"] = json!(table.index_of(column.id) + 1);
    if let Some(role) = role(table, column) {
        schema["x-ogc-role"] = json!(role);
    }
    for (word, text) in [("title", &column.about.alias), ("description", &column.about.description)]
    {
        text.iter().for_each(|text| schema[word] = json!(text));
    }
    if is_surrogate(table, column) || table.maintains(column) {
        schema["readOnly"] = json!(true);
    }
    // Constraints hold their values as text.
    let is_text = schema["type"] == "string";
    let typed = |text: &String| {
        let array = Value::array(&[text.as_str().into()], column.ty).ok()?;
        let text = Value::at(&array, column.ty, 0).to_string();
        if is_text { Some(json!(text)) } else { serde_json::from_str(&text).ok() }
    };
    let bound = |schema: &mut Json, bounds: [&Option<String>; 2]| {
        for (name, bound) in ["minimum", "maximum"].into_iter().zip(bounds) {
            if let Some(bound) = bound.as_ref().and_then(typed).filter(Json::is_number) {
                schema[name] = bound;
            }
        }
    };
    for constraint in table.constraints_on(column) {
        match constraint {
            Constraint::ValidValues { values, .. } => {
                schema["enum"] = values.iter().filter_map(typed).collect();
            }
            Constraint::Range { min, max, .. } => bound(&mut schema, [min, max]),
            Constraint::Length { most, .. } => schema["maxLength"] = json!(most),
            Constraint::Domain { .. } => match model.sole_domain(table, column) {
                Some(domain) if domain.is_range() => bound(&mut schema, [&domain.min, &domain.max]),
                Some(domain) => {
                    let codes = domain.codes.iter().filter_map(|it| {
                        Some((typed(&it.code)?, it.label.as_ref().unwrap_or(&it.code)))
                    });
                    let (codes, entries): (Vec<_>, Vec<_>) = codes
                        .map(|(code, label)| {
                            (code.clone(), json!({ "const": code, "title": label }))
                        })
                        .unzip();
                    schema["enum"] = json!(codes);
                    schema["x-ogc-codelist"] = json!({ "title": domain.name, "oneOf": entries });
                }
                None => {}
            },
            Constraint::Filled { fill: Fill::Default(formula), .. } => {
                let value = constant_of(&formula.text).and_then(|it| typed(&it.to_string()));
                value.into_iter().for_each(|value| schema["default"] = value);
            }
            Constraint::References { columns, table: parent, to, .. }
                if columns.len() == 1 && to.is_empty() =>
            {
                if let Some(parent) = model.by_id(*parent).filter(|_| role(table, column).is_none())
                {
                    schema["x-ogc-role"] = json!("reference");
                    schema["x-ogc-collectionId"] = json!(parent.name);
                }
            }
            _ => {}
        }
    }
    schema
}

/// Whether one of the first shapes of a column has Z.
fn starts_with_z(view: &TableView, column: &Column) -> Result<bool> {
    let filter = Filter { columns: Some(vec![column.name.clone()]), ..Filter::default() };
    Ok(view.scan(&filter)?.first(GEOMETRY_SAMPLE)?.iter().flatten().any(|value| match value {
        Value::Geometry(wkb) => Shape::parse(wkb).is_ok_and(|shape| shape.ty().z),
        _ => false,
    }))
}

impl Service {
    fn document(
        &self,
        model: &Schema,
        table: &Table,
        name: &str,
        keep: impl Fn(&Column) -> bool,
    ) -> Json {
        let columns = table.columns.iter().filter(|column| keep(column));
        let properties =
            columns.map(|column| (column.name.clone(), property(model, table, column)));
        json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$id": format!("{}/{name}", self.address(table)),
            "title": table.about.alias.as_ref().unwrap_or(&table.name),
            "type": "object",
            "properties": properties.collect::<Map<_, _>>(),
            "additionalProperties": false,
        })
    }

    /// The properties that a collection's features have, and that a write may give.
    pub fn schema(&self, name: &str) -> Result<Json> {
        let snapshot = self.session.snapshot(&self.reference)?;
        let table = snapshot.schema().table(name)?;
        let is_required = |column: &&Column| {
            let not_null = Constraint::NotNull { column: column.id };
            let needed = table.key.contains(&column.id) || table.constraints.contains(&not_null);
            needed && !is_surrogate(table, column) && table.fill_of(column).is_none()
        };
        let mut schema = self.document(snapshot.schema(), table, "schema", |_| true);
        schema["required"] = table.columns.iter().filter(is_required).map(|it| &*it.name).collect();
        table.about.description.iter().for_each(|text| schema["description"] = json!(text));
        for column in &table.columns {
            let property = &mut schema["properties"][column.name.as_str()];
            if table.geometry() == Some(column) {
                if self.client.flattens_declared_geometry()
                    && starts_with_z(&snapshot.table(name)?, column)?
                {
                    property["format"] = json!("geometry-any");
                }
            } else if self.client.needs_as_text(column.ty) {
                property["type"] = json!("string");
                property.as_object_mut().and_then(|members| members.remove("format"));
            }
        }
        Ok(schema)
    }

    /// The properties that a filter can use.
    pub fn queryables(&self, name: &str) -> Result<Json> {
        let snapshot = self.session.snapshot(&self.reference)?;
        let table = snapshot.schema().table(name)?;
        // A filter's shapes are moved to the system of the first geometry column only.
        let is_usable = |column: &Column| match column.ty {
            _ if !self.client.translates_filters() => false,
            Type::Geometry => table.geometry().and_then(|it| it.crs()) == column.crs(),
            _ => is_queryable(column),
        };
        let mut queryables = self.document(snapshot.schema(), table, "queryables", is_usable);
        // A filter that names one of the others is not refused for it.
        queryables["additionalProperties"] = json!(!table.columns.iter().all(is_usable));
        Ok(queryables)
    }
}
