//! What an error says of an insert: whether it may have stored rows, and whether a row is at fault.

use std::sync::LazyLock;

use regex::Regex;

use super::client::{
    ALREADY_RUNNING, Client, DENIED, Error, MISSING, SESSION_NOT_FOUND, SETTING_IS_FIXED,
};
use crate::{
    api::{Problem, Reason},
    kinds::flush::{
        fault::Fault,
        sink::{Failure, Rejection},
    },
    store::{abridge, http::HttpError},
};

/// The first two are UNKNOWN_SETTING and TOO_MANY_SIMULTANEOUS_QUERIES.
const NOT_STARTED: [u32; 4] = [115, 202, SESSION_NOT_FOUND, SETTING_IS_FIXED];
/// Cut streams, timeouts, cancellations, the network, memory, disk and unclassified exceptions.
/// They can strike while a row is being read, and are no fault of that row.
const ACCIDENTS: [u32; 17] =
    [3, 24, 32, 33, 74, 159, 173, 209, 210, 236, 241, 243, 271, 394, 561, 1000, 1001];
/// Quotas, an earlier attempt, tables that are read-only or have too many parts, replicas and quorums that
/// are missing, a lack of threads, overload, and Keeper.
const BUSY: [u32; 14] =
    [201, ALREADY_RUNNING, 225, 242, 252, 279, 285, 286, 319, 439, 473, 667, 745, 999];
/// What a constraint, or a column's expression, says of a value: failures to parse or convert,
/// arguments out of bounds, division by zero, arrays of different sizes, and `throwIf`.
const BAD_VALUES: [u32; 17] =
    [6, 27, 38, 41, 69, 70, 72, 153, 190, 349, 376, 395, 407, 467, 469, 675, 676];

static ROW: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\(at row (\d+)\)|is violated at row (\d+)").expect("it is a constant")
});
static COLUMN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"\(while reading the value of key (.+?)\)|while converting source column `?(.+?)`? to",
    )
    .expect("it is a constant")
});

/// An insert that `spreads` over shards can fail on one of them after another has stored its part.
/// A culprit is numbered among the rows that were sent.
pub fn judge(client: &Client, error: &Error, has_views: bool, spreads: bool) -> Failure {
    let Error::Exception { code, message, wrote_nothing } = error else {
        return match error {
            Error::Http(HttpError::BadPem(_) | HttpError::BadRequest) => {
                Failure::Refused(client.explain(error))
            }
            _ => Failure::Unknown(client.explain(error)),
        };
    };
    // An error quotes the row before it says where it arose, so the last such phrase is the true one.
    let row = ROW.captures_iter(message).last();
    let column = COLUMN.captures_iter(message).last();
    let place = row.iter().chain(&column).map(|it| it.get_match().start()).max();
    // The table has the rows by then, whatever the code.
    if has_views && message.rfind("while pushing to view") > place {
        return Failure::Unknown(view_failed(message));
    }
    let was_parsing = column.is_some() || row.as_ref().is_some_and(|row| row.get(1).is_some());
    // A table's own `throwIf` can give any code.
    let is_thrown = message.contains("while executing 'FUNCTION throwIf");
    let may_be_on_a_shard = spreads && (!was_parsing || message.contains("Received from"));
    let blames_value = was_parsing
        || BAD_VALUES.contains(code)
        || message.contains("while executing 'FUNCTION")
        || message.contains("Too many partitions for single");

    let reason = if (ACCIDENTS.contains(code) && !is_thrown) || may_be_on_a_shard {
        return Failure::Unknown(client.explain(error));
    } else if blames_value {
        Reason::SinkRejectsRows
    } else if [&DENIED[..], &MISSING, &NOT_STARTED].concat().contains(code) {
        return Failure::Refused(client.explain(error));
    } else if *wrote_nothing && !BUSY.contains(code) {
        Reason::SinkFailed
    } else {
        return Failure::Unknown(client.explain(error));
    };
    // Row numbers change as a batch is split, and would make the same error look new.
    let words = message.split(": (at row").next().unwrap_or(message);
    let fault = Fault::new(format!("refused by ClickHouse with code {code}")).with_detail(words);
    let column = column.and_then(|it| it.get(1).or(it.get(2)));
    let fault =
        Fault { reason, ..column.into_iter().fold(fault, |it, name| it.in_field(name.as_str())) };
    let number = row.and_then(|row| row.get(1).or(row.get(2))?.as_str().parse::<u32>().ok());
    let culprit = number.and_then(|number| number.checked_sub(1));
    Failure::Rejected(Rejection { culprit, fault, by_sink: true })
}

fn view_failed(message: &str) -> Problem {
    let view = message.rsplit("while pushing to view").next().unwrap_or_default();
    let message = format!(
        "The table has a batch that view{} failed on. Correct the view or its grants, or drop it: the batch is sent again under its token. It said: {}",
        view.split(['(', ':']).next().unwrap_or_default().trim_end_matches(['.', ' ']),
        abridge(message)
    );
    Problem::new(Reason::SinkViewFailed, message)
}
