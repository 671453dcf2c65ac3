//! Where rows go. A sink stores a batch once however often it is sent, or says that it cannot.

mod clickhouse;
mod postgres;
mod written_time;

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    buffer::Room,
    fault::Fault,
    json::Field,
    screen::{BadRow, Screened},
};
use crate::{
    api::{Problem, Reason, Safety, buffer_flush::BufferFlushSpec},
    store::{Secrets, lease::Lease},
};

/// A sink of a spec with its Secrets filled in.
#[derive(Clone, Debug, PartialEq)]
pub enum SinkSettings {
    ClickHouse(clickhouse::Settings),
    Postgres(postgres::Settings),
}

/// A handle on a sink. It prints as its table's name.
pub enum Sink {
    ClickHouse(Arc<clickhouse::ClickHouse>),
    Postgres(Arc<postgres::Postgres>),
}

/// A sink that has just been found able to deduplicate.
pub enum Table {
    ClickHouse(clickhouse::Table),
    Postgres(postgres::Table),
}

/// The state of the sink just before a batch's first attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// A digest of all that decides whether a row is taken.
    pub schema: String,
    /// How far each deduplication window had got, by table.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub marks: BTreeMap<String, clickhouse::Mark>,
    /// How often a person has had the batch sent again. Each time takes an approval of its own.
    #[serde(default)]
    pub resent: u32,
    /// The indexes of the batch's rows that are not sent. None if a release that checked no rows sent it.
    #[serde(default, rename = "leftOut")]
    pub left_out: Option<Vec<u32>>,
    /// Its bad rows before this index are in the dead letters already.
    #[serde(default)]
    pub lettered: u32,
}

/// Checks rows against a table, and gathers the good ones.
pub enum Encoder {
    ClickHouse(clickhouse::Encoder),
    Postgres(postgres::Encoder),
}

/// The good rows of a batch, ready to send.
pub enum Body {
    ClickHouse(clickhouse::Body),
    Postgres(postgres::Statement),
}

/// Rows to store together.
pub struct Batch<'a> {
    /// The buffer and the segment that they come from.
    pub stream: String,
    /// See `stream`.
    pub segment: String,
    /// It names these rows and no others.
    pub token: String,
    /// What Weir has found of them.
    pub screened: &'a Screened,
    /// What is left for rows that the sink itself refuses.
    pub room: Room,
}

/// Why an attempt did not end in a commit.
pub enum Failure {
    /// It stored nothing, because of a row.
    Rejected(Rejection),
    /// It stored nothing, for another reason.
    Refused(Problem),
    /// It may have stored the batch.
    Unknown(Problem),
}

/// Why a row kept its batch out.
pub struct Rejection {
    /// The index of that row, if the sink named it.
    pub culprit: Option<u32>,
    /// What is wrong with it.
    pub fault: Fault,
    /// False if Weir found the fault, and did not send the batch.
    by_sink: bool,
}

impl Failure {
    fn blaming(bad: &BadRow) -> Self {
        Self::Rejected(Rejection {
            culprit: Some(bad.index),
            fault: bad.fault.clone(),
            by_sink: false,
        })
    }
}

impl Encoder {
    /// Adds the `row` that has `fields`, and `index` in its batch. A bad one leaves no trace.
    pub fn push(&mut self, index: u32, row: &str, fields: &[Field]) -> Result<(), Fault> {
        match self {
            Self::ClickHouse(encoder) => encoder.push(row, fields),
            Self::Postgres(encoder) => encoder.push(index, row, fields),
        }
    }

    /// Judges a row without adding it.
    pub fn check(&mut self, fields: &[Field]) -> Result<(), Fault> {
        match self {
            Self::ClickHouse(encoder) => encoder.check(fields),
            Self::Postgres(encoder) => encoder.check(fields),
        }
    }

    /// About how many bytes the body will have.
    pub fn size(&self) -> u64 {
        match self {
            Self::ClickHouse(encoder) => encoder.size(),
            Self::Postgres(encoder) => encoder.size(),
        }
    }

    /// `rows` are those that were added. A batch that was first sent `unchecked` must be sent so again.
    pub fn finish<'a>(self, rows: impl Iterator<Item = &'a [u8]>, unchecked: bool) -> Body {
        match self {
            Self::ClickHouse(encoder) => Body::ClickHouse(encoder.finish(rows, unchecked)),
            // Its marker tells whether it is stored, whatever is sent.
            Self::Postgres(encoder) => Body::Postgres(encoder.finish()),
        }
    }
}

