//! Guarantees 1, 2 and 4: whatever goes wrong, no row is lost and none is doubled.

use super::{
    inserts::Fault,
    rig::{LIST, Rig, Sink, push, row},
};
use crate::support::{RedisCommand, ensure, eventually, nth};

#[tokio::test]
async fn failed_lost_and_cut_inserts_are_sent_again_and_land_once() {
    let rig = Rig::clickhouse().await;
    let _worker = rig.flush.serve();
    let faults = [
        Fault::Refused(500, 252),
        Fault::Refused(200, 241),
        Fault::ReplyLost,
        Fault::Cut,
        Fault::Swallowed,
    ];
    for (fault, start) in faults.into_iter().zip((0..).step_by(300)) {
        rig.sink.inserts.spoil(2, fault);
        let before = rig.sink.inserts.count();
        rig.push(start..start + 300).await;
        rig.assert_flushed(0..start + 300).await;
        assert!(rig.sink.inserts.count() - before >= 4, "the second of three batches is repeated");
    }
    assert_eq!(rig.dead().await, 0);
}

#[tokio::test]
async fn identical_rows_and_identical_batches_all_land() {
    let mut rig = Rig::clickhouse().await;
    rig.batches(500, 2);
    for _ in 0..2 {
        push(&rig.redis, LIST, &vec![row(7); 2000]).await;
        rig.flush_all().await;
    }
    rig.assert_flushed([7; 4000]).await;
}

#[tokio::test]
async fn batch_keeps_its_bounds_when_the_list_grows_and_the_batch_size_is_edited() {
    let mut rig = Rig::clickhouse().await;
    rig.push(0..150).await;
    rig.sink.inserts.spoil(2, Fault::ReplyLost);
    rig.flush.once().await.failure();
    assert_eq!(rig.waiting().await, 50);

    rig.push(150..400).await;
    rig.batches(30, 2);
    rig.flush_all().await;
    rig.assert_flushed(0..400).await;
}

#[tokio::test]
async fn rows_of_a_wiped_and_refilled_redis_are_not_taken_for_the_old_ones() {
    let rig = Rig::clickhouse().await;
    let _worker = rig.flush.serve();
    rig.push(0..200).await;
    rig.assert_flushed(0..200).await;
    rig.redis.query::<()>(&["FLUSHALL"]).await;
    rig.push(200..400).await;
    rig.assert_flushed(0..400).await;
}

#[tokio::test]
async fn insert_that_outlasts_the_lease_is_not_doubled_and_its_holder_trims_nothing() {
    let rig = Rig::clickhouse().await;
    rig.push(0..300).await;
    let slow = rig.sink.inserts.delay(2);
    let mut first = rig.flush.serve();
    let slow = slow.await;
    first.freeze();
    rig.flush_all().await;
    rig.assert_flushed(0..300).await;

    // The successor dies with a segment of the same length, which the first holder would trim.
    rig.push(300..500).await;
    let unsent = rig.sink.inserts.delay(1);
    let mut second = rig.flush.serve();
    let unsent = unsent.await;
    second.kill();
    drop(unsent);
    slow.release().await;
    first.thaw();
    rig.assert_flushed(0..500).await;
}

#[tokio::test]
async fn stale_holder_cannot_trim_rows_it_did_not_insert() {
    let rig = Rig::clickhouse().await;
    rig.push(0..100).await;
    let sent = rig.sink.inserts.delay(1);
    let mut first = rig.flush.serve();
    let sent = sent.await;
    let trim = rig.proxy.hold(|command| command.runs("LTRIM"));
    sent.release().await;
    let trim = trim.caught().await;
    first.freeze();
    rig.flush_all().await;

    rig.push(100..200).await;
    let unsent = rig.sink.inserts.delay(1);
    let mut second = rig.flush.serve();
    let unsent = unsent.await;
    second.kill();
    drop(unsent);
    assert!(trim.release().await.contains("FENCED"));
    assert_eq!(rig.waiting().await, 100);
    rig.flush_all().await;
    rig.assert_flushed(0..200).await;
}

