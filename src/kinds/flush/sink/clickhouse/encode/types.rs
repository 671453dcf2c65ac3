//! A column's type, and the streams of bytes that its values go to.
//!
//! In the Native format a column is its streams one after another: which values are NULL and then the
//! values, where each array ends and then all the items, each part of a tuple in turn.

use super::{scalar::Scalar, streams::StreamId};
use crate::kinds::flush::sink::clickhouse::{dialect::Dialect, sql};

pub enum Type {
    Scalar {
        scalar: Scalar,
        name: String,
        default: Vec<u8>,
        values: StreamId,
    },
    Nullable {
        nulls: StreamId,
        inner: Box<Type>,
    },
    Array {
        ends: StreamId,
        item: Box<Type>,
    },
    Map {
        ends: StreamId,
        key: Box<Type>,
        value: Box<Type>,
    },
    Tuple(Vec<Part>),
    /// It is sent as text, which the server parses. Some of its paths may have a declared type.
    Json {
        texts: StreamId,
        paths: Vec<Part>,
    },
    /// The types from here on are only checked. A batch that has any is sent as JSON.
    Variant(Vec<Type>),
    Dynamic,
    /// It is written as the inner type is, and stored in another way.
    Like(Box<Type>),
    Unknown,
}

pub struct Part {
    /// Empty in a tuple whose parts have none.
    pub name: String,
    pub type_: Type,
}

/// Reads types as the server prints them, and numbers their streams.
pub struct Parser<'a> {
    pub dialect: &'a Dialect,
    pub streams: usize,
}

impl Parser<'_> {
    pub fn new_stream(&mut self) -> StreamId {
        self.streams += 1;
        StreamId(self.streams - 1)
    }

    pub fn parse(&mut self, text: &str) -> Type {
        self.type_(&sql::tokens(text))
    }

    fn type_(&mut self, tokens: &[&str]) -> Type {
        let arguments = sql::arguments(tokens);
        let argument = |index: usize| arguments.get(index).copied().unwrap_or_default();
        match tokens.first().copied().unwrap_or_default() {
            // The server converts from the plain type.
            "LowCardinality(" => self.type_(argument(0)),
            "SimpleAggregateFunction(" => self.type_(argument(1)),
            "Nullable(" => {
                Type::Nullable { nulls: self.new_stream(), inner: self.type_(argument(0)).into() }
            }
            "Array(" => {
                Type::Array { ends: self.new_stream(), item: self.type_(argument(0)).into() }
            }
            "Map(" => Type::Map {
                ends: self.new_stream(),
                key: self.type_(argument(0)).into(),
                value: self.type_(argument(1)).into(),
            },
            "Tuple(" if !argument(0).is_empty() => Type::Tuple(self.parts(&arguments)),
            "Nested(" => Type::Array {
                ends: self.new_stream(),
                item: Type::Tuple(self.parts(&arguments)).into(),
            },
            "Point" => self.parse("Tuple(Float64, Float64)"),
            "Ring" | "LineString" | "MultiPoint" => self.parse("Array(Point)"),
            "Polygon" | "MultiLineString" => self.parse("Array(Ring)"),
            "MultiPolygon" => self.parse("Array(Polygon)"),
            "JSON" | "JSON(" => {
                let is_path = |it: &&[&str]| !matches!(it, ["SKIP", ..] | [_, "=", ..] | []);
                let paths: Vec<_> = arguments.iter().copied().filter(is_path).collect();
                Type::Json { texts: self.new_stream(), paths: self.parts(&paths) }
            }
            "Variant(" => {
                let mut members: Vec<_> = arguments.iter().map(|it| self.type_(it)).collect();
                members.sort_by_key(Type::turn_in_variant);
                Type::Variant(members)
            }
            "Dynamic" | "Dynamic(" => Type::Dynamic,
            "QBit(" => Type::Like(self.parse(&format!("Array({})", argument(0).concat())).into()),
            _ => match Scalar::parse(tokens, self.dialect) {
                Some(scalar) => {
                    let (name, default) = (tokens.concat(), scalar.default_bytes());
                    Type::Scalar { scalar, name, default, values: self.new_stream() }
                }
                None => Type::Unknown,
            },
        }
    }

    fn parts(&mut self, arguments: &[&[&str]]) -> Vec<Part> {
        let part = |tokens: &&[&str]| match tokens {
            [name, _, ..] if !name.ends_with('(') => {
                Part { name: sql::unquote(name), type_: self.type_(&tokens[1..]) }
            }
            _ => Part { name: String::new(), type_: self.type_(tokens) },
        };
        arguments.iter().map(part).collect()
    }
}

impl Type {
    /// What a block calls it, and adds its streams in order. None if it cannot be sent in a block.
    pub fn in_block(&self, streams: &mut Vec<StreamId>) -> Option<String> {
        match self {
            Self::Scalar { name, values, .. } => {
                streams.push(*values);
                Some(name.clone())
            }
            Self::Json { texts, .. } => {
                streams.push(*texts);
                Some("String".into())
            }
            Self::Nullable { nulls, inner } => {
                streams.push(*nulls);
                Some(format!("Nullable({})", inner.in_block(streams)?))
            }
            Self::Array { ends, item } => {
                streams.push(*ends);
                Some(format!("Array({})", item.in_block(streams)?))
            }
            Self::Map { ends, key, value } => {
                streams.push(*ends);
                Some(format!("Map({}, {})", key.in_block(streams)?, value.in_block(streams)?))
            }
            Self::Tuple(parts) => {
                let part = |Part { name, type_ }: &Part| match name.as_str() {
                    "" => type_.in_block(streams),
                    name => Some(format!("{} {}", sql::identifier(name), type_.in_block(streams)?)),
                };
                let parts: Vec<_> = parts.iter().map(part).collect::<Option<_>>()?;
                Some(format!("Tuple({})", parts.join(", ")))
            }
            Self::Variant(_) | Self::Dynamic | Self::Like(_) | Self::Unknown => None,
        }
    }

    /// Whether NULL is one of its values.
    pub fn holds_null(&self) -> bool {
        matches!(self, Self::Nullable { .. } | Self::Variant(_) | Self::Dynamic)
    }

    /// The server tries a Variant's members in this order.
    fn turn_in_variant(&self) -> u8 {
        let Self::Scalar { scalar, .. } = self else { return 0 };
        match scalar {
            Scalar::Enum { .. } | Scalar::Bool | Scalar::Integer { .. } => 1,
            Scalar::Float64 | Scalar::Float32 | Scalar::BFloat16 | Scalar::Decimal { .. } => 2,
            Scalar::Uuid | Scalar::Ipv4 | Scalar::Ipv6 => 3,
            Scalar::Time(_) => 4,
            Scalar::String | Scalar::FixedString(_) => 5,
        }
    }
}
