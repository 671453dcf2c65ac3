//! Timing a `weir` process, and what a bystander on the same Redis goes through.

use std::{
    ffi::OsStr,
    io::{Read, Write},
    net::TcpStream,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::support::{repository, tethered, tool};

/// What one run of `weir` cost, from its start to its exit.
pub struct Cost {
    pub time: Duration,
    pub peak_rss: u64,
}

/// Runs `weir` to its end, which must be a success.
pub async fn weir(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Cost {
    let mut command = tokio::process::Command::from(tethered(env!("CARGO_BIN_EXE_weir")));
    command.args(args).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let started = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let (pid, mut peak_rss) = (child.id().unwrap(), 0);
    loop {
        if let Ok(status) = tokio::time::timeout(Duration::from_millis(5), child.wait()).await {
            assert!(status.unwrap().success(), "weir failed");
            return Cost { time: started.elapsed(), peak_rss };
        }
        peak_rss = peak_rss.max(peak_rss_of(pid).unwrap_or(0));
    }
}

/// The most memory that process `pid` has had resident.
pub fn peak_rss_of(pid: u32) -> Option<u64> {
    memory_of(pid, "VmHWM:")
}

/// A figure of `/proc/PID/status`, in bytes.
pub fn memory_of(pid: u32, name: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(name))?;
    Some(line.trim().trim_end_matches(" kB").parse::<u64>().ok()? << 10)
}

pub async fn timed(work: impl Future<Output = ()>) -> Duration {
    let started = Instant::now();
    work.await;
    started.elapsed()
}

/// Sends a small read every 5 ms, whether or not the last has been answered, as many clients would. A
/// wait counts from when the read was due, so a stall counts for every read that it delays.
pub struct Bystander {
    stop: Arc<AtomicBool>,
    waits: JoinHandle<Vec<Duration>>,
}

impl Bystander {
    pub fn start(port: u16) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let (stopped, (sent, awaited)) = (stop.clone(), mpsc::channel());
        let mut requests = TcpStream::connect(("127.0.0.1", port)).unwrap();
        requests.set_nodelay(true).unwrap();
        let mut replies = requests.try_clone().unwrap();
        thread::spawn(move || {
            let mut due = Instant::now();
            while !stopped.load(Relaxed) || due < Instant::now() {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                requests.write_all(b"SISMEMBER bystander x\r\n").unwrap();
                sent.send(due).unwrap();
                due += Duration::from_millis(5);
            }
        });
        let wait = move |due: Instant| {
            replies.read_exact(&mut [0; 4]).unwrap();
            due.elapsed()
        };
        Self { stop, waits: thread::spawn(|| awaited.into_iter().map(wait).collect()) }
    }

    pub fn p99(self) -> Duration {
        self.stop.store(true, Relaxed);
        p99(self.waits.join().unwrap())
    }
}

pub fn p99(mut waits: Vec<Duration>) -> Duration {
    waits.sort();
    waits[(waits.len() - 1) * 99 / 100]
}

/// Runs one of the scripts in `benches/peers`, and returns the JSON that it prints.
pub async fn peer(script: &str, args: &[&str]) -> serde_json::Value {
    let program = match script.ends_with(".py") {
        true => repository(".tools/venv/bin/python"),
        false => tool("node"),
    };
    let mut command = tokio::process::Command::from(tethered(program));
    command.arg(repository("benches/peers").join(script)).args(args);
    command.env("NODE_PATH", repository(".tools/peers/node_modules")).stdout(Stdio::piped());
    let output = command.spawn().unwrap().wait_with_output().await.unwrap();
    serde_json::from_slice(&output.stdout).expect("the peer's result")
}
