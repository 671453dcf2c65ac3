//! The one-off commands.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use sqlx::Row;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    claimer::Claimer,
    config::{Config, Plan},
    configurator::Configurator,
    queue::{Queue, array, nullable},
    schema,
    status::{Deliveries, Status},
    upkeep,
};
use crate::{
    api::{Problem, Reason, sink_budget::SinkBudgetSpec},
    engine::{
        Assignment, Claimant, DeadLetterAction, DeadLetters, Finding, Reporter, Subject,
        dead_letters::{LISTED, PAGE_BYTES, check_all_found},
    },
    store::postgres::literal,
};

const PURGE_TIMEOUT: Duration = Duration::from_secs(3600);

/// Installs the schema and the spec, and delivers what can be claimed now.
pub async fn once(assignment: &Assignment<SinkBudgetSpec>, stop: &CancellationToken) -> Finding {
    let (queue, plan) =
        (Arc::new(Queue::new(Config::of(assignment)?)), Arc::new(Plan::of(assignment)?));
    let status = Status::new(&assignment.id, Reporter::default());
    let limits = match &plan.limit_query {
        Some(query) => Some(query.run().await?),
        None => None,
    };
    let mut configurator = Configurator::new(&queue, &status);
    configurator.configure(&plan, limits.as_deref()).await?;
    configurator.resign().await;
    upkeep::forget_groups(&queue, 0).await?;
    if plan.route.is_none() {
        return Ok(format!("queue {:?} is open", queue.name));
    }
    let plans = watch::Sender::new(Some(plan.clone()));
    Claimer::new(queue.clone(), &status, plans.subscribe()).drain(stop).await?;
    if let Some(problem) = configurator.survey().await?.problem(plan.max_lag) {
        return Err(problem);
    }
    match status.deliveries() {
        Deliveries { done, failed: 0, sink_down: 0, .. } if !stop.is_cancelled() => {
            Ok(format!("{done} deliveries"))
        }
        Deliveries { done, failed, sink_down: down, aborted } => {
            let id = format!("(weir.queue_named({})).id", queue.quoted);
            let (cause,): (Option<String>,) =
                queue.one(format!("select weir.a_failure({id}, null)")).await?;
            let cause = cause.as_deref().filter(|_| failed > 0).unwrap_or("See weir status --org.");
            Err(Problem::new(
                if down > 0 { Reason::SinkUnreachable } else { Reason::SinkFailed },
                format!(
                    "{done} deliveries were done, {failed} failed, {down} found their sink down, and {aborted} were aborted. {cause}"
                ),
            ))
        }
    }
}

pub async fn check(assignment: &Assignment<SinkBudgetSpec>) -> Vec<Problem> {
    let server = async { schema::version(&Queue::new(Config::of(assignment)?)).await };
    let plan = match Plan::of(assignment) {
        Ok(plan) => plan,
        Err(problem) => return server.await.err().into_iter().chain([problem]).collect(),
    };
    let org = assignment.spec.budget.orgs.iter().flatten().next().map(|org| org.name.as_str());
    let limits = OptionFuture::from(plan.limit_query.as_ref().map(|query| query.run()));
    let sink = OptionFuture::from(plan.route.as_ref().map(|route| route.sink.check(org)));
    let (server, limits, sink) = tokio::join!(server, limits, sink);
    [server.err(), limits.and_then(Result::err), sink.and_then(Result::err)]
        .into_iter()
        .flatten()
        .collect()
}

pub async fn cancel(assignment: &Assignment<SinkBudgetSpec>, job: i64) -> Finding {
    let queue = open(assignment).await?;
    match queue.one(format!("select weir.cancel({}, {job})", queue.quoted)).await? {
        (true,) => Ok(format!("job {job} is cancelled")),
        (false,) => {
            let message = format!(
                "No job that waits or runs has the id {job}. `weir status --job {job}` says more."
            );
            Err(Problem::new(Reason::CommandRefused, message))
        }
    }
}

pub async fn purge(
    assignment: &Assignment<SinkBudgetSpec>,
    org: &str,
    group: Option<&str>,
) -> Finding {
    let queue = open(assignment).await?;
    let purge =
        format!("select weir.purge({}, {}, {})", queue.quoted, literal(org), nullable(group));
    let rows = queue.transact(purge, PURGE_TIMEOUT).await;
    let jobs = rows
        .and_then(|rows| Ok(rows[0].try_get::<i64, _>(0)?))
        .map_err(|error| queue.explain(&error))?;
    Ok(format!("{jobs} jobs erased, and any dead letters and records in the feed"))
}

pub async fn explain(
    assignment: &Assignment<SinkBudgetSpec>,
    subject: &Subject,
) -> Result<Vec<String>, Problem> {
    let queue = open(assignment).await?;
    let job = subject.job.map(|id| id.to_string());
    let [org, group, job] = [&subject.org, &subject.group, &job].map(|it| nullable(it.as_deref()));
    lines(&queue, format!("select weir.explain({}, {org}, {group}, {job})", queue.quoted)).await
}

pub async fn dead_letters(
    assignment: &Assignment<SinkBudgetSpec>,
    asked: &DeadLetters,
) -> Result<Vec<String>, Problem> {
    let queue = open(assignment).await?;
    let ours = format!("weir.dead where queue = (weir.queue_named({})).id", queue.quoted);
    let requeue = match asked.action {
        DeadLetterAction::List => {
            let list = format!(include_str!("dead_list.sql"), ours = ours, most = LISTED);
            return lines(&queue, list).await;
        }
        DeadLetterAction::Export => {
            let after = asked.after.as_deref().map_or(Ok(0), job_id)?;
            let page = format!(
                include_str!("dead_page.sql"),
                ours = ours,
                after = after,
                bytes = PAGE_BYTES
            );
            return lines(&queue, page).await;
        }
        action => action == DeadLetterAction::Requeue,
    };
    let ids = asked
        .ids
        .as_ref()
        .map(|ids| ids.iter().map(|id| job_id(id)).collect::<Result<Vec<_>, _>>())
        .transpose()?;
    let listed = ids.clone().map_or("null".into(), array);
    let (count,): (i64,) = queue
        .one(format!("select weir.resolve_dead({}, {listed}, {requeue})", queue.quoted))
        .await?;
    check_all_found(ids.map(|ids| ids.len()), count as u64)?;
    Ok(vec![format!("{count} {}", if requeue { "requeued" } else { "discarded" })])
}

/// The assignment's queue, which must exist and be its own.
async fn open(assignment: &Assignment<SinkBudgetSpec>) -> Result<Queue, Problem> {
    let queue = Queue::new(Config::of(assignment)?);
    let (owner,): (String,) =
        queue.one(format!("select (weir.queue_named({})).owner", queue.quoted)).await?;
    let claimant = Claimant { take_over: None, ..Claimant::of(assignment) };
    if owner == claimant.name { Ok(queue) } else { Err(queue.refusal(&claimant, &owner)) }
}

async fn lines(queue: &Queue, query: String) -> Result<Vec<String>, Problem> {
    Ok(queue.all(query).await?.into_iter().map(|(line,): (String,)| line).collect())
}

fn job_id(text: &str) -> Result<i64, Problem> {
    let refusal = |_| {
        Problem::new(
            Reason::CommandRefused,
            format!("{text:?} is no id of a job. Copy one from the list."),
        )
    };
    text.parse().map_err(refusal)
}
