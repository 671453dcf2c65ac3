//! A proxy in front of one Redis that records each command, and stops at a chosen one.
//!
//! Each connection carries one command at a time, so whatever follows a held command waits behind it.

use std::{collections::HashMap, fmt, io, net::Ipv4Addr, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::oneshot,
    task::JoinSet,
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{PATIENCE, Port, ensure, eventually};

/// After one of these, replies no longer pair with commands, and bytes are passed on unread.
const STREAMING: [&str; 6] = ["PSYNC", "SYNC", "MONITOR", "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE"];

/// One command that a client sent.
#[derive(Clone)]
pub struct RedisCommand {
    /// The name and then the arguments.
    pub words: Vec<Vec<u8>>,
    /// The text behind an `EVALSHA`, once it has been loaded through this proxy.
    script: Option<Arc<str>>,
}

impl RedisCommand {
    pub fn is(&self, name: &str) -> bool {
        self.words.first().is_some_and(|first| first.eq_ignore_ascii_case(name.as_bytes()))
    }

    /// Whether one of its words is exactly `word`.
    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|each| each == word.as_bytes())
    }

    /// Whether it calls a loaded script whose text contains `fragment`.
    pub fn runs(&self, fragment: &str) -> bool {
        self.script.as_ref().is_some_and(|script| script.contains(fragment))
    }

    /// The bytes in all of its words.
    pub fn size(&self) -> usize {
        self.words.iter().map(Vec::len).sum()
    }
}

impl fmt::Debug for RedisCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for word in self.words.iter().take(9) {
            write!(f, "{} ", word[..word.len().min(60)].escape_ascii())?;
        }
        write!(f, "({} words)", self.words.len())
    }
}

/// The proxy. It runs on the test's runtime, and closes every connection on drop.
pub struct RedisProxy {
    port: Port,
    state: Arc<Mutex<State>>,
    _accepting: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    commands: Vec<RedisCommand>,
    scripts: HashMap<Vec<u8>, Arc<str>>,
    triggers: Vec<Trigger>,
    edit_info: Option<fn(&str) -> String>,
    connections: JoinSet<io::Result<()>>,
}

struct Trigger {
    matches: Box<dyn FnMut(&RedisCommand) -> bool + Send>,
    stage: Stage,
    caught: oneshot::Sender<Caught>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Command,
    Reply,
}

impl RedisProxy {
    /// Starts in front of the Redis on this loopback port.
    pub async fn start(upstream: u16) -> Self {
        Self::start_on(Port::reserve(), upstream).await
    }

    /// Listens on `port`, which a Cluster node may already announce as its own.
    pub async fn start_on(port: Port, upstream: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.number())).await.unwrap();
        let state = Arc::<Mutex<State>>::default();
        let accepting = tokio::spawn(accept(listener, upstream, state.clone()));
        Self { port, state, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    /// The commands since the last call, oldest first. Held ones are among them.
    pub fn take_commands(&self) -> Vec<RedisCommand> {
        std::mem::take(&mut self.state.lock().commands)
    }

    /// Stops the next command that `matches` before Redis sees it.
    pub fn hold(&self, matches: impl FnMut(&RedisCommand) -> bool + Send + 'static) -> Trap {
        self.set_trap(Stage::Command, Box::new(matches))
    }

    /// Lets Redis run the next command that `matches`, and stops its reply.
    pub fn hold_reply(&self, matches: impl FnMut(&RedisCommand) -> bool + Send + 'static) -> Trap {
        self.set_trap(Stage::Reply, Box::new(matches))
    }

    /// Passes each line of each answer to `INFO` through `edit`, as if another kind of server gave it.
    pub fn edit_info(&self, edit: fn(&str) -> String) {
        self.state.lock().edit_info = Some(edit);
    }

    /// Closes every connection, and loses what they hold. New ones are still accepted.
    pub fn cut(&self) {
        self.state.lock().connections.abort_all();
    }

    /// Waits until every connection has closed, so that nothing a dead client sent can still land.
    pub async fn drained(&self) {
        eventually("the proxy's connections to close", async || {
            let connections = &mut self.state.lock().connections;
            while connections.try_join_next().is_some() {}
            ensure(connections.is_empty(), format!("{} open", connections.len()))
        })
        .await;
    }

    fn set_trap(
        &self,
        stage: Stage,
        matches: Box<dyn FnMut(&RedisCommand) -> bool + Send>,
    ) -> Trap {
        let (caught, trap) = oneshot::channel();
        self.state.lock().triggers.push(Trigger { matches, stage, caught });
        Trap(trap)
    }
}

impl Drop for RedisProxy {
    fn drop(&mut self) {
        self.cut();
    }
}

/// Matches the `n`th of the commands that `matches`, counting from 1.
pub fn nth(
    n: usize,
    mut matches: impl FnMut(&RedisCommand) -> bool,
) -> impl FnMut(&RedisCommand) -> bool {
    let mut seen = 0;
    move |command| {
        seen += usize::from(matches(command));
        seen == n
    }
}

