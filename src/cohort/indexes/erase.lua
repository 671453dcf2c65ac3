-- Deletes the fields in ARGV from the record, which leaves only the lease. The hash goes when that is
-- released. The TTL of an hour is for a holder that dies first.
redis.call('HDEL', KEYS[1], unpack(ARGV, 2))
redis.call('EXPIRE', KEYS[1], 3600)
