-- Every change to one queue, in one step. An element is always in the queue, in the holds, or in the
-- dead letters, unless it has been acknowledged.
local queue, record, holds, deadlines, counts, dead = unpack(KEYS)
local owner, lease, max_deliveries = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local take, side, wanted, void, reap = ARGV[4], ARGV[5], tonumber(ARGV[6]), ARGV[7], tonumber(ARGV[8])
local session, at = ARGV[9], 10
local function next_list()
  local length = tonumber(ARGV[at])
  at = at + length + 1
  return {unpack(ARGV, at - length, at - 1)}
end
local acks, returns, renewals = next_list(), next_list(), next_list()

local recorded_owner, format, taken_at = unpack(redis.call('HMGET', record, 'owner', 'format', 'takenAt'))
if format and format ~= '1' then
  return 'format'
elseif recorded_owner ~= owner then
  return 'unclaimed'
elseif not format then
  redis.call('HSET', record, 'format', 1)
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local deadline = string.format('%d', now + lease)
local TYPES = {Left = 'list', Right = 'list', Min = 'zset', Max = 'zset'}

-- Elements go back as they were, so their deliveries are counted beside the queue, by content. Equal
-- elements cannot be told apart, so each content has a bag: how many have each count.
local function remember(element, deliveries)
  local digest = redis.sha1hex(element)
  local bag, count = cjson.decode(redis.call('HGET', counts, digest) or '{}'), tostring(deliveries)
  bag[count] = (bag[count] or 0) + 1
  redis.call('HSET', counts, digest, cjson.encode(bag))
end

local function recall(element)
  local digest = redis.sha1hex(element)
  local bag, most = cjson.decode(redis.call('HGET', counts, digest) or '{}'), 0
  for count in pairs(bag) do
    most = math.max(most, tonumber(count))
  end
  if most > 0 then
    local count = tostring(most)
    bag[count] = bag[count] > 1 and bag[count] - 1 or nil
    if next(bag) then
      redis.call('HSET', counts, digest, cjson.encode(bag))
    else
      redis.call('HDEL', counts, digest)
    end
  end
  return most
end

-- A hold is "SIDE DELIVERIES SCORE ELEMENT". It goes only once its element is somewhere else.
local function give_back(id, cost)
  local hold = redis.call('HGET', holds, id)
  if hold then
    local from, deliveries, score, start = string.match(hold, '^(%a+) (%d+) (%S*) ()')
    local element, type = string.sub(hold, start), redis.call('TYPE', queue).ok
    deliveries = deliveries + cost
    local fault = (type ~= 'none' and type ~= TYPES[from] and 'the queue has become a ' .. type)
      or (cost > 0 and deliveries >= max_deliveries and 'not acknowledged in ' .. deliveries .. ' deliveries')
    if fault then
      redis.call('XADD', dead, '*', 'element', element, 'error', fault, unpack(score == '' and {} or {'score', score}))
    elseif score == '' then
      redis.call(from == 'Left' and 'LPUSH' or 'RPUSH', queue, element)
    else
      redis.call('ZADD', queue, 'NX', score, element)
    end
    if not fault and deliveries > 0 then
      remember(element, deliveries)
    end
    redis.call('HDEL', holds, id)
  end
  redis.call('ZREM', deadlines, id)
end

local acked = {}
for i, id in ipairs(acks) do
  acked[i] = redis.call('HDEL', holds, id)
end
if #acks > 0 then
  redis.call('ZREM', deadlines, unpack(acks))
end
local lost = {}
for i, id in ipairs(renewals) do
  if redis.call('ZADD', deadlines, 'XX', 'CH', deadline, id) == 0 and not redis.call('ZSCORE', deadlines, id) then
    lost[#lost + 1] = i - 1
  end
end
-- A take whose answer was lost may still be on its way. This mark stops it for ten minutes.
if void ~= '' then
  redis.call('ZADD', deadlines, string.format('%d', now + 600000), void)
end
-- The latest goes back first, which restores the order.
for i = 1, #returns, 2 do
  give_back(returns[i], tonumber(returns[i + 1]))
end
local lapsed = reap and redis.call('ZRANGE', deadlines, string.format('%d', math.min(now, reap)), '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 500) or {}
for _, id in ipairs(lapsed) do
  -- The caller is plainly alive: its own holds lapsed only because Redis stood still.
  if string.sub(id, 1, #session) == session and redis.call('HGET', holds, id) then
    redis.call('ZADD', deadlines, deadline, id)
  else
    give_back(id, 1)
  end
end

local type, taken, redelivered, bytes = redis.call('TYPE', queue).ok, {}, 0, 0
if wanted > 0 and type == TYPES[side] and not redis.call('ZSCORE', deadlines, take) then
  -- Scripts do not roll back, so a missing permission must show before the first pop.
  redis.call('HSET', record, 'takenAt', string.format('%d', now))
  redis.call('ZADD', deadlines, 'XX', deadline, take)
  redis.call('HGET', holds, take)
  local counted, stride = redis.call('EXISTS', counts) == 1, type == 'list' and 1 or 2
  local pop = ({Left = 'LPOP', Right = 'RPOP', Min = 'ZPOPMIN', Max = 'ZPOPMAX'})[side]
  local step, largest = 1, 1
  while #taken < 2 * wanted and bytes < 4194304 do
    local popped, fields, members = redis.call(pop, queue, math.min(step, wanted - #taken / 2)) or {}, {}, {}
    if #popped == 0 then
      break
    end
    for i = 1, #popped, stride do
      local element, score, id = popped[i], stride == 2 and popped[i + 1] or '', string.format('%s%03x', take, #taken / 2)
      local deliveries = counted and recall(element) or 0
      fields[#fields + 1], fields[#fields + 2] = id, side .. ' ' .. deliveries .. ' ' .. score .. ' ' .. element
      members[#members + 1], members[#members + 2] = deadline, id
      taken[#taken + 1], taken[#taken + 2] = element, score
      redelivered, bytes, largest = redelivered + math.min(deliveries, 1), bytes + #element, math.max(largest, #element)
    end
    redis.call('HSET', holds, unpack(fields))
    redis.call('ZADD', deadlines, unpack(members))
    step = math.min(32, math.ceil((4194304 - bytes) / largest))
  end
end

local length = (type == 'list' and redis.call('LLEN', queue)) or (type == 'zset' and redis.call('ZCARD', queue)) or 0
-- With the queue empty, any count is of an element that somebody else has taken.
if reap and length == 0 then
  redis.call('UNLINK', counts)
end
return {
  'type', type, 'length', length, 'held', redis.call('HLEN', holds), 'dead', redis.call('XLEN', dead),
  'reaped', #lapsed, 'redelivered', redelivered, 'acked', acked, 'lost', lost, 'taken', taken,
  'takenAt', tonumber(taken_at) or 0, 'time', now,
}
