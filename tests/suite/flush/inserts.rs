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
    /// It never reaches the server, and is answered with an empty 200.
    Swallowed,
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
    seen_as_json: usize,
    faults: HashMap<usize, Fault>,
    down: bool,
    /// Requests go to each of these in turn.
    upstreams: Vec<String>,
    drops_parameters: bool,
    last_login: Option<String>,
}

pub struct Inserts {
    server: HttpServer,
    plan: Arc<Mutex<Plan>>,
}

type Reply = (StatusCode, HeaderMap, Bytes);
type Shared = (Arc<Mutex<Plan>>, reqwest::Client);

impl Inserts {
    pub async fn start(upstream: &str) -> Self {
        let plan =
            Arc::new(Mutex::new(Plan { upstreams: vec![upstream.into()], ..Plan::default() }));
        let handler = async |State(shared), uri, headers, body| {
            tokio::spawn(pass(shared, uri, headers, body)).await.unwrap()
        };
        let routes = Router::new().route("/", post(handler));
        let routes = routes.layer(axum::extract::DefaultBodyLimit::disable());
        let routes = routes.with_state((plan.clone(), http_client()));
        Self { server: HttpServer::start(routes).await, plan }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn count(&self) -> usize {
        self.plan.lock().seen
    }

    /// How many of them left the parsing to the server.
    pub fn count_as_json(&self) -> usize {
        self.plan.lock().seen_as_json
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

    /// Sends requests to each of `upstreams` in turn.
    pub fn balance(&self, upstreams: &[&str]) {
        self.plan.lock().upstreams = upstreams.iter().map(|it| it.to_string()).collect();
    }

    /// Passes on only the parameters that chproxy does.
    pub fn drop_parameters(&self) {
        self.plan.lock().drops_parameters = true;
    }

    /// The header `Authorization` of the last request.
    pub fn last_login(&self) -> Option<String> {
        self.plan.lock().last_login.clone()
    }

    pub fn set_down(&self, down: bool) {
        self.plan.lock().down = down;
    }
}

async fn pass((plan, client): Shared, uri: Uri, mut headers: HeaderMap, body: Bytes) -> Reply {
    let bad_gateway = (StatusCode::BAD_GATEWAY, HeaderMap::new(), Bytes::new());
    let (fault, url) = {
        let mut plan = plan.lock();
        if plan.down {
            return bad_gateway;
        }
        let is_insert = uri.query().is_some_and(|query| query.contains("query=INSERT"));
        plan.seen += usize::from(is_insert);
        plan.seen_as_json += usize::from(uri.query().is_some_and(|it| it.contains("JSONEachRow")));
        let number = plan.seen;
        plan.last_login = headers.get("authorization").map(|it| it.to_str().unwrap().into());
        plan.upstreams.rotate_left(1);
        let is_passed = |pair: &&str| {
            !plan.drops_parameters
                || ["query=", "database=", "default_format="].iter().any(|it| pair.starts_with(it))
        };
        let query: Vec<_> = uri.query().unwrap_or_default().split('&').filter(is_passed).collect();
        let url = format!("{}/?{}", plan.upstreams[0], query.join("&"));
        (is_insert.then(|| plan.faults.remove(&number)).flatten(), url)
    };
    headers.remove("transfer-encoding");
    let send = async |body: reqwest::Body| {
        let request = client.post(url).headers(headers).body(body);
        let response = request.send().await.ok()?;
        let mut headers = response.headers().clone();
        headers.remove("transfer-encoding");
        Some((response.status(), headers, response.bytes().await.ok()?))
    };
    let reply = match fault {
        None => send(body.into()).await,
        Some(Fault::Refused(status, code)) => {
            let header = ("x-clickhouse-exception-code".try_into().unwrap(), code.into());
            Some((status.try_into().unwrap(), HeaderMap::from_iter([header]), Bytes::new()))
        }
        Some(Fault::Swallowed) => Some(Default::default()),
        Some(Fault::ReplyLost) => send(body.into()).await.and(None),
        Some(Fault::Cut) => {
            let cut = stream::once(async {
                // Time for the first half to leave.
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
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
