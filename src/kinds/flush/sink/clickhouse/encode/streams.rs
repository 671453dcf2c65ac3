//! The bytes of a block as it grows, with a way to take the last row back.

use super::{scalar::write_string, types::Type};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamId(pub usize);

pub struct Streams {
    all: Vec<Stream>,
    /// Counts the rows that were begun, from 1.
    row: u64,
}

#[derive(Clone, Default)]
struct Stream {
    bytes: Vec<u8>,
    /// The last row that wrote here, and where its bytes start.
    row: u64,
    start: usize,
}

impl Streams {
    pub fn new(count: usize) -> Self {
        Self { all: vec![Stream::default(); count], row: 0 }
    }

    pub fn begin_row(&mut self) {
        self.row += 1;
    }

    pub fn undo_row(&mut self) {
        for stream in self.all.iter_mut().filter(|stream| stream.row == self.row) {
            stream.bytes.truncate(stream.start);
        }
    }

    /// Writes what belongs to earlier rows, and so stays if this one is undone.
    pub fn for_earlier_rows(&mut self, write: impl FnOnce(&mut Self)) {
        let row = std::mem::take(&mut self.row);
        write(self);
        self.row = row;
    }

    pub fn bytes(&self, id: StreamId) -> &[u8] {
        &self.all[id.0].bytes
    }

    pub fn take(&mut self, id: StreamId) -> Vec<u8> {
        std::mem::take(&mut self.all[id.0].bytes)
    }

    pub fn size(&self) -> usize {
        self.all.iter().map(|stream| stream.bytes.len()).sum()
    }

    /// The stream, to append to.
    pub fn at(&mut self, id: StreamId) -> &mut Vec<u8> {
        let stream = &mut self.all[id.0];
        if stream.row != self.row {
            stream.row = self.row;
            stream.start = stream.bytes.len();
        }
        &mut stream.bytes
    }

    /// Ends an array or a map that has so many `items`.
    pub fn end_array(&mut self, ends: StreamId, items: usize) {
        let ends = self.at(ends);
        let before = ends.last_chunk().map_or(0, |last| u64::from_le_bytes(*last));
        ends.extend((before + items as u64).to_le_bytes());
    }

    /// Appends the default of `type_`, `count` times.
    pub fn fill(&mut self, type_: &Type, count: usize) {
        match type_ {
            Type::Scalar { default, values, .. } => self.repeat(*values, default, count),
            Type::Nullable { nulls, inner } => {
                self.repeat(*nulls, &[1], count);
                self.fill(inner, count);
            }
            Type::Array { ends, .. } | Type::Map { ends, .. } => {
                (0..count).for_each(|_| self.end_array(*ends, 0));
            }
            Type::Tuple(parts) => parts.iter().for_each(|part| self.fill(&part.type_, count)),
            Type::Json { texts, .. } => {
                (0..count).for_each(|_| write_string("{}", self.at(*texts)))
            }
            Type::Variant(_) | Type::Dynamic | Type::Like(_) | Type::Unknown => {}
        }
    }

    pub fn repeat(&mut self, id: StreamId, bytes: &[u8], count: usize) {
        let stream = self.at(id);
        (0..count).for_each(|_| stream.extend_from_slice(bytes));
    }
}
