//! TLS with a private CA and a client certificate.

use serde_json::json;

use super::audience::{Audience, indexes};
use crate::support::{Certificates, Keyspace, Redis, RedisCluster, RedisSentinel, members};

#[tokio::test]
async fn a_lone_server_is_reached_only_with_the_right_certificates() {
    let certificates = Certificates::generate();
    let redis = Redis::options().tls(&certificates).start().await;
    needs_the_right_certificates(&redis, &redis.tls_url(), "Standalone", &certificates).await;
}

#[tokio::test]
async fn a_cluster_is_reached_only_with_the_right_certificates() {
    let certificates = Certificates::generate();
    let cluster = RedisCluster::start_with(Redis::options().tls(&certificates)).await;
    let url = cluster.master(0).tls_url();
    needs_the_right_certificates(&cluster, &url, "Cluster", &certificates).await;
}

#[tokio::test]
async fn sentinel_and_its_master_are_reached_only_with_the_right_certificates() {
    let certificates = Certificates::generate();
    let options = Redis::options().tls(&certificates);
    let group = RedisSentinel::start_with(options.clone(), options).await;
    let url = group.sentinel.tls_url();
    needs_the_right_certificates(&group, &url, "Sentinel", &certificates).await;
}

async fn needs_the_right_certificates(
    keyspace: &dyn Keyspace,
    url: &str,
    mode: &str,
    right: &Certificates,
) {
    let wrong = &Certificates::generate();
    let audience = |ca: &Certificates, client: Option<&Certificates>| {
        let mut files = json!({"ca.crt": ca.pem("ca.crt")});
        if let Some(client) = client {
            files["tls.crt"] = client.pem("client.crt").into();
            files["tls.key"] = client.pem("client.key").into();
        }
        let mut audience =
            Audience::new(json!({"url": url, "mode": mode, "tls": {"secretName": "tls"}}));
        audience.secret("tls", files);
        audience
    };
    for (ca, client) in [(wrong, Some(right)), (right, None), (right, Some(wrong))] {
        audience(ca, client).refused("TlsFailed").await;
    }
    audience(right, Some(right)).sync(&members(0..500)).await;
    indexes(keyspace).assert_equal(&members(0..500)).await;
}

#[tokio::test]
async fn a_private_ca_is_enough_where_clients_need_no_certificate() {
    let certificates = Certificates::generate();
    let redis =
        Redis::options().tls(&certificates).args(["--tls-auth-clients", "no"]).start().await;
    let mut audience = Audience::new(json!({"url": redis.tls_url()}));
    audience.refused("TlsFailed").await;

    audience.secret("tls", json!({"ca.crt": certificates.pem("ca.crt")}));
    audience.redis("tls", json!({"secretName": "tls"}));
    audience.sync(&members(0..200)).await;
    indexes(&redis).assert_equal(&members(0..200)).await;
}

#[tokio::test]
async fn a_plain_address_for_a_tls_port_suggests_the_other_scheme() {
    let certificates = Certificates::generate();
    let redis = Redis::options().tls(&certificates).start().await;
    let mut audience = Audience::new(json!({"url": redis.tls_url().replace("rediss", "redis")}));
    for _with_and_without_a_login in 0..2 {
        let output = audience.refused("RedisUnreachable").await;
        assert!(output.contains("rediss://"), "{output}");
        audience.password("unused");
    }
}

#[tokio::test]
async fn a_tls_address_for_a_plain_port_suggests_the_other_scheme() {
    let redis = Redis::start().await;
    let audience = Audience::new(json!({"url": redis.url().replace("redis", "rediss")}));
    let output = audience.once().run().await.failure();
    assert!(output.contains("redis://"), "{output}");
}

#[tokio::test]
async fn nodes_announced_by_ip_are_verified_against_the_host_of_url() {
    for (name, is_right) in [("localhost", true), ("elsewhere", false)] {
        let certificates = Certificates::for_hosts(&[name]);
        let options = Redis::options().tls(&certificates).args(["--tls-auth-clients", "no"]);
        let cluster = RedisCluster::start_with(options).await;
        let url = cluster.master(0).tls_url().replace("127.0.0.1", "localhost");
        let seed = format!("127.0.0.1:{}", cluster.master(1).public_port());
        let redis =
            json!({"url": url, "seeds": [seed], "mode": "Cluster", "tls": {"secretName": "tls"}});
        let mut audience = Audience::new(redis);
        audience.secret("tls", json!({"ca.crt": certificates.pem("ca.crt")}));
        if is_right {
            audience.sync(&members(0..500)).await;
            indexes(&cluster).assert_equal(&members(0..500)).await;
        } else {
            audience.refused("TlsFailed").await;
        }
    }
}
