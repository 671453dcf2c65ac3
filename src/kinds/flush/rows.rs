//! One pass over a batch: each element must be exactly one JSON object. Its bytes are not changed.

use std::{borrow::Cow, collections::HashMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{buffer::ROW_LIMIT, sink::Failure};

/// One script makes dead letters of a batch's malformed rows, so a batch with more is split.
const MALFORMED_LIMIT: usize = 200;

/// An element of the list. None stands for one that is past the size limit.
pub type Row = Option<Vec<u8>>;

/// A field's name, and its value as JSON.
pub type Field<'a> = (Cow<'a, str>, &'a str);

/// What a pass over a batch found.
#[derive(Default)]
pub struct Screened {
    /// How many rows are objects.
    pub objects: u64,
    /// The index and the fault of each other row.
    pub malformed: Vec<(usize, String)>,
    /// For each value of the counted field, as JSON, how many objects have it.
    pub counts: HashMap<String, u64>,
    /// Why the batch must not be sent.
    pub objection: Option<Failure>,
}

impl Screened {
    /// The index in the batch of the object that is `number` among the objects, from 0.
    pub fn index_of(&self, number: usize) -> usize {
        self.malformed.iter().fold(number, |index, (bad, _)| index + usize::from(*bad <= index))
    }
}

/// Gives each object and its fields to `encode`, until that objects.
pub fn screen(
    rows: &[Row],
    count_by: Option<&str>,
    mut encode: impl FnMut(&str, &[Field]) -> Result<(), Failure>,
) -> Screened {
    let (mut found, mut fields) = (Screened::default(), Vec::new());
    let mut counts = HashMap::<&str, u64>::new();
    for (index, row) in rows.iter().enumerate() {
        let objection = match parse(row, &mut fields) {
            Ok(text) => {
                found.objects += 1;
                let counted =
                    count_by.and_then(|name| fields.iter().rfind(|field| field.0 == name));
                *counts.entry(counted.map_or("null", |field| field.1)).or_default() += 1;
                found.objection.is_none().then(|| encode(text, &fields).err()).flatten()
            }
            Err(error) if found.malformed.len() < MALFORMED_LIMIT => {
                found.malformed.push((index, error));
                None
            }
            Err(error) => Some(Failure::rejected(&error)),
        };
        found.objection = found.objection.or(objection.map(|failure| failure.blaming(index)));
    }
    found.counts = counts.into_iter().map(|(value, count)| (value.to_owned(), count)).collect();
    found
}

fn parse<'a>(row: &'a Row, fields: &mut Vec<Field<'a>>) -> Result<&'a str, String> {
    let bytes = row.as_ref().ok_or_else(|| format!("it is over {} MiB", ROW_LIMIT >> 20))?;
    let text = str::from_utf8(bytes).map_err(|error| format!("it is not UTF-8: {error}"))?;
    fields.clear();
    let mut json = serde_json::Deserializer::from_str(text);
    match json.deserialize_map(Fields(fields)).and_then(|()| json.end()) {
        Ok(()) => Ok(text),
        // Such an error quotes the whole of a string.
        Err(error) if error.is_data() => Err("it is JSON, but not an object".into()),
        Err(error) => Err(format!("it is not one JSON object: {error}")),
    }
}

struct Fields<'a, 'v>(&'v mut Vec<Field<'a>>);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for Fields<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((Name(name), value)) = map.next_entry::<Name, &RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(())
    }
}
