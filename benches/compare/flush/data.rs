//! Rows of several shapes, and tables for them.

use std::ops::Range;

use serde_json::json;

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
    /// An event, of which so many in a hundred have a time that is none.
    BadEvent(u64),
    /// The same, with a time that Weir leaves to the sink to judge.
    RefusedEvent(u64),
    /// An order, which is mostly numbers, some in arrays.
    Order,
    /// A line of a log, with escapes in its text and fields that only some rows have.
    Log,
    /// An id, a time, and text that brings the row to so many bytes.
    Padded(usize),
}

impl Shape {
    pub fn is_bad(self, number: u64) -> bool {
        matches!(self, Self::BadEvent(percent) | Self::RefusedEvent(percent) if fastrand::Rng::with_seed(!number).u64(..100) < percent)
    }

    pub fn row(self, number: u64) -> String {
        let mut random = fastrand::Rng::with_seed(number);
        match self {
            Self::Order => return order(number, &mut random),
            Self::Log => return log(number, &mut random),
            _ => {}
        }
        let id = uuid::Uuid::from_u128(random.u128(..));
        let (second, milli) = (number / 1000 % 86_400, number % 1000);
        let time = match self {
            Self::BadEvent(_) if self.is_bad(number) => "soon".into(),
            Self::RefusedEvent(_) if self.is_bad(number) => "1 Smarch 2026".into(),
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

fn order(number: u64, random: &mut fastrand::Rng) -> String {
    let items = random.usize(1..6);
    let mut list = |most: u32| Vec::from_iter((0..items).map(|_| random.u32(1..most)));
    let (products, quantities) = (list(100_000), list(5));
    let cents = |random: &mut fastrand::Rng| f64::from(random.u32(..50_000)) / 100.0;
    json!({
        "order_id": number, "shop_id": random.u32(..500), "customer_id": random.u64(..1 << 40),
        "placed_at": 1_772_323_200 + number / 100, "ship_date": format!("2026-03-{:02}", random.u8(2..29)),
        "status": (["open", "paid", "refunded"][random.usize(..3)]), "currency": (["EUR", "USD"][random.usize(..2)]),
        "total": cents(random), "tax": cents(random), "discount": random.bool().then(|| cents(random)),
        "is_gift": random.bool(), "latitude": random.f64() * 90.0, "longitude": random.f64() * 180.0,
        "ip": std::net::Ipv4Addr::from(random.u32(..)), "products": products, "quantities": quantities,
    })
    .to_string()
}

fn log(number: u64, random: &mut fastrand::Rng) -> String {
    let (path, status) =
        (format!("/api/v1/items/{}", random.u32(..)), [200, 200, 404, 500][random.usize(..4)]);
    let time =
        jiff::Timestamp::from_microsecond(1_772_323_200_000_000 + number as i64 * 137).unwrap();
    let mut row = json!({
        "timestamp": time.to_string(), "service": format!("service-{}", random.u8(..30)),
        "level": if status == 500 { "error" } else { "info" }, "trace_id": format!("{:032x}", random.u128(..)),
        "message": format!("\"GET {path} HTTP/1.1\" {status} {} \"Mozilla/5.0 (X11; Linux x86_64)\"", random.u16(..)),
        "duration_ms": random.u16(..2000),
        "attributes": {"pod": format!("web-{:x}", random.u16(..200)), "zone": "eu-west-1a", "route": "/api/v1/items/:id"},
    });
    if status == 500 {
        row["error"] =
            format!("timeout after {} ms\n\tat Pool.take (pool.js:88)", random.u16(..)).into();
    }
    row.to_string()
}

pub fn clickhouse_table(shape: Shape) -> String {
    let categories =
        CATEGORIES.map(|(name, _)| format!("{name} LowCardinality(String)")).join(", ");
    let texts = TEXTS.map(|name| format!("{name} String")).join(", ");
    let (columns, keys) = match shape {
        Shape::Order => (
            "order_id UInt64, shop_id UInt32, customer_id UInt64, placed_at DateTime, ship_date Date, \
             status Enum8('open' = 1, 'paid' = 2, 'refunded' = 3), currency FixedString(3), total Decimal(18, 2), \
             tax Decimal(18, 2), discount Nullable(Decimal(18, 2)), is_gift Bool, latitude Float64, \
             longitude Float64, ip IPv4, products Array(UInt32), quantities Array(UInt8)".into(),
            "PARTITION BY toYYYYMM(placed_at) ORDER BY (shop_id, placed_at)",
        ),
        Shape::Log => (
            "timestamp DateTime64(6), service LowCardinality(String), level LowCardinality(String), \
             trace_id String, message String, duration_ms UInt32, error Nullable(String), \
             attributes Map(LowCardinality(String), String), received DateTime DEFAULT now()".into(),
            "PARTITION BY toDate(timestamp) ORDER BY (service, timestamp)",
        ),
        _ => (
            format!("id UUID, at DateTime64(3), {categories}, {texts}, properties Map(String, String)"),
            "PARTITION BY toYYYYMM(at) ORDER BY (project, toDate(at), at, name)",
        ),
    };
    format!(
        "CREATE TABLE $db.events ({columns}) ENGINE = MergeTree {keys} SETTINGS non_replicated_deduplication_window = 10000"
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
