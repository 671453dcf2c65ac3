//! A handler of SinkBudget's deliveries, which records what it sees.

use std::{collections::HashMap, sync::Arc};

use axum::{Router, body::Bytes, http::StatusCode, routing::post};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::HttpServer;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Posted {
    pub queue: String,
    pub org: String,
    pub group: String,
    pub fencing_token: i64,
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    pub id: i64,
    pub attempt: u32,
    pub payload: Value,
}

/// A status, and a value for `Retry-After`.
pub type Reply = (u16, &'static str);

#[derive(Default)]
pub struct Seen {
    pub begun: Vec<Posted>,
    /// The payloads that were answered with 200, by org and group.
    pub done: HashMap<(String, String), Vec<Value>>,
    /// The requests that are open, by org. One whose client has gone is not.
    pub open: HashMap<String, usize>,
    pub peaks: HashMap<String, usize>,
}

pub struct Handler {
    pub seen: Arc<Mutex<Seen>>,
    server: HttpServer,
}

struct Open(Arc<Mutex<Seen>>, String);

impl Drop for Open {
    fn drop(&mut self) {
        *self.0.lock().open.get_mut(&self.1).unwrap() -= 1;
    }
}

impl Handler {
    pub async fn start<F: Future<Output = Reply> + Send>(
        work: impl Fn(Posted) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = seen.clone();
        let handle = async move |body: Bytes| {
            let posted: Posted = serde_json::from_slice(&body).unwrap();
            let _open = {
                let seen = &mut *shared.lock();
                let open = seen.open.entry(posted.org.clone()).or_default();
                *open += 1;
                let peak = seen.peaks.entry(posted.org.clone()).or_default();
                *peak = (*peak).max(*open);
                seen.begun.push(posted.clone());
                Open(shared.clone(), posted.org.clone())
            };
            let (status, retry_after) = work(posted.clone()).await;
            if status == 200 {
                let payloads = posted.jobs.into_iter().map(|job| job.payload);
                shared.lock().done.entry((posted.org, posted.group)).or_default().extend(payloads);
            }
            (
                StatusCode::from_u16(status).unwrap(),
                [("retry-after", retry_after)],
                "the handler's words",
            )
        };
        Self { seen, server: HttpServer::start(Router::new().route("/", post(handle))).await }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// How many jobs it has answered with 200.
    pub fn done(&self) -> usize {
        self.seen.lock().done.values().map(Vec::len).sum()
    }

    pub fn open(&self, org: &str) -> usize {
        self.seen.lock().open.get(org).copied().unwrap_or(0)
    }

    pub async fn wait_until_done(&self, jobs: usize) {
        super::eventually(&format!("{jobs} jobs"), async || {
            super::ensure(self.done() >= jobs, self.done())
        })
        .await;
    }

    pub async fn wait_until_open(&self, org: &str, requests: usize) {
        let what = format!("{requests} open requests of {org}");
        super::eventually(&what, async || {
            super::ensure(self.open(org) == requests, self.open(org))
        })
        .await;
    }
}
