//! The Postgres sink. A batch's rows commit with a marker that holds its token.
//!
//! The marker is inserted first, and the lease is checked last. So a stale holder either has the marker
//! locked, and its successor waits to see what it does, or fails that check.
//!
//! No statement is prepared under a name, and no setting outlives its transaction. So it works behind
//! a pooler in transaction mode, and leaves nothing there.

mod backend;
mod describe;
mod markers;
mod shape;
mod sift;
mod simple;
mod statement;

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use backend::Backend;
use describe::Description;
use markers::Markers;
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, PgConnection, Row, postgres::PgDatabaseError};
pub use statement::{Encoder, Statement};
use tokio::time::Instant;

use super::{Attempt, Batch, Failure};
use crate::{
    api::{
        Problem, Reason,
        buffer_flush::{PostgresSink, UnknownFields},
    },
    kinds::flush::screen::BadRow,
    store::abridge,
    store::{
        Secrets,
        lease::Lease,
        postgres::{DURABLE, Pool, PostgresError, Reasons, Server, commit, within},
        silence::Watchdog,
    },
};

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const INSERT_TIMEOUT: Duration = Duration::from_secs(300);
const PRUNING_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    server: Server,
    table: String,
    unknown_fields: UnknownFields,
}

impl Settings {
    pub fn resolve(
        spec: &PostgresSink,
        unknown_fields: UnknownFields,
        secrets: &Secrets,
    ) -> Result<Self, Problem> {
        let server = Server::resolve(&spec.endpoint, secrets)?;
        Ok(Self { server, table: spec.table.clone(), unknown_fields })
    }
}

pub struct Postgres {
    settings: Settings,
    pool: Pool,
    watchdog: Watchdog,
    pruning_due: Mutex<Instant>,
    /// Whether the last batch had rows that Postgres refused. The next is then not tried whole.
    has_refused: AtomicBool,
}

pub struct Table {
    pub attempt: Attempt,
    sink: Arc<Postgres>,
    description: Arc<Description>,
}

impl Postgres {
    pub fn new(settings: Settings) -> Self {
        Self {
            pool: Pool::new(settings.server.clone()),
            settings,
            watchdog: Watchdog::default(),
            pruning_due: Instant::now().into(),
            has_refused: false.into(),
        }
    }

    pub async fn inspect(self: &Arc<Self>) -> Result<Table, Problem> {
        let described = within(QUERY_TIMEOUT, async {
            let mut pooled = self.pool.take().await?;
            let query =
                self.settings.server.choose_schema() + &describe::query(&self.settings.table);
            let rows =
                sqlx::raw_sql(AssertSqlSafe(query)).fetch_all(&mut pooled.connection).await?;
            self.pool.keep(pooled);
            Ok(rows.first().map(|row| row.try_get::<String, _>(0)).transpose()?)
        });
        let json = described.await.map_err(|error| self.explain(error))?;
        let Some(description) = json.and_then(|it| serde_json::from_str::<Description>(&it).ok())
        else {
            let message =
                format!("{self} does not exist. Create it, or check the name's letter case.");
            return Err(Problem::new(Reason::SinkNotFound, message));
        };
        description.audit()?;
        let schema = description.digest(self.settings.unknown_fields);
        let attempt = Attempt { schema, ..Attempt::default() };
        Ok(Table { attempt, sink: self.clone(), description: description.into() })
    }

    fn explain(&self, error: PostgresError) -> Problem {
        self.pool.clear();
        let (reason, fix) = match &error {
            PostgresError::Statement { code, .. } if code == "42501" => {
                (Reason::SinkAuthFailed, "Grant that to the user")
            }
            PostgresError::Statement { .. } => (Reason::SinkFailed, "Check its log"),
            other => other.reason(Reasons {
                unreachable: Reason::SinkUnreachable,
                login: Reason::SinkAuthFailed,
                missing: Reason::SinkNotFound,
            }),
        };
        let (server, error) = (&self.settings.server, abridge(&error.to_string()));
        Problem::new(reason, format!("Postgres at {server}: {error}. {fix}."))
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Postgres table {:?}", self.settings.table)
    }
}

impl Table {
    pub fn encoder(&self) -> Encoder {
        Encoder::new(self.description.clone(), self.sink.settings.unknown_fields)
    }

