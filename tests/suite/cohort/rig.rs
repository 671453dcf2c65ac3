//! The usual scene: resource `a` keeps cohort `vip` in a Redis that it reaches through a proxy.

use serde_json::{Value, json};

use crate::support::{
    Caught, CohortSync, Indexes, Process, Redis, RedisCommand, RedisProxy, Trap, members,
};

pub const SET: &str = "a:cohort:vip";
pub const RECORD: &str = "weir:{a:cohort:vip}:record";
pub const STAGED: &str = "weir:{a:cohort:vip}:staged";
const REGISTRY: &str = "weir:{a:member:<member>}:cohorts";

pub struct Rig {
    pub redis: Redis,
    pub proxy: RedisProxy,
    pub sync: CohortSync,
}

impl Rig {
    pub async fn start() -> Self {
        Self::on(Redis::start().await).await
    }

    pub async fn on(redis: Redis) -> Self {
        let proxy = RedisProxy::start(redis.port()).await;
        let sync = CohortSync::new("a", &proxy.url());
        Self { redis, proxy, sync }
    }

    /// A rig that publishes in this way, and holds no version but an empty one.
    pub async fn publishing(publish: &str) -> Self {
        Self::start().await.with(json!({"publish": publish, "removalLimit": {"percent": 100}}))
    }

    pub fn with(mut self, spec: Value) -> Self {
        self.sync.set(spec);
        self
    }

    pub fn indexes(&self) -> Indexes<'_> {
        Indexes::new(&self.redis, "a", "vip")
    }

    /// Refreshes to `version`, which must succeed, and returns what Weir printed.
    pub async fn load(&mut self, version: &[String]) -> String {
        self.sync.put("vip", version);
        self.sync.once().await.success()
    }

    /// Starts a refresh to `version`, and returns it at `trap`. None if it ends before that.
    pub async fn run_into(&mut self, trap: Trap, version: &[String]) -> Option<(Process, Caught)> {
        self.sync.put("vip", version);
        self.run_until(trap).await
    }

    async fn run_until(&self, trap: Trap) -> Option<(Process, Caught)> {
        let mut weir = self.sync.spawn_once();
        tokio::select! {
            caught = trap.caught() => Some((weir, caught)),
            finished = weir.wait() => {
                finished.success();
                None
            }
        }
    }

    /// Kills a refresh to `version` at `trap`, and says whether it got that far.
    pub async fn kill_at(&mut self, trap: Trap, version: &[String]) -> bool {
        self.sync.put("vip", version);
        self.kill_run_at(trap).await
    }

    /// The same, for the manifest as it is.
    pub async fn kill_run_at(&self, trap: Trap) -> bool {
        let Some((mut weir, caught)) = self.run_until(trap).await else { return false };
        weir.kill();
        drop(caught);
        self.proxy.drained().await;
        self.expire_lease().await;
        true
    }

    /// Saves waiting for a lease to run out.
    pub async fn expire_lease(&self) {
        if self.field("leaseHolder").await.is_some() {
            self.redis.query::<()>(&["HSET", RECORD, "leaseUntil", "0"]).await;
        }
    }

    /// One field of the cohort's record.
    pub async fn field(&self, name: &str) -> Option<String> {
        self.redis.query(&["HGET", RECORD, name]).await
    }

    /// Asserts that Redis holds both indexes of `model`, the record and the registry, and no more.
    pub async fn assert_exact(&self, model: &[String]) {
        self.indexes().assert_equal(model).await;
        let mut own: Vec<String> = self.redis.query(&["KEYS", "weir:*"]).await;
        own.sort();
        assert_eq!(own, [RECORD, REGISTRY]);
        assert_eq!(self.redis.query::<usize>(&["DBSIZE"]).await, model.len() + 3);
    }

    /// A hash of every key and value.
    pub async fn fingerprint(&self) -> String {
        self.redis.query(&["DEBUG", "DIGEST"]).await
    }

    /// A number from `INFO`.
    pub async fn info(&self, field: &str) -> usize {
        self.redis.query::<redis::InfoDict>(&["INFO"]).await.get(field).unwrap()
    }

    pub async fn configure(&self, name: &str, value: impl ToString) {
        self.redis.query::<()>(&["CONFIG", "SET", name, &value.to_string()]).await;
    }

    /// Adds `members` to the live set alone, as another program would.
    pub async fn add_outside(&self, members: &[String]) {
        let mut connection = self.redis.connect().await;
        redis::cmd("SADD").arg(SET).arg(members).exec_async(&mut connection).await.unwrap();
    }
}

/// One of a cycle of three versions. Each of the eight ways to be in some and out of others has
/// `group` members, so any change between two is both undone and kept by the third.
pub fn version(turn: usize, group: usize) -> Vec<String> {
    members((0..8 * group).filter(|number| number & (1 << (turn % 3)) != 0))
}

/// The members that every [`version`] has.
pub fn constant_members(group: usize) -> Vec<String> {
    members((0..8 * group).filter(|number| number % 8 == 7))
}

/// Members padded to `width` bytes.
pub fn wide_members(numbers: impl IntoIterator<Item = usize>, width: usize) -> Vec<String> {
    let padding = "x".repeat(width - 9);
    numbers.into_iter().map(|number| format!("{padding}{number:09}")).collect()
}

pub fn is_swap(command: &RedisCommand) -> bool {
    command.has(STAGED) && command.has(SET)
}

pub fn is_scan(command: &RedisCommand) -> bool {
    command.is("SSCAN") && command.has(SET)
}

pub fn touches_reverse_index(command: &RedisCommand) -> bool {
    command.words.iter().any(|word| word.starts_with(b"a:member:user"))
}
