-- Makes the staged set the live set if it has all of its members, and clears the intents. Returns 1
-- if it did. RENAME over the live set would free it while blocking, so that is retired first.
local staged, intents, retired, unlogged = KEYS[4], KEYS[5], KEYS[6], KEYS[7]
local size, removals, additions = ARGV[4], ARGV[5], ARGV[6]
if redis.call('SCARD', staged) ~= tonumber(size) then
  return 0
end
if redis.call('EXISTS', live) == 1 then
  redis.call('RENAME', live, retired)
end
if size ~= '0' then
  redis.call('RENAME', staged, live)
  redis.call('PERSIST', live)
end
redis.call('HSET', record, 'size', size)
if max_bytes > 0 then
  -- The intents are the change, in so many chunks of each verb. It is too large to log here.
  redis.call('HSET', intents, 'SREM', removals, 'SADD', additions)
  redis.call('RENAME', intents, unlogged)
end
redis.call('UNLINK', intents, retired)
return 1
