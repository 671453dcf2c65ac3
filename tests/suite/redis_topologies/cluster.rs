//! CohortSync on a healthy Cluster.

use serde_json::json;

use super::audience::{Audience, COHORT, indexes, keys};
use crate::support::{Indexes, Keyspace, Redis, RedisCluster, RedisProxy, members};

#[tokio::test]
async fn a_cohort_is_loaded_changed_swapped_and_pruned_across_shards() {
    let cluster = RedisCluster::start().await;
    let mut audience = Audience::on_cluster(&cluster);
    for (publish, version) in
        [("Incremental", 0..3000), ("Incremental", 700..3500), ("Atomic", 1400..4000)]
    {
        audience.set("publish", json!(publish));
        audience.sync(&members(version.clone())).await;
        indexes(&cluster).assert_equal(&members(version)).await;
    }
    for master in cluster.masters() {
        assert!(!keys(master, "audiences:member:*").await.is_empty());
    }

    audience.prune().run().await.success();
    assert_eq!(keys(&cluster, "*").await, [""; 0]);
}

#[tokio::test]
async fn keys_and_members_may_hold_any_braces() {
    let cluster = RedisCluster::start().await;
    let version = |numbers| {
        let odd = ["{", "}", "{}", "{x}", "}{x}", "{{x}}", "a{x}b"].map(String::from);
        [members(numbers), odd.into()].concat()
    };
    for prefix in ["{tag}", "{}", "a}b", "a{b", "}{x}", "{}{x}", "{{x}}"] {
        let (set, reverse) = (format!("{prefix}:set:"), format!("{prefix}:of:"));
        let mut audience = Audience::on_cluster(&cluster);
        let templates = json!({"members": format!("{set}<cohort>"), "memberships": format!("{reverse}<member>")});
        audience.set("keyTemplates", templates);
        let indexes = Indexes::with_keys(&cluster, COHORT, &format!("{set}{COHORT}"), &reverse);
        for (publish, numbers) in [("Incremental", 0..60), ("Atomic", 20..80)] {
            audience.set("publish", json!(publish));
            audience.sync(&version(numbers.clone())).await;
            indexes.assert_equal(&version(numbers)).await;
        }
    }
}

#[tokio::test]
async fn seeds_stand_in_for_a_node_that_is_down() {
    let mut cluster = RedisCluster::start().await;
    let first = cluster.url();
    cluster.add_replica(0).await;
    cluster.master_mut(0).kill();
    cluster.fail_over(0).await;

    let alone = Audience::new(json!({"url": first, "mode": "Cluster"}));
    alone.refused("RedisUnreachable").await;

    let seeds = [format!("127.0.0.1:{}", cluster.master(1).port())];
    let audience = Audience::new(json!({"url": first, "mode": "Cluster", "seeds": seeds}));
    audience.sync(&members(0..500)).await;
    indexes(&cluster).assert_equal(&members(0..500)).await;
}

/// A node that is down may cost a timeout each time that it is asked, with lease renewals waiting.
#[tokio::test]
async fn a_seed_that_failed_is_not_asked_again_while_another_answers() {
    let (cluster, stranger) = tokio::join!(RedisCluster::start(), Redis::start());
    let failing = RedisProxy::start(stranger.port()).await;
    let mut audience = Audience::on_cluster(&cluster);
    audience.redis("url", json!(failing.url()));
    audience.sync(&members(0..200)).await;

    // Once for the check at the start, and once for the work.
    let asked = failing.take_commands().iter().filter(|command| command.is("CLUSTER")).count();
    assert!((1..=2).contains(&asked), "asked {asked} times");
    indexes(&cluster).assert_equal(&members(0..200)).await;
}
