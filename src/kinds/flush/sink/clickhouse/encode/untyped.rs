//! Values in a `JSON` or `Dynamic` column, whose types the server infers. This finds those that it would
//! turn into other values.

use std::{cell::Cell, fmt};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::kinds::flush::{
    fault::Fault,
    sink::{
        clickhouse::dialect::Dialect,
        written_time::{NO_SUCH_TIME, WrittenTime},
    },
};

/// Deeper values are left to the server, since the parser stops a little further on.
const DEPTH_LIMIT: u32 = 100;
/// A `Float64` holds every integer up to this.
const EXACT_IN_FLOAT: u64 = 1 << 53;

pub fn check(json: &str, dialect: &Dialect) -> Result<(), Fault> {
    let found = Cell::new(None);
    let walk = Walk { depth: 0, infers_dates: dialect.infers_dates, found: &found };
    match walk.deserialize(&mut serde_json::Deserializer::from_str(json)) {
        Ok(_) => Ok(()),
        Err(error) => Err(found.take().unwrap_or_else(|| {
            Fault::of_value("holds a value that no type can", json).with_detail(&error.to_string())
        })),
    }
}

#[derive(Clone, Copy)]
struct Walk<'a> {
    depth: u32,
    infers_dates: bool,
    found: &'a Cell<Option<Fault>>,
}

/// What the server's choice of one type for an array's items rests on.
#[derive(Clone, Copy, Default)]
struct Numbers {
    has_fraction: bool,
    large_integer: Option<u64>,
    has_other_values: bool,
}

const OTHER: Numbers = Numbers { has_fraction: false, large_integer: None, has_other_values: true };

impl Walk<'_> {
    fn deeper(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    fn fail<E: de::Error>(self, cause: &'static str, value: &str) -> E {
        self.found.set(Some(Fault::of_value(cause, value)));
        E::custom(cause)
    }

    /// Adds a step to the path of the fault that `error` stands for.
    fn locate<E>(self, error: E, step: impl FnOnce(Fault) -> Fault) -> E {
        self.found.set(self.found.take().map(step));
        error
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = Numbers;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Numbers, D::Error> {
        match self.depth {
            DEPTH_LIMIT.. => parser.deserialize_ignored_any(IgnoredAny).map(|_| OTHER),
            _ => parser.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = Numbers;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Numbers, E> {
        Ok(Numbers::default())
    }

    fn visit_bool<E>(self, _: bool) -> Result<Numbers, E> {
        Ok(OTHER)
    }

    fn visit_u64<E>(self, size: u64) -> Result<Numbers, E> {
        let is_inexact = size > EXACT_IN_FLOAT && size as f64 as u128 != u128::from(size);
        Ok(Numbers { large_integer: is_inexact.then_some(size), ..Numbers::default() })
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Numbers, E> {
        self.visit_u64(value.unsigned_abs())
    }

    fn visit_f64<E>(self, _: f64) -> Result<Numbers, E> {
        Ok(Numbers { has_fraction: true, ..Numbers::default() })
    }

    /// The server makes 1 March of 30 February, and keeps as text what is further from a date.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Numbers, E> {
        if self.infers_dates && WrittenTime::parse(text).is_some_and(|it| it.is_past_end_of_month())
        {
            return Err(self.fail(NO_SUCH_TIME, &format!("\"{text}\"")));
        }
        Ok(OTHER)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Numbers, A::Error> {
        let mut all = Numbers::default();
        while let Some(item) =
            items.next_element_seed(self.deeper()).map_err(|it| self.locate(it, Fault::in_item))?
        {
            all.has_fraction |= item.has_fraction;
            all.has_other_values |= item.has_other_values;
            all.large_integer = all.large_integer.or(item.large_integer);
        }
        match all.large_integer.filter(|_| all.has_fraction && !all.has_other_values) {
            Some(integer) => Err(self.fail(
                "an array with fractions, and with an integer too large for a Float64 to hold exactly",
                &integer.to_string(),
            )),
            None => Ok(all),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Numbers, A::Error> {
        while let Some(key) = entries.next_key::<&serde_json::value::RawValue>()? {
            let in_field = |fault: Fault| fault.in_field(key.get().trim_matches('"'));
            entries.next_value_seed(self.deeper()).map_err(|it| self.locate(it, in_field))?;
        }
        Ok(OTHER)
    }
}
