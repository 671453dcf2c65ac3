-- Deletes the given fields from the record, which leaves only the lease. The hash goes when that is
-- released. The TTL of an hour is for a holder that dies first.
local record = KEYS[1]
redis.call('HDEL', record, unpack(ARGV, 2))
redis.call('EXPIRE', record, 3600)
