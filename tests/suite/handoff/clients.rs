//! The gateway as real clients meet it.

use std::fs;

use serde_json::json;

use super::rig::Rig;
use crate::support::{
    Certificates, Consumer, ControlPlane, Gateway, Process, Redis, repository, tethered, tool,
};

/// A pop that is often wrong in some way.
fn random_pop(random: &mut fastrand::Rng) -> String {
    let mut pick = |options: &str| {
        let options: Vec<_> = options.split('|').collect();
        options[random.usize(..options.len())].to_owned()
    };
    let timeout = pick("0.001|0.001|0.001|0.001|.002|1e-3|-1|x|nan|inf|1e17|");
    let (name, keys) = (
        pick("BLPOP|brpop|BZPOPMIN|BZPOPMAX|BLMPOP|BZMPOP"),
        pick("q0|q1|q2|q0 q1|q2 q1 q0|q1 q1"),
    );
    if !name.ends_with("MPOP") {
        return pick(&format!("{name} {keys} {timeout}|{name} {keys} 0.001|{name} {timeout}"));
    }
    let count = keys.split(' ').count();
    let end =
        pick(if name == "BLMPOP" { "LEFT|right|LEFT|RIGHT|MIN" } else { "MIN|max|MIN|MAX|LEFT" });
    let option = pick("||| COUNT 2| count 5| COUNT 0| COUNT 02| COUNT| COUNT 1 COUNT 1| FAST");
    format!(
        "{name} {timeout} {} {keys} {end}{option}",
        pick(&format!("{count}|{count}|{count}|{count}|0|x|9"))
    )
}

#[tokio::test]
async fn random_commands_get_the_replies_and_errors_that_redis_gives() {
    let model = Redis::start().await;
    for (rig, seed) in Rig::both(json!({})).await.into_iter().zip(0..) {
        let (mut ours, mut theirs) =
            (rig.gateway.consumer().await, Consumer::connect(model.port()).await);
        let mut random = fastrand::Rng::with_seed(seed);
        theirs.ask("FLUSHALL").await;
        // Redis looks at its timeouts only once a tick.
        theirs.ask("CONFIG SET hz 500").await;
        for step in 0..1200 {
            if step == 600 {
                tokio::join!(ours.ask("HELLO 3"), theirs.ask("HELLO 3"));
            }
            if step % 12 == 0 {
                let key = format!("q{}", random.u8(..3));
                let fills = [
                    format!("RPUSH {key} a b  c a"),
                    format!("ZADD {key} 1.5 a -inf b 1e21 c 0.1 d"),
                    format!("SET {key} x"),
                ];
                for write in [&format!("DEL {key}"), &fills[random.usize(..5) / 2]] {
                    tokio::join!(rig.run::<()>(write), theirs.ask(write));
                }
            }
            let pop = random_pop(&mut random);
            let (ours, theirs) = tokio::join!(ours.ask(&pop), theirs.ask(&pop));
            assert_eq!(ours, theirs, "{pop}");
        }
    }
}

