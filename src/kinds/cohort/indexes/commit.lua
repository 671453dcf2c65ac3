-- Runs the verb, which is SADD or SREM, on the live set with the members that follow, and clears
-- their intent. The record keeps the size that the set should now have.
local record, live, intents, verb, intent = KEYS[1], KEYS[2], KEYS[3], ARGV[2], ARGV[3]
local changed = redis.call(verb, live, unpack(ARGV, 4))
if changed > 0 then
  redis.call('HINCRBY', record, 'size', verb == 'SADD' and changed or -changed)
end
redis.call('HDEL', intents, intent)
