//! The ClickHouse sink. A batch is one block under one deduplication token.

mod audit;
mod catalog;
mod client;
mod encode;
mod gauge;
mod sql;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

pub use audit::LEFT_OUT;
use audit::{Terms, audit, release};
use bytes::Bytes;
use catalog::{Definition, Place, Reached, reach};
use client::Client;
use futures::{StreamExt, stream};
pub use gauge::Mark;
use gauge::Reading;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Attempt, Batch, Failure, digest, off_the_runtime};
use crate::{
    api::{
        Problem, Reason,
        buffer_flush::{ClickHouseSink, UnknownFields},
    },
    flush::rows::Screened,
    store::{Endpoint, lease::Lease},
    worker::Secrets,
};

/// What the guarantees rest on. Each is sent with each insert, so that no profile overrides it.
const FIXED_SETTINGS: [(&str, &str); 13] = [
    ("async_insert", "0"),
    ("insert_deduplicate", "1"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("materialized_views_ignore_errors", "0"),
    ("distributed_foreground_insert", "1"),
    ("skip_unavailable_shards", "0"),
    ("timeout_overflow_mode", "throw"),
    ("input_format_allow_errors_num", "0"),
    ("input_format_allow_errors_ratio", "0"),
    // One block, so that a bad row stores nothing. These exceed the largest maxRows.
    ("input_format_parallel_parsing", "0"),
    ("max_insert_block_size", "2000000"),
    ("min_insert_block_size_rows", "2000000"),
    ("min_insert_block_size_bytes", "0"),
];
/// A server's version and defaults change with no change to any table.
const LAYOUT_AGE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    endpoint: Endpoint,
    root: Place,
    insert: BTreeMap<String, String>,
}

impl Settings {
    pub fn resolve(
        spec: &ClickHouseSink,
        unknown_fields: UnknownFields,
        secrets: &Secrets,
    ) -> Result<Self, Problem> {
        let endpoint = Endpoint::resolve(&spec.endpoint, ["http", "https"], secrets)?;
        endpoint.require_scheme_for_tls("https")?;
        if endpoint.url.query().is_some() {
            let message = "The address of ClickHouse has a query. Move that to database, settings, username and passwordSecretRef.";
            return Err(Problem::new(Reason::InvalidSpec, message));
        }
        let own = spec.settings.iter().flatten().map(|(name, value)| match value {
            IntOrString::Int(number) => (name.clone(), number.to_string()),
            IntOrString::String(text) => (name.clone(), text.clone()),
        });
        let skip = if unknown_fields == UnknownFields::Ignore { "1" } else { "0" };
        let fixed = FIXED_SETTINGS.into_iter().chain([("input_format_skip_unknown_fields", skip)]);
        let insert = own.chain(fixed.map(|(name, value)| (name.into(), value.into()))).collect();
        let root =
            Place { cluster: None, database: spec.database.clone(), name: spec.table.clone() };
        Ok(Self { endpoint, root, insert })
    }
}

pub struct ClickHouse {
    settings: Settings,
    client: Client,
    layout: Mutex<Option<Arc<Layout>>>,
}

/// The tables that an insert reaches, found able to deduplicate.
struct Layout {
    tables: Vec<Reached>,
    terms: Terms,
    ranges: encode::Ranges,
    found: Instant,
}

pub struct Table {
    pub attempt: Attempt,
    sink: Arc<ClickHouse>,
    layout: Arc<Layout>,
    readings: Vec<Reading>,
}

impl ClickHouse {
    pub fn new(settings: Settings) -> Self {
        Self { client: Client(settings.endpoint.clone()), settings, layout: None.into() }
    }

    pub async fn inspect(self: &Arc<Self>) -> Result<Table, Problem> {
        let known = self.layout.lock().clone().filter(|it| it.found.elapsed() < LAYOUT_AGE);
        if let Some(layout) = known
            && let Some(table) = self.gauge(layout).await?
        {
            return Ok(table);
        }
        let tables = reach(&self.client, self.settings.root.clone()).await?;
        let (terms, ranges) = (audit(&tables)?, encode::ranges(&tables[0].columns));
        let layout = Arc::new(Layout { tables, terms, ranges, found: Instant::now() });
        *self.layout.lock() = Some(layout.clone());
        self.gauge(layout).await?.ok_or_else(|| {
            Problem::new(Reason::SinkFailed, format!("{self} changed while it was being checked."))
        })
    }

