//! Guarantee 3: a group's jobs run in order, and none is skipped.

use serde_json::{Value, json};

use super::rig::{OK, Rig, execute};

#[tokio::test]
async fn order_holds_in_each_group_through_retries_and_kills() {
    let retry = json!({"backoff": "1ms", "maxAttempts": 100});
    let mut rig =
        Rig::start(json!({"retry": retry, "leaseDuration": "2s", "budget": {"default": 4}})).await;
    let handler = rig
        .handle(async |posted| match posted.fencing_token % 97 {
            0..5 => (500, ""),
            5 => (503, ""),
            _ => OK,
        })
        .await;
    rig.budget.resource["spec"]["deliver"]["jobsPerDelivery"] = 3.into();
    for org in ["x", "y", "z"] {
        rig.fill(org, 6, 100).await;
    }
    let mut workers = [rig.budget.serve(), rig.budget.serve()];
    for round in 0..4 {
        handler.wait_until_done(300 * (round + 1)).await;
        workers[round % 2] = rig.budget.serve();
    }
    rig.wait_until_empty().await;

    let seen = handler.seen.lock();
    assert_eq!(seen.done.len(), 18);
    for (group, payloads) in &seen.done {
        // A delivery that was done but not yet completed may come again. Nothing may come early.
        let numbers = payloads.iter().filter_map(Value::as_i64);
        let last = numbers.fold(-1, |highest, n| {
            assert!((highest - 2..=highest + 1).contains(&n), "{group:?}: {n} after {highest}");
            highest.max(n)
        });
        assert_eq!(last, 99, "{group:?}");
    }
}

#[tokio::test]
async fn job_that_commits_late_runs_and_keeps_its_place_among_later_ones() {
    let mut rig = Rig::start(json!({})).await;
    let handler = rig.handle(async |_| OK).await;
    let _worker = rig.budget.serve();
    let enqueue = |payload: u8| format!("select weir.enqueue('a', 'acme', 'g', '{payload}')");
    let mut late = rig.postgres.connect().await;
    execute(&mut late, &format!("begin; {}", enqueue(1))).await;
    rig.postgres.execute(&enqueue(0)).await;
    rig.wait_until_empty().await;
    execute(&mut late, &format!("{}; commit; {}", enqueue(2), enqueue(3))).await;
    handler.wait_until_done(4).await;
    assert_eq!(handler.seen.lock().done[&("acme".into(), "g".into())], [0, 1, 2, 3]);
}
