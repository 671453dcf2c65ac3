-- Runs the verb, which is SADD or SREM, on the live set with the members that follow, and clears
-- their intent.
local intents, verb, intent = KEYS[4], ARGV[4], ARGV[5]
change_set(verb, {unpack(ARGV, 6)})
redis.call('HDEL', intents, intent)
