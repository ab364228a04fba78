//! The syntax that WKT 1 and WKT 2 share: `KEYWORD[value, ..., CHILD[...], ...]`.

/// Real definitions nest about eight deep.
const MAX_DEPTH: usize = 24;

/// One keyword and what its brackets hold.
#[derive(Debug, PartialEq)]
pub(super) struct Node {
    /// In upper case.
    pub keyword: String,
    /// The texts, numbers and bare words, in order.
    pub values: Vec<String>,
    pub children: Vec<Node>,
}

impl Node {
    /// Reads a definition. Esri writes a compound system as two in a row, which become one.
    pub fn parse(mut text: &str) -> Option<Self> {
        let root = Self::read(word(&mut text), &mut text, 0)?;
        if text.trim().is_empty() {
            return Some(root);
        }
        text = text.trim_start().strip_prefix(',')?;
        let vertical = Self::read(word(&mut text), &mut text, 0)?;
        let name = format!("{} + {}", root.text(0)?, vertical.text(0)?);
        let complete = vertical.keyword == "VERTCS" && text.trim().is_empty();
        complete.then(|| Self {
            keyword: "COMPD_CS".into(),
            values: vec![name],
            children: vec![root, vertical],
        })
    }

    fn read(keyword: &str, rest: &mut &str, depth: usize) -> Option<Self> {
        if keyword.is_empty() || depth > MAX_DEPTH {
            return None;
        }
        let mut node =
            Self { keyword: keyword.to_uppercase(), values: Vec::new(), children: Vec::new() };
        *rest = rest.strip_prefix(['[', '('])?;
        loop {
            let word = word(rest);
            if word.is_empty() {
                node.values.push(quoted(rest)?);
            } else if rest.starts_with(['[', '(']) {
                node.children.push(Self::read(word, rest, depth + 1)?);
            } else {
                node.values.push(word.to_owned());
            }
            *rest = rest.trim_start();
            if let Some(after) = rest.strip_prefix([']', ')']) {
                *rest = after;
                return Some(node);
            }
            *rest = rest.strip_prefix(',')?;
        }
    }

    /// The children that have one of these keywords.
    pub fn all<'a>(&'a self, keywords: &'a [&str]) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(|child| keywords.contains(&child.keyword.as_str()))
    }

    /// The first child that has one of these keywords.
    pub fn child<'a>(&'a self, keywords: &'a [&str]) -> Option<&'a Self> {
        self.all(keywords).next()
    }

    pub fn text(&self, index: usize) -> Option<&str> {
        self.values.get(index).map(String::as_str)
    }

    pub fn number(&self, index: usize) -> Option<f64> {
        self.text(index)?.parse().ok().filter(|number: &f64| number.is_finite())
    }
}

/// Takes a keyword, number or bare word, and the space around it.
fn word<'a>(rest: &mut &'a str) -> &'a str {
    let text = rest.trim_start();
    let end = text.find(|c: char| c.is_whitespace() || "[](),\"".contains(c)).unwrap_or(text.len());
    *rest = text[end..].trim_start();
    &text[..end]
}

/// Takes a text in quotes, in which a doubled quote stands for one.
fn quoted(rest: &mut &str) -> Option<String> {
    let mut text = String::new();
    loop {
        let (piece, after) = rest.strip_prefix('"')?.split_once('"')?;
        text.push_str(piece);
        *rest = after;
        if !after.starts_with('"') {
            return Some(text);
        }
        text.push('"');
    }
}

/// A text in quotes.
pub(super) fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

/// Writes a node from its items, leaving out the empty ones.
pub(super) fn write(keyword: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().filter(|item| !item.is_empty()).collect();
    format!("{keyword}[{}]", items.join(","))
}
