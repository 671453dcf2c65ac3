-- Sets fields of the record from pairs of arguments. An empty value deletes its field. The first
-- argument counts those at the end, which are the fields of an entry for the history, if there is one.
-- It also clears any TTL from the record and from the live set.
local entry_from = #ARGV - ARGV[4] + 1
if entry_from <= #ARGV then
  log(unpack(ARGV, entry_from))
end
for i = 5, entry_from - 1, 2 do
  local field, value = ARGV[i], ARGV[i + 1]
  if value == '' then
    redis.call('HDEL', record, field)
  else
    redis.call('HSET', record, field, value)
  end
end
redis.call('PERSIST', record)
redis.call('PERSIST', live)
