//! What an `.xlsx` file shows beyond the values and styles of its cells: merged cells, conditional
//! number formats, and text that is partly struck out or raised.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use calamine::Dimensions;
use geostrata_model::{Error, Result};

use super::cell::Kind;
use super::look::NumberFormat;
use super::xml::{Node, walk};
use crate::CellRange;
use crate::archive::{Archive, Entry};

pub(super) const STRUCK_OUT: &str = "the cell has text that is struck out";
const RAISED: &str = "the cell has raised digits, which would be read as part of its number";

/// The marks of one sheet.
#[derive(Default)]
pub(super) struct Marks {
    pub(super) merged: Vec<Dimensions>,
    /// The cells whose text is misleading without its formatting, and why.
    rich: HashMap<(u32, u32), &'static str>,
    /// The cells to which a conditional format may add a qualifier, and a message that says so.
    conditional: Vec<(Dimensions, String)>,
}

impl Marks {
    /// Why a cell may not mean what it holds.
    pub(super) fn doubt(&self, place: (u32, u32), kind: Kind) -> Option<&str> {
        match kind {
            Kind::Text => self.rich.get(&place).copied(),
            Kind::Number => {
                let found = self.conditional.iter().find(|it| it.0.contains(place.0, place.1));
                found.map(|(_, message)| message.as_str())
            }
            _ => None,
        }
    }
}

/// Finds out whether a part may have marks while it is unpacked. Most have none, and then their
/// XML need not be parsed a second time.
#[derive(Default)]
pub(super) struct MarkFinder {
    /// The end of what was written before, in case a word lies across two writes.
    window: Vec<u8>,
    pub(super) has_found: bool,
}