/// Kills a flush of three batches before and after each of its writes to Redis.
async fn kill_at_every_step(mut rig: Rig<impl Sink>) {
    rig.batches(10, 2);
    let is_write = |command: &RedisCommand| command.runs("'revision'");
    rig.push(0..30).await;
    rig.flush_all().await;
    rig.proxy.take_commands();
    rig.push(30..60).await;
    rig.flush_all().await;
    let steps = rig.proxy.take_commands().iter().filter(|it| is_write(it)).count();
    assert!(steps >= 8, "{steps} steps");

    let mut pushed = 60;
    for (step, after) in (1..=steps).flat_map(|step| [(step, false), (step, true)]) {
        rig.push(pushed..pushed + 30).await;
        pushed += 30;
        let at = nth(step, is_write);
        let trap = if after { rig.proxy.hold_reply(at) } else { rig.proxy.hold(at) };
        let mut flusher = rig.flush.spawn_once();
        let caught = trap.caught().await;
        flusher.kill();
        drop(caught);
        rig.proxy.drained().await;
        rig.expire_lease().await;
        rig.flush_all().await;
        rig.assert_flushed(0..pushed).await;
    }
}

#[tokio::test]
async fn kill_at_every_step_leaves_each_row_once_in_clickhouse() {
    kill_at_every_step(Rig::clickhouse().await).await;
}

#[tokio::test]
async fn kill_at_every_step_leaves_each_row_once_in_postgres() {
    kill_at_every_step(Rig::postgres().await).await;
}

#[tokio::test]
async fn batch_that_the_window_may_have_forgotten_waits_for_a_persons_word() {
    let mut rig = Rig::clickhouse().await;
    rig.sql("ALTER TABLE $db.events MODIFY SETTING non_replicated_deduplication_window = 100")
        .await;
    let cases = [
        (Fault::ReplyLost, "drop"),
        (Fault::Refused(500, 252), "resend"),
        (Fault::ReplyLost, "drop"),
    ];
    // The last case is the resend of the second, whose approval must not serve twice.
    for ((fault, word), start) in cases.into_iter().zip([0, 100, 200]) {
        if start < 200 {
            rig.push(start..start + 100).await;
        }
        rig.sink.inserts.spoil(1, fault);
        rig.flush.once().await.failure();
        let one_row_blocks =
            "max_block_size = 1, min_insert_block_size_rows = 1, min_insert_block_size_bytes = 1";
        let others = format!("SELECT 1000000 + {start} * 10 + number FROM numbers(101)");
        rig.sql(&format!("INSERT INTO $db.events (n) {others} SETTINGS {one_row_blocks}")).await;

        let sent = rig.sink.inserts.count();
        let held = rig.flush.once().await.failure();
        assert!(held.contains("OutcomeUnknown"), "{held}");
        assert_eq!((rig.waiting().await, rig.sink.inserts.count()), (100, sent));

        let token = held.split("=resend:").nth(1).unwrap().split('.').next().unwrap();
        rig.flush.annotate("weir.dev/approve", &format!("{word}:{token}"));
        if word == "drop" {
            rig.flush_all().await;
        }
    }
    let mut ours = rig.sink.numbers().await;
    ours.retain(|n| *n < 1_000_000);
    assert_eq!((ours, rig.waiting().await), (Vec::from_iter(0..200), 0));
}

#[tokio::test]
async fn two_flushers_that_are_killed_in_turn_share_a_steady_stream() {
    let mut rig = Rig::clickhouse().await;
    rig.batches(50, 3);
    let mut workers = [rig.flush.serve(), rig.flush.serve()];
    for round in 0..4 {
        rig.push(round * 500..(round + 1) * 500).await;
        eventually("some rows to go", async || ensure(rig.waiting().await < 450, "none")).await;
        workers[round as usize % 2] = rig.flush.serve();
    }
    rig.assert_flushed(0..2000).await;
}

#[tokio::test]
async fn batch_that_landed_is_not_split_when_a_constraint_on_the_time_rejects_its_retry() {
    let rig = Rig::clickhouse().await;
    rig.sql("ALTER TABLE $db.events ADD CONSTRAINT fresh CHECK n = 0 OR n > toUInt64(now())").await;
    let soon = jiff::Timestamp::now().as_second() as u64 + 5;
    push(&rig.redis, LIST, &[row(0), row(soon), row(0)]).await;
    rig.sink.inserts.spoil(1, Fault::ReplyLost);
    rig.flush.once().await.failure();
    eventually("the row to age", async || {
        ensure(rig.sql(&format!("SELECT now() > {soon}")).await == ["1"], "it is fresh")
    })
    .await;
    assert!(rig.flush.once().await.failure().contains("OutcomeUnknown"));
    assert_eq!(rig.sink.numbers().await, [0, 0, soon]);
}