    pub async fn insert(&self, batch: &Batch<'_>, statement: Statement, lease: &Lease) -> Verdict {
        let (server, backend) = (&self.sink.settings.server, OnceLock::new());
        let markers = Markers::new(self.description.marker_table(), batch);
        let transaction = within(INSERT_TIMEOUT, async {
            let mut pooled = self.sink.pool.take().await?;
            let connection = &mut pooled.connection;
            let _ = backend.set(self.begin(connection, lease).await?);
            let verdict = match (markers.mark(connection).await?, &batch.screened.objection) {
                (Some(refused), _) => Ok(refused),
                (None, Some(objection)) => Err(Failure::blaming(objection)),
                (None, None) => self.store(connection, batch, &markers, &statement).await?,
            };
            if self.pruning_is_due() {
                markers.prune(connection).await?;
            }
            let verdict =
                verdict.and_then(|it| lease.check().map(|()| it).map_err(Failure::Refused));
            // If no row has landed there must be no marker, since the same rows may be tried again.
            if verdict.as_ref().is_ok_and(|it| it.len() < batch.screened.good() as usize) {
                commit(connection).await?;
            } else {
                sqlx::raw_sql("rollback").execute(connection).await?;
            }
            self.sink.pool.keep(pooled);
            Ok(verdict)
        });
        let is_running = || async {
            let Some(backend) = backend.get() else { return false };
            backend.is_running(server).await
        };
        let stored = match self.sink.watchdog.watch(transaction, is_running).await {
            Ok(stored) => stored,
            Err(silent) => {
                if let Some(backend) = backend.get() {
                    backend.terminate(server).await;
                }
                Err(PostgresError::Unreachable(silent.to_string()))
            }
        };
        stored.map_err(|error| match &error {
            PostgresError::Statement { code, .. } if code.starts_with("42") => {
                Failure::Refused(self.sink.explain(error))
            }
            _ => Failure::Unknown(self.sink.explain(error)),
        })?
    }

    async fn store(
        &self,
        connection: &mut PgConnection,
        batch: &Batch<'_>,
        markers: &Markers<'_>,
        statement: &Statement,
    ) -> Result<Verdict, PostgresError> {
        if !self.sink.has_refused.load(Relaxed) && store_whole(connection, statement).await? {
            return Ok(Ok(Vec::new()));
        }
        let mut room = batch.room;
        let sifted = sift::sift(connection, &self.description, statement, room.letters()).await?;
        self.sink.has_refused.store(!sifted.refused.is_empty(), Relaxed);
        let freed = |bad: &BadRow| statement.bytes_before(bad.index);
        if let Some(bad) = sifted.refused.iter().find(|bad| !room.admit(bad, freed(bad))) {
            return Ok(Err(Failure::blaming(bad)));
        }
        if !sifted.is_whole {
            let message = "Postgres refused rows and then took them. They are tried again.";
            return Ok(Err(Failure::Refused(Problem::new(Reason::SinkFailed, message))));
        }
        markers.note_refused(connection, &sifted.refused).await?;
        Ok(Ok(sifted.refused))
    }

    async fn begin(
        &self,
        connection: &mut PgConnection,
        lease: &Lease,
    ) -> Result<Backend, PostgresError> {
        if self.description.markers.is_none() {
            // Two of these at once would collide in the catalog.
            let create = self.description.create_markers();
            let create =
                format!("select pg_advisory_xact_lock(hashtext('weir_flushed')); {create}");
            sqlx::raw_sql(AssertSqlSafe(create)).execute(&mut *connection).await?;
        }
        // The first timeout ends the transaction of a frozen holder, which its successor waits for.
        let begin = format!(
            "begin isolation level read committed; {} {DURABLE}; \
             set local idle_in_transaction_session_timeout = {}; set local statement_timeout = {}; {}",
            self.sink.settings.server.choose_schema(),
            lease.duration().as_millis().min(i32::MAX as u128),
            INSERT_TIMEOUT.as_millis(),
            Backend::QUERY,
        );
        Ok(Backend::from_row(&sqlx::raw_sql(AssertSqlSafe(begin)).fetch_one(connection).await?)?)
    }

    fn pruning_is_due(&self) -> bool {
        let (mut due, now) = (self.sink.pruning_due.lock(), Instant::now());
        let is_due = now >= *due;
        if is_due {
            *due = now + PRUNING_PAUSE;
        }
        is_due
    }
}

/// The rows that Postgres refused, if it has the others.
type Verdict = Result<Vec<BadRow>, Failure>;

/// Inserts all the rows, or none. Returns whether it did.
async fn store_whole(
    connection: &mut PgConnection,
    statement: &Statement,
) -> Result<bool, PostgresError> {
    sqlx::raw_sql("savepoint whole").execute(&mut *connection).await?;
    let insert = format!("{}$1::text::json{}", statement.sql.0, statement.sql.1);
    let insert = sqlx::query(AssertSqlSafe(insert)).persistent(false).bind(&statement.json);
    let stored = match insert.execute(&mut *connection).await {
        Ok(_) => sqlx::raw_sql("set constraints all immediate").execute(&mut *connection).await,
        failed => failed,
    };
    let Err(error) = stored else { return Ok(true) };
    let is_raised = |it: &PgDatabaseError| it.routine() == Some("exec_stmt_raise");
    let detail = error.as_database_error().and_then(|it| it.try_downcast_ref());
    if detail.is_none_or(|it| !is_raised(it) && sift::is_servers_trouble(it.code())) {
        return Err(error.into());
    }
    sqlx::raw_sql("rollback to whole").execute(connection).await?;
    Ok(false)
}
