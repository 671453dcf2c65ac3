//! The Parquet format. Only the footer and the members' column are read.

use std::{
    io::{self, Read, Write},
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use bytes::Bytes;
use num_bigint::BigInt;
use parking_lot::Mutex;
use parquet::{
    basic::{ConvertedType as Converted, LogicalType, Type as Physical},
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::DataType,
    errors::ParquetError,
    file::reader::{ChunkReader, FileReader, Length, SerializedFileReader},
    schema::types::{ColumnDescriptor, SchemaDescriptor},
};

use super::{Flaw, Place, index_of};
use crate::kinds::cohort::source::{error::SourceError, members::Members};

/// How much of a column is asked for at once.
const READ_AHEAD: u64 = 1 << 20;
const PAGE_LIMIT: usize = 128 << 20;
const BATCH: usize = 1024;

/// A file that can be read at any place.
pub trait Ranges: Send + 'static {
    /// Its size.
    fn size(&self) -> u64;

    /// All of the bytes in `range`, which is within the file. It may block.
    fn read(&mut self, range: Range<u64>) -> Result<Bytes, SourceError>;
}

/// Reads the members in `column`.
pub fn parquet(
    file: Box<dyn Ranges>,
    column: &str,
    members: &mut Members,
) -> Result<(), SourceError> {
    let window = Window { file, start: 0, bytes: Bytes::new(), column_end: 0, failure: None };
    let file = File(Arc::new(window.into()));
    // The library asserts some things that a damaged file can break.
    let read = catch_unwind(AssertUnwindSafe(|| read_file(&file, column, members)));
    let failure = file.0.lock().failure.take();
    failure.map_or(read.unwrap_or_else(|_| Err(damaged("a page is damaged"))), Err)
}

fn read_file(file: &File, column: &str, members: &mut Members) -> Result<(), SourceError> {
    let reader = SerializedFileReader::new(file.clone()).map_err(damaged)?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let index = find_column(schema, column)?;
    let mut rows = Rows { spelling: Spelling::of(&schema.column(index))?, members, count: 0 };
    for number in 0..reader.num_row_groups() {
        let group = reader.get_row_group(number).map_err(damaged)?;
        let (start, length) = group.metadata().column(index).byte_range();
        file.0.lock().column_end = start + length;
        let before = rows.count;
        match (group.get_column_reader(index).map_err(damaged)?, rows.spelling) {
            (ColumnReader::Int32ColumnReader(it), Spelling::Unsigned) => {
                rows.read(it, |value, text| digits(*value as u32, text))
            }
            (ColumnReader::Int64ColumnReader(it), Spelling::Unsigned) => {
                rows.read(it, |value, text| digits(*value as u64, text))
            }
            (ColumnReader::Int32ColumnReader(it), _) => rows.read(it, |it, text| digits(it, text)),
            (ColumnReader::Int64ColumnReader(it), _) => rows.read(it, |it, text| digits(it, text)),
            (ColumnReader::ByteArrayColumnReader(it), spelling) => {
                rows.read(it, |value, text| spelling.spell(value.data(), text))
            }
            (ColumnReader::FixedLenByteArrayColumnReader(it), spelling) => {
                rows.read(it, |value, text| spelling.spell(value.data(), text))
            }
            _ => unreachable!("the other types have no spelling"),
        }?;
        if (rows.count - before) as i64 != group.metadata().num_rows() {
            return Err(damaged("a row group has another number of rows than the footer says"));
        }
    }
    Ok(())
}

fn find_column(schema: &SchemaDescriptor, column: &str) -> Result<usize, Flaw> {
    let fields = schema.root_schema().get_fields();
    let field = index_of(&Vec::from_iter(fields.iter().map(|it| it.name().to_owned())), column)?;
    let leaf = (0..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == field);
    leaf.filter(|leaf| fields[field].is_primitive() && schema.column(*leaf).max_rep_level() == 0)
        .ok_or_else(|| Flaw::ColumnType(column.into(), "lists, maps or structs".into()))
}

fn damaged(cause: impl ToString) -> SourceError {
    Flaw::NotParquet(cause.to_string().trim_start_matches("Parquet error: ").into()).into()
}

/// How a column's values become text.
#[derive(Clone, Copy)]
enum Spelling {
    AsTheyAre,
    Signed,
    Unsigned,
    Uuid,
}

