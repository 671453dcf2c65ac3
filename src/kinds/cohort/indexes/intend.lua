-- Stores a chunk as an intent, or with no chunk clears that intent.
local intents, intent, chunk = KEYS[2], ARGV[2], ARGV[3]
if chunk then
  redis.call('HSET', intents, intent, chunk)
else
  redis.call('HDEL', intents, intent)
end
