-- Stores chunk ARGV[3] as intent ARGV[2] in KEYS[2], or with no chunk clears that intent.
if ARGV[3] then
  redis.call('HSET', KEYS[2], ARGV[2], ARGV[3])
else
  redis.call('HDEL', KEYS[2], ARGV[2])
end
