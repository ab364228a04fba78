//! The character set of a text file, which the user names and no reader guesses.

use geostrata_model::{Error, Result, hint};
use oem_cp::code_table::DECODING_TABLE_CP_MAP;

/// A character set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// One of those that web browsers know, such as `windows-1252`.
    Web(&'static encoding_rs::Encoding),
    /// A code page of DOS, by its number.
    Dos(u16),
}

/// The encoding with a name such as `windows-1252`, `latin1` or `cp850`.
pub fn encoding_named(name: &str) -> Result<Encoding> {
    let web = encoding_rs::Encoding::for_label_no_replacement(name.as_bytes());
    let dos = || {
        let name = name.to_lowercase();
        let number = ["cp", "ibm"].iter().find_map(|prefix| name.strip_prefix(prefix))?;
        number.parse().ok().filter(|number| DECODING_TABLE_CP_MAP.get(number).is_some())
    };
    web.map(Encoding::Web).or_else(|| dos().map(Encoding::Dos)).ok_or_else(|| {
        Error::invalid(format!("{name:?} is not an encoding"))
            .with_hint("name one such as windows-1252, iso-8859-2, cp850, shift_jis or utf-16le")
    })
}

/// Whether bytes are UTF-8 and more than ASCII. Text in another encoding is hardly ever that.
pub(crate) fn looks_like_utf8(bytes: &[u8]) -> bool {
    !bytes.is_ascii() && simdutf8::basic::from_utf8(bytes).is_ok()
}

impl Encoding {
    pub(crate) const UTF_8: Self = Self::Web(encoding_rs::UTF_8);

    pub(crate) fn name(self) -> String {
        match self {
            Self::Web(encoding) => encoding.name().to_owned(),
            Self::Dos(number) => format!("CP{number}"),
        }
    }

    /// Decodes a whole file. Any bytes are valid in an encoding of one byte a character, so there
    /// a file in UTF-8 is refused: it would be garbled without an error.
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<String> {
        let is_single_byte = !matches!(self, Self::Web(encoding) if !encoding.is_single_byte());
        if is_single_byte && looks_like_utf8(bytes) {
            return Err(Error::refused(format!("the text looks like UTF-8, not {}", self.name()))
                .with_hint(hint!("read it with " {encoding = "utf-8"})));
        }
        let text = match self {
            Self::Web(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
            }
            Self::Dos(number) => DECODING_TABLE_CP_MAP
                .get(&number)
                .and_then(|table| table.decode_string_checked(bytes)),
        };
        text.ok_or_else(|| {
            Error::invalid(format!("the file is not {}, or is damaged or cut short", self.name()))
                .with_hint(
                    hint!("name its encoding with " {encoding} ", or save it again as UTF-8"),
                )
        })
    }
}
