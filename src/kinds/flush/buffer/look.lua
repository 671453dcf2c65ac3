-- Returns the record, and the lengths of the segment, the list and the dead letters.
local record, segment, list, dead = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
for i, wanted in ipairs({'hash', 'list', 'list', 'stream'}) do
  local found = redis.call('TYPE', KEYS[i]).ok
  if found == 'stream' and KEYS[i] == list then
    return redis.error_reply('STREAM ' .. list)
  elseif found ~= wanted and found ~= 'none' then
    return redis.error_reply('WRONGTYPE ' .. KEYS[i] .. ' is not a ' .. wanted)
  end
end
return {redis.call('HGETALL', record), redis.call('LLEN', segment), redis.call('LLEN', list), redis.call('XLEN', dead)}
