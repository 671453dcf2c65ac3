use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

#[derive(Default)]
struct Drained {
    stored: Vec<u64>,
    dead: Vec<u64>,
    inserts: usize,
    most_spans: usize,
}

/// Drains a segment into a sink that rejects each batch with a row that is `bad`.
fn drain(bad: &[bool], max_rows: u64, patience: u64, names_the_row: bool) -> (Ledger, Drained) {
    let (mut ledger, mut seen) = (Ledger::default(), Drained::default());
    ledger.open_segment(0);
    ledger.grow_to(bad.len() as u64);
    loop {
        ledger.trim(u64::MAX);
        seen.most_spans = seen.most_spans.max(ledger.spans.len());
        let Some(rows) = ledger.next(patience) else {
            if ledger.length() > 0 && ledger.give_benefit_of_doubt("schema") {
                continue;
            }
            return (ledger, seen);
        };
        let rows = rows.start..rows.end.min(rows.start + max_rows);
        ledger.begin(rows.clone(), Attempt::default());
        seen.inserts += 1;
        if let Some(index) = rows.clone().position(|row| bad[row as usize]) {
            if ledger.reject(rows.clone(), names_the_row.then_some(index as u64), "schema") {
                seen.dead.push(rows.start);
            }
        } else {
            seen.stored.extend(rows.clone());
            ledger.commit(rows.clone(), size(&rows), "schema");
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_row_is_stored_or_dead_once_if_a_good_row_comes_last(
        runs in prop::collection::vec((any::<bool>(), 1..12usize), 0..20),
        max_rows in 1..50u64,
        patience in prop::sample::select(vec![4, 1000]),
        names_the_row: bool,
    ) {
        let runs = runs.into_iter().flat_map(|(bad, length)| vec![bad; length]);
        let bad: Vec<_> = runs.chain([false]).collect();
        let (ledger, mut seen) = drain(&bad, max_rows, patience, names_the_row);

        prop_assert!(patience == 4 || seen.stored.is_sorted());
        seen.stored.sort();
        seen.dead.sort();
        let (dead, stored): (Vec<_>, Vec<_>) = (0..bad.len() as u64).partition(|row| bad[*row as usize]);
        prop_assert_eq!((seen.stored, seen.dead, ledger.length()), (stored, dead, 0));
    }
}

#[test]
fn sink_that_rejects_every_row_is_found_out_in_few_inserts_with_no_dead_letter() {
    for names_the_row in [true, false] {
        let (ledger, seen) = drain(&vec![true; 1_000_000], 50_000, 4, names_the_row);
        assert_eq!((ledger.deferred(), seen.dead.len()), (1_000_000, 0));
        assert!(seen.inserts < 60, "{}", seen.inserts);
    }
}

#[test]
fn up_to_three_bad_rows_at_the_very_end_are_dead_and_more_wait() {
    for (count, dead) in [(3, 3), (4, 0)] {
        let bad: Vec<_> = (0..10 + count).map(|row| row >= 10).collect();
        assert_eq!(drain(&bad, 100, 4, true).1.dead.len(), dead);
    }
}

#[test]
fn ledger_stays_small_among_many_bad_rows() {
    let bad: Vec<_> = (0..50_000).map(|row| row % 10 == 0).collect();
    let (_, seen) = drain(&bad, 50_000, 4, true);
    assert_eq!(seen.dead.len(), 5000);
    assert!(seen.most_spans < 40, "{}", seen.most_spans);
}

#[test]
fn format_1_is_read() {
    let stored = r#"{"stream":"s","segment":"g","start":5,"since":1,"committed":9,"proven":"p","vouched":0,"doubted":0,
        "spans":[{"rows":{"start":5,"end":8},"state":{"Sent":{"schema":"p","marks":{"`d`.`t`":{"table":"u","blocks":3,"time":7}}}}},
        {"rows":{"start":8,"end":9},"state":"Done"},{"rows":{"start":9,"end":10},"state":"Deferred"},{"rows":{"start":10,"end":20},"state":"Waiting"}]}"#;
    let ledger: Ledger = serde_json::from_str(stored).unwrap();
    let (rows, _) = ledger.first_sent().unwrap();
    assert_eq!((ledger.token(&rows).as_str(), ledger.backlog()), ("g-5-8", 14));
}
