//! The rows of a query, as Postgres and ClickHouse send them.

use std::{borrow::Cow, io::Read, ops::RangeInclusive};

use serde::Deserialize;

use super::{Place, lines::Lines};
use crate::{kinds::cohort::source::error::SourceError, store::clickhouse};

/// What follows ClickHouse's rows is a few figures, or an exception.
const TRAILER_LIMIT: usize = 64 << 10;
/// The bytes that `COPY` writes as a backslash and a letter.
const ESCAPES: [(u8, u8); 7] = [
    (b'\\', b'\\'),
    (0x08, b'b'),
    (b'\t', b't'),
    (b'\n', b'n'),
    (0x0b, b'v'),
    (0x0c, b'f'),
    (b'\r', b'r'),
];

/// A value as text, or NULL.
pub type Cell<'a> = Option<Cow<'a, [u8]>>;

/// How rows are written.
#[derive(Clone, Copy, Debug)]
pub enum Dialect {
    /// The text format of Postgres's `COPY`.
    Copy,
    /// ClickHouse's `JSONCompact`, with every value a string.
    JsonCompact,
}

impl Dialect {
    /// Gives `take` the first two cells of each row. The query must return so many `columns`.
    pub fn read(
        self,
        body: impl Read,
        columns: RangeInclusive<usize>,
        take: impl FnMut(Place, Cell, Cell) -> Result<(), SourceError>,
    ) -> Result<(), SourceError> {
        match self {
            // Postgres has counted the columns before it ran the query.
            Self::Copy => copy(Lines::of_rows(body), take),
            Self::JsonCompact => json_compact(Lines::of_rows(body), columns, take),
        }
    }
}

/// Appends a row of one `value`, as `COPY` writes it.
pub fn write_copy_row(rows: &mut Vec<u8>, value: &[u8]) {
    let mut rest = value;
    while let Some(at) = rest.iter().position(|byte| matches!(byte, b'\\' | 0x08..=b'\r')) {
        let letter = ESCAPES.iter().find(|(byte, _)| *byte == rest[at]).map(|(_, letter)| *letter);
        rows.extend_from_slice(&rest[..at]);
        rows.extend([b'\\'].into_iter().chain(letter));
        rest = &rest[at + 1..];
    }
    rows.extend_from_slice(rest);
    rows.push(b'\n');
}

fn copy(
    mut rows: Lines<impl Read>,
    mut take: impl FnMut(Place, Cell, Cell) -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    while let Some((place, row)) = rows.next()? {
        if memchr::memchr2(b'\\', b'\t', row).is_none() {
            take(place, Some(row.into()), None)?;
        } else {
            let mut cells = row.split(|byte| *byte == b'\t').map(unescape);
            take(place, cells.next().flatten(), cells.next().flatten())?;
        }
    }
    Ok(())
}

fn unescape(cell: &[u8]) -> Cell<'_> {
    if cell == br"\N" {
        return None;
    }
    let (mut bytes, mut value) = (cell.iter().copied(), Vec::new());
    while let Some(byte) = bytes.next() {
        let letter = (byte == b'\\').then(|| bytes.next()).flatten();
        let escape = ESCAPES.iter().find(|(_, known)| Some(*known) == letter);
        value.push(escape.map(|(byte, _)| *byte).or(letter).unwrap_or(byte));
    }
    Some(value.into())
}

/// serde borrows a `Cow` only where it is a field.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Text<'a> {
    fn into_bytes(self) -> Cow<'a, [u8]> {
        match self.0 {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        }
    }
}

#[derive(Deserialize)]
struct JsonRow<'a>(#[serde(borrow)] Option<Text<'a>>, #[serde(borrow, default)] Option<Text<'a>>);

#[derive(Deserialize)]
struct Trailer {
    rows: u64,
    exception: Option<String>,
}

/// The document has each row on a line of its own. It is whole only if it ends with their number.
fn json_compact(
    mut lines: Lines<impl Read>,
    columns: RangeInclusive<usize>,
    mut take: impl FnMut(Place, Cell, Cell) -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    // The document but for its rows.
    let (mut rest, mut rows, mut is_in_data) = (Vec::new(), 0, false);
    let ended = loop {
        let line = match lines.next() {
            Ok(Some((_, line))) if rest.len() < TRAILER_LIMIT => line.trim_ascii(),
            ended => break ended.map(drop),
        };
        let row = is_in_data.then(|| line.strip_suffix(b",").unwrap_or(line));
        if let Some(JsonRow(first, second)) = row.and_then(|row| serde_json::from_slice(row).ok()) {
            rows += 1;
            let place = Place { unit: "row", number: rows };
            take(place, first.map(Text::into_bytes), second.map(Text::into_bytes))?;
            continue;
        }
        if line == br#""data":"# {
            let names =
                rest.split(|byte| *byte == b'\n').filter(|it| it.starts_with(br#""name":"#));
            match names.count() {
                count if columns.contains(&count) => is_in_data = true,
                count => return Err(SourceError::Columns(count, columns)),
            }
        }
        rest.extend(line.iter().chain(b"\n"));
    };
    let trailer = serde_json::from_slice::<Trailer>(&rest).ok();
    let exception = match &trailer {
        Some(Trailer { exception, .. }) => exception.as_deref().map(Cow::from),
        None => Some(String::from_utf8_lossy(&rest)),
    };
    if let Some(error) = exception.as_deref().and_then(clickhouse::Error::quoted_in) {
        return Err(error.into());
    }
    ended?;
    match trailer {
        Some(Trailer { rows: announced, exception: None }) if announced == rows => Ok(()),
        _ if is_in_data => Err(SourceError::Unterminated),
        _ => Err(clickhouse::Error::Foreign(200).into()),
    }
}
