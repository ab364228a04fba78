//! The parameters of a read.

use geostrata_core::RowId;
use geostrata_model::convert::quote;
use geostrata_model::{Error, Result};

use crate::Settings;
use crate::token::PageToken;

/// The parameters that are not filters.
pub(crate) const PARAMETERS: [&str; 7] = [
    "offset",
    "limit",
    "totalCount",
    "minChangeVersion",
    "maxChangeVersion",
    "pageToken",
    "pageSize",
];

pub(crate) struct Query<'a> {
    pub offset: u64,
    pub limit: usize,
    pub count: bool,
    /// Zero if the window has no start.
    pub min: u64,
    pub max: Option<u64>,
    pub token: Option<PageToken>,
    pub id: Option<RowId>,
    /// The other parameters.
    pub filters: Vec<(&'a str, &'a str)>,
}

pub(crate) fn whole_number(name: &str, text: &str) -> Result<u64> {
    let wrong = |_| format!("{name} has to be a whole number from 0, not {}", quote(text));
    text.parse().map_err(wrong).map_err(Error::invalid)
}

impl<'a> Query<'a> {
    pub fn parse(parameters: &'a [(String, String)], settings: Settings) -> Result<Self> {
        let (mut given, mut filters, mut id) = ([None; PARAMETERS.len()], Vec::new(), None);
        for (name, value) in parameters {
            let slot = match PARAMETERS.iter().position(|word| word.eq_ignore_ascii_case(name)) {
                Some(index) => &mut given[index],
                None if name.eq_ignore_ascii_case("id") => &mut id,
                None => {
                    filters.push((name.as_str(), value.as_str()));
                    continue;
                }
            };
            if slot.replace(value.as_str()).is_some_and(|other| other != value) {
                return Err(Error::invalid(format!("{name} is given twice")));
            }
        }
        let number = |at: usize| given[at].map(|text| whole_number(PARAMETERS[at], text));
        let [offset, limit, min, max, size] = [0, 1, 3, 4, 6].map(|at| number(at).transpose());
        let (offset, limit, min, max, size) = (offset?, limit?, min?, max?, size?);
        let (token, most) = (given[5], settings.page as u64);
        let fault = match () {
            () if limit.max(size) > Some(most) => &format!("a page has at most {most} documents"),
            () if token.is_some() && offset.is_some() => "pageToken cannot go with offset",
            () if token.is_some() && limit.is_some() && size.is_none() => {
                "pageToken goes with pageSize, not with limit"
            }
            () if token.is_none() && size.is_some() => "pageSize needs a pageToken; use limit",
            () if !settings.change_queries && min.or(max).is_some() => {
                "change queries are switched off on this server"
            }
            () => "",
        };
        if !fault.is_empty() {
            return Err(Error::invalid(fault));
        }
        let count = given[2].map_or(Ok(false), |text| text.to_ascii_lowercase().parse());
        Ok(Self {
            offset: offset.unwrap_or(0),
            limit: size.or(limit).unwrap_or(most) as usize,
            count: count.map_err(|_| Error::invalid("totalCount has to be true or false"))?,
            min: min.unwrap_or(0),
            max,
            token: token.map(PageToken::parse).transpose()?,
            id: id.map(str::parse).transpose()?,
            filters,
        })
    }
}
