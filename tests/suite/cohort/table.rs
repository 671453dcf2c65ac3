//! Guarantee 12: cohorts from a table, with `weir run`.

use serde_json::{Value, json};

use super::removal_hold::APPROVE;
use crate::support::{Indexes, Manifest, Postgres, Redis, ensure, eventually, members};

pub struct Table {
    pub redis: Redis,
    pub postgres: Postgres,
    pub sync: Manifest,
}

impl Table {
    /// Cohorts 1 to `count`. Cohort N has the members from N up to before N + 200.
    pub async fn start(count: usize) -> Self {
        let (redis, postgres) = tokio::join!(Redis::start(), Postgres::start());
        let schema = format!(
            "create table cohorts as select n as id, 1 as version from generate_series(1, {count}) n;
             create table people as select id as cohort_id, 'user-' || n as user_id from cohorts, generate_series(id, id + 199) n;
             create index on people (cohort_id)"
        );
        postgres.execute(&schema).await;
        let queries = json!({
            "urlSecretRef": {"name": "keys", "key": "db"},
            "query": "select id, version from cohorts",
            "membersQuery": "select user_id from people where cohort_id = $1; -- one cohort",
        });
        let mut sync = Manifest::new(
            "CohortSync",
            json!({"redis": {"url": redis.url()}, "cohortsFrom": {"postgres": queries}}),
        );
        sync.secrets = json!({"db": postgres.url()});
        Self { redis, postgres, sync }
    }

    pub fn queries(&mut self) -> &mut Value {
        &mut self.sync.resource["spec"]["cohortsFrom"]["postgres"]
    }

    pub fn indexes(&self, id: impl ToString) -> Indexes<'_> {
        Indexes::new(&self.redis, "a", &id.to_string())
    }

    async fn cohorts(&self) -> usize {
        self.redis.query::<Vec<String>>(&["KEYS", "a:cohort:*"]).await.len()
    }

    async fn fingerprint(&self) -> String {
        self.redis.query(&["DEBUG", "DIGEST"]).await
    }

    async fn held_list(&self) -> String {
        let said = self.sync.once().await.failure();
        assert!(said.contains("RemovalHeld"), "{said}");
        said.split_once(&format!("{APPROVE}=")).unwrap().1[..32].into()
    }
}

#[tokio::test]
async fn cohort_is_read_only_if_its_version_or_its_set_has_changed() {
    let mut table = Table::start(200).await;
    table.sync.once().await.success();
    table.indexes(200).assert_equal(&members(200..400)).await;
    let sessions = "select sessions from pg_stat_database where datname = 'postgres'";
    assert!(table.postgres.value(sessions).await.parse::<u32>().unwrap() < 30);

    let edit =
        "delete from people where user_id = 'user-10'; update cohorts set version = 2 where id = 1;
        update cohorts set version = null where id = 2";
    table.postgres.execute(edit).await;
    table.redis.query::<()>(&["DEL", "a:cohort:4"]).await;
    table.redis.query::<()>(&["EXPIRE", "a:cohort:3", "1000"]).await;
    table.redis.query::<()>(&["HSET", "weir:{a:cohort:3}:record", "syncedAt", "1"]).await;
    table.sync.once().await.success();

    let without = |id: usize| members((id..id + 200).filter(|number| *number != 10));
    for id in [1, 2, 4] {
        table.indexes(id).assert_equal(&without(id)).await;
    }
    table.indexes(3).assert_equal(&members(3..203)).await;
    assert_eq!(table.redis.query::<i64>(&["TTL", "a:cohort:3"]).await, -1);
    assert!(table.redis.query::<i64>(&["HGET", "weir:{a:cohort:3}:record", "syncedAt"]).await > 1);

    table.queries()["membersQuery"] = "select user_id from people where $1 = cohort_id".into();
    table.sync.once().await.success();
    table.indexes(3).assert_equal(&without(3)).await;
}

#[tokio::test]
async fn id_stays_a_value_and_one_that_cannot_be_used_fails_alone() {
    let mut table = Table::start(1).await;
    let hostile = r"x'; drop table people; -- \ $2 {}*";
    let list = format!(
        r"values ($id${hostile}$id$, 1), ('twice', 1), ('twice', 1), ('two', 1), ('two', 2), (null, 1), ('', 1),
          (E'a\tb', 1), (repeat('x', 201), 1), ('own', 1), ('boom', 1)"
    );
    table.queries()["query"] = list.into();
    table.queries()["membersQuery"] = "select $1::text || 1 / ($1 <> 'boom')::int".into();
    let own = json!({"id": "own", "postgres": {"urlSecretRef": {"name": "keys", "key": "db"}, "query": "select 7"}});
    table.sync.set(json!({"cohorts": [own]}));

    let said = table.sync.once().await.failure();

    for words in [
        "different versions",
        "is NULL",
        "is empty",
        "control character",
        "200 characters",
        "spec.cohorts has too",
        "by zero",
    ] {
        assert_eq!(said.matches(words).count(), 1, "{words}: {said}");
    }
    table.indexes(hostile).assert_equal(&[format!("{hostile}1")]).await;
    table.indexes("twice").assert_equal(&["twice1"]).await;
    table.indexes("own").assert_equal(&["7"]).await;
    assert_eq!(table.cohorts().await, 3);
}

