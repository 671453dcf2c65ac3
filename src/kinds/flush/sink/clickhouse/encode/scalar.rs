//! Types that hold one value, and the bytes of each in ClickHouse's Native format.

use std::{collections::BTreeMap, fmt::Display, net::Ipv6Addr};

use num_bigint::BigInt;
use num_traits::{CheckedAdd, CheckedMul, Signed};

use super::{number::Number, time::TimeType};
use crate::kinds::flush::sink::clickhouse::{dialect::Dialect, sql};

const NOT_A_NUMBER: &str = "not a number";
pub const OUT_OF_RANGE: &str = "outside the range of its type";
pub const TOO_LARGE_FOR_FLOAT: &str = "too large for a floating-point number of its type";

pub enum Scalar {
    Integer { is_signed: bool, width: usize },
    Decimal { precision: u32, scale: u32 },
    Float64,
    Float32,
    BFloat16,
    Bool,
    String,
    FixedString(usize),
    Uuid,
    Ipv4,
    Ipv6,
    Enum { numbers: BTreeMap<String, i16>, width: usize },
    Time(TimeType),
}

/// What the server's own parser would make of a good value.
pub enum Reading {
    /// The same as Weir.
    Same,
    /// The same, if it is given this JSON. It is worked out only on request.
    Respelled(String),
    /// Only the server can read it, so nothing has been written.
    ForServer,
}

/// A few words on why a value does not fit.
pub type Cause = &'static str;

impl Scalar {
    /// None if `tokens` spell a type of another kind.
    pub fn parse(tokens: &[&str], dialect: &Dialect) -> Option<Self> {
        let arguments = sql::arguments(tokens);
        let number = |index: usize| arguments.get(index)?.first()?.parse::<u32>().ok();
        Some(match *tokens.first()? {
            "Decimal(" => Self::Decimal { precision: number(0)?, scale: number(1)? },
            "Float64" => Self::Float64,
            "Float32" => Self::Float32,
            "BFloat16" => Self::BFloat16,
            "Bool" => Self::Bool,
            "String" => Self::String,
            "FixedString(" => Self::FixedString(number(0)? as usize),
            "UUID" => Self::Uuid,
            "IPv4" => Self::Ipv4,
            "IPv6" => Self::Ipv6,
            name @ ("Enum8(" | "Enum16(") => {
                let entry = |it: &&[&str]| {
                    Some((sql::unquote(it.first()?), it.get(2..)?.concat().parse().ok()?))
                };
                let numbers = arguments.iter().map(entry).collect::<Option<_>>()?;
                Self::Enum { numbers, width: if name == "Enum8(" { 1 } else { 2 } }
            }
            name => match name.split_once("Int") {
                Some((sign @ ("" | "U"), bits)) => Self::Integer {
                    is_signed: sign.is_empty(),
                    width: bits.parse::<usize>().ok()? / 8,
                },
                _ => Self::Time(TimeType::parse(name, &arguments, dialect)?),
            },
        })
    }

    /// The bytes of the value that a column of this type has if it is given none.
    pub fn default_bytes(&self) -> Vec<u8> {
        let width = match self {
            Self::Enum { numbers, width } => {
                let least = numbers.values().min().copied().unwrap_or(0);
                return least.to_le_bytes()[..*width].into();
            }
            Self::Integer { width, .. } | Self::FixedString(width) => *width,
            Self::Decimal { precision, .. } => decimal_width(*precision),
            Self::Time(time) => time.width(),
            Self::Bool | Self::String => 1,
            Self::BFloat16 => 2,
            Self::Float32 | Self::Ipv4 => 4,
            Self::Float64 => 8,
            Self::Uuid | Self::Ipv6 => 16,
        };
        vec![0; width]
    }

    /// Appends the value that `text` means.
    pub fn write(
        &self,
        text: &str,
        is_quoted: bool,
        out: &mut Vec<u8>,
        respell: bool,
    ) -> Result<Reading, Cause> {
        match self {
            Self::String => write_string(text, out),
            Self::Time(time) => return time.write(text, is_quoted, out, respell),
            Self::Integer { is_signed, width } => {
                return write_integer(as_number(text), *is_signed, *width, out);
            }
            &Self::Decimal { precision, scale } => {
                let number = Number::parse(text).ok_or(NOT_A_NUMBER)?;
                return match decimal_width(precision) {
                    ..=8 => write_decimal::<i64>(&number, precision, scale, out),
                    16 => write_decimal::<i128>(&number, precision, scale, out),
                    _ => write_decimal::<BigInt>(&number, precision, scale, out),
                };
            }
            Self::Float64 => out.extend(float(text, f64::is_infinite)?.to_le_bytes()),
            Self::Float32 => out.extend(float(text, f32::is_infinite)?.to_le_bytes()),
            Self::BFloat16 => out.extend(&float(text, f32::is_infinite)?.to_le_bytes()[2..]),
            Self::Bool => out.push(match as_number(text) {
                "0" => 0,
                "1" => 1,
                _ => return Err("neither true nor false"),
            }),
            Self::FixedString(_) if !is_quoted => return Err("not a string"),
            Self::FixedString(width) => {
                let padding = width.checked_sub(text.len()).ok_or("longer than its type allows")?;
                out.extend(text.bytes().chain(std::iter::repeat_n(0, padding)));
            }
            Self::Uuid => {
                let uuid = uuid::Uuid::try_parse(text).ok().filter(|_| text.len() <= 36);
                let (high, low) = uuid.ok_or("not a UUID")?.as_u64_pair();
                out.extend(high.to_le_bytes());
                out.extend(low.to_le_bytes());
            }
            Self::Ipv4 => out.extend(ipv4(text).ok_or("not an IPv4 address")?.to_le_bytes()),
            Self::Ipv6 => {
                let mapped = || Some(std::net::Ipv4Addr::from(ipv4(text)?).to_ipv6_mapped());
                let address = text.parse::<Ipv6Addr>().ok().or_else(mapped);
                out.extend(address.ok_or("not an IP address")?.octets());
            }
            Self::Enum { numbers, width } => {
                let named = numbers.get(text).copied().filter(|_| is_quoted);
                let numbered = || text.parse().ok().filter(|it| numbers.values().any(|n| n == it));
                let number: i16 =
                    named.or_else(numbered).ok_or("not among the values of its Enum")?;
                out.extend(&number.to_le_bytes()[..*width]);
            }
        }
        Ok(Reading::Same)
    }
}

