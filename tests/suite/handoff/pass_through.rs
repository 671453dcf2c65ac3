//! Guarantee 10: other commands work as they do in Redis, and no client meets another's state.

use futures::future::join_all;
use serde_json::json;

use super::rig::Rig;
use crate::support::{
    Certificates, Consumer, Gateway, Redis, RedisSentinel, ensure, eventually, manual_line,
};

async fn passing(ack: &str) -> Rig {
    Rig::standalone(json!({"ack": ack, "passThrough": {}})).await
}

#[tokio::test]
async fn random_pipelines_get_the_replies_that_redis_gives() {
    let (rig, model) = tokio::join!(passing("Explicit"), Redis::start());
    let plain = "SET k 1|INCR k|GET k|HSET h a 1|HGETALL h|LPUSH k x|GET|NOSUCH|PING|ECHO x|RPUSH q0 a b|RPUSH other a b|ZADD z 1.5 m\
        |EVAL return{1,{2},false} 0|BLPOP q0 0.001|BRPOP other q0 0.001|BLPOP q0 other 0.001|BZPOPMIN q1 z 0.001\
        |BLMPOP 0.001 2 other q0 LEFT COUNT 2|SELECT 0|CLIENT SETNAME me";
    let stateful = "BLPOP other 0.001|CLIENT GETNAME|SELECT 1|SELECT 99|WATCH k|UNWATCH|MULTI\nINCR k\nPING\nEXEC|MULTI\nNOSUCH\nEXEC|MULTI\nDISCARD";
    model.query::<()>(&["CONFIG", "SET", "hz", "500"]).await;
    rig.run::<()>("CONFIG SET hz 500").await;
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut ours, mut theirs) =
            (rig.gateway.consumer().await, Consumer::connect(model.port()).await);
        for round in 0..12 {
            if seed % 12 == round {
                tokio::join!(ours.ask("HELLO 3"), theirs.ask("HELLO 3"));
            }
            let choices: Vec<_> =
                plain.split('|').chain(stateful.split('|').filter(|_| round > 5)).collect();
            let pipeline = Vec::from_iter(
                (0..random.usize(1..8)).map(|_| choices[random.usize(..choices.len())]),
            )
            .join("\n");
            tokio::join!(ours.send(&pipeline), theirs.send(&pipeline));
            for command in pipeline.lines() {
                let (ours, theirs) = tokio::join!(ours.reply(), theirs.reply());
                assert_eq!(ours, theirs, "seed {seed}: {command} in {pipeline:?}");
            }
        }
        // What a client holds goes back when it leaves, as it does not in Redis.
        drop(ours);
        rig.wait_until("HLEN weir:{q0}:holds", "0").await;
        tokio::join!(rig.run::<()>("DEL q0"), model.query::<()>(&["DEL", "q0"]));
    }
}

#[tokio::test]
async fn each_of_many_clients_gets_its_own_replies_over_one_connection_to_redis() {
    let rig = passing("Explicit").await;
    let connections = async || rig.redis.master_of("k").info("connected_clients").await;
    let mut first = rig.gateway.consumer().await;
    first.ask("GET k").await;
    let before = connections().await;
    let work = async |number: usize| {
        let (mut client, value) =
            (rig.gateway.consumer().await, format!("{number}:{}", "x".repeat(number * 3000)));
        for _ in 0..20 {
            assert_eq!(client.ask(&format!("SET k{number} {value}\nGET k{number}")).await, "+OK");
            assert_eq!(client.reply().await, value);
        }
        // Some leave with a command under way.
        client.send(&format!("GET k{number}")).await;
        number.is_multiple_of(2).then_some(client)
    };
    let _clients = join_all((0..50).map(work)).await;
    assert_eq!(connections().await, before);
}

#[tokio::test]
async fn state_that_a_client_leaves_behind_reaches_no_other() {
    let rig = passing("Explicit").await;
    for state in [
        "MULTI",
        "WATCH k",
        "SELECT 1",
        "SUBSCRIBE news",
        "HELLO 3\nHGETALL h",
        "CLIENT TRACKING on",
        "BLPOP other 0",
    ] {
        let mut client = rig.gateway.consumer().await;
        client.send(&format!("PING\n{state}")).await;
        client.reply().await;
        let mut next = rig.gateway.consumer().await;
        assert_eq!(
            [next.ask("SET k 1").await, next.ask("HGETALL h").await],
            ["+OK", "*0"],
            "{state}"
        );
        drop(client);
        assert_eq!(rig.run::<u8>("DEL k").await, 1, "{state}");
    }
    let redis = rig.redis.master_of("k");
    eventually("the blocked client to be gone", async || {
        ensure(redis.info("blocked_clients").await == "0", "it is not")
    })
    .await;
}

#[tokio::test]
async fn subscriber_gets_its_messages_and_its_pops_are_still_held() {
    let rig = passing("Explicit").await;
    rig.run::<()>("RPUSH q0 x").await;
    let mut client = rig.gateway.consumer().await;
    assert_eq!(client.ask("SUBSCRIBE a b").await, "*3 subscribe a :1");
    client.reply().await;
    rig.gateway.consumer().await.ask("PUBLISH b hello").await;
    assert_eq!(client.reply().await, "*3 message b hello");
    assert!(client.ask("UNSUBSCRIBE\nBLPOP q0 0").await.ends_with(":1"));
    assert!(client.reply().await.ends_with(":0"));
    assert_eq!(client.reply().await, "*2 q0 x");
    // In a transaction the pop would take an element that nothing holds.
    assert_eq!(client.ask("MULTI").await, "+OK");
    assert!(client.ask("BLPOP q0 0").await.contains("cannot be part of a MULTI"));
    rig.wait_until("LRANGE q0 0 -1", "x").await;
}