#[tokio::test]
async fn id_is_sent_as_whatever_type_it_is_compared_with() {
    let mut table = Table::start(1).await;
    table.postgres.execute("create domain key as bigint; create type mood as enum ('glad')").await;
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    for (id, of_type) in [
        ("1", "smallint"),
        ("9007199254740993", "key"),
        (uuid, "uuid"),
        ("glad", "mood"),
        ("a", "varchar"),
        ("b", "char(1)"),
    ] {
        table.queries()["query"] = format!("select '{id}'::{of_type}").into();
        table.queries()["membersQuery"] =
            format!("select true where '{id}'::{of_type} = $1").into();
        table.sync.command(&["check", "--connect"]).run().await.success();
        table.sync.once().await.success();
        table.indexes(id).assert_equal(&["t"]).await;
    }
    for (query, words) in [
        ("select 1 where 1.5 = $1", "$1::text::numeric"),
        ("select '$1'", "0 parameters"),
        ("select 1, $1", "2 columns"),
    ] {
        table.queries()["membersQuery"] = query.into();
        let said = table.sync.command(&["check", "--connect"]).run().await.failure();
        assert!(said.contains(words), "{said}");
    }
    table.queries()["membersQuery"] = "select 1 where 1 = $1".into();
    assert!(table.sync.once().await.failure().contains("as int4, which this id is not"));
}

#[tokio::test]
async fn list_that_fails_or_is_cut_short_changes_nothing() {
    let mut table = Table::start(3).await;
    table.sync.set(json!({"prune": true}));
    table.sync.once().await.success();
    let before = table.fingerprint().await;
    for (query, reason) in [
        ("select n + 1, 1 / (9000 - n) from generate_series(1, 9000) n", "SourceRefused"),
        (
            "select n + 1, case n when 9000 then pg_terminate_backend(pg_backend_pid()) end from generate_series(1, 9001) n",
            "Source",
        ),
        ("select 1, 2, 3", "SourceInvalid"),
        ("select generate_series(2, 50002)", "more than 50000 cohorts"),
    ] {
        table.queries()["query"] = query.into();
        let said = table.sync.once().await.failure();
        assert!(said.contains(reason) && said.contains("cohortsFrom's query"), "{said}");
        assert_eq!(table.fingerprint().await, before, "{query}");
    }
}

#[tokio::test]
async fn list_that_drops_most_cohorts_is_held_and_its_approval_works_once() {
    let mut table = Table::start(10).await;
    // The limit on members does not loosen that on cohorts.
    table.sync.set(json!({"prune": true, "removalLimit": {"percent": 100}}));
    let replace =
        "delete from cohorts where id > 2; insert into cohorts select generate_series(101, 120), 1";
    table.sync.once().await.success();
    table.postgres.execute(replace).await;
    table
        .postgres
        .execute("delete from people where user_id = 'user-1'; update cohorts set version = 2")
        .await;

    let digest = table.held_list().await;
    assert_eq!(table.held_list().await, digest);
    assert_eq!(table.cohorts().await, 10);
    table.indexes(1).assert_equal(&members(2..201)).await;

    table.sync.annotate(APPROVE, &digest);
    table.sync.once().await.success();
    assert_eq!(table.cohorts().await, 2);
    table.indexes(3).assert_equal(&members([])).await;

    table.postgres.execute("delete from cohorts where id > 100 and id < 110; insert into cohorts select generate_series(3, 10), 1").await;
    table.sync.once().await.success();
    table.postgres.execute("delete from cohorts where id > 110").await;
    table.sync.once().await.success();
    table.postgres.execute("delete from cohorts where id between 3 and 10").await;
    assert_ne!(table.held_list().await, digest);
}

#[tokio::test]
async fn cohorts_that_are_dropped_a_few_at_a_time_count_only_once() {
    let table = Table::start(8).await;
    for left in [8, 5, 3, 2] {
        table.postgres.execute(&format!("delete from cohorts where id > {left}")).await;
        assert_eq!(table.sync.once().await.success().matches("orphaned").count(), 8 - left);
    }
    table.postgres.execute("delete from cohorts").await;
    table.held_list().await;
    assert_eq!(table.cohorts().await, 8);
}

#[tokio::test]
async fn worker_follows_the_table_through_lost_connections_and_a_restart_of_redis() {
    let mut table = Table::start(60).await;
    table.sync.set(json!({"interval": "1s", "prune": true}));
    let (_worker, metrics) = table.sync.serve_with_metrics();
    metrics.wait_for("weir_cohort_members", 60 * 200).await;
    // Each series would add its own second.
    metrics.wait_for("weir_cohort_interval_seconds", 1).await;

    let edit =
        "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'weir';
        update cohorts set id = 61 where id = 1; insert into people values (61, 'ann')";
    table.postgres.execute(edit).await;
    table.indexes(61).wait_until_equal(&["ann"]).await;
    table.indexes(1).wait_until_equal(&members([])).await;

    table.redis.query::<()>(&["SREM", "a:member:ann", "61"]).await;
    table.redis.query::<()>(&["SAVE"]).await;
    table.redis.restart().await;
    table.indexes(61).wait_until_equal(&["ann"]).await;
    eventually("the pruned cohort to be forgotten", async || {
        ensure(
            table.redis.query::<usize>(&["HLEN", "weir:{a:member:<member>}:cohorts"]).await == 60,
            "not yet",
        )
    })
    .await;
}
