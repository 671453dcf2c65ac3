//! A Postgres with the queue `a`, and its SinkBudget.

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, PgConnection};

use crate::support::{Handler, Manifest, Posted, Postgres, Reply};

pub const OK: Reply = (200, "");

pub struct Rig {
    pub postgres: Postgres,
    pub budget: Manifest,
}

impl Rig {
    /// Installs the schema and the queue, with `fields` in the spec.
    pub async fn start(fields: Value) -> Self {
        let postgres = Postgres::start().await;
        let spec = json!({
            "postgres": {"urlSecretRef": {"name": "keys", "key": "queue"}},
            "budget": {"default": 2},
            "retry": {"backoff": "10ms"},
        });
        let mut budget = Manifest::new("SinkBudget", spec);
        budget.secrets = json!({"queue": postgres.url()});
        budget.set(fields);
        budget.once().await.success();
        Self { postgres, budget }
    }

    /// Sends deliveries to a handler that does `work`.
    pub async fn handle<F: Future<Output = Reply> + Send>(
        &mut self,
        work: impl Fn(Posted) -> F + Clone + Send + Sync + 'static,
    ) -> Handler {
        let handler = Handler::start(work).await;
        self.budget.resource["spec"]["deliver"]["http"] = json!({"url": handler.url()});
        handler
    }

    /// Enqueues the payloads 0 to `jobs` - 1 in each of the groups `g0` to `g{groups - 1}`.
    pub async fn fill(&self, org: &str, groups: u32, jobs: u32) {
        let sql = format!(
            "select weir.enqueue_all('a', array_agg('{org}'::text), array_agg('g' || n % {groups}), array_agg(to_jsonb(n / {groups}))) \
             from generate_series(0, {groups} * {jobs} - 1) n"
        );
        self.postgres.execute(&sql).await;
    }

    pub async fn wait_until(&self, query: &str, value: &str) {
        self.postgres.wait_until(query, value).await;
    }

    pub async fn wait_until_empty(&self) {
        self.wait_until("select count(*) from weir.jobs", "0").await;
    }

    /// The message of the error that `sql` raises.
    pub async fn refusal(&self, sql: &str) -> String {
        let outcome =
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.postgres.connect().await).await;
        outcome.expect_err(sql).to_string()
    }
}

pub async fn execute(connection: &mut PgConnection, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql))
        .execute(connection)
        .await
        .unwrap_or_else(|error| panic!("{sql}: {error}"));
}

/// A handler's work that never ends.
pub async fn hang(_: Posted) -> Reply {
    std::future::pending().await
}

/// The jobs that one large claim gets, each as `GROUP:PAYLOAD`. It completes them.
pub async fn take_all(postgres: &Postgres) -> Vec<String> {
    let claim = "with claimed as materialized (select * from weir.claim('a', 60, 100)) \
        select group_key || ':' || (job ->> 'payload') from claimed, json_array_elements(jobs) job order by 1";
    let jobs = postgres.column(claim).await;
    postgres
        .execute(
            "select weir.complete_all(array(select lease from weir.groups where job_ids <> '{}'))",
        )
        .await;
    jobs
}
