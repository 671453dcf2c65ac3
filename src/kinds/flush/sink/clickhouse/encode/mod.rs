//! Reads each row against the table's columns, and builds one block in ClickHouse's Native format.
//!
//! A batch that such a block cannot express is sent as JSON, after the same checks. Values that the
//! server would read otherwise than Weir are then respelled.

mod columns;
mod number;
mod scalar;
mod streams;
mod time;
mod types;
mod untyped;
mod value;

use std::sync::Arc;

use bytes::Bytes;
use columns::Column;
pub use columns::Columns;
use scalar::{write_count, write_string};
use streams::Streams;
use types::Type;
use untyped::FloatArrays;
use value::{GIVEN_TWICE, Reader};

use crate::kinds::flush::{
    fault::Fault,
    json::{self, Field, Respellings},
};

/// The fast end of the levels that still find repeats.
const ZSTD_LEVEL: i32 = -3;
/// The block's size is worked out after every so many rows.
const ROWS_BETWEEN_SIZES: usize = 64;

/// The body of one insert.
pub struct Body {
    /// Its format, as a statement names it.
    pub format: &'static str,
    /// Its bytes, in parts.
    pub parts: Vec<Bytes>,
    /// Whether they are compressed with zstd.
    pub is_compressed: bool,
    /// How many they are before that.
    pub plain_size: usize,
    /// Whether it has rows that Weir would set aside.
    pub is_unchecked: bool,
}

pub struct Encoder {
    columns: Arc<Columns>,
    streams: Streams,
    float_arrays: FloatArrays,
    rows: usize,
    size: usize,
    needs_server: bool,
    /// For each place in a row, the column that was last found there. Rows are mostly alike.
    last_found: Vec<usize>,
}

impl Encoder {
    pub fn new(columns: Arc<Columns>) -> Self {
        Self {
            streams: Streams::new(columns.streams),
            float_arrays: FloatArrays::default(),
            needs_server: columns.dialect.needs_server,
            last_found: (0..columns.all.len()).collect(),
            columns,
            rows: 0,
            size: 0,
        }
    }

    pub fn push(&mut self, row: &str, fields: &[Field]) -> Result<(), Fault> {
        let read =
            self.read_row(fields, json::has_escapes(row), None).map(|reader| reader.needs_server);
        self.needs_server |= read.inspect_err(|_| self.streams.undo_row())?;
        self.rows += 1;
        if self.rows.is_multiple_of(ROWS_BETWEEN_SIZES) {
            self.pad_columns();
            self.size = self.streams.size();
        }
        Ok(())
    }

    pub fn check(&mut self, fields: &[Field]) -> Result<(), Fault> {
        self.respell(fields).map(drop)
    }

    pub fn size(&self) -> u64 {
        self.size as u64
    }

