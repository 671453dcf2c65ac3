//! Calls on the queue's database.
//!
//! Each is one message of the simple protocol: one round trip and one transaction, with nothing left
//! on the connection. So it works behind any transaction pooler.

use std::{fmt, time::Duration};

use serde_json::value::RawValue;
use sqlx::{AssertSqlSafe, FromRow, Row, postgres::PgRow};

use super::config::Config;
use crate::{
    api::{Problem, Reason},
    engine::Claimant,
    store::postgres::{Pool, PostgresError, Reasons, Server, literal, within},
};

const TIMEOUT: Duration = Duration::from_secs(20);

/// A lease on a group, and its next jobs.
pub struct Delivery {
    pub lease: i64,
    pub org: String,
    pub group: String,
    /// An array of `{id, attempt, payload}`.
    pub jobs: Box<RawValue>,
    /// When each was enqueued, as the text of a Postgres array.
    pub enqueued_at: String,
    /// Whether a worker has died with it.
    pub suspect: bool,
    pub term: Duration,
}

impl Delivery {
    /// If one more crash could make its job a dead letter: how many such last attempts it has had.
    pub fn earlier_trials(&self, max_attempts: i64) -> Option<u32> {
        #[derive(serde::Deserialize)]
        struct Job {
            attempt: i64,
        }
        let [job]: [Job; 1] =
            self.suspect.then(|| serde_json::from_str(self.jobs.get()).ok())??;
        (job.attempt - max_attempts).try_into().ok()
    }
}

impl FromRow<'_, PgRow> for Delivery {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let jobs = RawValue::from_string(row.try_get_unchecked("jobs")?);
        Ok(Self {
            lease: row.try_get("lease")?,
            org: row.try_get("org")?,
            group: row.try_get("group_key")?,
            jobs: jobs.map_err(|error| sqlx::Error::Decode(error.into()))?,
            enqueued_at: row.try_get_unchecked("enqueued_at")?,
            suspect: row.try_get("suspect")?,
            term: Duration::from_secs_f64(row.try_get("lease_seconds")?),
        })
    }
}

/// A handle on a queue. It prints as its server.
pub struct Queue {
    pub name: String,
    /// Its name in a statement.
    pub quoted: String,
    pool: Pool,
}

impl Queue {
    pub fn new(Config { server, name }: Config) -> Self {
        Self { quoted: literal(&name), name, pool: Pool::new(server) }
    }

    pub fn server(&self) -> &Server {
        self.pool.server()
    }

    pub async fn run(&self, sql: String) -> Result<(), Problem> {
        self.transact(sql, TIMEOUT).await.map(drop).map_err(|error| self.explain(&error))
    }

    pub async fn all<T: for<'r> FromRow<'r, PgRow>>(&self, sql: String) -> Result<Vec<T>, Problem> {
        let rows = self.transact(sql, TIMEOUT).await.map_err(|error| self.explain(&error))?;
        rows.iter().map(T::from_row).collect::<Result<_, _>>().map_err(|error| {
            Problem::new(Reason::PostgresFailed, format!("{self} gave an odd answer: {error}."))
        })
    }

    /// Runs a query that always gives one row.
    pub async fn one<T: for<'r> FromRow<'r, PgRow>>(&self, sql: String) -> Result<T, Problem> {
        let row = self.all(sql).await?.pop();
        row.ok_or_else(|| Problem::new(Reason::PostgresFailed, format!("{self} gave no answer.")))
    }

    /// Runs `sql` at the isolation level that the functions need, whatever the database's default.
    pub async fn transact(
        &self,
        sql: String,
        limit: Duration,
    ) -> Result<Vec<PgRow>, PostgresError> {
        self.send(format!("set transaction isolation level read committed; {sql}"), limit).await
    }

    /// Runs `sql` as it is.
    pub async fn send(&self, sql: String, limit: Duration) -> Result<Vec<PgRow>, PostgresError> {
        let rows = within(limit, async {
            let mut pooled = self.pool.take().await?;
            let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut pooled.connection).await?;
            self.pool.keep(pooled);
            Ok(rows)
        });
        rows.await.inspect_err(|_| self.pool.clear())
    }

    /// The refusal of `claimant`, since the queue is `owner`'s.
    pub fn refusal(&self, claimant: &Claimant, owner: &str) -> Problem {
        claimant.refusal(format_args!("Queue {:?}", self.name), "SinkBudget", owner)
    }

    pub fn explain(&self, error: &PostgresError) -> Problem {
        let (reason, fix) = match error {
            PostgresError::Statement { code, .. } if code == "42501" => {
                (Reason::PostgresAuthFailed, "Connect as the owner of the schema weir")
            }
            PostgresError::Statement { .. } => (Reason::PostgresFailed, "Check its log"),
            other => other.reason(Reasons {
                unreachable: Reason::PostgresUnreachable,
                login: Reason::PostgresAuthFailed,
                missing: Reason::PostgresUnsupported,
            }),
        };
        Problem::new(reason, format!("{self}: {error}. {fix}."))
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Postgres at {}", self.server())
    }
}

/// `text` in a statement, or NULL.
pub fn nullable(text: Option<&str>) -> String {
    text.map_or("null".into(), literal)
}

/// `numbers` in a statement.
pub fn array(numbers: impl IntoIterator<Item = i64>) -> String {
    let numbers: Vec<_> = numbers.into_iter().map(|number| number.to_string()).collect();
    format!("'{{{}}}'::bigint[]", numbers.join(","))
}
