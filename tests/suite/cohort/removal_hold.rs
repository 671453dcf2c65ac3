//! Guarantee 5: a version that removes or adds too much waits for its own approval.

use serde_json::json;

use super::rig::Rig;
use crate::support::{Indexes, members};

pub const APPROVE: &str = "weir.dev/approve";

/// Offers `version`, asserts that it is held with nothing written, and returns its digest.
async fn held(rig: &mut Rig, version: &[String]) -> String {
    held_for("RemovalHeld", rig, version).await
}

pub async fn held_for(reason: &str, rig: &mut Rig, version: &[String]) -> String {
    let before = rig.fingerprint().await;
    rig.sync.put("vip", version);
    let said = rig.sync.once().await.failure();
    assert!(said.contains(reason), "{said}");
    assert_eq!(rig.fingerprint().await, before);
    digest_of("vip", &said)
}

fn digest_of(cohort: &str, said: &str) -> String {
    let line = said.lines().find(|line| line.contains(&format!("Cohort {cohort:?}"))).unwrap();
    line.split_once(&format!("{APPROVE}=")).unwrap().1.trim().to_owned()
}

#[tokio::test]
async fn empty_version_is_held_until_approved_and_then_stays_published() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..3)).await;

    let digest = held(&mut rig, &[]).await;
    rig.sync.annotate(APPROVE, &digest);
    rig.load(&[]).await;
    rig.indexes().assert_equal(&members([])).await;

    rig.sync.annotate(APPROVE, "");
    rig.load(&[]).await;
}

#[tokio::test]
async fn approval_releases_only_the_version_that_it_names() {
    for publish in ["Incremental", "Atomic"] {
        let mut rig = Rig::start().await.with(json!({"publish": publish}));
        rig.load(&members(0..1000)).await;

        let first = held(&mut rig, &members(501..1600)).await;
        rig.sync.annotate(APPROVE, &first);
        let second = held(&mut rig, &members(502..1600)).await;
        rig.sync.annotate(APPROVE, &format!("{first}, {second}"));
        rig.load(&members(502..1600)).await;

        rig.assert_exact(&members(502..1600)).await;
    }
}

#[tokio::test]
async fn approval_does_not_release_the_same_members_in_another_cohort() {
    let mut rig = Rig::start().await;
    rig.sync.put("other", &members(0..10));
    rig.load(&members(0..10)).await;
    rig.sync.put("other", &members([]));
    rig.sync.put("vip", &members([]));
    let said = rig.sync.once().await.failure();

    rig.sync.annotate(APPROVE, &digest_of("vip", &said));
    rig.sync.once().await.failure();

    rig.indexes().assert_equal(&members([])).await;
    Indexes::new(&rig.redis, "a", "other").assert_equal(&members(0..10)).await;
}

#[tokio::test]
async fn later_acceptable_version_clears_the_hold() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..1000)).await;
    held(&mut rig, &members(0..10)).await;

    rig.load(&members(0..500)).await;

    rig.assert_exact(&members(0..500)).await;
}

#[tokio::test]
async fn limit_of_a_cohort_replaces_that_of_the_resource() {
    let mut rig = Rig::start().await;
    rig.sync.put("strict", &members(0..1000));
    rig.sync.put("lax", &members(0..1000));
    rig.sync.once().await.success();

    rig.sync.put("strict", &members(0..800))["removalLimit"] = json!({"percent": 10});
    rig.sync.put("lax", &members(0..200))["removalLimit"] = json!({"percent": 90});
    rig.sync.once().await.failure();

    Indexes::new(&rig.redis, "a", "strict").assert_equal(&members(0..1000)).await;
    Indexes::new(&rig.redis, "a", "lax").assert_equal(&members(0..200)).await;
}

#[tokio::test]
async fn approval_that_is_left_in_place_works_only_once() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..3)).await;
    let digest = held(&mut rig, &[]).await;
    rig.sync.annotate(APPROVE, &digest);
    rig.load(&[]).await;
    rig.load(&members(0..3)).await;
    held(&mut rig, &[]).await;
}

#[tokio::test]
async fn set_that_was_lost_does_not_lower_the_bar() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..1000)).await;
    rig.redis.query::<()>(&["DEL", super::rig::SET]).await;
    held(&mut rig, &members(0..10)).await;
    assert!(rig.sync.once().await.failure().contains("A repair (SetAltered) waits"));
}

#[tokio::test]
async fn cohort_may_start_empty_and_with_a_limit_of_all_may_end_so() {
    let mut rig = Rig::start().await;
    rig.load(&[]).await;
    assert_eq!(rig.field("size").await.unwrap(), "0");
    rig.load(&members(0..1000)).await;
    held(&mut rig, &[]).await;

    rig.sync.set(json!({"removalLimit": {"percent": 100}}));
    rig.load(&[]).await;
    rig.indexes().assert_equal(&members([])).await;
}

#[tokio::test]
async fn version_that_grows_too_much_is_held_until_approved() {
    let mut rig = Rig::start().await.with(json!({"growthLimit": {"percent": 50}}));
    rig.load(&members(0..1000)).await;
    rig.load(&members(0..1500)).await;

    let digest = held_for("GrowthHeld", &mut rig, &members(0..2251)).await;
    rig.sync.annotate(APPROVE, &digest);
    rig.load(&members(0..2251)).await;

    rig.assert_exact(&members(0..2251)).await;
}
