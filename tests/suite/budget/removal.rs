//! Cancelling a job, and purging an org.

use serde_json::json;

use super::rig::{Rig, take_all};

async fn enqueue(rig: &Rig, group: &str, payload: u32, more: &str) -> String {
    rig.postgres
        .value(&format!("select weir.enqueue('a', 'acme', '{group}', '{payload}'{more})"))
        .await
}

async fn cancel(rig: &Rig, job: &str) -> bool {
    rig.postgres.value(&format!("select weir.cancel('a', {job})")).await == "t"
}

#[tokio::test]
async fn cancelled_job_never_runs_and_frees_those_behind_it() {
    let mut rig = Rig::start(json!({"budget": {"default": 9}})).await;
    let new = enqueue(&rig, "new", 1, "").await;
    assert!(cancel(&rig, &new).await && !cancel(&rig, &new).await);
    let delayed = enqueue(&rig, "g", 2, ", run_at => now() + '1h'").await;
    let middle = enqueue(&rig, "g", 3, "").await;
    enqueue(&rig, "g", 4, "").await;
    assert_eq!(take_all(&rig.postgres).await, [""; 0]);
    assert!(cancel(&rig, &middle).await);
    assert_eq!(take_all(&rig.postgres).await, [""; 0]);

    let command = ["cancel", "--job", &delayed];
    let own = rig.budget.resource["metadata"]["name"].take();
    rig.budget.resource["metadata"]["name"] = "other".into();
    rig.budget.once().await.success();
    assert!(rig.budget.command(&command).run().await.failure().contains("No job that waits"));
    rig.budget.resource["metadata"]["name"] = own;
    rig.budget.command(&command).run().await.success();
    assert_eq!(take_all(&rig.postgres).await, ["g:4"]);
    assert_eq!(rig.postgres.value("select count(due) from weir.groups").await, "0");
}

#[tokio::test]
async fn running_job_that_is_cancelled_keeps_its_slot_and_is_not_tried_again_however_it_ends() {
    let fields =
        json!({"retry": {"maxAttempts": 1}, "leaseDuration": "1h", "feed": {"consumers": ["c"]}});
    let rig = Rig::start(fields).await;
    for end in [
        "select weir.fail(<>, 'no')",
        "select weir.release(<>)",
        "update weir.groups set expires_at = now() where lease = <>; select weir.check_marks('a')",
        "select weir.complete(<>)",
    ] {
        let job = enqueue(&rig, "g", 1, "").await;
        enqueue(&rig, "g", 2, "").await;
        let lease = rig.postgres.value("select lease from weir.claim('a')").await;
        assert!(cancel(&rig, &job).await);
        assert_eq!(rig.postgres.column("select lease from weir.claim('a')").await, [""; 0]);
        rig.postgres.execute(&end.replace("<>", &lease)).await;
        assert_eq!(take_all(&rig.postgres).await, ["g:2"], "{end}");
    }
    assert_eq!(rig.postgres.value("select count(*) from weir.dead").await, "0");
    let feed = rig.postgres.column("select payload from weir.read_feed('a', 'c')").await;
    assert_eq!(feed, ["2", "2", "2", "1", "2"]);
}

#[tokio::test]
async fn purge_leaves_no_payload_of_the_org_anywhere_and_touches_no_other() {
    let fields = json!({"budget": {"default": 9}, "retry": {"maxAttempts": 1}, "leaseDuration": "1h", "feed": {"consumers": ["c"]}});
    let rig = Rig::start(fields).await;
    let add = async |group: &str| {
        let both = format!(
            "select weir.enqueue('a', org, '{group}', to_jsonb('of ' || org)) from unnest('{{gone,kept}}'::text[]) org"
        );
        rig.postgres.execute(&both).await;
    };
    add("applied").await;
    take_all(&rig.postgres).await;
    add("blocked").await;
    rig.postgres.execute("select weir.fail(lease, 'no') from weir.claim('a', 9)").await;
    add("blocked").await;
    add("running").await;
    let leases = rig.postgres.value("select array_agg(lease) from weir.claim('a', 9)").await;
    add("new").await;
    add("newer").await;
    let payloads = "select string_agg(payload::jsonb #>> '{}', ',') from (select payload from weir.jobs \
        union all select payload from weir.dead union all select payload::text from weir.read_feed('a', 'c')) every";
    let count = async |org: &str| rig.postgres.value(payloads).await.matches(org).count();

    let purge = ["purge", "sinkbudget/a", "--org", "gone"];
    assert!(
        rig.budget
            .command(&["purge", "--org", "gone"])
            .run()
            .await
            .failure()
            .contains("name the queue")
    );
    rig.budget.command(&[&purge[..], &["--group", "newer"]].concat()).run().await.success();
    assert_eq!((count("gone").await, count("kept").await), (5, 6));
    assert!(rig.budget.command(&purge).run().await.success().contains("3 jobs erased"));
    assert_eq!((count("gone").await, count("kept").await), (0, 6));

    rig.postgres.execute(&format!("select weir.release_all('{leases}')")).await;
    rig.postgres.execute("select weir.enqueue('a', 'gone', 'blocked', '1')").await;
    assert_eq!(
        take_all(&rig.postgres).await,
        ["blocked:1", "new:of kept", "newer:of kept", "running:of kept"]
    );
    assert_eq!(rig.postgres.value("select sum(used) from weir.orgs").await, "0");
}
