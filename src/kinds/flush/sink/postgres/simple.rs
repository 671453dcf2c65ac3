//! Values of the commonest types that are plainly bad. Postgres would refuse nearly all of them, but at
//! far more cost. Whatever is in doubt is left to it.

use crate::kinds::flush::sink::written_time::{NO_SUCH_TIME, WrittenTime};

/// What a time may be that has no digit.
const TIME_WORDS: [&str; 7] =
    ["epoch", "infinity", "now", "today", "tomorrow", "yesterday", "allballs"];

#[derive(Clone, Copy, PartialEq)]
pub enum Simple {
    Integer {
        bits: u32,
    },
    Number,
    Uuid,
    /// A date, with or without a time.
    Date,
}

impl Simple {
    /// The oids of built-in types never change.
    pub fn of(oid: u32) -> Option<Self> {
        Some(match oid {
            21 => Self::Integer { bits: 16 },
            23 => Self::Integer { bits: 32 },
            20 => Self::Integer { bits: 64 },
            700 | 701 | 1700 => Self::Number,
            2950 => Self::Uuid,
            1082 | 1184 => Self::Date,
            _ => return None,
        })
    }

    /// Why the value with this `text` is bad, if it surely is.
    pub fn fault(self, text: &str) -> Option<&'static str> {
        let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
        let has_word =
            |words: &[&str]| words.iter().any(|it| text.to_ascii_lowercase().contains(it));
        match self {
            Self::Integer { bits } => match text.parse::<i128>() {
                Ok(value) => (!(-1..=0).contains(&(value >> (bits - 1))))
                    .then_some("outside the range of its type"),
                Err(_) => (!has_digit || text.contains('.')).then_some("not an integer"),
            },
            Self::Number => (!has_digit && !has_word(&["nan", "inf"])).then_some("not a number"),
            Self::Uuid => {
                (text.bytes().filter(u8::is_ascii_hexdigit).count() != 32).then_some("not a UUID")
            }
            Self::Date if !has_digit => (!has_word(&TIME_WORDS)).then_some("not a date or time"),
            // Postgres reads 1709780401 as 1 April 170978.
            Self::Date if text.len() > 8 && text.bytes().all(|byte| byte.is_ascii_digit()) => {
                Some("a number, where a date or time must be text")
            }
            Self::Date => WrittenTime::parse(text)?.is_past_end_of_month().then_some(NO_SUCH_TIME),
        }
    }
}
