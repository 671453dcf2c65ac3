//! Dates, instants and times of day.

use std::{ops::RangeInclusive, sync::LazyLock};

use jiff::{
    Timestamp,
    tz::{AmbiguousOffset, TimeZone},
};
use regex::Regex;

use super::{
    number::Number,
    scalar::{Cause, Reading},
};
use crate::kinds::flush::sink::{
    clickhouse::{dialect::Dialect, sql},
    written_time::{DAY, NO_SUCH_TIME, WrittenTime, clock_at},
};

const NOT_A_TIME: &str = "not a date or time of a form that its type takes";
pub const OUT_OF_RANGE: &str = "outside the dates that its type holds";
pub const UNCLEAR_UNIT: &str = "a number whose unit of time is unclear";

const NANOS: i128 = 1_000_000_000;
/// In seconds from 1970.
const YEARS_0_TO_9999: RangeInclusive<i64> = -62_167_219_200..=253_402_300_799;
const YEARS_1900_TO_2299: RangeInclusive<i64> = -2_208_988_800..=LAST_OF_2299;
const LAST_OF_2299: i64 = 10_413_791_999;
const YEAR_1: i64 = -62_135_596_800;
/// 999:59:59.
const LONGEST_CLOCK: i64 = 3_599_999;

pub struct TimeType {
    kind: Kind,
    width: usize,
    /// How many digits of a second it holds.
    precision: u32,
    /// What it holds: days for a date, and otherwise seconds.
    range: RangeInclusive<i64>,
    /// None if Weir does not know the zone.
    zone: Option<TimeZone>,
    is_utc: bool,
    dialect: Dialect,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Date,
    Instant,
    Clock,
}

/// A day, an instant or a time of day.
#[derive(Clone, Copy)]
struct Value {
    /// Days for a date, and otherwise seconds.
    whole: i64,
    nanos: u32,
}

impl Value {
    fn of_nanos(nanos: i128) -> Result<Self, Cause> {
        let whole = nanos.div_euclid(NANOS).try_into().map_err(|_| OUT_OF_RANGE)?;
        Ok(Self { whole, nanos: nanos.rem_euclid(NANOS) as u32 })
    }
}

