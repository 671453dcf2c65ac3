//! Splits CSV records into cells, one line at a time.
//!
//! csv-core accepts any input, so a quote that is left open would swallow the rows up to the next
//! one. This checks that each quoted cell ends where its closing quote is.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::{Flaw, lines::LINE_LIMIT};
use crate::api::cohort_sync::Escape;

/// One record at a time, in buffers that are used again.
pub struct Row {
    delimiter: u8,
    quoted: Reader,
    /// The cells, each followed by one byte that is not part of it.
    text: Vec<u8>,
    ends: Vec<u32>,
    /// The cells that had quotes or escapes.
    spelled_out: Vec<usize>,
    /// How many quotes the input has had in a quoted cell that is still open.
    open: Option<usize>,
    /// With `escape: Backslash`, where the last line left off.
    escaped: Option<Within>,
    /// Whether the record has what looks like an escape.
    has_backslash: bool,
}

/// Where in a record with backslash escapes the next byte is.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    Nothing,
    BareCell,
    Quotes,
    AfterQuotes,
}

impl Row {
    /// A splitter at `delimiter`.
    pub fn new(delimiter: u8, escape: Option<Escape>) -> Self {
        Self {
            delimiter,
            quoted: ReaderBuilder::new().delimiter(delimiter).build(),
            text: Vec::new(),
            ends: Vec::new(),
            spelled_out: Vec::new(),
            open: None,
            escaped: escape.map(|Escape::Backslash| Within::Nothing),
            has_backslash: false,
        }
    }

    /// Whether the last line ended inside a cell.
    pub fn is_open(&self) -> bool {
        self.open.is_some() || self.escaped.is_some_and(|within| within != Within::Nothing)
    }

    /// `flaw`, or else its likely cause: escapes that were not declared.
    pub fn explain(&self, flaw: Flaw) -> Flaw {
        let is_escaped = |cell| self.cell(cell).ends_with(b"\\");
        let has_escapes = self.has_backslash || (0..self.width()).any(is_escaped);
        if has_escapes && self.escaped.is_none() { Flaw::Backslash } else { flaw }
    }

    /// Starts a record with `line`, or continues one that is open.
    pub fn read_line(&mut self, line: &[u8]) -> Result<(), Flaw> {
        if !self.is_open() {
            self.text.clear();
            self.ends.clear();
            self.spelled_out.clear();
            self.has_backslash = false;
            let escape = if self.escaped.is_some() { b'\\' } else { b'"' };
            if memchr::memchr2(b'"', escape, line).is_none() {
                self.text.extend_from_slice(line);
                let ends = memchr::memchr_iter(self.delimiter, line).chain([line.len()]);
                self.ends.extend(ends.map(|end| end as u32));
                return Ok(());
            }
        }
        if self.text.len() + line.len() > LINE_LIMIT {
            return Err(Flaw::OpenQuote);
        }
        if let Some(within) = self.escaped {
            self.escaped = Some(self.read_escaped(line, within)?);
            return Ok(());
        }
        self.has_backslash |=
            memchr::memchr_iter(b'\\', line).any(|at| line.get(at + 1) == Some(&b'"'));
        let mut rest = Some(line);
        while let Some(input) = rest {
            // People type a space after the delimiter, and still mean the quote that follows.
            let padding = input.iter().take_while(|&&byte| byte == b' ').count();
            rest = match self.open.take() {
                Some(quotes) => self.quoted_cell(input, quotes)?,
                None if input.get(padding) == Some(&b'"') => {
                    self.spelled_out.push(self.width());
                    self.quoted_cell(&input[padding..], 0)?
                }
                None => self.bare_cell(input),
            };
        }
        Ok(())
    }

