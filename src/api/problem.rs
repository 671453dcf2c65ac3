//! The error that every part of Weir gives, and that conditions are made of.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Reason;

/// Messages quote servers, whose errors have no bound of their own.
const MESSAGE_LIMIT: usize = 1024;

/// Why something is not Ready or not Safe. The message names the object, the cause and the fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The stable name of the cause.
    pub reason: Reason,
    /// The cause and the fix, for a person. It never holds a secret.
    pub message: String,
    /// SQL that puts it right. Unlike the message, these are never cut.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub statements: Vec<String>,
    /// The values of the annotation `weir.dev/approve` that would end it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<String>,
}

impl Problem {
    /// A problem with this reason and message.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        let message = cut(message.into());
        Self { reason, message, statements: Vec::new(), approvals: Vec::new() }
    }

    /// Puts the name of the object in front of the message.
    pub fn about(self, object: impl fmt::Display) -> Self {
        Self { message: cut(format!("{object}: {}", self.message)), ..self }
    }

    /// The message, and then each statement on lines of its own.
    pub fn in_full(&self) -> String {
        [std::slice::from_ref(&self.message), &self.statements].concat().join("\n")
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.in_full())
    }
}

impl std::error::Error for Problem {}

fn cut(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
    message
}