impl TimeType {
    pub fn parse(name: &str, arguments: &[&[&str]], dialect: &Dialect) -> Option<Self> {
        let argument = |index: usize| Some(sql::unquote(arguments.get(index)?.first()?));
        let name = name.trim_end_matches('(');
        let precision = if name.ends_with("64") { argument(0)?.parse().ok()? } else { 0 };
        let zone = argument(usize::from(name.ends_with("64"))).unwrap_or(dialect.zone.clone());
        let (is_utc, zone) = (zone.ends_with("UTC"), TimeZone::get(&zone).ok());
        let years = |is_wide| if is_wide { YEARS_0_TO_9999 } else { YEARS_1900_TO_2299 };
        let (kind, width, range) = match name {
            "Date" => (Kind::Date, 2, 0..=u16::MAX.into()),
            "Date32" => {
                let (first, last) = years(dialect.has_wide_dates).into_inner();
                (Kind::Date, 4, first / DAY..=last / DAY)
            }
            "DateTime" => (Kind::Instant, 4, 0..=u32::MAX.into()),
            "DateTime64" => {
                let in_zone = |clock| clock - zone.as_ref().map_or(0, |it| offset_at(it, clock));
                let (first, last) = years(dialect.has_wide_times).into_inner();
                let most = i64::MAX / 10i64.checked_pow(precision)?;
                (Kind::Instant, 8, in_zone(first).max(-most)..=in_zone(last).min(most - 1))
            }
            "Time" => (Kind::Clock, 4, -LONGEST_CLOCK..=LONGEST_CLOCK),
            "Time64" => (Kind::Clock, 8, -LONGEST_CLOCK - 1..=LONGEST_CLOCK),
            _ => return None,
        };
        (precision <= 9).then(|| Self {
            kind,
            width,
            precision,
            range,
            zone,
            is_utc,
            dialect: dialect.clone(),
        })
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Appends the value that `text` means. Digits finer than the type are cut off.
    pub fn write(
        &self,
        text: &str,
        is_quoted: bool,
        out: &mut Vec<u8>,
        respell: bool,
    ) -> Result<Reading, Cause> {
        let read = match self.kind {
            Kind::Clock => self.read_clock(text, is_quoted).map(Some),
            _ => self.read(text, is_quoted),
        };
        let Some(mut value) = read? else { return Ok(Reading::ForServer) };
        if !self.range.contains(&value.whole) {
            if !self.dialect.saturates_times {
                return Err(OUT_OF_RANGE);
            }
            let whole = value.whole.clamp(*self.range.start(), *self.range.end());
            value = Value { whole, nanos: 0 };
        }
        let fraction = value.nanos / 10u32.pow(9 - self.precision);
        let ticks = value.whole * 10i64.pow(self.precision) + i64::from(fraction);
        out.extend_from_slice(&ticks.to_le_bytes()[..self.width]);
        let spelling = respell.then(|| self.spell(value.whole, fraction)).flatten();
        Ok(spelling.map_or(Reading::Same, Reading::Respelled))
    }

    /// None if only the server can read it.
    fn read(&self, text: &str, is_quoted: bool) -> Result<Option<Value>, Cause> {
        if self.kind == Kind::Instant
            && !(is_quoted || self.dialect.numbers_are_ticks)
            && let Ok(whole @ 100_000_000..=LAST_OF_2299) = text.parse()
        {
            return Ok(Some(Value { whole, nanos: 0 }));
        }
        // Text of 8 or 14 digits is a date. A bare number of 8 that reads as one could also be seconds.
        let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        let may_be_written = match text.len() {
            _ if !is_digits => is_quoted,
            8 => is_quoted || self.kind == Kind::Date || !self.dialect.numbers_are_ticks,
            length => is_quoted && length == 14,
        };
        let written = may_be_written.then(|| WrittenTime::parse(text)).flatten();
        if let Some(time) = written.filter(|it| !is_digits || (1900..2300).contains(&it.year())) {
            if is_quoted || self.kind == Kind::Date {
                return self.read_written(&time);
            } else if time.clock_seconds().is_some() {
                return Err(UNCLEAR_UNIT);
            }
        }
        // The server takes short text of digits for a year, or a year and a month.
        let is_short = is_quoted && is_digits && [4, 6].contains(&text.len());
        match Number::parse(text).filter(|_| !(is_short && self.dialect.guesses_times)) {
            Some(number) => self.read_number(&number, is_quoted).map(Some),
            None if self.kind == Kind::Instant && self.server_may_guess(text) => Ok(None),
            None => Err(NOT_A_TIME),
        }
    }

    fn read_written(&self, time: &WrittenTime) -> Result<Option<Value>, Cause> {
        let clock = time.clock_seconds().ok_or(NO_SUCH_TIME)?;
        let offset = match (self.kind, time.offset, &self.zone) {
            (Kind::Date, ..) if time.has_time => return Err(NOT_A_TIME),
            (Kind::Date, ..) => return Ok(Some(Value { whole: clock.div_euclid(DAY), nanos: 0 })),
            (_, Some(offset), _) => offset,
            (_, None, None) => {
                return self.range.contains(&clock).then_some(None).ok_or(OUT_OF_RANGE);
            }
            (_, None, Some(_)) if self.is_utc => 0,
            (_, None, Some(zone)) => {
                let shown = clock_at(clock).ok_or(OUT_OF_RANGE)?;
                match zone.to_ambiguous_timestamp(shown).offset() {
                    AmbiguousOffset::Unambiguous { offset } => offset.seconds().into(),
                    AmbiguousOffset::Fold { before, .. } => before.seconds().into(),
                    // Where clocks go forward at midnight, a bare date means when its day begins.
                    AmbiguousOffset::Gap { before, .. } if !time.has_time => {
                        before.seconds().into()
                    }
                    AmbiguousOffset::Gap { .. } => return Err(NO_SUCH_TIME),
                }
            }
        };
        Ok(Some(Value { whole: clock - offset, nanos: time.nanos }))
    }

    fn read_number(&self, number: &Number, is_quoted: bool) -> Result<Value, Cause> {
        let nanos: i128 = number.scaled(9).ok_or(OUT_OF_RANGE)?.value;
        if self.kind == Kind::Instant && self.dialect.numbers_are_ticks && !is_quoted {
            return Value::of_nanos(nanos / 10i128.pow(self.precision));
        }
        if self.kind == Kind::Instant {
            return since_1970(nanos);
        }
        let days = LAST_OF_2299 / DAY;
        match Value::of_nanos(nanos) {
            Ok(value @ Value { whole, nanos: 0 }) if whole.abs() <= days && !is_quoted => Ok(value),
            // As seconds, these would be the few years around 1970.
            Ok(Value { whole: -99_999_999..=99_999_999, .. }) => Err(UNCLEAR_UNIT),
            _ => {
                let seconds = since_1970(nanos)?.whole;
                let offset = offset_at(self.zone.as_ref().ok_or(NOT_A_TIME)?, seconds);
                Ok(Value { whole: (seconds + offset).div_euclid(DAY), nanos: 0 })
            }
        }
    }

    /// `H:MM:SS`, or seconds. A bare number counts the type's own ticks.
    fn read_clock(&self, text: &str, is_quoted: bool) -> Result<Value, Cause> {
        static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
            constant(r"^(-?)([0-9]{1,3}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)$")
        });
        let nanos = |text: &str| -> Result<i128, Cause> {
            Ok(Number::parse(text).ok_or(NOT_A_TIME)?.scaled(9).ok_or(OUT_OF_RANGE)?.value)
        };
        let tick = 10i128.pow(9 - self.precision);
        let total = match CLOCK.captures(text).map(|it| it.extract().1) {
            Some([sign, hours, minutes, seconds]) => {
                let length = nanos(hours)? * 3600 + nanos(minutes)? * 60 + nanos(seconds)?;
                if sign.is_empty() { length } else { -length }
            }
            None if is_quoted => nanos(text)?,
            None => nanos(text)? / 10i128.pow(self.precision),
        };
        Value::of_nanos(total / tick * tick)
    }

    /// Whether `text` has a form, such as `1 Mar 2026`, that is safe to leave to the server. That makes
    /// up a year if there is none, and clamps one that is out of range.
    fn server_may_guess(&self, text: &str) -> bool {
        static WORDS: LazyLock<Regex> = LazyLock::new(|| {
            let names =
                "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun";
            constant(&format!(
                "(?i-u)^([0-9[:punct:] ]|({names})[a-z]*|[ap]m|st|nd|rd|th|utc|gmt|ms[kd]|t|z)+$"
            ))
        });
        static YEAR: LazyLock<Regex> = LazyLock::new(|| constant("([0-9]{4})[0-9]*"));
        static SHORT_DATE: LazyLock<Regex> =
            LazyLock::new(|| constant("(?-u)(^| )[0-9]{1,2}[ ./-][[:alnum:]]+[ ./-][0-9]{2}( |$)"));
        let year_of = |seconds| clock_at(seconds).map_or(0, |clock| clock.year());
        let (first, last) = (year_of(self.range.start() - 1), year_of(self.range.end() + 1));
        let is_held = |year: i16| year > first && (year < last || last == 0);
        let mut years = YEAR.captures_iter(text).filter_map(|it| it[1].parse().ok()).peekable();
        let has_year = if years.peek().is_some() {
            years.next().is_some_and(is_held)
        } else {
            SHORT_DATE.is_match(text)
        };
        self.dialect.guesses_times && WORDS.is_match(text) && has_year
    }

    /// JSON that every server reads as this value, under any settings.
    fn spell(&self, whole: i64, fraction: u32) -> Option<String> {
        let digits = self.precision as usize;
        let fraction = if digits == 0 { String::new() } else { format!(".{fraction:0digits$}") };
        match self.kind {
            Kind::Clock => None,
            Kind::Date => Some(format!("\"{}\"", clock_at(whole * DAY)?.date())),
            // Unlike a clock's reading, this is one instant even when clocks go back.
            Kind::Instant if (1_000_000_000..=9_999_999_999).contains(&whole) => {
                Some(format!("\"{whole}{fraction}\""))
            }
            Kind::Instant => {
                let zone = self.zone.as_ref().filter(|_| !self.dialect.guesses_times);
                let clock = clock_at(whole + zone.map_or(0, |zone| offset_at(zone, whole)))?;
                let mark = if zone.is_none() { "Z" } else { "" };
                Some(format!("\"{} {}{fraction}{mark}\"", clock.date(), clock.time()))
            }
        }
    }
}

