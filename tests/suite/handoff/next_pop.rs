//! Guarantees 8 and 9: what asking for more acknowledges, and what it does not.

use serde_json::json;

use super::rig::Rig;

async fn rig_with(elements: &str) -> Rig {
    let rig = Rig::standalone(json!({"ack": "NextPop", "maxDeliveries": 1})).await;
    rig.run::<()>(&format!("RPUSH q0 {elements}")).await;
    rig
}

#[tokio::test]
async fn only_the_last_of_the_pops_that_wait_on_a_connection_gets_an_element() {
    let rig = rig_with("a b c").await;
    let mut consumer = rig.gateway.consumer().await;
    assert_eq!(consumer.ask("BLPOP q0 0").await, "*2 q0 a");
    assert_eq!(consumer.ask("BLPOP q0 5\nPING\nBLPOP q1 q0 0\nBLPOP q0 0").await, "*-1");
    assert_eq!(consumer.reply().await, "+PONG");
    assert!(consumer.reply().await.contains("a later pop"));
    assert_eq!(consumer.reply().await, "*2 q0 b");
    assert_eq!(rig.run::<Vec<String>>("LRANGE q0 0 -1").await, ["c"]);
    rig.wait_until("HLEN weir:{q0}:holds", "1").await;
}

#[tokio::test]
async fn element_of_a_pop_that_may_have_been_given_up_lapses_at_no_cost_under_explicit() {
    let rig = Rig::standalone(json!({"ackTimeout": "1s", "maxDeliveries": 1})).await;
    rig.run::<()>("RPUSH q0 a").await;
    let mut consumer = rig.gateway.consumer().await;
    assert_eq!(consumer.ask("BLPOP q0 0\nBLPOP q0 0").await, "*2 q0 a");
    assert_eq!(consumer.reply().await, "*2 q0 a");
}

#[tokio::test]
async fn quit_acknowledges_what_the_consumer_had_seen() {
    let rig = rig_with("a b").await;
    let mut consumer = rig.gateway.consumer().await;
    assert_eq!([consumer.ask("BLPOP q0 0").await, consumer.ask("QUIT").await], ["*2 q0 a", "+OK"]);
    assert_eq!(rig.run::<u8>("EXISTS weir:{q0}:holds weir:{q0}:dead").await, 0);
    assert_eq!(rig.gateway.consumer().await.ask("BLPOP q0 0\nQUIT").await, "*2 q0 b");
    rig.wait_until("XLEN weir:{q0}:dead", "1").await;
}

#[tokio::test]
async fn consumer_that_is_refused_on_any_connection_loses_nothing_and_status_says_why() {
    let mut rig = rig_with("a b").await;
    let mut replica = rig.replica().await;
    let mut consumer = rig.gateway.consumer().await;
    assert_eq!(consumer.ask("BLPOP q0 0").await, "*2 q0 a");
    assert!(consumer.ask("HMGET results x").await.contains("passThrough"));
    assert_eq!(consumer.ask("BLPOP q0 0").await, "*2 q0 a");
    assert!(replica.consumer().await.ask("ZADD retry 1 x").await.starts_with("-ERR"));
    assert_eq!(consumer.ask("BLPOP q0 0").await, "*2 q0 a");
    drop(consumer);
    rig.wait_until("LRANGE q0 0 -1", "a b").await;
    rig.gateway
        .process
        .wait_for_output("sent HMGET, which the gateway refused. Set passThrough")
        .await;
    replica.process.wait_for_output("ConsumerRefused").await;
}

#[tokio::test]
async fn refusal_reaches_neither_another_address_nor_later_elements_and_shows_no_unknown_word() {
    let mut rig = rig_with("a b c").await;
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.2:0".parse().unwrap()).unwrap();
    let stream = socket.connect(([127, 0, 0, 1], rig.gateway.port()).into()).await.unwrap();
    let (mut stray, mut consumer) =
        (crate::support::Consumer(tokio::io::BufReader::new(stream)), rig.gateway.consumer().await);
    stray.ask("AUTH open-sesame").await;
    assert_eq!(consumer.ask("BLPOP q0 0").await, "*2 q0 a");
    assert!(stray.ask("hunter").await.starts_with("-ERR"));
    assert_eq!(consumer.ask("BLPOP q0 0").await, "*2 q0 b");
    assert_eq!(
        [stray.ask("BLPOP q0 0").await, stray.ask("BLPOP q0 0.01").await],
        ["*2 q0 c", "*-1"]
    );
    rig.gateway.process.wait_for_output("127.0.0.2 sent an unknown command").await;
    assert!(!rig.gateway.process.output().to_lowercase().contains("hunter"));
}

#[tokio::test]
async fn verdict_from_another_connection_takes_none_of_several_equal_elements() {
    let rig = rig_with("a a").await;
    let mut consumers = [rig.gateway.consumer().await, rig.gateway.consumer().await];
    for consumer in &mut consumers {
        consumer.ask("BLPOP q0 0").await;
    }
    assert!(rig.gateway.consumer().await.ask("ACK q0 a").await.contains("several"));
    assert_eq!(rig.run::<u8>("HLEN weir:{q0}:holds").await, 2);
}
