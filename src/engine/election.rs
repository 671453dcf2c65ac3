//! Becoming active: choosing one worker among a resource's replicas by a lease in Redis, and
//! watching that Redis on behalf of all.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::KeyClaim;
use crate::{
    api::{Problem, Reason, Role, Safety},
    store::{
        lease::Lease,
        redis::{Redis, Survey},
    },
};

const SURVEY_PAUSE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Where one worker stands with Redis.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// Active while it holds the resource's lease.
    pub role: Role,
    /// What the last survey found. Unknown if that failed, or there has been none.
    pub safety: Safety,
    /// Changes when a master restarts or is replaced. Empty until a survey has succeeded.
    pub lineage: String,
    survey_failure: Option<Problem>,
    take_failure: Option<Problem>,
}

impl Standing {
    /// Why the last survey failed, or else the last try for the lease.
    pub fn problem(&self) -> Option<Problem> {
        self.survey_failure.as_ref().or(self.take_failure.as_ref()).cloned()
    }

    /// Whether a survey has ended, well or not.
    pub fn is_known(&self) -> bool {
        !self.lineage.is_empty() || self.survey_failure.is_some()
    }
}

/// One resource's election.
pub struct Election {
    /// The Redis that holds the lease.
    pub redis: Redis,
    /// The hash that holds it.
    pub key: String,
    /// `spec.leaseDuration`.
    pub duration: Duration,
    /// What the work runs, for [`Redis::check_permissions`].
    pub calls: &'static [&'static str],
    /// How long work has to end by itself after a stop.
    pub grace: Duration,
    /// Set if the lease goes with a user's key. Another resource's lease is not even asked for.
    pub claim: Option<KeyClaim>,
}

impl Election {
    /// An election by a lease of the resource's own, whose work ends at once at a stop.
    pub fn new(
        redis: Redis,
        key: &str,
        duration: Duration,
        calls: &'static [&'static str],
    ) -> Self {
        Self { redis, key: key.into(), duration, calls, grace: Duration::ZERO, claim: None }
    }

    /// Checks the masters, and that the user may take the lease and do the work. It writes nothing.
    pub async fn survey(&self) -> Result<Survey, Problem> {
        let survey = self.redis.survey().await?;
        self.redis.check_permissions(&self.key, &[Lease::CALLS, self.calls].concat()).await?;
        self.check_claim().await?;
        Ok(survey)
    }

    /// Competes for the lease until `stop`, and runs `lead` each time that it wins. All the while it
    /// surveys Redis, and tells `observe` of each new standing.
    pub async fn campaign<F: Future<Output = Result<(), Problem>>>(
        &self,
        stop: &CancellationToken,
        observe: impl Fn(Standing),
        lead: impl Fn(Arc<Lease>) -> F,
    ) {
        let standing = Mutex::new(Standing::default());
        let update = |change: &(dyn Fn(&mut Standing) + Sync)| {
            let mut standing = standing.lock();
            let before = standing.clone();
            change(&mut standing);
            if *standing != before {
                observe(standing.clone());
            }
        };
        let watch_redis = async {
            loop {
                let survey = self.survey().await;
                update(&|standing| {
                    standing.safety = survey.as_ref().map_or(Safety::Unknown, Survey::safety);
                    standing.survey_failure = survey.clone().err();
                    if let Ok(survey) = &survey {
                        standing.lineage.clone_from(&survey.lineage);
                    }
                });
                sleep(if survey.is_err() { 2 * RETRY_PAUSE } else { SURVEY_PAUSE }).await;
            }
        };
        let compete = async {
            while !stop.is_cancelled() {
                let on_wait = || update(&|standing| standing.take_failure = None);
                let ended = self.hold(stop, on_wait, |lease| {
                    update(&|standing| {
                        standing.role = Role::Active;
                        standing.take_failure = None;
                    });
                    lead(lease)
                });
                let failure = ended.await.err().filter(|it| it.reason != Reason::Stopped);
                update(&|standing| match standing.role {
                    // If what ended the term lasts, the next try for the lease meets it.
                    Role::Active => standing.role = Role::Standby,
                    Role::Standby => standing.take_failure.clone_from(&failure),
                });
                failure.inspect(|problem| tracing::debug!("{problem}"));
                stop.run_until_cancelled(sleep(RETRY_PAUSE)).await;
            }
        };
        tokio::select! {
            () = watch_redis => {}
            () = compete => {}
        }
    }

    /// Waits for the lease, and runs `work` once.
    pub async fn with_lease<T, F: Future<Output = Result<T, Problem>>>(
        &self,
        stop: &CancellationToken,
        work: impl FnOnce(Arc<Lease>) -> F,
    ) -> Result<T, Problem> {
        self.hold(stop, || {}, work).await
    }

    async fn hold<T, F: Future<Output = Result<T, Problem>>>(
        &self,
        stop: &CancellationToken,
        on_wait: impl Fn(),
        work: impl FnOnce(Arc<Lease>) -> F,
    ) -> Result<T, Problem> {
        let (abort, has_begun) = (CancellationToken::new(), AtomicBool::new(false));
        let held = async {
            abort.run_until_cancelled(self.check_claim()).await.transpose()?;
            let work = |lease| {
                has_begun.store(true, Relaxed);
                work(lease)
            };
            self.lease().hold(&abort, on_wait, work).await
        };
        let timer = async {
            stop.cancelled().await;
            if has_begun.load(Relaxed) {
                sleep(self.grace).await;
            }
            abort.cancel();
            std::future::pending().await
        };
        tokio::select! {
            outcome = held => outcome,
            never = timer => never,
        }
    }

    fn lease(&self) -> Arc<Lease> {
        Lease::new(&self.redis, &self.key, self.duration)
    }

    async fn check_claim(&self) -> Result<(), Problem> {
        match &self.claim {
            Some(claim) => claim.check(&self.redis).await,
            None => Ok(()),
        }
    }
}
