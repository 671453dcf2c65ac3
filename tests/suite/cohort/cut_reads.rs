//! Guarantee 4: a source or a scan that was not read whole changes nothing.

use serde_json::json;

use super::rig::{Rig, SET, is_scan, touches_reverse_index, wide_members};
use crate::support::{Export, Exports, lines, members, nth};

#[tokio::test]
async fn failed_or_cut_source_changes_nothing() {
    let (mut rig, exports) = (Rig::start().await, Exports::start().await);
    rig.load(&members(0..2000)).await;
    rig.sync.list_url("vip", &exports.url("/vip"))["timeout"] = "500ms".into();
    let before = rig.fingerprint().await;
    // What does arrive is within the removal limit, and ends with a whole line.
    let (whole, part) = (Export::new(lines(&members(0..2000))), lines(&members(0..1900)).len());

    for (export, reason) in [
        (whole.clone().cut_after(part), "SourceCutShort"),
        (whole.stall_after(part), "SourceTimedOut"),
        (Export::new("user-1\n").status(500), "SourceUnreachable"),
        (Export::new("user-1\n").status(404), "SourceNotFound"),
    ] {
        exports.serve("/vip", export);
        let said = rig.sync.once().await.failure();
        assert_eq!(rig.fingerprint().await, before, "{reason}");
        assert!(said.contains(reason), "{said}");
    }
}

#[tokio::test]
async fn connection_cut_in_mid_scan_changes_nothing() {
    let mut rig = Rig::start().await.with(json!({"diff": {"scanCount": 100}}));
    rig.load(&members(0..2000)).await;
    rig.sync.lose_snapshots();
    let (before, next) = (rig.fingerprint().await, members(100..2100));

    let trap = rig.proxy.hold_reply(nth(5, is_scan));
    let (mut weir, _page) = rig.run_into(trap, &next).await.unwrap();
    rig.proxy.cut();
    let said = weir.wait().await.failure();

    assert_eq!(rig.fingerprint().await, before);
    assert!(said.contains("RedisUnreachable"), "{said}");
    rig.load(&next).await;
    rig.assert_exact(&next).await;
}

#[tokio::test]
async fn scan_of_a_set_that_changed_under_it_is_done_again_before_any_write() {
    let mut rig = Rig::start().await.with(json!({"diff": {"scanCount": 100}}));
    rig.load(&members(0..2000)).await;
    rig.sync.lose_snapshots();
    rig.proxy.take_commands();
    let next = members(100..2100);

    let (mut weir, page) = rig.run_into(rig.proxy.hold(nth(5, is_scan)), &next).await.unwrap();
    rig.redis.query::<()>(&["SPOP", SET, "300"]).await;
    page.release().await;
    weir.wait().await.success();

    let commands = rig.proxy.take_commands();
    let before_writes = commands.iter().take_while(|command| !touches_reverse_index(command));
    let passes = before_writes.filter(|command| is_scan(command) && command.words[2] == b"0");
    assert_eq!(passes.count(), 2);
    rig.assert_exact(&next).await;
}

#[tokio::test]
async fn full_scratch_space_changes_nothing_and_names_the_field() {
    let mut rig = Rig::start().await.with(json!({"workers": {"scratch": {"size": "1Mi"}}}));
    rig.load(&wide_members(0..500, 200)).await;
    let before = rig.fingerprint().await;

    rig.sync.put("vip", &wide_members(0..10_000, 200));
    let said = rig.sync.once().await.failure();

    assert_eq!(rig.fingerprint().await, before);
    assert!(said.contains("ScratchFull") && said.contains("workers.scratch.size"), "{said}");
    rig.load(&wide_members(0..600, 200)).await;
    rig.assert_exact(&wide_members(0..600, 200)).await;
}