#[tokio::test]
async fn redis_cli_and_the_documented_redis_py_loops_work_in_both_protocols() {
    let manual = fs::read_to_string(repository("docs/queue-handoff.md")).unwrap();
    let loops = manual.split("```python\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    for (ack, code) in ["Explicit", "NextPop"].into_iter().zip(loops) {
        for (rig, protocol) in Rig::both(json!({"ack": ack})).await.into_iter().zip([2, 3]) {
            rig.run::<()>("RPUSH q0 for-cli first last").await;
            let mut cli = tethered(tool("redis-cli"));
            cli.args([
                &format!("-{protocol}"),
                "-p",
                &rig.gateway.port().to_string(),
                "-a",
                Gateway::PASSWORD,
                "BLPOP",
                "q0",
                "0",
            ]);
            assert_eq!(
                Process::spawn("redis-cli", &mut cli).wait().await.success(),
                "q0\nfor-cli\n"
            );
            rig.wait_until("LLEN q0", "3").await;

            let address =
                format!(r#""127.0.0.1", port={}, protocol={protocol}"#, rig.gateway.port());
            let code = code
                .replace(r#""jobs-handoff", port=6380"#, &address)
                .replace("jobs:high", "q1")
                .replace("jobs:low", "q0");
            let mut python = tethered(repository(".tools/venv/bin/python"));
            python.args([
                "-uc",
                &format!("import redis\nwork, password = print, '{}'\n{code}", Gateway::PASSWORD),
            ]);
            let mut consumer = Process::spawn("redis-py", &mut python);
            consumer.wait_for_output("b'for-cli'\nb'first'\nb'last'").await;
            rig.wait_until("EXISTS q0 weir:{q0}:holds", "0").await;
        }
    }
}

#[tokio::test]
async fn gateway_serves_tls_as_the_documented_acl_user() {
    let (redis, certificates) = (Redis::start().await, Certificates::generate());
    let rules = crate::support::manual_line("docs/redis.md", "ACL SETUSER gateway");
    redis.query::<()>(&Vec::from_iter(rules.split(' '))).await;
    let login = json!({"url": redis.url(), "username": "gateway", "passwordSecretRef": {"name": "keys", "key": "redis"}});
    let gateway = Gateway::start_with(login, &["jobs:a", "jobs:z"], |manifest| {
        manifest.set(json!({"maxDeliveries": 2}));
        manifest.resource["spec"]["listen"]["tls"] = json!({"secretName": "keys"});
        for (key, value) in [
            ("redis", "PASSWORD".into()),
            ("tls.crt", certificates.pem("server.crt")),
            ("tls.key", certificates.pem("server.key")),
        ] {
            manifest.secrets[key] = value.into();
        }
    })
    .await;
    let roots = redis::TlsCertificates {
        client_tls: None,
        root_cert: Some(certificates.pem("ca.crt").into()),
    };
    let _ = crate::support::http_client();
    let client =
        redis::Client::build_with_tls(gateway.url().replace("redis:", "rediss:"), roots).unwrap();
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let mut consumer = client.get_multiplexed_async_connection_with_config(&config).await.unwrap();

    redis.query::<()>(&["RPUSH", "jobs:a", "x"]).await;
    redis.query::<()>(&["ZADD", "jobs:z", "1", "x"]).await;
    for (pop, key) in
        [("BLPOP", "jobs:a"), ("BRPOP", "jobs:a"), ("BZPOPMIN", "jobs:z"), ("BZPOPMAX", "jobs:z")]
    {
        redis::pipe()
            .cmd(pop)
            .arg(key)
            .arg(0)
            .cmd("NACK")
            .arg(key)
            .arg("x")
            .exec_async(&mut consumer)
            .await
            .unwrap();
    }
    assert!(
        gateway
            .manifest
            .command(&["dead-letters", "requeue", "--all"])
            .run()
            .await
            .success()
            .contains("2 requeued")
    );
    assert_eq!(redis.query::<Vec<redis::Value>>(&["ACL", "LOG"]).await, []);
}

#[tokio::test]
async fn edit_and_new_password_reach_a_gateway_without_dropping_its_clients() {
    let (plane, mut rig) = tokio::join!(ControlPlane::with_crds(), Rig::standalone(json!({})));
    rig.gateway.process.terminate().await.success();
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    plane.apply(&rig.gateway.manifest.text()).await;
    plane.wait_for("queuehandoff/a", "Ready", "True").await;
    let mut consumer = rig.gateway.consumer().await;
    rig.run::<()>("RPUSH q0 x").await;
    consumer.ask("BLPOP q0 0").await;

    rig.gateway.manifest.set(json!({"queues": ["added"]}));
    rig.gateway.manifest.secrets["password"] = "another".into();
    plane.apply(&rig.gateway.manifest.text()).await;
    plane.wait_for("queuehandoff/a", "Ready", "True").await;
    assert_eq!(
        [consumer.ask("BLPOP added 0.01").await, consumer.ask("ACK q0 x").await],
        ["*-1", "+OK"]
    );
    crate::support::eventually("the new password", async || {
        crate::support::ensure(consumer.ask("AUTH another").await == "+OK", "it is refused")
    })
    .await;
}
