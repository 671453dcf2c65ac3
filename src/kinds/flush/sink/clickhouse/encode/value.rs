//! Reading one JSON value by its type, at any depth.

use std::borrow::Cow;

use super::{
    scalar::{self, Reading, Scalar, TOO_LARGE_FOR_FLOAT, write_string},
    streams::{StreamId, Streams},
    time,
    types::{Part, Type},
    untyped::{self, FloatArrays, Place},
};
use crate::kinds::flush::{
    fault::{Fault, UNKNOWN_FIELD},
    json::{self, Respellings},
    sink::{clickhouse::dialect::Dialect, written_time::NO_SUCH_TIME},
};

pub const GIVEN_TWICE: &str = "given twice";
const NOT_AN_OBJECT: &str = "not an object";
const NOT_AN_ARRAY: &str = "not an array";
/// The faults of values that the server takes all the same, even as a member of a Variant.
const STORED_WRONGLY: [&str; 5] =
    [NO_SUCH_TIME, time::OUT_OF_RANGE, time::UNCLEAR_UNIT, TOO_LARGE_FOR_FLOAT, UNKNOWN_FIELD];

/// Reads the values of one row.
pub struct Reader<'a> {
    pub dialect: &'a Dialect,
    pub streams: &'a mut Streams,
    pub float_arrays: &'a mut FloatArrays,
    /// False if no string in the row has an escape.
    pub has_escapes: bool,
    /// Set if the row is to be sent as JSON.
    pub respellings: Option<Respellings>,
    /// Whether it has met a value that only the server can read.
    pub needs_server: bool,
}

