//! The block style of YAML, in which the Ed-Fi API standards are published.
//!
//! Anchors, tags and brackets around anything but JSON are refused, never guessed at.

use geostrata_model::{Error, Position, Result};
use serde_json::{Map, Value as Json};

const DEEPEST: usize = 64;

struct Parser<'a> {
    /// Each line's indent and the rest of it.
    lines: Vec<(usize, &'a str)>,
    at: usize,
}

pub(super) fn parse(text: &str) -> Result<Json> {
    let lines = text.lines().map(|line| {
        let rest = line.trim_start_matches(' ');
        (line.len() - rest.len(), if line == "---" { "" } else { rest.trim_end() })
    });
    let mut parser = Parser { lines: lines.collect(), at: 0 };
    let document = parser.node(0, 0)?;
    parser.peek().map_or(Ok(document), |_| Err(parser.unsupported()))
}

/// What follows the dash of an item.
fn item(line: &str) -> Option<&str> {
    line.strip_prefix('-')
        .filter(|rest| rest.is_empty() || rest.starts_with(' '))
        .map(str::trim_start)
}

/// A quoted text at the start of `line`, and what follows it.
fn quoted(line: &str) -> Option<(String, &str)> {
    if line.starts_with('"') {
        let mut texts = serde_json::Deserializer::from_str(line).into_iter();
        return Some((texts.next()?.ok()?, &line[texts.byte_offset()..]));
    }
    let (mut text, mut rest) = (String::new(), line.strip_prefix('\'')?);
    loop {
        let (part, after) = rest.split_once('\'')?;
        text.push_str(part);
        let Some(more) = after.strip_prefix('\'') else { return Some((text, after)) };
        text.push('\'');
        rest = more;
    }
}

/// The name of a member, and what follows its colon.
fn member(line: &str) -> Option<(String, &str)> {
    let (name, rest) = match line.as_bytes().first()? {
        b'"' | b'\'' => quoted(line)?,
        b'[' | b'{' | b'&' | b'*' | b'!' | b'?' | b'<' | b'\t' => return None,
        _ => {
            let end = line.find(": ").or(line.strip_suffix(':').map(str::len))?;
            (line[..end].trim_end().to_owned(), &line[end..])
        }
    };
    let rest = rest.strip_prefix(':').filter(|rest| rest.is_empty() || rest.starts_with(' '))?;
    Some((name, rest.trim_start()))
}

impl<'a> Parser<'a> {
    fn unsupported(&self) -> Error {
        Error::invalid("this is not JSON, nor plain YAML in block style")
            .at(Position::Line(self.at as u64 + 1))
            .with_hint("convert the document to JSON")
    }

    /// The next line that says something.
    fn peek(&mut self) -> Option<(usize, &'a str)> {
        let says = |(_, line): &&(usize, &str)| !line.is_empty() && !line.starts_with('#');
        self.at += self.lines[self.at..].iter().take_while(|line| !says(line)).count();
        self.lines.get(self.at).copied()
    }

    /// The value whose lines have an indent of at least `least`.
    fn node(&mut self, least: usize, depth: usize) -> Result<Json> {
        let Some((indent, first)) = self.peek().filter(|&(indent, _)| indent >= least) else {
            return Ok(Json::Null);
        };
        let next = |parser: &mut Self| parser.peek().filter(|l| l.0 == indent).map(|l| l.1);
        if depth > DEEPEST {
            Err(self.unsupported())
        } else if item(first).is_some() {
            let mut items = Vec::new();
            while let Some((line, rest)) = next(self).and_then(|line| Some((line, item(line)?))) {
                self.lines[self.at] = (indent + line.len() - rest.len(), rest);
                items.push(self.node(indent + 1, depth + 1)?);
            }
            Ok(Json::Array(items))
        } else if member(first).is_some() {
            let mut members = Map::new();
            while let Some(line) = next(self) {
                let (name, rest) = member(line).ok_or_else(|| self.unsupported())?;
                self.lines[self.at].1 = rest;
                let value = match rest.is_empty() || rest.starts_with('#') {
                    // A list may stand at the indent of its name.
                    true if next(self).and_then(item).is_some() => self.node(indent, depth + 1),
                    true => self.node(indent + 1, depth + 1),
                    false => self.scalar(indent + 1),
                };
                members.insert(name, value?);
            }
            Ok(Json::Object(members))
        } else {
            self.scalar(least)
        }
    }

