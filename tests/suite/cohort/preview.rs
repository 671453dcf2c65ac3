//! `weir diff`.

use serde_json::json;

use super::{
    removal_hold::held_for,
    rig::{RECORD, Rig},
};
use crate::support::members;

#[tokio::test]
async fn diff_shows_counts_samples_and_holds_and_needs_no_right_to_write() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..1000)).await;
    let digest = held_for("RemovalHeld", &mut rig, &members(900..1002)).await;
    rig.sync.put("same", &members(0..5));
    rig.sync.put("gone", &members(0..5));
    rig.sync.once().await.failure();
    rig.sync.unlist("gone");
    rig.sync.put("new", &members([7]));
    let rules = ["on", "nopass", "~*", "+@read", "+info", "+evalsha", "+script|load"];
    rig.redis.query::<()>(&[&["ACL", "SETUSER", "reader"][..], &rules].concat()).await;
    rig.sync.set(json!({"redis": {"url": rig.redis.url(), "username": "reader"}, "prune": true}));
    // It does not wait for a refresh that is under way.
    rig.redis
        .query::<()>(&["HSET", RECORD, "leaseHolder", "other", "leaseUntil", "99999999999999"])
        .await;
    let before = rig.fingerprint().await;

    let said = rig.sync.command("diff").run().await.success();

    assert_eq!(rig.fingerprint().await, before);
    for words in [
        "cohort \"vip\": from 1000 to 102 members, 2 to add, 900 to remove. Held:",
        &digest,
        "  + user-1001\n",
        "cohort \"new\": from 0 to 1 members, 1 to add, 0 to remove\n  + user-7\n",
        "would be pruned: 1, such as [\"gone\"]",
        "differ from their source: 2. Unchanged: 1.",
    ] {
        assert!(said.contains(words), "{words}: {said}");
    }
    let removed: Vec<usize> =
        said.lines().filter_map(|it| it.strip_prefix("  - user-")?.parse().ok()).collect();
    assert!(removed.len() == 10 && removed.iter().all(|number| *number < 900), "{said}");
    assert!(!rig.sync.command("diff").arg("--cohort=new").run().await.success().contains("vip"));
    assert!(
        rig.sync
            .command("diff")
            .arg("--cohort=x")
            .run()
            .await
            .failure()
            .contains("No cohort has the id")
    );
}
