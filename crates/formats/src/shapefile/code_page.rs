//! The character set of a dBASE file.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use geostrata_model::convert::quote;
use geostrata_model::{Error, Result};

use crate::Loss;

/// The upper halves of the DOS code pages that `encoding_rs` lacks.
const DOS_437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»\
    ░▒▓│┤╡╢╖╕╣║╗╝╜╛┐└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀\
    αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";
const DOS_850: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜø£Ø×ƒáíóúñÑªº¿®¬½¼¡«»\
    ░▒▓│┤ÁÂÀ©╣║╗╝¢¥┐└┴┬├─┼ãÃ╚╔╩╦╠═╬¤ðÐÊËÈıÍÎÏ┘┌█▄¦Ì▀\
    ÓßÔÒõÕµþÞÚÛÙýÝ¯´\u{ad}±‗¾¶§÷¸°¨·¹³²■\u{a0}";
const DOS_852: &str = "ÇüéâäůćçłëŐőîŹÄĆÉĹĺôöĽľŚśÖÜŤťŁ×čáíóúĄąŽžĘę¬źČş«»\
    ░▒▓│┤ÁÂĚŞ╣║╗╝Żż┐└┴┬├─┼Ăă╚╔╩╦╠═╬¤đĐĎËďŇÍÎě┘┌█▄ŢŮ▀\
    ÓßÔŃńňŠšŔÚŕŰýÝţ´\u{ad}˝˛ˇ˘§÷¸°¨˙űŘř■\u{a0}";

const HINT: &str = "put the name of its character set, such as UTF-8 or 1252, in a .cpg beside it";

pub(super) enum CodePage {
    Standard(&'static Encoding),
    Dos(Vec<char>),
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

    fn named(name: &str) -> Self {
        let squeezed = name.to_lowercase().replace([' ', '-', '_'], "");
        let prefixes = ["ansi", "oem", "cp", "windows", "ibm", "iso"];
        let number = prefixes.iter().find_map(|prefix| squeezed.strip_prefix(prefix));
        let label = match number.unwrap_or(&squeezed) {
            "437" => return Self::Dos(DOS_437.chars().collect()),
            "850" => return Self::Dos(DOS_850.chars().collect()),
            "852" => return Self::Dos(DOS_852.chars().collect()),
            "65001" => "utf-8".into(),
            "866" => "ibm866".into(),
            "932" => "shift_jis".into(),
            "936" => "gbk".into(),
            "949" => "euc-kr".into(),
            "950" => "big5".into(),
            "10000" => "macintosh".into(),
            "10007" => "x-mac-cyrillic".into(),
            number if number.starts_with("8859") => format!("iso{number}"),
            number if number.parse::<u16>().is_ok() => format!("windows-{number}"),
            _ => name.to_owned(),
        };
        let known = Encoding::for_label(label.as_bytes()).filter(|it| it.is_ascii_compatible());
        known.map_or_else(|| Self::Unknown(quote(name)), Self::Standard)
    }

    #[inline]
    pub(super) fn decode<'a>(&self, bytes: &'a [u8], loss: Loss) -> Result<Cow<'a, str>> {
        let encoding = match self {
            _ if bytes.is_ascii() => UTF_8,
            Self::Standard(encoding) => encoding,
            Self::Dos(upper) => {
                let letter = |&byte: &u8| match byte.checked_sub(128) {
                    Some(index) => upper[usize::from(index)],
                    None => char::from(byte),
                };
                return Ok(bytes.iter().map(letter).collect());
            }
            Self::Unknown(name) => {
                return Err(Error::invalid(format!("the character set {name} is not known"))
                    .with_hint(HINT));
            }
        };
        match encoding.decode_without_bom_handling(bytes) {
            (text, true) if loss == Loss::Refuse => {
                Err(Error::invalid(format!("{} is not valid {}", quote(&text), encoding.name()))
                    .with_hint(format!("{HINT}; or add --accept-loss to replace such characters")))
            }
            (text, _) => Ok(text),
        }
    }
}

/// The code page that a language byte stands for.
fn number_of(language: u8) -> Option<u16> {
    Some(match language {
        1 | 9 | 11 | 13 | 15 | 17 | 21 | 24 | 25 | 27 => 437,
        2 | 10 | 14 | 16 | 18 | 20 | 22 | 26 | 29 | 37 | 55 => 850,
        31 | 34 | 35 | 64 | 100 | 135 => 852,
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
