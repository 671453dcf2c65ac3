//! Guarantee 8: `weir verify` finds the outside writes that a refresh cannot see.

use serde_json::json;

use super::rig::{Rig, SET};
use crate::support::{ControlPlane, Exports, lines, members};

#[tokio::test]
async fn each_outside_write_is_found_and_only_repair_undoes_it() {
    let (mut rig, model) = (Rig::start().await, members(0..1000));
    rig.load(&model).await;
    let writes: [(&[&[&str]], &str); 4] = [
        (&[&["SREM", SET, "user-1"], &["SADD", SET, "intruder"]], "not the version"),
        (&[&["SREM", "a:member:user-2", "vip"]], "lacks 1 members"),
        (&[&["SADD", "a:member:ghost", "vip"]], "lists 1 members"),
        (&[&["EXPIRE", SET, "1000"]], "has a TTL"),
    ];
    for (commands, words) in writes {
        rig.sync.command("verify").run().await.success();
        for command in commands {
            rig.redis.query::<()>(command).await;
        }
        let before = rig.fingerprint().await;

        let said = rig.sync.command("verify").run().await.failure();
        assert!(said.contains("IndexesDiffer") && said.contains(words), "{said}");
        assert_eq!(rig.fingerprint().await, before);

        rig.sync.command("verify").arg("--repair").run().await.success();
        rig.assert_exact(&model).await;
    }
}

#[tokio::test]
async fn the_worker_verifies_for_a_user_who_names_the_resource() {
    let (plane, exports) = (ControlPlane::with_crds().await, Exports::start().await);
    let (mut rig, model) = (Rig::start().await.with(json!({"interval": "1h"})), members(0..100));
    exports.put("/vip", lines(&model));
    rig.sync.list_url("vip", &exports.url("/vip"));
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    plane.apply(&rig.sync.manifest.to_string()).await;
    plane.wait_for("cohortsync/a", "Ready", "True").await;
    rig.redis.query::<()>(&["SADD", "a:member:ghost", "vip"]).await;

    let said = plane.weir(&["verify", "cohortsync/a"]).run().await.failure();
    assert!(said.contains("lists 1 members"), "{said}");
    plane.weir(&["verify", "cohortsync/a", "--repair"]).run().await.success();

    rig.indexes().assert_equal(&model).await;
    let annotations = &plane.get("cohortsync/a").await["metadata"]["annotations"];
    assert!(annotations.get("weir.dev/command").is_none(), "{annotations}");
}
