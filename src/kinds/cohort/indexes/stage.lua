-- Adds members to the staged set. The next holder unlinks an abandoned one. The TTL of a week is
-- only for when there never is a next holder.
local staged = KEYS[2]
redis.call('SADD', staged, unpack(ARGV, 2))
redis.call('EXPIRE', staged, 604800)