/// Catches one command. Dropping it first disarms it.
pub struct Trap(oneshot::Receiver<Caught>);

impl Trap {
    pub async fn caught(self) -> Caught {
        timeout(PATIENCE, self.0).await.expect("a command for the proxy to catch").unwrap()
    }
}

/// A held command or reply. Dropping this loses it, and closes its connection.
pub struct Caught {
    pub command: RedisCommand,
    release: oneshot::Sender<oneshot::Sender<Vec<u8>>>,
}

impl Caught {
    /// Lets it go on, even if its client is dead or frozen, and returns Redis's reply in RESP.
    pub async fn release(self) -> String {
        let (reply, replied) = oneshot::channel();
        self.release.send(reply).expect("the held connection to be open");
        String::from_utf8_lossy(&replied.await.expect("a reply from Redis")).into_owned()
    }
}

impl State {
    /// Records a command, and returns the trigger that it sets off.
    fn note(&mut self, words: Vec<Vec<u8>>) -> (RedisCommand, Option<Trigger>) {
        let mut command = RedisCommand { words, script: None };
        match &command.words[..] {
            [_, _, text] if command.is("SCRIPT") => {
                let text = String::from_utf8_lossy(text);
                self.scripts.insert(redis::Script::new(&text).get_hash().into(), text.into());
            }
            [_, hash, ..] if command.is("EVALSHA") => {
                command.script = self.scripts.get(hash).cloned();
            }
            _ => {}
        }
        self.commands.push(command.clone());
        self.triggers.retain(|trigger| !trigger.caught.is_closed());
        let set_off = self.triggers.iter_mut().position(|trigger| (trigger.matches)(&command));
        (command, set_off.map(|index| self.triggers.remove(index)))
    }
}

impl Trigger {
    /// Waits for the release, and returns where to tell the reply.
    async fn spring(self, command: RedisCommand) -> io::Result<oneshot::Sender<Vec<u8>>> {
        let (release, released) = oneshot::channel();
        drop(self.caught.send(Caught { command, release }));
        released.await.map_err(io::Error::other)
    }
}

async fn accept(listener: TcpListener, upstream: u16, state: Arc<Mutex<State>>) {
    loop {
        let (client, _) = listener.accept().await.unwrap();
        state.lock().connections.spawn(relay(client, upstream, state.clone()));
    }
}

async fn relay(client: TcpStream, upstream: u16, state: Arc<Mutex<State>>) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut client, mut server) = (BufReader::new(client), BufReader::new(server));
    loop {
        tokio::select! {
            biased;
            // Between commands, Redis says nothing unless it is closing the connection.
            _ = server.fill_buf() => return Ok(()),
            _ = client.fill_buf() => {}
        }
        let request = Frame::read(&mut client).await?;
        let (command, mut trigger) = state.lock().note(request.strings);
        let mut listener = None;
        if let Some(trigger) = trigger.take_if(|trigger| trigger.stage == Stage::Command) {
            listener = Some(trigger.spring(command.clone()).await?);
        }
        server.write_all(&request.bytes).await?;
        if STREAMING.iter().any(|name| command.is(name)) {
            return tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop);
        }
        let Frame { bytes: mut reply, strings } = Frame::read(&mut server).await?;
        if let Some(edit) = state.lock().edit_info.filter(|_| command.is("INFO")) {
            let lines = String::from_utf8_lossy(&strings[0]);
            let text: String = lines.lines().map(|line| edit(line) + "\r\n").collect();
            reply = format!("${}\r\n{text}\r\n", text.len()).into();
        }
        if let Some(trigger) = trigger {
            listener = Some(trigger.spring(command).await?);
        }
        if let Some(listener) = listener {
            drop(listener.send(reply.clone()));
        }
        client.write_all(&reply).await?;
    }
}

/// One RESP value.
#[derive(Default)]
struct Frame {
    bytes: Vec<u8>,
    /// The bulk strings in it, at any depth.
    strings: Vec<Vec<u8>>,
}

impl Frame {
    async fn read(stream: &mut BufReader<TcpStream>) -> io::Result<Self> {
        let (Self { mut bytes, mut strings }, mut values_due) = (Self::default(), 1);
        while values_due > 0 {
            values_due -= 1;
            let start = bytes.len();
            stream.read_until(b'\n', &mut bytes).await?;
            let [kind, header @ .., b'\r', b'\n'] = &bytes[start..] else {
                return Err(io::ErrorKind::UnexpectedEof.into());
            };
            // A null has the length -1, and nothing follows it.
            let length = str::from_utf8(header).ok().and_then(|text| text.parse::<usize>().ok());
            match (kind, length) {
                (b'*' | b'~' | b'>', Some(length)) => values_due += length,
                (b'%', Some(length)) => values_due += 2 * length,
                (b'$' | b'=' | b'!', Some(length)) => {
                    let start = bytes.len();
                    bytes.resize(start + length + 2, 0);
                    stream.read_exact(&mut bytes[start..]).await?;
                    strings.push(bytes[start..start + length].to_vec());
                }
                _ => {}
            }
        }
        Ok(Self { bytes, strings })
    }
}
