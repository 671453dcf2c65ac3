-- Returns 1 if the token now holds the lease. The action is "take", "renew", which lets no new holder
-- in, or "probe", which only fails if the user could not take the lease or give it up.
-- The expiry is a field and not a TTL, because a volatile-* policy evicts keys that have one.
local hash, token, millis, action = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local holder, expiry = unpack(redis.call('HMGET', hash, 'leaseHolder', 'leaseUntil'))
if action == 'probe' then
  for _, command in ipairs({'hset', 'hdel'}) do
    if not redis.acl_check_cmd(command, hash, 'leaseHolder', 'leaseUntil') then
      return redis.error_reply("NOPERM the user may not run '" .. command .. "' on " .. hash)
    end
  end
  return 0
end
local free = not holder or tonumber(expiry) <= now
if holder ~= token and not (free and action == 'take') then
  return 0
end
redis.call('HSET', hash, 'leaseHolder', token, 'leaseUntil', string.format('%d', now + millis))
return 1
