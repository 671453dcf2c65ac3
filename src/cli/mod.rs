//! The command line, one file a command.

mod check;
mod cohorts;
mod crds;
mod dead_letters;
mod jobs;
mod logs;
mod operator;
mod requests;
mod run;
mod signals;
mod status;
mod target;
mod worker;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::{Args, CommandFactory, Parser, Subcommand};
use requests::Request;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::Finding,
    manifest::{self, Manifest},
};

/// How long threads that are stuck in a system call may delay the exit.
const THREAD_GRACE: Duration = Duration::from_secs(1);
/// As the main thread's. A debug build's nested futures nearly fill the default, and only pages in use cost memory.
const STACK_BYTES: usize = 8 << 20;

/// Runs data pipelines under safety policies.
#[derive(Parser)]
#[command(
    name = "weir",
    version,
    after_help = "WEIR_LOG sets the log level, as in WEIR_LOG=debug."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: Cluster,
    /// How logs are written to standard error.
    #[arg(long, global = true, env = "WEIR_LOG_FORMAT", default_value = "text")]
    log_format: logs::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the controllers.
    Operator(operator::Options),
    /// Runs one resource's worker. The operator starts this in pods.
    #[command(hide = true)]
    Worker(worker::Options),
    /// Runs manifests without Kubernetes.
    Run(run::Options),
    /// Checks manifests as the API server would.
    Check(check::Options),
    /// Shows every resource, or why one is not Ready.
    Status(status::Options),
    /// Stops a resource's work, and waits until it has stopped.
    Suspend(requests::Named),
    /// Starts it again, and waits until it is Ready.
    Resume(requests::Named),
    /// Asks for work now, and waits until that has been taken up.
    Sync(requests::Refresh),
    /// Releases a held version or batch, and waits until it has gone.
    Approve(requests::Approval),
    /// Compares a CohortSync's indexes with what was published, to find others' writes.
    Verify(cohorts::Verify),
    /// Shows what a refresh of a CohortSync would add and remove, and writes nothing.
    Diff(cohorts::Chosen),
    /// Undoes a cohort's last publication, and holds the version that it undid.
    Rollback(cohorts::Rollback),
    /// Lists, exports, requeues or discards what a BufferFlush, SinkBudget or QueueHandoff could not deliver.
    #[command(subcommand)]
    DeadLetters(dead_letters::Options),
    /// Takes one job out of a SinkBudget's queue. A delivery that is running goes on.
    Cancel(jobs::Cancel),
    /// Erases an org's jobs, dead letters and feed records from a SinkBudget's queue.
    Purge(jobs::Purge),
    /// Returns a suspended BufferFlush's unsent rows to its list, in order.
    HandBack(target::Target),
    /// Prints the CustomResourceDefinitions.
    Crds(crds::Options),
    /// Prints a shell's completions.
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    start(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn start(Cli { command, cluster, log_format }: Cli) -> anyhow::Result<ExitCode> {
    let progress = matches!(command, Command::Run(_)).then(logs::progress).flatten();
    logs::init(log_format, progress.clone())?;
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    // Huge pages round each of the allocator's arenas up, which is most of an idle worker's memory.
    let _ = rustix::thread::disable_transparent_huge_pages(true);

    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.enable_all().thread_stack_size(STACK_BYTES).build();
    let runtime = runtime.context("cannot start the runtime")?;
    let outcome = runtime.block_on(signals::with_shutdown(async |shutdown| match command {
        Command::Operator(options) => operator::run(options, &cluster, log_format, shutdown).await,
        Command::Worker(options) => worker::run(options, &cluster, shutdown).await,
        Command::Run(options) => run::run(options, progress, shutdown).await,
        Command::Check(options) => check::run(options, shutdown).await,
        Command::Status(options) => status::run(options, &cluster, shutdown).await,
        Command::Verify(options) => options.run(&cluster, shutdown).await,
        Command::Diff(options) => options.diff(&cluster, shutdown).await,
        Command::Rollback(options) => options.run(&cluster, shutdown).await,
        Command::DeadLetters(options) => dead_letters::run(options, &cluster, shutdown).await,
        Command::Cancel(options) => options.run(&cluster, shutdown).await,
        Command::Purge(options) => options.run(&cluster, shutdown).await,
        Command::HandBack(target) => {
            target.run(crate::engine::Command::HandBack {}, &cluster, shutdown).await
        }
        Command::Crds(options) => crds::run(options),
        Command::Suspend(named) => named.ask(Request::Suspend, &cluster, &shutdown).await,
        Command::Resume(named) => named.ask(Request::Resume, &cluster, &shutdown).await,
        Command::Sync(options) => options.run(&cluster, shutdown).await,
        Command::Approve(options) => options.run(&cluster, shutdown).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "weir", &mut script);
            say(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
        }
    }));
    runtime.shutdown_timeout(THREAD_GRACE);
    outcome
}

