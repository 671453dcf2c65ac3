-- Returns the size of the live set KEYS[2] and the fields of the record KEYS[1], as of one instant.
if not ({set = true, none = true})[redis.call('TYPE', KEYS[2]).ok] then
  return redis.error_reply('WRONGTYPE ' .. KEYS[2] .. ' is not a set')
end
return {redis.call('SCARD', KEYS[2]), redis.call('HGETALL', KEYS[1])}
