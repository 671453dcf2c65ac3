//! What the gateway knows of Redis's commands. One that it does not know is taken to have state.

use std::{collections::HashSet, sync::LazyLock};

/// They never block, and leave nothing behind in their connection.
const STATELESS: &str = "append bitcount bitfield bitfield_ro bitop bitpos command copy dbsize decr decrby del dump \
    eval eval_ro evalsha evalsha_ro exists expire expireat expiretime fcall fcall_ro get getbit \
    getdel getex getrange getset hdel hexists hexpire hget hgetall hgetdel hgetex hincrby \
    hincrbyfloat hkeys hlen hmget hmset hrandfield hscan hset hsetex hsetnx hstrlen httl hvals \
    incr incrby incrbyfloat info keys lindex linsert llen lmove lmpop lpop lpos lpush lpushx \
    lrange lrem lset ltrim mget mset msetnx persist pexpire pexpireat pexpiretime pfadd pfcount \
    pfmerge psetex pttl publish pubsub rename renamenx rpop rpoplpush rpush rpushx sadd scan \
    scard sdiff sdiffstore set setbit setex setnx setrange sinter sintercard sinterstore \
    sismember smembers smismember smove sort sort_ro spop spublish srandmember srem sscan strlen \
    sunion sunionstore time touch ttl type unlink xack xadd xautoclaim xclaim xdel xgroup xinfo \
    xlen xpending xrange xrevrange xtrim zadd zcard zcount zdiff zdiffstore zincrby zinter \
    zinterstore zlexcount zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex \
    zrangebyscore zrangestore zrank zrem zremrangebylex zremrangebyrank zremrangebyscore \
    zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion zunionstore";
const STREAMING: &str =
    "monitor psubscribe punsubscribe ssubscribe subscribe sunsubscribe unsubscribe";
const OTHERS: &str = "acl blmove brpoplpush cluster discard exec flushall flushdb function memory multi object \
    readonly reset role script sentinel unwatch wait waitaof watch xread xreadgroup";

/// Whether the command with this `name`, in lower case, can go over a connection that other clients use.
pub fn can_share(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| STATELESS.split(' ').collect());
    NAMES.contains(name)
}

/// Whether Redis may answer it any number of times.
pub fn starts_stream(name: &str) -> bool {
    STREAMING.split(' ').any(|known| known == name)
}

pub fn is_known(name: &str) -> bool {
    can_share(name) || starts_stream(name) || OTHERS.split(' ').any(|known| known == name)
}
