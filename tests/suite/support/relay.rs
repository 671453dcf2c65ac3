//! A TCP relay to a server on loopback, which can cut and delay its connections.

use std::{net::IpAddr, time::Duration};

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
    silent_until: watch::Sender<Instant>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(ip: IpAddr, port: u16) -> Self {
        let listener = TcpListener::bind((ip, 0)).await.unwrap();
        let (upstream, silent_until) =
            (watch::Sender::new(Some(port)), watch::Sender::new(Instant::now()));
        let (address, ports, silence) = (
            listener.local_addr().unwrap().to_string(),
            upstream.subscribe(),
            silent_until.subscribe(),
        );
        let task = tokio::spawn(async move {
            while let Ok((mut outer, _)) = listener.accept().await {
                let (mut ports, silence) = (ports.clone(), silence.clone());
                let Some(port) = *ports.borrow_and_update() else { continue };
                tokio::spawn(async move {
                    let Ok(mut inner) = TcpStream::connect(("127.0.0.1", port)).await else {
                        return;
                    };
                    let _ = (outer.set_nodelay(true), inner.set_nodelay(true));
                    let ((from_client, to_client), (from_server, to_server)) =
                        (outer.split(), inner.split());
                    tokio::select! {
                        () = pump(from_client, to_server, &silence) => {}
                        () = pump(from_server, to_client, &silence) => {}
                        _ = ports.changed() => {}
                    }
                });
            }
        });
        Self { address, upstream, silent_until, _task: AbortOnDropHandle::new(task) }
    }

    /// Closes every connection, and sends new ones to `port`.
    pub fn point_at(&self, port: u16) {
        self.upstream.send_replace(Some(port));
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
        self.silent_until.send_replace(Instant::now() + time);
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    silence: &watch::Receiver<Instant>,
) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer).await {
        let until = *silence.borrow();
        if until > Instant::now() {
            sleep_until(until).await;
        }
        if to.write_all(&buffer[..count]).await.is_err() {
            return;
        }
    }
}
