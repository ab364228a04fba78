//! Domains as a part of a state's schema: defining them, and comparing and merging their codes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use geostrata_model::{
    Code, Column, Constraint, Domain, Error, Result, Table, Type, Value, hint, same_name,
};

use crate::constraints::{parse, require_range};
use crate::edit::check_name;
use crate::key::can_be_key;
use crate::merge::agreed;
use crate::named::Named;
use crate::{Schema, Workspace};

/// The most codes of a domain. Every commit that changes a definition stores them again.
const MOST_CODES: usize = 100_000;

fn by_code(domain: &Domain) -> HashMap<&str, &Code> {
    domain.codes.iter().map(|code| (code.code.as_str(), code)).collect()
}

impl Named for Domain {
    const KIND: &str = "domain";

    fn name(&self) -> &str {
        &self.name
    }

    fn all(schema: &Schema) -> &[Self] {
        &schema.domains
    }

    fn all_mut(schema: &mut Schema) -> &mut Vec<Self> {
        &mut schema.domains
    }

    fn describe(&self) -> String {
        format!("{} {}{self}", self.ty, if self.is_range() { "" } else { "with " })
    }

    fn describe_change(&self, old: &Self) -> String {
        let (then, now) = (by_code(old), by_code(self));
        let dropped = old.codes.iter().filter(|code| !now.contains_key(&*code.code));
        let mut parts = Vec::from_iter(dropped.map(|code| format!("code {code} dropped")));
        parts.extend(self.codes.iter().filter_map(|code| match then.get(&*code.code) {
            None => Some(format!("code {code} added")),
            Some(old) => (*old != code).then(|| format!("code {old} relabelled as {code}")),
        }));
        if (old.ty, &old.min, &old.max) != (self.ty, &self.min, &self.max) {
            parts.push(format!("now {}", self.describe()));
        }
        if old.description != self.description {
            parts.push(format!("described as {:?}", self.description.as_deref().unwrap_or("")));
        }
        if parts.is_empty() {
            parts.push("another order, spelling or policy".to_owned());
        }
        parts.join(", ")
    }

    /// Each code merges on its own, so that two versions can each add some.
    fn combine(ancestor: Option<&Self>, edit: &Self, target: &Self) -> Option<Self> {
        let nothing = Self::new(&target.name, target.ty);
        let ancestor = ancestor.or((edit.ty == target.ty).then_some(&nothing))?;
        let [then, ours, theirs] = [ancestor, edit, target].map(by_code);
        let added = edit.codes.iter().filter(|code| !theirs.contains_key(&*code.code));
        let mut codes = Vec::new();
        for code in target.codes.iter().chain(added) {
            let [then, ours, theirs] = [&then, &ours, &theirs].map(|all| all.get(&*code.code));
            codes.extend(agreed(then, ours, theirs)?.map(|&code| code.clone()));
        }
        let bounds = |it: &Self| (it.min.clone(), it.max.clone());
        let (min, max) = agreed(bounds(ancestor), bounds(edit), bounds(target))?;
        let combined = Self {
            name: target.name.clone(),
            ty: agreed(ancestor.ty, edit.ty, target.ty)?,
            description: agreed(&ancestor.description, &edit.description, &target.description)?
                .clone(),
            split: agreed(ancestor.split, edit.split, target.split)?,
            merge: agreed(ancestor.merge, edit.merge, target.merge)?,
            min,
            max,
            codes,
        };
        canonical(combined).ok()
    }
}

/// The domain with each value in its type's one spelling, unless something is wrong with it.
fn canonical(mut domain: Domain) -> Result<Domain> {
    check_name("domain", &domain.name)?;
    if !can_be_key(domain.ty) {
        return Err(Error::invalid(format!("a domain cannot be of type {}", domain.ty)));
    }
    if domain.codes.len() > MOST_CODES {
        return Err(Error::invalid(format!("a domain can have at most {MOST_CODES} codes"))
            .with_hint("keep them in a table, and refer to that"));
    }
    if domain.is_range() {
        if !domain.codes.is_empty() {
            return Err(Error::invalid("a domain has either codes or a range, not both"));
        }
        require_range(domain.ty, &domain.min, &domain.max)?;
    }
    let texts = Vec::from_iter(domain.codes.iter().map(|code| code.code.clone()));
    let (values, mut seen) = (parse(&texts, domain.ty)?, HashSet::new());
    for (index, code) in domain.codes.iter_mut().enumerate() {
        let value = Value::at(&values, domain.ty, index);
        if value == Value::Null {
            return Err(Error::invalid("a code cannot be blank"));
        }
        // A 32-bit float would be spelled with the digits of the 64-bit one that equals it.
        if domain.ty != Type::Float32 {
            code.code = value.to_string();
        }
        if !seen.insert(value.to_string()) {
            return Err(Error::invalid(format!("the code {:?} is there twice", code.code)));
        }
    }
    Ok(domain)
}

