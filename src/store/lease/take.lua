-- Takes or renews the lease in hash KEYS[1] for token ARGV[1], for ARGV[2] milliseconds.
-- Returns 1 if the token now holds it. Only if ARGV[3] is "take" may a new holder come in.
-- The expiry is a field and not a TTL, because a volatile-* policy evicts keys that have one.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local lease = redis.call('HMGET', KEYS[1], 'leaseHolder', 'leaseUntil')
local free = not lease[1] or tonumber(lease[2]) <= now
if lease[1] ~= ARGV[1] and not (free and ARGV[3] == 'take') then
  return 0
end
redis.call('HSET', KEYS[1], 'leaseHolder', ARGV[1], 'leaseUntil', string.format('%d', now + ARGV[2]))
return 1
