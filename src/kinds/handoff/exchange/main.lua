-- An acknowledgement or a return may depend on who has been refused, so the caller must know that first.
refusals_version = tonumber(refusals_version) or 0
if #refused > 0 or (known_version ~= '' and tonumber(known_version) ~= refusals_version) then
  local refusals = cjson.decode(redis.call('HGET', record, 'refusals') or '{}')
  if #refused > 0 then
    for peer, reach in pairs(refusals) do
      refusals[peer] = reach > now - 60000 - 2 * lease and reach or nil
    end
    for _, peer in ipairs(refused) do
      refusals[peer] = now + refusal_reach
    end
    -- By the clock, so that no version comes twice after a failover.
    refusals_version = math.max(refusals_version + 1, now)
    redis.call('HSET', record, 'refusals', cjson.encode(refusals), 'refusalsVersion', string.format('%d', refusals_version))
  end
  return {'refusalsVersion', refusals_version, 'refusals', cjson.encode(refusals)}
end

if #acks > 0 then
  local acked, were_all_held = {}, drop_holds(unpack(acks)) == #acks
  for i, id in ipairs(acks) do
    acked[i] = were_all_held and 1 or redis.call('ZREM', deadlines, id)
  end
  redis.call('ZREM', deadlines, unpack(acks))
  say('acked', acked)
end
local lost = {}
for i, id in ipairs(renewals) do
  if redis.call('ZADD', deadlines, 'XX', 'CH', deadline, id) == 0 and not redis.call('ZSCORE', deadlines, id) then
    lost[#lost + 1] = i - 1
  end
end
say('lost', lost)
-- A take whose answer was lost may still be on its way. This mark stops it for ten minutes.
if void ~= '' then
  redis.call('ZADD', deadlines, string.format('%d', now + 600000), void)
end
-- The latest goes back first, which restores the order.
local returned = {}
for i = 1, #returns, 2 do
  returned[#returned + 1] = give_back(returns[i], tonumber(returns[i + 1]))
end
say('returned', returned)
if #searches > 0 and update_index() then
  carry_out_searches()
end
if is_chore then
  collect_extensions()
end
local lapsed = reap and redis.call('ZRANGE', deadlines, string.format('%d', math.min(now, reap)), '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 500) or {}
for _, id in ipairs(lapsed) do
  -- The caller is plainly alive: its own holds lapsed only because Redis stood still.
  if own_part(id) and redis.call('HGET', holds, id) then
    redis.call('ZADD', deadlines, deadline, id)
  else
    give_back(id, 1)
  end
end

local key_type = redis.call('TYPE', queue).ok
local may_take = wanted > 0 and key_type == TYPES[side] and not redis.call('ZSCORE', deadlines, take)
say('redelivered', may_take and take_elements() or 0)

local length = (key_type == 'list' and redis.call('LLEN', queue)) or (key_type == 'zset' and redis.call('ZCARD', queue)) or 0
local held = redis.call('HLEN', holds)
-- With the queue empty, any count is of an element that somebody else has taken.
if reap and length == 0 then
  redis.call('UNLINK', counts)
end
if reap and held == 0 and redis.call('EXISTS', index) == 1 then
  drop_index()
end
if reap and format == '2' and redis.call('EXISTS', large) == 0 then
  redis.call('HSET', record, 'format', 1)
end
say('type', key_type)
say('length', length)
say('held', held)
say('dead', redis.call('XLEN', dead))
say('reaped', #lapsed)
say('takenAt', tonumber(taken_at) or 0)
say('time', now)
return answer
