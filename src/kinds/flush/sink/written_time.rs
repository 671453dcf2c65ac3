//! Dates and times that are written year first, as in ISO 8601 and SQL.

use jiff::civil::{self, Date, DateTime};

pub const NO_SUCH_TIME: &str = "no such date or time";

pub const DAY: i64 = 86_400;
const EPOCH: Date = civil::date(1970, 1, 1);

/// The parts of a text such as `2026-03-01`, `2026/3/1 12:00` or `2026-03-01T12:00:00.5+09:00`.
#[derive(Debug, Default, PartialEq)]
pub struct WrittenTime {
    year: u32,
    month: u32,
    day: u32,
    hour: u32,
    minute: u32,
    second: u32,
    /// Within the second.
    pub nanos: u32,
    /// The seconds east of UTC, if it says.
    pub offset: Option<i64>,
    /// Whether it has more than a date.
    pub has_time: bool,
    /// Whether the parts of its date are set apart.
    has_marks: bool,
}

impl WrittenTime {
    /// None if `text` has another form. Its numbers may still name no time.
    pub fn parse(text: &str) -> Option<Self> {
        let mut text = Cursor(text.as_bytes());
        let mut time = Self { year: text.number(4, 4)?, ..Self::default() };
        if let Some(mark) = text.take(|byte| byte.is_ascii_punctuation() || byte == b' ') {
            time.has_marks = true;
            time.month = text.number(1, 2)?;
            text.take(|byte| byte == mark)?;
            time.day = text.number(1, 2)?;
        } else {
            time.month = text.number(2, 2)?;
            time.day = text.number(2, 2)?;
        }
        if !text.0.is_empty() {
            text.take(|byte| b"Tt _".contains(&byte));
            time.read_time(&mut text)?;
            text.take(|byte| byte == b' ');
            time.offset = text.offset()?;
        }
        Some(time)
    }

    /// The year as written.
    pub fn year(&self) -> u32 {
        self.year
    }

    /// Whether it is a day such as 30 February. Bare digits are taken for a number, and are none.
    pub fn is_past_end_of_month(&self) -> bool {
        let is_near = (1..=12).contains(&self.month) && (29..=31).contains(&self.day);
        is_near && self.has_marks && self.clock_seconds().is_none()
    }

    /// The seconds from 1970 to what the clock shows. None if no clock shows that.
    pub fn clock_seconds(&self) -> Option<i64> {
        let date = Date::new(self.year as i16, self.month as i8, self.day as i8).ok()?;
        // 24:00:00 is the end of a day, and a leap second counts as the one after it.
        let is_end_of_day = (self.hour, self.minute, self.second, self.nanos) == (24, 0, 0, 0);
        let is_real = is_end_of_day || (self.hour < 24 && self.minute < 60 && self.second <= 60);
        let within_day = i64::from(self.hour * 3600 + self.minute * 60 + self.second);
        let has_real_zone = self.offset.is_none_or(|offset| offset.abs() < DAY);
        (is_real && has_real_zone).then(|| date.duration_since(EPOCH).as_secs() + within_day)
    }

    fn read_time(&mut self, text: &mut Cursor) -> Option<()> {
        self.has_time = true;
        self.hour = text.number(1, 2)?;
        let mark = text.take(|byte| byte.is_ascii_punctuation() && byte != b'+');
        self.minute = text.number(2, 2)?;
        let has_seconds = match mark {
            Some(mark) => text.take(|byte| byte == mark).is_some(),
            None => text.0.first().is_some_and(u8::is_ascii_digit),
        };
        // In `12-05`, the second number may be an offset.
        if !has_seconds {
            return (mark != Some(b'-')).then_some(());
        }
        self.second = text.number(2, 2)?;
        if text.take(|byte| b".,".contains(&byte)).is_some() {
            let length = text.0.len();
            let digits = text.number(1, 9)?;
            self.nanos = digits * 10u32.pow(9 - (length - text.0.len()) as u32);
            while text.take(|byte| byte.is_ascii_digit()).is_some() {}
        }
        Some(())
    }
}

/// What a clock shows so many `seconds` after it showed 1970. None outside the years -9999 to 9999.
pub fn clock_at(seconds: i64) -> Option<DateTime> {
    DateTime::from(EPOCH).checked_add(jiff::SignedDuration::from_secs(seconds)).ok()
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn take(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let (byte, rest) = self.0.split_first().filter(|(byte, _)| is_wanted(**byte))?;
        self.0 = rest;
        Some(*byte)
    }

    fn number(&mut self, fewest_digits: usize, most_digits: usize) -> Option<u32> {
        let (mut number, mut digits) = (0, 0);
        while digits < most_digits
            && let Some(digit) = self.take(|byte| byte.is_ascii_digit())
        {
            number = number * 10 + u32::from(digit - b'0');
            digits += 1;
        }
        (digits >= fewest_digits).then_some(number)
    }

    /// Reads all that is left. None if that is neither a zone nor nothing.
    fn offset(&mut self) -> Option<Option<i64>> {
        match self.0 {
            b"" => return Some(None),
            b"Z" | b"z" | b"UTC" | b"GMT" => return Some(Some(0)),
            _ => {}
        }
        let sign = if self.take(|byte| b"+-".contains(&byte))? == b'-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        self.take(|byte| byte == b':');
        let minutes = if self.0.is_empty() { 0 } else { self.number(2, 2)? };
        let seconds = if minutes < 60 { i64::from(hours * 3600 + minutes * 60) } else { DAY };
        self.0.is_empty().then_some(Some(sign * seconds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utc(text: &str) -> Option<String> {
        let time = WrittenTime::parse(text)?;
        let clock = clock_at(time.clock_seconds()? - time.offset.unwrap_or(0))?;
        Some(format!("{clock} {}", time.nanos))
    }

    #[test]
    fn each_spelling_of_an_instant_is_that_instant() {
        for text in [
            "2026-03-01 03:00",
            "2026/3/1 3:00:00",
            "20260301T030000Z",
            "20260301030000",
            "2026-03-01T12:00+09",
            "2026-02-28 21:30:00.0 -0530",
            "2026-03-01 02:59:60 UTC",
        ] {
            assert_eq!(utc(text).as_deref(), Some("2026-03-01T03:00:00 0"), "{text}");
        }
        assert_eq!(utc("0001-01-01 00:00:00,1234567891").unwrap(), "0001-01-01T00:00:00 123456789");
    }

    #[test]
    fn impossible_and_unclear_times_are_none() {
        let texts =
            ["2026-02-29", "2026-03-01 24:00:01", "2026-03-01 12-05", "2026-03-01 12:00 EST"];
        assert_eq!(texts.map(utc), [None, None, None, None]);
    }
}
