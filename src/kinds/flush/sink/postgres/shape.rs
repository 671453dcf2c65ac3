//! The values that Postgres would store as other values with no error, at any depth of a type.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use serde::Deserialize;

use super::simple::Simple;
use crate::{
    api::buffer_flush::UnknownFields,
    kinds::flush::{
        fault::{Fault, UNKNOWN_FIELD},
        json::{self, BROKEN_TEXT, Respellings},
        sink::written_time::{NO_SUCH_TIME, WrittenTime, clock_at},
    },
};

/// The oids of built-in types never change.
const BYTEA: u32 = 17;
const CHAR: u32 = 18;
const NAME: u32 = 19;
const JSON: u32 = 114;
const TIME: u32 = 1083;
const TIMESTAMP: u32 = 1114;
const TIMESTAMP_MULTIRANGE: u32 = 4533;
const NAME_BYTES: usize = 63;

/// What the catalog says a type is made of.
#[derive(Debug, Deserialize)]
pub struct TypeParts {
    pub domain_of: Option<u32>,
    pub domain_of_name: String,
    array_of: Option<u32>,
    range_of: Option<u32>,
    fields: Option<HashMap<String, u32>>,
}

#[derive(PartialEq)]
pub enum Shape {
    /// Postgres stores it as meant, or refuses it.
    Plain,
    /// Weir can tell some of its bad values.
    Simple(Simple),
    /// It keeps the JSON's own text.
    Json,
    /// Postgres would cut it short at so many bytes.
    Short(usize),
    /// Postgres would store the text of an array or an object.
    Bytes,
    /// Postgres would drop an offset, so Weir converts to UTC.
    Timestamp,
    /// Postgres would drop an offset, and there is nothing to convert to.
    WithoutZone,
    Array(Box<Shape>),
    Composite(HashMap<String, Shape>),
}

/// Checks the values of one row.
pub struct Checker {
    pub unknown_fields: UnknownFields,
    pub respellings: Respellings,
}

impl Shape {
    pub fn of(oid: u32, types: &HashMap<u32, TypeParts>) -> Self {
        let of = |oid: &u32| Self::of(*oid, types);
        match (oid, types.get(&oid)) {
            (BYTEA, _) => Self::Bytes,
            (CHAR, _) => Self::Short(1),
            (NAME, _) => Self::Short(NAME_BYTES),
            (JSON, _) => Self::Json,
            (TIMESTAMP, _) => Self::Timestamp,
            (TIME | TIMESTAMP_MULTIRANGE, _) => Self::WithoutZone,
            (_, Some(TypeParts { domain_of: Some(base), .. })) => of(base),
            (_, Some(TypeParts { array_of: Some(item), .. })) => match of(item) {
                Self::Plain | Self::Json => Self::Plain,
                item => Self::Array(item.into()),
            },
            (_, Some(TypeParts { range_of: Some(bound), .. })) if of(bound).drops_zones() => {
                Self::WithoutZone
            }
            (_, Some(TypeParts { fields: Some(fields), .. })) => {
                Self::Composite(fields.iter().map(|(name, oid)| (name.clone(), of(oid))).collect())
            }
            _ => Simple::of(oid).map_or(Self::Plain, Self::Simple),
        }
    }

    fn drops_zones(&self) -> bool {
        match self {
            Self::Timestamp | Self::WithoutZone => true,
            Self::Array(item) => item.drops_zones(),
            Self::Composite(fields) => fields.values().any(Self::drops_zones),
            Self::Plain | Self::Simple(_) | Self::Json | Self::Short(_) | Self::Bytes => false,
        }
    }
}

