-- Runs the verb, which is SADD or SREM, with the cohort's id on each member's key, from KEYS[first] on.
-- If one fails, it returns the error and that key's index.
-- A key of another type lists no cohort, so there is nothing to remove from it.
local function link(verb, cohort, first)
  local keys, call = KEYS, redis.pcall
  for i = first, #keys do
    local reply = call(verb, keys[i], cohort)
    if reply ~= 1 and reply ~= 0 then
      if string.sub(reply.err, 1, 9) ~= 'WRONGTYPE' then
        return reply, i
      elseif verb == 'SADD' then
        return redis.error_reply('WRONGTYPE ' .. keys[i] .. ' is not a set'), i
      end
    end
  end
end
