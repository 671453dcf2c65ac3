//! An HTTP server of cohort exports. It writes to the socket itself, so that it can misbehave.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

/// The answer to requests for one path.
#[derive(Clone)]
pub struct Export {
    status: u16,
    headers: Vec<(String, String)>,
    body: Bytes,
    content_length: bool,
    fault: Option<Fault>,
}

#[derive(Clone, Copy)]
enum Fault {
    Hang,
    StallAfter(usize),
    CutAfter(usize),
}

impl Export {
    /// A 200 with a `Content-Length`.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self {
            status: 200,
            headers: Vec::new(),
            body: body.into(),
            content_length: true,
            fault: None,
        }
    }

    /// Reads the request, and never answers.
    pub fn hang() -> Self {
        Self { fault: Some(Fault::Hang), ..Self::new("") }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Adds a header. With an `ETag`, a request whose `If-None-Match` equals it gets a 304.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.to_owned()));
        self
    }

    /// Leaves the framing to the body, or to the end of the connection.
    pub fn without_content_length(self) -> Self {
        Self { content_length: false, ..self }
    }

    /// Goes silent after so many bytes of the body, with the connection open.
    pub fn stall_after(self, bytes: usize) -> Self {
        Self { fault: Some(Fault::StallAfter(bytes)), ..self }
    }

    /// Closes the connection after so many bytes of the body.
    pub fn cut_after(self, bytes: usize) -> Self {
        Self { fault: Some(Fault::CutAfter(bytes)), ..self }
    }

    fn answer_to(self, request: &Request) -> Self {
        let known = |(name, value): &(String, String)| {
            name == "etag" && request.header("if-none-match") == Some(value)
        };
        if self.headers.iter().any(known) {
            return Self { status: 304, body: Bytes::new(), fault: None, ..self };
        }
        self
    }

    fn head(&self) -> String {
        let mut head = format!("HTTP/1.1 {} Export\r\nconnection: close\r\n", self.status);
        if self.content_length {
            head += &format!("content-length: {}\r\n", self.body.len());
        }
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        head + "\r\n"
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: Option<String>,
    headers: HashMap<String, String>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_ascii_lowercase()).map(String::as_str)
    }
}

#[derive(Default)]
struct State {
    exports: HashMap<String, Export>,
    requests: Vec<Request>,
}

/// The server. It runs on the test's runtime, and closes every connection on drop.
pub struct Exports {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Exports {
    pub async fn start() -> Self {
        Self::start_on(Ipv4Addr::LOCALHOST.into()).await
    }

    pub async fn start_on(address: IpAddr) -> Self {
        let listener = TcpListener::bind((address, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::<Mutex<State>>::default();
        let _accepting = AbortOnDropHandle::new(tokio::spawn(accept(listener, state.clone())));
        Self { address, state, _accepting }
    }

    /// The URL of `path`, which starts with a slash. A path with no export is a 404.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Serves `body` at `path` from the next request on.
    pub fn put(&self, path: &str, body: impl Into<Bytes>) {
        self.serve(path, Export::new(body));
    }

    pub fn serve(&self, path: &str, export: Export) {
        self.state.lock().exports.insert(path.to_owned(), export);
    }

    /// The requests for `path` so far, oldest first.
    pub fn requests(&self, path: &str) -> Vec<Request> {
        self.state.lock().requests.iter().filter(|request| request.path == path).cloned().collect()
    }
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        connections.spawn(respond(BufReader::new(stream), state.clone()));
    }
}

async fn respond(mut stream: BufReader<TcpStream>, state: Arc<Mutex<State>>) -> io::Result<()> {
    let request = read_request(&mut stream).await?;
    let export = {
        let mut state = state.lock();
        state.requests.push(request.clone());
        state.exports.get(&request.path).cloned()
    };
    let export = export.unwrap_or_else(|| Export::new("").status(404)).answer_to(&request);
    let length = match export.fault {
        Some(Fault::Hang) => return wait_for_hang_up(stream).await,
        Some(Fault::StallAfter(bytes) | Fault::CutAfter(bytes)) => bytes,
        None => export.body.len(),
    };
    stream.write_all(export.head().as_bytes()).await?;
    stream.write_all(&export.body[..length]).await?;
    match export.fault {
        Some(Fault::StallAfter(_)) => wait_for_hang_up(stream).await,
        _ => stream.shutdown().await,
    }
}

async fn read_request(stream: &mut BufReader<TcpStream>) -> io::Result<Request> {
    let mut lines = stream.lines();
    let first = lines.next_line().await?.unwrap_or_default();
    let [method, target, _version] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let (path, query) = match target.split_once('?') {
        Some((path, query)) => (path, Some(query.to_owned())),
        None => (target, None),
    };
    let mut headers = HashMap::new();
    while let Some((name, value)) = lines.next_line().await?.unwrap_or_default().split_once(':') {
        headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
    }
    Ok(Request { method: method.to_owned(), path: path.to_owned(), query, headers })
}

async fn wait_for_hang_up(mut stream: BufReader<TcpStream>) -> io::Result<()> {
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}
