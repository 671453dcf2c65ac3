-- Gives up the lease. Redis drops the hash if nothing else is in it.
return redis.call('HDEL', lease_hash, 'leaseHolder', 'leaseUntil')
