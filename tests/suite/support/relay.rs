//! A TCP relay to a server on loopback, which can cut, delay and silence its connections.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

pub struct Relay {
    /// `HOST:PORT`.
    pub address: String,
    upstream: watch::Sender<Option<u16>>,
    faults: Arc<Mutex<Faults>>,
    _task: AbortOnDropHandle<()>,
}

/// Where a connection falls silent.
#[derive(Clone, Copy)]
pub enum Silence {
    /// The server gets the request that has these bytes, and the client never hears again.
    AfterRequest(&'static str),
    /// From these bytes on, the server gets only so many more.
    InRequest(&'static str, usize),
}

#[derive(Default)]
struct Faults {
    delayed_until: Option<Instant>,
    next_silence: Option<Silence>,
    /// Connections that were opened before this pass nothing on.
    silenced_at: Option<Instant>,
    /// New connections go there, whatever `upstream` says.
    detour: Option<u16>,
}

impl Relay {
    pub async fn to(port: u16) -> Self {
        Self::start(Ipv4Addr::LOCALHOST.into(), port).await
    }

    pub async fn start(ip: IpAddr, port: u16) -> Self {
        let listener = TcpListener::bind((ip, 0)).await.unwrap();
        let (upstream, faults) = (watch::Sender::new(Some(port)), Arc::<Mutex<Faults>>::default());
        let address = listener.local_addr().unwrap().to_string();
        let (ports, shared) = (upstream.subscribe(), faults.clone());
        let task = tokio::spawn(async move {
            while let Ok((outer, _)) = listener.accept().await {
                let (mut ports, faults) = (ports.clone(), shared.clone());
                let Some(port) = *ports.borrow_and_update() else { continue };
                let port = faults.lock().detour.unwrap_or(port);
                let link = Link { faults, opened: Instant::now(), is_deaf: false.into() };
                tokio::spawn(async move {
                    tokio::select! {
                        () = link.serve(outer, port) => {}
                        _ = ports.changed() => {}
                    }
                });
            }
        });
        Self { address, upstream, faults, _task: AbortOnDropHandle::new(task) }
    }

    /// `url`, whose server is on loopback at `port`, with this relay in that server's place.
    pub fn in_url(&self, url: &str, port: u16) -> String {
        url.replace(&format!("127.0.0.1:{port}"), &self.address)
    }

    /// Closes every connection, and sends new ones to `port`.
    pub fn point_at(&self, port: u16) {
        self.faults.lock().detour = None;
        self.upstream.send_replace(Some(port));
    }

    /// Sends new connections to `port` and leaves the open ones, as a change in DNS does.
    pub fn send_new_connections_to(&self, port: u16) {
        self.faults.lock().detour = Some(port);
    }

    /// Closes every connection, new ones too, until [`Self::point_at`] is given the port that this returns.
    pub fn shut(&self) -> u16 {
        self.upstream.send_replace(None).expect("it is open")
    }

    pub fn cut(&self) {
        self.upstream.send_modify(|_| {});
    }

    /// Holds all bytes for `time`. They then arrive, even if their sender has given up.
    pub fn delay(&self, time: Duration) {
        self.faults.lock().delayed_until = Some(Instant::now() + time);
    }

    /// Silences the connections that are open, as a NAT does that has forgotten them. Neither end
    /// hears when the other closes.
    pub fn silence_all(&self) {
        self.faults.lock().silenced_at = Some(Instant::now());
    }

    /// Silences the next connection that gets to `place`.
    pub fn silence(&self, place: Silence) {
        self.faults.lock().next_silence = Some(place);
    }

    /// Whether the last call of [`Self::silence`] has met its connection.
    pub fn has_silenced(&self) -> bool {
        self.faults.lock().next_silence.is_none()
    }
}

struct Link {
    faults: Arc<Mutex<Faults>>,
    opened: Instant,
    /// Whether the client hears no more.
    is_deaf: AtomicBool,
}

impl Link {
    async fn serve(&self, mut outer: TcpStream, port: u16) {
        let Ok(mut inner) = TcpStream::connect(("127.0.0.1", port)).await else { return };
        let _ = (outer.set_nodelay(true), inner.set_nodelay(true));
        let ((from_client, to_client), (from_server, to_server)) = (outer.split(), inner.split());
        let mut room = usize::MAX;
        let request = |bytes: &[u8]| {
            if let Some((silence, at)) = self.meet_silence(bytes) {
                self.is_deaf.store(true, Relaxed);
                if let Silence::InRequest(_, more) = silence {
                    room = at + more;
                }
            }
            let passed = bytes.len().min(room);
            room -= passed;
            passed
        };
        let reply = |bytes: &[u8]| if self.is_deaf.load(Relaxed) { 0 } else { bytes.len() };
        tokio::select! {
            () = self.pump(from_client, to_server, request) => {}
            () = self.pump(from_server, to_client, reply) => {}
        }
        if self.is_deaf.load(Relaxed) || self.is_silenced() {
            std::future::pending().await
        }
    }

    fn is_silenced(&self) -> bool {
        self.faults.lock().silenced_at.is_some_and(|at| self.opened < at)
    }

    fn meet_silence(&self, bytes: &[u8]) -> Option<(Silence, usize)> {
        let mut faults = self.faults.lock();
        let (Silence::AfterRequest(text) | Silence::InRequest(text, _)) = faults.next_silence?;
        let at = memchr::memmem::find(bytes, text.as_bytes())?;
        Some((faults.next_silence.take()?, at))
    }

    /// `passed` says how many of each read's bytes go on.
    async fn pump(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        mut passed: impl FnMut(&[u8]) -> usize,
    ) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer).await {
            let until = self.faults.lock().delayed_until;
            if let Some(until) = until.filter(|until| *until > Instant::now()) {
                sleep_until(until).await;
            }
            let count = if self.is_silenced() { 0 } else { passed(&buffer[..count]) };
            if to.write_all(&buffer[..count]).await.is_err() {
                return;
            }
        }
    }
}