/// Appends `text` after its length.
#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    write_count(text.len(), out);
    out.extend_from_slice(text.as_bytes());
}

/// Appends `count` seven bits at a time, the lowest first.
#[inline]
pub fn write_count(mut count: usize, out: &mut Vec<u8>) {
    while count >= 0x80 {
        out.push(count as u8 | 0x80);
        count >>= 7;
    }
    out.push(count as u8);
}

fn as_number(text: &str) -> &str {
    match text {
        "true" => "1",
        "false" => "0",
        text => text,
    }
}

fn float<F: std::str::FromStr + Copy>(text: &str, is_infinite: fn(F) -> bool) -> Result<F, Cause> {
    let value = as_number(text).parse().map_err(|_| NOT_A_NUMBER)?;
    // Text such as "inf" means infinity, and digits do not.
    if is_infinite(value) && Number::parse(text).is_some() {
        return Err(TOO_LARGE_FOR_FLOAT);
    }
    Ok(value)
}

/// ClickHouse also reads parts with leading zeros, and takes them for decimal.
fn ipv4(text: &str) -> Option<u32> {
    let part = |digits: &[u8]| {
        let add = |sum: u8, digit: &u8| {
            sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as u8)
        };
        digits.iter().try_fold(0, add).filter(|_| (1..=3).contains(&digits.len()))
    };
    let mut parts = text.as_bytes().split(|byte| *byte == b'.').map(part);
    let address = [parts.next()??, parts.next()??, parts.next()??, parts.next()??];
    parts.next().is_none().then_some(u32::from_be_bytes(address))
}

fn write_integer(
    text: &str,
    is_signed: bool,
    width: usize,
    out: &mut Vec<u8>,
) -> Result<Reading, Cause> {
    let fits = |is_negative: bool, bits: u64| match is_signed {
        true => bits < 8 * width as u64,
        false => !is_negative && bits <= 8 * width as u64,
    };
    // A negative number takes as many bits as the one that has all its bits flipped.
    if let Ok(value) = text.parse::<i64>().map(i128::from).or_else(|_| text.parse()) {
        let bits = 128 - if value < 0 { !value } else { value }.leading_zeros();
        if !fits(value < 0, bits.into()) {
            return Err(OUT_OF_RANGE);
        }
        value.write(width, out);
        return Ok(Reading::Same);
    }
    let scaled =
        Number::parse(text).ok_or(NOT_A_NUMBER)?.scaled::<BigInt>(0).ok_or(OUT_OF_RANGE)?;
    let value = if scaled.is_exact { scaled.value } else { return Err("not a whole number") };
    if !fits(value.is_negative(), if value.is_negative() { (!&value).bits() } else { value.bits() })
    {
        return Err(OUT_OF_RANGE);
    }
    value.write(width, out);
    Ok(Reading::Respelled(format!("\"{value}\"")))
}

/// Digits past the scale are rounded. ClickHouse would cut them off, and store 19.989999999999998 as 19.98.
fn write_decimal<N: Integer>(
    number: &Number,
    precision: u32,
    scale: u32,
    out: &mut Vec<u8>,
) -> Result<Reading, Cause> {
    let scaled = number.scaled::<N>(scale).ok_or(OUT_OF_RANGE)?;
    let size = scaled.value.abs().checked_add(&N::from(scaled.rounds_away.into()));
    let limit = num_traits::pow(N::from(10), precision as usize);
    let size = size.filter(|size| *size < limit).ok_or(OUT_OF_RANGE)?;
    let value = if number.is_negative() { -size } else { size };
    value.write(decimal_width(precision), out);
    Ok(match scaled.rounds_away {
        true => Reading::Respelled(format!("\"{value}e-{scale}\"")),
        false => Reading::Same,
    })
}

fn decimal_width(precision: u32) -> usize {
    match precision {
        ..=9 => 4,
        10..=18 => 8,
        19..=38 => 16,
        39..=76 => 32,
        _ => 64,
    }
}

trait Integer: Signed + CheckedAdd + CheckedMul + From<u8> + Clone + Ord + Display {
    /// Appends `width` bytes of it, the lowest first.
    fn write(&self, width: usize, out: &mut Vec<u8>);
}

impl Integer for i64 {
    fn write(&self, width: usize, out: &mut Vec<u8>) {
        write_padded(&self.to_le_bytes(), *self < 0, width, out);
    }
}

impl Integer for i128 {
    fn write(&self, width: usize, out: &mut Vec<u8>) {
        write_padded(&self.to_le_bytes(), *self < 0, width, out);
    }
}

impl Integer for BigInt {
    fn write(&self, width: usize, out: &mut Vec<u8>) {
        write_padded(&self.to_signed_bytes_le(), self.is_negative(), width, out);
    }
}

fn write_padded(bytes: &[u8], is_negative: bool, width: usize, out: &mut Vec<u8>) {
    let end = out.len() + width;
    out.extend_from_slice(bytes);
    out.resize(end, if is_negative { 0xff } else { 0 });
}
