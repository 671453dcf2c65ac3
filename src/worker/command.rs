//! One-off commands that need a resource's stores. They run wherever those can be reached: in the
//! `weir` command itself when it has the manifests, and otherwise in the active worker.

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Engine, Finding, Host, Input, Order, Report};
use crate::api::{Answer, Problem, Reason, Role, annotation};

/// Keeps status small when hundreds of cohorts each have a finding.
const LINES_ANSWERED: usize = 200;

/// What to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    /// Compare what is stored with what was last written.
    Verify {
        /// Put right whatever differs.
        repair: bool,
    },
}

/// The value of the annotation `weir.dev/command`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// Echoed in `status.lastAnswer`.
    pub id: String,
    /// What to do.
    pub command: Command,
}

impl Command {
    /// The finding of a kind that has no such command.
    pub fn unsupported() -> Vec<Finding> {
        vec![Err(Problem::new(Reason::InvalidSpec, "This kind has no such command."))]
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
        let ours = report.role == Role::Active
            || report.problem.is_some_and(|it| it.reason == Reason::Suspended);
        let request = input.resource.annotations.get(annotation::COMMAND);
        let request = request.and_then(|json| serde_json::from_str::<Request>(json).ok());
        let asked = request.as_ref().map(|request| &request.id);
        answers.send_if_modified(|answer| {
            answer.take_if(|answer| Some(&answer.id) != asked).is_some()
        });
        let open = ours && answers.borrow().is_none() && input.resource.answered.as_ref() != asked;
        if let Some(Request { id, command }) = request.filter(|_| open) {
            let findings = command.run::<E>(input, host.clone(), shutdown.clone()).await;
            let _ = tokio::fs::remove_dir_all(&host.scratch).await;
            if !shutdown.is_cancelled() {
                answers.send_replace(Some(answer(id, findings)));
            }
        }
        tokio::select! {
            Ok(()) = inputs.changed() => {}
            Ok(()) = reports.changed() => {}
            () = shutdown.cancelled() => {}
        }
    }
}

fn answer(id: String, findings: Vec<Finding>) -> Answer {
    let (mut lines, mut problems) = (Vec::new(), Vec::new());
    for finding in findings {
        match finding {
            Ok(line) => lines.push(line),
            Err(problem) => problems.push(problem.to_string()),
        }
    }
    for list in [&mut lines, &mut problems] {
        if list.len() > LINES_ANSWERED {
            let rest = list.split_off(LINES_ANSWERED).len();
            list.push(format!("and {rest} more"));
        }
    }
    Answer { id, lines, problems }
}
