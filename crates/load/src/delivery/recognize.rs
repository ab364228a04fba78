//! Finding a package's format and facility, and the section of each part.

use std::path::Path;

use geostrata_core::{Database, Schema};
use geostrata_formats::package::Part;
use geostrata_formats::{Format, Framing};
use geostrata_model::{Error, Result, hint, same_name};

use super::read::header_fits;
use crate::format::{PackageFormat, Section};

/// The facility and the format in a name like `17.NORTH.nysdec-v3.zip`. People and browsers add to
/// such names, as in `nysdec-v3.rev1.zip` and `nysdec-v3 (1).zip`, so each pair of words after the
/// first is given, from the last on.
pub(super) fn name_parts(path: &Path) -> Vec<(&str, &str)> {
    let is_archive = matches!(Format::of(path), Ok(Format::Zip | Format::Xlsx));
    let name =
        if is_archive { path.file_stem() } else { path.file_name().filter(|_| path.is_dir()) };
    let words = Vec::from_iter(name.and_then(|name| name.to_str()).unwrap_or_default().split('.'));
    let pairs = words.windows(2).skip(1).rev().filter(|pair| !pair[0].trim().is_empty());
    pairs.map(|pair| (pair[0], pair[1].split([' ', '(', '[']).next().unwrap_or(pair[1]))).collect()
}

/// Whether a word of a package's name is the format's name, perhaps less its last words or with more.
pub(super) fn stands_for(word: &str, format: &PackageFormat) -> bool {
    let [word, name] = [word, &format.name].map(|text| text.to_lowercase().replace('_', "-") + "-");
    name.starts_with(&word) || word.starts_with(&name)
}

/// Whether a sheet has anything below its first row but comments, as an unused template has not.
pub(super) fn has_rows(sheet: &Part) -> bool {
    let Ok(rows) = sheet.raw(0, &Framing::default()) else { return true };
    let Some(Ok(batch)) = (0..rows.parts()).flat_map(|part| rows.read(part)).next() else {
        return false;
    };
    (1..batch.len()).any(|row| !batch.row(row).first().is_some_and(|cell| cell.starts_with('#')))
}

/// The section that a name is of, such as `Sample_v3` or `R17.Sample_v3`.
pub(super) fn section_named<'a>(format: &'a PackageFormat, name: &str) -> Option<&'a Section> {
    let find = |name: &str| {
        let is_it = |s: &&Section| {
            std::iter::once(&s.name).chain(&s.aliases).any(|n| same_name(n, name.trim()))
        };
        format.sections.iter().find(is_it)
    };
    find(name).or_else(|| find(name.rsplit_once('.')?.1))
}

/// The section of a part that is known to be in this format: by its name, else by its header.
pub(super) fn section_of<'a>(
    format: &'a PackageFormat,
    part: &Part,
    framing: &Framing,
) -> Option<&'a Section> {
    section_named(format, part.name()).or_else(|| {
        let name = part.name().to_lowercase();
        let ends = |s: &&Section| {
            name.strip_suffix(&s.name.to_lowercase())
                .is_some_and(|rest| rest.ends_with(['_', '-', ' ']))
        };
        format.sections.iter().filter(ends).max_by_key(|section| section.name.len()).or_else(|| {
            let mut fitting =
                format.sections.iter().filter(|section| header_fits(part, section, framing));
            fitting.next().filter(|_| fitting.next().is_none())
        })
    })
}

/// The one added format that has sections for the parts. A part that is named after a table
/// instead makes them all plain files.
pub(super) fn by_sections(
    db: &Database,
    parts: &[Part],
    schema: &Schema,
) -> Result<Option<PackageFormat>> {
    let mut formats = PackageFormat::all_added(db)?;
    formats.retain(|format| {
        let (ours, others): (Vec<_>, Vec<_>) =
            parts.iter().partition(|part| section_named(format, part.name()).is_some());
        !ours.is_empty() && others.iter().all(|part| schema.find(part.name()).is_none())
    });
    if let [first, second, ..] = &formats[..] {
        let message = format!("the package could be in format {} or {}", first.name, second.name);
        return Err(Error::invalid(message).with_hint(hint!("say which with " {format})));
    }
    Ok(formats.pop())
}
