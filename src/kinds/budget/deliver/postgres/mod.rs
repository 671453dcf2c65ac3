//! A delivery as one transaction, in which each job's marker commits with its statement.
//!
//! Its connection belongs to its slot. That is closed before the slot is freed, or passes with the slot
//! to the org's next delivery. One kept any longer would stay open while another pod took the slot.

mod check;

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::value::RawValue;
use sqlx::{
    AssertSqlSafe, Connection, Encode, PgConnection, Postgres, Row, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgDatabaseError, PgErrorPosition, PgTypeInfo, types::Oid},
};

use super::Outcome;
use crate::{
    api::{Problem, sink_budget::PostgresDelivery},
    kinds::budget::queue::{Delivery, Queue, array},
    store::{
        Secrets,
        postgres::{DURABLE, PostgresError, Server, commit, literal},
    },
};

/// How often the server looks for a lost connection while a statement runs.
pub const CONNECTION_CHECK: Duration = Duration::from_millis(100);
/// Postgres cuts a longer name short, and DNS refuses one.
const NAME_BYTES: usize = 63;
/// One delivery in so many also deletes old markers.
const PRUNING_TURN: i64 = 61;
/// How long one org may keep a connection, and so one of a pod's places, while other orgs wait for theirs.
const LONGEST_TURN: Duration = Duration::from_secs(2);

/// A connection to an org's sink, between two of its deliveries.
pub struct Kept {
    connection: PgConnection,
    opened: Instant,
}

impl Kept {
    pub async fn close(self) {
        let _ = self.connection.close().await;
    }
}

pub struct Statement {
    server: Server,
    spec: PostgresDelivery,
}

#[derive(Deserialize)]
struct Job<'a> {
    id: i64,
    #[serde(borrow)]
    payload: &'a RawValue,
}

impl Statement {
    pub fn resolve(spec: &PostgresDelivery, secrets: &Secrets) -> Result<Self, Problem> {
        Ok(Self { server: Server::resolve(&spec.endpoint, secrets)?, spec: spec.clone() })
    }

    /// `is_at_work` is true only while the jobs' own statements run. `kept` has the slot's connection,
    /// before and after, if it has one.
    pub async fn apply(
        &self,
        queue: &Queue,
        delivery: &Delivery,
        timeout: Duration,
        is_at_work: &AtomicBool,
        kept: &mut Option<Kept>,
    ) -> Outcome {
        is_at_work.store(false, Relaxed);
        let server = match self.server_of(&delivery.org) {
            Ok(server) => server,
            Err(cause) => return Outcome::Failed(cause.into()),
        };
        let horizon = match delivery.lease % PRUNING_TURN {
            0 => horizon(queue).await,
            _ => None,
        };
        let down = |error: PostgresError| Outcome::down(format!("{server}: {error}"));
        let is_new = kept.is_none();
        let Kept { mut connection, opened } = match kept.take() {
            Some(kept) => kept,
            None => match server.connect().await {
                Ok(connection) => Kept { connection, opened: Instant::now() },
                Err(error) => return down(error),
            },
        };
        let transaction = async {
            if is_new {
                let create = format!(include_str!("create.sql"), schema = server.choose_schema());
                sqlx::raw_sql(AssertSqlSafe(create))
                    .execute(&mut connection)
                    .await
                    .map_err(|it| down(it.into()))?;
            }
            let marked = mark(&mut connection, &server, queue, delivery, timeout, horizon);
            let new_jobs = marked.await.map_err(down)?;
            is_at_work.store(true, Relaxed);
            self.run(&mut connection, delivery, new_jobs).await.map_err(|error| {
                match is_the_sinks_fault(&error) {
                    true => down(error.into()),
                    false => Outcome::Failed(PostgresError::from(error).to_string()),
                }
            })?;
            is_at_work.store(false, Relaxed);
            commit(&mut connection).await.map_err(|error| match error {
                // A deferred constraint or trigger.
                PostgresError::Statement { .. } => Outcome::Failed(error.to_string()),
                error => down(error),
            })
        };
        let outcome = transaction.await.err().unwrap_or(Outcome::Done);
        let used = Kept { connection, opened };
        if outcome == Outcome::Done && opened.elapsed() < LONGEST_TURN {
            *kept = Some(used);
        } else {
            used.close().await;
        }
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
        Ok(())
    }