    /// `rows` are those that were pushed, or if `is_unchecked` all that were offered.
    pub fn finish<'a>(mut self, rows: impl Iterator<Item = &'a [u8]>, is_unchecked: bool) -> Body {
        self.pad_columns();
        // If the server refuses text in a block as a `JSON` value, it does not say whose it is.
        let may_need_a_name = self.rows == 1 && self.columns.has_json;
        if !(is_unchecked || self.needs_server || may_need_a_name)
            && let Some(parts) = self.block()
        {
            let plain_size = parts.iter().map(Bytes::len).sum();
            return Body {
                format: "Native",
                parts,
                is_compressed: false,
                plain_size,
                is_unchecked,
            };
        }
        let (mut lines, mut fields) = (String::new(), Vec::new());
        let mut again = Self::new(self.columns);
        for row in rows {
            let row = json::read_row(row, &mut fields).expect("it has been read before");
            let respellings = (!is_unchecked).then(|| again.respell(&fields).ok()).flatten();
            respellings.unwrap_or_default().apply(row, &mut lines);
            lines.push('\n');
        }
        let compressed = zstd::bulk::compress(lines.as_bytes(), ZSTD_LEVEL);
        let parts = vec![compressed.expect("compressing into memory cannot fail").into()];
        let plain_size = lines.len();
        Body { format: "JSONEachRow", parts, is_compressed: true, plain_size, is_unchecked }
    }

    /// Checks a row, and keeps nothing of it.
    fn respell(&mut self, fields: &[Field]) -> Result<Respellings, Fault> {
        let read =
            self.read_row(fields, true, Some(Respellings::default())).map(|it| it.respellings);
        self.streams.undo_row();
        read.map(Option::unwrap_or_default)
    }

    fn read_row(
        &mut self,
        fields: &[Field],
        has_escapes: bool,
        respellings: Option<Respellings>,
    ) -> Result<Reader<'_>, Fault> {
        let Self { columns, streams, float_arrays, rows, last_found, .. } = self;
        streams.begin_row();
        let dialect = &columns.dialect;
        let mut reader = Reader {
            dialect,
            streams,
            float_arrays,
            has_escapes,
            respellings,
            needs_server: false,
        };
        for (place, (name, value)) in fields.iter().enumerate() {
            let read = match last_found.get_mut(place) {
                Some(index) if is_same(&columns.all[*index].name, name) => {
                    set(&mut reader, &columns.all[*index], *rows, value)
                }
                guess => set_by_name(&mut reader, columns, *rows, name, value).map(|found| {
                    guess.into_iter().zip(found).for_each(|(guess, found)| *guess = found);
                }),
            };
            read.map_err(|fault| fault.in_field(name))?;
        }
        for (index, fault) in &columns.required {
            let defaulted = columns.all.get(*index).map(|it| reader.streams.bytes(it.defaulted));
            if defaulted.and_then(|it| it.get(*rows)) != Some(&0) {
                return Err(fault.clone());
            }
        }
        Ok(reader)
    }

    /// Brings each column that a row has named to the block's length.
    fn pad_columns(&mut self) {
        for column in &self.columns.all {
            if !self.streams.bytes(column.defaulted).is_empty() {
                pad(&mut self.streams, column, self.rows);
            }
        }
    }

    /// None if a block cannot express the batch.
    fn block(&mut self) -> Option<Vec<Bytes>> {
        let (mut parts, mut count) = (vec![Bytes::new()], 0);
        for Column { name, type_, has_default, defaulted, .. } in &self.columns.all {
            let marks = self.streams.bytes(*defaulted);
            // The server fills in a column that the block leaves out.
            if !marks.contains(&0) {
                continue;
            }
            // It also takes a NULL for the default, but only where the column holds none.
            let is_marked = *has_default && marks.contains(&1);
            let mut streams = Vec::from_iter(is_marked.then_some(*defaulted));
            let mut type_name = type_.in_block(&mut streams)?;
            if is_marked {
                matches!(type_, Type::Scalar { .. } | Type::Json { .. }).then_some(())?;
                type_name = format!("Nullable({type_name})");
            }
            let mut heading = Vec::new();
            write_string(name, &mut heading);
            write_string(&type_name, &mut heading);
            parts.push(heading.into());
            parts.extend(streams.into_iter().map(|id| Bytes::from(self.streams.take(id))));
            count += 1;
        }
        let mut heading = Vec::new();
        write_count(count, &mut heading);
        write_count(self.rows, &mut heading);
        parts[0] = heading.into();
        (count > 0).then_some(parts)
    }
}

/// Names are so short that a loop costs less than a call.
#[inline]
fn is_same(column: &str, field: &str) -> bool {
    column.len() == field.len()
        && column.bytes().zip(field.bytes()).all(|(one, other)| one == other)
}

/// Returns the index of the column, if the field is one.
fn set_by_name(
    reader: &mut Reader,
    columns: &Columns,
    row: usize,
    name: &str,
    json: &str,
) -> Result<Option<usize>, Fault> {
    let found = columns.find(name).map_err(|cause| Fault::of_value(cause, json))?;
    if let Some(index) = found {
        set(reader, &columns.all[index], row, json)?;
    } else if let Some(entries) = columns.is_nested(name).then(|| json::entries(json)).flatten() {
        for (key, value) in entries {
            let key = json::text(key)?;
            let read = set_by_name(reader, columns, row, &format!("{name}.{key}"), value);
            read.map_err(|fault| fault.in_field(&key))?;
        }
    } else {
        reader.meet_unknown(json)?;
    }
    Ok(found)
}

/// Gives `column` its value for the `row` with this index in the block.
#[inline]
fn set(reader: &mut Reader, column: &Column, row: usize, json: &str) -> Result<(), Fault> {
    match reader.streams.bytes(column.defaulted).len() {
        filled if filled == row => {}
        filled if filled < row => pad(reader.streams, column, row),
        _ if reader.dialect.skips_duplicates => return Ok(()),
        _ => return Err(Fault::of_value(GIVEN_TWICE, json)),
    }
    let takes_default = reader.is_null(json) && !column.type_.holds_null();
    reader.streams.at(column.defaulted).push(takes_default.into());
    reader.read(&column.type_, json)?;
    column.shard_types.iter().try_for_each(|type_| reader.check_range(type_, json))
}

/// Gives `column` its default in each of the first `rows` that has not named it.
fn pad(streams: &mut Streams, column: &Column, rows: usize) {
    let missing = rows - streams.bytes(column.defaulted).len();
    streams.for_earlier_rows(|streams| {
        streams.repeat(column.defaulted, &[1], missing);
        streams.fill(&column.type_, missing);
    });
}
