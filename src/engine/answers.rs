//! Running the commands that `weir` asks of a worker, each in exactly one replica.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Assignment, Engine, Finding, Host, Input, Report, Request, edits::changed, envelope};
use crate::api::{Answer, Problem, Reason, Role, Spec};

/// Keeps status small when hundreds of cohorts each have a finding.
const LINES_ANSWERED: usize = 200;
/// etcd takes 1.5 MiB for a whole object, and several workers may report in one.
const SEALED_LIMIT: usize = 600 << 10;

/// Runs each new request that falls to this worker.
pub(super) async fn answer_requests<E: Engine>(
    engine: &Mutex<Arc<E>>,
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
        let mailbox = &input.resource.mailbox;
        let request = mailbox.request.as_ref().and_then(|json| serde_json::from_str(json).ok());
        let asked = request.as_ref().map(|request: &Request| &request.id);
        answers.send_if_modified(|answer| {
            answer.take_if(|answer| Some(&answer.id) != asked).is_some()
        });
        let is_open = answers.borrow().is_none() && mailbox.answered.as_ref() != asked;
        if let Some(Request { id, command, recipient }) = request
            && is_open
            && falls_to_us::<E::Spec>(&input, &report)
        {
            let engine = engine.lock().clone();
            let findings = command.run(&*engine, input, host.clone(), shutdown.clone()).await;
            let _ = tokio::fs::remove_dir_all(&host.scratch).await;
            if !shutdown.is_cancelled() {
                answers.send_replace(Some(answer(id, findings, recipient)));
            }
        }
        tokio::select! {
            () = changed(&mut inputs) => {}
            () = changed(&mut reports) => {}
            () = shutdown.cancelled() => {}
        }
    }
}

/// Commands fall to the active worker, or if the resource is suspended to one that has stopped.
fn falls_to_us<S: Spec>(input: &Input, report: &Report) -> bool {
    if Assignment::<S>::decode(input).is_ok_and(|it| it.spec.common().suspend) {
        let has_stopped = report.problem.as_ref().is_some_and(|it| it.reason == Reason::Suspended);
        has_stopped && !input.resource.mailbox.has_other_deputy
    } else {
        report.role == Role::Active && !report.leaves_commands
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
