//! The JSONLines format. Values are taken as raw text, so that no number is ever rounded.

use std::{borrow::Cow, collections::BTreeMap, fmt, io::Read};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Flaw, flaw::Names, lines::Lines, resembles};
use crate::kinds::cohort::source::{error::SourceError, members::Members};

/// Reads a member from each line: its `field`, or else the whole value.
pub fn read(
    lines: &mut Lines<impl Read>,
    field: Option<&str>,
    members: &mut Members,
) -> Result<(), SourceError> {
    while let Some((place, line)) = lines.next()? {
        let member = member(line, field).map_err(|flaw| flaw.at(place))?;
        members.add(member.as_bytes(), place)?;
    }
    Ok(())
}

fn member<'a>(line: &'a [u8], field: Option<&str>) -> Result<Cow<'a, str>, Flaw> {
    let line = str::from_utf8(line).map_err(|_| Flaw::NotText)?.trim_start_matches('\u{feff}');
    let value = match field {
        _ if line.trim_ascii().is_empty() => return Ok("".into()),
        Some(field) => field_of(line, field)?,
        None => serde_json::from_str(line).map_err(syntax)?,
    };
    let text = value.get();
    match text.as_bytes()[0] {
        b'"' if !text.contains('\\') => Ok(text[1..text.len() - 1].into()),
        b'"' => serde_json::from_str::<String>(text).map(Cow::Owned).map_err(|_| Flaw::NotText),
        b'n' => Ok("".into()),
        b'{' => Err(Flaw::NotAnId("an object")),
        b'[' => Err(Flaw::NotAnId("an array")),
        b't' | b'f' => Err(Flaw::NotAnId("a boolean")),
        _ => Ok(text.into()),
    }
}

fn syntax(error: serde_json::Error) -> Flaw {
    if error.is_data() { Flaw::NotAnObject } else { Flaw::NotJson(error.column()) }
}

fn field_of<'a>(line: &'a str, field: &str) -> Result<&'a RawValue, Flaw> {
    let mut parser = serde_json::Deserializer::from_str(line);
    let found = parser.deserialize_map(Field(field)).map_err(syntax)?;
    parser.end().map_err(syntax)?;
    match found {
        Some(Match { repeated: false, value, .. }) => Ok(value),
        Some(_) => Err(Flaw::Ambiguous(field.into())),
        None => {
            let fields: BTreeMap<String, IgnoredAny> =
                serde_json::from_str(line).map_err(syntax)?;
            Err(Flaw::NoField { wanted: field.into(), found: Names(fields.into_keys().collect()) })
        }
    }
}

/// Finds the best match for a field's name in an object.
struct Field<'a>(&'a str);

struct Match<'a> {
    value: &'a RawValue,
    exact: bool,
    repeated: bool,
}

/// serde borrows a `Cow` only where it is a field.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Field<'_> {
    type Value = Option<Match<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut best: Self::Value = None;
        while let Some((Key(key), value)) = object.next_entry()? {
            let exact = key == self.0;
            let outranked = best.as_ref().is_some_and(|best| best.exact);
            if exact || (!outranked && resembles(&key, self.0)) {
                let repeated = best.is_some_and(|best| best.exact == exact);
                best = Some(Match { value, exact, repeated });
            }
        }
        Ok(best)
    }
}
