-- Moves one chunk of a change that was swapped in to the history. Returns 1 if there may be more.
local unlogged = KEYS[4]
for _, verb in ipairs({'SREM', 'SADD'}) do
  if tonumber(redis.call('HGET', unlogged, verb) or 0) > 0 then
    local name = verb .. '-' .. redis.call('HINCRBY', unlogged, verb, -1)
    local chunk, members, at = redis.call('HGET', unlogged, name), {}, 1
    while at <= #chunk do
      local low, high = string.byte(chunk, at, at + 1)
      local next_at = at + 2 + low + 256 * high
      members[#members + 1] = string.sub(chunk, at + 2, next_at - 1)
      at = next_at
    end
    log_members(verb, members)
    redis.call('HDEL', unlogged, name)
    return 1
  end
end
redis.call('UNLINK', unlogged)
return 0
