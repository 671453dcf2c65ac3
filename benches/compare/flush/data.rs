//! Rows in the shape of an analytics event, and tables for them.

use std::ops::Range;

use crate::support::Redis;

/// Columns with few values, and how many each has.
const CATEGORIES: [(&str, u32); 10] = [
    ("name", 30),
    ("sdk", 4),
    ("country", 150),
    ("region", 400),
    ("os", 6),
    ("osv", 40),
    ("browser", 12),
    ("device", 3),
    ("brand", 50),
    ("source", 8),
];
const TEXTS: [&str; 9] =
    ["project", "user_id", "session", "path", "origin", "ref", "city", "model", "campaign"];

#[derive(Clone, Copy)]
pub enum Shape {
    /// About 450 bytes.
    Event,
    /// An event, of which one in a thousand has a time that is none.
    SometimesBad,
    /// An id, a time, and text that brings the row to so many bytes.
    Padded(usize),
}

impl Shape {
    pub fn row(self, number: u64) -> String {
        let mut random = fastrand::Rng::with_seed(number);
        let id = uuid::Uuid::from_u128(random.u128(..));
        let (second, milli) = (number / 1000 % 86_400, number % 1000);
        let time = match self {
            Self::SometimesBad if number % 1000 == 617 => "soon".into(),
            _ => format!(
                "2026-03-01 {:02}:{:02}:{:02}.{milli:03}",
                second / 3600,
                second / 60 % 60,
                second % 60
            ),
        };
        let mut row = format!(r#"{{"id":"{id}","at":"{time}""#);
        if let Self::Padded(bytes) = self {
            let text: String = (0..bytes - row.len() - 11).map(|_| random.alphanumeric()).collect();
            return format!(r#"{row},"path":"{text}"}}"#);
        }
        let texts = TEXTS.map(|name| (name, if name == "project" { 20 } else { 1_000_000 }));
        for (name, values) in CATEGORIES.into_iter().chain(texts) {
            row += &format!(r#","{name}":"v{:x}""#, random.u32(..values));
        }
        format!(
            r#"{row},"properties":{{"plan":"p{}","ab":"{}"}}}}"#,
            random.u8(..4),
            random.u16(..)
        )
    }

    pub async fn push(self, redis: &Redis, list: &str, numbers: Range<u64>) {
        let mut connection = redis.connect().await;
        for start in numbers.clone().step_by(500) {
            let rows: Vec<_> = (start..numbers.end.min(start + 500)).map(|n| self.row(n)).collect();
            redis::cmd("RPUSH").arg(list).arg(rows).exec_async(&mut connection).await.unwrap();
        }
    }
}

pub fn clickhouse_table() -> String {
    let categories =
        CATEGORIES.map(|(name, _)| format!("{name} LowCardinality(String)")).join(", ");
    let texts = TEXTS.map(|name| format!("{name} String")).join(", ");
    format!(
        "CREATE TABLE $db.events (id UUID, at DateTime64(3), {categories}, {texts}, properties Map(String, String)) \
         ENGINE = MergeTree PARTITION BY toYYYYMM(at) ORDER BY (project, toDate(at), at, name) \
         SETTINGS non_replicated_deduplication_window = 10000"
    )
}

pub fn postgres_table() -> String {
    let names = CATEGORIES.map(|(name, _)| name).into_iter().chain(TEXTS);
    let texts: Vec<_> = names.map(|name| format!("{name} text")).collect();
    format!(
        "create table events (id uuid, at timestamp(3), {}, properties jsonb)",
        texts.join(", ")
    )
}
