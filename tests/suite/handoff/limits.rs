//! Guarantee 6: a client that misbehaves gets an error or a close, and costs bounded memory.

use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::rig::Rig;
use crate::support::{Consumer, Gateway, Redis, ensure, eventually};

#[tokio::test]
async fn each_wrong_request_gets_an_error_that_says_why() {
    let rig = Rig::standalone(json!({})).await;
    rig.run::<()>("SET q0 text").await;
    let mut consumer = Consumer::connect(rig.gateway.port()).await;
    for (command, reply) in [
        ("BLPOP q1 0", "-NOAUTH"),
        ("HELLO 3", "-NOAUTH"),
        ("AUTH wrong", "-WRONGPASS"),
        ("HELLO 3 AUTH other open-sesame", "-WRONGPASS"),
        ("AUTH open-sesame", "+OK"),
        ("BLPOP q1 secrets 0", "-ERR 'secrets' is not in this gateway's spec.queues"),
        ("BLPOP q1 q0 0", "-WRONGTYPE"),
        ("BLMOVE q1 q2 LEFT LEFT 0", "send it to Redis"),
    ] {
        let got = consumer.ask(command).await;
        assert!(got.contains(reply), "{command}: {got}");
    }
}

#[tokio::test]
async fn oversized_malformed_and_silent_clients_are_closed() {
    let rig = Rig::standalone(json!({})).await;
    let cases: [(bool, &[u8], &str); 6] = [
        (false, b"*1\r\n$9000\r\n", "too large"),
        (true, b"*1\r\n$99999999999\r\n", "too large"),
        (true, b"*999999\r\n", "too many arguments"),
        (true, b"*1\r\n+PING\r\n", "expected '$'"),
        (true, &[b'a'; 5000], "too big inline"),
        (false, b"", "no login came in time"),
    ];
    for (logs_in, bytes, cause) in cases {
        let mut consumer = if logs_in {
            rig.gateway.consumer().await
        } else {
            Consumer::connect(rig.gateway.port()).await
        };
        consumer.0.write_all(bytes).await.unwrap();
        let reply = consumer.reply().await;
        assert!(reply.starts_with("-ERR Protocol error") && reply.contains(cause), "{reply}");
        assert_eq!(consumer.reply().await, "");
    }
}

#[tokio::test]
async fn client_that_never_reads_or_floods_is_closed_and_its_elements_go_back() {
    let rig = Rig::standalone(json!({})).await;
    for _ in 0..200 {
        rig.run::<()>(&format!("RPUSH q0 {}", "x".repeat(1 << 20))).await;
    }
    let before = rig.gateway.process.peak_rss();
    let (mut deaf, mut flood) = (rig.gateway.consumer().await, rig.gateway.consumer().await);
    deaf.send(&"BLPOP q0 0\n".repeat(200)).await;
    flood.send("BLPOP q1 0").await;
    let megabyte = "PING\r\n".repeat(175_000);
    let mut sent = 0;
    while flood.0.write_all(megabyte.as_bytes()).await.is_ok() {
        sent += 1;
        assert!(sent < 200, "the flood is never stopped");
    }
    crate::support::eventually("a take", async || {
        crate::support::ensure(rig.run::<u8>("LLEN q0").await < 200, "none")
    })
    .await;
    rig.wait_until("LLEN q0", "200").await;
    assert!(rig.gateway.process.peak_rss() < before + (150 << 20));
}

#[tokio::test]
async fn random_bytes_never_stop_the_gateway() {
    let (mut rig, mut random) = (Rig::standalone(json!({})).await, fastrand::Rng::with_seed(5));
    let pieces = [
        "*",
        "$",
        "-1",
        "0",
        "2",
        "5",
        "\r\n",
        "\n",
        " ",
        "BLMPOP",
        "HELLO",
        "q0",
        "LEFT",
        "COUNT",
        "9223372036854775807",
        "\u{0}é",
    ];
    for _ in 0..500 {
        let bytes: String =
            (0..random.u8(..40)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        rig.gateway.consumer().await.0.write_all(bytes.as_bytes()).await.unwrap();
    }
    assert_eq!(rig.gateway.consumer().await.ask("PING").await, "+PONG");
    assert!(!rig.gateway.process.terminate().await.output().contains("panicked"));
}

#[tokio::test]
async fn no_command_to_redis_has_more_than_3999_arguments() {
    let redis = Redis::start().await;
    redis
        .query::<()>(&[
            "CONFIG",
            "SET",
            "slowlog-log-slower-than",
            "0",
            "slowlog-max-len",
            "1000000",
        ])
        .await;
    let gateway = Gateway::start(
        json!({"url": redis.url()}),
        &["q"],
        json!({"ack": "NextPop", "maxDeliveries": 1}),
    )
    .await;
    let mut consumers = Vec::new();
    for _ in 0..8 {
        redis.query::<()>(&[&["RPUSH", "q"], &["x"; 1000][..]].concat()).await;
        consumers.push(gateway.consumer().await);
        consumers.last_mut().unwrap().ask("BLMPOP 0 1 q LEFT COUNT 1000").await;
    }
    for consumer in &mut consumers[..3] {
        consumer.send("QUIT").await;
    }
    drop(consumers);
    let are_dead = async || {
        ensure(redis.query::<u32>(&["XLEN", "weir:{q}:dead"]).await == 5000, "not all are")
    };
    eventually("the elements to be dead letters", are_dead).await;
    gateway.manifest.command(&["dead-letters", "requeue", "--all"]).run().await.success();

    // The log has a command's first 31 words, and then how many more there were.
    let log: Vec<(u64, u64, u64, Vec<String>, String, String)> =
        redis.query(&["SLOWLOG", "GET", "-1"]).await;
    let more = |words: &[String]| {
        words.get(31)?.strip_prefix("... (")?.split(' ').next()?.parse::<usize>().ok()
    };
    let longest = log.iter().filter_map(|(_, _, _, words, ..)| more(words)).max().unwrap() + 31;
    assert!((1001..=3999).contains(&longest), "{longest}");
}
