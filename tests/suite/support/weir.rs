//! The `weir` binary under test.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::Path,
    process::Command,
};

use super::{Finished, Process, process::tethered};

/// A `weir` command line. Its environment is empty but for what the test gives it, so it finds no
/// kubeconfig, proxy or cloud credentials of the user's.
pub struct Weir(Command);

impl Weir {
    /// This build's, unless `WEIR_TEST_BINARY` names another, to show that a test fails on that.
    pub fn program() -> OsString {
        env::var_os("WEIR_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_weir").into())
    }

    pub fn new(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let mut command = tethered(Self::program());
        let inherited = ["PATH", "RUST_BACKTRACE", "WEIR_LOG"];
        command
            .args(args)
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| inherited.iter().any(|kept| name == kept)))
            // A killed process leaves its scratch folder behind.
            .env("TMPDIR", env!("CARGO_TARGET_TMPDIR"))
            // Were it unset, the client would look in the home folder.
            .env("KUBECONFIG", "/nonexistent/kubeconfig");
        Self(command)
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.0.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn kubeconfig(self, path: &Path) -> Self {
        self.env("KUBECONFIG", path)
    }

    pub fn current_dir(mut self, path: &Path) -> Self {
        self.0.current_dir(path);
        self
    }

    pub fn spawn(mut self) -> Process {
        Process::spawn("weir", &mut self.0)
    }

    /// Starts it with a pseudo-terminal for its output.
    pub fn spawn_on_terminal(self) -> Process {
        let mut command = tethered("python3");
        command.args(["-c", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)"]);
        command
            .env_clear()
            .envs(self.0.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.arg(self.0.get_program()).args(self.0.get_args()).env("TERM", "xterm");
        Process::spawn("weir", &mut command)
    }

    /// Runs the command to its end.
    pub async fn run(self) -> Finished {
        self.spawn().wait().await
    }
}
