//! Values in a `JSON` or `Dynamic` column, whose types the server infers. This finds those that it would
//! turn into other values.
//!
//! It gives all the items of an array one type if it can. In a `Dynamic` column that goes for the fields
//! of the array's objects too. In a `JSON` column an array also takes the type of an earlier row's.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::streams::StreamId;
use crate::kinds::flush::{
    fault::Fault,
    sink::written_time::{NO_SUCH_TIME, WrittenTime},
};

/// Deeper values are left to the server, since the parser stops a little further on.
const DEPTH_LIMIT: u32 = 100;

/// The paths of `JSON` columns at which a batch has had arrays with fractions.
#[derive(Default)]
pub struct FloatArrays(HashSet<(StreamId, String)>);

/// Where in a `JSON` column a value is.
pub struct Place<'a> {
    pub column: StreamId,
    /// It is empty, or ends with a dot.
    pub prefix: &'a str,
    pub float_arrays: &'a mut FloatArrays,
}

/// Checks a value of a `Dynamic` column, or one that has a `place` in a `JSON` column.
pub fn check(json: &str, infers_dates: bool, mut place: Option<Place>) -> Result<(), Fault> {
    let mut walk = Walk { infers_dates, merges_objects: place.is_none(), ..Walk::default() };
    if let Err(error) = (&mut walk).deserialize(&mut serde_json::Deserializer::from_str(json)) {
        let fault = || {
            Fault::of_value("holds a value that no type can", json).with_detail(&error.to_string())
        };
        return Err(at(&walk.path, walk.fault.unwrap_or_else(fault)));
    }
    for (path, kinds) in walk.merged.into_iter().filter(|(_, kinds)| !kinds.other) {
        let mut has_fractions = kinds.fraction;
        if let Some(Place { column, prefix, float_arrays }) = &mut place
            && (kinds.fraction || kinds.large_integer.is_some())
        {
            let key = (*column, format!("{prefix}{}", path.trim_start_matches('.')));
            has_fractions |= float_arrays.0.contains(&key);
            float_arrays.0.extend(kinds.fraction.then_some(key));
        }
        if let Some(integer) = kinds.large_integer.filter(|_| has_fractions) {
            let cause = "an integer that would be rounded, to share a type with fractions in arrays at its path";
            return Err(at(&path, Fault::of_value(cause, &integer.to_string())));
        } else if kinds.boolean && kinds.number {
            let cause =
                "true or false would become a number, to share a type with the others in its array";
            return Err(at(&path, Fault::new(cause)));
        }
    }
    Ok(())
}

fn at(path: &str, fault: Fault) -> Fault {
    if path.is_empty() { fault } else { fault.in_field(path.strip_prefix('.').unwrap_or(path)) }
}

#[derive(Default)]
struct Walk {
    infers_dates: bool,
    merges_objects: bool,
    /// Where it is, such as `.items[].price`. After an error, where that arose.
    path: String,
    depth: u32,
    arrays: u32,
    /// For each path whose values get one type, what they are.
    merged: BTreeMap<String, Kinds>,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, Default)]
struct Kinds {
    number: bool,
    fraction: bool,
    /// One that a `Float64` cannot hold.
    large_integer: Option<i128>,
    boolean: bool,
    /// Beside text, an array or an object, each value keeps its own type.
    other: bool,
}

impl Kinds {
    fn other() -> Self {
        Self { other: true, ..Self::default() }
    }

    fn integer(value: i128) -> Self {
        let large_integer = (value as f64 as i128 != value).then_some(value);
        Self { number: true, large_integer, ..Self::default() }
    }

    fn add(&mut self, more: Self) {
        self.number |= more.number;
        self.fraction |= more.fraction;
        self.large_integer = self.large_integer.or(more.large_integer);
        self.boolean |= more.boolean;
        self.other |= more.other;
    }
}

impl Walk {
    fn merge(&mut self, kinds: Kinds) {
        if kinds.number || kinds.boolean {
            self.merged.entry(self.path.clone()).or_default().add(kinds);
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Walk {
    type Value = Kinds;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Kinds, D::Error> {
        if self.depth >= DEPTH_LIMIT {
            return parser.deserialize_ignored_any(IgnoredAny).map(|_| Kinds::other());
        }
        self.depth += 1;
        let kinds = parser.deserialize_any(&mut *self);
        self.depth -= 1;
        kinds
    }
}

impl<'de> Visitor<'de> for &mut Walk {
    type Value = Kinds;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Kinds, E> {
        Ok(Kinds::default())
    }

    fn visit_bool<E>(self, _: bool) -> Result<Kinds, E> {
        Ok(Kinds { boolean: true, ..Kinds::default() })
    }

    fn visit_u64<E>(self, value: u64) -> Result<Kinds, E> {
        Ok(Kinds::integer(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Kinds, E> {
        Ok(Kinds::integer(value.into()))
    }

    fn visit_f64<E>(self, _: f64) -> Result<Kinds, E> {
        Ok(Kinds { number: true, fraction: true, ..Kinds::default() })
    }

    /// The server makes 1 March of 30 February, and keeps as text what is further from a date.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Kinds, E> {
        if self.infers_dates && WrittenTime::parse(text).is_some_and(|it| it.is_past_end_of_month())
        {
            self.fault = Some(Fault::of_value(NO_SUCH_TIME, &format!("\"{text}\"")));
            return Err(E::custom(NO_SUCH_TIME));
        }
        Ok(Kinds::other())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Kinds, A::Error> {
        let (length, mut all) = (self.path.len(), Kinds::default());
        self.path.push_str("[]");
        self.arrays += 1;
        while let Some(item) = items.next_element_seed(&mut *self)? {
            all.add(item);
        }
        self.merge(all);
        self.arrays -= 1;
        self.path.truncate(length);
        Ok(Kinds::other())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Kinds, A::Error> {
        let length = self.path.len();
        while let Some(key) = entries.next_key::<&RawValue>()? {
            self.path.extend([".", key.get().trim_matches('"')]);
            let kinds = entries.next_value_seed(&mut *self)?;
            if self.merges_objects && self.arrays > 0 {
                self.merge(kinds);
            }
            self.path.truncate(length);
        }
        Ok(Kinds::other())
    }
}
