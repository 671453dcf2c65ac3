-- Returns the record KEYS[1], and the lengths of the segment, the list and the dead letters.
for i, wanted in ipairs({'hash', 'list', 'list', 'stream'}) do
  local found = redis.call('TYPE', KEYS[i]).ok
  if found ~= wanted and found ~= 'none' then
    return redis.error_reply('WRONGTYPE ' .. KEYS[i] .. ' is not a ' .. wanted)
  end
end
return {redis.call('HGETALL', KEYS[1]), redis.call('LLEN', KEYS[2]), redis.call('LLEN', KEYS[3]), redis.call('XLEN', KEYS[4])}
