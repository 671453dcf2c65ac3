//! A proxy in front of ClickHouse that counts inserts, and can spoil chosen ones.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    routing::post,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::support::{HttpServer, PATIENCE, http_client};

/// What happens to an insert.
pub enum Fault {
    /// It never reaches the server, and is answered with this status and exception code.
    Refused(u16, u32),
    /// The server stores it, and the client gets a gateway's error.
    ReplyLost,
    /// The server gets the first half of it.
    Cut,
    /// It waits in the network, whatever becomes of its client. The test gets a [`Held`].
    Delayed(oneshot::Sender<Held>),
}

pub struct Held(oneshot::Sender<oneshot::Sender<()>>);

impl Held {
    /// Lets the insert reach the server, and waits for the server's answer.
    pub async fn release(self) {
        let (answered, answer) = oneshot::channel();
        self.0.send(answered).unwrap();
        answer.await.unwrap();
    }
}

#[derive(Default)]
struct Plan {
    seen: usize,
    faults: HashMap<usize, Fault>,
    down: bool,
}

pub struct Inserts {
    server: HttpServer,
    plan: Arc<Mutex<Plan>>,
}

type Reply = (StatusCode, HeaderMap, Bytes);
type Shared = (Arc<Mutex<Plan>>, reqwest::Client, String);

impl Inserts {
    pub async fn start(upstream: &str) -> Self {
        let plan = Arc::<Mutex<Plan>>::default();
        let handler = async |State(shared), uri, headers, body| {
            tokio::spawn(pass(shared, uri, headers, body)).await.unwrap()
        };
        let routes = Router::new().route("/", post(handler));
        let routes = routes.layer(axum::extract::DefaultBodyLimit::disable());
        let routes = routes.with_state((plan.clone(), http_client(), upstream.to_owned()));
        Self { server: HttpServer::start(routes).await, plan }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn count(&self) -> usize {
        self.plan.lock().seen
    }

    /// Spoils the `n`th insert from now, counting from 1.
    pub fn spoil(&self, n: usize, fault: Fault) {
        let mut plan = self.plan.lock();
        let number = plan.seen + n;
        plan.faults.insert(number, fault);
    }

    /// Delays the `n`th insert from now. The future ends when it has come.
    pub fn delay(&self, n: usize) -> impl Future<Output = Held> + use<> {
        let (caught, held) = oneshot::channel();
        self.spoil(n, Fault::Delayed(caught));
        async { tokio::time::timeout(PATIENCE, held).await.expect("an insert").unwrap() }
    }

    pub fn set_down(&self, down: bool) {
        self.plan.lock().down = down;
    }
}

async fn pass(
    (plan, client, upstream): Shared,
    uri: Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> Reply {
    let bad_gateway = (StatusCode::BAD_GATEWAY, HeaderMap::new(), Bytes::new());
    let fault = {
        let mut plan = plan.lock();
        if plan.down {
            return bad_gateway;
        }
        let is_insert = uri.query().is_some_and(|query| query.contains("query=INSERT"));
        plan.seen += usize::from(is_insert);
        let number = plan.seen;
        is_insert.then(|| plan.faults.remove(&number)).flatten()
    };
    headers.remove("transfer-encoding");
    let send = async |body: reqwest::Body| {
        let request = client.post(format!("{upstream}{uri}")).headers(headers).body(body);
        let response = request.send().await.ok()?;
        Some((response.status(), response.headers().clone(), response.bytes().await.ok()?))
    };
    let reply = match fault {
        None => send(body.into()).await,
        Some(Fault::Refused(status, code)) => {
            let header = ("x-clickhouse-exception-code".try_into().unwrap(), code.into());
            Some((status.try_into().unwrap(), HeaderMap::from_iter([header]), Bytes::new()))
        }
        Some(Fault::ReplyLost) => send(body.into()).await.and(None),
        Some(Fault::Cut) => {
            let cut = stream::once(async {
                tokio::task::yield_now().await;
                Err("cut")
            });
            let half = stream::iter([Ok(body.slice(..body.len() / 2))]);
            send(reqwest::Body::wrap_stream(half.chain(cut))).await
        }
        Some(Fault::Delayed(caught)) => {
            let (release, released) = oneshot::channel();
            let _ = caught.send(Held(release));
            let Ok(answered) = released.await else { return bad_gateway };
            let reply = send(body.into()).await;
            let _ = answered.send(());
            reply
        }
    };
    reply.unwrap_or(bad_gateway)
}
