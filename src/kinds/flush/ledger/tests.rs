use super::*;

#[test]
fn format_1_is_read() {
    let stored = r#"{"stream":"s","segment":"g","start":5,"since":1,"committed":9,"proven":"p","vouched":0,"doubted":0,
        "spans":[{"rows":{"start":5,"end":8},"state":{"Sent":{"schema":"p","marks":{"`d`.`t`":{"table":"u","blocks":3,"time":7}}}}},
        {"rows":{"start":8,"end":9},"state":"Done"},{"rows":{"start":9,"end":10},"state":"Deferred"},{"rows":{"start":10,"end":20},"state":"Waiting"}]}"#;
    let ledger: Ledger = serde_json::from_str(stored).unwrap();
    let (rows, _) = ledger.first_sent().unwrap();
    assert_eq!((ledger.token(&rows).as_str(), ledger.backlog()), ("g-5-8", 14));
}
