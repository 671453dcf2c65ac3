//! Finding stale reverse entries: those that list a cohort whose live set lacks the member.
//!
//! Nothing leads to them but a pass over the whole keyspace, so cohorts that need one at the same time
//! share it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::cmd;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    context::{Cohort, Context},
    indexes::disturbed,
};
use crate::{api::Problem, store::redis::Node};

/// After a failover every cohort needs a sweep. A pass waits this long for more of them to ask.
const GATHERING: Duration = Duration::from_millis(200);
/// A member's key with more cohorts than about this is asked for each, and not read whole.
const COHORTS_READ_WHOLE: usize = 1000;

type Members = Vec<Vec<u8>>;

/// Lets cohorts share passes.
#[derive(Default)]
pub struct Sweeps {
    waiting: Mutex<Vec<Request>>,
    passing: tokio::sync::Mutex<()>,
}

struct Request {
    cohort: Cohort,
    stale: mpsc::Sender<Members>,
    done: oneshot::Sender<Result<(), Problem>>,
}

/// Takes `cohort` out of the reverse entry of every member that its live set lacks.
pub async fn remove_stale(
    context: &Arc<Context>,
    cohort: &Cohort,
    stop: &CancellationToken,
) -> Result<(), Problem> {
    // The pass holds no lease, so each suspect is looked at again under one.
    find_stale(context, cohort, stop, |suspects| {
        Box::pin(context.with_indexes(cohort, stop, |indexes| async move {
            indexes.reconcile(&suspects.iter().map(Vec::as_slice).collect::<Vec<_>>()).await
        }))
    })
    .await
}

/// Calls `found` with each batch of members whose entry for `cohort` is stale. One may come twice.
pub async fn find_stale<F: Future<Output = Result<(), Problem>>>(
    context: &Arc<Context>,
    cohort: &Cohort,
    stop: &CancellationToken,
    mut found: impl FnMut(Members) -> F,
) -> Result<(), Problem> {
    let ((stale, mut batches), (done, outcome)) = (mpsc::channel(2), oneshot::channel());
    context.sweeps.waiting.lock().push(Request { cohort: cohort.clone(), stale, done });
    tokio::spawn(serve_waiting(context.clone()));
    let stopped = || disturbed("The sweep was stopped");
    while let Some(batch) = stop.run_until_cancelled(batches.recv()).await.ok_or_else(stopped)? {
        found(batch).await?;
    }
    outcome.await.map_err(|_| stopped())?
}

async fn serve_waiting(context: Arc<Context>) {
    let _alone = context.sweeps.passing.lock().await;
    if context.sweeps.waiting.lock().is_empty() {
        return;
    }
    tokio::time::sleep(GATHERING).await;
    let requests = std::mem::take(&mut *context.sweeps.waiting.lock());
    let outcome = pass(&context, &requests).await;
    for request in requests {
        let _ = request.done.send(outcome.clone());
    }
}

async fn pass(context: &Context, requests: &[Request]) -> Result<(), Problem> {
    let redis = &context.redis;
    let topology =
        async || Ok::<_, Problem>((redis.survey().await?.lineage, redis.placement().await?));
    let before = topology().await?;
    let masters = redis.masters().await?;
    futures::future::try_join_all(masters.iter().map(|node| pass_over(node, context, requests)))
        .await?;
    if before.1.is_none() || before != topology().await? {
        return Err(disturbed("Redis failed over or moved a slot during the sweep"));
    }
    Ok(())
}

async fn pass_over(node: &Node, context: &Context, requests: &[Request]) -> Result<(), Problem> {
    let by_id: HashMap<_, Vec<_>> = requests.iter().fold(HashMap::new(), |mut by_id, request| {
        by_id.entry(request.cohort.id.as_bytes()).or_default().push(request);
        by_id
    });
    let (template, page_size) = (&context.config.keys.memberships, context.config.diff.scan_count);
    let mut cursor = 0;
    while requests.iter().any(|request| !request.stale.is_closed()) {
        let mut scan = cmd("SCAN");
        scan.arg(cursor)
            .arg("MATCH")
            .arg(template.pattern())
            .arg("COUNT")
            .arg(page_size)
            .arg("TYPE")
            .arg("set");
        let (next, keys): (u64, Members) = node.query(&scan).await?;
        let listed = keys_by_cohort(node, &keys, requests).await?;
        let checks = listed.iter().flat_map(|(id, keys)| {
            by_id.get(id.as_slice()).into_iter().flatten().map(|request| {
                report_stale(
                    context,
                    request,
                    keys.iter().filter_map(|key| template.value(key)).collect(),
                )
            })
        });
        futures::future::try_join_all(Vec::from_iter(checks)).await?;
        if next == 0 {
            break;
        }
        cursor = next;
    }
    Ok(())
}

/// Which of `keys` list each cohort id.
async fn keys_by_cohort<'a>(
    node: &Node,
    keys: &'a Members,
    requests: &[Request],
) -> Result<HashMap<Vec<u8>, Vec<&'a [u8]>>, Problem> {
    let mut reads = redis::Pipeline::with_capacity(keys.len());
    for key in keys {
        reads.cmd("SSCAN").arg(key).arg(0).arg("COUNT").arg(COHORTS_READ_WHOLE);
    }
    let mut listed = HashMap::<_, Vec<_>>::new();
    for (key, (cursor, mut ids)) in keys.iter().zip(node.query_all::<(u64, Members)>(&reads).await?)
    {
        if cursor != 0 {
            let asked: Vec<_> =
                requests.iter().map(|request| request.cohort.id.as_bytes()).collect();
            let mut answers = Vec::new();
            for asked in asked.chunks(COHORTS_READ_WHOLE) {
                answers
                    .extend(node.query::<Vec<bool>>(cmd("SMISMEMBER").arg(key).arg(asked)).await?);
            }
            ids = asked
                .iter()
                .zip(answers)
                .filter(|(_, listed)| *listed)
                .map(|(id, _)| id.to_vec())
                .collect();
        }
        for id in ids {
            listed.entry(id).or_default().push(key.as_slice());
        }
    }
    Ok(listed)
}

async fn report_stale(
    context: &Context,
    request: &Request,
    members: Vec<&[u8]>,
) -> Result<(), Problem> {
    let set = request.cohort.keys.set.as_bytes();
    // A script takes some thousands of keys at most, and a page can be larger.
    for members in members.chunks(1000) {
        let live: Vec<bool> =
            context.redis.query(set, cmd("SMISMEMBER").arg(set).arg(members)).await?;
        let stale: Members = members
            .iter()
            .zip(live)
            .filter(|(_, live)| !live)
            .map(|(member, _)| member.to_vec())
            .collect();
        if !stale.is_empty() {
            // A cohort that no longer listens has failed or stopped, and will ask again.
            let _ = request.stale.send(stale).await;
        }
    }
    Ok(())
}
