//! One-off commands that need a resource's stores. They run wherever those can be reached: in the
//! `weir` command itself when it has the manifests, and otherwise in the active worker.

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Engine, Finding, Host, Input, Order, Report, envelope};
use crate::api::{Answer, Problem, Reason, Role, annotation};

/// Keeps status small when hundreds of cohorts each have a finding.
const LINES_ANSWERED: usize = 200;
/// etcd takes 1.5 MiB for a whole object, and several workers may report in one.
const SEALED_LIMIT: usize = 600 << 10;

/// What to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    /// Compare what is stored with what was last written.
    Verify {
        /// Put right whatever differs.
        repair: bool,
    },
    /// Work on what could not be delivered.
    DeadLetters(DeadLetters),
    /// Return unsent rows to their list.
    HandBack {},
    /// Say why an org, a group or a job is waiting.
    Explain(Subject),
}

/// What in a queue to explain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// An org.
    pub org: Option<String>,
    /// One of its groups.
    pub group: Option<String>,
    /// A job's id.
    pub job: Option<i64>,
}

/// What to do with which dead letters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeadLetters {
    /// What to do.
    pub action: DeadLetterAction,
    /// The letters to requeue or discard. None means all.
    pub ids: Option<Vec<String>>,
    /// An export gives one page of JSON lines, from past the one with this `id`.
    pub after: Option<String>,
}

/// What to do with dead letters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeadLetterAction {
    /// Describe the oldest.
    List,
    /// Give them whole.
    Export,
    /// Try them again.
    Requeue,
    /// Give them up.
    Discard,
}

/// The value of the annotation `weir.dev/command`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// Echoed in `status.lastAnswer`.
    pub id: String,
    /// What to do.
    pub command: Command,
    /// Whom to seal the lines for, if they hold users' data.
    pub recipient: Option<String>,
}

impl Command {
    /// What is said of a kind that has no such command.
    pub const UNSUPPORTED: &str = "this kind has no such command: --help names the kinds that do";

    /// The finding of a kind that has no such command.
    pub fn unsupported() -> Vec<Finding> {
        vec![Err(Problem::new(Reason::InvalidSpec, Self::UNSUPPORTED))]
    }

    /// Whether its lines hold users' data.
    pub fn returns_data(&self) -> bool {
        use DeadLetterAction::{Export, List};
        matches!(
            self,
            Self::Explain(_) | Self::DeadLetters(DeadLetters { action: List | Export, .. })
        )
    }

    /// The command for the page after the one that ends with `last_line`, if it gives pages.
    pub fn next_page(&self, last_line: &str) -> Option<Self> {
        let Self::DeadLetters(asked @ DeadLetters { action: DeadLetterAction::Export, .. }) = self
        else {
            return None;
        };
        let last: serde_json::Value = serde_json::from_str(last_line).ok()?;
        let after = Some(last["id"].as_str()?.to_owned());
        Some(Self::DeadLetters(DeadLetters { after, ..asked.clone() }))
    }

    pub(super) async fn run<E: Engine>(
        self,
        input: Input,
        host: Host,
        stop: CancellationToken,
    ) -> Vec<Finding> {
        match Order::decode(&input) {
            Ok(order) => E::command(self, order, host, stop).await,
            Err(problem) => vec![Err(problem)],
        }
    }
}

/// Runs each new request while this worker is active, or has no engine running that could be.
pub(super) async fn answer_requests<E: Engine>(
    mut inputs: watch::Receiver<Input>,
    host: Host,
    mut reports: watch::Receiver<Report>,
    answers: watch::Sender<Option<Answer>>,
    shutdown: CancellationToken,
) {
    let host = Host { scratch: host.scratch.join("command"), ..host };
    while !shutdown.is_cancelled() {
        let input = inputs.borrow_and_update().clone();
        let report = reports.borrow_and_update().clone();
        let ours = (report.role == Role::Active && !report.leaves_commands)
            || report.problem.is_some_and(|it| it.reason == Reason::Suspended);
        let request = input.resource.annotations.get(annotation::COMMAND);
        let request = request.and_then(|json| serde_json::from_str::<Request>(json).ok());
        let asked = request.as_ref().map(|request| &request.id);
        answers.send_if_modified(|answer| {
            answer.take_if(|answer| Some(&answer.id) != asked).is_some()
        });
        let open = ours && answers.borrow().is_none() && input.resource.answered.as_ref() != asked;
        if let Some(Request { id, command, recipient }) = request.filter(|_| open) {
            let findings = command.run::<E>(input, host.clone(), shutdown.clone()).await;
            let _ = tokio::fs::remove_dir_all(&host.scratch).await;
            if !shutdown.is_cancelled() {
                answers.send_replace(Some(answer(id, findings, recipient)));
            }
        }
        tokio::select! {
            Ok(()) = inputs.changed() => {}
            Ok(()) = reports.changed() => {}
            () = shutdown.cancelled() => {}
        }
    }
}

fn answer(id: String, findings: Vec<Finding>, recipient: Option<String>) -> Answer {
    let (mut lines, mut problems) = (Vec::new(), Vec::new());
    for finding in findings {
        match finding {
            Ok(line) => lines.push(line),
            Err(problem) => problems.push(problem.to_string()),
        }
    }
    let sealed = recipient.and_then(|recipient| {
        let sealed = envelope::seal(&std::mem::take(&mut lines), &recipient);
        let sealed = sealed.filter(|sealed| sealed.len() <= SEALED_LIMIT);
        if sealed.is_none() {
            let message = "The answer is too large for the API server. Run the command with -f, \
                           from where the stores can be reached.";
            problems.push(Problem::new(Reason::CommandRefused, message).to_string());
        }
        sealed
    });
    for list in [&mut lines, &mut problems] {
        if list.len() > LINES_ANSWERED {
            let rest = list.split_off(LINES_ANSWERED).len();
            list.push(format!("and {rest} more"));
        }
    }
    Answer { id, lines, problems, sealed }
}
