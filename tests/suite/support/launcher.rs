//! Servers that `dev/serve` runs for as long as its standard input stays open.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::repository;

/// Stops its servers on drop. If the tests are killed, the closing pipe does the same.
pub struct Launcher(Child);

impl Launcher {
    /// Runs `dev/serve SERVER OPTIONS`, and returns what it says about the server.
    pub async fn serve<T: DeserializeOwned>(server: &str, options: Value) -> (Self, T) {
        let mut command = Command::new(repository("dev/serve"));
        command
            .args([server, &options.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut launcher = Self(command.spawn().expect("dev/serve, which needs python3"));
        let stdout = launcher.0.stdout.take().unwrap();
        let first_line = tokio::task::spawn_blocking(|| BufReader::new(stdout).lines().next());
        let Some(Ok(line)) = first_line.await.unwrap() else {
            let stderr = std::io::read_to_string(launcher.0.stderr.take().unwrap()).unwrap();
            panic!("{server} did not start: {stderr}");
        };
        (launcher, serde_json::from_str(&line).unwrap())
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}
