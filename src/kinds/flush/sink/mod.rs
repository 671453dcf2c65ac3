//! Where rows go. A sink stores a batch once however often it is sent, or says that it cannot.

mod clickhouse;
mod postgres;

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::rows::{Row, Screened};
use crate::{
    api::{Problem, Reason, Safety, buffer_flush::BufferFlushSpec},
    store::{Secrets, lease::Lease},
};

/// Servers quote rows in their errors, and those reach status.
const ERROR_LIMIT: usize = 400;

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
    marks: BTreeMap<String, clickhouse::Mark>,
    /// How often a person has had the batch sent again. Each time takes an approval of its own.
    #[serde(default)]
    pub resent: u32,
}

/// Rows to store together.
pub struct Batch {
    /// The buffer and the segment that they come from.
    pub stream: String,
    /// See `stream`.
    pub segment: String,
    /// It names these rows and no others.
    pub token: String,
    /// The field to count them by.
    pub count_by: Option<String>,
    /// The rows.
    pub rows: Vec<Row>,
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
    pub culprit: Option<usize>,
    /// What is wrong with it.
    pub error: String,
    /// What status says if every row fares so.
    pub reason: Reason,
}

impl Rejection {
    /// A rejection that names no row.
    pub fn new(error: &str) -> Self {
        Self { culprit: None, error: abridge(error), reason: Reason::SinkRejectsRows }
    }
}

impl Failure {
    /// Names the row that a rejection is for.
    pub fn blaming(self, index: usize) -> Self {
        match self {
            Self::Rejected(it) => Self::Rejected(Rejection { culprit: Some(index), ..it }),
            other => other,
        }
    }

    /// A rejection that names no row.
    pub fn rejected(error: &str) -> Self {
        Self::Rejected(Rejection::new(error))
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
        match self {
            Self::ClickHouse(sink) => sink.inspect().await.map(Table::ClickHouse),
            Self::Postgres(sink) => sink.inspect().await.map(Table::Postgres),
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

    /// Whether a rejection now shows that no attempt since `first` landed.
    pub fn rules_out(&self, first: &Attempt) -> bool {
        match self {
            Self::ClickHouse(table) => table.rules_out(first),
            // It looks for the batch's marker before it looks at any row.
            Self::Postgres(_) => true,
        }
    }

    /// Stores the objects of `batch`, unless they are stored already.
    pub async fn insert(&self, batch: Batch, lease: Arc<Lease>) -> Result<Screened, Failure> {
        match self {
            Self::ClickHouse(table) => table.insert(batch, lease).await,
            Self::Postgres(table) => table.insert(batch, &lease).await,
        }
    }
}

/// Runs a pass over a batch on a thread that may block.
async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn abridge(error: &str) -> String {
    let error = error.trim();
    error[..error.floor_char_boundary(ERROR_LIMIT)].replace('\n', "")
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
