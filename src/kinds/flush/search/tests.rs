use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::{
    api::Reason,
    kinds::flush::{fault::MALFORMED, screen::BadRow, sink::Attempt},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Row {
    Good,
    Malformed,
    /// Weir finds its fault.
    Misfit,
    /// The sink rejects each batch that has it.
    Refused,
    /// The same, with an error that an outage gives too.
    Failing,
}

/// A flusher's decisions, with no stores.
struct Model {
    rows: Vec<Row>,
    max_rows: u64,
    keeps_order: bool,
    names_the_row: bool,
    ledger: Ledger,
    search: Search,
    stored: Vec<u64>,
    dead: Vec<u64>,
    inserts: usize,
    largest_ledger: usize,
}

impl Model {
    fn new(runs: &[(Row, usize)]) -> Self {
        let rows: Vec<_> = runs.iter().flat_map(|(row, count)| vec![*row; *count]).collect();
        let (mut ledger, mut search) = (Ledger::default(), Search::default());
        ledger.open_segment(0);
        ledger.grow_to(rows.len() as u64);
        search.meet(&ledger, "schema");
        Self {
            rows,
            max_rows: 50_000,
            keeps_order: false,
            names_the_row: true,
            ledger,
            search,
            stored: Vec::new(),
            dead: Vec::new(),
            inserts: 0,
            largest_ledger: 0,
        }
    }

    /// Flushes until the segment is empty, or the flusher would pause.
    fn drain(&mut self) {
        self.search.resume();
        while self.ledger.length() > 0 {
            if let Some(rows) = self.search.next(&self.ledger, self.keeps_order) {
                self.try_batch(rows.start..rows.end.min(rows.start + self.max_rows));
            } else if let Step::GiveUp(_) = self.search.step(&mut self.ledger) {
                return;
            }
            self.ledger.trim(u64::MAX);
            let size = serde_json::to_string(&self.ledger).unwrap().len();
            self.largest_ledger = self.largest_ledger.max(size);
        }
    }

    fn try_batch(&mut self, positions: Range<u64>) {
        let rows = &self.rows[positions.start as usize..positions.end as usize];
        self.ledger.begin(positions.clone(), Attempt::default());
        let is_sent = |row: &Row| !matches!(row, Row::Malformed | Row::Misfit);
        self.inserts += usize::from(rows.iter().any(is_sent));
        if let Some(index) = rows.iter().position(|row| matches!(row, Row::Refused | Row::Failing))
        {
            if rows.len() > 1 {
                return self.ledger.split(positions, self.names_the_row.then_some(index as u64));
            }
            self.search.refused();
        }
        let mut batch = Screened::default();
        batch.rows = rows.len() as u32;
        for (index, row) in (0..).zip(rows) {
            let fault = match row {
                Row::Good => {
                    self.stored.push(positions.start + u64::from(index));
                    continue;
                }
                Row::Malformed => Fault::new(MALFORMED),
                Row::Misfit | Row::Refused => Fault::new("bad"),
                Row::Failing => Fault { reason: Reason::SinkFailed, ..Fault::new("odd") },
            };
            batch.bad.push(BadRow { index, size: 0, fault });
        }
        let ending = self.search.end(&self.ledger, positions.start, &batch, "schema");
        let dead = batch.bad.iter().filter(|bad| bad.index < ending.done);
        self.dead.extend(dead.map(|bad| positions.start + u64::from(bad.index)));
        ending.record(&mut self.ledger, positions.start, &batch, Some("schema"));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_good_row_is_stored_once_and_each_bad_one_before_the_last_of_those_is_dead_once(
        runs in prop::collection::vec(
            (prop::sample::select(vec![Row::Good, Row::Good, Row::Malformed, Row::Misfit, Row::Refused, Row::Failing]), 1..12usize),
            0..20,
        ),
        max_rows in 1..50u64,
        keeps_order: bool,
        names_the_row: bool,
    ) {
        let mut model = Model { max_rows, keeps_order, names_the_row, ..Model::new(&runs) };
        model.drain();

        prop_assert!(!keeps_order || model.stored.is_sorted());
        model.stored.sort();
        model.dead.sort();
        let (good, bad): (Vec<_>, Vec<_>) =
            (0..model.rows.len() as u64).partition(|row| model.rows[*row as usize] == Row::Good);
        prop_assert_eq!(&model.stored, &good);
        prop_assert!(model.dead.windows(2).all(|pair| pair[0] < pair[1]));
        prop_assert_eq!(model.ledger.backlog() as usize, bad.len() - model.dead.len());
        if !model.rows.contains(&Row::Failing) {
            let is_overtaken = |row: &&u64| Some(*row) < good.last();
            prop_assert!(bad.iter().filter(is_overtaken).all(|row| model.dead.contains(row)));
        }
    }
}

#[test]
fn sink_that_rejects_every_row_is_reported_after_a_bounded_search_with_no_dead_letter() {
    for (row, most_inserts) in [(Row::Misfit, 0), (Row::Refused, 1100), (Row::Failing, 1100)] {
        let mut model = Model::new(&[(row, 200_000)]);
        model.drain();
        assert_eq!((model.ledger.deferred(), model.dead.len()), (200_000, 0));
        assert!(model.inserts <= most_inserts, "{}", model.inserts);
    }
}

#[test]
fn lone_good_row_among_thousands_of_refused_ones_is_found_over_several_pauses() {
    let mut model = Model::new(&[(Row::Refused, 1700), (Row::Good, 1), (Row::Refused, 1000)]);
    (0..4).for_each(|_| model.drain());
    assert_eq!((model.stored, model.dead.len()), (vec![1700], 1700));
}

#[test]
fn up_to_three_bad_rows_at_the_very_end_are_dead_unless_an_outage_could_explain_them() {
    for (row, count, dead) in
        [(Row::Misfit, 3, 3), (Row::Refused, 3, 3), (Row::Refused, 4, 0), (Row::Failing, 1, 0)]
    {
        let mut model = Model::new(&[(Row::Good, 10), (row, count)]);
        model.drain();
        assert_eq!(model.dead.len(), dead, "{count} {row:?}");
    }
}

#[test]
fn error_that_an_outage_could_explain_counts_once_a_later_row_has_landed() {
    let mut model =
        Model::new(&[(Row::Failing, 7), (Row::Good, 10), (Row::Failing, 1), (Row::Good, 1)]);
    model.drain();
    assert_eq!((model.dead.len(), model.ledger.length()), (8, 0));
}

#[test]
fn ledger_stays_small_among_many_bad_rows() {
    let mut model = Model::new(&[[(Row::Refused, 1), (Row::Good, 9)]; 2000].concat());
    model.drain();
    assert_eq!(model.dead.len(), 2000);
    assert!(model.largest_ledger < 2500, "{}", model.largest_ledger);
}
