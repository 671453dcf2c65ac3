//! `weir verify`: compares both indexes with the version last published, member by member.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use indicatif::ProgressBar;
use redis::{cluster_routing::Slot, cmd};
use tokio_util::sync::CancellationToken;

use super::{
    census::Listed,
    commands::Session,
    context::{Cohort, Context},
    indexes::{Damage, Indexes, each_chunk, scan_set},
    job::Job,
    sweep::find_stale,
};
use crate::{
    api::{Problem, Reason},
    engine::Finding,
};

/// Checks one cohort. With `repair`, one that differs is rebuilt from its source.
pub async fn verify(session: &Session, job: &Job, listed: Listed, repair: bool) -> Finding {
    let (Session { context, stop, .. }, cohort) = (session, &job.cohort);
    let forward = |lane, _| async move {
        let _lane = lane;
        context
            .with_indexes(cohort, stop, |it| async move { check_set(context, cohort, &it).await })
            .await
    };
    let (members, mut faults) = context.lanes.run(false, false, forward).await?;
    let stale = count_stale(context, cohort, stop).await?;
    if stale > 0 {
        faults.push(format!("the reverse index lists {stale} members that the set lacks"));
    }
    let faults = faults.join("; ");
    if faults.is_empty() {
        return Ok(format!("{members} members, and both indexes are as published"));
    }
    if !repair {
        return Err(Problem::new(
            Reason::IndexesDiffer,
            format!("{faults}. Run weir verify --repair."),
        ));
    }
    let mark = || {
        context.with_indexes(cohort, stop, |it| async move {
            it.mark_damaged(Damage::RepairRequested).await
        })
    };
    context.lanes.glance(mark).await?;
    Ok(format!("{faults}. Now {}", Box::pin(session.run(job, listed, false)).await?))
}

/// Returns the size of the live set, and what is wrong with it and with its members' reverse entries.
async fn check_set(
    context: &Context,
    cohort: &Cohort,
    indexes: &Indexes<'_>,
) -> Result<(u64, Vec<String>), Problem> {
    let (redis, set) = (&context.redis, &cohort.keys.set);
    let record = indexes.record().await?;
    match record.owner() {
        Some(other) if other != context.config.id.to_string() => {
            return Err(Problem::new(
                Reason::OwnedElsewhere,
                format!("It belongs to CohortSync {other}. Verify that."),
            ));
        }
        Some(_) => {}
        None => {
            return Err(Problem::new(
                Reason::IndexesDiffer,
                "Redis has no record of it. Let a refresh run first.",
            ));
        }
    }
    let (page_size, workspace) = (context.config.diff.scan_count, context.workspace(cohort));
    let live = scan_set(redis, set, record.live_size, page_size, &workspace)
        .await?
        .finish(&workspace, None)
        .await?;
    let live = live.to_list(&workspace)?;
    let missing = &AtomicU64::new(0);
    each_chunk(&live, &ProgressBar::hidden(), |_, chunk| async move {
        let listed = are_listed(indexes, &chunk.members()).await?;
        missing.fetch_add(listed.iter().filter(|listed| !**listed).count() as u64, Relaxed);
        Ok(())
    })
    .await?;
    let (missing, ttl) =
        (missing.load(Relaxed), redis.query::<i64>(set.as_bytes(), cmd("PTTL").arg(set)).await?);

    let digest = record.digest();
    let faults = [
        digest.is_none().then(|| "its last refresh did not finish".into()),
        digest
            .is_some_and(|digest| digest != live.digest)
            .then(|| "the set is not the version that was published".into()),
        (ttl >= 0).then(|| "the set has a TTL".into()),
        (missing > 0).then(|| format!("the reverse index lacks {missing} members of the set")),
    ];
    Ok((live.count, faults.into_iter().flatten().collect()))
}

async fn count_stale(
    context: &Arc<Context>,
    cohort: &Cohort,
    stop: &CancellationToken,
) -> Result<u64, Problem> {
    let stale = &AtomicU64::new(0);
    // A refresh in mid-write makes suspects that are gone once its lease is.
    find_stale(context, cohort, stop, |suspects| {
        Box::pin(context.with_indexes(cohort, stop, |indexes| async move {
            let suspects: Vec<_> = suspects.iter().map(Vec::as_slice).collect();
            let (listed, live) =
                (are_listed(&indexes, &suspects).await?, indexes.are_live(&suspects).await?);
            stale.fetch_add(
                listed.iter().zip(live).filter(|(listed, live)| **listed && !live).count() as u64,
                Relaxed,
            );
            Ok(())
        }))
    })
    .await?;
    Ok(stale.load(Relaxed))
}

/// Whether each member's reverse entry lists the cohort.
async fn are_listed(indexes: &Indexes<'_>, members: &[&[u8]]) -> Result<Vec<bool>, Problem> {
    let keys: Vec<_> =
        members.iter().map(|member| indexes.shared.memberships.key(member)).collect();
    let slots: Vec<_> = keys.iter().map(Slot::for_key).collect();
    indexes
        .redis()
        .route_each(&slots, None, |index, _| {
            cmd("SISMEMBER").arg(&keys[index]).arg(indexes.id).take()
        })
        .await
}
