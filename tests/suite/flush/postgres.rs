//! What is particular to the Postgres sink.

use serde_json::json;

use super::rig::{LIST, Rig, Sink, push};
use crate::support::{PgBouncer, ensure, eventually};

#[tokio::test]
async fn insert_of_a_frozen_holder_outlasts_its_lease_and_lands_once() {
    let rig = Rig::postgres().await;
    let mut blocker = rig.sink.connect().await;
    sqlx::raw_sql("begin; lock events in share mode").execute(&mut blocker).await.unwrap();
    let blocked = async |count: &str| {
        eventually("inserts to wait", async || {
            let waiting = rig.sink.value("select count(*) from pg_locks where not granted").await;
            ensure(waiting == count, waiting)
        })
        .await;
    };
    rig.push(0..300).await;
    let mut first = rig.flush.serve();
    blocked("1").await;
    first.freeze();
    let _second = rig.flush.serve();
    blocked("2").await;
    drop(blocker);
    rig.assert_flushed(0..300).await;

    first.thaw();
    rig.push(300..400).await;
    rig.assert_flushed(0..400).await;
}

#[tokio::test]
async fn odd_names_stay_names_and_omitted_fields_get_their_defaults() {
    let mut rig = Rig::postgres().await;
    let table = r#""My Schema"."a""b; --""#;
    let columns = r#"id serial, "x' ""y" text default 'unset', tags text[], extra jsonb"#;
    rig.sink
        .execute(&format!(r#"create schema "My Schema"; create table {table} ({columns})"#))
        .await;
    rig.flush.resource["spec"]["sink"]["postgres"]["table"] = table.into();
    let given = r#"{"x' \"y":"'); --","tags":["a"],"extra":{"k":1.10}}"#;
    push(&rig.redis, LIST, &[given, "{}", r#"{"x' \"y":null}"#]).await;
    rig.flush_all().await;
    let stored = rig.sink.column(&format!("select t::text from {table} t order by id")).await;
    assert_eq!(stored, [r#"(1,"'); --",{a},"{""k"": 1.10}")"#, "(2,unset,,)", "(3,,,)"]);
}

#[tokio::test]
async fn constraint_costs_one_row_and_a_dropped_column_none() {
    let mut rig = Rig::postgres().await;
    rig.batches(1000, 2);
    rig.sink.execute("alter table events add check (n <> 77)").await;
    rig.push(0..2000).await;
    rig.flush_all().await;
    assert_eq!((rig.sink.numbers().await.len(), rig.dead().await), (1999, 1));

    rig.sink.execute("alter table events drop column text").await;
    rig.push(2000..3000).await;
    assert!(rig.flush.once().await.failure().contains("SinkRejectsRows"));
    assert_eq!((rig.waiting().await, rig.dead().await), (1000, 1));
    rig.flush.set(json!({"unknownFields": "Ignore"}));
    rig.flush_all().await;
    rig.assert_flushed((0..3000).filter(|n| *n != 77)).await;
}

#[tokio::test]
async fn each_refusal_gives_the_statement_that_lifts_it() {
    let mut rig = Rig::postgres().await;
    rig.sink.execute("create user app password 'pw'; alter table events set unlogged").await;
    rig.flush.secrets["sink"] =
        format!("postgres://app:pw@127.0.0.1:{}/postgres", rig.sink.port()).into();
    rig.push(0..10).await;
    for _ in 0..3 {
        let refusal = rig.flush.once().await.failure();
        rig.sink
            .execute(refusal.split_once("Run: ").expect(&refusal).1.lines().next().unwrap())
            .await;
    }
    rig.flush_all().await;
    rig.assert_flushed(0..10).await;
}

#[tokio::test]
#[ignore = "needs root: Debian's PgBouncer, through dev/test"]
async fn sink_and_source_work_behind_pgbouncer_and_leave_nothing_there() {
    let mut rig = Rig::postgres().await;
    let bouncer = PgBouncer::start(&rig.sink).await;
    rig.sink
        .execute(
            "create schema app; alter table events set schema app; create view app.ids as select 1",
        )
        .await;
    rig.flush.secrets["sink"] = format!("{}?pgbouncer=true&schema=app", bouncer.url).into();
    rig.batches(10, 3);
    rig.push(0..300).await;
    rig.flush.once().await.success();
    assert_eq!(
        rig.sink.value("select count(distinct n) || ' ' || count(*) from app.events").await,
        "300 300"
    );

    let source = json!({"urlSecretRef": {"name": "keys", "key": "sink"}, "query": "table ids"});
    rig.flush.resource["kind"] = "CohortSync".into();
    let mut table = source.clone();
    table["query"] = "select generate_series(1, 40)".into();
    table["membersQuery"] = "select $1::int from ids".into();
    rig.flush.resource["spec"] = json!({
        "redis": {"url": rig.redis.url()}, "cohorts": [{"id": "c", "postgres": source}], "cohortsFrom": {"postgres": table},
    });
    rig.flush.once().await.success();
    assert_eq!(rig.redis.query::<Vec<String>>(&["SMEMBERS", "a:cohort:40"]).await, ["40"]);

    let left = "select count(*) || current_setting('search_path') from pg_prepared_statements";
    let mut psql = crate::support::tethered(crate::support::tool("psql"));
    psql.args(["-XAt", &bouncer.url]).args([["-c", left]; 6].concat());
    let seen = crate::support::Process::spawn("psql", &mut psql).wait().await.success();
    assert_eq!(seen, "0\"$user\", public\n".repeat(6));
}