    /// A backslash escapes a quote, the delimiter, a line break or itself, in quotes or not. Before
    /// anything else it is text, since Spark leaves it so in a cell that needs no quotes.
    fn read_escaped(&mut self, line: &[u8], mut within: Within) -> Result<Within, Flaw> {
        use Within::*;
        let (mut bytes, delimiter) = (line.iter().copied().peekable(), self.delimiter);
        while let Some(byte) = bytes.next() {
            match (within, byte) {
                (Quotes, b'"') if bytes.next_if_eq(&b'"').is_some() => self.text.push(b'"'),
                (Quotes, b'"') => within = AfterQuotes,
                (Nothing | BareCell | AfterQuotes, _) if byte == delimiter => {
                    self.end_cell();
                    within = Nothing;
                }
                (Nothing | AfterQuotes, b' ') => {}
                (AfterQuotes, _) => return Err(Flaw::OpenQuote),
                (Nothing, b'"') => {
                    self.spelled_out.push(self.width());
                    within = Quotes;
                }
                _ => {
                    within = if within == Quotes { Quotes } else { BareCell };
                    if byte == b'\\' && bytes.peek().is_none() {
                        self.text.push(b'\n');
                        return Ok(within);
                    }
                    let escaped = bytes
                        .next_if(|next| byte == b'\\' && [b'"', b'\\', delimiter].contains(next));
                    self.spelled_out.extend(escaped.map(|_| self.ends.len()));
                    self.text.push(escaped.unwrap_or(byte));
                }
            }
        }
        if within == Quotes {
            self.text.push(b'\n');
            return Ok(Quotes);
        }
        self.end_cell();
        Ok(Nothing)
    }

    /// Takes a cell from `input`, and returns what follows its delimiter, if it has one.
    fn bare_cell<'a>(&mut self, input: &'a [u8]) -> Option<&'a [u8]> {
        let end = memchr::memchr(self.delimiter, input);
        self.text.extend_from_slice(&input[..end.unwrap_or(input.len())]);
        self.end_cell();
        end.map(|end| &input[end + 1..])
    }

    /// Like [`Self::bare_cell`], for a cell of which earlier lines held `quotes` quotes.
    fn quoted_cell<'a>(
        &mut self,
        input: &'a [u8],
        quotes: usize,
    ) -> Result<Option<&'a [u8]>, Flaw> {
        let (mut complete, taken) = self.unquote(input);
        let raw = &input[..taken - usize::from(complete)];
        let rest = complete.then(|| &input[taken..]);
        let quotes = quotes + count_quotes(raw);
        if !complete {
            (complete, _) = self.unquote(b"\n");
        }
        if !complete {
            self.open = Some(quotes);
            return Ok(None);
        }
        // A sound cell has two quotes around it, and two for each one in it.
        let cell = &self.text[self.ends.last().map_or(0, |&end| end as usize + 1)..];
        if !raw.trim_ascii_end().ends_with(b"\"") || quotes != 2 + 2 * count_quotes(cell) {
            return Err(Flaw::OpenQuote);
        }
        self.end_cell();
        Ok(rest)
    }

    /// Returns whether the cell ended within `input`, and how many bytes it took.
    fn unquote(&mut self, input: &[u8]) -> (bool, usize) {
        let (mut output, mut taken) = ([0; 128], 0);
        // To csv-core, empty input is the end of the file.
        while taken < input.len() {
            let (result, read, written) = self.quoted.read_field(&input[taken..], &mut output);
            self.text.extend_from_slice(&output[..written]);
            taken += read;
            if matches!(result, ReadFieldResult::Field { .. }) {
                return (true, taken);
            }
        }
        (false, taken)
    }

    fn end_cell(&mut self) {
        self.ends.push(self.text.len() as u32);
        self.text.push(self.delimiter);
    }

    /// The number of cells.
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// The cell at `index`, which must be less than the width.
    pub fn cell(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] as usize + 1);
        &self.text[start..self.ends[index] as usize]
    }

    /// Whether the cell at `index` had neither quotes nor escapes.
    pub fn is_bare(&self, index: usize) -> bool {
        !self.spelled_out.contains(&index)
    }

    /// The number of cells, without the blank ones at the end.
    pub fn filled_width(&self) -> usize {
        let last = (0..self.width()).rfind(|&index| !self.cell(index).trim_ascii().is_empty());
        last.map_or(0, |index| index + 1)
    }

    /// The cells up to the last that is not blank, as names of columns.
    pub fn names(&self) -> Vec<String> {
        let name = |index| String::from_utf8_lossy(self.cell(index)).into_owned();
        (0..self.filled_width()).map(name).collect()
    }
}

fn count_quotes(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'"').count()
}
