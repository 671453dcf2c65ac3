//! Choosing one active worker among a resource's replicas, and watching Redis on behalf of all.

use std::time::Duration;

use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{Lease, TAKE};
use crate::{
    api::{Problem, Role},
    store::redis::{Redis, Survey},
    worker::Safety,
};

const SURVEY_PAUSE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Where one worker stands with Redis.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// Active while it holds the resource's lease.
    pub role: Role,
    /// What the last survey found, or why it failed. Unknown until there has been one.
    pub safety: Safety,
    /// Changes when a master restarts or is replaced. Empty until there has been a survey.
    pub lineage: String,
    /// Why the last survey failed.
    pub problem: Option<Problem>,
}

impl Standing {
    /// Checks the masters, and that the lease in `key` could be taken. It writes nothing.
    pub async fn survey(redis: &Redis, key: &str) -> Result<Survey, Problem> {
        let survey = redis.survey().await?;
        TAKE.run::<bool>(redis, &[key.as_bytes()], ("nobody", 0, "renew")).await?;
        Ok(survey)
    }
}

/// Competes for the lease in `key` and surveys Redis, keeping `standing` current until `stop`.
pub async fn campaign(
    redis: Redis,
    key: String,
    duration: Duration,
    standing: watch::Sender<Standing>,
    stop: CancellationToken,
) {
    let update = |new: &dyn Fn(&Standing) -> Standing| {
        standing.send_if_modified(|old| {
            let new = new(old);
            std::mem::replace(old, new.clone()) != new
        });
    };
    let watch_redis = async {
        loop {
            let survey = Standing::survey(&redis, &key).await;
            update(&|old| Standing {
                role: old.role,
                safety: survey.as_ref().map_or(Safety::Unknown, Survey::safety),
                lineage: survey.as_ref().map_or(&old.lineage, |it| &it.lineage).clone(),
                problem: survey.clone().err(),
            });
            sleep(if survey.is_err() { RETRY_PAUSE } else { SURVEY_PAUSE }).await;
        }
    };
    let compete = async {
        while !stop.is_cancelled() {
            let lost = Lease::hold(&redis, &key, duration, &stop, |_| {
                update(&|old| Standing { role: Role::Active, ..old.clone() });
                std::future::pending::<Result<(), Problem>>()
            });
            // Whatever keeps this worker from the lease also fails the survey, which reports it.
            let _ = lost.await;
            update(&|old| Standing { role: Role::Standby, ..old.clone() });
            stop.run_until_cancelled(sleep(RETRY_PAUSE)).await;
        }
    };
    tokio::select! {
        () = watch_redis => {}
        () = compete => {}
    }
}
