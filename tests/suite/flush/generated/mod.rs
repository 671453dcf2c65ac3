//! Guarantee 9 over random tables, with the engine as the oracle. Each value is given to Weir in some
//! spelling, and to the engine in one that it reads faithfully. Both tables must end up the same.

mod types;

use fastrand::Rng;
use serde_json::{Value, json};
use types::Type;

use super::rig::{LIST, Rig, create, push};
use crate::support::ClickHouse;

const COLUMNS: usize = 40;
const ROWS: usize = 300;

#[derive(Clone, Copy, PartialEq)]
enum Sent {
    AsBlock,
    AsJson,
}

async fn compare_with_the_engine(settings: Value, sent: Sent) {
    let seeds = std::env::var("WEIR_VALUE_SEEDS").map_or(3, |count| count.parse().unwrap());
    let mut rig = Rig::with_columns("unused UInt8").await;
    rig.sink_spec()["settings"] = settings.clone();
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed ^ (settings.to_string().len() as u64) << 32);
        let types = Vec::from_iter((0..COLUMNS).map(|_| Type::random(random, 3)));
        let columns = types.iter().enumerate().map(|(index, type_)| {
            let default = type_.default_clause(sent == Sent::AsJson).filter(|_| index % 3 == 0);
            format!("c{index} {type_}{}", default.unwrap_or_default())
        });
        let columns = Vec::from_iter(columns).join(", ") + ", any Dynamic";
        for table in ["events", "oracle"] {
            rig.sql(&format!("DROP TABLE IF EXISTS $db.{table} SYNC")).await;
            rig.sql(&create(table, &columns)).await;
        }

        let (mut elements, mut faithful, mut spoiled_columns) =
            (Vec::new(), String::new(), Vec::new());
        for n in 0..ROWS {
            let start =
                format!(r#"{{"n":{n}{}"#, if sent == Sent::AsJson { r#","any":1"# } else { "" });
            let (mut given, mut plain) = (start.clone(), start);
            let spoiled = (n + 1 < ROWS && random.u8(..5) == 0).then(|| random.usize(..COLUMNS));
            let mut order = Vec::from_iter(0..COLUMNS);
            random.shuffle(&mut order[..if n % 4 == 0 { COLUMNS } else { 0 }]);
            for index in order {
                if spoiled == Some(index) {
                    given += &format!(r#","c{index}":{}"#, types[index].bad_value(random));
                } else if random.u8(..8) > 0 {
                    let value = types[index].value(random);
                    given += &format!(r#", "c{index}" : {}"#, value.given);
                    plain += &format!(r#","c{index}":{}"#, value.plain);
                }
            }
            elements.push(given + "}");
            match spoiled {
                Some(index) => spoiled_columns.push(format!("c{index}")),
                None => faithful += &(plain + "}\n"),
            }
        }
        let insert = format!("INSERT INTO {}.oracle FORMAT JSONEachRow", ClickHouse::DATABASE);
        let request = rig.sink.server.post().query(&[("query", &*insert), ("async_insert", "0")]);
        let answer = request.query(&settings).body(faithful).send().await.unwrap();
        assert_eq!(answer.text().await.unwrap(), "", "seed {seed}");
        push(&rig.redis, LIST, &elements).await;
        rig.flush.once().await.success();

        let letters = rig.letters().await;
        for (letter, column) in letters.iter().zip(&spoiled_columns) {
            let named = letter["field"].as_str().unwrap_or_default().split(['.', '[']).next();
            assert_eq!(
                named,
                Some(&**column),
                "seed {seed}: {} {}",
                letter["error"],
                letter["value"]
            );
        }
        assert_eq!(letters.len(), spoiled_columns.len(), "seed {seed}");
        rig.flush.command(&["dead-letters", "discard", "--all"]).run().await.success();
        let read = async |table: &str| {
            let exact = "date_time_output_format = 'iso'";
            rig.sql(&format!("SELECT * FROM $db.{table} ORDER BY n SETTINGS {exact}")).await
        };
        let (stored, expected) = (read("events").await, read("oracle").await);
        assert_eq!(stored.len(), expected.len());
        for (stored, expected) in stored.iter().zip(&expected) {
            for (index, (value, wanted)) in stored.split('\t').zip(expected.split('\t')).enumerate()
            {
                let type_ = index.checked_sub(1).and_then(|index| types.get(index));
                assert_eq!(
                    value,
                    wanted,
                    "seed {seed}: {}",
                    type_.map_or("n".into(), Type::to_string)
                );
            }
        }
    }
    let inserts = &rig.sink.inserts;
    let as_json = if sent == Sent::AsJson { seeds } else { 0 };
    assert_eq!((inserts.count() as u64, inserts.count_as_json() as u64), (seeds, as_json));
}

#[tokio::test]
async fn block_holds_what_the_engine_reads_from_json() {
    compare_with_the_engine(json!({}), Sent::AsBlock).await;
}

#[tokio::test]
async fn block_holds_the_same_under_the_documented_setting_and_another_zone() {
    let settings =
        json!({"date_time_input_format": "best_effort", "session_timezone": "Australia/Lord_Howe"});
    compare_with_the_engine(settings, Sent::AsBlock).await;
}

#[tokio::test]
async fn respelled_json_holds_the_same() {
    compare_with_the_engine(json!({"date_time_input_format": "best_effort"}), Sent::AsJson).await;
}

#[tokio::test]
async fn respelled_json_holds_the_same_where_the_server_reads_only_plain_times() {
    compare_with_the_engine(json!({"date_time_input_format": "basic"}), Sent::AsJson).await;
}
