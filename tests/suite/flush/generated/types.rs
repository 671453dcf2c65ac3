//! Random ClickHouse types, and good and bad values for them.

use std::fmt;

use fastrand::Rng;
use jiff::{Timestamp, tz::TimeZone};
use num_bigint::BigInt;

pub enum Type {
    Integer {
        is_signed: bool,
        bits: u32,
    },
    Decimal {
        precision: u32,
        scale: u32,
    },
    Instant {
        precision: Option<u32>,
        zone: Option<&'static str>,
    },
    /// Its name, JSON that the engine reads faithfully, and JSON that must be refused.
    Listed(&'static Listed),
    Nullable(Box<Type>),
    LowCardinality(Box<Type>),
    Array(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Tuple {
        parts: Vec<Type>,
        is_named: bool,
    },
}

pub struct Listed {
    name: &'static str,
    is_key: bool,
    good: &'static [&'static str],
    bad: &'static [&'static str],
}

/// One value, in two spellings.
pub struct Spellings {
    pub given: String,
    pub plain: String,
}

#[rustfmt::skip]
const LISTED: &[Listed] = &[
    Listed { name: "String", is_key: true, bad: &[r#""\ud800""#],
        good: &[r#""""#, r#""é\u00e9\ud83d\ude00\n\"\\\/\u0000""#, "1.50", "true", r#"{"a" : [1, "b"]}"#, r#""null""#] },
    Listed { name: "FixedString(3)", is_key: true, good: &[r#""""#, r#""é""#, r#""a\tc""#], bad: &[r#""éé""#] },
    Listed { name: "Float64", is_key: false, bad: &["1e309", r#""one""#],
        good: &["0.1", "-0", "1.7976931348623157e308", "5e-324", "9007199254740993", r#""-inf""#, r#""2.5""#, "true"] },
    Listed { name: "Float32", is_key: false, good: &["0.1", "3.4e38", "16777217", r#""nan""#], bad: &["-1e39"] },
    Listed { name: "BFloat16", is_key: false, good: &["1.999", "-3"], bad: &["1e39"] },
    Listed { name: "Bool", is_key: false, good: &["true", "false", "0", "1"], bad: &["2", r#""maybe""#] },
    Listed { name: "UUID", is_key: true, bad: &[r#""61f0c404""#],
        good: &[r#""61f0c404-5cb3-11e7-907b-a6006ad3dba0""#, r#""F1F0C4045CB311E7907BA6006AD3DBFF""#] },
    Listed { name: "IPv4", is_key: true, good: &[r#""192.0.2.255""#, r#""010.0.0.1""#], bad: &[r#""192.0.2.256""#] },
    Listed { name: "IPv6", is_key: true, good: &[r#""2001:db8::1""#, r#""192.0.2.1""#], bad: &[r#""::g""#] },
    Listed { name: r"Enum8('b' = -3, 'it\'s' = 2, '2' = 127)", is_key: true, bad: &["258", r#""c""#],
        good: &[r#""b""#, r#""it's""#, r#""2""#, "2", r#""-3""#] },
    Listed { name: "Enum16('a' = 1000, 'z' = 7)", is_key: true, good: &[r#""a""#, "7"], bad: &["66536"] },
    Listed { name: "Date", is_key: true, bad: &[r#""2149-06-07""#, r#""2023-02-29""#, "70000"],
        good: &[r#""1970-01-01""#, r#""2149-06-06""#, r#""2024/2/29""#, r#""20240307""#, "19000"] },
    Listed { name: "Date32", is_key: true, good: &[r#""1900-01-01""#, r#""2299-12-31""#, "-1"], bad: &[r#""2026-13-45""#] },
    Listed { name: "Time", is_key: false, good: &[r#""999:59:59""#, r#""-1:00:00""#, "5"], bad: &["99999999"] },
    Listed { name: "Time64(3)", is_key: false, good: &[r#""12:00:00.5""#, "5"], bad: &[r#""12:00""#] },
    Listed { name: "Point", is_key: false, good: &["[1.5,-2]"], bad: &["[1]"] },
    Listed { name: "Polygon", is_key: false, good: &["[]", "[[[1,2],[3,4]],[]]"], bad: &["[[1,2]]"] },
    Listed { name: "JSON(k UInt8)", is_key: false, bad: &["[]", r#"{"k":256}"#],
        good: &["{}", r#"{"k":"7","a":{"b":[1,"x",null]},"day":"2024-02-29","f":1.5}"#] },
];

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

fn quoted(json: &str) -> String {
    if json.starts_with('"') { json.into() } else { serde_json::to_string(json).unwrap() }
}

fn same(json: impl ToString) -> Spellings {
    Spellings { given: json.to_string(), plain: json.to_string() }
}

fn joined(open: &str, items: impl Iterator<Item = Spellings>, close: &str) -> Spellings {
    let (given, plain): (Vec<_>, Vec<_>) = items.map(|it| (it.given, it.plain)).unzip();
    Spellings {
        given: format!("{open} {} {close}", given.join(" ,\n")),
        plain: format!("{open}{}{close}", plain.join(",")),
    }
}

impl Type {
    pub fn random(random: &mut Rng, depth: u32) -> Self {
        let inner = |random: &mut Rng| Box::new(Self::random(random, depth - 1));
        match random.u8(..if depth == 0 { 6 } else { 10 }) {
            ..4 => Self::scalar(random),
            4 => Self::Nullable(Self::scalar_that(random, Self::may_be_null).into()),
            5 => {
                let text = Self::Listed(&LISTED[0]);
                Self::LowCardinality(
                    if random.bool() { Self::Nullable(text.into()) } else { text }.into(),
                )
            }
            6 | 7 => Self::Array(inner(random)),
            8 => Self::Map(Self::scalar_that(random, Self::is_key).into(), inner(random)),
            _ => {
                let parts = (0..random.u8(1..4)).map(|_| *inner(random)).collect();
                Self::Tuple { parts, is_named: random.bool() }
            }
        }
    }

    fn scalar(random: &mut Rng) -> Self {
        match random.u8(..8) {
            ..2 => Self::Integer { is_signed: random.bool(), bits: 8 << random.u32(..6) },
            2 => {
                let precision = pick(random, &[1, 9, 10, 18, 19, 38, 39, 76]);
                Self::Decimal { precision, scale: random.u32(..=precision) }
            }
            3 | 4 => Self::Instant {
                precision: pick(random, &[None, Some(0), Some(3), Some(6), Some(9)]),
                zone: pick(
                    random,
                    &[None, Some("UTC"), Some("America/New_York"), Some("Asia/Kolkata")],
                ),
            },
            _ => Self::Listed(&LISTED[random.usize(..LISTED.len())]),
        }
    }

    fn scalar_that(random: &mut Rng, fits: fn(&Self) -> bool) -> Self {
        std::iter::repeat_with(|| Self::scalar(random)).find(fits).unwrap()
    }

    fn may_be_null(&self) -> bool {
        !matches!(self, Self::Listed(Listed { name: "Point" | "Polygon", .. }))
    }

    fn is_key(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Listed(Listed { is_key: true, .. }))
    }

    /// A default that depends on the row. A block cannot leave every type's to the server.
    pub fn default_clause(&self, of_any_type: bool) -> Option<&'static str> {
        match self {
            Self::Integer { .. } | Self::Instant { .. } => Some(" DEFAULT n % 100"),
            Self::Listed(Listed { name: "String", .. }) => Some(" DEFAULT toString(n)"),
            Self::Nullable(inner) if of_any_type => inner.default_clause(true),
            Self::Array(item) if of_any_type && !matches!(**item, Self::Array(_)) => {
                item.default_clause(true).map(|_| " DEFAULT [n % 100]")
            }
            _ => None,
        }
    }

    pub fn value(&self, random: &mut Rng) -> Spellings {
        if random.u8(..12) == 0 { same("null") } else { self.value_that_is_not_null(random) }
    }

    fn value_that_is_not_null(&self, random: &mut Rng) -> Spellings {
        let count = random.usize(..4);
        match self {
            Self::Integer { .. } => {
                let (least, most) = self.bounds();
                let any = &least + BigInt::from(random.u128(..)).pow(2) % (&most - &least);
                let value = [least, most, any, 0.into()][count].to_string();
                let forms =
                    [value.clone(), quoted(&value), format!("{value}.0"), format!("{value}e0")];
                Spellings { given: forms[random.usize(..4)].clone(), plain: value }
            }
            &Self::Decimal { precision, scale } => {
                let mut digits = |count| String::from_iter((0..count).map(|_| random.digit(10)));
                let (whole, fraction) = (digits(precision - scale), digits(scale));
                let (sign, whole) = (pick(random, &["", "-"]), whole.trim_start_matches('0'));
                let plain = format!("{sign}{whole:0>1}.{fraction}0");
                let forms =
                    [plain.clone(), quoted(&plain), format!("{plain}49"), format!("{plain}e+0")];
                Spellings { given: forms[count].clone(), plain }
            }
            &Self::Instant { precision, .. } => instant(random, precision.unwrap_or(0)),
            Self::Listed(listed) => same(pick(random, listed.good)),
            Self::Nullable(inner) | Self::LowCardinality(inner) => inner.value(random),
            Self::Array(item) => joined("[", (0..count).map(|_| item.value(random)), "]"),
            Self::Map(key, value) => {
                let entry = |_| {
                    let key = key.key(random);
                    let Spellings { given, plain } = value.value(random);
                    Spellings { given: format!("{key}: {given}"), plain: format!("{key}:{plain}") }
                };
                joined("{", (0..count).map(entry), "}")
            }
            Self::Tuple { parts, is_named: true } => {
                let given = parts.iter().enumerate().rev().filter(|(index, _)| *index != count);
                let entry = |(index, part): (usize, &Self)| {
                    let Spellings { given, plain } = part.value(random);
                    let key = format!(r#""p {index}":"#);
                    Spellings { given: key.clone() + &given, plain: key + &plain }
                };
                joined("{", given.map(entry), "}")
            }
            // The engine takes no null for a part that has no name.
            Self::Tuple { parts, .. } => {
                joined("[", parts.iter().map(|part| part.value_that_is_not_null(random)), "]")
            }
        }
    }

    fn key(&self, random: &mut Rng) -> String {
        let keys = std::iter::repeat_with(|| self.value_that_is_not_null(random).plain);
        let is_integer = matches!(self, Self::Integer { .. });
        quoted(&keys.into_iter().find(|key| is_integer || key.starts_with('"')).unwrap())
    }

    pub fn bad_value(&self, random: &mut Rng) -> String {
        match self {
            Self::Integer { .. } => {
                let (least, most) = self.bounds();
                [(least - 1u8).to_string(), (most + 1u8).to_string(), "0.5".into()]
                    [random.usize(..3)]
                .clone()
            }
            Self::Decimal { precision, scale } => format!("1e{}", precision - scale),
            Self::Instant { .. } => {
                pick(random, &[r#""2026-02-30 00:00:00""#, r#""soon""#, "1e30"]).into()
            }
            Self::Listed(listed) => pick(random, listed.bad).into(),
            Self::Nullable(inner) | Self::LowCardinality(inner) => inner.bad_value(random),
            Self::Array(item) => {
                format!("[{},{}]", item.value(random).given, item.bad_value(random))
            }
            Self::Map(key, value) => format!("{{{}:{}}}", key.key(random), value.bad_value(random)),
            Self::Tuple { is_named: true, .. } if random.bool() => r#"{"extra":1}"#.into(),
            Self::Tuple { parts, .. } => {
                let (last, others) = parts.split_last().unwrap();
                let others: String = others.iter().map(|it| it.value(random).given + ",").collect();
                format!("[{others}{}]", last.bad_value(random))
            }
        }
    }

    fn bounds(&self) -> (BigInt, BigInt) {
        let &Self::Integer { is_signed, bits } = self else { unreachable!() };
        let size = BigInt::from(1) << (bits - u32::from(is_signed));
        (if is_signed { -size.clone() } else { 0.into() }, size - 1)
    }
}

/// An instant from 1980 to 2100, or what a clock shows in the column's zone.
fn instant(random: &mut Rng, precision: u32) -> Spellings {
    let time =
        Timestamp::new(random.i64(315_532_800..4_102_444_800), random.i32(0..1_000_000) * 1000)
            .unwrap();
    let fraction = format!(".{:09}", time.subsec_nanosecond());
    let fraction = &fraction[..if precision == 0 { 0 } else { 1 + precision as usize }];
    let seconds = format!("{}{fraction}", time.as_second());
    let given = match random.u8(..7) {
        0 => seconds.clone(),
        1 if precision <= 3 => time.as_millisecond().to_string(),
        1 | 2 => quoted(&time.as_microsecond().to_string()),
        3 => time.as_nanosecond().to_string(),
        4 => quoted(&time.display_with_offset(jiff::tz::offset(random.i8(-12..12))).to_string()),
        // Clocks in New York show the first twice, and those on Lord Howe Island the second.
        5 => {
            return same(quoted(pick(
                random,
                &["2024-11-03 01:30:00", "2024-04-07 01:45:00", "2024-03-07"],
            )));
        }
        _ => {
            let noon = time.to_zoned(TimeZone::UTC).strftime("%Y-%m-%dT12:%M:%S");
            return same(quoted(&format!("{noon}{fraction}")));
        }
    };
    Spellings { given, plain: seconds }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer { is_signed, bits } => {
                write!(f, "{}Int{bits}", if *is_signed { "" } else { "U" })
            }
            Self::Decimal { precision, scale } => write!(f, "Decimal({precision}, {scale})"),
            Self::Instant { precision: None, zone: None } => write!(f, "DateTime"),
            Self::Instant { precision: None, zone: Some(zone) } => write!(f, "DateTime('{zone}')"),
            Self::Instant { precision: Some(digits), zone: None } => {
                write!(f, "DateTime64({digits})")
            }
            Self::Instant { precision: Some(digits), zone: Some(zone) } => {
                write!(f, "DateTime64({digits}, '{zone}')")
            }
            Self::Listed(listed) => f.write_str(listed.name),
            Self::Nullable(inner) => write!(f, "Nullable({inner})"),
            Self::LowCardinality(inner) => write!(f, "LowCardinality({inner})"),
            Self::Array(item) => write!(f, "Array({item})"),
            Self::Map(key, value) => write!(f, "Map({key}, {value})"),
            Self::Tuple { parts, is_named } => {
                let name = |index| if *is_named { format!("`p {index}` ") } else { String::new() };
                let parts =
                    parts.iter().enumerate().map(|(index, part)| format!("{}{part}", name(index)));
                write!(f, "Tuple({})", Vec::from_iter(parts).join(", "))
            }
        }
    }
}
