//! `weir check --connect`.

use futures::{StreamExt, stream};

use super::{census::table_of, config::Config, list::Scratch, source::Source};
use crate::{
    api::{Problem, cohort_sync::CohortSyncSpec},
    engine::{Assignment, Host},
    store::redis::{Script, WhenFull},
};

const SOURCES_CHECKED_AT_ONCE: usize = 16;

/// Checks Redis, the keys and every source.
pub async fn check(assignment: &Assignment<CohortSyncSpec>, host: &Host) -> Vec<Problem> {
    let config = Config::of(assignment);
    let redis = async { check_redis(&config.clone()?).await }.await;
    let table = async {
        match table_of(assignment)? {
            Some(table) => table.check().await,
            None => Ok(()),
        }
    };
    let scratch = &Scratch::open(&host.scratch, assignment.spec.common.scratch_size());
    let checks = assignment.spec.listed().iter().map(|spec| {
        let config = config.as_ref().ok();
        async move {
            let checked = async {
                config
                    .map(|config| config.keys.cohort(config.keys.set_of(&spec.id)))
                    .transpose()?;
                Source::resolve(spec, &assignment.secrets, host)?.check(&scratch.clone()?).await
            };
            checked.await.map_err(|problem| problem.about(format_args!("Cohort {:?}", spec.id)))
        }
    });
    let checks: Vec<_> = checks.collect();
    let cohorts: Vec<_> = stream::iter(checks).buffered(SOURCES_CHECKED_AT_ONCE).collect().await;
    [redis, table.await].into_iter().chain(cohorts).filter_map(Result::err).collect()
}

/// Checks that Redis can keep the promise, and that the user may do the work.
pub async fn check_redis(config: &Config) -> Result<(), Problem> {
    /// A refresh writes to many slots at once, which a sharding proxy refuses.
    static ACROSS_SLOTS: Script = Script::new(WhenFull::Run, "", "return 1");
    let redis = config.redis();
    let safety = config.election(&redis).survey().await?.safety();
    if !redis.is_cluster() {
        ACROSS_SLOTS.run::<()>(&redis, &[b"weir:{a}", b"weir:{b}"], None::<u8>).await?;
    }
    safety.problem().cloned().map_or(Ok(()), Err)
}
