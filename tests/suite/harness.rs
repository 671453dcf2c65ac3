//! The test support can tell right from wrong, and its servers do what other tests assume.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;

use crate::support::{
    ControlPlane, Export, Exports, Indexes, PATIENCE, Postgres, Redis, ensure, eventually,
};

#[tokio::test]
async fn index_comparison_finds_a_fault_in_either_index() {
    let redis = Redis::start().await;
    let indexes = Indexes::new(&redis, "a", "vip");
    redis.query::<()>(&["SADD", "a:cohort:vip", "ann", "bob"]).await;
    redis.query::<()>(&["SADD", "a:member:ann", "vip"]).await;
    redis.query::<()>(&["SADD", "a:member:cat", "other"]).await;
    let fault = async |model: &[&str]| indexes.compare(model).await.unwrap_err();

    assert_eq!(fault(&["ann"]).await, r#"a:cohort:vip: missing 0 [], extra 1 ["bob"]"#);
    assert_eq!(fault(&["ann", "bob"]).await, r#"vip in a:member:*: missing 1 ["bob"], extra 0 []"#);

    redis.query::<()>(&["SADD", "a:member:bob", "vip"]).await;
    indexes.assert_equal(&["ann", "bob"]).await;

    redis.query::<()>(&["SADD", "a:member:cat", "vip"]).await;
    assert_eq!(fault(&["ann", "bob"]).await, r#"vip in a:member:*: missing 0 [], extra 1 ["cat"]"#);
}

#[tokio::test]
async fn redis_restarts_empty_on_the_same_port() {
    let mut redis = Redis::options().password("sesame").start().await;
    let url = redis.url();
    redis.query::<()>(&["SET", "key", "value"]).await;

    redis.stop().await;
    redis.restart().await;

    assert_eq!(redis.url(), url);
    assert_eq!(redis.query::<usize>(&["DBSIZE"]).await, 0);
}

#[tokio::test]
async fn exports_misbehave_as_told() {
    let exports = Exports::start().await;
    exports.put("/whole", "ann\nbob\n");
    exports.serve("/cut", Export::new("ann\nbob\n").cut_after(4));
    exports.serve("/stall", Export::new("ann\nbob\n").stall_after(4));
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let fetch =
        async |path, limit| client.get(exports.url(path)).timeout(limit).send().await?.text().await;

    assert_eq!(fetch("/whole", PATIENCE).await.unwrap(), "ann\nbob\n");
    assert!(!fetch("/cut", PATIENCE).await.unwrap_err().is_timeout());
    assert!(fetch("/stall", Duration::from_millis(300)).await.unwrap_err().is_timeout());
    assert_eq!(exports.requests("/whole").len(), 1);
}

#[tokio::test]
async fn postgres_stops_with_its_handle() {
    let postgres = Postgres::start().await;
    postgres.execute("create table users (id int); insert into users values (1)").await;
    let port = postgres.port();

    drop(postgres);

    assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[tokio::test]
async fn audit_log_records_a_write() {
    let plane = ControlPlane::start().await;

    plane.apply_secret("redis", &[("password", "sesame")]).await;

    kube::Api::<Secret>::default_namespaced(plane.client().await).get("redis").await.unwrap();
    eventually("the write to be logged", async || {
        let writes = plane.writes();
        let logged =
            matches!(&writes[..], [only] if only.uri.contains("/secrets") && only.code == 201);
        ensure(logged, format!("{writes:?}"))
    })
    .await;
}
