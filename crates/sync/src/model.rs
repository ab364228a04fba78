//! A table's model as the rules of its replica.

use geostrata_core::{Schema, compared_as};
use geostrata_model::{Code, Column, ColumnId, Constraint, Fill, Table, Type, Value, constant_of};

use crate::{FormField, Layout, Rule};

fn copied<'a>(layout: &'a Layout, ids: &[ColumnId]) -> Option<Vec<&'a Column>> {
    ids.iter().map(|&id| layout.columns.iter().find(|column| column.answers_to(id))).collect()
}

fn names(columns: &[&Column]) -> Vec<String> {
    columns.iter().map(|column| column.name.clone()).collect()
}

/// A text in the one spelling that its type has; none if it is no value of that type.
fn spelled(text: &str, ty: Type) -> Option<String> {
    Some(Value::at(&Value::array(&[text.into()], ty).ok()?, ty, 0).to_string())
}

/// All that the replica can have of a table's model. What needs a column or a row that may not be
/// there is left out.
pub(crate) fn rules_of(
    table: &Table,
    layout: &Layout,
    schema: &Schema,
    all: &[Layout],
) -> Vec<Rule> {
    let constraints = table.constraints.iter();
    let mut rules =
        Vec::from_iter(constraints.filter_map(|it| rule(it, table, layout, schema, all)));
    let described = layout.columns.iter().map(|column| (Some(column.name.clone()), &column.about));
    for (column, about) in described.chain([(None, &table.about)]) {
        rules.extend(about.description.clone().map(|text| Rule::Comment(column, text)));
    }
    let field = |column: &Column| {
        let (alias, codes) = (column.about.alias.clone(), drop_down(column, table, schema));
        (alias.is_some() || !codes.is_empty()).then(|| FormField {
            column: column.name.clone(),
            alias,
            codes,
        })
    };
    let form = Vec::from_iter(layout.columns.iter().filter_map(field));
    rules.extend((!form.is_empty()).then_some(Rule::Form(form)));
    rules
}

fn drop_down(column: &Column, table: &Table, schema: &Schema) -> Vec<Code> {
    let mut seen = std::collections::HashSet::new();
    let codes = schema.domains_of(table, column).into_iter().flat_map(|domain| &domain.codes);
    codes.filter(|code| seen.insert(&code.code)).cloned().collect()
}

fn rule(
    constraint: &Constraint,
    table: &Table,
    layout: &Layout,
    schema: &Schema,
    all: &[Layout],
) -> Option<Rule> {
    let columns = copied(layout, constraint.columns())?;
    let (first, name) = (columns[0], columns[0].name.clone());
    let is_comparable = !matches!(first.ty, Type::Empty | Type::Json | Type::Geometry);
    let one_of = |ty, values: Vec<&String>| {
        Rule::OneOf(name.clone(), ty, values.into_iter().filter_map(|it| spelled(it, ty)).collect())
    };
    let between = |ty, bounds: [&Option<String>; 2]| {
        let [min, max] = bounds.map(|bound| spelled(bound.as_ref()?, ty));
        (min.is_some() || max.is_some()).then(|| Rule::Between(name.clone(), ty, min, max))
    };
    match constraint {
        Constraint::NotNull { column } if !layout.key.contains(column) => Some(Rule::NotNull(name)),
        Constraint::Unique { .. } => Some(Rule::Unique(names(&columns))),
        Constraint::References { table: parent, to, .. } => {
            let id = schema.by_id(*parent)?.id;
            let parent = all.iter().find(|other| other.id == id && other.is_whole())?;
            let to = copied(parent, if to.is_empty() { &parent.key } else { to })?;
            // Geostrata converts a reference to its parent's type, which SQL does not.
            let alike = |(a, b): (&&Column, &&Column)| {
                a.ty == b.ty || a.ty.is_integer() && b.ty.is_integer()
            };
            columns.iter().zip(&to).all(alike).then(|| Rule::References {
                columns: names(&columns),
                parent: parent.name.clone(),
                parent_columns: names(&to),
            })
        }
        _ if !is_comparable => None,
        Constraint::ValidValues { values, .. } => Some(one_of(first.ty, values.iter().collect())),
        Constraint::Range { min, max, .. } => between(first.ty, [min, max]),
        Constraint::Domain { .. } => {
            let domain = schema.sole_domain(table, first)?;
            let ty = compared_as(first, domain)?;
            match domain.is_range() {
                true => between(ty, [&domain.min, &domain.max]),
                false => Some(one_of(ty, domain.codes.iter().map(|it| &it.code).collect())),
            }
        }
        &Constraint::Length { most, .. } => Some(Rule::Length(name, most)),
        Constraint::Filled { fill: Fill::Default(formula), .. } => {
            Some(Rule::Default(name, spelled(&constant_of(&formula.text)?.to_string(), first.ty)?))
        }
        _ => None,
    }
}

/// Turns the unique columns that foreign keys refer to into `Referenced` ones.
pub(crate) fn mark_referenced(layouts: &mut [Layout]) {
    for rule in Vec::from_iter(layouts.iter().flat_map(|layout| layout.rules.clone())) {
        let Rule::References { parent, parent_columns, .. } = rule else { continue };
        for layout in layouts.iter_mut().filter(|layout| layout.name == parent) {
            let is_key = layout.key_fields().iter().map(|field| &field.name).eq(&parent_columns);
            for rule in layout.rules.iter_mut().filter(|_| !is_key) {
                if let Rule::Unique(columns) = rule
                    && columns.len() == parent_columns.len()
                    && columns.iter().all(|name| parent_columns.contains(name))
                {
                    *rule = Rule::Referenced(std::mem::take(columns));
                }
            }
        }
    }
}
