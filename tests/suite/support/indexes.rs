//! Compares both indexes of a cohort in Redis with a model, by reading all of them.

use std::{collections::HashSet, iter, time::Duration};

use redis::aio::MultiplexedConnection;

use super::{Keyspace, PATIENCE, ensure, eventually_within};

/// One page of the members whose reverse set holds a cohort. Pages come back as one string, since a
/// debug build takes far longer to parse a million replies than Redis takes to make them.
const REVERSE_PAGE: &str = include_str!("reverse_page.lua");
/// One page of a cohort's set, in the same form.
const FORWARD_PAGE: &str = include_str!("forward_page.lua");

/// Members named `user-N`.
pub fn members(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("user-{number}")).collect()
}

/// An export in the `Lines` format.
pub fn lines(members: &[impl AsRef<str>]) -> String {
    members.iter().flat_map(|member| [member.as_ref(), "\n"]).collect()
}

/// The set `NAME:cohort:ID`, and the sets `NAME:member:MEMBER` that hold `ID`.
pub struct Indexes<'a> {
    redis: &'a dyn Keyspace,
    cohort: String,
    set_key: String,
    reverse_prefix: String,
}

impl<'a> Indexes<'a> {
    /// The indexes of `cohort` under the default key templates of the resource `name`.
    pub fn new(redis: &'a dyn Keyspace, name: &str, cohort: &str) -> Self {
        Self::with_keys(
            redis,
            cohort,
            &format!("{name}:cohort:{cohort}"),
            &format!("{name}:member:"),
        )
    }

    pub fn with_keys(
        redis: &'a dyn Keyspace,
        cohort: &str,
        set_key: &str,
        reverse_prefix: &str,
    ) -> Self {
        Self {
            redis,
            cohort: cohort.to_owned(),
            set_key: set_key.to_owned(),
            reverse_prefix: reverse_prefix.to_owned(),
        }
    }

    /// The size of the cohort's set.
    pub async fn count(&self) -> usize {
        self.redis.master_of(&self.set_key).query(&["SCARD", &self.set_key]).await
    }

    /// Asserts that both indexes hold exactly `model` now.
    pub async fn assert_equal(&self, model: &[impl AsRef<str>]) {
        if let Err(difference) = self.compare(model).await {
            panic!("Redis differs from the model: {difference}");
        }
    }

    /// Waits until both indexes hold exactly `model`.
    pub async fn wait_until_equal(&self, model: &[impl AsRef<str>]) {
        let limit = PATIENCE + Duration::from_micros(120 * model.len() as u64);
        let size = distinct(model).len();
        eventually_within(limit, "both indexes to equal the model", async || {
            // Reading everything while a load is under way would only slow the load.
            let count = self.count().await;
            ensure(count == size, format!("{count} members, not {size}"))?;
            self.compare(model).await
        })
        .await;
    }

    /// Says how either index differs from `model`.
    pub async fn compare(&self, model: &[impl AsRef<str>]) -> Result<(), String> {
        let mut connection = self.redis.master_of(&self.set_key).connect().await;
        let forward = read(&mut connection, FORWARD_PAGE, &[&self.set_key]).await;
        difference(&self.set_key, &forward, model)?;
        let mut reverse = Vec::new();
        for master in self.redis.masters() {
            let args = [self.reverse_prefix.as_str(), &self.cohort];
            reverse.extend(read(&mut master.connect().await, REVERSE_PAGE, &args).await);
        }
        difference(&format!("{} in {}*", self.cohort, self.reverse_prefix), &reverse, model)
    }
}

type Members<'a> = HashSet<&'a [u8]>;

fn distinct(model: &[impl AsRef<str>]) -> Members<'_> {
    model.iter().map(|member| member.as_ref().as_bytes()).collect()
}

async fn read(connection: &mut MultiplexedConnection, script: &str, args: &[&str]) -> Vec<u8> {
    let (mut cursor, mut all) = (0, Vec::new());
    loop {
        let mut command = redis::cmd("EVAL");
        command.arg(script).arg(0).arg(cursor).arg(args);
        let (next, page): (u64, Vec<u8>) = command.query_async(connection).await.unwrap();
        all.extend_from_slice(&page);
        if next == 0 {
            return all;
        }
        cursor = next;
    }
}

/// Splits members that each follow their length, as four big-endian bytes.
fn unpack(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let (length, rest) = packed.split_first_chunk()?;
        let member;
        (member, packed) = rest.split_at(u32::from_be_bytes(*length) as usize);
        Some(member)
    })
}

/// The same for the same members in any order.
fn fingerprint<'a>(members: impl Iterator<Item = &'a [u8]>) -> u128 {
    let hash =
        |member| u128::from_le_bytes(*blake3::hash(member).as_bytes().first_chunk().unwrap());
    members.map(hash).fold(0, u128::wrapping_add)
}

fn difference(index: &str, packed: &[u8], model: &[impl AsRef<str>]) -> Result<(), String> {
    // Hash sets are slow in a debug build, so they are kept for a mismatch or a repeated member.
    let wanted = model.iter().map(|member| member.as_ref().as_bytes());
    if fingerprint(unpack(packed)) == fingerprint(wanted) {
        return Ok(());
    }
    let (found, model) = (unpack(packed).collect::<Members<'_>>(), &distinct(model));
    if found == *model {
        return Ok(());
    }
    let describe = |these: &Members<'_>, those: &Members<'_>| {
        let only: Vec<_> = these.iter().filter(|member| !those.contains(*member)).collect();
        let sample: Vec<_> =
            only.iter().take(5).map(|each| String::from_utf8_lossy(each)).collect();
        format!("{} {sample:?}", only.len())
    };
    Err(format!("{index}: missing {}, extra {}", describe(model, &found), describe(&found, model)))
}
