//! What can be wrong with a source's content, and where.

use std::fmt;

use crate::kinds::cohort::source::{MEMBER_LIMIT, error::SourceError};

/// A position in a source, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    /// What is counted, such as `line`.
    pub unit: &'static str,
    /// Which one it is.
    pub number: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.unit, self.number)
    }
}

/// Why content is not a list of members. Each message gives the cause and the fix.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error(
        "this is a web page or XML, such as a login or an error page. Check the address, the \
         credentials and the Content-Type."
    )]
    WebPage,
    #[error("this is a Markdown code fence. Remove it, and the one at the end.")]
    CodeFence,
    #[error(
        "this is {0}. Export Parquet, or CSV, JSON Lines or plain lines, bare or in gzip or zstd."
    )]
    Container(&'static str),
    #[error("this is a Parquet file. Set format to Parquet, and do not compress it as a whole.")]
    ParquetAsText,
    #[error("this cannot be read as Parquet ({0}). Check format, or export it again.")]
    NotParquet(String),
    #[error(
        "a page or the footer is larger than 128 MiB. Export it with smaller pages or row groups."
    )]
    LargePage,
    #[error("column {0:?} holds {1}. Export it as text or as integers.")]
    ColumnType(String, String),
    #[error(
        "{0:?} belongs to a printed table, whose header would become a member. Set format to CSV and \
         name the column. If it is a member, list it in realIds."
    )]
    PrintedTable(String),
    #[error(
        "the last row has {0:?}, and may be a sum of the others. Remove it. If it is a row like the \
         others, list {0:?} in realIds."
    )]
    Total(String),
    #[error("this follows the count of rows that ends a printed table. Remove it, or that count.")]
    AfterCount,
    #[error(
        "a quote or a delimiter has a backslash in front, as Spark, Redshift and MySQL write it. Set \
         escape to Backslash."
    )]
    Backslash,
    #[error("the compressed data is damaged ({0}). Export it again.")]
    Damaged(String),
    #[error("the zstd window is over 32 MiB. Compress without --long and --ultra.")]
    WideWindow,
    #[error("this is not valid text. Save it as UTF-8, or as UTF-16 with a byte order mark.")]
    NotText,
    #[error("the member holds the control character {0:?}. Remove it, or check format.")]
    Control(char),
    #[error("the member is longer than {MEMBER_LIMIT} bytes. Check format and column.")]
    LongMember,
    #[error("this is longer than 1 MiB. Put each member on a line of its own, and check format.")]
    LongLine,
    #[error("this is JSON. Export one value on each line, and set format to JSONLines.")]
    JsonAsLines,
    #[error("the export is empty, without even a header. Check the job that writes it.")]
    NoHeader,
    #[error("there is no column {wanted:?}. Set column to one of {found}.")]
    NoColumn { wanted: String, found: Names },
    #[error("{0:?} is there more than once. Give the members' column a name of its own.")]
    Ambiguous(String),
    #[error("the header is repeated in another order. Export every part with the same columns.")]
    Reordered,
    #[error(
        "the header has {expected} cells and this row has {found}. Remove the row, or quote cells \
         that hold the delimiter."
    )]
    Ragged { expected: usize, found: usize },
    #[error("a quote is not closed at the end of its cell. Close it, and double any quote inside.")]
    OpenQuote,
    #[error("this is not one JSON value (at character {0}). Put one whole value on each line.")]
    NotJson(usize),
    #[error("this is not a JSON object. Put one on each line, or remove column.")]
    NotAnObject,
    #[error("there is no field {wanted:?}. Add it, or set column to one of {found}.")]
    NoField { wanted: String, found: Names },
    #[error("the member is {0}. Set column to a field that holds a string or a number.")]
    NotAnId(&'static str),
    #[error("the answer is not a cohort with size and memberIds. Check the address.")]
    NotACohort,
}

impl Flaw {
    /// This flaw, found at `place`.
    pub fn at(self, place: Place) -> SourceError {
        SourceError::Invalid(self, Some(place))
    }
}

/// As much of `text` as a message quotes.
pub fn start_of(text: &[u8]) -> String {
    String::from_utf8_lossy(text).chars().take(40).collect()
}

/// The names that an export does have. It prints only the start of a long list or a long name.
#[derive(Debug, Default, PartialEq)]
pub struct Names(pub Vec<String>);

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        let shown = self.0.iter().take(SHOWN).map(|name| &name[..name.floor_char_boundary(40)]);
        write!(f, "{:?}", shown.collect::<Vec<_>>())?;
        match self.0.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}
