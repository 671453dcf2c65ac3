//! Guarantee 7: a verdict counts from any connection and any replica.

use std::time::Duration;

use serde_json::json;

use super::rig::Rig;
use crate::support::{consistently, ensure};

#[tokio::test]
async fn element_is_settled_from_another_connection_of_any_replica() {
    for rig in Rig::both(json!({"ackTimeout": "2s"})).await {
        let replica = rig.replica().await;
        for gateway in [&rig.gateway, &replica] {
            rig.run::<()>("RPUSH q0 a a b").await;
            let (mut taker, mut other) = (rig.gateway.consumer().await, gateway.consumer().await);
            assert_eq!(taker.ask("BLMPOP 0 1 q0 LEFT COUNT 3").await, "*2 q0 *3 a a b");
            assert_eq!([other.ask("ACK q0 a").await, other.ask("NACK q0 b").await], ["+OK"; 2]);
            assert_eq!(rig.run::<Vec<String>>("LRANGE q0 0 -1").await, ["b"]);
            assert!(other.ask("ACK q0 b").await.contains("no consumer holds"));
            consistently(Duration::from_secs(3), "it to be held", async || {
                let is_held = other.ask("EXTEND q0 a").await == "+OK";
                ensure(is_held && rig.run::<u8>("LLEN q0").await == 1, "it is back")
            })
            .await;
            assert_eq!(taker.ask("ACK q0 a").await, "+OK");
            assert!(taker.ask("ACK q0 a").await.starts_with("-ERR"));
            rig.run::<()>("DEL q0").await;
            rig.wait_until("EXISTS weir:{q0}:holds weir:{q0}:index weir:{q0}:extensions", "0")
                .await;
        }
    }
}

#[tokio::test]
async fn consumer_whose_hold_has_lapsed_leaves_the_next_holder_alone() {
    for verdict in ["ACK", "NACK"] {
        let rig = Rig::standalone(json!({"ackTimeout": "2s"})).await;
        rig.run::<()>("RPUSH q0 x").await;
        let (mut first, mut second) = (rig.gateway.consumer().await, rig.gateway.consumer().await);
        assert_eq!([first.ask("BLPOP q0 0").await, second.ask("BLPOP q0 0").await], ["*2 q0 x"; 2]);
        assert!(first.ask(&format!("{verdict} q0 x")).await.contains("expired"));
        assert_eq!(rig.run::<u8>("HLEN weir:{q0}:holds").await, 1);
        drop(second);
        rig.wait_until("LRANGE q0 0 -1", "x").await;
    }
}

#[tokio::test]
async fn connection_whose_elements_are_settled_elsewhere_never_fills_up() {
    let rig = Rig::standalone(json!({"leaseDuration": "10m"})).await;
    let replica = rig.replica().await;
    let (mut taker, mut other) = (rig.gateway.consumer().await, replica.consumer().await);
    for round in 0..4 {
        let elements: Vec<_> = (0..3000).map(|number| format!("{round}-{number}")).collect();
        rig.run::<()>(&format!("RPUSH q0 {}", elements.join(" "))).await;
        for _ in 0..3 {
            assert!(taker.ask("BLMPOP 0 1 q0 LEFT COUNT 1000").await.starts_with("*2 q0 *1000"));
        }
        // The last is the one that the first search takes longest to index.
        for element in elements.iter().rev() {
            assert_eq!(other.ask(&format!("ACK q0 {element}")).await, "+OK");
        }
    }
    rig.wait_until("EXISTS q0 weir:{q0}:holds", "0").await;
}
