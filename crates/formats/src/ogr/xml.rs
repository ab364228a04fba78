//! Looking through an XML file before GDAL reads it, and giving GDAL an edited copy.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use geostrata_model::{Error, Result};
use memmap2::Mmap;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

/// How deeply elements may be nested.
const MAX_DEPTH: usize = 256;

/// A stretch of a document, and what takes its place.
pub(super) type Edit = (Range<usize>, String);

pub(super) struct Element<'a> {
    tag: BytesStart<'a>,
    /// Where it lies, tags included. Its end is known once it has been read whole.
    pub(super) span: Range<usize>,
    /// Its own text, with references such as `&amp;` as they are written.
    text: String,
    pub(super) has_children: bool,
}

impl Element<'_> {
    /// Its name without the prefix of its namespace.
    pub(super) fn name(&self) -> &str {
        self.tag.local_name().into_inner()
    }

    pub(super) fn qualified_name(&self) -> &str {
        self.tag.name().into_inner()
    }

    pub(super) fn text(&self) -> &str {
        self.text.trim_ascii()
    }

    /// The qualified name and the value, as written, of each attribute.
    pub(super) fn attributes(&self) -> impl Iterator<Item = (&str, String)> {
        self.tag.attributes().flatten().map(|it| (it.key.into_inner(), it.value.into_owned()))
    }

    pub(super) fn attribute(&self, name: &str) -> Option<String> {
        self.attributes().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    /// The edit that gives it another attribute. The value is XML already.
    pub(super) fn with_attribute(&self, name: &str, value: &str) -> Edit {
        let at = self.span.start + 1 + self.qualified_name().len();
        (at..at, format!(" {name}=\"{}\"", value.replace('"', "&quot;")))
    }
}

pub(super) struct Document {
    path: PathBuf,
    map: Mmap,
    /// The text after the XML declaration, if the file is not UTF-8.
    decoded: Option<String>,
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("it is not well-formed XML: {cause}"))
        .with_hint("get the file again, or check it with xmllint")
}

impl Document {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let map = crate::binary::map(path)?;
        let decoded = declared_encoding(&map)
            .filter(|&(encoding, _)| encoding != encoding_rs::UTF_8 && !map.is_ascii())
            .map(|(encoding, start)| encoding.decode(&map[start..]).0.into_owned());
        Ok(Self { path: path.to_owned(), map, decoded })
    }

    pub(super) fn text(&self) -> Result<&str> {
        match &self.decoded {
            Some(text) => Ok(text),
            None => simdutf8::compat::from_utf8(&self.map)
                .map(|text| text.trim_start_matches('\u{feff}'))
                .map_err(malformed),
        }
    }

    /// Calls `visit` with the ancestors of each element and the element, once it has ended.
    pub(super) fn walk(&self, mut visit: impl FnMut(&[Element<'_>], &Element<'_>)) -> Result<()> {
        let mut reader = Reader::from_str(self.text()?);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Element<'_>> = Vec::new();
        loop {
            let start = reader.buffer_position() as usize;
            match (reader.read_event().map_err(malformed)?, open.last_mut()) {
                (Event::Start(tag), parent) => {
                    parent.into_iter().for_each(|parent| parent.has_children = true);
                    let span = start..start;
                    open.push(Element { tag, span, text: String::new(), has_children: false });
                    if open.len() > MAX_DEPTH {
                        return Err(malformed(format!("it is nested more than {MAX_DEPTH} deep")));
                    }
                }
                (Event::End(_), _) => {
                    let Some(mut element) = open.pop() else { continue };
                    element.span.end = reader.buffer_position() as usize;
                    visit(&open, &element);
                }
                (Event::Text(text), Some(parent)) if !parent.has_children => {
                    parent.text.push_str(&text);
                }
                (Event::CData(text), Some(parent)) => parent.text.push_str(&text),
                (Event::GeneralRef(name), Some(parent)) => parent.text.extend(["&", &*name, ";"]),
                (Event::Eof, None) => return Ok(()),
                (Event::Eof, Some(_)) => return Err(malformed("it ends too soon")),
                _ => {}
            }
        }
    }

    /// Puts an edited copy in place of the file, which must be a link or copy of ours. The copy
    /// keeps the file's date, by which GDAL sees whether a `.gfs` is out of date.
    pub(super) fn replace(self, mut edits: Vec<Edit>) -> Result<()> {
        if edits.is_empty() {
            return Ok(());
        }
        let (text, edited) = (self.text()?, self.path.with_extension("edited"));
        let mut write = || {
            let mut out = BufWriter::new(File::create_new(&edited)?);
            if self.decoded.is_some() {
                out.write_all(br#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
            }
            for piece in pieces(text, 0..text.len(), &mut edits) {
                out.write_all(piece.as_bytes())?;
            }
            out.into_inner()?.set_modified(self.path.metadata()?.modified()?)
        };
        write().map_err(|cause| Error::io("write", &edited, cause))?;
        drop(self.map);
        fs::rename(&edited, &self.path).map_err(|cause| Error::io("write", &edited, cause))
    }
}

/// The pieces of a stretch of text after edits that lie in it and do not overlap.
pub(super) fn pieces<'a>(text: &'a str, span: Range<usize>, edits: &'a mut [Edit]) -> Vec<&'a str> {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let (mut pieces, mut done) = (Vec::new(), span.start);
    for (span, replacement) in edits {
        pieces.extend([&text[done..span.start], replacement]);
        done = span.end;
    }
    pieces.push(&text[done..span.end]);
    pieces
}

/// The character set that the XML declaration names, and where the declaration ends.
fn declared_encoding(bytes: &[u8]) -> Option<(&'static Encoding, usize)> {
    let end = memchr::memmem::find(&bytes[..bytes.len().min(200)], b"?>")? + 2;
    let declaration = str::from_utf8(bytes[..end].strip_prefix(b"<?xml")?).ok()?;
    let label = declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)?;
    Some((Encoding::for_label(label.as_bytes())?, end))
}
