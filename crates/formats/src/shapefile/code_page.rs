//! The character set of a dBASE file.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use geostrata_model::convert::quote;
use geostrata_model::{Error, Hint, Result, hint};
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use oem_cp::code_table_type::TableType;

use crate::Loss;
use crate::encoding::looks_like_utf8;

fn name_it() -> Hint {
    hint!(
        "name its character set, such as UTF-8 or 1252, with " {encoding} " or in a .cpg beside it"
    )
}

pub(super) enum CodePage {
    Standard(&'static Encoding),
    Dos(&'static TableType),
    /// One that is not known, of which only ASCII can be read.
    Unknown(String),
}

impl CodePage {
    /// The one that a `.cpg` names, else that of the header's language byte, else UTF-8.
    pub(super) fn of(cpg: Option<&str>, language: u8) -> Self {
        match cpg.map(str::trim).filter(|name| !name.is_empty()) {
            Some(name) => Self::named(name),
            None if language == 0 => Self::Standard(UTF_8),
            None => match number_of(language) {
                Some(number) => Self::named(&number.to_string()),
                None => Self::Unknown(format!("language {language}")),
            },
        }
    }

    pub(super) fn named(name: &str) -> Self {
        let squeezed = name.to_lowercase().replace([' ', '-', '_'], "");
        let prefixes = ["ansi", "oem", "cp", "windows", "ibm", "iso"];
        let number = prefixes.iter().find_map(|prefix| squeezed.strip_prefix(prefix));
        let bare = number.unwrap_or(&squeezed);
        let number = bare.parse::<u16>().ok();
        let label = match bare {
            part if part.starts_with("8859") => format!("iso{part}"),
            "koi8r" | "koi8u" => bare.replace("koi8", "koi8-"),
            "eucjp" | "euckr" => bare.replace("euc", "euc-"),
            "shiftjis" => "shift_jis".into(),
            _ => squeezed.clone(),
        };
        let labelled = |label: &str| Encoding::for_label(label.as_bytes());
        let standard =
            number.and_then(codepage::to_encoding).or(labelled(name)).or(labelled(&label));
        let dos = number.and_then(|number| DECODING_TABLE_CP_MAP.get(&number));
        match (standard.filter(|it| it.is_ascii_compatible()), dos) {
            (Some(encoding), _) => Self::Standard(encoding),
            (None, Some(table)) => Self::Dos(table),
            (None, None) => Self::Unknown(quote(name)),
        }
    }

    /// Fails if the text is UTF-8, and the file names another character set. Many programs write
    /// UTF-8 and leave the header's language byte, or an old `.cpg`, as it was.
    pub(super) fn require_credible(&self, records: &[u8]) -> Result<()> {
        let is_utf8 = matches!(self, Self::Standard(encoding) if *encoding == UTF_8);
        if !is_utf8 && looks_like_utf8(records) {
            let message = "the text of the .dbf looks like UTF-8, but its header or .cpg names another character set";
            return Err(Error::refused(message).with_hint(name_it()));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn decode<'a>(&self, bytes: &'a [u8], loss: Loss) -> Result<Cow<'a, str>> {
        let standard = |encoding: &'static Encoding| {
            let (text, has_errors) = encoding.decode_without_bom_handling(bytes);
            (text, has_errors, encoding.name())
        };
        let (text, has_errors, name) = match self {
            _ if bytes.is_ascii() => standard(UTF_8),
            Self::Standard(encoding) => standard(encoding),
            Self::Dos(table) => {
                let text = table.decode_string_lossy(bytes);
                let has_errors = text.contains(char::REPLACEMENT_CHARACTER);
                (text.into(), has_errors, "in its DOS code page")
            }
            Self::Unknown(name) => {
                return Err(Error::invalid(format!("the character set {name} is not known"))
                    .with_hint(name_it()));
            }
        };
        if has_errors && loss == Loss::Refuse {
            return Err(Error::invalid(format!("{} is not valid {name}", quote(&text)))
                .with_hint(name_it())
                .and_hint(hint!(
                    "or add " {accept_loss = true} " to replace such characters"
                )));
        }
        Ok(text)
    }
}

/// The code page that a language byte stands for.
fn number_of(language: u8) -> Option<u16> {
    Some(match language {
        1 | 9 | 11 | 13 | 15 | 17 | 21 | 24 | 25 | 27 => 437,
        2 | 10 | 14 | 16 | 18 | 20 | 22 | 26 | 29 | 37 | 55 => 850,
        31 | 34 | 35 | 64 | 100 | 135 => 852,
        106 | 134 => 737,
        107 | 136 => 857,
        36 => 860,
        103 => 861,
        28 | 108 => 863,
        8 | 23 | 102 => 865,
        38 | 101 => 866,
        80 | 124 => 874,
        19 | 123 => 932,
        77 | 122 => 936,
        78 | 121 => 949,
        79 | 120 => 950,
        200 => 1250,
        201 => 1251,
        3 | 87..=89 => 1252,
        203 => 1253,
        202 => 1254,
        125 => 1255,
        126 => 1256,
        204 => 1257,
        4 => 10000,
        150 => 10007,
        _ => return None,
    })
}
