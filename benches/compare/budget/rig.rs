//! A queue on a durable Postgres, and the ways to drain it.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{Router, routing::post};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    support::{HttpServer, Manifest, Postgres, Process},
    table::Figure,
};

pub const WINDOW: Duration = Duration::from_secs(5);

pub struct Rig {
    pub postgres: Postgres,
    pub budget: Manifest,
}

/// Deals `jobs` out to eight groups of each org.
pub fn enqueue_sql(queue: &str, orgs: u64, Range { start, end }: Range<u64>) -> String {
    format!(
        "select weir.enqueue_all('{queue}', array_agg((n % {orgs})::text), array_agg((n / {orgs} % 8)::text), \
         array_agg(jsonb_build_object('org', n % {orgs}))) from generate_series({start}, {end} - 1) n"
    )
}

impl Rig {
    pub async fn start() -> Self {
        let postgres = Postgres::start_durable().await;
        let mut budget = Manifest::new("SinkBudget", json!({}));
        budget.secrets = json!({"queue": postgres.url()});
        Self { postgres, budget }
    }

    /// Makes the queue anew, with `fields` in its spec, and with `jobs` waiting.
    pub async fn reset(&mut self, fields: Value, orgs: u64, jobs: u64) {
        self.postgres.execute("drop schema if exists weir cascade").await;
        let queue = json!({"urlSecretRef": {"name": "keys", "key": "queue"}});
        self.budget.resource["spec"] = json!({"postgres": queue, "budget": {"default": 4}});
        self.budget.once().await.success();
        self.budget.set(fields);
        for first in (0..jobs).step_by(500_000) {
            self.enqueue(orgs, first, jobs.min(first + 500_000)).await;
        }
        self.postgres.execute("vacuum analyze").await;
        self.postgres.execute("checkpoint").await;
    }

    pub async fn enqueue(&self, orgs: u64, first: u64, end: u64) {
        self.postgres.execute(&enqueue_sql("a", orgs, first..end)).await;
    }

    pub async fn serve(&self) -> Process {
        let mut worker = self.budget.serve();
        worker.wait_for_output("is open").await;
        worker
    }

    /// Drains through the SQL functions, on one connection for each core, with a handler in this process.
    pub async fn drain(&self, jobs_per_delivery: i32, window: Duration) -> Figure {
        let (started, done) = (Instant::now(), AtomicU64::new(0));
        let worker = async |_| {
            let (mut connection, mut completed) =
                (self.postgres.connect().await, Vec::<i64>::new());
            loop {
                let wanted = if started.elapsed() < window { 200 } else { 0 };
                let claim = sqlx::query_as(
                    "select lease, jobs::text from weir.claim('a', $1, $2, true, $3)",
                );
                let claim = claim.bind(wanted).bind(jobs_per_delivery).bind(&completed);
                let claimed: Vec<(i64, String)> = claim.fetch_all(&mut connection).await.unwrap();
                for (_, jobs) in &claimed {
                    done.fetch_add(
                        serde_json::from_str::<Vec<Value>>(jobs).unwrap().len() as u64,
                        Relaxed,
                    );
                }
                completed = claimed.into_iter().map(|(lease, _)| lease).collect();
                let any_left = sqlx::query_scalar::<_, bool>("select exists (table weir.jobs)");
                if completed.is_empty()
                    && (wanted == 0 || !any_left.fetch_one(&mut connection).await.unwrap())
                {
                    return;
                }
            }
        };
        join_all((0..2).map(worker)).await;
        Figure::rate(done.into_inner(), started.elapsed())
    }

    /// Drains through `weir run` and a handler on loopback that does nothing.
    pub async fn drain_over_http(&mut self, concurrency: u32, jobs_per_delivery: u64) -> Figure {
        let seen = Arc::new(parking_lot::Mutex::new((0, Instant::now())));
        let shared = seen.clone();
        let handle = async move |body: axum::body::Bytes| {
            let jobs =
                serde_json::from_slice::<Value>(&body).unwrap()["jobs"].as_array().unwrap().len();
            let mut seen = shared.lock();
            *seen = (seen.0 + jobs as u64, Instant::now());
        };
        let server = HttpServer::start(Router::new().route("/", post(handle))).await;
        let deliver = json!({"http": {"url": server.url}, "concurrency": concurrency, "jobsPerDelivery": jobs_per_delivery});
        self.budget.set(json!({"deliver": deliver}));
        let (started, _worker) = (Instant::now(), self.budget.serve());
        tokio::time::sleep(WINDOW).await;
        let (done, last) = *seen.lock();
        Figure::rate(done, last - started)
    }
}
