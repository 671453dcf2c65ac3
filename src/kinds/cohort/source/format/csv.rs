//! The CSV format: one column of a table, under a header that may have titles above it.

use std::io::Read;

use super::{
    Flaw, Place,
    csv_header::{HeadLine, Header},
    csv_row::Row,
    lines::{LINE_LIMIT, Lines},
    resembles,
};
use crate::kinds::cohort::source::{error::SourceError, members::Members};

/// How many lines are searched for the header.
const HEAD_LINES: usize = 100;

/// Reads the members in `column`.
pub fn read(
    lines: &mut Lines<impl Read>,
    column: &str,
    members: &mut Members,
) -> Result<(), SourceError> {
    let head = head(lines)?;
    let (header, index) = Header::find(&head, column)?;
    let below = head.into_iter().skip(header.end);
    let mut table = Table { row: Row::new(header.delimiter), header, index, open_since: None };
    for (place, line) in below {
        table.read_ahead(place, &line, members)?;
    }
    while let Some((place, line)) = lines.next()? {
        table.read_ahead(place, line, members)?;
    }
    table.open_since.map_or(Ok(()), |place| Err(Flaw::OpenQuote.at(place)))
}

fn head(lines: &mut Lines<impl Read>) -> Result<Vec<HeadLine>, SourceError> {
    let (mut head, mut size) = (Vec::new(), 0);
    while head.len() < HEAD_LINES
        && size < LINE_LIMIT / 4
        && let Some((place, line)) = lines.next()?
    {
        size += line.len();
        head.push((place, line.to_vec()));
    }
    Ok(head)
}

struct Table {
    header: Header,
    index: usize,
    row: Row,
    /// Where the current record began, if it runs over several lines.
    open_since: Option<Place>,
}

impl Table {
    fn read_ahead(
        &mut self,
        place: Place,
        line: &[u8],
        members: &mut Members,
    ) -> Result<(), SourceError> {
        let place = self.open_since.take().unwrap_or(place);
        // Joining two files leaves the second one's byte order mark in front of its header.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        self.row.read_ahead(line).map_err(|flaw| flaw.at(place))?;
        if self.row.is_open() {
            self.open_since = Some(place);
            return Ok(());
        }
        members.add(self.member().map_err(|flaw| flaw.at(place))?, place)
    }

    /// The member in the current row, which is empty for a row to pass over.
    fn member(&self) -> Result<&[u8], Flaw> {
        let (row, names) = (&self.row, &self.header.names);
        let filled = row.filled_width();
        if filled == 0 {
            return Ok(b"");
        }
        if row.width() < names.len() || filled > self.header.width {
            return Err(Flaw::Ragged { expected: names.len(), found: row.width() });
        }
        let member = row.cell(self.index);
        let is_name = |name: &String| name.as_bytes().eq_ignore_ascii_case(member);
        if filled == names.len() && names.iter().any(is_name) {
            let cells = row.names();
            if cells.iter().zip(names).all(|(cell, name)| resembles(cell, name)) {
                return Ok(b"");
            }
            if names.iter().all(|name| cells.iter().any(|cell| resembles(cell, name))) {
                return Err(Flaw::Reordered);
            }
        }
        Ok(member)
    }
}
