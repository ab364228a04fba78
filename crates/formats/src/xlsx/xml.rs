//! Going through the XML of a workbook, for what the parser of cells does not report.

use geostrata_model::Result;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::sheet::parse;

/// A step through a document. Elements are named without the prefix of their namespace.
pub(super) enum Node<'a> {
    Start(&'a str, Tag<'a>),
    End(&'a str),
    Text(&'a str),
}

#[derive(Clone, Copy)]
pub(super) struct Tag<'a>(&'a BytesStart<'a>);

impl Tag<'_> {
    /// The value of the attribute with this name, with or without its prefix.
    pub(super) fn get(self, name: &str) -> Option<String> {
        let mut attributes = self.0.attributes().flatten();
        let found = attributes
            .find(|it| it.key.into_inner() == name || it.key.local_name().into_inner() == name)?;
        unescape(&found.value).ok().map(Into::into)
    }

    pub(super) fn number(self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }
}

pub(super) fn walk(xml: &[u8], mut visit: impl FnMut(Node<'_>) -> Result<()>) -> Result<()> {
    let text = parse(|| str::from_utf8(xml))?;
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    loop {
        match parse(|| reader.read_event())? {
            Event::Start(tag) => visit(Node::Start(tag.local_name().into_inner(), Tag(&tag)))?,
            Event::End(tag) => visit(Node::End(tag.local_name().into_inner()))?,
            Event::Text(text) => visit(Node::Text(&text))?,
            Event::CData(text) => visit(Node::Text(&text))?,
            Event::GeneralRef(name) => {
                let reference = format!("&{};", &*name);
                visit(Node::Text(&parse(|| unescape(&reference))?))?;
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}
