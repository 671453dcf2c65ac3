//! Dead letters in Redis: a stream beside each queue, with the fields `element`, `error` and, from a
//! sorted set, `score`. Engines add to it in their own scripts, and `weir dead-letters` does the rest.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use redis::cmd;
use serde_json::json;

use super::{DeadLetterAction, DeadLetters, KeyClaim};
use crate::{
    api::{Problem, Reason},
    store::redis::{Redis, Script, WhenFull, sibling_key},
};

static PAGE: Script = Script::new(WhenFull::Run, "", include_str!("page.lua"));
static REMOVE: Script = Script::new(WhenFull::Run, "", include_str!("remove.lua"));

/// How many letters `weir dead-letters list` describes.
pub const LISTED: usize = 100;
/// The size of one page of an export, but for its last letter.
pub const PAGE_BYTES: usize = 256 << 10;
const PAGE_LETTERS: usize = 1000;
const PREVIEW_CHARS: usize = 60;

/// The stream that holds the dead letters of `queue`.
pub fn key_of(queue: &str) -> String {
    sibling_key(queue, "dead")
}

/// Carries out `asked` on the dead letters of the claimed queues, and returns the lines to print.
pub async fn run(
    redis: &Redis,
    claims: &[KeyClaim],
    asked: &DeadLetters,
) -> Result<Vec<String>, Problem> {
    futures::future::try_join_all(claims.iter().map(|claim| claim.check(redis))).await?;
    let queues: Vec<_> = claims.iter().map(|claim| claim.key.clone()).collect();
    let streams = Streams { redis, queues: &queues };
    match asked.action {
        DeadLetterAction::List => streams.list().await,
        DeadLetterAction::Export => {
            Ok(streams.page(asked.after.as_deref()).await?.iter().map(Letter::to_json).collect())
        }
        DeadLetterAction::Requeue => {
            Ok(vec![format!("{} requeued", streams.remove(asked.ids.as_deref(), true).await?)])
        }
        DeadLetterAction::Discard => {
            Ok(vec![format!("{} discarded", streams.remove(asked.ids.as_deref(), false).await?)])
        }
    }
}

/// Fails if ids were named, and fewer letters than that were `found`.
pub fn check_all_found(named: Option<usize>, found: u64) -> Result<(), Problem> {
    let Some(named) = named.filter(|named| found < *named as u64) else { return Ok(()) };
    let message = format!(
        "{found} of the {named} ids name a dead letter, and nothing was done for the others. `weir dead-letters list` shows those that exist."
    );
    Err(Problem::new(Reason::CommandRefused, message))
}

struct Streams<'a> {
    redis: &'a Redis,
    queues: &'a [String],
}

struct Letter {
    /// The stream's id, and where there are several queues `@` and the queue.
    id: String,
    fields: HashMap<String, Vec<u8>>,
}

impl Streams<'_> {
    async fn list(&self) -> Result<Vec<String>, Problem> {
        let (mut total, mut lines, mut after) = (0, Vec::new(), None);
        for key in self.queues.iter().map(|queue| key_of(queue)) {
            total += self.redis.query::<usize>(key.as_bytes(), cmd("XLEN").arg(&key)).await?;
        }
        while lines.len() < LISTED {
            let page = self.page(after.as_deref()).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.id.clone());
            lines.extend(page.iter().map(Letter::describe));
        }
        lines.truncate(LISTED);
        lines.push(format!("{} of {total} dead letters shown", lines.len()));
        Ok(lines)
    }

    /// The next letters of the first queue that has any past `after`.
    async fn page(&self, after: Option<&str>) -> Result<Vec<Letter>, Problem> {
        let (first, mut position) = after.map_or(Ok((0, "0-0")), |id| self.locate(id))?;
        for queue in &self.queues[first..] {
            let (key, args) = (key_of(queue), (position, PAGE_LETTERS, PAGE_BYTES));
            let page: Vec<(String, _)> = PAGE.run(self.redis, &[key.as_bytes()], args).await?;
            if !page.is_empty() {
                let name = |id| if self.queues.len() > 1 { format!("{id}@{queue}") } else { id };
                let letter = |(id, fields)| Letter { id: name(id), fields };
                return Ok(page.into_iter().map(letter).collect());
            }
            position = "0-0";
        }
        Ok(Vec::new())
    }

    async fn remove(&self, ids: Option<&[String]>, requeue: bool) -> Result<u64, Problem> {
        let mut ranges = Vec::new();
        if let Some(ids) = ids {
            for id in ids {
                let (index, position) = self.locate(id)?;
                ranges.push((&self.queues[index], position, position.to_owned()));
            }
        } else {
            for queue in self.queues {
                // A requeued element may be back at once, so the end is fixed first.
                let key = key_of(queue);
                let newest = cmd("XREVRANGE").arg(&key).arg(&["+", "-", "COUNT", "1"]).take();
                let newest: Vec<(String, redis::Value)> =
                    self.redis.query(key.as_bytes(), &newest).await?;
                ranges.extend(newest.into_iter().map(|(id, _)| (queue, "-", id)));
            }
        }
        let mut total = 0;
        for (queue, from, to) in ranges {
            let key = key_of(queue);
            let keys = &[key.as_bytes(), queue.as_bytes()][..1 + usize::from(requeue)];
            while let removed @ 1.. = REMOVE.run::<u64>(self.redis, keys, (from, &to)).await? {
                total += removed;
            }
        }
        check_all_found(ids.map(<[String]>::len), total).map(|()| total)
    }

    /// The index of the letter's queue, and its id in that queue's stream.
    fn locate<'a>(&self, id: &'a str) -> Result<(usize, &'a str), Problem> {
        let (index, position) = match id.split_once('@') {
            Some((position, queue)) => (self.queues.iter().position(|it| it == queue), position),
            None => ((self.queues.len() == 1).then_some(0), id),
        };
        let numeric = |(time, serial): (&str, &str)| {
            time.parse::<u64>().is_ok() && serial.parse::<u64>().is_ok()
        };
        let index = index.filter(|_| position.split_once('-').is_some_and(numeric));
        let message = || format!("{id:?} is no id of a dead letter. Copy one from the list.");
        Ok((index.ok_or_else(|| Problem::new(Reason::CommandRefused, message()))?, position))
    }
}

impl Letter {
    fn text(&self, field: &str) -> Option<std::borrow::Cow<'_, str>> {
        self.fields.get(field).map(|bytes| String::from_utf8_lossy(bytes))
    }

    fn time(&self) -> String {
        let millis = self.id.split('-').next().and_then(|millis| millis.parse().ok());
        format!("{:.0}", jiff::Timestamp::from_millisecond(millis.unwrap_or(0)).unwrap_or_default())
    }

    fn describe(&self) -> String {
        let [element, error] = ["element", "error"].map(|name| self.text(name).unwrap_or_default());
        let preview: String = element.chars().take(PREVIEW_CHARS).collect();
        let cut = if preview.len() < element.len() { "..." } else { "" };
        let error = error.replace(char::is_control, " ");
        format!("{}  {}  {preview:?}{cut}  {error}", self.id, self.time())
    }

    fn to_json(&self) -> String {
        let mut letter = json!({"id": self.id, "time": self.time(), "error": self.text("error")});
        let element = self.fields.get("element").map_or(&[][..], Vec::as_slice);
        match str::from_utf8(element) {
            Ok(text) => letter["element"] = text.into(),
            Err(_) => letter["elementBase64"] = BASE64_STANDARD.encode(element).into(),
        }
        if let Some(score) = self.text("score") {
            letter["score"] = score.into();
        }
        letter.to_string()
    }
}
