//! Thousands of small cohorts, from a table in Postgres.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::{NAME, Setup, baseline};
use crate::{
    measure::timed,
    support::{Postgres, Redis},
    table::{
        Figure::{Bytes, Time},
        Row, Table,
    },
};

const MEMBERS: u64 = 500;
const MEMBERS_QUERY: &str = "select user_id from people where cohort_id = $1";
const BASELINE_WORKERS: u64 = 8;

/// Each user is in about ten cohorts.
pub async fn run(table: &mut Table, count: u64) {
    let postgres = Postgres::start().await;
    let schema = format!(
        "create table cohorts as select n as id, 1 as version from generate_series(1, {count}) n;
         create table people as select id as cohort_id, md5(((id * 7919::bigint + n * 104729) % {})::text)::uuid::text as user_id
             from cohorts, generate_series(1, {MEMBERS}) n order by 1;
         create index on people (cohort_id)",
        count * MEMBERS / 10
    );
    for statement in [&schema, "vacuum analyze", "checkpoint"] {
        postgres.execute(statement).await;
    }
    let theirs = Redis::start().await;
    let baseline = timed(baseline_load(&postgres, &theirs, count)).await;
    let keys = theirs.query::<u64>(&["DBSIZE"]).await;
    drop(theirs);

    let redis = Redis::start().await;
    let mut setup = Setup::new(&redis);
    let queries = json!({"urlSecretRef": {"name": "keys", "key": "db"}, "query": "table cohorts", "membersQuery": MEMBERS_QUERY});
    setup.spec = json!({"redis": {"url": redis.url()}, "cohortsFrom": {"postgres": queries}});
    setup.secrets = json!({"db": postgres.url()});
    let load = setup.weir().await;
    // Weir adds a record for each cohort, and the registry.
    assert_eq!(redis.query::<u64>(&["DBSIZE"]).await, keys + count + 1);
    let row = Row::new(format!("{count} cohorts of {MEMBERS}, first load"), Time(load.time));
    table.add(row.beside("baseline", Time(baseline)).needs_ratio(1.0));
    table.add(Row::new("Peak RSS, that first load", Bytes(load.peak_rss)));
    let row =
        Row::new(format!("{count} cohorts, a round with no change"), Time(setup.weir().await.time));
    table.add(row.needs_within(Time(Duration::from_secs(2))));
    let edit = "update cohorts set version = 2 where id % 100 = 0; insert into people select id, 'new' from cohorts where version = 2";
    postgres.execute(edit).await;
    table.add(Row::new(
        format!("{count} cohorts, 1% of them changed"),
        Time(setup.weir().await.time),
    ));
    assert_eq!(redis.query::<u64>(&["SCARD", &format!("{NAME}:member:new")]).await, count / 100);
}

/// Each worker keeps its connections and its prepared statement.
async fn baseline_load(postgres: &Postgres, redis: &Redis, count: u64) {
    let mut workers = Vec::new();
    for first in 1..=BASELINE_WORKERS {
        let mut source = postgres.connect().await;
        let connections = [redis.connect().await, redis.connect().await, redis.connect().await];
        workers.push(async move {
            for id in (first..=count).step_by(BASELINE_WORKERS as usize) {
                let rows = sqlx::query_scalar::<_, String>(MEMBERS_QUERY).bind(id as i32);
                let members = rows.fetch_all(&mut source).await.unwrap();
                baseline::publish(
                    &connections,
                    NAME,
                    &id.to_string(),
                    &Vec::from_iter(members.iter().map(String::as_bytes)),
                )
                .await;
            }
        });
    }
    join_all(workers).await;
}