impl Checker {
    pub fn check(&mut self, shape: &Shape, json: &str) -> Result<(), Fault> {
        match (shape, json.as_bytes()[0]) {
            (Shape::Plain | Shape::Json, _) | (_, b'n') => Ok(()),
            (Shape::Simple(simple), _) => check_simple(*simple, json),
            (Shape::Timestamp, _) => {
                check_simple(Simple::Date, json).and_then(|()| self.check_zone(true, json))
            }
            (Shape::Array(item), b'[') => {
                let items = json::items(json).unwrap_or_default();
                let shape_of = |it: &str| if it.starts_with('[') { shape } else { item };
                items.iter().try_for_each(|it| self.check(shape_of(it), it)).map_err(Fault::in_item)
            }
            (Shape::Composite(fields), b'{') => {
                for (key, value) in json::entries(json).unwrap_or_default() {
                    let name = json::text(key)?;
                    let checked = match fields.get(&*name) {
                        Some(field) => self.check(field, value),
                        None => self.meet_unknown(value),
                    };
                    checked.map_err(|fault| fault.in_field(&name))?;
                }
                Ok(())
            }
            (Shape::Bytes, b'[' | b'{') => Err(Fault::of_value("not a string", json)),
            (Shape::Short(most), _) if json::text(json)?.len() > *most => {
                Err(Fault::of_value("longer than its type allows", json))
            }
            (_, b'"') if shape.drops_zones() => self.check_zone(false, json),
            _ => Ok(()),
        }
    }

    /// Deals with the value of a field that the table lacks.
    pub fn meet_unknown(&self, json: &str) -> Result<(), Fault> {
        match self.unknown_fields {
            UnknownFields::Reject => Err(Fault::of_value(UNKNOWN_FIELD, json)),
            UnknownFields::Ignore => Ok(()),
        }
    }

    fn check_zone(&mut self, is_timestamp: bool, json: &str) -> Result<(), Fault> {
        let text = json::text(json)?;
        let is_rfc_2822 = || jiff::fmt::rfc2822::parse(&text).ok().filter(|_| is_timestamp);
        let utc = match WrittenTime::parse(&text).filter(|_| is_timestamp) {
            Some(WrittenTime { offset: None | Some(0), .. }) => return Ok(()),
            Some(time @ WrittenTime { offset: Some(offset), nanos, .. }) => {
                let clock = time.clock_seconds().and_then(|seconds| clock_at(seconds - offset));
                let clock = clock.ok_or_else(|| Fault::of_value(NO_SUCH_TIME, json))?;
                format!("\"{clock}.{nanos:09}\"")
            }
            None if !has_other_zone_than_utc(&text) => return Ok(()),
            None => match is_rfc_2822() {
                Some(time) => format!("\"{}\"", time.timestamp()),
                None => {
                    return Err(Fault::of_value("has a time zone that its type would drop", json));
                }
            },
        };
        self.respellings.add(json, utc);
        Ok(())
    }
}

fn check_simple(simple: Simple, json: &str) -> Result<(), Fault> {
    simple.fault(&json::text(json)?).map_or(Ok(()), |cause| Err(Fault::of_value(cause, json)))
}

fn has_other_zone_than_utc(text: &str) -> bool {
    static AFTER_TIME: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"(?:\d:\d\d(?::\d\d)?|T\d{4,6})(?:\.\d+)?(?: ?[ap]m)?(?: \d{4})? ?";
        Regex::new(&format!(r"(?i-u){time}([+-]\d[\d:]*|[a-z][\w/+:-]*)?"))
            .expect("it is a constant")
    });
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        let months = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec";
        Regex::new(&format!(
            "(?i)^((z|zulu|ut|utc|gmt|etc/utc)?([+-][0:]+)?|ad|bc|({months})[a-z]*)$"
        ))
        .expect("it is a constant")
    });
    let mut zones = AFTER_TIME.captures_iter(text).filter_map(|found| found.get(1));
    zones.any(|zone| !HARMLESS.is_match(zone.as_str()))
}

/// Fails if `json` has an escape that Postgres cannot turn into text. It refuses a whole document for one.
pub fn check_escapes(json: &str) -> Result<(), Fault> {
    let (mut rest, mut awaits_low_half) = (json, false);
    let fault = |cause| Err(Fault::of_value(cause, json));
    while let Some((before, escape)) = rest.split_once('\\') {
        let unit =
            escape.strip_prefix('u').and_then(|it| u16::from_str_radix(it.get(..4)?, 16).ok());
        let is_low_half = matches!(unit, Some(0xdc00..=0xdfff));
        if unit == Some(0) {
            return fault("has the character U+0000, which its type cannot hold");
        } else if is_low_half != awaits_low_half || (awaits_low_half && !before.is_empty()) {
            return fault(BROKEN_TEXT);
        }
        awaits_low_half = matches!(unit, Some(0xd800..=0xdbff));
        rest = &escape[if unit.is_some() { 5 } else { 1 }..];
    }
    if awaits_low_half { fault(BROKEN_TEXT) } else { Ok(()) }
}