impl Write for MarkFinder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const WORDS: [&str; 4] = ["mergeCell", "cfRule", "superscript", "strike"];
        if !self.has_found {
            self.window.drain(..self.window.len().saturating_sub(16));
            self.window.extend(bytes);
            let has = |word: &&str| memchr::memmem::find(&self.window, word.as_bytes()).is_some();
            self.has_found = WORDS.iter().any(has);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The marks of each sheet that has any, by its name. Each entry comes with whether a
/// [`MarkFinder`] found something in it.
pub(super) fn read(
    archive: &mut Archive,
    entries: &[(Entry, bool)],
) -> Result<HashMap<String, Marks>> {
    let find = |name: &str| entries.iter().find(|(entry, _)| entry.path.ends_with(name));
    let is_marked = |name: &str| find(name).is_some_and(|(_, is_marked)| *is_marked);
    let mut part = |name: &str| {
        let mut xml = Vec::new();
        if let Some((entry, _)) = find(name) {
            archive.unpack(entry, &mut xml, |cause| Error::io("read", Path::new(name), cause))?;
        }
        Ok::<_, Error>(xml)
    };
    let mut marks = HashMap::new();
    if entries.iter().all(|(_, is_marked)| !is_marked) {
        return Ok(marks);
    }
    let strings = match is_marked("sharedStrings.xml") {
        true => misleading_strings(&part("sharedStrings.xml")?)?,
        false => HashMap::new(),
    };
    let formats = qualifying_formats(&part("styles.xml")?)?;
    let targets = pairs(&part("workbook.xml.rels")?, "Relationship", ["Id", "Target"])?;
    for (name, id) in pairs(&part("workbook.xml")?, "sheet", ["name", "id"])? {
        let target = targets.get(&id).map_or("", |target| target.trim_start_matches('/'));
        if !target.is_empty() && (is_marked(target) || !strings.is_empty()) {
            marks.insert(name, of_sheet(&part(target)?, &strings, &formats)?);
        }
    }
    Ok(marks)
}

/// Two attributes of each element with this name.
fn pairs(xml: &[u8], element: &str, [key, value]: [&str; 2]) -> Result<HashMap<String, String>> {
    let mut pairs = HashMap::new();
    walk(xml, |node| {
        if let Node::Start(name, tag) = node
            && name == element
        {
            pairs.extend(tag.get(key).zip(tag.get(value)));
        }
        Ok(())
    })?;
    Ok(pairs)
}

/// The number formats with a qualifier among the differential styles, by the index of the style.
fn qualifying_formats(styles: &[u8]) -> Result<HashMap<u32, String>> {
    let mut formats = HashMap::new();
    let mut index = 0;
    let mut is_inside = false;
    walk(styles, |node| {
        match node {
            Node::Start("dxf", _) => is_inside = true,
            Node::Start("numFmt", tag) if is_inside => {
                let code = tag.get("formatCode").filter(|it| NumberFormat::of(it).has_qualifier());
                formats.extend(code.map(|code| (index, code)));
            }
            Node::End("dxf") => {
                is_inside = false;
                index += 1;
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(formats)
}

/// A text that is made of runs, each with its own font.
#[derive(Default)]
struct RichText {
    /// The formatting of the present run.
    effects: HashSet<&'static str>,
    /// The formatting of the runs that have had text.
    shown: HashSet<&'static str>,
    has_letters: bool,
}

impl RichText {
    fn see(&mut self, node: &Node<'_>) {
        match *node {
            Node::Start("strike", tag)
                if !matches!(tag.get("val").as_deref(), Some("0" | "false")) =>
            {
                self.effects.insert(STRUCK_OUT);
            }
            Node::Start("vertAlign", tag) if tag.get("val").as_deref() == Some("superscript") => {
                self.effects.insert(RAISED);
            }
            Node::Text(text) if !text.trim().is_empty() => {
                self.shown.extend(&self.effects);
                self.has_letters |= text.contains(char::is_alphabetic);
            }
            Node::End("r") => self.effects.clear(),
            _ => {}
        }
    }

    /// Why it is misleading as plain text. `m3` for a cubic metre is not.
    fn doubt(self) -> Option<&'static str> {
        let raised = self.shown.get(RAISED).filter(|_| !self.has_letters);
        self.shown.get(STRUCK_OUT).or(raised).copied()
    }
}

/// The shared strings that are misleading as plain text, by their index.
fn misleading_strings(xml: &[u8]) -> Result<HashMap<usize, &'static str>> {
    let mut found = HashMap::new();
    let mut text = RichText::default();
    let mut index = 0;
    walk(xml, |node| {
        text.see(&node);
        if let Node::End("si") = node {
            found.extend(std::mem::take(&mut text).doubt().map(|doubt| (index, doubt)));
            index += 1;
        }
        Ok(())
    })?;
    Ok(found)
}

/// The cells that a reference such as `B2` or `B2:C9` stands for.
fn area(reference: &str) -> Option<Dimensions> {
    let (first, last) = reference.split_once(':').unwrap_or((reference, reference));
    let CellRange { rows, columns } = format!("{first}:{last}").parse().ok()?;
    Some(Dimensions {
        start: (*rows.start(), *columns.start()),
        end: (*rows.end(), *columns.end()),
    })
}

fn of_sheet(
    xml: &[u8],
    strings: &HashMap<usize, &'static str>,
    formats: &HashMap<u32, String>,
) -> Result<Marks> {
    let mut marks = Marks::default();
    let mut text = RichText::default();
    // The row and column of the present cell. A file need not name them.
    let mut place = (0, 0);
    let mut is_shared = false;
    let mut formatted = String::new();
    walk(xml, |node| {
        text.see(&node);
        match node {
            Node::Start("row", tag) => {
                place = (tag.number("r").map_or(place.0, |number| number.saturating_sub(1)), 0);
            }
            Node::End("row") => place.0 = place.0.saturating_add(1),
            Node::Start("c", tag) => {
                place = tag.get("r").and_then(|it| area(&it)).map_or(place, |area| area.start);
                is_shared = tag.get("t").as_deref() == Some("s");
                text = RichText::default();
            }
            Node::Text(index) if is_shared => {
                let doubt = index.parse().ok().and_then(|index| strings.get(&index));
                marks.rich.extend(doubt.map(|&doubt| (place, doubt)));
            }
            Node::End("c") => {
                marks.rich.extend(std::mem::take(&mut text).doubt().map(|doubt| (place, doubt)));
                is_shared = false;
                place.1 = place.1.saturating_add(1);
            }
            Node::Start("mergeCell", tag) => {
                marks.merged.extend(tag.get("ref").and_then(|it| area(&it)));
            }
            Node::Start("conditionalFormatting", tag) => {
                formatted = tag.get("sqref").unwrap_or_default();
            }
            Node::Start("cfRule", tag) => {
                if let Some(code) = tag.number("dxfId").and_then(|id| formats.get(&id)) {
                    let message = format!("a conditional format may show the number as {code}");
                    let areas = formatted.split(' ').filter_map(area);
                    marks.conditional.extend(areas.map(|area| (area, message.clone())));
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(marks)
}
