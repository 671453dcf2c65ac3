//! A running worker: on standby or active, for as long as its [`Setup`] stays the same.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    context::{Cohort, Context, Setup},
    health::overview,
    job::unlisted,
    roster::Roster,
};
use crate::{
    api::{Problem, Reason, Role, annotation, cohort_sync::CohortSyncSpec},
    store::lease::{Standing, campaign},
    worker::{Host, Order, Report, Safety},
};

const CENSUS_RETRY: Duration = Duration::from_secs(1);

type Orders = watch::Receiver<Order<CohortSyncSpec>>;
type Census = Result<Vec<Cohort>, Problem>;

/// Follows `orders` until `shutdown`, or until one of them needs another context.
pub async fn run(
    context: Arc<Context>,
    orders: &mut Orders,
    host: &Host,
    reports: &watch::Sender<Report>,
    shutdown: &CancellationToken,
) {
    let (standing, standings) = watch::channel(Standing::default());
    let resign = CancellationToken::new();
    let Setup { keys, lease_duration, .. } = &context.setup;
    let election = campaign(
        context.redis.clone(),
        keys.election.clone(),
        *lease_duration,
        standing,
        resign.clone(),
    );
    let mut session = Session {
        order: orders.borrow().clone(),
        standing: Standing::default(),
        roster: Roster::new(context.clone()),
        unlisted: None,
        handled_sync: None,
        context,
        host,
    };
    let serve = async {
        shutdown.run_until_cancelled(session.serve(orders, standings, reports)).await;
        session.roster.disband().await;
        resign.cancel();
    };
    tokio::join!(election, serve);
}

struct Session<'a> {
    context: Arc<Context>,
    host: &'a Host,
    order: Order<CohortSyncSpec>,
    standing: Standing,
    roster: Roster,
    /// The cohorts in Redis that are off this order's list. None until they have been looked for.
    unlisted: Option<Census>,
    handled_sync: Option<String>,
}

impl Session<'_> {
    async fn serve(
        &mut self,
        orders: &mut Orders,
        mut standings: watch::Receiver<Standing>,
        reports: &watch::Sender<Report>,
    ) {
        let mut census = self.census_after(Duration::ZERO);
        orders.mark_changed();
        loop {
            let report = self.report();
            reports.send_if_modified(|old| std::mem::replace(old, report.clone()) != report);
            let active = self.is_active();
            tokio::select! {
                Ok(()) = orders.changed() => {
                    self.order = orders.borrow_and_update().clone();
                    if Setup::of(&self.order).as_ref() != Ok(&self.context.setup) {
                        return;
                    }
                    (self.unlisted, census) = (None, self.census_after(Duration::ZERO));
                }
                Ok(()) = standings.changed() => {
                    self.standing = standings.borrow_and_update().clone();
                    if self.is_active() != active {
                        self.roster.disband().await;
                        (self.unlisted, census) = (None, self.census_after(Duration::ZERO));
                    }
                }
                found = &mut census, if active => {
                    census = self.census_after(if found.is_ok() { self.order.spec.interval.0 } else { CENSUS_RETRY });
                    self.unlisted = Some(found);
                }
                pruned = self.roster.hear() => {
                    if let Some(Ok(unlisted)) = &mut self.unlisted {
                        unlisted.retain(|cohort| !pruned.contains(&cohort.id));
                    }
                    continue;
                }
            }
            if self.is_active() {
                let unlisted = self.unlisted.as_ref().and_then(|census| census.as_deref().ok());
                self.roster.follow(
                    &self.order,
                    unlisted.unwrap_or_default(),
                    self.host,
                    &self.standing,
                );
            }
        }
    }

    fn is_active(&self) -> bool {
        self.standing.role == Role::Active
    }

    fn census_after(&self, pause: Duration) -> BoxFuture<'static, Census> {
        let (context, spec) = (self.context.clone(), self.order.spec.clone());
        tokio::time::sleep(pause).then(|()| async move { unlisted(&context, &spec).await }).boxed()
    }

    fn report(&mut self) -> Report {
        let Standing { role, safety, problem, .. } = self.standing.clone();
        let store_problem = problem.or_else(|| match &safety {
            Safety::Unknown => Report::starting(0).problem,
            Safety::Unsafe(problem) => Some(problem.clone()),
            Safety::Safe | Safety::Unverified(_) => None,
        });
        let report =
            Report { generation: self.order.generation, role, safety, ..Report::default() };
        if !self.is_active() {
            return Report { problem: store_problem, ..report };
        }
        if let Some(sync) =
            self.order.annotation(annotation::SYNC).filter(|sync| self.roster.has_handled(sync))
        {
            self.handled_sync = Some(sync.into());
        }
        let overview = overview(self.roster.health());
        let census_problem = match &self.unlisted {
            None if self.order.spec.prune => {
                Some(Problem::new(Reason::Loading, "Looking for cohorts to prune."))
            }
            Some(Err(problem)) => Some(problem.clone()),
            _ => None,
        };
        Report {
            problem: store_problem.or(overview.problem).or(census_problem),
            summary: overview.summary,
            handled_sync: self.handled_sync.clone(),
            notice: self.roster.notice.clone(),
            ..report.with_detail(&overview.detail)
        }
    }
}
