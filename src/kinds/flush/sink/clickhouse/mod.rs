//! The ClickHouse sink. A batch is one block under one deduplication token.

mod audit;
mod catalog;
mod client;
mod dialect;
mod encode;
mod faults;
mod gauge;
mod pins;
mod route;
mod sql;
mod verdict;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use audit::{Terms, audit};
use bytes::Bytes;
use catalog::{Definition, Place, Reached, reach};
use client::{Client, Error, SESSION_NOT_FOUND};
use dialect::Dialect;
use encode::Columns;
pub use encode::{Body, Encoder};
use futures::{StreamExt, stream};
pub use gauge::Mark;
use gauge::Reading;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use parking_lot::Mutex;
use pins::Pins;
use route::Route;
use tokio::time::Instant;

use super::{Attempt, Batch, Failure, Rejection, digest, spell_items, spell_text};
use crate::{
    api::{
        Problem, Reason, Safety,
        buffer_flush::{ClickHouseSink, UnknownFields},
    },
    store::{Secrets, clickhouse, lease::Lease, silence::Watchdog},
};

/// A server's version and defaults change with no change to any table.
const LAYOUT_AGE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    server: clickhouse::Client,
    root: Place,
    insert: BTreeMap<String, String>,
}

impl Settings {
    pub fn resolve(
        spec: &ClickHouseSink,
        unknown_fields: UnknownFields,
        secrets: &Secrets,
    ) -> Result<Self, Problem> {
        let server = clickhouse::Client::resolve(&spec.endpoint, secrets)?;
        let own = spec.settings.iter().flatten().map(|(name, value)| match value {
            IntOrString::Int(number) => (name.clone(), number.to_string()),
            IntOrString::String(text) => (name.clone(), text.clone()),
        });
        let skip = if unknown_fields == UnknownFields::Ignore { "1" } else { "0" };
        let fixed = pins::ALWAYS.into_iter().chain([("input_format_skip_unknown_fields", skip)]);
        let insert = own.chain(fixed.map(|(name, value)| (name.into(), value.into()))).collect();
        let root =
            Place { cluster: None, database: spec.database.clone(), name: spec.table.clone() };
        Ok(Self { server, root, insert })
    }
}

pub struct ClickHouse {
    settings: Settings,
    client: Client,
    watchdog: Watchdog,
    layout: Mutex<Option<Arc<Layout>>>,
}

/// The tables that an insert reaches, found able to deduplicate.
struct Layout {
    tables: Vec<Reached>,
    terms: Terms,
    columns: Arc<Columns>,
    pins: Pins,
    route: Route,
    /// Whether there can be no table beyond these.
    visibility: Safety,
    found: Instant,
}

pub struct Table {
    pub attempt: Attempt,
    sink: Arc<ClickHouse>,
    layout: Arc<Layout>,
    readings: Vec<Reading>,
    /// Open on the server that gave the readings, if the insert must go there.
    session: Option<String>,
}

impl ClickHouse {
    pub fn new(settings: Settings) -> Self {
        let client = Client(settings.server.clone());
        Self { client, settings, watchdog: Watchdog::default(), layout: None.into() }
    }

    pub async fn inspect(self: &Arc<Self>) -> Result<Table, Problem> {
        let known = self.layout.lock().clone().filter(|it| it.found.elapsed() < LAYOUT_AGE);
        if let Some(layout) = known
            && let Some(table) = self.gauge(layout).await?
        {
            return Ok(table);
        }
        *self.layout.lock() = None;
        let tables = reach(&self.client, self.settings.root.clone()).await?;
        let terms = audit(&tables)?;
        let route = Route::find(&self.client, &tables, &terms).await?;
        let pins = Pins::check(&self.client, &self.settings.insert, &tables).await?;
        let dialect = Dialect::ask(&self.client, &pins.clause()).await?;
        let columns = Columns::of(&tables, &terms.required, dialect).into();
        let visibility = catalog::visibility(&self.client).await?;
        let layout = Arc::new(Layout {
            tables,
            terms,
            columns,
            pins,
            route,
            visibility,
            found: Instant::now(),
        });
        *self.layout.lock() = Some(layout.clone());
        self.gauge(layout).await?.ok_or_else(|| {
            Problem::new(Reason::SinkFailed, format!("{self} changed while it was being checked."))
        })
    }

    /// None if the tables are no longer those of `layout`.
    async fn gauge(self: &Arc<Self>, layout: Arc<Layout>) -> Result<Option<Table>, Problem> {
        let session = (layout.route == Route::BoundBySession).then(route::new_session);
        let tables = &layout.tables;
        let readings = gauge::read(&self.client, tables, session.as_deref()).await?;
        if readings.len() != tables.len() || !readings.iter().all(|it| it.is_of(&tables[it.table]))
        {
            return Ok(None);
        }
        let marks = layout.terms.windows.iter().map(|window| {
            let table = &tables[window.table];
            (table.place.key(), readings[window.table].mark(table, window))
        });
        let copies = tables.iter().flat_map(|table| &table.copies);
        let copies =
            spell_items(copies.map(|it| format!("({}, {})", it.hash, spell_text(&it.version))));
        let settings = self.settings.insert.iter();
        let settings = spell_items(
            settings.map(|(name, it)| format!("{}: {}", spell_text(name), spell_text(it))),
        );
        let attempt = Attempt {
            schema: digest(&format!("([{copies}], {{{settings}}})")),
            marks: marks.collect(),
            ..Attempt::default()
        };
        Ok(Some(Table { attempt, sink: self.clone(), layout, readings, session }))
    }
}

