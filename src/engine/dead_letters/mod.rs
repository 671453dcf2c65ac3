//! Dead letters in Redis: a stream beside each queue. Each has the fields `element` and `error`, and
//! may have `score`, or `cause`, `field` and `value`. Engines add to it in their own scripts.

mod causes;

use std::{borrow::Cow, collections::HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use causes::Causes;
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
/// How many letters `weir dead-letters list` counts by cause.
const COUNTED: usize = 1_000_000;
/// How many ids go into one call of `remove.lua`.
const IDS_AT_ONCE: usize = 100;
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
    let streams = Streams::new(redis, &queues);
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

/// The dead letters of some queues.
pub struct Streams<'a> {
    redis: &'a Redis,
    queues: &'a [String],
}

/// One dead letter.
pub struct Letter {
    /// The stream's id, and where there are several queues `@` and the queue.
    pub id: String,
    fields: HashMap<String, Vec<u8>>,
}

impl<'a> Streams<'a> {
    /// The dead letters of `queues`.
    pub fn new(redis: &'a Redis, queues: &'a [String]) -> Self {
        Self { redis, queues }
    }

    async fn list(&self) -> Result<Vec<String>, Problem> {
        let (mut total, mut lines, mut after) = (0, Vec::new(), None);
        for key in self.queues.iter().map(|queue| key_of(queue)) {
            total += self.redis.query::<usize>(key.as_bytes(), cmd("XLEN").arg(&key)).await?;
        }
        let mut causes = Causes::default();
        while causes.letters() < total.min(COUNTED) {
            let page = self.page(after.as_deref()).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.id.clone());
            lines.extend(page.iter().take(LISTED - lines.len()).map(Letter::describe));
            page.iter().for_each(|letter| causes.add(letter.cause()));
        }
        lines.push(format!("{} of {total} dead letters shown", lines.len()));
        lines.extend(causes.lines(total));
        Ok(lines)
    }

    /// The next letters of the first queue that has any past `after`.
    pub async fn page(&self, after: Option<&str>) -> Result<Vec<Letter>, Problem> {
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
        if let Some(ids) = ids {
            let found = self.remove_each(ids.iter().map(String::as_str), requeue).await?;
            return check_all_found(Some(ids.len()), found).map(|()| found);
        }
        let mut total = 0;
        for queue in self.queues {
            // A requeued element may be back at once, so the end is fixed first.
            let key = key_of(queue);
            let newest = cmd("XREVRANGE").arg(&key).arg(&["+", "-", "COUNT", "1"]).take();
            let newest: Vec<(String, redis::Value)> =
                self.redis.query(key.as_bytes(), &newest).await?;
            let all: Vec<_> = newest.iter().map(|(id, _)| ("-", id.as_str())).collect();
            total += self.remove_ranges(queue, &all, requeue).await?;
        }
        Ok(total)
    }

    /// Removes the letters with these ids, and returns how many there were. With `requeue`, each goes to
    /// the end of its queue in the same step.
    pub async fn remove_each(
        &self,
        ids: impl Iterator<Item = &str>,
        requeue: bool,
    ) -> Result<u64, Problem> {
        let mut ranges = vec![Vec::new(); self.queues.len()];
        for id in ids {
            let (index, position) = self.locate(id)?;
            ranges[index].push((position, position));
        }
        let mut total = 0;
        for (queue, ranges) in self.queues.iter().zip(ranges) {
            for ranges in ranges.chunks(IDS_AT_ONCE) {
                total += self.remove_ranges(queue, ranges, requeue).await?;
            }
        }
        Ok(total)
    }

    async fn remove_ranges(
        &self,
        queue: &str,
        ranges: &[(&str, &str)],
        requeue: bool,
    ) -> Result<u64, Problem> {
        let (key, mut total) = (key_of(queue), 0);
        let keys = &[key.as_bytes(), queue.as_bytes()][..1 + usize::from(requeue)];
        while let removed @ 1.. = REMOVE.run::<u64>(self.redis, keys, ranges).await? {
            total += removed;
        }
        Ok(total)
    }

    /// The index of the letter's queue, and its id in that queue's stream.
    fn locate<'i>(&self, id: &'i str) -> Result<(usize, &'i str), Problem> {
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
    /// The element as it was in its queue.
    pub fn element(&self) -> &[u8] {
        self.fields.get("element").map_or(&[], Vec::as_slice)
    }

    /// One of its fields. It is empty if the letter has none of that name.
    pub fn text(&self, field: &str) -> Cow<'_, str> {
        self.fields.get(field).map(|bytes| String::from_utf8_lossy(bytes)).unwrap_or_default()
    }

    /// What it is counted under.
    fn cause(&self) -> String {
        match (&*self.text("field"), &*self.text("cause")) {
            (_, "") => self.text("error").into(),
            ("", cause) => cause.into(),
            (field, cause) => format!("field {field:?}: {cause}"),
        }
    }

    fn time(&self) -> String {
        let millis = self.id.split('-').next().and_then(|millis| millis.parse().ok());
        format!("{:.0}", jiff::Timestamp::from_millisecond(millis.unwrap_or(0)).unwrap_or_default())
    }

    fn describe(&self) -> String {
        let [element, error, value] = ["element", "error", "value"].map(|name| self.text(name));
        let preview: String = element.chars().take(PREVIEW_CHARS).collect();
        let cut = if preview.len() < element.len() { "..." } else { "" };
        let value = if value.is_empty() { String::new() } else { format!("  (value: {value})") };
        let fault = format!("{error}{value}").replace(char::is_control, " ");
        format!("{}  {}  {preview:?}{cut}  {fault}", self.id, self.time())
    }

    fn to_json(&self) -> String {
        let mut letter = json!({"id": self.id, "time": self.time(), "error": self.text("error")});
        let element = self.element();
        match str::from_utf8(element) {
            Ok(text) => letter["element"] = text.into(),
            Err(_) => letter["elementBase64"] = BASE64_STANDARD.encode(element).into(),
        }
        for name in ["score", "cause", "field", "value"] {
            if !self.text(name).is_empty() {
                letter[name] = self.text(name).into();
            }
        }
        letter.to_string()
    }
}
