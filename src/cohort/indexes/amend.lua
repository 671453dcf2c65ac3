-- Sets fields of the record from the pairs in ARGV. An empty value deletes its field.
-- It also clears any TTL from the record and from the live set KEYS[2].
for i = 2, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    redis.call('HDEL', KEYS[1], ARGV[i])
  else
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  end
end
redis.call('PERSIST', KEYS[1])
redis.call('PERSIST', KEYS[2])