impl fmt::Display for ClickHouse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClickHouse table {}", self.settings.root.quoted())
    }
}

impl Table {
    pub fn safety(&self) -> Safety {
        let Layout { route, pins, visibility, .. } = &*self.layout;
        route.safety().and(pins.safety.clone()).and(visibility.clone())
    }

    pub fn why_it_may_not_know(&self, first: &Attempt) -> Option<&'static str> {
        self.layout.terms.windows.iter().find_map(|window| {
            let (table, reading) =
                (&self.layout.tables[window.table], &self.readings[window.table]);
            match first.marks.get(&table.place.key()) {
                // A table that the first attempt did not reach has nothing of it, unless all are new.
                None => (window.table == 0).then_some("it is another table by now"),
                Some(mark)
                    if mark.servers.is_some()
                        && mark.servers != reading.mark(table, window).servers =>
                {
                    Some("the batch was sent to another server")
                }
                Some(mark) if reading.covers(table, window, mark) => None,
                Some(_) => Some("its deduplication window has moved on"),
            }
        })
    }

    pub fn rules_out(&self, first: &Attempt, rejection: &Rejection) -> bool {
        let unmoved = |(table, now): (_, &Mark)| {
            first.marks.get(table).is_some_and(|it| it.blocks == now.blocks)
        };
        let mut copies = self.layout.tables.iter().flat_map(|table| &table.copies);
        let would_have_then = rejection.by_sink
            && !rejection.fault.may_be_outage()
            && !copies.any(Definition::is_fickle);
        self.attempt.schema == first.schema
            && (self.attempt.marks.iter().all(unmoved) || would_have_then)
    }

    pub fn encoder(&self) -> Encoder {
        Encoder::new(self.layout.columns.clone())
    }

    pub async fn insert(
        &self,
        batch: &Batch<'_>,
        body: Body,
        lease: Arc<Lease>,
    ) -> Result<(), Failure> {
        // A value that is read otherwise than at first could reach another partition, where the token is new.
        if let Some(objection) = batch.screened.objection.as_ref().filter(|_| !body.is_unchecked) {
            return Err(Failure::blaming(objection));
        }
        let Err(error) = self.send(&batch.token, body, lease).await else { return Ok(()) };
        if matches!(error, Error::Exception { code: SESSION_NOT_FOUND, .. }) {
            *self.sink.layout.lock() = None;
        }
        let tables = &self.layout.tables;
        let has_views = tables.iter().any(|table| table.copies[0].engine == "MaterializedView");
        let spreads = tables.iter().any(|table| table.copies.len() > 1);
        Err(match verdict::judge(&self.sink.client, &error, has_views, spreads) {
            Failure::Rejected(rejection) => Failure::Rejected(Rejection {
                culprit: rejection.culprit.map(|number| batch.screened.index_of(number)),
                ..rejection
            }),
            failure => failure,
        })
    }

    async fn send(&self, token: &str, body: Body, lease: Arc<Lease>) -> Result<(), Error> {
        let ClickHouse { settings, client, watchdog, .. } = &*self.sink;
        let statement = format!(
            "INSERT INTO {}{} SETTINGS {}, insert_deduplication_token = {} FORMAT {}",
            settings.root.quoted(),
            if body.is_unchecked { "" } else { &self.layout.columns.list },
            self.layout.pins.clause(),
            sql::literal(token),
            body.format
        );
        // The query's id keeps a second attempt out for as long as the first is still running.
        let mut parameters = vec![("query", &*statement), ("query_id", token)];
        parameters.extend(self.session.iter().flat_map(|session| route::demand(session)));
        // The server reads this much before it starts. So an upload that falls silent never counts
        // as running, which would keep the next attempt out.
        let whole_request = (statement.len() + body.plain_size + 1024).max(256 << 10).to_string();
        parameters.extend(
            self.layout.pins.may_buffer_body.then_some(("max_query_size", &*whole_request)),
        );
        let insert = client.insert(&parameters, fenced(body.parts, lease), body.is_compressed);
        watchdog.watch(insert, || client.is_running(token)).await.map_err(Error::Silent)?
    }
}

/// Sends `body` in chunks, and its last byte only if the lease still holds. ClickHouse checks no fence,
/// but it fails an upload whose chunks stop short.
fn fenced(mut parts: Vec<Bytes>, lease: Arc<Lease>) -> reqwest::Body {
    const CHUNK: usize = 256 << 10;
    parts.retain(|part| !part.is_empty());
    let last = parts.last_mut().map(|part| part.split_off(part.len() - 1)).unwrap_or_default();
    let chunks = parts.into_iter().flat_map(|mut part| {
        std::iter::from_fn(move || {
            (!part.is_empty()).then(|| Ok(part.split_to(part.len().min(CHUNK))))
        })
    });
    let last = stream::once(async move { lease.check().map(|()| last) });
    reqwest::Body::wrap_stream(stream::iter(chunks).chain(last))
}
