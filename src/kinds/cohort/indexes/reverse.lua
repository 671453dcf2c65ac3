-- Runs the verb, which is SADD or SREM, with the cohort's id on each member's key.
-- A key of another type lists no cohort, so there is nothing to remove from it.
local verb, cohort, keys, call = ARGV[2], ARGV[3], KEYS, redis.pcall
for i = 2, #keys do
  local reply = call(verb, keys[i], cohort)
  if reply ~= 1 and reply ~= 0 then
    if string.sub(reply.err, 1, 9) ~= 'WRONGTYPE' then
      return reply
    elseif verb == 'SADD' then
      return redis.error_reply('WRONGTYPE ' .. keys[i] .. ' is not a set')
    end
  end
end