impl Reader<'_> {
    /// Whether `json` stands for no value.
    pub fn is_null(&self, json: &str) -> bool {
        json == "null" || (self.dialect.empty_is_default && json == "\"\"")
    }

    #[inline]
    pub fn read(&mut self, type_: &Type, json: &str) -> Result<(), Fault> {
        // Most values are text.
        if let Type::Scalar { scalar: Scalar::String, values, .. } = type_
            && !self.is_null(json)
        {
            write_string(&self.text(json)?, self.streams.at(*values));
            return Ok(());
        }
        self.read_any(type_, json)
    }

    fn read_any(&mut self, type_: &Type, json: &str) -> Result<(), Fault> {
        if self.is_null(json) {
            self.streams.fill(type_, 1);
            return Ok(());
        }
        match type_ {
            Type::Scalar { scalar, values, .. } => self.read_scalar(scalar, *values, json),
            Type::Nullable { nulls, inner } => {
                self.streams.at(*nulls).push(0);
                self.read(inner, json)
            }
            Type::Array { ends, item } => {
                let items = json::items(json).ok_or_else(|| Fault::of_value(NOT_AN_ARRAY, json))?;
                self.streams.end_array(*ends, items.len());
                items.iter().try_for_each(|it| self.read(item, it)).map_err(Fault::in_item)
            }
            Type::Map { ends, key, value } => {
                let entries = self.map_entries(json)?;
                self.streams.end_array(*ends, entries.len());
                let mut read =
                    |it: &(_, _)| self.read(key, it.0).and_then(|()| self.read(value, it.1));
                entries.iter().try_for_each(&mut read).map_err(Fault::in_item)
            }
            Type::Tuple(parts) => self.read_tuple(parts, json),
            Type::Json { texts, paths } => self.read_json(*texts, paths, json),
            Type::Variant(members) => self.read_variant(members, json),
            Type::Dynamic => untyped::check(json, self.dialect.infers_dates, None),
            Type::Like(inner) => self.read(inner, json),
            Type::Unknown => Ok(()),
        }
    }

    /// Deals with the value of a field that the table lacks.
    pub fn meet_unknown(&mut self, json: &str) -> Result<(), Fault> {
        if !self.dialect.drops_unknown_fields {
            return Err(Fault::of_value(UNKNOWN_FIELD, json));
        }
        // The server would still parse it, and might refuse it.
        self.respell(json, "null".into());
        Ok(())
    }

    #[inline]
    fn text<'j>(&self, json: &'j str) -> Result<Cow<'j, str>, Fault> {
        if self.has_escapes { json::text(json) } else { Ok(json::unquoted(json).into()) }
    }

    fn respell(&mut self, json: &str, spelling: String) {
        if let Some(respellings) = &mut self.respellings {
            respellings.add(json, spelling);
        }
    }

    fn read_scalar(&mut self, scalar: &Scalar, values: StreamId, json: &str) -> Result<(), Fault> {
        let text = self.text(json)?;
        let (out, respell) = (self.streams.at(values), self.respellings.is_some());
        let written = scalar.write(&text, json.starts_with('"'), out, respell);
        match written.map_err(|cause| Fault::of_value(cause, json))? {
            Reading::Same => {}
            Reading::Respelled(spelling) => self.respell(json, spelling),
            Reading::ForServer => self.needs_server = true,
        }
        Ok(())
    }

    fn map_entries<'j>(&self, json: &'j str) -> Result<Vec<(&'j str, &'j str)>, Fault> {
        if !self.dialect.maps_are_arrays {
            return entries(json);
        }
        let pair = |item| match json::entries(item)?[..] {
            [("\"keys\"", key), ("\"values\"", value)]
            | [("\"values\"", value), ("\"keys\"", key)] => Some((key, value)),
            _ => None,
        };
        let pairs = json::items(json).and_then(|items| items.into_iter().map(pair).collect());
        pairs.ok_or_else(|| Fault::of_value("not an array of keys and values", json))
    }

    fn read_tuple(&mut self, parts: &[Part], json: &str) -> Result<(), Fault> {
        if json.starts_with('[') || parts[0].name.is_empty() {
            let items = json::items(json).filter(|items| items.len() == parts.len());
            let items =
                items.ok_or_else(|| Fault::of_value("not an array as long as its Tuple", json))?;
            let mut read = |(part, item): (&Part, _)| self.read(&part.type_, item);
            return parts.iter().zip(items).try_for_each(&mut read).map_err(Fault::in_item);
        }
        let mut is_given = vec![false; parts.len()];
        for (key, value) in entries(json)? {
            let name = json::text(key)?;
            let read = match parts.iter().position(|part| part.name == name) {
                None => self.meet_unknown(value),
                Some(index) if std::mem::replace(&mut is_given[index], true) => {
                    Err(Fault::of_value(GIVEN_TWICE, value))
                }
                Some(index) => self.read(&parts[index].type_, value),
            };
            read.map_err(|fault| fault.in_field(&name))?;
        }
        for (part, _) in parts.iter().zip(is_given).filter(|(_, is_given)| !is_given) {
            self.streams.fill(&part.type_, 1);
        }
        Ok(())
    }

    /// The server parses it in either format, so its typed paths are always respelled.
    fn read_json(&mut self, texts: StreamId, paths: &[Part], json: &str) -> Result<(), Fault> {
        if !json.starts_with('{') {
            return Err(Fault::of_value(NOT_AN_OBJECT, json));
        }
        let own = self.apart(|reader| reader.check_paths(texts, paths, "", json))?;
        match &mut self.respellings {
            Some(of_row) => of_row.append(own),
            None if own.is_empty() => write_string(json, self.streams.at(texts)),
            None => {
                let mut respelled = String::new();
                own.apply(json, &mut respelled);
                write_string(&respelled, self.streams.at(texts));
            }
        }
        Ok(())
    }

    /// Checks the value that is at `prefix`, which is empty or ends with a dot.
    fn check_paths(
        &mut self,
        column: StreamId,
        paths: &[Part],
        prefix: &str,
        json: &str,
    ) -> Result<(), Fault> {
        if !json.starts_with('{') || !paths.iter().any(|path| path.name.starts_with(prefix)) {
            let place = Place { column, prefix, float_arrays: self.float_arrays };
            return untyped::check(json, self.dialect.infers_dates, Some(place));
        }
        for (key, value) in entries(json)? {
            let name = json::text(key)?;
            let path = format!("{prefix}{name}");
            let checked = match paths.iter().find(|typed| typed.name == path) {
                Some(typed) => self.read(&typed.type_, value),
                None => self.check_paths(column, paths, &(path + "."), value),
            };
            checked.map_err(|fault| fault.in_field(&name))?;
        }
        Ok(())
    }

    /// The server takes the first member that does not refuse the value. Some members store a wrong
    /// value where they should refuse.
    fn read_variant(&mut self, members: &[Type], json: &str) -> Result<(), Fault> {
        let mut refusal = None;
        for member in members {
            match self.apart(|reader| reader.read(member, json)) {
                Ok(own) => {
                    // Quotes around a number would send it to another member.
                    let is_number = matches!(member, Type::Scalar { scalar, .. } if !matches!(scalar, Scalar::Time(_)));
                    if let Some(of_row) = self.respellings.as_mut().filter(|_| !is_number) {
                        of_row.append(own);
                    }
                    return Ok(());
                }
                Err(fault) if STORED_WRONGLY.contains(&&*fault.cause) => return Err(fault),
                Err(fault) => refusal = Some(fault),
            }
        }
        refusal.map_or(Ok(()), Err)
    }

    /// Fails if the server would wrap or clamp `json` when it converts that to `type_`.
    pub fn check_range(&mut self, type_: &Type, json: &str) -> Result<(), Fault> {
        let too_far = [scalar::OUT_OF_RANGE, time::OUT_OF_RANGE, TOO_LARGE_FOR_FLOAT];
        let fault = self.apart(|reader| reader.read(type_, json)).err();
        fault.filter(|fault| too_far.contains(&&*fault.cause)).map_or(Ok(()), Err)
    }

    /// Runs `read`, and returns what it would respell apart from the row's own.
    fn apart(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) -> Result<Respellings, Fault> {
        let of_row = self.respellings.replace(Respellings::default());
        let outcome = read(self);
        let own = std::mem::replace(&mut self.respellings, of_row).unwrap_or_default();
        outcome.map(|()| own)
    }
}

fn entries(json: &str) -> Result<Vec<(&str, &str)>, Fault> {
    json::entries(json).ok_or_else(|| Fault::of_value(NOT_AN_OBJECT, json))
}
