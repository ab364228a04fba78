//! From constraints as users name them to constraints as tables hold them.

use geostrata_model::definition::ReferenceDefinition;
use geostrata_model::geometry::ShapeType;
use geostrata_model::{
    Case, Column, ColumnId, Constraint, Error, Fill, Formula, GLOBAL_ID, OnDelete, Result, Table,
    Tracking, Type, Value, constant_of, hint,
};

use super::{Workspace, check_name};
use crate::constraints::{parse, require_range};
use crate::domains::compared_as;
use crate::engine::{Usage, engine};
use crate::fill::computed_in_order;
use crate::key::can_be_key;

/// A constraint, by the names of its columns and table.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// The column has a value.
    NotNull(String),
    /// No two rows have the same values in these columns.
    Unique(Vec<String>),
    /// These columns have an index.
    Indexed(Vec<String>),
    /// These columns hold the key of a row of that table.
    References(Vec<String>, String, OnDelete),
    /// Like `References`, but it may refer to any unique columns, and be a named relationship.
    Relates(ReferenceDefinition),
    /// The column holds one of these values.
    ValidValues(String, Vec<String>),
    /// The column lies between these inclusive bounds.
    Range(String, Option<String>, Option<String>),
    /// The column's texts have at most this many characters.
    Length(String, u32),
    /// The column's values are in the domain of this name.
    Domain(String, String),
    /// The domain and the default of the first column depend on the value of the second.
    Depends(String, String, Vec<Case>),
    /// The column's codes are the table's subtypes.
    Subtype(String),
    /// The column's geometries are of this type.
    Shape(String, ShapeType),
    /// The column's geometries are valid.
    ValidShape(String),
    /// Under this name, a condition in SQL is not false for any row.
    Check(String, String),
    /// A new row that leaves the column out gets the value of this SQL. `uuid()` makes a GlobalID.
    Default(String, String),
    /// The column holds the value of this SQL.
    Computed(String, String),
    /// The column records who wrote the row, or when.
    Tracks(String, Tracking),
}

/// Reads SQL about a row, and adds the columns that it names to `columns`, after the first `own`.
fn formula(sql: &str, table: &Table, columns: &mut Vec<ColumnId>, own: usize) -> Result<Formula> {
    let text = sql.trim().to_owned();
    let mut names = Vec::new();
    if constant_of(&text).is_none() {
        for (bytes, name) in engine()?.names(&text)? {
            let id = table.column(&name)?.id;
            if !columns[own..].contains(&id) {
                columns.push(id);
            }
            names
                .extend(columns.iter().rposition(|other| *other == id).map(|place| (bytes, place)));
        }
    }
    Ok(Formula { text, names })
}

fn require_type(column: &Column, fits: bool, what: &str) -> Result<()> {
    let misfit =
        || Error::invalid(format!("it is {}, and {what}", column.ty)).in_column(&column.name);
    fits.then_some(()).ok_or_else(misfit)
}

impl Workspace {
    /// Adds a constraint, in place of the one that fills its slot.
    pub(super) fn constrain(&self, table: &mut Table, rule: Rule) -> Result<()> {
        let constraint = self.constraint(table, rule)?;
        let unique = Constraint::Unique { columns: constraint.columns().to_vec() };
        let needs_unique = matches!(constraint, Constraint::Filled { fill: Fill::GlobalId, .. })
            && constraint.columns() != table.key
            && !table.constraints.contains(&unique);
        match table.constraints.iter_mut().find(|other| other.same_slot(&constraint)) {
            Some(slot) => *slot = constraint,
            None => table.constraints.push(constraint),
        }
        table.constraints.extend(needs_unique.then_some(unique));
        computed_in_order(table).map(drop)
    }

