//! Telling a person why tables cannot deduplicate, with no statement cut short.

use crate::api::{Problem, Reason};

/// What a message may spend on faults. The rest of it is for a count, and for the resource's name.
const MESSAGE_ROOM: usize = 700;

/// One thing that is wrong with one table.
#[derive(PartialEq)]
pub struct Fault {
    pub table: String,
    /// The view that writes to it.
    pub view: Option<String>,
    /// It follows the table's name in a sentence.
    pub cause: String,
    pub statement: Option<String>,
}

impl Fault {
    fn sentence(&self) -> String {
        let view = self.view.as_ref().map(|view| format!(", the target of view {view},"));
        format!("{}{} {}.", self.table, view.unwrap_or_default(), self.cause)
    }

    /// The sentence as a comment, and then the statement.
    fn script(&self) -> String {
        let comment = format!("-- {}", self.sentence().replace(char::is_control, " "));
        self.statement.iter().fold(comment, |text, it| format!("{text}\n{it};"))
    }
}

/// The message has as many of `faults` as fit whole, and the statements have them all.
pub fn refusal(faults: &[Fault]) -> Problem {
    let (mut parts, mut length) = (Vec::new(), 0);
    for fault in faults {
        let fix = fault.statement.as_ref().map(|it| format!(" Run: {it};"));
        let part = fault.sentence() + &fix.unwrap_or_default();
        length += part.len();
        if length > MESSAGE_ROOM {
            break;
        }
        parts.push(part);
    }
    let is_whole = parts.len() == faults.len();
    if !is_whole {
        let count = faults.len();
        parts.push(format!("weir status and weir check --connect print all {count} fixes."));
    }
    let has_statement = faults.iter().any(|it| it.statement.is_some());
    let listed = faults.iter().filter(|_| has_statement || !is_whole);
    let problem = Problem::new(Reason::SinkCannotDeduplicate, parts.join(" "));
    Problem { statements: listed.map(Fault::script).collect(), ..problem }
}
