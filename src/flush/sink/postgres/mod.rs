//! The Postgres sink. A batch's rows commit with a marker that holds its token.
//!
//! The marker is inserted first, and the lease is checked last. So a stale holder either has the marker
//! locked, and its successor waits to see what it does, or fails that check.

mod describe;
mod statement;

use std::{fmt, sync::Arc, time::Duration};

use describe::{Description, readings};
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, PgConnection};
use statement::Statement;
use tokio::time::Instant;

use super::{Attempt, Batch, Failure, abridge, off_the_runtime};
use crate::{
    api::{
        Problem, Reason,
        buffer_flush::{PostgresSink, UnknownFields},
    },
    flush::rows::Screened,
    store::{
        Endpoint,
        lease::Lease,
        postgres::{Pool, PostgresError, within},
    },
    worker::Secrets,
};

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const INSERT_TIMEOUT: Duration = Duration::from_secs(300);
const PRUNING_PAUSE: Duration = Duration::from_secs(60);
/// The classes of SQLSTATE that a row can cause: bad data, a constraint, the syntax of a value such
/// as a `tsvector`, a limit, a trigger's refusal.
const ROW_ERRORS: [&str; 7] = ["22", "23", "42601", "44", "54", "P0001", "P0004"];

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    endpoint: Endpoint,
    table: String,
    unknown_fields: UnknownFields,
}

impl Settings {
    pub fn resolve(
        spec: &PostgresSink,
        unknown_fields: UnknownFields,
        secrets: &Secrets,
    ) -> Result<Self, Problem> {
        let endpoint = Endpoint::resolve(&spec.endpoint, ["postgres", "postgresql"], secrets)?;
        Ok(Self { endpoint, table: spec.table.clone(), unknown_fields })
    }
}

pub struct Postgres {
    settings: Settings,
    pool: Pool,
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
            pool: Pool::new(settings.endpoint.clone()),
            settings,
            pruning_due: Instant::now().into(),
        }
    }

    pub async fn inspect(self: &Arc<Self>) -> Result<Table, Problem> {
        let described = within(QUERY_TIMEOUT, async {
            let mut connection = self.pool.take().await?;
            let (schemas, names) = readings(&self.settings.table);
            let query = sqlx::query_scalar(include_str!("describe.sql")).bind(schemas).bind(names);
            let json: Option<String> = query.fetch_optional(&mut connection).await?;
            self.pool.keep(connection);
            Ok(json)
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
            other => other.reason([
                Reason::SinkUnreachable,
                Reason::SinkAuthFailed,
                Reason::SinkNotFound,
            ]),
        };
        let (endpoint, error) = (&self.settings.endpoint, abridge(&error.to_string()));
        Problem::new(reason, format!("Postgres at {endpoint}: {error}. {fix}."))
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
        let stored = within(INSERT_TIMEOUT, async {
            let mut connection = self.sink.pool.take().await?;
            let is_new = self.begin(&mut connection, &batch, lease).await?;
            let verdict = match objection {
                _ if !is_new => Ok(()),
                Some(objection) => Err(objection),
                None => store(&mut connection, statement).await?,
            };
            let verdict = verdict.and_then(|()| lease.check().map_err(Failure::Refused));
            let end = sqlx::raw_sql(if verdict.is_ok() { "commit" } else { "rollback" });
            let verdict = verdict.and(blame_rows(end.execute(&mut connection).await)?);
            self.sink.pool.keep(connection);
            Ok(verdict)
        });
        let verdict = stored.await.map_err(|error| match &error {
            PostgresError::Statement { code, .. } if code.starts_with("42") => {
                Failure::Refused(self.sink.explain(error))
            }
            _ => Failure::Unknown(self.sink.explain(error)),
        });
        verdict?.map(|()| screened)
    }

    /// Opens the transaction, and returns whether the batch is new to the table.
    async fn begin(
        &self,
        connection: &mut PgConnection,
        batch: &Batch,
        lease: &Lease,
    ) -> Result<bool, PostgresError> {
        if self.description.markers.is_none() {
            // Two of these at once would collide in the catalog.
            let create = self.description.create_markers();
            let create =
                format!("select pg_advisory_xact_lock(hashtext('weir_flushed')); {create}");
            sqlx::raw_sql(AssertSqlSafe(create)).execute(&mut *connection).await?;
        }
        // The first timeout ends the transaction of a frozen holder, which its successor waits for.
        let begin = format!(
            "begin isolation level read committed; \
             set local idle_in_transaction_session_timeout = {}; set local statement_timeout = {}; \
             select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'",
            lease.duration().as_millis().min(i32::MAX as u128),
            INSERT_TIMEOUT.as_millis(),
        );
        sqlx::raw_sql(AssertSqlSafe(begin)).execute(&mut *connection).await?;

        let markers = self.description.marker_table();
        let mark = format!("insert into {markers} values ($1, $2, $3) on conflict do nothing");
        let mark = sqlx::query(AssertSqlSafe(mark)).bind(&batch.token);
        let marked =
            mark.bind(&batch.stream).bind(&batch.segment).execute(&mut *connection).await?;
        if self.pruning_is_due() {
            // The hour is for a failover of Redis that brings an earlier segment back.
            let prune = format!(
                "delete from {markers} where stream = $1 and segment <> $2 and flushed_at < now() - interval '1 hour'"
            );
            let prune = sqlx::query(AssertSqlSafe(prune)).bind(&batch.stream).bind(&batch.segment);
            prune.execute(connection).await?;
        }
        Ok(marked.rows_affected() == 1)
    }

    fn pruning_is_due(&self) -> bool {
        let (mut due, now) = (self.sink.pruning_due.lock(), Instant::now());
        now >= *due && std::mem::replace(&mut *due, now + PRUNING_PAUSE) <= now
    }
}

type Verdict = Result<(), Failure>;

async fn store(
    connection: &mut PgConnection,
    statement: Statement,
) -> Result<Verdict, PostgresError> {
    let query = sqlx::query(AssertSqlSafe(statement.sql)).persistent(false).bind(statement.rows);
    let query = statement.given.into_iter().fold(query, |query, given| query.bind(given));
    blame_rows(query.execute(connection).await)
}

fn blame_rows<T>(outcome: sqlx::Result<T>) -> Result<Verdict, PostgresError> {
    match outcome.map_err(PostgresError::from) {
        Err(PostgresError::Statement { code, message })
            if ROW_ERRORS.iter().any(|class| code.starts_with(class)) =>
        {
            Ok(Err(Failure::rejected(&message)))
        }
        outcome => outcome.map(|_| Ok(())),
    }
}
