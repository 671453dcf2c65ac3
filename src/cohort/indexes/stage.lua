-- Adds members to the staged set KEYS[2]. The next holder unlinks an abandoned one. The TTL of a week
-- is only for when there never is a next holder.
redis.call('SADD', KEYS[2], unpack(ARGV, 2))
redis.call('EXPIRE', KEYS[2], 604800)
