//! Guarantee 6: one holder at a time, for as long as its refresh takes, and no write after that.

use std::time::Duration;

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::rig::{RECORD, Rig, SET, touches_reverse_index, version};
use crate::support::{
    Caught, CohortSync, Export, Exports, Process, RedisProxy, consistently, ensure, eventually,
    lines, members, nth,
};

const LEASE: Duration = Duration::from_secs(2);

async fn short_lease() -> Rig {
    Rig::start().await.with(json!({"leaseDuration": "2s", "interval": "1s"}))
}

#[tokio::test]
async fn lease_is_renewed_through_a_refresh_much_longer_than_it() {
    let mut rig = short_lease().await;
    let source = TcpListener::bind(("127.0.0.1", 0)).await.unwrap();
    rig.sync.list_url("vip", &format!("http://{}/", source.local_addr().unwrap()));
    let mut weir = rig.sync.spawn_once();
    let mut download = BufReader::new(source.accept().await.unwrap().0);
    let mut request = (&mut download).lines();
    while !request.next_line().await.unwrap().unwrap().is_empty() {}
    let holder = rig.field("leaseHolder").await.unwrap();

    rig.sync.put("vip", &members(0..10));
    let mut rival = rig.sync.spawn_once();
    consistently(3 * LEASE, "the same holder", async || {
        let now = rig.field("leaseHolder").await;
        ensure(now.as_ref() == Some(&holder), format!("{now:?}"))
    })
    .await;
    rival.kill();
    let body = lines(&members(0..100));
    let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    download.write_all(response.as_bytes()).await.unwrap();

    weir.wait().await.success();
    rig.assert_exact(&members(0..100)).await;
}

#[tokio::test]
async fn losing_the_lease_stops_the_refresh() {
    let (mut rig, exports) = (short_lease().await, Exports::start().await);
    exports.serve("/vip", Export::hang());
    rig.sync.list_url("vip", &exports.url("/vip"))["timeout"] = "1h".into();
    let mut weir = rig.sync.spawn_once();
    eventually("the download", async || ensure(!exports.requests("/vip").is_empty(), "none")).await;

    rig.redis.query::<()>(&["HSET", RECORD, "leaseHolder", "successor"]).await;

    let said = weir.wait().await.failure();
    assert!(said.contains("LeaseLost"), "{said}");
    assert_eq!(rig.field("leaseHolder").await.unwrap(), "successor");
}

/// Lets a successor publish `next`, then delivers the frozen holder's `write` and wakes it.
async fn overtake(rig: &mut Rig, mut frozen: Process, write: Caught, next: &[String]) {
    rig.load(next).await;
    let (before, command) = (rig.fingerprint().await, write.command.clone());

    write.release().await;
    frozen.thaw();
    frozen.wait().await;

    assert_eq!(rig.fingerprint().await, before, "after {command:?}");
    rig.assert_exact(next).await;
}

#[tokio::test]
async fn holder_frozen_past_its_lease_changes_nothing_when_it_wakes() {
    let mut rig = short_lease().await;
    rig.load(&version(0, 20)).await;
    let trap = rig.proxy.hold(touches_reverse_index);
    let (mut holder, write) = rig.run_into(trap, &version(1, 20)).await.unwrap();

    holder.freeze();

    overtake(&mut rig, holder, write, &version(2, 20)).await;
}

#[tokio::test]
async fn every_write_of_the_protocol_is_refused_when_it_comes_late() {
    for publish in ["Incremental", "Atomic"] {
        let mut rig = Rig::publishing(publish).await;
        rig.load(&version(0, 20)).await;
        let mut step = 1;
        loop {
            let trap = rig.proxy.hold(nth(step, |command| command.is("EVALSHA")));
            let Some((mut holder, write)) = rig.run_into(trap, &version(2 * step - 1, 20)).await
            else {
                break;
            };
            // Until it has the lease, it may still take it and refresh in its own right.
            if rig.field("leaseHolder").await.is_some() {
                holder.freeze();
                rig.expire_lease().await;
                overtake(&mut rig, holder, write, &version(2 * step, 20)).await;
            }
            step += 1;
        }
        assert!(step > 8, "a refresh of only {step} scripts");
    }
}

#[tokio::test]
async fn standby_does_nothing_until_the_active_worker_dies() {
    let mut rig = short_lease().await;
    rig.sync.put("vip", &members(0..100));
    let mut active = rig.sync.serve();
    rig.indexes().wait_until_equal(&members(0..100)).await;

    // Its source differs, so Redis shows which of the two is at work.
    let proxy = RedisProxy::start(rig.redis.port()).await;
    let mut second = CohortSync::new("a", &proxy.url());
    second.set(json!({"leaseDuration": "2s"}));
    second.put("vip", &members(0..200));
    let _standby = second.serve();
    proxy.hold_reply(nth(10, |command| command.has("take"))).caught().await.release().await;
    assert!(!proxy.take_commands().iter().any(|command| command.has(SET)));

    active.kill();

    rig.indexes().wait_until_equal(&members(0..200)).await;
}