    /// An org's name fills one label of the host at most, and no two names lead to one place.
    fn server_of(&self, org: &str) -> Result<Server, &'static str> {
        let mut server = self.server.clone();
        if let Some(template) = &self.spec.host {
            let host = template.replace("<org>", org);
            let plain =
                org.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
            let fits = host.split('.').all(|label| label.len() <= NAME_BYTES);
            let is_usable = fits && (plain || !template.contains("<org>"));
            server = server.on_host(&host).filter(|_| is_usable).ok_or(
                "the org's name cannot be part of a host: it takes a-z, 0-9 and -, and 63 bytes",
            )?;
        }
        if let Some(database) =
            self.spec.database.as_ref().map(|template| template.replace("<org>", org))
        {
            if database.len() > NAME_BYTES {
                return Err("the org's name makes the database's longer than 63 bytes");
            }
            server = server.in_database(database);
        }
        Ok(server)
    }
}

/// A full disk, a shutdown, a server that has turned read-only, a missing privilege, or a statement
/// that does not parse. Any other error, or lack of resources, may be the job's own doing.
fn is_the_sinks_fault(error: &sqlx::Error) -> bool {
    let Some(error) =
        error.as_database_error().and_then(|it| it.try_downcast_ref::<PgDatabaseError>())
    else {
        return false;
    };
    let is_in_statement = matches!(error.position(), Some(PgErrorPosition::Original(_)));
    let code = error.code();
    ["53100", "25006", "42501"].contains(&code) || code.starts_with("57P") || is_in_statement
}

/// The time before which no job of the queue can run again, less a day for late commits.
async fn horizon(queue: &Queue) -> Option<String> {
    let query =
        format!("select ((weir.queue_named({})).horizon - interval '1 day')::text", queue.quoted);
    queue.one::<(String,)>(query).await.ok().map(|(time,)| time)
}

/// Opens the transaction and inserts the markers. Returns the jobs that had none.
async fn mark<'a>(
    connection: &mut PgConnection,
    server: &Server,
    queue: &Queue,
    delivery: &'a Delivery,
    timeout: Duration,
    horizon: Option<String>,
) -> Result<Vec<Job<'a>>, PostgresError> {
    let mut jobs: Vec<Job> =
        serde_json::from_str(delivery.jobs.get()).expect("weir.claim wrote it");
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
        schema = server.choose_schema(),
        durable = DURABLE,
        check = millis(CONNECTION_CHECK),
        timeout = millis(timeout),
        term = millis(delivery.term),
        prune = prune.unwrap_or_default(),
        queue = queue,
        times = times,
        ids = ids,
    );
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut *connection).await?;
    let new: Vec<i64> = rows.iter().map(|row| row.try_get("job_id")).collect::<Result<_, _>>()?;
    jobs.retain(|job| new.contains(&job.id));
    if jobs.is_empty() {
        // The commit of those markers may never have reached a synchronous standby. Only a
        // transaction that writes waits for one, and with that for all before it.
        let row = format!("({queue}, '-infinity'::timestamptz, {})", delivery.lease);
        let write = format!(
            "insert into weir_delivered values {row}; delete from weir_delivered where (queue, enqueued_at, job_id) = {row}"
        );
        sqlx::raw_sql(AssertSqlSafe(write)).execute(connection).await?;
    }
    Ok(jobs)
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
        let sink = Statement::resolve(&serde_json::from_value(spec).unwrap(), &Secrets::default())
            .unwrap();
        assert_eq!(sink.server_of("acme-1").unwrap().to_string(), "acme-1.sinks");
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
            assert!(sink.server_of(org).is_err(), "{org}");
        }
    }
}
