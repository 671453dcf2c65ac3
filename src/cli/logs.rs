//! Logs on standard error, as text or JSON.

use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use clap::ValueEnum;
use indicatif::MultiProgress;
use tracing_subscriber::EnvFilter;

/// The Kubernetes client logs each failure that it also returns, and Weir logs those itself.
const DEFAULT_FILTER: &str = "warn,weir=info,kube_client=off,kube_runtime=error";

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

impl Format {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
        }
    }
}

/// A place for progress bars, if a person is watching.
pub(super) fn progress() -> Option<MultiProgress> {
    io::stderr().is_terminal().then(MultiProgress::new)
}

pub(super) fn init(format: Format, progress: Option<MultiProgress>) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(directives(&std::env::var("WEIR_LOG").unwrap_or_default()))
        .context("WEIR_LOG is not a level such as debug, or a filter such as weir=debug")?;
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(move || Stderr(progress.clone()));
    match format {
        Format::Text => logs.with_ansi(colour).with_target(false).init(),
        Format::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}

/// A bare level is for Weir alone, because libraries' debug logs can show requests and credentials.
fn directives(setting: &str) -> String {
    match setting.trim() {
        "" => DEFAULT_FILTER.into(),
        level if level.parse::<tracing::Level>().is_ok() => {
            DEFAULT_FILTER.replace("weir=info", &format!("weir={level}"))
        }
        filter => filter.into(),
    }
}

/// Standard error, with any progress bars lifted out of the way.
struct Stderr(Option<MultiProgress>);

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let write = || io::stderr().write_all(line).map(|()| line.len());
        self.0.as_ref().map_or_else(write, |bars| bars.suspend(write))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
