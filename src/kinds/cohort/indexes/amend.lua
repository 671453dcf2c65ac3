-- Sets fields of the record from the pairs that follow the fence. An empty value deletes its field.
-- It also clears any TTL from the record and from the live set.
local record, live = KEYS[1], KEYS[2]
for i = 2, #ARGV, 2 do
  local field, value = ARGV[i], ARGV[i + 1]
  if value == '' then
    redis.call('HDEL', record, field)
  else
    redis.call('HSET', record, field, value)
  end
end
redis.call('PERSIST', record)
redis.call('PERSIST', live)
