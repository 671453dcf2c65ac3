//! Ids, templates and members are data, whatever characters they hold.

use serde_json::json;

use super::rig::Rig;
use crate::support::{Indexes, members};

#[tokio::test]
async fn odd_names_survive_loading_repair_and_pruning() {
    let ids =
        ["{x}", "a}b", "{}", "*", "[a-z]?", "back\\slash", "two words", "größe-队列", "<member>"];
    let odd = ["{tag}", "}{", "*", "a?[b]", "\\", "in side", "émile-🙂", "<cohort>", "00123", "%s"];
    let odd = odd.map(String::from);
    for (publish, sets, reverse) in
        [("Incremental", "s[1]*:", "m[1]*\\ é:"), ("Atomic", "{s}:", "{m:")]
    {
        let templates = json!({"members": format!("{sets}<cohort>"), "memberships": format!("{reverse}<member>")});
        let mut rig =
            Rig::publishing(publish).await.with(json!({"keyTemplates": templates, "prune": true}));
        for version in [&odd[..7], &odd[3..]] {
            for id in ids {
                rig.redis.query::<()>(&["DEL", &format!("{sets}{id}")]).await;
                rig.sync.put(id, version);
            }
            rig.sync.once().await.success();
            for id in ids {
                let indexes = Indexes::with_keys(&rig.redis, id, &format!("{sets}{id}"), reverse);
                indexes.assert_equal(version).await;
            }
        }

        rig.sync.set(json!({"cohorts": []}));
        rig.sync.once().await.success();
        assert_eq!(rig.redis.query::<usize>(&["DBSIZE"]).await, 0);
    }
}

#[tokio::test]
async fn templates_that_let_a_member_overwrite_a_set_are_refused() {
    let templates = json!({"members": "k:set:<cohort>", "memberships": "k:<member>"});
    let mut rig = Rig::start().await.with(json!({"keyTemplates": templates}));
    rig.sync.put("vip", &["set:vip"]);

    let said = rig.sync.once().await.failure();

    assert!(said.contains("KeyConflict"), "{said}");
    assert_eq!(rig.redis.query::<usize>(&["DBSIZE"]).await, 0);
}

#[tokio::test]
async fn key_of_another_type_is_named_and_left_alone() {
    let mut rig = Rig::start().await;
    rig.redis.query::<()>(&["SET", "a:member:user-5", "mine"]).await;
    rig.sync.put("vip", &members(0..10));

    let said = rig.sync.once().await.failure();
    assert!(said.contains("KeyConflict") && said.contains("a:member:user-5"), "{said}");
    assert_eq!(rig.redis.query::<String>(&["GET", "a:member:user-5"]).await, "mine");

    // A version without that member has no need of the key.
    rig.load(&members(0..5)).await;
    assert_eq!(rig.redis.query::<String>(&["GETDEL", "a:member:user-5"]).await, "mine");
    rig.assert_exact(&members(0..5)).await;
}
