//! A child process whose output is captured, and which never outlives its test.

use std::{
    ffi::OsStr,
    fs,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

pub use rustix::process::Signal;
use rustix::process::{Pid, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;

use super::{ensure, eventually};

/// A command whose process is killed when the spawning thread ends, even by SIGKILL.
pub fn tethered(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL"]).arg(program).stdin(Stdio::null());
    command
}

/// What a process left behind.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Asserts that the process succeeded, and returns its standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{}\n{}", self.status, self.output());
        self.stdout
    }

    /// Asserts that the process failed, and returns all that it printed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.status.success(), "expected a failure:\n{}", self.output());
        self.output()
    }

    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// Killed on drop. If the test is failing, the end of its output is printed.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        // Files, because a pipe that nobody reads would block the process.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = command
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { name: name.to_owned(), child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once a process is reaped, its id may belong to another.
        assert!(self.is_running(), "{} has already exited", self.name);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns once every thread has stopped. On a busy machine they run on for a while after the signal.
    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
        let stopped = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), stopped).unwrap();
    }

    pub fn thaw(&mut self) {
        self.signal(Signal::CONT);
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Sends SIGTERM, and waits for the exit.
    pub async fn terminate(&mut self) -> Finished {
        self.signal(Signal::TERM);
        self.wait().await
    }

    pub async fn wait(&mut self) -> Finished {
        let status = eventually(&format!("{} to exit", self.name), async || {
            self.child.try_wait().unwrap().ok_or_else(|| "it is running".to_owned())
        })
        .await;
        Finished { status, stdout: read(self.stdout.path()), stderr: read(self.stderr.path()) }
    }

    /// Standard output so far, and then standard error.
    pub fn output(&self) -> String {
        read(self.stdout.path()) + &read(self.stderr.path())
    }

    /// The most memory that it has had resident, in bytes.
    pub fn peak_rss(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
    }

    pub async fn wait_for_output(&mut self, text: &str) {
        eventually(&format!("{} to print {text:?}", self.name), async || {
            let running = self.is_running();
            let printed = self.output().contains(text);
            assert!(printed || running, "{} exited without printing {text:?}", self.name);
            ensure(printed, "other output")
        })
        .await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("--- output of {} ({}) ---\n{tail}", self.name, self.pid());
        }
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
