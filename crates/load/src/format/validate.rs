//! Reading a format, filling in what it leaves out, and refusing one that contradicts itself.

use arrow::compute::kernels::cmp;
use geostrata_model::{Error, Result, Type, Value, same_name};

use super::pattern;
use super::{PackageFormat, Section, SectionColumn, Target, Unpivot};
use crate::CommitType;
use crate::toml_file::parse_toml;

impl PackageFormat {
    /// Reads a format from its TOML.
    pub fn parse(source: &str) -> Result<Self> {
        let mut format: Self = parse_toml(source)?;
        format.source = source.to_owned();
        for section in &mut format.sections {
            complete(section, &format.date_patterns);
            inherit_nulls(section, format.nulls.as_deref().unwrap_or_default());
            section.encoding = section.encoding.take().or_else(|| format.encoding.clone());
            section.framing().map_err(|error| error.in_table(&section.name))?;
        }
        format.validate().map(|()| format)
    }

    fn validate(&self) -> Result<()> {
        let fits = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
        require(!self.name.is_empty() && self.name.chars().all(fits), || {
            "`name` must be made of letters, digits, hyphens and underscores".into()
        })?;
        require(!self.sections.is_empty(), || "a format needs a section".into())?;
        let names = self.sections.iter().flat_map(|s| std::iter::once(&s.name).chain(&s.aliases));
        distinct("section", names.chain(&self.ignore))?;
        distinct("rule", self.rules.iter().map(|rule| &rule.name))?;
        distinct("table", self.tables().map(|(_, target)| &target.name))?;
        within(
            "date_patterns",
            self.date_patterns.iter().try_for_each(|p| pattern::verify(p, Type::Date)),
        )?;
        if let Some(facility) = &self.facility {
            let texts = std::iter::once(&facility.column).chain(&facility.default);
            within("facility", texts.into_iter().try_for_each(|text| distinct("name", [text])))?;
        }
        for section in &self.sections {
            within(&format!("section {}", section.name), self.validate_section(section))?;
        }
        within("commit", self.validate_commit())
    }

    fn validate_commit(&self) -> Result<()> {
        let rules = &self.commit;
        require(rules.allowed.as_ref().is_none_or(|allowed| !allowed.is_empty()), || {
            "`allowed` must name a commit type".into()
        })?;
        let untyped = self.tables().find(|(_, target)| target.commit_type.is_none());
        let named = rules.allowed.iter().flatten().chain(&rules.default).chain(rules.names.keys());
        for &ty in named {
            if let Some((_, target)) = untyped.filter(|_| ty == CommitType::FormatSpecific) {
                let message = format!("{ty} needs a `commit_type` for table {}", target.name);
                return Err(Error::invalid(message));
            }
            require(self.allows(ty), || format!("{ty} is not among the `allowed` types"))?;
        }
        distinct("display name", rules.names.values())
    }

    fn validate_section(&self, section: &Section) -> Result<()> {
        distinct("column", section.columns.iter().map(|column| &column.name))?;
        within("key", known(section, &section.key))?;
        for column in &section.columns {
            let taken = |target: &Target| target.takes(column);
            let checked = validate_column(column).and_then(|()| {
                require(section.tables.iter().any(taken), || "no table takes it".into())
            });
            within(&format!("column {}", column.name), checked)?;
        }
        let unpivot = section.unpivot.iter().try_for_each(|it| validate_unpivot(section, it));
        within("unpivot", unpivot)?;
        for target in &section.tables {
            within(&format!("table {}", target.name), self.validate_target(section, target))?;
        }
        Ok(())
    }

    fn validate_target(&self, section: &Section, target: &Target) -> Result<()> {
        within("key", known(section, &target.key))?;
        within("columns", known(section, &target.columns))?;
        let unfit = |column: &&SectionColumn| matches!(column.ty, Type::Json | Type::Geometry);
        if let Some(column) =
            section.named(&target.key).chain(section.named(&section.key)).find(unfit)
        {
            return Err(Error::invalid(format!(
                "{} ({}) cannot be in a key",
                column.name, column.ty
            )));
        }
        for column in section.named(&target.key).chain(section.named(&section.key)) {
            require(!column.is_compound() && column.computed.is_none(), || {
                format!("{} is in a key, so it cannot be computed, censored or a word", column.name)
            })?;
        }
        distinct("check", target.checks.iter().map(|check| &check.name))?;
        require(target.commit_type != Some(CommitType::FormatSpecific), || {
            "`commit_type` cannot itself be format-specific".into()
        })?;
        let stored = section.named(&target.columns).flat_map(SectionColumn::stored_names);
        distinct("stored column", stored.chain(self.facility_column(target)))?;
        for (table, columns) in section.references(target) {
            within(
                &format!("reference to {table}"),
                self.validate_parent(section, target, table, &columns),
            )?;
        }
        Ok(())
    }

