-- Runs ARGV[2], which is SADD or SREM, on the live set KEYS[2] with the members from ARGV[4] on, and
-- clears their intent ARGV[3] from KEYS[3]. The record keeps the size that the set should now have.
local changed = redis.call(ARGV[2], KEYS[2], unpack(ARGV, 4))
if changed > 0 then
  redis.call('HINCRBY', KEYS[1], 'size', ARGV[2] == 'SADD' and changed or -changed)
end
redis.call('HDEL', KEYS[3], ARGV[3])