#[derive(Args)]
struct Files {
    /// Manifests, Secrets included: files, folders, or - for standard input.
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,
}

impl Files {
    /// The Weir resources in the files. If there is a fault, this prints every one and fails.
    async fn load(self, shutdown: &CancellationToken) -> anyhow::Result<Vec<Manifest>> {
        // Standard input may never end, and a signal must still be heard.
        let loading =
            tokio::task::spawn_blocking(move || manifest::load(&self.paths, &crate::all_kinds()));
        let loaded = shutdown.run_until_cancelled(loading).await.context("interrupted")??;
        loaded.map_err(|faults| {
            faults.iter().for_each(|fault| eprintln!("{fault}"));
            let plural = if faults.len() == 1 { "" } else { "s" };
            anyhow::anyhow!("found {} fault{plural} in the manifests", faults.len())
        })
    }
}

/// Prints a line of a command's result. A reader that has gone, such as `head`, is no failure.
fn say(line: impl std::fmt::Display) -> anyhow::Result<()> {
    use std::io::{ErrorKind, Write, stdout};
    match writeln!(stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

fn print_finding(manifest: &Manifest, finding: &Finding) -> anyhow::Result<()> {
    match finding {
        Ok(line) => say(format_args!("{manifest}: {line}"))?,
        Err(problem) => eprintln!("{}: {manifest}: {}", problem.reason, problem.in_full()),
    }
    Ok(())
}

fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Which cluster to talk to.
#[derive(Args)]
struct Cluster {
    /// The kubeconfig to use, in place of KUBECONFIG and ~/.kube/config.
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<std::path::PathBuf>,
    /// The kubeconfig's context to use, in place of its current one.
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl Cluster {
    async fn config(&self) -> anyhow::Result<kube::Config> {
        let options =
            kube::config::KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        // The client's error repeats each of its causes, so the chain is left out.
        let config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let file = kube::config::Kubeconfig::read_from(path);
                let load = async { kube::Config::from_custom_kubeconfig(file?, &options).await };
                load.await.map_err(|it| it.to_string())
            }
            (_, Some(_)) => {
                kube::Config::from_kubeconfig(&options).await.map_err(|it| it.to_string())
            }
            (None, None) => kube::Config::infer().await.map_err(|it| it.to_string()),
        };
        config.map_err(|error| {
            // Further lines quote the kubeconfig, which holds credentials.
            let error = error.lines().next().unwrap_or_default();
            match (&self.kubeconfig, &self.context) {
                (None, None) => anyhow::anyhow!(
                    "cannot find a cluster: set KUBECONFIG, or run in a pod ({error})"
                ),
                _ => anyhow::anyhow!("check --kubeconfig and --context: {error}"),
            }
        })
    }

    async fn connect(&self) -> anyhow::Result<kube::Client> {
        self.config().await?.try_into().map_err(api_failure)
    }
}

fn api_failure(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == 404 && status.details.is_none() => {
            anyhow::anyhow!("the cluster lacks Weir's CRDs: install the chart")
        }
        kube::Error::Api(status) => anyhow::anyhow!("{}", status.message),
        error => anyhow::anyhow!("cannot reach the cluster: {error}"),
    }
}
