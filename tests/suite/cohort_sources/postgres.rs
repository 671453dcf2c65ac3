//! The `postgres` source, against a real server.

use std::time::Duration;

use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use super::rig::{PLANTED, Rig, cohort};
use crate::support::{Indexes, Postgres, ensure, eventually, eventually_within, members};

const WEIR_SESSIONS: &str = "from pg_stat_activity where application_name = 'weir'";

async fn start() -> (Rig, Postgres) {
    let (mut rig, postgres) = tokio::join!(Rig::start(), Postgres::start());
    let setup = format!(
        "create role app login password '{PLANTED}';
         create table users (id text); insert into users values ('ann'), ('bob'), (null), ('ann');
         grant all on users to app"
    );
    postgres.execute(&setup).await;
    let url = format!("postgres://app:{PLANTED}@127.0.0.1:{}/postgres", postgres.port());
    rig.secret("db", json!({"uri": url}));
    (rig, postgres)
}

fn query(text: &str) -> Value {
    json!({"postgres": {"urlSecretRef": {"name": "db", "key": "uri"}, "query": text}})
}

async fn count(postgres: &Postgres, from: &str) -> i64 {
    let query = sqlx::query_scalar(AssertSqlSafe(format!("select count(*) {from}")));
    query.fetch_one(&mut postgres.connect().await).await.unwrap()
}

#[tokio::test]
async fn values_arrive_as_postgres_writes_them() {
    let (rig, _postgres) = start().await;
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let cases: [(&str, &[&str]); 8] = [
        ("select id from users", &["ann", "bob"]),
        ("select 9007199254740993123::bigint;\n", &["9007199254740993123"]),
        (&format!("select '{uuid}'::uuid -- why"), &[uuid]),
        ("select 1.0::numeric; -- one; only", &["1.0"]),
        ("select ';--'; /* ; */ ;", &[";--"]),
        ("select id -- first; then\nfrom users where id < 'b'; -- done", &["ann"]),
        (r"values ('CORP\ann'), ('\N'), (' Zoë ')", &[r"CORP\ann", r"\N", "Zoë"]),
        ("with all_users as (table users) select max(id) from all_users", &["bob"]),
    ];
    for (text, model) in cases {
        rig.assert_loads(&query(text), model).await;
    }
    let many = query("select 'user-' || generate_series(0, 29999)");
    rig.assert_loads(&many, &members(0..30_000)).await;
}

#[tokio::test]
async fn a_failing_or_writing_query_changes_nothing() {
    let (rig, postgres) = start().await;
    rig.assert_loads(&query("table users"), &["ann", "bob"]).await;

    for (text, reason, words) in [
        ("select id from nowhere", "SourceRefused", "\"nowhere\" does not exist"),
        ("select n + 1 / (20000 - n) from generate_series(1, 20000) n", "SourceRefused", "by zero"),
        ("select id, id from users", "SourceInvalid", "2 columns"),
        (r"values ('a'), (E'b\nc')", "SourceInvalid", "row 2"),
        ("delete from users returning id", "SourceRefused", "read-only"),
        ("select 1; commit; delete from users", "SourceRefused", "multiple commands"),
        (
            "select 1) to stdout; commit; delete from users; copy (select 1",
            "SourceRefused",
            "syntax",
        ),
    ] {
        rig.assert_fails(&query(text), reason, words).await;
    }

    assert_eq!(count(&postgres, "from users").await, 4);
}

#[tokio::test]
async fn check_parses_a_query_without_running_it() {
    let (rig, _postgres) = start().await;

    rig.check(&query("select pg_sleep(600)::text")).await.success();

    assert!(rig.check(&query("select 1, 2")).await.failure().contains("2 columns"));
}

#[tokio::test]
async fn a_refused_login_is_named_without_its_secrets() {
    let (mut rig, postgres) = start().await;
    for (login, path, reason, words) in [
        (format!("app:not-{PLANTED}"), "postgres", "SourceAuthFailed", "password"),
        (format!("app:{PLANTED}"), PLANTED, "SourceNotFound", "database"),
        (format!("app:{PLANTED}"), "postgres?sslmode=require", "TlsFailed", "TLS"),
        (format!("app:{PLANTED}"), "postgres?sslkey=key.pem", "SecretInvalid", "the Secret of tls"),
    ] {
        let url = format!("postgres://{login}@127.0.0.1:{}/{path}", postgres.port());
        rig.secret("db", json!({"uri": url}));
        rig.assert_fails(&query("table users"), reason, words).await;
    }
}

#[tokio::test]
async fn a_query_that_timed_out_ends_while_weir_keeps_running() {
    let (rig, postgres) = start().await;
    let mut source = query("select pg_sleep(600)::text");
    source["timeout"] = "2s".into();
    let _weir = rig.weir(&["run"], &[cohort("vip", &source)]).spawn();
    let mut connection = postgres.connect().await;
    let sleeping = format!("select pid {WEIR_SESSIONS} and wait_event = 'PgSleep'");
    let pid: i32 = eventually("the query to run", async || {
        let pid = sqlx::query_scalar(AssertSqlSafe(&*sleeping)).fetch_one(&mut connection).await;
        pid.map_err(|error| error.to_string())
    })
    .await;

    eventually_within(Duration::from_secs(20), "the query to end", async || {
        let left = count(&postgres, &format!("{WEIR_SESSIONS} and pid = {pid}")).await;
        ensure(left == 0, "it still runs")
    })
    .await;
}

#[tokio::test]
async fn a_connection_lost_among_the_rows_changes_nothing() {
    let (rig, _postgres) = start().await;
    rig.assert_loads(&query("table users"), &["ann", "bob"]).await;
    let dying = "select case when n < 20000 then n::text \
                 else pg_terminate_backend(pg_backend_pid())::text || pg_sleep(5) end \
                 from generate_series(1, 20000) n";

    rig.assert_fails(&query(dying), "SourceCutShort", "connection ended").await;
}

#[tokio::test]
async fn many_cohorts_share_a_few_connections() {
    let (rig, postgres) = start().await;
    // A session that is closing still counts, so this leaves some room above Weir's 16.
    postgres.execute("alter role app connection limit 24").await;
    let source = query("select 'ann' from pg_sleep(1)");
    let cohorts: Vec<_> = (0..40).map(|number| cohort(&format!("c{number}"), &source)).collect();

    rig.weir(&["run", "--once"], &cohorts).run().await.success();

    Indexes::new(&rig.redis, "a", "c39").assert_equal(&["ann"]).await;
}
