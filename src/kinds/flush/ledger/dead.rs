//! What the ledger knows of the dead letters.

use serde::{Deserialize, Serialize};

/// The size that is assumed of a letter that an earlier release wrote.
const UNCOUNTED_LETTER: u64 = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dead {
    letters: u64,
    /// What they take in Redis. Redis would tell only a user with more rights than a flusher needs.
    pub bytes: u64,
    /// Set if some wait for a column: the schema that lacked it, or empty if that was more than one.
    pub awaiting: Option<String>,
}

impl Dead {
    pub fn add(&mut self, letters: u64, bytes: u64) {
        self.letters += letters;
        self.bytes += bytes;
    }

    /// Takes in that the stream has `letters`. Those that have gone count as being of average size.
    pub fn recount(&mut self, letters: u64) {
        match letters.checked_sub(self.letters) {
            Some(more) => self.bytes += more * UNCOUNTED_LETTER,
            None => self.bytes = self.bytes / self.letters * letters,
        }
        self.letters = letters;
    }

    /// Notes a letter that waits for a column that `schema` lacks.
    pub fn await_column(&mut self, schema: &str) {
        let is_the_only = self.awaiting.as_ref().is_none_or(|other| other == schema);
        self.awaiting = Some(if is_the_only { schema.into() } else { String::new() });
    }
}
