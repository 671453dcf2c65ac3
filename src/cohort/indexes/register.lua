-- Replaces the entry of cohort ARGV[2] in the registry KEYS[2] with ARGV[4], if it is still ARGV[3].
-- An empty value means no entry. Returns 1 if it was replaced.
if (redis.call('HGET', KEYS[2], ARGV[2]) or '') ~= ARGV[3] then
  return 0
end
if ARGV[4] == '' then
  redis.call('HDEL', KEYS[2], ARGV[2])
else
  redis.call('HSET', KEYS[2], ARGV[2], ARGV[4])
end
return 1