#[tokio::test]
async fn pop_on_a_queue_and_another_key_waits_for_either() {
    let rig = passing("Explicit").await;
    let mut client = rig.gateway.consumer().await;
    for (key, held) in [("other", "0"), ("q0", "1")] {
        client.send("BRPOP q0 other 0").await;
        rig.run::<()>(&format!("RPUSH {key} x")).await;
        assert_eq!(client.reply().await, format!("*2 {key} x"));
        rig.wait_until("HLEN weir:{q0}:holds", held).await;
    }
}

#[tokio::test]
async fn pipeline_past_the_input_limit_and_a_large_value_go_through() {
    let rig = passing("Explicit").await;
    let (mut client, value) = (rig.gateway.consumer().await, "x".repeat(100_000));
    client.send(&format!("RPUSH list {value}\n").repeat(300)).await;
    for length in 1..=300 {
        assert_eq!(client.reply().await, format!(":{length}"));
    }
    assert_eq!(client.ask("LRANGE list 0 -1").await.len(), 4 + 300 * 100_001);
    assert_eq!(client.ask(&format!("SET k {}", value.repeat(100))).await, "+OK");
    assert_eq!(client.ask("GET k").await.len(), 10_000_000);
}

#[tokio::test]
async fn documented_user_cannot_reach_weirs_keys_and_its_refusals_lose_nothing() {
    let redis = Redis::start().await;
    redis
        .query::<()>(&Vec::from_iter(
            manual_line("docs/redis.md", "ACL SETUSER consumers").split(' '),
        ))
        .await;
    let login =
        json!({"username": "consumers", "passwordSecretRef": {"name": "keys", "key": "consumers"}});
    let mut gateway = Gateway::start_with(json!({"url": redis.url()}), &["q"], |manifest| {
        manifest.set(json!({"ack": "NextPop", "passThrough": login}));
        manifest.secrets["consumers"] = "PASSWORD".into();
    })
    .await;
    let mut client = gateway.consumer().await;
    assert_eq!([client.ask("RPUSH q a b").await, client.ask("BLPOP q 0").await], [":2", "*2 q a"]);
    for command in [
        "DEL weir:{q}:holds",
        "FLUSHALL",
        "AUTH default anything",
        "EVAL return(redis.call('del','weir:{q}:holds')) 0",
    ] {
        assert!(client.ask(command).await.starts_with('-'), "{command}");
    }
    assert_eq!(client.ask("BLPOP q 0").await, "*2 q a");
    gateway.process.wait_for_output("Grant it to the user in passThrough").await;
    assert_eq!(
        [client.ask("MULTI").await, client.ask("EVAL return(redis.call('flushall')) 0").await],
        ["+OK", "+QUEUED"]
    );
    assert!(client.ask("EXEC").await.contains("ACL failure"));
    assert_eq!(client.ask("BLPOP q 0").await, "*2 q a");
    assert!(client.ask("RESET").await.contains("does not pass"));
    assert_eq!(client.ask("BLPOP q 0").await, "*2 q a");

    gateway.manifest.secrets["consumers"] = "wrong".into();
    let refusal = gateway.manifest.command(&["check", "--connect"]).run().await.failure();
    assert!(refusal.contains("the login in passThrough"), "{refusal}");
    gateway.manifest.resource["spec"]["redis"]["mode"] = "Cluster".into();
    assert!(
        gateway
            .manifest
            .command(&["check"])
            .run()
            .await
            .failure()
            .contains("does not work with a Cluster")
    );
}

#[tokio::test]
async fn commands_follow_sentinel_and_wait_covers_the_clients_earlier_writes() {
    let mut group = RedisSentinel::start_with_replica().await;
    let redis = json!({"url": format!("{}/2", group.sentinel.url()), "mode": "Sentinel"});
    let gateway = Gateway::start(redis, &["q"], json!({"passThrough": {}})).await;
    let mut client = gateway.consumer().await;
    group.replica.as_mut().unwrap().freeze();
    assert_eq!([client.ask("SET k 1").await, client.ask("WAIT 1 100").await], ["+OK", ":0"]);
    group.replica.as_mut().unwrap().thaw();
    assert_eq!(client.ask("WAIT 1 0").await, ":1");

    group.fail_over().await;
    // The old master is never told, so only the gateway can move its clients.
    group.replica.as_mut().unwrap().freeze();
    assert_eq!(client.reply().await, "");
    assert_eq!(gateway.consumer().await.ask("INCR k").await, ":2");
    assert!(group.master.info("db2").await.starts_with("keys="));
}

#[tokio::test]
async fn commands_reach_redis_over_tls_and_again_after_its_restart() {
    let certificates = Certificates::generate();
    let mut redis = Redis::options().tls(&certificates).start().await;
    let address = json!({"url": redis.tls_url(), "tls": {"secretName": "keys"}});
    let gateway = Gateway::start_with(address, &["q"], |manifest| {
        manifest.set(json!({"passThrough": {}}));
        for (key, file) in
            [("ca.crt", "ca.crt"), ("tls.crt", "client.crt"), ("tls.key", "client.key")]
        {
            manifest.secrets[key] = certificates.pem(file).into();
        }
    })
    .await;
    let mut client = gateway.consumer().await;
    assert_eq!(client.ask("INCR k").await, ":1");
    redis.kill();
    assert!(!client.ask("INCR k").await.starts_with(':'));
    redis.restart().await;
    assert_eq!(gateway.consumer().await.ask("INCR other").await, ":1");
}
