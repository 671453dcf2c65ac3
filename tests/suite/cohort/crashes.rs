//! Guarantee 1: a refresh ends exact whatever crashed before it, and an unchanged member never leaves.

use std::time::Duration;

use redis::aio::MultiplexedConnection;

use super::rig::{Rig, SET, constant_members, is_swap, touches_reverse_index, version};
use crate::support::{members, nth};

const GROUP: usize = 600;

#[derive(PartialEq)]
enum Start {
    Warm,
    Cold,
}

#[tokio::test]
async fn warm_incremental_refresh_killed_at_any_command_is_put_right() {
    kill_at_every_command("Incremental", Start::Warm).await;
}

#[tokio::test]
async fn cold_incremental_refresh_killed_at_any_command_is_put_right() {
    kill_at_every_command("Incremental", Start::Cold).await;
}

#[tokio::test]
async fn warm_atomic_refresh_killed_at_any_command_is_put_right() {
    kill_at_every_command("Atomic", Start::Warm).await;
}

#[tokio::test]
async fn cold_atomic_refresh_killed_at_any_command_is_put_right() {
    kill_at_every_command("Atomic", Start::Cold).await;
}

async fn kill_at_every_command(publish: &str, start: Start) {
    let mut rig = Rig::publishing(publish).await;
    rig.load(&version(0, GROUP)).await;
    let (mut reader, mut inspector) = (rig.redis.connect().await, rig.redis.connect().await);
    let constant = constant_members(GROUP);
    let sample: Vec<_> = constant.iter().step_by(30).cloned().collect();
    let read = async {
        loop {
            assert_present(&mut reader, &sample).await;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let crash = async {
        let mut step = 1;
        loop {
            if start == Start::Cold {
                rig.sync.lose_snapshots();
            }
            let trap = rig.proxy.hold_reply(nth(step, |_| true));
            if !rig.kill_at(trap, &version(2 * step - 1, GROUP)).await {
                return step;
            }
            println!("killed after {:?}", rig.proxy.take_commands().get(step - 1));
            assert_present(&mut inspector, &constant).await;

            let next = version(2 * step, GROUP);
            rig.load(&next).await;
            rig.assert_exact(&next).await;
            rig.proxy.take_commands();
            step += 1;
        }
    };
    let steps = tokio::select! { steps = crash => steps, never = read => never };
    assert!(steps > 10, "a refresh of only {steps} commands");
}

async fn assert_present(connection: &mut MultiplexedConnection, members: &[String]) {
    let mut reads = redis::pipe();
    for member in members {
        reads.sismember(SET, member).sismember(format!("a:member:{member}"), "vip");
    }
    let found: Vec<bool> = reads.query_async(connection).await.unwrap();
    let absent = found.iter().position(|found| !found).map(|index| &members[index / 2]);
    assert_eq!(absent, None, "an unchanged member left an index");
}

#[tokio::test]
async fn recovery_that_is_itself_killed_is_put_right() {
    let mut rig = Rig::publishing("Atomic").await;
    rig.load(&version(0, GROUP)).await;

    assert!(rig.kill_at(rig.proxy.hold(is_swap), &version(1, GROUP)).await);
    assert!(rig.kill_at(rig.proxy.hold_reply(touches_reverse_index), &version(2, GROUP)).await);
    rig.load(&version(0, GROUP)).await;

    rig.assert_exact(&version(0, GROUP)).await;
}

#[tokio::test]
async fn restart_that_lost_writes_forces_a_full_repair() {
    let mut rig = Rig::start().await;
    let model = members(0..1000);
    rig.load(&model).await;
    // The saved state has lost one write each way, and neither shows in the record or the set.
    rig.redis.query::<()>(&["SREM", "a:member:user-7", "vip"]).await;
    rig.redis.query::<()>(&["SADD", "a:member:gone", "vip"]).await;
    rig.redis.query::<()>(&["SAVE"]).await;
    rig.redis.restart().await;

    let said = rig.load(&model).await;

    rig.assert_exact(&model).await;
    assert!(said.contains("RedisRestarted"), "{said}");
}

#[tokio::test]
async fn restart_to_an_older_version_does_not_trust_the_snapshot() {
    let mut rig = Rig::start().await;
    rig.load(&version(0, 100)).await;
    rig.redis.query::<()>(&["SAVE"]).await;
    rig.load(&version(1, 100)).await;
    rig.redis.restart().await;

    rig.load(&version(1, 100)).await;

    rig.assert_exact(&version(1, 100)).await;
}
