//! A QueueHandoff under `weir run`, and a consumer that shows the very bytes of each reply.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::{Manifest, Metrics, PATIENCE, Port, Process};

pub struct Gateway {
    pub manifest: Manifest,
    pub process: Process,
    pub metrics: Metrics,
    port: Port,
}

impl Gateway {
    pub const PASSWORD: &str = "open-sesame";

    /// Starts one on `redis`, a spec's field, with `fields` in its spec.
    pub async fn start(redis: Value, queues: &[impl AsRef<str>], fields: Value) -> Self {
        Self::start_with(redis, queues, |manifest| manifest.set(fields)).await
    }

    pub async fn start_with(
        redis: Value,
        queues: &[impl AsRef<str>],
        edit: impl FnOnce(&mut Manifest),
    ) -> Self {
        let (port, queues) = (Port::reserve(), Vec::from_iter(queues.iter().map(AsRef::as_ref)));
        let listen = json!({"port": port.number(), "passwordSecretRef": {"name": "keys", "key": "password"}});
        let mut manifest = Manifest::new(
            "QueueHandoff",
            json!({"redis": redis, "queues": queues, "ack": "Explicit", "listen": listen}),
        );
        manifest.secrets["password"] = Self::PASSWORD.into();
        edit(&mut manifest);
        let (mut process, metrics) = manifest.serve_with_metrics();
        process.wait_for_output("Serving").await;
        Self { manifest, process, metrics, port }
    }

    /// Kills it, and starts it again.
    pub async fn restart(&mut self) {
        self.process.kill();
        (self.process, self.metrics) = self.manifest.serve_with_metrics();
        self.process.wait_for_output("Serving").await;
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn url(&self) -> String {
        format!("redis://:{}@127.0.0.1:{}", Self::PASSWORD, self.port())
    }

    /// A consumer that has logged in.
    pub async fn consumer(&self) -> Consumer {
        let mut consumer = Consumer::connect(self.port()).await;
        assert_eq!(consumer.ask(&format!("AUTH {}", Self::PASSWORD)).await, "+OK");
        consumer
    }
}

pub struct Consumer(pub BufReader<TcpStream>);

impl Consumer {
    pub async fn connect(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::with_capacity(512, stream))
    }

    /// Sends commands in one write: one to a line, with spaces between their words.
    pub async fn send(&mut self, commands: &str) {
        let pack = |line: &str| {
            redis::Cmd::new().arg(Vec::from_iter(line.split(' '))).get_packed_command()
        };
        self.0.write_all(&commands.lines().flat_map(pack).collect::<Vec<_>>()).await.unwrap();
    }

    /// The next reply's lines, joined by spaces, without those that give a string's length. It is
    /// empty if the connection has closed.
    pub async fn reply(&mut self) -> String {
        let read = async {
            let (mut parts, mut due) = (Vec::new(), 1);
            while due > 0 {
                let mut line = String::new();
                if self.0.read_line(&mut line).await.unwrap_or(0) == 0 {
                    break;
                }
                let mut part = line.trim_end().to_owned();
                match (&part[..1], part[1..].parse::<usize>()) {
                    ("*", Ok(count)) => due += count,
                    ("%", Ok(count)) => due += 2 * count,
                    ("$", Ok(length)) => {
                        let mut bytes = vec![0; length + 2];
                        self.0.read_exact(&mut bytes).await.unwrap();
                        part = String::from_utf8_lossy(&bytes[..length]).into();
                    }
                    _ => {}
                }
                parts.push(part);
                due -= 1;
            }
            parts.join(" ")
        };
        tokio::time::timeout(PATIENCE, read).await.expect("a reply")
    }

    pub async fn ask(&mut self, command: &str) -> String {
        self.send(command).await;
        self.reply().await
    }

    /// Closes the connection with a reset.
    pub fn reset(self) {
        rustix::net::sockopt::set_socket_linger(self.0.get_ref(), Some(std::time::Duration::ZERO))
            .unwrap();
    }
}
