//! One way in which a state breaks a rule, and how much of it an account may be told.

use std::fmt;

use geostrata_model::{Crs, Error, ErrorKind, Result, RowKey, RuleDefinition, geometry, hint};
use twox_hash::XxHash64;

use crate::{Snapshot, parse_key};

/// How many violations an error describes.
const DESCRIBED: usize = 10;

/// How large a violation of topology is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// Its area, its length or its number of points.
    pub amount: f64,
    /// How much of that can be put down to the tolerance and to rounding.
    pub margin: f64,
}

/// One way in which a state breaks a rule.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Violation {
    /// The rule's name. It is empty if the account may not know of the rule.
    pub rule: String,
    /// What tells it from the rule's other violations, in any state. It is empty if the account
    /// is only told that there is something.
    pub id: String,
    /// The rows that break the rule. A gap has none.
    pub rows: Vec<RowKey>,
    /// What else tells it from other violations, such as which end of a line it is at.
    pub at: String,
    /// What is wrong, in words.
    pub problem: String,
    /// Where, as WKB.
    pub place: Option<Vec<u8>>,
    /// How large the place is, if a larger one is worse.
    pub size: Option<Size>,
    /// The coordinate system of the place.
    pub crs: Option<Crs>,
    /// The reason for which it has been accepted, if it has.
    pub exception: Option<String>,
    /// The tables that the rule reads.
    pub tables: Vec<String>,
    /// Whether it follows from its own rows alone, and so tells nothing of any others.
    pub(super) is_self_contained: bool,
}

/// The id of a rule's violation, or of the exception for it. Renaming a table does not change it.
pub fn violation_id(rule: &RuleDefinition, rows: &[RowKey], at: &str) -> String {
    let mut keys = Vec::from_iter(rows.iter().map(|row| row.key.as_str()));
    if rule.tables.len() == 1 {
        keys.sort_unstable();
    }
    let text = serde_json::json!([keys, at]).to_string();
    format!("{:016x}", XxHash64::oneshot(0, text.as_bytes()))
}

/// What a violation is about, in words.
pub(super) fn subject(rows: &[RowKey], at: &str) -> String {
    let rows = Vec::from_iter(rows.iter().map(RowKey::to_string)).join(" and ");
    match (rows.is_empty(), at.is_empty()) {
        (true, _) => at.to_owned(),
        (false, true) => rows,
        (false, false) => format!("{rows} ({at})"),
    }
}

impl Violation {
    /// One that an engine has found. The store fills in what follows from the rule.
    pub fn new(rows: Vec<RowKey>, at: String, problem: String, place: Option<Vec<u8>>) -> Self {
        Self { rows, at, problem, place, ..Self::default() }
    }

    /// Says that it was there before, and has grown.
    pub fn mark_as_worse(&mut self) {
        self.problem.push_str(", worse than before");
    }

    /// Whether it is larger than an earlier or an accepted size.
    pub(super) fn exceeds(&self, limit: Option<f64>) -> bool {
        self.size.zip(limit).is_some_and(|(size, limit)| size.amount - size.margin > limit)
    }

    /// Whether the account is only told that there is something.
    pub fn is_concealed(&self) -> bool {
        self.id.is_empty()
    }

    /// A failure to check a rule, for an account with limited grants. It may quote any row.
    pub(super) fn concealed_failure(error: Error) -> Error {
        match error.kind() {
            ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Refused => {
                Error::refused("the rules cannot be checked")
                    .with_hint("someone who has every table is told why")
            }
            _ => error,
        }
    }

    /// Fails, describing the first few, if a write would add any violations.
    pub fn refuse_any(added: &[Self]) -> Result<()> {
        let error = |it: &Self| {
            let message = match it.rule.as_str() {
                "" => format!("it would break a rule: {it}"),
                rule if it.is_concealed() => format!("it would break the rule {rule}: {it}"),
                rule => format!("it would break the rule {rule}: {it} [{}]", it.id),
            };
            Error::new(ErrorKind::Constraint, message)
        };
        let more = added.len().checked_sub(DESCRIBED).filter(|more| *more > 0).map(|more| {
            Error::new(ErrorKind::Constraint, format!("it would add {more} more violations"))
        });
        Error::if_any(added.iter().take(DESCRIBED).map(error).chain(more)).map_err(|error| {
            error.with_hint(hint!(
                "nothing was written; correct the rows, or make the change in a version and "
                "accept it there with " {strata rule accept}
            ))
        })
    }
}

/// Its rows, what is wrong with them, and roughly where.
impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.rows.is_empty() {
            write!(f, "{}: ", subject(&self.rows, ""))?;
        }
        f.write_str(&self.problem)?;
        let Some(extent) = self.place.as_ref().and_then(|it| geometry::extent(it).ok()?) else {
            return Ok(());
        };
        let rounded = |a: f64, b: f64| (a.midpoint(b) * 1e6).round() / 1e6;
        write!(f, ", near {} {}", rounded(extent.x0, extent.x1), rounded(extent.y0, extent.y1))
    }
}

impl Snapshot {
    /// Some of this state's violations, with only what is in its sight. All those of a rule that
    /// involve rows out of sight become one, which [says nothing of them](Violation::is_concealed).
    pub fn disclosed(&self, all: Vec<Violation>) -> Result<Vec<Violation>> {
        if self.sights.is_empty() {
            return Ok(all);
        }
        let (mut told, mut concealed) = (Vec::new(), Vec::new());
        for violation in all {
            let mut has_tables = true;
            let mut has_all_rows = true;
            for name in &violation.tables {
                has_tables &= self.schema.find(name).is_some();
                has_all_rows &= has_tables && !self.table(name)?.is_limited();
            }
            let mut has_its_rows = has_tables && !violation.rows.is_empty();
            for RowKey { table, key } in violation.rows.iter().filter(|_| has_tables) {
                let view = self.table(table)?;
                has_its_rows &= view.get(&parse_key(view.table(), key)?)?.is_some();
            }
            // The reason for an exception is free text, which may quote anything.
            let exception = violation.exception.as_ref().map(|_| String::new());
            if has_all_rows || has_its_rows && violation.is_self_contained {
                told.push(Violation { exception, ..violation });
            } else if has_its_rows {
                // Its place, its values and its id may follow from rows that are out of sight.
                let Violation { rule, rows, tables, .. } = violation;
                let problem = "it does not meet the rule".to_owned();
                let id = violation_id(&RuleDefinition::query("", ""), &rows, "");
                told.push(Violation {
                    rule,
                    id,
                    rows,
                    problem,
                    exception,
                    tables,
                    ..Violation::default()
                });
            } else if exception.is_none() {
                let rule = if has_tables { violation.rule } else { String::new() };
                let problem = "it involves rows that are not yours".to_owned();
                let vague = Violation { rule, problem, ..Violation::default() };
                concealed.extend((!concealed.contains(&vague)).then_some(vague));
            }
        }
        told.dedup();
        told.extend(concealed);
        Ok(told)
    }
}