    /// A parent outside the format can only be judged once there is a database.
    fn validate_parent(
        &self,
        section: &Section,
        target: &Target,
        table: &str,
        columns: &[String],
    ) -> Result<()> {
        known(section, columns)?;
        if let Some(name) = columns.iter().find(|name| !among(&target.columns, name)) {
            return Err(Error::invalid(format!("the table does not take column {name}")));
        }
        let place = |name: &str| self.tables().position(|(_, other)| same_name(&other.name, name));
        let Some((theirs, parent)) = place(table).and_then(|index| self.tables().nth(index)) else {
            return Ok(());
        };
        require(place(table) <= place(&target.name), || "declare the parent first".into())?;
        require(self.facility.is_none() || parent.shared || !target.shared, || {
            "a shared table cannot refer to one that has a facility".into()
        })?;
        let key: Vec<_> = theirs.named(&parent.key).collect();
        require(section.named(columns).map(|c| c.ty).eq(key.iter().map(|c| c.ty)), || {
            let key: Vec<_> = key.iter().map(|c| format!("{} ({})", c.name, c.ty)).collect();
            format!("the columns must match its key: {}", key.join(", "))
        })
    }
}

impl Section {
    /// The tables that a target refers to, parents and then reference tables, with the columns.
    pub(crate) fn references<'a>(&'a self, target: &'a Target) -> Vec<(&'a str, Vec<String>)> {
        let parents = target.parents.iter().map(|p| (p.table.as_str(), p.columns.clone()));
        let lists = self
            .named(&target.columns)
            .filter_map(|column| Some((column.reference.as_deref()?, vec![column.name.clone()])));
        parents.chain(lists).collect()
    }
}

fn among(names: &[String], name: &str) -> bool {
    names.iter().any(|other| same_name(other, name))
}

fn complete(section: &mut Section, date_patterns: &[String]) {
    for column in &mut section.columns {
        if column.date_patterns.is_empty() && column.is_temporal() && column.ty != Type::Time {
            column.date_patterns = date_patterns.to_vec();
        }
    }
    if section.tables.is_empty() {
        section.tables.push(Target { name: section.name.clone(), ..Target::default() });
    }
    let listed: Vec<String> = section.tables.iter().flat_map(|t| t.columns.clone()).collect();
    for target in &mut section.tables {
        if target.key.is_empty() {
            target.key = section.key.clone();
        }
        if target.columns.is_empty() {
            let names = section.columns.iter().map(|column| column.name.clone());
            let refers = |name: &str| target.parents.iter().any(|p| among(&p.columns, name));
            target.columns = names.filter(|name| !among(&listed, name) || refers(name)).collect();
        }
        let others = target.columns.iter().filter(|name| !among(&target.key, name));
        target.columns = target.key.iter().chain(others).cloned().collect();
    }
}

/// Gives the format's words for null to the columns that list none. A key needs a value, so `NA` is
/// one there and in the columns that refer to a key. So it is among a column's valid values.
fn inherit_nulls(section: &mut Section, words: &[String]) {
    let in_keys = section.tables.iter().flat_map(|target| {
        target.key.iter().chain(target.parents.iter().flat_map(|parent| &parent.columns))
    });
    let in_keys = Vec::from_iter(in_keys.chain(&section.key).cloned());
    for column in &mut section.columns {
        let is_exempt = among(&in_keys, &column.name) || column.computed.is_some();
        if column.nulls.is_none() && !words.is_empty() && !is_exempt {
            let valid = column.values.as_deref().unwrap_or_default();
            let is_mark = |word: &str| column.censored.iter().any(|it| it.split(word).is_some());
            let words = words.iter().filter(|word| !among(valid, word) && !is_mark(word));
            column.nulls = Some(words.cloned().collect());
        }
    }
}

fn validate_unpivot(section: &Section, unpivot: &Unpivot) -> Result<()> {
    let cells =
        Vec::from_iter(std::iter::once(&unpivot.value).chain(&unpivot.followed_by).cloned());
    known(section, &cells)?;
    require(unpivot.label_names().next().is_some(), || "it needs `heading` or `headings`".into())?;
    for name in unpivot.label_names() {
        known(section, std::slice::from_ref(name))?;
        require(!among(&cells, name), || format!("{name} would get both a heading and a cell"))?;
    }
    for column in unpivot.labels(section).into_iter().chain(unpivot.cells(section)) {
        let SectionColumn { name, computed, .. } = &section.columns[column];
        require(computed.is_none(), || format!("{name} is computed"))?;
    }
    let is_in_key = |name: &String| among(&section.key, name);
    require(unpivot.label_names().any(is_in_key), || {
        "the section's key needs a column that the headings give".into()
    })?;
    unpivot.headings.iter().try_for_each(|(heading, values)| {
        require(!heading.is_empty() && section.index_of(heading).is_none(), || {
            format!("the heading {heading:?} is blank, or the name of a column")
        })?;
        within(heading, distinct("column", values.keys()))
    })
}

