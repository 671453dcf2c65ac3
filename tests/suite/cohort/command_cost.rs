//! Guarantee 2: no command costs more as the cohort grows.

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::rig::{Rig, SET, is_scan, wide_members};
use crate::support::{RedisCommand, members};

/// Takes a cohort through a first load, a cold refresh, a repair and its pruning.
async fn live_a_whole_life(rig: &mut Rig, size: usize) {
    rig.load(&wide_members(0..size, 12)).await;
    rig.sync.lose_snapshots();
    let second = wide_members(size / 2..size / 2 + size, 12);
    rig.load(&second).await;
    rig.add_outside(&members([0])).await;
    rig.load(&second).await;
    rig.sync.unlist("vip");
    rig.sync.set(serde_json::json!({"prune": true}));
    rig.sync.once().await.success();
    assert_eq!(rig.redis.query::<usize>(&["DBSIZE"]).await, 0);
}

#[tokio::test]
async fn largest_command_does_not_grow_with_the_cohort() {
    let mut largest = Vec::new();
    for size in [6_000, 18_000] {
        let mut rig = Rig::publishing("Atomic").await;
        live_a_whole_life(&mut rig, size).await;
        largest.push(rig.proxy.take_commands().iter().map(RedisCommand::size).max().unwrap());
    }

    assert!(largest[1] < largest[0] * 3 / 2, "{largest:?}");
}

#[tokio::test]
async fn no_command_reads_or_frees_a_whole_set() {
    for publish in ["Incremental", "Atomic"] {
        let mut rig = Rig::publishing(publish).await;
        let mut monitor =
            BufReader::new(TcpStream::connect(("127.0.0.1", rig.redis.port())).await.unwrap());
        monitor.write_all(b"MONITOR\r\n").await.unwrap();
        let mut monitor = monitor.lines();
        monitor.next_line().await.unwrap();

        live_a_whole_life(&mut rig, 500).await;

        // MONITOR also shows what scripts run.
        let (mut set_exists, mut swaps) = (false, 0);
        loop {
            let line = monitor.next_line().await.unwrap().unwrap();
            match line.split('"').skip(1).step_by(2).take(3).collect::<Vec<_>>()[..] {
                ["DBSIZE"] => break,
                ["SMEMBERS" | "KEYS" | "DEL" | "SORT" | "COPY" | "DUMP", ..] => panic!("{line}"),
                [name, ..]
                    if ["SDIFF", "SINTER", "SUNION"].iter().any(|it| name.starts_with(it)) =>
                {
                    panic!("{line}")
                }
                ["RENAME" | "UNLINK", SET, ..] => set_exists = false,
                ["RENAME", _, SET] => {
                    assert!(!set_exists, "RENAME over the live set");
                    (set_exists, swaps) = (true, swaps + 1);
                }
                _ => {}
            }
        }
        assert_eq!(swaps > 1, publish == "Atomic", "{swaps} swaps");
    }
}

#[tokio::test]
async fn warm_refresh_never_scans_and_cold_refresh_scans_once() {
    let mut rig = Rig::start().await;
    rig.load(&members(0..5000)).await;

    rig.load(&members(50..5050)).await;
    assert!(!rig.proxy.take_commands().iter().any(|command| command.is("SSCAN")));

    rig.sync.lose_snapshots();
    rig.load(&members(100..5100)).await;
    let pages: Vec<_> = rig.proxy.take_commands().into_iter().filter(is_scan).collect();
    assert!(pages.len() > 1, "{pages:?}");
    assert_eq!(pages.iter().filter(|page| page.words[2] == b"0").count(), 1, "{pages:?}");
    rig.assert_exact(&members(100..5100)).await;
}
