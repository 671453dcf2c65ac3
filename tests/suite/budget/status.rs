//! Guarantee 9: what holds a fleet back, and what to scale on.

use serde_json::json;

use super::rig::{Rig, execute, hang};
use crate::support::{ControlPlane, Weir, condition, ensure, eventually, repository};

#[tokio::test]
async fn status_tells_too_few_pods_from_too_small_a_budget() {
    let (plane, mut rig) =
        tokio::join!(ControlPlane::with_crds(), Rig::start(json!({"budget": {"default": 3}})));
    let handler = rig.handle(hang).await;
    rig.budget.resource["spec"]["deliver"]["concurrency"] = 1.into();
    rig.fill("acme", 500, 2).await;
    assert_eq!(rig.postgres.value("select weir.demand('a')").await, "3");
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    plane.apply(&rig.budget.text()).await;
    let weir = async |args: &[&str]| plane.weir(args).run().await.success();
    let is = async |limited: &str| {
        eventually(limited, async || {
            let shown = weir(&["status", "sinkbudget/a"]).await;
            ensure(shown.contains(limited), shown)
        })
        .await;
    };
    is("PodLimited").await;
    assert!(
        weir(&["status", "sinkbudget/a", "--org=acme"]).await.contains("waits for a free worker")
    );

    plane.patch("sinkbudget/a", json!({"spec": {"deliver": {"concurrency": 9}}})).await;
    handler.wait_until_open("acme", 3).await;
    is("BudgetLimited").await;
    let last_job = rig.postgres.value("select max(id) from weir.jobs").await;
    let why = weir(&["status", "sinkbudget/a", "--job", &last_job]).await;
    assert!(why.contains("has 1 ahead of it") && why.contains("raise its budget"), "{why}");
    assert!(weir(&["status", "-A"]).await.contains("default    sinkbudget/a  True   True"));
}

#[tokio::test]
async fn commands_leave_the_conditions_as_they_are() {
    let (plane, rig) = tokio::join!(ControlPlane::with_crds(), Rig::start(json!({})));
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    plane.apply(&rig.budget.text()).await;
    plane.wait_for("sinkbudget/a", "Ready", "True").await;
    // A worker that began again would have to wait for this lock, and status would show it.
    let mut blocker = rig.postgres.connect().await;
    execute(&mut blocker, "begin; select from weir.queues for no key update").await;

    for command in [["status", "--org=acme"], ["dead-letters", "list"]] {
        plane.weir(&[&command[..], &["sinkbudget/a"]].concat()).run().await.success();
        let object = plane.get("sinkbudget/a").await;
        assert_eq!(condition(&object, "Ready")["status"], "True", "{object}");
    }
}

#[tokio::test]
async fn demand_is_the_work_that_could_run_and_not_the_backlog() {
    let rig = Rig::start(json!({"leaseDuration": "1h"})).await;
    rig.fill("full", 500, 2).await;
    rig.postgres.execute("select weir.claim('a', 9)").await;
    rig.fill("one-group", 1, 1000).await;
    let (_worker, metrics) = rig.budget.serve_with_metrics();
    metrics.wait_for("weir_budget_demand", 3).await;
    metrics.wait_for("weir_budget_orgs_at_budget", 1).await;
    metrics.wait_for("weir_budget_running_groups", 2).await;
}

#[tokio::test]
async fn failed_delivery_is_named_by_run_once_and_by_its_orgs_status() {
    let mut rig = Rig::start(json!({"retry": {"backoff": "1h"}})).await;
    let _handler = rig.handle(async |_| (500, "")).await;
    rig.fill("acme", 1, 1).await;
    let cause = "Group 'g0' of org 'acme' failed with: status 500: the handler's words";

    let once = rig.budget.once().await.failure();
    assert!(once.contains(cause), "{once}");
    let why = rig.budget.command(&["status", "--org", "acme"]).run().await.success();
    assert!(why.contains(cause), "{why}");
}

#[tokio::test]
async fn secret_missing_from_the_files_is_reported_once_with_the_fix_for_files() {
    let example = repository("examples/sink-budget.yaml");
    let check = Weir::new(["check", "--connect", "-f"]).arg(example);
    let said = check.run().await.failure();
    assert_eq!(said.matches("Pass its manifest with -f").count(), 1, "{said}");
}

#[tokio::test]
async fn parked_jobs_show_in_status_metrics_and_their_orgs_explanation() {
    let budget = json!({"budget": {"default": 0}});
    let (plane, rig) = tokio::join!(ControlPlane::with_crds(), Rig::start(budget));
    rig.fill("parked", 50, 100).await;
    rig.fill("recent", 1, 2).await;
    rig.postgres
        .execute(
            "update weir.jobs set enqueued_at = now() - interval '1 day' where id = (select min(id) from weir.jobs);
             select weir.enqueue('a', 'later', 'g', '1', run_at => now() + '1h')",
        )
        .await;
    let (mut worker, metrics) = rig.budget.serve_with_metrics();
    metrics.wait_for("weir_budget_backlog_jobs", 5003).await;
    worker.terminate().await.success();

    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    plane.apply(&rig.budget.text()).await;
    let shown = eventually("the backlog", async || {
        let shown = plane.weir(&["status", "sinkbudget/a"]).run().await.success();
        ensure(shown.contains("5003"), &shown).map(|()| shown)
    })
    .await;
    let waiting: Vec<_> = shown.lines().filter(|line| line.starts_with("longestWaiting")).collect();
    assert!(waiting.len() == 2 && waiting[0].contains(r#""parked"  5000 jobs"#), "{shown}");
    let why = plane.weir(&["status", "sinkbudget/a", "--org=parked"]).run().await.success();
    assert!(why.contains("a backlog of 5000 jobs. The oldest has waited for 1 day"), "{why}");
}

#[tokio::test]
async fn demand_of_many_orgs_is_estimated_from_the_first_in_line() {
    let rig = Rig::start(json!({})).await;
    let fill = "select weir.enqueue_all('a', array_agg('o' || n / 3), array_agg('g' || n % 3), array_agg('1'::jsonb)) \
        from generate_series(0, 3 * 3000 - 1) n";
    rig.postgres.execute(fill).await;
    rig.wait_until(
        "select count(*) from weir.arrivals where not exists (select from weir.claim('a', 0))",
        "0",
    )
    .await;
    assert_eq!(rig.postgres.value("select weir.demand('a')").await, "6000");
}

#[tokio::test]
async fn session_that_holds_vacuum_back_is_named_once_dead_rows_pile_up() {
    let rig = Rig::start(json!({"budget": {"default": 500}})).await;
    let mut backup = rig.postgres.connect().await;
    execute(
        &mut backup,
        "set application_name = 'nightly dump'; begin isolation level repeatable read; select 1",
    )
    .await;
    assert_eq!(rig.postgres.value("select weir.vacuum_holder() is null").await, "t");
    rig.fill("acme", 500, 12).await;
    let round = "select count(*) from weir.jobs where (select weir.complete_all(array_agg(lease)) from weir.claim('a', 500)) is not null";
    rig.wait_until(round, "0").await;
    let mut worker = rig.budget.serve();
    worker.wait_for_output("application 'nightly dump'").await;
}
