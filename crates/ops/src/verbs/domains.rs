//! Domains: lists of codes with labels, and ranges, that columns share.

use geostrata_model::{Code, Domain, Error, Result, Type};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{At, Change, Previewing};
use crate::reports::Written;
use crate::values::parsed;
use crate::{Caller, Operation};

fn code(text: &str) -> Result<Code, String> {
    let (code, label) = text.split_once('=').unwrap_or((text, ""));
    Ok(Code { code: code.to_owned(), label: (!label.is_empty()).then(|| label.to_owned()) })
}

/// The values that a domain has.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DomainValues {
    /// A code, and the label that people see for it; may be repeated
    #[arg(long = "code", value_name = "CODE[=LABEL]", num_args = 1.., value_parser = code, allow_negative_numbers = true)]
    pub codes: Vec<Code>,
    /// In place of codes, inclusive bounds, of which one may be left out
    #[arg(long, value_name = "MIN..MAX", allow_hyphen_values = true)]
    pub range: Option<String>,
    /// What the domain is for
    #[arg(long, value_name = "TEXT")]
    pub description: Option<String>,
}

impl DomainValues {
    fn lay_over(self, mut domain: Domain) -> Result<Domain> {
        let mut given = std::collections::HashSet::new();
        for code in self.codes {
            if !given.insert(code.code.clone()) {
                return Err(Error::invalid(format!("the code {:?} is given twice", code.code)));
            }
            match domain.codes.iter_mut().find(|other| other.code == code.code) {
                Some(slot) => *slot = code,
                None => domain.codes.push(code),
            }
        }
        if let Some(range) = &self.range {
            let bounds = range.split_once("..").filter(|_| range != "..");
            let (min, max) =
                bounds.ok_or_else(|| Error::invalid("a range needs bounds, as in 0..30"))?;
            [domain.min, domain.max] = [min, max].map(|it| (!it.is_empty()).then(|| it.to_owned()));
        }
        let description = self.description.or(domain.description).filter(|text| !text.is_empty());
        Ok(Domain { description, ..domain })
    }
}

/// List the domains, with their values and the columns that use them
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListDomains {
    /// Only this domain
    pub name: Option<String>,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
}

/// The domains of one state.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Domains {
    /// In the order of their names.
    pub domains: Vec<Domain>,
    /// For each domain by its name, the columns that use it, as `TABLE.COLUMN`.
    pub used_by: std::collections::BTreeMap<String, Vec<String>>,
}

impl Operation for ListDomains {
    type Report = Domains;
    const NAME: &str = "listDomains";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let at = caller.find(self.at.named())?;
        let schema = at.snapshot.schema();
        let domains = match &self.name {
            Some(name) => vec![schema.domain(name)?.clone()],
            None => schema.domains.clone(),
        };
        let users = |domain: &Domain| {
            let users = schema.domain_users(&domain.name).into_iter();
            (
                domain.name.clone(),
                users.map(|(table, column)| format!("{}.{}", table.name, column.name)).collect(),
            )
        };
        Ok(Domains { used_by: domains.iter().map(users).collect(), domains })
    }
}

/// Create a list of codes, or a range, that columns can share
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct CreateDomain {
    /// The domain's name
    pub name: String,
    /// The type of its values [default: text for codes, number for a range]
    #[arg(long = "type", value_name = "TYPE", value_parser = parsed::<Type>)]
    #[serde(rename = "type")]
    pub ty: Option<Type>,
    /// Its values.
    #[command(flatten)]
    #[serde(flatten)]
    pub values: DomainValues,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
}

impl Operation for CreateDomain {
    type Report = Written;
    const NAME: &str = "createDomain";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&Previewing::default(), caller)?;
        if let Some(other) = draft.schema().find_domain(&self.name) {
            return Err(Error::refused(format!("there is a domain {:?} already", other.name)));
        }
        if self.values.codes.is_empty() && self.values.range.is_none() {
            return Err(Error::invalid("a domain needs codes or a range"));
        }
        let usual = if self.values.range.is_some() { Type::Float64 } else { Type::Text };
        draft.save_domain(
            self.values.lay_over(Domain::new(&self.name, self.ty.unwrap_or(usual)))?,
        )?;
        Written::commit(draft, &self.to.message.or(format!("Create domain {}", self.name)), caller)
    }
}

/// Change a domain; the rows that use it have to fit
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AlterDomain {
    /// The domain
    pub name: String,
    /// Give it another name; the columns that use it follow
    #[arg(long, value_name = "NAME")]
    pub rename: Option<String>,
    /// The codes to add or relabel, or its new range.
    #[command(flatten)]
    #[serde(flatten)]
    pub values: DomainValues,
    /// Drop this code; may be repeated
    #[arg(long, value_name = "CODE", allow_negative_numbers = true)]
    #[serde(default)]
    pub drop_code: Vec<String>,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

impl Operation for AlterDomain {
    type Report = Written;
    const NAME: &str = "alterDomain";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&self.preview, caller)?;
        let mut domain = draft.schema().domain(&self.name)?.clone();
        for code in &self.drop_code {
            let place = domain.codes.iter().position(|other| other.code == *code);
            let missing =
                || Error::not_found(format!("the domain {} has no code {code:?}", self.name));
            domain.codes.remove(place.ok_or_else(missing)?);
        }
        draft.save_domain(self.values.lay_over(domain)?)?;
        self.rename.iter().try_for_each(|name| draft.rename_domain(&self.name, name))?;
        Written::commit(draft, &self.to.message.or(format!("Alter domain {}", self.name)), caller)
    }
}

/// Drop a domain that no column uses; earlier states keep it
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct DropDomain {
    /// The domain
    pub name: String,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

impl Operation for DropDomain {
    type Report = Written;
    const NAME: &str = "dropDomain";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let mut draft = self.to.edit(&self.preview, caller)?;
        draft.drop_domain(&self.name)?;
        Written::commit(draft, &self.to.message.or(format!("Drop domain {}", self.name)), caller)
    }
}
