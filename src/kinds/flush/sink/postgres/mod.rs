//! The Postgres sink. A batch's rows commit with a marker that holds its token.
//!
//! The marker is inserted first, and the lease is checked last. So a stale holder either has the marker
//! locked, and its successor waits to see what it does, or fails that check.
//!
//! No statement is prepared under a name, and no setting outlives its transaction. So it works behind
//! a pooler in transaction mode, and leaves nothing there.

mod backend;
mod describe;
mod statement;

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use backend::Backend;
use describe::Description;
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, PgConnection, Row};
use statement::Statement;
use tokio::time::Instant;

use super::{Attempt, Batch, Failure, abridge, off_the_runtime};
use crate::{
    api::{
        Problem, Reason,
        buffer_flush::{PostgresSink, UnknownFields},
    },
    kinds::flush::rows::Screened,
    store::{
        Secrets,
        lease::Lease,
        postgres::{DURABLE, Pool, PostgresError, Reasons, Server, commit, literal, within},
        silence::Watchdog,
    },
};

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const INSERT_TIMEOUT: Duration = Duration::from_secs(300);
const PRUNING_PAUSE: Duration = Duration::from_secs(60);
/// The classes of SQLSTATE that a row can cause: bad data, a constraint, the syntax of a value such
/// as a `tsvector`, a limit, a trigger's refusal.
const ROW_ERRORS: [&str; 7] = ["22", "23", "42601", "44", "54", "P0001", "P0004"];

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
    pub async fn insert(&self, batch: Batch, lease: &Lease) -> Result<Screened, Failure> {
        let (description, unknown) = (self.description.clone(), self.sink.settings.unknown_fields);
        let (batch, (statement, mut screened)) = off_the_runtime(move || {
            let built = Statement::of(&batch, &description, unknown);
            (Batch { rows: Vec::new(), ..batch }, built)
        })
        .await;
        let objection = screened.objection.take();
        if screened.objects == 0 {
            return objection.map_or(Ok(screened), Err);
        }
        let (server, backend) = (&self.sink.settings.server, OnceLock::new());
        let transaction = within(INSERT_TIMEOUT, async {
            let mut pooled = self.sink.pool.take().await?;
            let _ = backend.set(self.begin(&mut pooled.connection, lease).await?);
            let is_new = self.mark(&mut pooled.connection, &batch).await?;
            let verdict = match objection {
                _ if !is_new => Ok(()),
                Some(objection) => Err(objection),
                None => store(&mut pooled.connection, statement).await?,
            };
            let verdict = match verdict.and_then(|()| lease.check().map_err(Failure::Refused)) {
                Ok(()) => blame_rows(commit(&mut pooled.connection).await)?,
                refused => sqlx::raw_sql("rollback")
                    .execute(&mut pooled.connection)
                    .await
                    .map(|_| refused)?,
            };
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
        let verdict = stored.map_err(|error| match &error {
            PostgresError::Statement { code, .. } if code.starts_with("42") => {
                Failure::Refused(self.sink.explain(error))
            }
            _ => Failure::Unknown(self.sink.explain(error)),
        });
        verdict?.map(|()| screened)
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

    /// Inserts the batch's marker, and returns whether the batch is new to the table.
    async fn mark(
        &self,
        connection: &mut PgConnection,
        batch: &Batch,
    ) -> Result<bool, PostgresError> {
        let markers = self.description.marker_table();
        let [stream, segment] = [&batch.stream, &batch.segment].map(|it| literal(it));
        let insert = |token: &str| {
            format!(
                "insert into {markers} values ({token}, {stream}, {segment}) on conflict do nothing"
            )
        };
        let raw = |sql: String| sqlx::raw_sql(AssertSqlSafe(sql));
        let is_new =
            raw(insert(&literal(&batch.token))).execute(&mut *connection).await?.rows_affected()
                == 1;
        if !is_new {
            // The marker's commit may never have reached a synchronous standby. Only a transaction
            // that writes waits for one, and with that for all before it.
            let spare = literal(&uuid::Uuid::new_v4().to_string());
            let write = format!("{}; delete from {markers} where token = {spare}", insert(&spare));
            raw(write).execute(&mut *connection).await?;
        }
        if self.pruning_is_due() {
            // The hour is for a failover of Redis that brings an earlier segment back.
            let prune = format!(
                "delete from {markers} where stream = {stream} and segment <> {segment} and flushed_at < now() - interval '1 hour'"
            );
            raw(prune).execute(connection).await?;
        }
        Ok(is_new)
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

type Verdict = Result<(), Failure>;

async fn store(
    connection: &mut PgConnection,
    statement: Statement,
) -> Result<Verdict, PostgresError> {
    let query = sqlx::query(AssertSqlSafe(statement.sql)).persistent(false).bind(statement.rows);
    let query = statement.given.into_iter().fold(query, |query, given| query.bind(given));
    blame_rows(query.execute(connection).await.map_err(PostgresError::from))
}

fn blame_rows<T>(outcome: Result<T, PostgresError>) -> Result<Verdict, PostgresError> {
    match outcome {
        Err(PostgresError::Statement { code, message })
            if ROW_ERRORS.iter().any(|class| code.starts_with(class)) =>
        {
            Ok(Err(Failure::rejected(&message)))
        }
        outcome => outcome.map(|_| Ok(())),
    }
}
