//! What is wrong with a row, as its dead letter and status say it.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

use crate::{api::Reason, store::abridge};

/// How much of a field's name, and of its value, a fault keeps.
const QUOTE_LIMIT: usize = 100;

/// Dead letters store these causes, and Weir reads them back. No release may change their spelling.
pub const UNKNOWN_FIELD: &str = "no such column";
pub const TABLE_CHANGED: &str = "did not fit the table before it changed";
pub const MALFORMED: &str = "not one JSON object";

/// What is wrong with a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// A few words that many rows can share.
    pub cause: Cow<'static, str>,
    /// The path of the field, such as `items[].price`. It is empty if no one field is known.
    pub field: String,
    /// The start of that field's JSON.
    pub value: String,
    /// What a parser or the sink said.
    pub detail: String,
    /// What status says if every row fares so.
    pub reason: Reason,
}

impl Fault {
    /// A fault of the row as a whole.
    pub fn new(cause: impl Into<Cow<'static, str>>) -> Self {
        Self {
            cause: cause.into(),
            field: String::new(),
            value: String::new(),
            detail: String::new(),
            reason: Reason::SinkRejectsRows,
        }
    }

    /// A fault of the JSON `value`. Each caller on the way up adds its step to the path.
    pub fn of_value(cause: &'static str, value: &str) -> Self {
        Self { value: quote(value), ..Self::new(cause) }
    }

    /// Adds what a parser or the sink said.
    pub fn with_detail(self, detail: &str) -> Self {
        Self { detail: abridge(detail), ..self }
    }

    /// The same fault, seen from the object that has the value under `name`.
    pub fn in_field(self, name: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        Self { field: quote(&format!("{}{dot}{}", quote(name), self.field)), ..self }
    }

    /// The same fault, seen from the array or the map that has the value.
    pub fn in_item(self) -> Self {
        self.in_field("[]")
    }

    /// Whether no table would take the row.
    pub fn is_malformed(&self) -> bool {
        self.cause == MALFORMED
    }

    /// Whether the sink's error is one that a broken sink gives for good rows too.
    pub fn may_be_outage(&self) -> bool {
        matches!(self.reason, Reason::SinkFailed | Reason::SinkAuthFailed)
    }
}

/// Whether a dead letter with this cause is tried again when the table changes.
pub fn awaits_column(cause: &str) -> bool {
    [UNKNOWN_FIELD, TABLE_CHANGED].contains(&cause)
}

/// It leaves the value out, since this reaches status.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(f, "field {:?}: ", self.field)?;
        }
        f.write_str(&self.cause)?;
        if !self.detail.is_empty() {
            write!(f, ": {}", self.detail)?;
        }
        Ok(())
    }
}

fn quote(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(QUOTE_LIMIT)];
    if start.len() < text.len() { format!("{start}...") } else { start.into() }
}
