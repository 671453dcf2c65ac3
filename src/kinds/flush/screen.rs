//! The one pass over a batch. Each row goes into the sink's encoder, or is set aside with its fault.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{
    buffer::{ROW_LIMIT, Room, Row},
    fault::{Fault, MALFORMED, TABLE_CHANGED},
    json::{self, Field},
    sink::{Body, Encoder},
};

/// Which rows a batch holds.
pub enum Selection {
    /// A new batch: rows up to so many bytes, less the bad ones, and no more of those than have room.
    New { max_bytes: u64, room: Room },
    /// A batch that may be in the sink already: the same rows as then, which is all but these.
    Recorded { left_out: Vec<u32> },
    /// The same, from a release that sent every JSON object as it was.
    Unchecked,
}

impl Selection {
    /// How many bytes of rows fill the batch.
    pub fn max_bytes(&self) -> u64 {
        if let Self::New { max_bytes, .. } = self { *max_bytes } else { u64::MAX }
    }
}

/// A row that is not in the sink, through its own fault.
#[derive(Serialize, Deserialize)]
pub struct BadRow {
    /// Its place in the batch.
    pub index: u32,
    /// Its bytes.
    pub size: u64,
    /// What is wrong with it.
    pub fault: Fault,
}

/// What the pass found.
#[derive(Default)]
pub struct Screened {
    /// How many rows the batch has, bad ones included.
    pub rows: u32,
    /// Their bytes.
    pub bytes: u64,
    /// The rows that are not sent, in order.
    pub bad: Vec<BadRow>,
    /// Those before this index are in the dead letters already.
    pub lettered: u32,
    /// The first row that was sent before, and that the table would not take now.
    pub objection: Option<BadRow>,
    /// For each value of the counted field, as JSON, the indexes of the good rows that have it.
    counted: HashMap<String, Vec<u32>>,
}

/// A pass that is under way.
pub struct Screen {
    encoder: Encoder,
    selection: Selection,
    count_by: Option<String>,
    found: Screened,
    pages: Vec<Vec<Row>>,
}

impl Screened {
    /// How many rows are not bad.
    pub fn good(&self) -> u32 {
        self.rows - self.bad.len() as u32
    }

    /// The index in the batch of the row that is `number` among those sent, from 0.
    pub fn index_of(&self, number: u32) -> u32 {
        self.bad.iter().fold(number, |index, bad| index + u32::from(bad.index <= index))
    }

    /// The index of the last row that is not bad.
    pub fn last_good(&self) -> Option<u32> {
        self.good().checked_sub(1).map(|number| self.index_of(number))
    }

    /// Adds rows that the sink itself refused.
    pub fn add_bad(&mut self, refused: Vec<BadRow>) {
        self.bad.extend(refused);
        self.bad.sort_by_key(|bad| bad.index);
    }

    /// For each value of the counted field, how many good rows have it.
    pub fn counts(&self) -> impl Iterator<Item = (&str, usize)> {
        let is_good = |index: &&u32| self.bad.binary_search_by_key(*index, |it| it.index).is_err();
        let counts = self.counted.iter();
        let counts =
            counts.map(move |(value, rows)| (&**value, rows.iter().filter(is_good).count()));
        counts.filter(|(_, count)| *count > 0)
    }
}

impl Screen {
    /// Starts a batch. With `count_by`, its rows are counted by that field.
    pub fn new(encoder: Encoder, selection: Selection, count_by: Option<String>) -> Self {
        let found = Screened::default();
        Self { encoder, selection, count_by, found, pages: Vec::new() }
    }

    /// Takes the next rows. Returns false if the batch became full before the last.
    pub fn take(&mut self, page: Vec<Row>) -> bool {
        let mut fields = Vec::new();
        let took_all = page.iter().all(|row| self.take_row(row, &mut fields));
        self.pages.push(page);
        took_all
    }

    /// What to send, and what was found.
    pub fn finish(self) -> (Body, Screened) {
        let Self { encoder, found, pages, selection, .. } = self;
        let mut bad = found.bad.iter().map(|bad| bad.index).peekable();
        let rows = pages.iter().flatten().zip(0..found.rows);
        let sent = rows.filter(|(_, index)| bad.next_if_eq(index).is_none());
        let sent = sent.filter_map(|(row, _)| row.bytes());
        (encoder.finish(sent, matches!(selection, Selection::Unchecked)), found)
    }

    /// Returns false if the row is left for the next batch.
    fn take_row<'a>(&mut self, row: &'a Row, fields: &mut Vec<Field<'a>>) -> bool {
        let (index, size) = (self.found.rows, row.size());
        let bytes = (self.found.bytes + size).max(self.encoder.size());
        if index > 0 && bytes > self.selection.max_bytes() {
            return false;
        }
        let too_large =
            || Fault::new(MALFORMED).with_detail(&format!("it is over {} MiB", ROW_LIMIT >> 20));
        let text = row.bytes().ok_or_else(too_large).and_then(|it| json::read_row(it, fields));
        let was_left_out = match &self.selection {
            Selection::New { .. } => false,
            Selection::Recorded { left_out } => left_out.binary_search(&index).is_ok(),
            Selection::Unchecked => text.is_err(),
        };
        if was_left_out {
            let fault = text.and_then(|_| self.encoder.check(fields)).err();
            let fault = fault.unwrap_or_else(|| Fault::new(TABLE_CHANGED));
            self.found.bad.push(BadRow { index, size, fault });
        } else {
            match (
                text.and_then(|text| self.encoder.push(index, text, fields)),
                &mut self.selection,
            ) {
                (Ok(()), _) => self.count(index, fields),
                (Err(fault), Selection::New { room, .. }) => {
                    let bad = BadRow { index, size, fault };
                    if !room.admit(&bad, self.found.bytes) {
                        return false;
                    }
                    self.found.bad.push(bad);
                }
                (Err(fault), _) => {
                    self.found.objection.get_or_insert(BadRow { index, size, fault });
                    self.count(index, fields);
                }
            }
        }
        self.found.rows += 1;
        self.found.bytes += size;
        true
    }

    fn count(&mut self, index: u32, fields: &[Field]) {
        let field = self.count_by.as_ref().and_then(|name| fields.iter().rfind(|it| it.0 == *name));
        let value = field.map_or("null", |field| field.1);
        match self.found.counted.get_mut(value) {
            Some(rows) => rows.push(index),
            None => drop(self.found.counted.insert(value.into(), vec![index])),
        }
    }
}
