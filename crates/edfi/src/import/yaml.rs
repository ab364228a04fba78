//! Reading YAML, whose aliases can make a small file a huge document.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// How many times its text a document may come to. Without aliases it is about once.
const MAX_GROWTH: usize = 10;

pub(super) fn read(text: &str) -> Result<serde_json::Value, serde_norway::Error> {
    let mut room = Room(MAX_GROWTH * (text.len() + 1));
    (&mut room).deserialize(serde_norway::Deserializer::from_str(text))?;
    serde_norway::from_str(text)
}

/// Walks a document without keeping it. Each value takes one from this, and each text its length.
struct Room(usize);

impl Room {
    fn take<E: Error>(&mut self, size: usize) -> Result<(), E> {
        let full = || {
            E::custom(format!(
                "aliases make it more than {MAX_GROWTH} times as large, which is the limit"
            ))
        };
        self.0 = self.0.checked_sub(size).ok_or_else(full)?;
        Ok(())
    }
}

impl<'a> DeserializeSeed<'a> for &mut Room {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        self.take::<D::Error>(1)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! pass_over {
    ($($visit:ident($($ty:ty)?)),*) => {
        $(fn $visit<E: Error>(self $(, _: $ty)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'a> Visitor<'a> for &mut Room {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON has")
    }

    pass_over!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.take(text.len())
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<(), S::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        while members.next_key_seed(&mut *self)?.is_some() {
            members.next_value_seed(&mut *self)?;
        }
        Ok(())
    }
}
