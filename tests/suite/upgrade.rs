//! Today's build finishes the work that a release left, with the rights that that release documents.
//! `dev/record` made the fixtures.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    ClickHouse, Gateway, Handler, Indexes, Manifest, Postgres, Redis, lines, members, repository,
};

fn fixture(name: &str) -> String {
    fs::read_to_string(repository("tests/fixtures/e9f7994").join(name)).unwrap()
}

async fn old_redis() -> Redis {
    let redis = Redis::start().await;
    for line in fixture("redis.jsonl").lines() {
        let command: Vec<String> = serde_json::from_str(line).unwrap();
        redis.query::<()>(&Vec::from_iter(command.iter().map(String::as_str))).await;
    }
    // The manual's line is for a list named `buffer`.
    redis.query::<()>(&["ACL", "SETUSER", "flusher", "~to-*"]).await;
    redis
}

async fn old_postgres() -> Postgres {
    let postgres = Postgres::start().await;
    let users = ["weir", "producer", "worker", "consumer", "keda"];
    let users = users.map(|user| format!("create user {user} password 'pw';")).concat();
    postgres.execute(&(users + &fixture("postgres.sql"))).await;
    postgres
}

fn secret(key: &str) -> Value {
    json!({"name": "keys", "key": key})
}

fn redis_as(redis: &Redis, user: &str) -> Value {
    json!({"url": redis.url(), "username": user, "passwordSecretRef": secret("redis")})
}

fn resource(kind: &str, name: &str, spec: Value) -> Manifest {
    let mut manifest = Manifest::new(kind, spec);
    manifest.resource["metadata"]["name"] = name.into();
    manifest.secrets = json!({"redis": "PASSWORD", "clickhouse": "pw"});
    manifest
}

fn on_postgres(mut manifest: Manifest, postgres: &Postgres) -> Manifest {
    manifest.secrets["postgres"] =
        format!("postgres://weir:pw@127.0.0.1:{}/postgres", postgres.port()).into();
    manifest
}

fn old_budget(postgres: &Postgres) -> Manifest {
    let spec = json!({
        "postgres": {"urlSecretRef": secret("postgres")},
        "budget": {"default": 8, "orgs": [{"name": "first", "limit": 1}, {"name": "second", "limit": 1}]},
        "retry": {"maxAttempts": 1}, "feed": {"consumers": ["index"]},
    });
    on_postgres(resource("SinkBudget", "a", spec), postgres)
}

#[tokio::test]
async fn leased_job_blocked_group_and_unread_feed_are_finished() {
    let postgres = old_postgres().await;
    let mut budget = old_budget(&postgres);
    budget.once().await.success();
    // The release had stored the default limit for this org. The spec has not changed.
    let claim = "set role worker; select lease from weir.claim('a', 9, take_suspect => false)";
    let [lease] = &postgres.column(claim).await[..] else { panic!("its limit is 1") };
    postgres.execute(&format!("set role worker; select weir.release({lease})")).await;
    postgres.execute("set role producer; select weir.enqueue('a', 'acme', 'leased', '2')").await;
    postgres.execute("set role keda; select weir.demand('a')").await;
    let delayed = "select weir.enqueue_all('a', '{acme}', '{g1}', '{1}', run_ats => array[now()])";
    postgres
        .execute(&format!(
            "grant execute on function weir.enqueue to keda; set role producer; {delayed}"
        ))
        .await;

    let handler = Handler::start(async |_| (200, "")).await;
    budget.set(json!({"deliver": {"http": {"url": handler.url()}}}));
    budget.command(&["dead-letters", "requeue", "--all"]).run().await.success();
    let _worker = budget.serve();
    postgres.wait_until("select count(*) from weir.jobs", "0").await;
    let feed = "set role consumer; select group_key || ' ' || string_agg(payload::text, ' ' order by position) \
        from weir.read_feed('a', 'index') group by group_key order by 1";
    let applied = ["applied 0", "blocked 0 1", "g1 0 1", "g2 0", "g3 0", "leased 0 1 2"];
    assert_eq!(postgres.column(feed).await, applied);
}