impl SinkSettings {
    /// Fills in the Secrets of the spec's sink.
    pub fn resolve(spec: &BufferFlushSpec, secrets: &Secrets) -> Result<Self, Problem> {
        match (&spec.sink.clickhouse, &spec.sink.postgres) {
            (Some(sink), _) => clickhouse::Settings::resolve(sink, spec.unknown_fields, secrets)
                .map(Self::ClickHouse),
            (_, Some(sink)) => {
                postgres::Settings::resolve(sink, spec.unknown_fields, secrets).map(Self::Postgres)
            }
            _ => Err(Problem::new(Reason::InvalidSpec, "Set sink.clickhouse or sink.postgres.")),
        }
    }
}

impl Sink {
    /// A handle that has not connected yet.
    pub fn new(settings: SinkSettings) -> Self {
        match settings {
            SinkSettings::ClickHouse(it) => {
                Self::ClickHouse(clickhouse::ClickHouse::new(it).into())
            }
            SinkSettings::Postgres(it) => Self::Postgres(postgres::Postgres::new(it).into()),
        }
    }

    /// Checks the sink as it is now. It writes nothing.
    pub async fn inspect(&self) -> Result<Table, Problem> {
        // Boxed, since these futures are big, and each caller's would hold them.
        match self {
            Self::ClickHouse(sink) => Box::pin(sink.inspect()).await.map(Table::ClickHouse),
            Self::Postgres(sink) => Box::pin(sink.inspect()).await.map(Table::Postgres),
        }
    }
}

impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClickHouse(sink) => sink.fmt(f),
            Self::Postgres(sink) => sink.fmt(f),
        }
    }
}

impl Table {
    /// What to record before a batch's first attempt.
    pub fn attempt(&self) -> &Attempt {
        match self {
            Self::ClickHouse(table) => &table.attempt,
            Self::Postgres(table) => &table.attempt,
        }
    }

    /// Whether its settings are known to support the promise, or leave that open.
    pub fn safety(&self) -> Safety {
        match self {
            Self::ClickHouse(table) => table.safety(),
            Self::Postgres(_) => Safety::Safe,
        }
    }

    /// None if a batch that landed at any time since `first` would still be known by its token.
    pub fn why_it_may_not_know(&self, first: &Attempt) -> Option<&'static str> {
        match self {
            Self::ClickHouse(table) => table.why_it_may_not_know(first),
            Self::Postgres(_) => None,
        }
    }

    /// Whether this `rejection` shows that no attempt since `first` landed.
    pub fn rules_out(&self, first: &Attempt, rejection: &Rejection) -> bool {
        match self {
            Self::ClickHouse(table) => table.rules_out(first, rejection),
            // It looks for the batch's marker before it looks at any row.
            Self::Postgres(_) => true,
        }
    }

    /// An empty batch.
    pub fn encoder(&self) -> Encoder {
        match self {
            Self::ClickHouse(table) => Encoder::ClickHouse(table.encoder()),
            Self::Postgres(table) => Encoder::Postgres(table.encoder()),
        }
    }

    /// Stores `body`, unless it is stored already. Returns the rows that the sink refused one by one.
    pub async fn insert(
        &self,
        batch: &Batch<'_>,
        body: Body,
        lease: Arc<Lease>,
    ) -> Result<Vec<BadRow>, Failure> {
        match (self, body) {
            (Self::ClickHouse(table), Body::ClickHouse(body)) => {
                table.insert(batch, body, lease).await.map(|()| Vec::new())
            }
            (Self::Postgres(table), Body::Postgres(body)) => {
                table.insert(batch, body, &lease).await
            }
            _ => unreachable!("a body comes from its own table's encoder"),
        }
    }
}

/// The digest of a schema's `spelling`. Ledgers store it, so no release may change a spelling.
fn digest(spelling: &str) -> String {
    blake3::hash(spelling.as_bytes()).to_hex()[..16].to_owned()
}

/// Spells text for [`digest`].
fn spell_text(text: &str) -> String {
    let escape = |c: char| if c == '\'' { c.into() } else { c.escape_debug().to_string() };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Spells the items of a list for [`digest`].
fn spell_items(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
