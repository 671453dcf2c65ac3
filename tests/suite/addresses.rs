//! Each parameter of an address is honoured, known to be harmless, or refused by name.

use serde_json::json;

use crate::support::{
    Certificates, Finished, Manifest, Port, Postgres, Process, Redis, repository, tethered,
};

/// Opens a queue at `url`, trusting `ca` if there is one.
async fn open_queue(url: &str, ca: Option<&str>) -> Finished {
    let postgres = json!({"urlSecretRef": {"name": "keys", "key": "url"}});
    let mut budget =
        Manifest::new("SinkBudget", json!({"postgres": postgres, "budget": {"default": 1}}));
    budget.secrets = json!({"url": url});
    if let Some(ca) = ca {
        budget.resource["spec"]["postgres"]["tls"] = json!({"secretName": "keys"});
        budget.secrets["ca.crt"] = ca.into();
    }
    budget.once().await
}

async fn with_tls(certificates: &Certificates) -> Postgres {
    Postgres::start_with_tls(&certificates.pem("server.crt"), &certificates.pem("server.key")).await
}

#[tokio::test]
async fn postgres_address_that_asks_for_protection_never_connects_in_plain_text() {
    let plain = Postgres::start().await;
    for (parameter, cause) in [
        ("ssl=true", "TlsFailed"),
        ("requiressl=1", "TlsFailed"),
        ("sslMode=require", "TlsFailed"),
        ("channel_binding=require", "TlsFailed"),
        ("sslmode=prefer&sslaccept=strict", "TlsFailed"),
        ("sslmode=disable&ssl=true", "Keep one"),
        ("sslmode=require&sslmode=disable", "more than one value"),
        ("require_auth=scram-sha-256", "cannot keep require_auth"),
        ("gssencmode=require", "values of gssencmode"),
        ("sslcrl=revoked.pem", r#"parameter "sslcrl""#),
        ("sslmod=require", r#"parameter "sslmod""#),
        ("password=un&escaped-secret", "may be part of a password"),
    ] {
        let refusal = open_queue(&format!("{}?{parameter}", plain.url()), None).await.failure();
        assert!(
            refusal.contains(cause) && !refusal.contains("escaped-secret"),
            "{parameter}: {refusal}"
        );
    }
    assert_eq!(plain.value("select to_regnamespace('weir') is null").await, "t");
}

#[tokio::test]
async fn addresses_that_consoles_hand_out_work() {
    let certificates = Certificates::generate();
    let (postgres, ca) = (with_tls(&certificates).await, certificates.pem("ca.crt"));
    let prisma =
        "schema=public&connection_limit=5&pool_timeout=2&pgbouncer=true&connect_timeout=15";
    for parameters in [prisma, "ssl=true", "sslmode=require&supa=base-pooler.x"] {
        open_queue(&format!("{}?{parameters}", postgres.url()), None).await.success();
    }
    let neon = format!("{}?sslmode=require&channel_binding=require", postgres.url());
    open_queue(&neon, Some(&ca)).await.success();
    let refusal = open_queue(&neon, None).await.failure();
    assert!(refusal.contains("unknown CA") && refusal.contains("channel_binding"), "{refusal}");
}

#[tokio::test]
async fn list_of_hosts_leads_to_the_one_that_takes_writes() {
    let (primary, closed) = (Postgres::start().await, Port::reserve());
    let standby = primary.start_standby().await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let useless = format!("@127.0.0.1:{},{},", closed.number(), silent.local_addr().unwrap());
    open_queue(&primary.url_with(&standby).replace('@', &useless), None).await.success();

    let refusal = open_queue(&format!("{}?target_session_attrs=primary", standby.url()), None)
        .await
        .failure();
    assert!(refusal.contains("no host that answers is a primary"), "{refusal}");
}

#[tokio::test]
async fn what_psql_takes_and_weir_does_not_gets_its_true_cause() {
    let assert_cause = async |url: &str, ca, cause| {
        let refusal = open_queue(url, ca).await.failure();
        assert!(refusal.contains(cause) && !refusal.contains("percent-encode"), "{refusal}");
    };
    assert_cause("host=127.0.0.1 password=x dbname=app", None, "keyword form").await;
    assert_cause("postgres:///app?host=127.0.0.1", None, "host or port in a parameter").await;
    assert_cause("postgres://user@/app?host=/run/postgresql", None, "host or port in a parameter")
        .await;
    assert_cause("postgres:///app", None, "Unix socket").await;

    let certificates = Certificates::for_hosts(&[]);
    let (only_cn, ca) = (with_tls(&certificates).await, certificates.pem("ca.crt"));
    assert_cause(&only_cn.url().replace("127.0.0.1", "localhost"), Some(&ca), "in CN alone").await;

    let mut openssl = tethered(repository(".tools/envs/control-plane/bin/openssl"));
    openssl.args(["req", "-x509v1", "-config", "/dev/null", "-subj", "/CN=localhost", "-key"]);
    let old = Process::spawn("openssl", openssl.arg(certificates.path("server.key")))
        .wait()
        .await
        .success();
    let version_1 = Postgres::start_with_tls(&old, &certificates.pem("server.key")).await;
    assert_cause(&version_1.url(), None, "X.509 version 1").await;
}

#[tokio::test]
async fn redis_address_picks_its_database_and_its_protection_by_parameter() {
    let redis = Redis::start().await;
    let run = async |parameters: &str| {
        let spec = json!({
            "redis": {"url": format!("{}{parameters}", redis.url())}, "queues": ["jobs"], "ack": "Explicit",
            "listen": {"passwordSecretRef": {"name": "keys", "key": "password"}},
        });
        let mut gateway = Manifest::new("QueueHandoff", spec);
        gateway.secrets = json!({"password": "pw"});
        gateway.once().await
    };
    for (parameters, cause) in [
        ("?ssl=true", "If the port does not speak TLS"),
        ("/1?db=2", "different databases"),
        ("?db=two", "as a number"),
        ("?dbb=2", r#"parameter "dbb""#),
    ] {
        let refusal = run(parameters).await.failure();
        assert!(refusal.contains(cause), "{parameters}: {refusal}");
    }
    run("?db=2&socket_timeout=5").await.success();
    assert_eq!(
        (redis.info("db0").await.is_empty(), redis.info("db2").await.is_empty()),
        (true, false)
    );
}