/// The options that say how a cell is read.
fn validate_reading(column: &SectionColumn) -> Result<()> {
    let is_number = column.ty.is_integer()
        || matches!(column.ty, Type::Float32 | Type::Float64 | Type::Decimal(..));
    let is_read = column.is_compound() || column.as_reported.is_some() || column.nulls.is_some();
    require(column.computed.is_none() || !is_read && column.length.is_none(), || {
        "a computed column is in no file, so it has no `length`, `nulls`, `censored` or `as_reported`"
            .into()
    })?;
    let is_listed = column.values.is_some() || column.reference.is_some();
    require(!column.is_compound() || is_number && !is_listed, || {
        "`censored` and `allow_words` are for numbers, without `values` or a `reference`".into()
    })?;
    require(!column.allow_words || column.as_reported.is_some(), || {
        "`allow_words` needs `as_reported`, to keep the words in".into()
    })?;
    for word in column.null_words() {
        require(!word.is_empty() && word.trim() == word, || {
            format!("the word {word:?} in `nulls` is blank, or has spaces around it")
        })?;
    }
    let Some(censored) = &column.censored else { return Ok(()) };
    distinct("mark", censored.marks.keys().map(|mark| mark.replace(' ', "")))?;
    censored.marks.values().chain(&censored.otherwise).try_for_each(|it| distinct("flag", [it]))?;
    let starts_a_number = |c: char| c.is_ascii_digit() || "+-.,".contains(c);
    match censored.marks.keys().find(|mark| mark.trim_start().starts_with(starts_a_number)) {
        Some(mark) => Err(Error::invalid(format!("the mark {mark:?} starts as a number does"))),
        None => Ok(()),
    }
}

fn validate_column(column: &SectionColumn) -> Result<()> {
    let ty = column.ty;
    column.fields()?;
    validate_reading(column)?;
    require(ty != Type::Empty, || "it needs a type that holds values".into())?;
    require(column.length.is_none_or(|length| length > 0 && ty == Type::Text), || {
        "`length` is for text, and is at least 1".into()
    })?;
    require(column.values.is_none() || column.reference.is_none(), || {
        "it has both `values` and a `reference`".into()
    })?;
    require(column.date_patterns.is_empty() || column.is_temporal(), || {
        format!("a column of type {ty} has no `date_patterns`")
    })?;
    column.date_patterns.iter().try_for_each(|text| pattern::verify(text, ty))?;
    let parse = |text: &String| Value::array(&[text.as_str().into()], ty);
    if let Some(values) = &column.values {
        require(!values.is_empty(), || "`values` is empty".into())?;
        distinct("valid value", values)?;
        for value in values {
            within("values", parse(value))?;
            require(column.length.is_none_or(|most| value.chars().count() <= most), || {
                format!("the valid value {value:?} is longer than its `length`")
            })?;
        }
    }
    let min = within("min", column.min.as_ref().map(parse).transpose())?;
    let max = within("max", column.max.as_ref().map(parse).transpose())?;
    require(min.is_none() && max.is_none() || !matches!(ty, Type::Json | Type::Geometry), || {
        format!("a column of type {ty} has no range")
    })?;
    match min.zip(max) {
        Some((min, max)) => {
            require(cmp::gt(&min, &max)?.true_count() == 0, || "`min` is above `max`".into())
        }
        None => Ok(()),
    }
}

fn known(section: &Section, names: &[String]) -> Result<()> {
    require(!names.is_empty(), || "it names no column".into())?;
    match names.iter().find(|name| section.index_of(name).is_none()) {
        Some(name) => Err(Error::invalid(format!("the section has no column {name:?}"))),
        None => distinct("column", names),
    }
}

fn distinct(what: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    names.into_iter().try_for_each(|name| {
        let name = name.as_ref();
        require(!name.trim().is_empty(), || format!("a {what} is blank"))?;
        require(seen.insert(name.to_lowercase()), || format!("{what} {name:?} is there twice"))
    })
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(otherwise())) }
}

/// Says where in the declaration an error lies.
fn within<T>(place: &str, result: Result<T>) -> Result<T> {
    result.map_err(|error| Error::invalid(format!("{place}: {}", error.message())))
}