    pub(super) fn unconstrain(&self, table: &mut Table, rule: &Rule) -> Result<()> {
        let slot = slot_of(table, rule)?;
        let is_same_fill = |other: &Constraint| match (rule, other) {
            (_, Constraint::Filled { fill, .. }) => matches!(
                (rule, fill),
                (Rule::Default(..), Fill::Default(_) | Fill::GlobalId)
                    | (Rule::Computed(..), Fill::Computed(_))
                    | (Rule::Tracks(..), Fill::Tracks(_))
            ),
            _ => true,
        };
        let found = table.constraints.iter().position(|it| it.same_slot(&slot) && is_same_fill(it));
        let found = found.ok_or_else(|| {
            let is_index = matches!(rule, Rule::Indexed(_));
            let what = if is_index {
                "no such index has been declared"
            } else {
                "there is no such constraint"
            };
            Error::not_found(what).with_hint(hint!({strata table show} " lists them"))
        })?;
        if let Constraint::Unique { columns } = &slot {
            self.require_unreferenced(table, |to| same_set(to, columns))?;
            if let [column] = table.columns_by_id(columns)[..]
                && table.fill_of(column) == Some(&Fill::GlobalId)
                && *columns != table.key
            {
                return Err(Error::refused("a GlobalID is always unique").in_column(&column.name));
            }
        }
        table.constraints.remove(found);
        Ok(())
    }

    /// Fails if a table refers to unique columns of `table` that `is_meant` picks.
    pub(super) fn require_unreferenced(
        &self,
        table: &Table,
        is_meant: impl Fn(&[ColumnId]) -> bool,
    ) -> Result<()> {
        match self.schema().links_to(table).find(|(_, link)| !link.is_to_key() && is_meant(link.to))
        {
            Some((child, _)) => Err(Error::refused(format!("table {} refers to it", child.name))
                .with_hint("drop that reference first")),
            None => Ok(()),
        }
    }

    fn constraint(&self, table: &mut Table, rule: Rule) -> Result<Constraint> {
        let slot = slot_of(table, &rule)?;
        if let Rule::Check(name, sql) = rule {
            check_name("check", &name)?;
            let mut columns = Vec::new();
            let condition = formula(&sql, table, &mut columns, 0)?;
            engine()?.compile(&sql, table, Usage::Check)?;
            if columns.is_empty() {
                return Err(Error::invalid(format!("the check {name} reads no column")));
            }
            return Ok(Constraint::Check { name, columns, condition });
        }
        let (column, place) = (slot.columns()[0], table.index_of(slot.columns()[0]));
        // A column of which no value has been seen takes the type that the rule implies.
        let implied = match &rule {
            Rule::Domain(_, name) => Some(self.schema().domain(name)?.ty),
            Rule::Length(..) | Rule::Tracks(_, Tracking::Creator | Tracking::Editor) => {
                Some(Type::Text)
            }
            Rule::Tracks(..) => Some(Type::Instant),
            _ => None,
        };
        if let Some(ty) = implied.filter(|_| table.columns[place].ty == Type::Empty) {
            (table.columns[place].field.ty, table.columns[place].field.provisional) = (ty, false);
        }
        let first = &table.columns[place];
        let constraint = || {
            Ok(match rule {
                Rule::References(columns, parent, on_delete) => {
                    let definition = ReferenceDefinition {
                        columns,
                        table: parent,
                        on_delete,
                        ..Default::default()
                    };
                    self.reference(table, definition)?
                }
                Rule::Relates(definition) => self.reference(table, definition)?,
                Rule::ValidValues(_, values) => {
                    parse(&values, first.ty).map(|_| Constraint::ValidValues { column, values })?
                }
                Rule::Range(_, min, max) => require_range(first.ty, &min, &max)
                    .map(|()| Constraint::Range { column, min, max })?,
                Rule::Length(_, 0) => return Err(Error::invalid("a length has to be at least 1")),
                Rule::Length(_, most) => {
                    require_type(first, first.ty == Type::Text, "only text has a length")?;
                    Constraint::Length { column, most }
                }
                Rule::Domain(_, name) => {
                    Constraint::Domain { column, domain: self.fitting_domain(first, &name)? }
                }
                Rule::Depends(_, on, cases) => self.depends(first, table.column(&on)?, cases)?,
                Rule::Shape(..) | Rule::ValidShape(_) => {
                    require_type(first, first.ty == Type::Geometry, "holds no geometry")
                        .map(|()| slot)?
                }
                Rule::Default(..) | Rule::Computed(..) | Rule::Tracks(..) => {
                    self.filled(table, first, rule)?
                }
                Rule::Indexed(_) => {
                    for column in table.columns_by_id(slot.columns()) {
                        let is_indexable = !matches!(column.ty, Type::Json | Type::Geometry);
                        require_type(
                            column,
                            is_indexable,
                            "an index is of values that have an order",
                        )?;
                    }
                    slot
                }
                Rule::NotNull(_) | Rule::Unique(_) | Rule::Subtype(_) | Rule::Check(..) => slot,
            })
        };
        let constraint = constraint().map_err(|error: Error| error.in_column(&first.name))?;
        if let (Constraint::Shape { ty, .. }, Some(geometry)) =
            (&constraint, &mut table.columns[place].field.geometry)
        {
            geometry.declared = ty.code();
        }
        Ok(constraint)
    }

