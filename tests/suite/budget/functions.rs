//! The SQL functions as producers and outside workers meet them.

use std::{fs, path::PathBuf};

use serde_json::json;

use super::rig::Rig;
use crate::support::{Process, repository, tethered, tool};

#[tokio::test]
async fn bad_input_gets_an_error_that_names_it_and_odd_names_stay_names() {
    let odd = r"it's \ $$; --";
    let rig = Rig::start(
        json!({"queue": odd, "budget": {"default": 0, "orgs": [{"name": odd, "limit": 1}]}}),
    )
    .await;
    let queue = format!("$q${odd}$q$");
    for (call, expected) in [
        ("enqueue(<q>, 'o', 'g', to_jsonb(repeat('x', 1048576)))", "the limit is 1 MiB"),
        ("enqueue(<q>, 'o', 'g', null)", "payload is NULL"),
        (
            "enqueue(<q>, 'o', 'g', (repeat('[', 102) || repeat(']', 102))::jsonb)",
            "more than 100 deep",
        ),
        ("enqueue(<q>, '', 'g', '1')", "org must have 1 to 512 bytes, and has 0"),
        (
            "enqueue(<q>, 'o', repeat('g', 513), '1')",
            "group_key must have 1 to 512 bytes, and has 513",
        ),
        ("enqueue(<q>, 'o', 'g', '1', '')", "idempotency_key must have"),
        ("enqueue('typo', 'o', 'g', '1')", "there is no queue named 'typo'"),
        ("enqueue_all(<q>, '{o}', '{g,h}', '{1}')", "the same length"),
        ("enqueue_all(<q>, '{null}', '{g}', '{1}')", "org must have"),
        ("complete(404)", "lease 404 is unknown"),
        ("claim(<q>, 1001)", "max_groups must be"),
        ("read_feed(<q>, 'nobody')", "no consumer named 'nobody'"),
    ] {
        let refusal = rig.refusal(&format!("select weir.{}", call.replace("<q>", &queue))).await;
        assert!(refusal.contains(expected), "{call}: {refusal}");
    }
    let stale_view = format!("begin isolation level repeatable read; select weir.claim({queue})");
    assert!(rig.refusal(&stale_view).await.contains("READ COMMITTED"));

    rig.postgres.execute(&format!("select weir.enqueue({queue}, {queue}, {queue}, '1')")).await;
    assert_eq!(
        rig.postgres.column(&format!("select group_key from weir.claim({queue})")).await,
        [odd]
    );
}

#[tokio::test]
async fn several_workers_install_the_schema_at_once_as_a_plain_user_and_a_later_one_is_refused() {
    let mut rig = Rig::start(json!({})).await;
    rig.postgres.execute("drop schema weir cascade; create user plain password 'pw'").await;
    rig.budget.secrets["queue"] =
        format!("postgres://plain:pw@127.0.0.1:{}/postgres", rig.postgres.port()).into();
    assert!(
        rig.budget
            .command(&["check", "--connect"])
            .run()
            .await
            .failure()
            .contains("CREATE SCHEMA weir")
    );
    rig.postgres.execute("create schema weir authorization plain").await;
    for mut worker in [(); 6].map(|()| rig.budget.spawn_once()) {
        worker.wait().await.success();
    }
    rig.postgres.execute("insert into weir.migrations values (99)").await;
    assert!(rig.budget.once().await.failure().contains("FormatTooNew"));
}

#[tokio::test]
async fn second_resource_is_refused_until_it_is_told_to_take_over() {
    let mut rig = Rig::start(json!({"queue": "shared"})).await;
    rig.budget.resource["metadata"]["name"] = "b".into();
    assert!(rig.budget.once().await.failure().contains("OwnedElsewhere"));
    rig.budget.annotate("weir.dev/take-over", "default/a");
    rig.budget.once().await.success();
}

#[tokio::test]
async fn example_workers_need_only_the_documented_grants() {
    let rig = Rig::start(json!({})).await;
    let manual = fs::read_to_string(repository("docs/sink-budget-sql.md")).unwrap();
    let grants: String = manual.lines().filter(|line| line.starts_with("grant ")).collect();
    let users = ["producer", "worker", "claimer", "consumer", "keda", "admin"]
        .map(|user| format!("create user {user} password 'pw';"));
    rig.postgres.execute(&(users.concat() + &grants)).await;
    rig.postgres
        .execute(r#"set role producer; select weir.enqueue('a', 'acme', 'users', '{"row": 1}')"#)
        .await;
    assert!(
        rig.refusal("set role producer; select weir.claim('a')")
            .await
            .contains("permission denied")
    );
    rig.postgres.execute("set role keda; select weir.demand('a')").await;

    let slot = "select weir.full_orgs('a'); select weir.release(weir.acquire('a', 'acme', 'k'))";
    rig.postgres.execute(&format!("set role claimer; {slot}")).await;
    rig.postgres
        .execute("set role admin; select weir.cancel('a', 1), weir.purge('a', 'other')")
        .await;

    let url = format!("postgres://worker:pw@127.0.0.1:{}/postgres", rig.postgres.port());
    let run = async |program: PathBuf, script: PathBuf, printed: &str| {
        let mut command = tethered(program);
        let mut worker =
            Process::spawn("worker", command.arg(script).arg("a").env("DATABASE_URL", &url));
        worker.wait_for_output(printed).await;
        rig.wait_until_empty().await;
    };
    let python = repository(".tools/venv/bin/python");
    run(python, repository("examples/sink_budget_worker.py"), "acme users {'row': 1}").await;

    // Node looks for a module's packages in the folders above it.
    let folder = tempfile::tempdir_in(repository(".tools/peers")).unwrap();
    let script = folder.path().join("worker.mjs");
    fs::copy(repository("examples/sink_budget_worker.mjs"), &script).unwrap();
    rig.fill("acme", 1, 1).await;
    run(tool("node"), script, "acme g0 0").await;
}
