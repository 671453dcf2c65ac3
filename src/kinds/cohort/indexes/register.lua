-- Replaces a cohort's entry in the registry, if it is still the old one. An empty value means no
-- entry. Returns 1 if it was replaced.
local registry, cohort, old, new = KEYS[2], ARGV[2], ARGV[3], ARGV[4]
if (redis.call('HGET', registry, cohort) or '') ~= old then
  return 0
end
if new == '' then
  redis.call('HDEL', registry, cohort)
else
  redis.call('HSET', registry, cohort, new)
end
return 1
