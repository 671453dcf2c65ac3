-- Returns 1 if the token now holds the lease. The action is "take", or "renew", which lets no new holder in.
-- The expiry is a field and not a TTL, because a volatile-* policy evicts keys that have one.
local hash, token, millis, action = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local holder, expiry = unpack(redis.call('HMGET', hash, 'leaseHolder', 'leaseUntil'))
local free = not holder or tonumber(expiry) <= now
if holder ~= token and not (free and action == 'take') then
  return 0
end
redis.call('HSET', hash, 'leaseHolder', token, 'leaseUntil', string.format('%d', now + millis))
return 1
