//! The integers that each column can hold, at any depth. ClickHouse wraps one that is out of range.

use std::{collections::HashMap, ops::RangeInclusive};

use serde_json::value::RawValue;

use super::{catalog::Column, sql};

/// Where a type has integers of up to 64 bits.
pub enum Shape {
    Integer(RangeInclusive<i128>),
    Array(Box<Shape>),
    Map(Box<Shape>, Box<Shape>),
    /// Its parts, each with its name if it has one.
    Tuple(Vec<(String, Shape)>),
    Other,
}

/// Each column's shape.
pub struct Ranges(HashMap<String, Shape>);

impl Ranges {
    pub fn of(columns: &[Column]) -> Self {
        let shape = |column: &Column| (column.name.clone(), Shape::of(&sql::tokens(&column.type_)));
        Self(columns.iter().map(shape).collect())
    }

    /// The range that some integer in the field's JSON `value` is outside of.
    pub fn exceeded(&self, field: &str, value: &str) -> Option<&RangeInclusive<i128>> {
        // Only a number, a string of one, an array or an object can hold an integer.
        if !value
            .trim_start_matches('"')
            .starts_with(|c: char| c.is_ascii_digit() || "-+[{".contains(c))
        {
            return None;
        }
        // Newer servers match a field to a column in any letter case.
        let loosely = || self.0.iter().find(|it| it.0.eq_ignore_ascii_case(field)).map(|it| it.1);
        self.0.get(field).or_else(loosely)?.exceeded(value)
    }
}

impl Shape {
    fn of(tokens: &[&str]) -> Self {
        let arguments = sql::arguments(tokens);
        let inner = |index: usize| arguments.get(index).map_or(Self::Other, |it| Self::of(it));
        // A named part of a tuple has its name, and then its type.
        let part = |tokens: &&[&str]| match tokens {
            [name, _, ..] if !name.ends_with('(') => (sql::unquote(name), Self::of(&tokens[1..])),
            _ => (String::new(), Self::of(tokens)),
        };
        let shape = match tokens.first().copied().unwrap_or_default() {
            "Nullable(" | "LowCardinality(" => inner(0),
            "SimpleAggregateFunction(" => inner(1),
            "Array(" => Self::Array(inner(0).into()),
            "Map(" => Self::Map(inner(0).into(), inner(1).into()),
            "Tuple(" => Self::Tuple(arguments.iter().map(part).collect()),
            "Nested(" => Self::Array(Self::Tuple(arguments.iter().map(part).collect()).into()),
            name => range(name).map_or(Self::Other, Self::Integer),
        };
        // Values with no integer to check are then not parsed at all.
        if shape.has_integers() { shape } else { Self::Other }
    }

    fn has_integers(&self) -> bool {
        match self {
            Self::Integer(_) => true,
            Self::Array(item) => item.has_integers(),
            Self::Map(key, value) => key.has_integers() || value.has_integers(),
            Self::Tuple(parts) => parts.iter().any(|(_, part)| part.has_integers()),
            Self::Other => false,
        }
    }

    /// A value of another form than the type's is left for the server to refuse.
    fn exceeded(&self, json: &str) -> Option<&RangeInclusive<i128>> {
        let items = || serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default();
        let entries =
            || serde_json::from_str::<HashMap<String, &RawValue>>(json).unwrap_or_default();
        match self {
            Self::Integer(range) => {
                let number = json.trim_matches('"');
                let digits = number.strip_prefix(['-', '+']).unwrap_or(number);
                let is_integer =
                    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
                (is_integer && !number.parse().is_ok_and(|it| range.contains(&it))).then_some(range)
            }
            Self::Array(item) => items().iter().find_map(|it| item.exceeded(it.get())),
            Self::Map(key, value) => entries()
                .iter()
                .find_map(|(name, it)| key.exceeded(name).or(value.exceeded(it.get()))),
            Self::Tuple(parts) if json.starts_with('[') => {
                parts.iter().zip(items()).find_map(|((_, part), it)| part.exceeded(it.get()))
            }
            Self::Tuple(parts) => {
                let entries = entries();
                parts.iter().find_map(|(name, part)| part.exceeded(entries.get(name)?.get()))
            }
            Self::Other => None,
        }
    }
}

fn range(type_name: &str) -> Option<RangeInclusive<i128>> {
    let (sign, bits) = type_name.split_once("Int")?;
    match (sign, bits.parse::<u32>().ok().filter(|bits| *bits <= 64)?) {
        ("U", bits) => Some(0..=(1 << bits) - 1),
        ("", bits) => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
        _ => None,
    }
}
