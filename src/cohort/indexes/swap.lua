-- Makes the staged set KEYS[3] the live set KEYS[2] if it has all of its ARGV[2] members, and clears
-- the intents KEYS[4]. Returns 1 if it did. RENAME over the live set would free it while blocking, so
-- that goes by way of KEYS[5].
if redis.call('SCARD', KEYS[3]) ~= tonumber(ARGV[2]) then
  return 0
end
if redis.call('EXISTS', KEYS[2]) == 1 then
  redis.call('RENAME', KEYS[2], KEYS[5])
end
if ARGV[2] ~= '0' then
  redis.call('RENAME', KEYS[3], KEYS[2])
  redis.call('PERSIST', KEYS[2])
end
redis.call('HSET', KEYS[1], 'size', ARGV[2])
redis.call('UNLINK', KEYS[4], KEYS[5])
return 1