    fn reference(&self, table: &Table, definition: ReferenceDefinition) -> Result<Constraint> {
        let ReferenceDefinition { columns, table: name, to, on_delete, relationship } = definition;
        let parent: &Table =
            if table.is_named(&name) { table } else { self.schema().table(&name)? };
        let mut columns = column_ids(table, &columns)?;
        let mut to = if to.is_empty() { parent.key.clone() } else { column_ids(parent, &to)? };
        let is_unique = |rule: &Constraint| matches!(rule, Constraint::Unique { columns } if same_set(columns, &to));
        let is_to_key = same_set(&to, &parent.key);
        let (ours, theirs) = (table.columns_by_id(&columns), parent.columns_by_id(&to));
        let listed =
            Vec::from_iter(theirs.iter().map(|it| format!("{} ({})", it.name, it.ty))).join(", ");
        if !is_to_key && !parent.constraints.iter().any(is_unique) {
            return Err(Error::invalid(format!(
                "it would refer to {listed} of {name}, which is not unique"
            ))
            .with_hint(hint!("make it so first, with " {strata table alter {unique}})));
        }
        let fits = |(a, b): (&&Column, &&Column)| {
            can_be_key(b.ty) && (a.ty.widens_to(b.ty) || b.ty.widens_to(a.ty))
        };
        if ours.len() != theirs.len() || !ours.iter().zip(&theirs).all(fits) {
            let what = if is_to_key { "the key" } else { "those" };
            return Err(Error::invalid(format!(
                "the columns must match {what} of {name}: {listed}"
            )));
        }
        if is_to_key {
            let place = |id: &ColumnId| to.iter().take_while(|other| *other != id).count();
            columns = parent.key.iter().map(|id| columns[place(id)]).collect();
            to.clear();
        }
        relationship.iter().try_for_each(|it| check_name("relationship", &it.name))?;
        Ok(Constraint::References { columns, table: parent.id, on_delete, to, relationship })
    }

    /// The name of a domain as the domain spells it, if the column can use it.
    fn fitting_domain(&self, column: &Column, name: &str) -> Result<String> {
        let domain = self.schema().domain(name)?;
        let what = format!("the domain {} is {}", domain.name, domain.ty);
        require_type(column, compared_as(column, domain).is_some(), &what)
            .map(|()| domain.name.clone())
    }

    fn depends(&self, column: &Column, on: &Column, mut cases: Vec<Case>) -> Result<Constraint> {
        if column.id == on.id || !can_be_key(on.ty) || cases.is_empty() {
            return Err(Error::invalid(
                "it needs another column to depend on, and one or more cases",
            ));
        }
        let mut seen = std::collections::HashSet::new();
        for case in &mut cases {
            case.when =
                Value::at(&parse(std::slice::from_ref(&case.when), on.ty)?, on.ty, 0).to_string();
            if !seen.insert(case.when.clone()) {
                return Err(Error::invalid(format!("there are two cases for {}", case.when)));
            }
            case.domain =
                case.domain.as_ref().map(|it| self.fitting_domain(column, it)).transpose()?;
            parse(case.default.as_slice(), column.ty)?;
        }
        Ok(Constraint::Depends { columns: [column.id, on.id], cases })
    }

