//! What dead letters show, how they return, and what they may cost Redis.

use serde_json::json;

use super::rig::{LIST, Rig, Sink, push, row};
use crate::support::{ensure, eventually};

fn late(n: u64) -> String {
    format!(r#"{{"n":{n},"late":"x"}}"#)
}

#[tokio::test]
async fn dead_letters_are_listed_by_field_and_cause_and_requeued_and_discarded() {
    let rig = Rig::clickhouse().await;
    let elements = [r#"{"n":0,"small":300}"#, r#"{"n":1,"small":-1}"#, "junk", &row(2)];
    push(&rig.redis, LIST, &elements).await;
    rig.flush_all().await;
    let listed = rig.flush.command(&["dead-letters", "list"]).run().await.success();
    let cause = r#"field "small": outside the range of its type"#;
    for line in
        [&format!("{cause}  (value: 300)"), "3 of 3", &format!("  2  {cause}"), "  1  not one JSON"]
    {
        assert!(listed.contains(line), "{listed}");
    }

    let letters = rig.letters().await;
    let discard = ["dead-letters", "discard", "--id", letters[2]["id"].as_str().unwrap()];
    rig.flush.command(&discard).run().await.success();
    rig.flush.command(&discard).run().await.failure();
    rig.sql("ALTER TABLE $db.events MODIFY COLUMN small Int16").await;
    rig.flush.command(&["dead-letters", "requeue", "--all"]).run().await.success();
    rig.flush_all().await;
    rig.assert_flushed(0..3).await;
    assert_eq!(rig.dead().await, 0);
}

async fn early_producer_needs_no_person<S: Sink>(
    mut rig: Rig<S>,
    alter: impl AsyncFn(&Rig<S>, &str),
) {
    rig.large_batches();
    let mixed = (0..3000).map(|n| if n % 2 == 0 { late(n) } else { row(n) });
    let others = [r#"{"n":3000,"late":"x","later":"y"}"#.into(), "junk".into(), row(3001)];
    push(&rig.redis, LIST, &Vec::from_iter(mixed.chain(others).chain((3002..3100).map(late))))
        .await;
    let (_first, _second) = (rig.flush.serve(), rig.flush.serve());
    let dead_and_waiting = async |expected: (u64, u64)| {
        eventually("dead letters and waiting rows", async || {
            let seen = (rig.dead().await, rig.waiting().await);
            ensure(seen == expected, format!("{seen:?}"))
        })
        .await;
    };
    dead_and_waiting((1502, 98)).await;
    alter(&rig, "late").await;
    dead_and_waiting((2, 0)).await;
    alter(&rig, "later").await;
    dead_and_waiting((1, 0)).await;
    rig.assert_flushed(0..3100).await;
}

#[tokio::test]
async fn rows_with_an_unknown_field_land_once_when_clickhouse_gains_the_column() {
    early_producer_needs_no_person(Rig::clickhouse().await, async |rig, column| {
        rig.sql(&format!("ALTER TABLE $db.events ADD COLUMN {column} String")).await;
    })
    .await;
}

#[tokio::test]
async fn rows_with_an_unknown_field_land_once_when_postgres_gains_the_column() {
    early_producer_needs_no_person(Rig::postgres().await, async |rig, column| {
        rig.sink.execute(&format!("alter table events add column {column} text")).await;
    })
    .await;
}

#[tokio::test]
async fn worker_that_dies_among_a_batchs_dead_letters_writes_each_once() {
    let mut rig = Rig::postgres().await;
    rig.large_batches();
    let element = |n: u64| match n % 3 {
        0 => late(n),
        1 => format!(r#"{{"n":{n},"small":"7x"}}"#),
        _ => row(n),
    };
    push(&rig.redis, LIST, &Vec::from_iter((0..1500).map(element))).await;
    let has_letters = |word: &Vec<u8>| word == b"no such column";
    let written = rig.proxy.hold_reply(move |command| command.words.iter().any(has_letters));
    let mut flusher = rig.flush.spawn_once();
    let _written = written.caught().await;
    flusher.kill();
    rig.expire_lease().await;
    rig.flush_all().await;

    rig.assert_flushed((2..1500).step_by(3)).await;
    let dead = Vec::from_iter(rig.letters().await.iter().map(|it| it["element"].clone()));
    assert!(dead == Vec::from_iter((0..1500).filter(|n| n % 3 < 2).map(element)), "{}", dead.len());
}

#[tokio::test]
async fn rows_wait_past_the_bound_and_go_on_when_there_is_room() {
    let mut rig = Rig::postgres().await;
    rig.large_batches();
    rig.flush.set(json!({"deadLetters": {"maxBytes": "20Ki"}}));
    for (bad, first) in [(r#"{"late":1}"#, 0), (r#"{"small":"7x"}"#, 1000)] {
        let pairs = (first..first + 1000).flat_map(|n| [bad.into(), row(n)]);
        push(&rig.redis, LIST, &Vec::from_iter(pairs)).await;
        let output = rig.flush.once().await.failure();
        assert!(output.contains("DeadLettersFull") && output.contains("20Ki"), "{output}");
        let dead = rig.dead().await;
        assert!((50..250).contains(&dead), "{dead}");
        assert!(rig.waiting().await >= 2 * (1000 - dead));

        rig.flush.set(json!({"deadLetters": {"maxBytes": "1Mi"}}));
        rig.flush_all().await;
        assert_eq!(rig.dead().await, 1000);
        rig.flush.command(&["dead-letters", "discard", "--all"]).run().await.success();
        rig.flush.set(json!({"deadLetters": {"maxBytes": "20Ki"}}));
    }
    rig.assert_flushed(0..2000).await;
}

#[tokio::test]
async fn dead_letters_never_lock_producers_out_of_a_small_redis() {
    for rows in [100_000, 650_000] {
        let mut rig = Rig::postgres().await;
        rig.large_batches();
        rig.redis.query::<()>(&["CONFIG", "SET", "maxmemory", "16mb"]).await;
        for _ in 0..rows / 10_000 {
            push(
                &rig.redis,
                LIST,
                &[vec![r#"{"late":1}"#.to_owned(); 9999], vec![row(1)]].concat(),
            )
            .await;
        }
        let before: u64 = rig.redis.info("used_memory").await.parse().unwrap();
        assert!(rig.flush.once().await.failure().contains("DeadLettersFull"));
        let after: u64 = rig.redis.info("used_memory").await.parse().unwrap();
        assert!(after < (before + (4 << 20)).min(16 << 20), "{before} bytes became {after}");
        rig.push(0..10).await;
    }
}

#[tokio::test]
async fn large_rows_after_small_ones_do_not_inflate_redis() {
    let mut rig = Rig::postgres().await;
    rig.large_batches();
    rig.push(0..2000).await;
    let large = format!(r#"{{"n":2000,"text":"{}"}}"#, "x".repeat(256 << 10));
    for _ in 0..400 {
        push(&rig.redis, LIST, &[&large]).await;
    }
    let before: u64 = rig.redis.info("used_memory_peak").await.parse().unwrap();
    rig.flush_all().await;
    rig.assert_flushed((0..2000).chain([2000; 400])).await;
    let after: u64 = rig.redis.info("used_memory_peak").await.parse().unwrap();
    assert!(after < before + (6 << 20), "{before} bytes became {after}");
}

#[tokio::test]
async fn stream_at_the_list_key_is_told_that_only_lists_are_supported() {
    let rig = Rig::postgres().await;
    rig.redis.query::<()>(&["XADD", LIST, "*", "n", "1"]).await;
    for command in [&["run", "--once"][..], &["check", "--connect"]] {
        let output = rig.flush.command(command).run().await.failure();
        assert!(output.contains("only lists are supported"), "{output}");
        assert!(!output.to_lowercase().contains("delete"), "{output}");
    }
}
