//! Weir as an ACL user, with exactly the rules that `docs/redis.md` gives.

use std::fs;

use serde_json::json;

use super::audience::{Audience, SET, away, home, indexes, keys};
use crate::support::{Finished, Keyspace, Redis, RedisCluster, members, repository};

const PASSWORD: &str = "correct-horse";

/// The rules in the page's `n`th `ACL SETUSER` line: 0 for any Redis, 1 for a Cluster, 2 to verify,
/// 3 for a history.
fn documented_rules(n: usize) -> Vec<String> {
    let page = fs::read_to_string(repository("docs/redis.md")).unwrap();
    let mut lines = page.lines().filter_map(|line| line.strip_prefix("ACL SETUSER weir "));
    lines.nth(n).unwrap().replace("PASSWORD", PASSWORD).split(' ').map(String::from).collect()
}

async fn set_user(redis: &Redis, rules: &[String]) {
    let mut command = vec!["ACL", "SETUSER", "weir", "reset"];
    command.extend(rules.iter().map(String::as_str));
    redis.query::<()>(&command).await;
}

fn as_user(mut audience: Audience) -> Audience {
    audience.redis("username", json!("weir"));
    audience.password(PASSWORD);
    audience
}

/// Loads, changes, swaps, repairs and prunes a cohort. Returns what the first failure printed.
async fn live_a_whole_life(keyspace: &dyn Keyspace, mut audience: Audience) -> Result<(), String> {
    let judge = |run: Finished| if run.status.success() { Ok(()) } else { Err(run.output()) };
    for (step, publish) in
        ["Incremental", "Incremental", "Atomic", "Incremental"].iter().enumerate()
    {
        if step == 3 {
            keyspace.master_of(SET).query::<()>(&["SREM", SET, "user-20"]).await;
        }
        let version = members(step * 10..step * 10 + 50);
        audience.set("publish", json!(publish));
        audience.export(&version);
        judge(audience.once().run().await)?;
        indexes(keyspace).assert_equal(&version).await;
    }
    judge(audience.prune().run().await)?;
    assert_eq!(keys(keyspace, "*").await, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn the_documented_rules_are_enough() {
    let redis = Redis::options().password("admin").start().await;
    set_user(&redis, &documented_rules(0)).await;
    live_a_whole_life(&redis, as_user(Audience::on(&redis))).await.unwrap();
    assert_eq!(redis.query::<Vec<redis::Value>>(&["ACL", "LOG"]).await, []);
}

#[tokio::test]
async fn the_documented_rules_are_enough_on_a_cluster() {
    let cluster = RedisCluster::start().await;
    for master in cluster.masters() {
        set_user(master, &[documented_rules(0), documented_rules(1)].concat()).await;
    }
    let audience = || as_user(Audience::on_cluster(&cluster));
    live_a_whole_life(&cluster, audience()).await.unwrap();

    audience().sync(&members(0..50)).await;
    let moving =
        |member: &String| cluster.shard_of(&format!("audiences:member:{member}")) == away(&cluster);
    let newcomer = members(50..100).into_iter().find(moving).unwrap();
    let key = format!("audiences:member:{newcomer}");
    cluster.begin_migration(cluster.slot_of(&key), home(&cluster)).await;
    audience().sync(&members(0..100)).await;
    assert!(keys(cluster.master(home(&cluster)), "*").await.contains(&key));
    for master in cluster.masters() {
        assert_eq!(master.query::<Vec<redis::Value>>(&["ACL", "LOG"]).await, []);
    }
}

#[tokio::test]
async fn the_documented_rules_are_enough_to_verify() {
    let redis = Redis::start().await;
    set_user(&redis, &[documented_rules(0), documented_rules(2)].concat()).await;
    let audience = as_user(Audience::on(&redis));
    audience.sync(&members(0..50)).await;
    redis.query::<()>(&["DEL", "audiences:member:user-7"]).await;
    audience.command("verify").arg("--repair").run().await.success();
    indexes(&redis).assert_equal(&members(0..50)).await;
}

#[tokio::test]
async fn the_documented_rules_are_enough_for_a_history_and_a_rollback() {
    let redis = Redis::start().await;
    let mut audience = as_user(Audience::on(&redis));
    audience.set("history", json!({"maxBytes": "1Mi"}));
    set_user(&redis, &documented_rules(0)).await;
    assert!(audience.once().run().await.failure().contains("xadd"));

    set_user(&redis, &[documented_rules(0), documented_rules(3)].concat()).await;
    audience.sync(&members(0..50)).await;
    audience.set("publish", json!("Atomic"));
    audience.sync(&members(10..60)).await;
    audience.command("rollback").arg("--cohort=premium").run().await.success();
    indexes(&redis).assert_equal(&members(0..50)).await;
    audience.prune().run().await.success();
}

#[tokio::test]
async fn each_documented_rule_is_needed_and_is_named_when_missing() {
    let redis = Redis::start().await;
    let rules = documented_rules(0);
    for missing in rules.iter().filter(|rule| rule.starts_with(['+', '~'])) {
        redis.query::<()>(&["FLUSHALL"]).await;
        redis.query::<()>(&["SCRIPT", "FLUSH"]).await;
        let others: Vec<_> = rules.iter().filter(|rule| *rule != missing).cloned().collect();
        set_user(&redis, &others).await;

        let life = live_a_whole_life(&redis, as_user(Audience::on(&redis))).await;
        let output = life.expect_err(&format!("{missing} is not needed"));
        let name = missing.strip_prefix('+').map_or("~weir:*".into(), |name| format!("'{name}'"));
        assert!(output.contains("RedisForbidden") && output.contains(&name), "{missing}: {output}");
    }
}

#[tokio::test]
async fn a_wrong_password_is_reported_and_never_printed() {
    let redis = Redis::options().password("admin").start().await;
    set_user(&redis, &documented_rules(0)).await;
    Audience::on(&redis).refused("RedisAuthFailed").await;

    let (mut default, mut user) = (Audience::on(&redis), as_user(Audience::on(&redis)));
    default.password("wrong-horse");
    user.password("wrong-horse");
    let mut in_url = Audience::new(json!({"urlSecretRef": {"name": "redis", "key": "url"}}));
    in_url.secret("redis", json!({"url": redis.url().replace("//", "//weir:wrong-horse@")}));
    for audience in [default, user, in_url] {
        let output = audience.once().env("WEIR_LOG", "trace").run().await.failure();
        assert!(output.contains("RedisAuthFailed") && !output.contains("horse"), "{output}");
    }
    assert_eq!(keys(&redis, "*").await, [""; 0]);
}