#[tokio::test]
async fn functions_are_replaced_with_their_grants_and_never_by_older_ones() {
    let postgres = old_postgres().await;
    postgres.execute("grant execute on function weir.demand to public").await;
    let open_to_all = "select proname from pg_proc where pronamespace = 'weir'::regnamespace \
        and has_function_privilege('public', oid, 'execute')";
    let budget = old_budget(&postgres);
    budget.once().await.success();
    assert_eq!(postgres.column(open_to_all).await, ["demand"]);

    let other =
        "create or replace function weir.demand(queue text) returns bigint language sql return -1;";
    for (change, is_kept) in
        [("digest = 'earlier'", "f"), ("digest = 'later', revision = revision + 1", "t")]
    {
        postgres.execute(&format!("{other} update weir.functions set {change}")).await;
        budget.once().await.success();
        assert_eq!(postgres.value("select weir.demand('a') = -1").await, is_kept);
    }
}

#[tokio::test]
async fn batches_of_unknown_outcome_are_stored_once() {
    let grants = [
        "INSERT ON default.events",
        "SHOW ON default.events",
        "SELECT ON system.parts",
        "SELECT ON system.merge_tree_settings",
        "SELECT ON system.replicated_merge_tree_settings",
    ];
    let grants = grants.map(|grant| format!("<query>GRANT {grant}</query>")).concat();
    let user = format!(
        "<weir><password>pw</password><profile>default</profile><grants>{grants}</grants></weir>"
    );
    let (redis, postgres, clickhouse) =
        tokio::join!(old_redis(), old_postgres(), ClickHouse::cluster(json!({"users": user})));
    for statement in fixture("clickhouse.sql").split_terminator(";\n") {
        clickhouse[0].query(statement).await;
    }
    let table = json!({"url": clickhouse[0].url(), "table": "events", "username": "weir", "passwordSecretRef": secret("clickhouse")});
    for (name, sink) in [
        (
            "to-postgres",
            json!({"postgres": {"urlSecretRef": secret("postgres"), "table": "events"}}),
        ),
        ("to-clickhouse", json!({"clickhouse": table})),
    ] {
        let spec = json!({"redis": redis_as(&redis, "flusher"), "listKey": name, "sink": sink});
        on_postgres(resource("BufferFlush", name, spec), &postgres).once().await.success();
    }
    let each_once = Vec::from_iter((0..30).map(|n| n.to_string()));
    assert_eq!(postgres.column("select n from events order by n").await, each_once);
    assert_eq!(clickhouse[0].query("SELECT n FROM default.events ORDER BY n").await, each_once);
}

#[tokio::test]
async fn holds_go_back_to_their_queue_in_order() {
    let redis = old_redis().await;
    let login = |manifest: &mut Manifest| manifest.secrets["redis"] = "PASSWORD".into();
    let gateway = Gateway::start_with(redis_as(&redis, "gateway"), &["jobs:a"], login).await;
    gateway.metrics.wait_for("weir_handoff_queue_depth", 3).await;
    let mut consumer = gateway.consumer().await;
    for element in ["one", "two", "three"] {
        assert_eq!(consumer.ask("BLPOP jobs:a 0").await, format!("*2 jobs:a {element}"));
        assert_eq!(consumer.ask(&format!("ACK jobs:a {element}")).await, "+OK");
    }
}

#[tokio::test]
async fn interrupted_refresh_is_finished() {
    let (redis, source) = (old_redis().await, tempfile::NamedTempFile::new().unwrap());
    fs::write(&source, lines(&members(5..25))).unwrap();
    let cohort = json!({"id": "vip", "file": {"path": source.path(), "format": "Lines"}});
    let sync = resource(
        "CohortSync",
        "audiences",
        json!({"redis": redis_as(&redis, "weir"), "cohorts": [cohort]}),
    );
    sync.command(&["check", "--connect"]).run().await.success();
    sync.once().await.success();
    Indexes::new(&redis, "audiences", "vip").assert_equal(&members(5..25)).await;
}
