-- Makes the staged set the live set if it has all of its members, and clears the intents. Returns 1
-- if it did. RENAME over the live set would free it while blocking, so that is retired first.
local record, live, staged, intents, retired, size = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5], ARGV[2]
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
redis.call('UNLINK', intents, retired)
return 1
