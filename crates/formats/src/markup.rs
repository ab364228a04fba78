//! Small XML documents as trees: the definitions of a File Geodatabase, and metadata.

use std::fmt;

use quick_xml::Reader;
use quick_xml::escape::{escape, unescape};
use quick_xml::events::Event;

/// How deeply elements may be nested.
const MAX_DEPTH: usize = 256;

/// An element, which has either text or children.
#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    /// What stands between its first angle brackets: its name and its attributes.
    tag: String,
    pub(crate) text: String,
    pub(crate) children: Vec<Node>,
}

impl Node {
    /// An element with text. `tag` is XML, and may have attributes.
    pub(crate) fn leaf(tag: &str, text: impl fmt::Display) -> Self {
        Self { tag: tag.to_owned(), text: text.to_string(), children: Vec::new() }
    }

    /// An element with children.
    pub(crate) fn branch(tag: &str, children: impl IntoIterator<Item = Self>) -> Self {
        Self { tag: tag.to_owned(), text: String::new(), children: children.into_iter().collect() }
    }

    /// The root of a document; none if that is not well-formed.
    pub(crate) fn parse(xml: &str) -> Option<Self> {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Self> = Vec::new();
        while open.len() <= MAX_DEPTH {
            match (reader.read_event().ok()?, open.last_mut()) {
                (Event::Start(tag), _) => open.push(Self::leaf(&tag, "")),
                (Event::End(_), _) => {
                    let mut node = open.pop()?;
                    node.text.retain(|_| node.children.is_empty());
                    match open.last_mut() {
                        Some(parent) => parent.children.push(node),
                        None => return Some(node),
                    }
                }
                (Event::Text(text), Some(node)) => node.text.push_str(&text),
                (Event::CData(text), Some(node)) => node.text.push_str(&text),
                (Event::GeneralRef(name), Some(node)) => {
                    node.text.push_str(&unescape(&format!("&{};", &*name)).ok()?);
                }
                (Event::Eof, _) => break,
                _ => {}
            }
        }
        None
    }

    fn qualified_name(&self) -> &str {
        self.tag.split_whitespace().next().unwrap_or_default()
    }

    /// Its name without the prefix of its namespace.
    pub(crate) fn name(&self) -> &str {
        self.qualified_name().rsplit(':').next().unwrap_or_default()
    }

    pub(crate) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name() == name)
    }

    pub(crate) fn child_mut(&mut self, name: &str) -> Option<&mut Self> {
        self.children.iter_mut().find(|child| child.name() == name)
    }

    /// The text of a child, unless that is missing or empty.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.child(name).map(|child| child.text.as_str()).filter(|text| !text.is_empty())
    }

    /// Whether a child says `true`.
    pub(crate) fn is(&self, name: &str) -> bool {
        self.get(name) == Some("true")
    }

    /// The children of a child.
    pub(crate) fn list(&self, name: &str) -> &[Self] {
        self.child(name).map_or(&[], |child| &child.children)
    }

    /// Puts elements after the child of a name, in place of any children that have their names.
    pub(crate) fn put_after(&mut self, name: &str, nodes: Vec<Self>) {
        self.children.retain(|child| nodes.iter().all(|node| node.name() != child.name()));
        let place = self.children.iter().position(|child| child.name() == name);
        let place = place.map_or(self.children.len(), |place| place + 1);
        self.children.splice(place..place, nodes);
    }

    /// The first element at any depth that has one of these names.
    fn find(&self, names: &[&str]) -> Option<&Self> {
        let below = || self.children.iter().find_map(|child| child.find(names));
        names.contains(&self.name()).then_some(self).or_else(below)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>{}", self.tag, escape(&self.text))?;
        self.children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{}>", self.qualified_name())
    }
}

/// The abstract in metadata of ISO 19139, FGDC, QGIS or ArcGIS.
pub(crate) fn abstract_of(metadata: &str) -> Option<String> {
    let root = Node::parse(metadata)?;
    let node = root.find(&["abstract", "idAbs"])?;
    Some(node.children.first().unwrap_or(node).text.trim().to_owned()).filter(|it| !it.is_empty())
}
