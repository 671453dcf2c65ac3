//! The one-off commands: `weir run --once`, `check --connect` and `dead-letters`.

use super::{
    config::{Config, Settings, claim},
    exchange::{Answer, Exchange, Keys, Outcome},
};
use crate::{
    api::{Problem, queue_handoff::QueueHandoffSpec},
    engine::{Assignment, Claimant, DeadLetters, KeyClaim, dead_letters},
    store::redis::Redis,
};

/// Restores what dead gateways held.
pub async fn once(assignment: &Assignment<QueueHandoffSpec>) -> Result<Vec<String>, Problem> {
    let (redis, settings) = (Redis::new(Config::of(assignment)?.redis), Settings::of(assignment)?);
    let mut lines = Vec::new();
    for name in &assignment.spec.queues {
        let (keys, mut restored) = (Keys::new(name), 0);
        let reap = Exchange { reap: Some(u64::MAX), ..Exchange::default() };
        while let Outcome::Done(Answer { reaped: reaped @ 1.., .. }) =
            reap.run(&redis, &keys, &settings).await?
        {
            restored += reaped;
        }
        lines.push(format!("{name:?}: {restored} lapsed holds restored"));
    }
    Ok(lines)
}

pub async fn dead_letters(
    assignment: &Assignment<QueueHandoffSpec>,
    asked: &DeadLetters,
) -> Result<Vec<String>, Problem> {
    dead_letters::run(&Redis::new(Config::of(assignment)?.redis), &claims(assignment), asked).await
}

/// Checks the Secrets, Redis, and that the queues are free to take.
pub async fn check(assignment: &Assignment<QueueHandoffSpec>) -> Vec<Problem> {
    let redis = async {
        let config = Config::of(assignment)?;
        let election = config.election(assignment.spec.common.lease_duration.0);
        let safety = election.survey().await?.safety();
        for claim in claims(assignment) {
            claim.check(&election.redis).await?;
        }
        if let Some(pass_through) = &config.pass_through {
            pass_through.connect(&election.redis, false, Default::default()).await?;
        }
        safety.problem().cloned().map_or(Ok(()), Err)
    };
    Settings::of(assignment).err().into_iter().chain(redis.await.err()).collect()
}

fn claims(assignment: &Assignment<QueueHandoffSpec>) -> Vec<KeyClaim> {
    let claimant = Claimant::of(assignment);
    assignment.spec.queues.iter().map(|queue| claim(&claimant, queue)).collect()
}
