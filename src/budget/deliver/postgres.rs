//! A delivery as one transaction, in which each job's marker commits with its statement.
//!
//! It has a connection of its own, closed before its slot is freed. One kept for the next delivery
//! would stay open while another pod took the slot, and so exceed the budget.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use sqlx::{
    AssertSqlSafe, Connection, Encode, PgConnection, Postgres, Row, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgTypeInfo, types::Oid},
};

use super::Outcome;
use crate::{
    api::{Problem, sink_budget::PostgresDelivery},
    budget::queue::{Delivery, Queue, SCHEMES, array},
    store::{
        Endpoint,
        postgres::{PostgresError, connect, literal},
    },
    worker::Secrets,
};

/// How often the server looks for a lost connection while a statement runs.
pub const CONNECTION_CHECK: Duration = Duration::from_millis(100);
/// Postgres cuts a longer name short, and DNS refuses one.
const NAME_BYTES: usize = 63;
/// One delivery in so many also deletes old markers.
const PRUNING_TURN: i64 = 61;

pub struct Sink {
    endpoint: Endpoint,
    spec: PostgresDelivery,
}

#[derive(Deserialize)]
struct Job<'a> {
    id: i64,
    #[serde(borrow)]
    payload: &'a RawValue,
}

impl Sink {
    pub fn resolve(spec: &PostgresDelivery, secrets: &Secrets) -> Result<Self, Problem> {
        Ok(Self {
            endpoint: Endpoint::resolve(&spec.endpoint, SCHEMES, secrets)?,
            spec: spec.clone(),
        })
    }

    pub async fn apply(&self, queue: &Queue, delivery: &Delivery, timeout: Duration) -> Outcome {
        let endpoint = match self.endpoint_of(&delivery.org) {
            Ok(endpoint) => endpoint,
            Err(cause) => return Outcome::Failed(cause.into()),
        };
        let horizon = match delivery.lease % PRUNING_TURN {
            0 => horizon(queue).await,
            _ => None,
        };
        let down = |error: PostgresError| Outcome::down(format!("{endpoint}: {error}"));
        let mut connection = match connect(&endpoint).await {
            Ok(connection) => connection,
            Err(error) => return down(error),
        };
        let jobs: Vec<Job> =
            serde_json::from_str(delivery.jobs.get()).expect("weir.claim wrote it");
        let outcome = match mark(&mut connection, queue, delivery, &jobs, timeout, horizon).await {
            Err(error) => down(error),
            Ok(new) => match self
                .run(
                    &mut connection,
                    delivery,
                    jobs.into_iter().filter(|it| new.contains(&it.id)).collect(),
                )
                .await
            {
                Ok(()) => Outcome::Done,
                Err(error) if is_outage(&error) => down(error.into()),
                Err(error) => Outcome::Failed(PostgresError::from(error).to_string()),
            },
        };
        let _ = connection.close().await;
        outcome
    }

    async fn run(
        &self,
        connection: &mut PgConnection,
        delivery: &Delivery,
        jobs: Vec<Job<'_>>,
    ) -> sqlx::Result<()> {
        for job in jobs {
            let statement =
                sqlx::query(AssertSqlSafe(self.spec.statement.as_str())).persistent(false);
            let statement =
                statement.bind(Jsonb(job.payload)).bind(&delivery.org).bind(&delivery.group);
            statement.execute(&mut *connection).await?;
        }
        sqlx::raw_sql("commit").execute(connection).await?;
        Ok(())
    }

    /// An org's name fills one label of the host at most, and no two names lead to one place.
    fn endpoint_of(&self, org: &str) -> Result<Endpoint, &'static str> {
        let mut endpoint = self.endpoint.clone();
        if let Some(template) = &self.spec.host {
            let host = template.replace("<org>", org);
            let plain =
                org.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
            let fits = host.split('.').all(|label| label.len() <= NAME_BYTES);
            if (template.contains("<org>") && !plain)
                || !fits
                || endpoint.url.set_host(Some(&host)).is_err()
            {
                return Err(
                    "the org's name cannot be part of a host: it takes a-z, 0-9 and -, and 63 bytes",
                );
            }
        }
        if let Some(database) =
            self.spec.database.as_ref().map(|template| template.replace("<org>", org))
        {
            if database.len() > NAME_BYTES {
                return Err("the org's name makes the database's longer than 63 bytes");
            }
            endpoint.url.query_pairs_mut().append_pair("dbname", &database);
        }
        Ok(endpoint)
    }
}

/// A full disk or a shutdown. Any other lack of resources may be the job's own doing.
fn is_outage(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
    code == "53100" || code.starts_with("57P")
}

/// The time before which no job of the queue can run again, less a day for late commits.
async fn horizon(queue: &Queue) -> Option<String> {
    let query =
        format!("select ((weir.queue_named({})).horizon - interval '1 day')::text", queue.quoted);
    queue.one::<(String,)>(query).await.ok().map(|(time,)| time)
}

/// Opens the transaction and inserts the markers. Returns the ids of the jobs that had none.
async fn mark(
    connection: &mut PgConnection,
    queue: &Queue,
    delivery: &Delivery,
    jobs: &[Job<'_>],
    timeout: Duration,
    horizon: Option<String>,
) -> Result<Vec<i64>, PostgresError> {
    let millis = |time: Duration| time.as_millis().min(i32::MAX as u128);
    let (queue, times, ids) =
        (&queue.quoted, literal(&delivery.enqueued_at), array(jobs.iter().map(|it| it.id)));
    let prune = horizon.map(|horizon| {
        format!(
            "delete from weir_delivered where ctid = any (array(select ctid from weir_delivered \
             where queue = {queue} and enqueued_at < {} limit {} for update skip locked));",
            literal(&horizon),
            jobs.len() as i64 * PRUNING_TURN * 4 + 1000,
        )
    });
    let sql = format!(
        include_str!("mark.sql"),
        check = millis(CONNECTION_CHECK),
        timeout = millis(timeout),
        term = millis(delivery.term),
        prune = prune.unwrap_or_default(),
        queue = queue,
        times = times,
        ids = ids,
    );
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await?;
    Ok(rows.iter().filter_map(|row| row.try_get("job_id").ok()).collect())
}

struct Jsonb<'a>(&'a RawValue);

impl Type<Postgres> for Jsonb<'_> {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(3802))
    }
}

impl Encode<'_, Postgres> for Jsonb<'_> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        // The version of the binary format, which is otherwise the text.
        buffer.push(1);
        buffer.extend_from_slice(self.0.get().as_bytes());
        Ok(IsNull::No)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_orgs_name_cannot_steer_a_delivery_to_another_host() {
        let spec = json!({"url": "postgres://db/app", "host": "<org>.sinks", "database": "<org>", "statement": ""});
        let sink =
            Sink::resolve(&serde_json::from_value(spec).unwrap(), &Secrets::default()).unwrap();
        assert_eq!(sink.endpoint_of("acme-1").unwrap().to_string(), "acme-1.sinks");
        for org in [
            "other.example.",
            "a@b",
            "a:1",
            "a/b",
            "a#",
            "a?host=b",
            "Acme",
            "ａ",
            "%61",
            &"a".repeat(64),
        ] {
            assert!(sink.endpoint_of(org).is_err(), "{org}");
        }
    }
}