    fn filled(&self, table: &Table, column: &Column, rule: Rule) -> Result<Constraint> {
        let mut columns = vec![column.id];
        let fill = match rule {
            Rule::Default(_, sql)
                if sql.replace(' ', "").eq_ignore_ascii_case(GLOBAL_ID)
                    && column.ty == Type::Uuid =>
            {
                Fill::GlobalId
            }
            Rule::Default(_, sql) => {
                let formula =
                    formula(&sql, table, &mut columns, 1).map_err(|error| match error.kind() {
                        geostrata_model::ErrorKind::NotFound => {
                            error.with_hint("a default is SQL, so a text goes in single quotes")
                        }
                        _ => error,
                    })?;
                if columns.len() > 1 {
                    return Err(Error::invalid("a default cannot read other columns").with_hint(
                        "put a text in single quotes, or make the column a computed one",
                    ));
                }
                match constant_of(&sql) {
                    Some(value) => Value::array(&[value], column.ty)?,
                    None => engine()?
                        .compile(
                            &sql,
                            table,
                            Usage::Default(column, self.work.store.environment.now()),
                        )?
                        .evaluate(&[], 1)?,
                };
                Fill::Default(formula)
            }
            Rule::Computed(_, sql) => {
                let formula = formula(&sql, table, &mut columns, 1)?;
                engine()?.compile(&sql, table, Usage::Computed(column))?;
                Fill::Computed(formula)
            }
            Rule::Tracks(_, what @ (Tracking::Creator | Tracking::Editor)) => {
                require_type(column, column.ty == Type::Text, "a name is text")?;
                Fill::Tracks(what)
            }
            Rule::Tracks(_, what) => {
                let fits = matches!(column.ty, Type::Instant | Type::Timestamp);
                require_type(column, fits, "a moment is an instant, or a timestamp in UTC")?;
                Fill::Tracks(what)
            }
            _ => return Err(Error::invalid("it fills no column")),
        };
        if table.key.contains(&column.id) && fill != Fill::GlobalId {
            return Err(Error::invalid(
                "it is part of the key, where only a GlobalID is filled in",
            ));
        }
        Ok(Constraint::Filled { columns, fill })
    }
}

fn same_set(a: &[ColumnId], b: &[ColumnId]) -> bool {
    a.len() == b.len() && a.iter().all(|id| b.contains(id))
}

/// A constraint that fills the same slot as the rule.
fn slot_of(table: &Table, rule: &Rule) -> Result<Constraint> {
    let id = |name: &str| table.column(name).map(|column| column.id);
    Ok(match rule {
        Rule::NotNull(name) => Constraint::NotNull { column: id(name)? },
        Rule::Unique(names) => Constraint::Unique { columns: column_ids(table, names)? },
        Rule::Indexed(names) => Constraint::Indexed { columns: column_ids(table, names)? },
        Rule::References(columns, ..) | Rule::Relates(ReferenceDefinition { columns, .. }) => {
            let (on_delete, to, relationship) = Default::default();
            let columns = column_ids(table, columns)?;
            Constraint::References { columns, table: table.id, on_delete, to, relationship }
        }
        Rule::ValidValues(name, _) => {
            Constraint::ValidValues { column: id(name)?, values: Vec::new() }
        }
        Rule::Range(name, ..) => Constraint::Range { column: id(name)?, min: None, max: None },
        Rule::Length(name, most) => Constraint::Length { column: id(name)?, most: *most },
        Rule::Domain(name, domain) => {
            Constraint::Domain { column: id(name)?, domain: domain.clone() }
        }
        Rule::Depends(name, ..) => {
            Constraint::Depends { columns: [id(name)?; 2], cases: Vec::new() }
        }
        Rule::Subtype(name) => Constraint::Subtype { column: id(name)? },
        Rule::Shape(name, ty) => Constraint::Shape { column: id(name)?, ty: *ty },
        Rule::ValidShape(name) => Constraint::ValidShape { column: id(name)? },
        Rule::Check(name, _) => {
            let condition = Formula { text: String::new(), names: Vec::new() };
            Constraint::Check { name: name.clone(), columns: Vec::new(), condition }
        }
        Rule::Default(name, _) | Rule::Computed(name, _) | Rule::Tracks(name, _) => {
            Constraint::Filled { columns: vec![id(name)?], fill: Fill::GlobalId }
        }
    })
}

pub(super) fn column_ids(table: &Table, names: &[String]) -> Result<Vec<ColumnId>> {
    let ids = names.iter().map(|name| Ok(table.column(name)?.id)).collect::<Result<Vec<_>>>()?;
    if ids.is_empty() || (1..ids.len()).any(|index| ids[..index].contains(&ids[index])) {
        return Err(Error::invalid("name one or more columns, each once"));
    }
    Ok(ids)
}