/// The instant that a number, given in billionths, counts from 1970: in seconds, or else in the first
/// finer unit in which it is a date from 1640 to 2299.
///
/// In one unit, the later years cannot be told from the 1970s in the next. Only the first and the last
/// days of the calendar are taken, since programs write those to mean "never".
fn since_1970(mut billionths: i128) -> Result<Value, Cause> {
    for _ in ["seconds", "milliseconds", "microseconds", "nanoseconds"] {
        if let Ok(value) = Value::of_nanos(billionths) {
            let is_near = |seconds: i64| value.whole.abs_diff(seconds) <= 2 * DAY as u64;
            let is_never = is_near(YEAR_1) || is_near(*YEARS_0_TO_9999.end());
            if value.whole.unsigned_abs() <= LAST_OF_2299 as u64 || is_never {
                return Ok(value);
            } else if YEARS_0_TO_9999.contains(&value.whole) {
                return Err(UNCLEAR_UNIT);
            }
        }
        billionths /= 1000;
    }
    Err(OUT_OF_RANGE)
}

/// How many seconds `zone` is ahead of UTC at that instant.
fn offset_at(zone: &TimeZone, seconds: i64) -> i64 {
    let nearest = if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
    zone.to_offset(Timestamp::from_second(seconds).unwrap_or(nearest)).seconds().into()
}

fn constant(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is a constant")
}
