//! Reading JSON one level at a time. Each value stays the text that the producer wrote.
//!
//! `serde_json` decides what is JSON. `skim` reads the usual rows in half the time, and leaves it the rest.

mod skim;

use std::{borrow::Cow, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::fault::{Fault, MALFORMED};

pub const BROKEN_TEXT: &str = "text with half of a surrogate pair";

/// A field's name, and its value as JSON.
pub type Field<'a> = (Cow<'a, str>, &'a str);

/// Reads an element of the list, which must be exactly one object, into `fields`.
pub fn read_row<'a>(bytes: &'a [u8], fields: &mut Vec<Field<'a>>) -> Result<&'a str, Fault> {
    let malformed = |detail: &str| Fault::new(MALFORMED).with_detail(detail);
    let row = str::from_utf8(bytes).map_err(|error| malformed(&error.to_string()))?;
    fields.clear();
    let is_plain = !has_escapes(row);
    let take = |key, value| {
        fields.push((if is_plain { unquoted(key).into() } else { text(key).ok()? }, value));
        Some(())
    };
    if skim::entries(row, take).is_some() {
        return Ok(row);
    }
    fields.clear();
    match each_entry(row, |Text(name), value| fields.push((name, value))) {
        Ok(()) => Ok(row),
        // Such an error quotes the whole of a string.
        Err(error) if error.is_data() => Err(malformed("it is another kind of JSON")),
        Err(error) => Err(malformed(&error.to_string())),
    }
}

/// The keys and the values of `json`, both as JSON. None unless it is an object.
pub fn entries(json: &str) -> Option<Vec<(&str, &str)>> {
    let mut entries = Vec::new();
    let take = |key, value| {
        entries.push((key, value));
        Some(())
    };
    if skim::entries(json, take).is_none() {
        entries.clear();
        each_entry(json, |key: &RawValue, value| entries.push((key.get(), value))).ok()?;
    }
    Some(entries)
}

/// The items of `json`. None unless it is an array.
pub fn items(json: &str) -> Option<Vec<&str>> {
    skim::items(json).or_else(|| {
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        Some(items.into_iter().map(RawValue::get).collect())
    })
}

/// Whether any string in `json` has an escape. Most rows have none, which spares a search of each value.
#[inline]
pub fn has_escapes(json: &str) -> bool {
    memchr::memchr(b'\\', json.as_bytes()).is_some()
}

/// The text of a string, and of any other value its JSON.
pub fn text(json: &str) -> Result<Cow<'_, str>, Fault> {
    if !json.starts_with('"') || !has_escapes(json) {
        return Ok(unquoted(json).into());
    }
    serde_json::from_str(json).map(Cow::Owned).map_err(|_| Fault::of_value(BROKEN_TEXT, json))
}

/// The same, for `json` that has no escape.
#[inline]
pub fn unquoted(json: &str) -> &str {
    if json.as_bytes().first() == Some(&b'"') { &json[1..json.len() - 1] } else { json }
}

/// `text` as a JSON string.
pub fn string(text: &str) -> String {
    serde_json::to_string(text).expect("any text is a JSON string")
}

/// Values of one row that the sink's own parser must get in another spelling.
#[derive(Default)]
pub struct Respellings(Vec<Respelling>);

struct Respelling {
    /// Where the value is in memory, which tells where it is in any text that holds it.
    address: usize,
    length: usize,
    json: String,
}

impl Respellings {
    /// Notes that `value`, which is a slice of the row, is to be sent as `json`.
    pub fn add(&mut self, value: &str, json: String) {
        self.0.push(Respelling { address: value.as_ptr().addr(), length: value.len(), json });
    }

    /// Takes over those of `other`.
    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Appends `json`, which holds all the values, to `out` with each one respelled.
    pub fn apply(mut self, json: &str, out: &mut String) {
        self.0.sort_by_key(|it| it.address);
        let mut copied = 0;
        for respelling in self.0 {
            let start = respelling.address - json.as_ptr().addr();
            out.push_str(&json[copied..start]);
            out.push_str(&respelling.json);
            copied = start + respelling.length;
        }
        out.push_str(&json[copied..]);
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn each_entry<'a, K: Deserialize<'a>>(
    json: &'a str,
    take: impl FnMut(K, &'a str),
) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Entries { take, key: PhantomData }).and_then(|()| parser.end())
}

struct Entries<K, F> {
    take: F,
    key: PhantomData<K>,
}

impl<'a, K: Deserialize<'a>, F: FnMut(K, &'a str)> Visitor<'a> for Entries<K, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<K, &RawValue>()? {
            (self.take)(key, value.get());
        }
        Ok(())
    }
}