    /// The value that starts on this line, and goes on while the indent is at least `least`.
    fn scalar(&mut self, least: usize) -> Result<Json> {
        let (first, wrong) = (self.lines[self.at].1, self.unsupported());
        let rest = &self.lines[self.at + 1..];
        let inside = |(indent, line): &&(usize, &str)| *indent >= least || line.is_empty();
        let rest = &rest[..rest.iter().take_while(inside).count()];
        self.at += 1 + rest.len();
        if let ["|" | "|-" | ">" | ">-"] = [first] {
            let text = block(rest, first.starts_with('>'));
            return Ok(Json::String(if first.ends_with('-') { text } else { text + "\n" }));
        }
        let lines = std::iter::once(first).chain(rest.iter().map(|(_, line)| *line));
        let is_quoted = first.starts_with(['"', '\'']);
        let lines = lines.filter(|line| is_quoted || !line.starts_with('#'));
        let text = block(&lines.map(|line| (0, line)).collect::<Vec<_>>(), true);
        let plain = text.split(" #").next().unwrap_or_default().trim_end();
        let value = match first.as_bytes().first() {
            Some(b'"' | b'\'') => quoted(&text)
                .filter(|(_, after)| after.is_empty() || after.trim_start().starts_with('#'))
                .map(|(text, _)| Json::String(text)),
            Some(b'[' | b'{') => serde_json::from_str(plain).ok(),
            Some(b'&' | b'*' | b'!' | b'|' | b'>' | b'%' | b'@' | b'\t') => None,
            _ if plain.contains(": ") => None,
            _ if plain == "~" => Some(Json::Null),
            _ => Some(serde_json::from_str(plain).unwrap_or_else(|_| plain.into())),
        };
        value.ok_or(wrong)
    }
}

/// The lines of a text. When `folded`, a single break between lines of its own indent is a space.
fn block(lines: &[(usize, &str)], folded: bool) -> String {
    let (mut text, mut breaks, mut last, mut least) = (String::new(), 0, None, None);
    for &(indent, line) in lines {
        if line.is_empty() {
            breaks += 1;
            continue;
        }
        let extra = indent.saturating_sub(*least.get_or_insert(indent));
        match last.replace(extra) {
            Some(0) if folded && extra == 0 && breaks == 0 => text.push(' '),
            Some(0) if folded && extra == 0 => {}
            Some(_) => text.push('\n'),
            None => {}
        }
        text.extend(["\n".repeat(std::mem::take(&mut breaks)), " ".repeat(extra), line.to_owned()]);
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_maps_lists_and_every_kind_of_text() {
        let text = "\
# A comment
a:
  - x: 1 # One
    'y z': \"a\\tb\"
  - - 'it''s'
    - >-
      one: line
      # goes on

      and another
b:
- {}
- plain text
  folded
c: |
  kept
    as it is
d:
/e/{id}: true
";
        let expected = json!({
            "a": [{ "x": 1, "y z": "a\tb" }, ["it's", "one: line # goes on\nand another"]],
            "b": [{}, "plain text folded"],
            "c": "kept\n  as it is\n",
            "d": null,
            "/e/{id}": true,
        });
        assert_eq!(parse(text).unwrap(), expected);
    }

    #[test]
    fn refuses_what_it_does_not_know() {
        let deep = "- ".repeat(100_000);
        for text in ["a: &x 1", "a: [b, c]", "a: 'open", "a:\n    b: 1\n  c: 2", "a: b: c", &deep] {
            assert!(parse(text).unwrap_err().place().position.is_some(), "{text}");
        }
    }
}
