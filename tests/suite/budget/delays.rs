//! Guarantee 10: a job does not run before its `run_at`, and holds back its own group only.

use serde_json::json;

use super::rig::{OK, Rig, execute, take_all};

#[tokio::test]
async fn delayed_job_holds_back_the_rest_of_its_group_and_no_other() {
    let rig = Rig::start(json!({"budget": {"default": 9}})).await;
    rig.postgres
        .execute(
            "select weir.enqueue('a', 'acme', 'mixed', '1'), weir.enqueue('a', 'acme', 'mixed', '2', run_at => now() + '1h'),
                weir.enqueue('a', 'acme', 'mixed', '3');
             select weir.enqueue_all('a', '{acme,acme,acme}', '{late,past,free}', '{4,5,6}',
                run_ats => array[now() + '1h', now() - interval '1h', null])",
        )
        .await;
    assert_eq!(take_all(&rig.postgres).await, ["free:6", "mixed:1", "past:5"]);
    assert_eq!(take_all(&rig.postgres).await, [""; 0]);
    assert_eq!(rig.postgres.value("select weir.demand('a')").await, "0");
    let why = rig.postgres.column("select weir.explain('a', 'acme', 'late')").await;
    assert!(why[0].contains("the run_at of its first job"), "{why:?}");
    let never = "select weir.enqueue('a', 'acme', 'g', '1', run_at => 'infinity')";
    assert!(rig.refusal(never).await.contains("finite"));
}

#[tokio::test]
async fn idle_worker_runs_a_delayed_job_once_its_time_has_come() {
    let mut rig = Rig::start(json!({})).await;
    let handler = rig
        .handle(async |posted| {
            let due: jiff::Timestamp = posted.jobs[0].payload.as_str().unwrap().parse().unwrap();
            if jiff::Timestamp::now() >= due { OK } else { (500, "") }
        })
        .await;
    let mut worker = rig.budget.serve();
    worker.wait_for_output("is open").await;
    let enqueue = "select weir.enqueue('a', 'acme', 'g', to_jsonb(at), run_at => at) from (select now() + '2s') due (at)";
    rig.postgres.execute(enqueue).await;
    handler.wait_until_done(1).await;
    assert_eq!(handler.seen.lock().begun.len(), 1);
}

#[tokio::test]
async fn job_that_commits_late_does_not_wait_for_a_delayed_one_behind_it() {
    let rig = Rig::start(json!({})).await;
    let mut slow = rig.postgres.connect().await;
    execute(&mut slow, "begin; select weir.enqueue('a', 'acme', 'g', '1')").await;
    rig.postgres
        .execute("select weir.enqueue('a', 'acme', 'g', '2', run_at => now() + '1h')")
        .await;
    assert_eq!(take_all(&rig.postgres).await, [""; 0]);
    execute(&mut slow, "commit").await;
    assert_eq!(take_all(&rig.postgres).await, ["g:1"]);
}
