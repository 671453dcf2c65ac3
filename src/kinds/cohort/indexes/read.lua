-- Returns the size of the live set and the fields of the record, as of one instant.
local record, live = KEYS[1], KEYS[2]
if not ({set = true, none = true})[redis.call('TYPE', live).ok] then
  return redis.error_reply('WRONGTYPE ' .. live .. ' is not a set')
end
return {redis.call('SCARD', live), redis.call('HGETALL', record)}