/// The type in which a column's values are compared with a domain's; none if they cannot be.
pub fn compared_as(column: &Column, domain: &Domain) -> Option<Type> {
    let is_number = |ty: Type| {
        ty.is_integer() || matches!(ty, Type::Float32 | Type::Float64 | Type::Decimal(..))
    };
    match (column.ty, domain.ty) {
        (Type::Empty, theirs) => Some(theirs),
        (ours, theirs) if ours == theirs => Some(ours),
        (Type::Text | Type::Uuid, Type::Text | Type::Uuid) => Some(column.ty),
        (Type::Timestamp, Type::Date) | (Type::Date, Type::Timestamp) => Some(Type::Timestamp),
        (ours, theirs) if ours.is_integer() && is_number(theirs) => {
            Some(if ours.widens_to(theirs) { theirs } else { ours })
        }
        (ours, theirs) => (is_number(ours) && is_number(theirs)).then_some(ours),
    }
}

impl Schema {
    /// The domain with this name, whatever the case.
    pub fn find_domain(&self, name: &str) -> Option<&Domain> {
        self.named(name)
    }

    /// Like [`find_domain`](Self::find_domain), but a missing domain is an error.
    pub fn domain(&self, name: &str) -> Result<&Domain> {
        self.named(name).ok_or_else(|| {
            Error::not_found(format!("there is no domain {name:?}"))
                .with_hint(hint!({strata domain list} " shows the domains"))
        })
    }

    /// The domains that hold for a column in one row or another.
    pub fn domains_of(&self, table: &Table, column: &Column) -> Vec<&Domain> {
        let names = table.constraints_on(column).flat_map(Constraint::domains);
        names.filter_map(|name| self.find_domain(name)).collect()
    }

    /// The domain that holds for a column in every row. Where some rows have another by their
    /// subtype, there is none.
    pub fn sole_domain(&self, table: &Table, column: &Column) -> Option<&Domain> {
        let own = table.constraints_on(column).find_map(|constraint| match constraint {
            Constraint::Domain { domain, .. } => self.find_domain(domain),
            _ => None,
        })?;
        self.domains_of(table, column).iter().all(|it| it.name == own.name).then_some(own)
    }

    /// The columns that use a domain, each with its table.
    pub fn domain_users(&self, name: &str) -> Vec<(&Arc<Table>, &Column)> {
        let mut users = Vec::new();
        for table in &self.tables {
            let uses = |it: &&Constraint| it.domains().iter().any(|used| same_name(used, name));
            let constraints = table.constraints.iter().filter(uses);
            users.extend(
                constraints.filter_map(|it| Some((table, table.column_by_id(it.columns()[0])?))),
            );
        }
        users.dedup_by_key(|(table, column)| (table.id, column.id));
        users
    }

    /// Takes from `source` the domains that its own tables use and that it lacks.
    pub(crate) fn take_missing_domains(&mut self, source: &Self) {
        for domain in &source.domains {
            if self.find_domain(&domain.name).is_none()
                && !self.domain_users(&domain.name).is_empty()
            {
                self.put_named(domain.clone());
            }
        }
    }

    /// Has the columns that use one domain use another, or none.
    pub(crate) fn replace_domain(&mut self, old: &str, new: Option<&str>) {
        for table in &mut self.tables {
            let mut constraints = table.constraints.clone();
            constraints.retain_mut(|constraint| match constraint {
                Constraint::Domain { domain, .. } if same_name(domain, old) => {
                    new.map(|new| *domain = new.to_owned()).is_some()
                }
                Constraint::Depends { cases, .. } => {
                    let domains = cases.iter_mut().map(|case| &mut case.domain);
                    for domain in
                        domains.filter(|it| it.as_ref().is_some_and(|it| same_name(it, old)))
                    {
                        *domain = new.map(str::to_owned);
                    }
                    true
                }
                _ => true,
            });
            if constraints != table.constraints {
                Arc::make_mut(table).constraints = constraints;
            }
        }
    }
}

impl Workspace {
    /// Saves a domain, in place of any of its name. The rows that use it are checked at the commit.
    pub fn save_domain(&mut self, domain: Domain) -> Result<()> {
        let label = domain.label();
        let domain = canonical(domain).map_err(|error| error.within(label))?;
        self.work.schema_mut().put_named(domain);
        Ok(())
    }

    /// Gives a domain another name. The columns that use it follow.
    pub fn rename_domain(&mut self, old: &str, new: &str) -> Result<()> {
        let domain = Domain { name: new.to_owned(), ..self.schema().domain(old)?.clone() };
        check_name("domain", new)?;
        if !same_name(old, new) && self.schema().find_domain(new).is_some() {
            return Err(Error::refused(format!("there is a domain {new:?} already")));
        }
        let schema = self.work.schema_mut();
        schema.remove_named::<Domain>(old);
        schema.put_named(domain);
        schema.replace_domain(old, Some(new));
        Ok(())
    }

    /// Drops a domain that no column uses. Earlier states still have it.
    pub fn drop_domain(&mut self, name: &str) -> Result<()> {
        let name = self.schema().domain(name)?.name.clone();
        if let Some((table, column)) = self.schema().domain_users(&name).first() {
            return Err(Error::refused(format!("it uses the domain {name}"))
                .in_table(&table.name)
                .in_column(&column.name)
                .with_hint(
                    hint!("take it off the column first, with " {strata table alter {drop_domain}}),
                ));
        }
        self.work.schema_mut().remove_named::<Domain>(&name);
        Ok(())
    }
}