impl Spelling {
    fn of(column: &ColumnDescriptor) -> Result<Self, Flaw> {
        use Converted::*;
        let (physical, logical) = (column.physical_type(), column.logical_type_ref());
        let is_integer = matches!(physical, Physical::INT32 | Physical::INT64);
        let is_bytes = matches!(physical, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
        match (column.converted_type(), logical) {
            (_, Some(LogicalType::Uuid)) => Ok(Self::Uuid),
            (UTF8 | ENUM, _) | (NONE, None) if is_bytes => Ok(Self::AsTheyAre),
            (UINT_8 | UINT_16 | UINT_32 | UINT_64, _) => Ok(Self::Unsigned),
            (INT_8 | INT_16 | INT_32 | INT_64, _) => Ok(Self::Signed),
            // Unknown is the type of a column that is NULL throughout.
            (NONE, None | Some(LogicalType::Unknown)) if is_integer => Ok(Self::Signed),
            // Snowflake and Oracle have no other integers.
            (DECIMAL, _) if column.type_scale() == 0 => Ok(Self::Signed),
            (DECIMAL, _) => {
                Err(Flaw::ColumnType(column.name().into(), "decimals whose scale is not 0".into()))
            }
            (converted, _) => {
                let name = match (converted, logical) {
                    (NONE, Some(logical)) => format!("{logical:?}"),
                    (NONE, None) => physical.to_string(),
                    _ => converted.to_string(),
                };
                let name =
                    name.split(|c: char| c.is_ascii_punctuation()).next().unwrap_or_default();
                Err(Flaw::ColumnType(column.name().into(), format!("values of the type {name}")))
            }
        }
    }

    fn spell(self, bytes: &[u8], text: &mut Vec<u8>) {
        match (self, uuid::Uuid::from_slice(bytes)) {
            (Self::Uuid, Ok(uuid)) => digits(uuid, text),
            (Self::Signed, _) => digits(BigInt::from_signed_bytes_be(bytes), text),
            _ => text.extend_from_slice(bytes),
        }
    }
}

fn digits(value: impl std::fmt::Display, text: &mut Vec<u8>) {
    write!(text, "{value}").expect("memory takes any write");
}

struct Rows<'a, 'b> {
    spelling: Spelling,
    members: &'a mut Members<'b>,
    count: u64,
}

impl Rows<'_, '_> {
    fn read<T: DataType>(
        &mut self,
        mut column: ColumnReaderImpl<T>,
        spell: impl Fn(&T::T, &mut Vec<u8>),
    ) -> Result<(), SourceError> {
        let (mut levels, mut values, mut text) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            levels.clear();
            values.clear();
            let (rows, ..) = column
                .read_records(BATCH, Some(&mut levels), None, &mut values)
                .map_err(damaged)?;
            if rows == 0 {
                return Ok(());
            }
            // NULL is a level of 0 with no value. A column that cannot be NULL has no levels.
            let filled = (0..rows).filter(|row| levels.get(*row) != Some(&0));
            for (row, value) in filled.zip(&values) {
                text.clear();
                spell(value, &mut text);
                self.members
                    .add(&text, Place { unit: "row", number: self.count + row as u64 + 1 })?;
            }
            self.count += rows as u64;
        }
    }
}

/// The bytes that were read last. The library asks for each page's header a few bytes at a time.
struct Window {
    file: Box<dyn Ranges>,
    start: u64,
    bytes: Bytes,
    /// Reading ahead stops here.
    column_end: u64,
    /// The library's errors keep only text, so the typed one waits here.
    failure: Option<SourceError>,
}

impl Window {
    fn get(&mut self, start: u64, length: usize) -> Result<Bytes, SourceError> {
        let (end, size) = (start.saturating_add(length as u64), self.file.size());
        if end > size {
            return Err(damaged("it ends too early"));
        } else if length > PAGE_LIMIT {
            return Err(Flaw::LargePage.into());
        } else if length == 0 {
            return Ok(Bytes::new());
        }
        let held = self.start..self.start + self.bytes.len() as u64;
        if !held.contains(&start) || end > held.end {
            let kept = match held.contains(&start) {
                true => self.bytes.slice((start - held.start) as usize..),
                false => Bytes::new(),
            };
            let until = (end + READ_AHEAD).min(self.column_end).clamp(end, size);
            let more = self.file.read(start + kept.len() as u64..until)?;
            self.bytes = if kept.is_empty() { more } else { [kept, more].concat().into() };
            self.start = start;
        }
        Ok(self.bytes.slice((start - self.start) as usize..(end - self.start) as usize))
    }
}

#[derive(Clone)]
struct File(Arc<Mutex<Window>>);

impl Length for File {
    fn len(&self) -> u64 {
        self.0.lock().file.size()
    }
}

impl ChunkReader for File {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(Cursor { file: self.clone(), place: start })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let mut window = self.0.lock();
        window.get(start, length).map_err(|error| {
            window.failure = Some(error);
            ParquetError::General("the file could not be read".into())
        })
    }
}

struct Cursor {
    file: File,
    place: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.file.len().saturating_sub(self.place) as usize);
        let bytes = self.file.get_bytes(self.place, length).map_err(io::Error::other)?;
        buffer[..length].copy_from_slice(&bytes);
        self.place += length as u64;
        Ok(length)
    }
}