    /// None if the tables are no longer those of `layout`.
    async fn gauge(self: &Arc<Self>, layout: Arc<Layout>) -> Result<Option<Table>, Problem> {
        let (tables, readings) = (&layout.tables, gauge::read(&self.client, &layout.tables).await?);
        if readings.len() != tables.len() || !readings.iter().all(|it| it.is_of(&tables[it.table]))
        {
            return Ok(None);
        }
        let marks = layout.terms.windows.iter().map(|window| {
            let table = &tables[window.table];
            (table.place.key(), readings[window.table].mark(table, window))
        });
        let copies = tables.iter().flat_map(|table| &table.copies);
        let hashes: Vec<_> = copies.map(|copy| (copy.hash, &copy.version)).collect();
        let attempt = Attempt {
            schema: digest(&(hashes, &self.settings.insert)),
            marks: marks.collect(),
            resent: 0,
        };
        Ok(Some(Table { attempt, sink: self.clone(), layout, readings }))
    }
}

impl fmt::Display for ClickHouse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClickHouse table {}", self.settings.root.quoted())
    }
}

impl Table {
    pub fn remembers(&self, first: &Attempt) -> bool {
        self.layout.terms.windows.iter().all(|window| {
            let table = &self.layout.tables[window.table];
            let mark = first.marks.get(&table.place.key());
            // A table that the first attempt did not reach has nothing of it, unless all are new.
            let reading = &self.readings[window.table];
            mark.map_or(window.table > 0, |mark| reading.covers(table, window, mark))
        })
    }

    pub fn rules_out(&self, first: &Attempt) -> bool {
        let unmoved = |(table, now): (_, &Mark)| {
            first.marks.get(table).is_some_and(|it| it.blocks == now.blocks)
        };
        let mut copies = self.layout.tables.iter().flat_map(|table| &table.copies);
        self.attempt.schema == first.schema
            && (self.attempt.marks.iter().all(unmoved) || !copies.any(Definition::is_fickle))
    }

    pub async fn insert(&self, batch: Batch, lease: Arc<Lease>) -> Result<Screened, Failure> {
        let (token, layout) = (batch.token.clone(), self.layout.clone());
        let (body, mut screened) = off_the_runtime(move || encode::encode(&batch, &layout)).await;
        if let Some(objection) = screened.objection.take() {
            return Err(objection);
        }
        if screened.objects == 0 {
            return Ok(screened);
        }
        let (settings, tables) = (&self.sink.settings, &self.layout.tables);
        let statement = format!("INSERT INTO {} FORMAT JSONEachRow", settings.root.quoted());
        let mut options: Vec<_> =
            settings.insert.iter().map(|(name, value)| (&**name, &**value)).collect();
        // The query's id keeps a second attempt out for as long as the first is still running.
        options.extend([
            ("query", &*statement),
            ("insert_deduplication_token", &token),
            ("query_id", &token),
        ]);
        if release(&tables[0].copies[0].version) >= (26, 2) {
            options.push(("deduplicate_insert", "enable"));
        }
        let Err(error) = self.sink.client.insert(&options, fenced(body.into(), lease)).await else {
            return Ok(screened);
        };
        let has_views = tables.iter().any(|table| table.copies[0].engine == "MaterializedView");
        let spreads = tables.iter().any(|table| table.copies.len() > 1);
        Err(match self.sink.client.judge(&error, has_views, spreads) {
            Failure::Rejected { culprit, error } => Failure::Rejected {
                culprit: culprit.map(|number| screened.index_of(number)),
                error,
            },
            failure => failure,
        })
    }
}

/// Sends `body` in chunks, and its last byte only if the lease still holds. ClickHouse checks no fence,
/// but it fails an upload whose chunks stop short.
fn fenced(mut body: Bytes, lease: Arc<Lease>) -> reqwest::Body {
    const CHUNK: usize = 64 << 10;
    let last = body.split_off(body.len() - 1);
    let chunks = std::iter::from_fn(move || {
        (!body.is_empty()).then(|| Ok(body.split_to(body.len().min(CHUNK))))
    });
    let last = stream::once(async move { lease.check().map(|()| last) });
    reqwest::Body::wrap_stream(stream::iter(chunks).chain(last))
}
