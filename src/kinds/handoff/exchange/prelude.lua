-- Every change to one queue, in one step. An element is always in the queue, in the holds, or in the
-- dead letters, unless it has been acknowledged.
local queue, record, holds, deadlines, counts, index, extensions, large, dead = unpack(KEYS)
local owner, lease, max_deliveries = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local take, side, wanted, expected_size = ARGV[4], ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7])
local void, reap, session = ARGV[8], tonumber(ARGV[9]), ARGV[10]
local is_chore, is_next_pop, known_version, refusal_reach = ARGV[11] == '1', ARGV[12] == '1', ARGV[13], ARGV[14]
local at = 15
local function next_list()
  local length = tonumber(ARGV[at])
  at = at + length + 1
  return {unpack(ARGV, at - length, at - 1)}
end
local acks, returns, renewals, searches, refused = next_list(), next_list(), next_list(), next_list(), next_list()

local recorded_owner, format, taken_at, refusals_version =
  unpack(redis.call('HMGET', record, 'owner', 'format', 'takenAt', 'refusalsVersion'))
if format and format ~= '1' and format ~= '2' then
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

-- A hold is "SIDE DELIVERIES SCORE ELEMENT". A large element is kept apart, since joining it to the rest takes
-- as long as all else. The format is 2 only while there may be such a one, so that 1's gateways work otherwise.
local function read_hold(id, hold)
  local from, deliveries, score, start = string.match(hold, '^(%a+) (%d+) (%S*) ()')
  local apart = format == '2' and start > #hold and redis.call('HGET', large, id)
  return apart or string.sub(hold, start), from, deliveries, score
end

-- Returns how many of them there were.
local function drop_holds(...)
  if format == '2' then
    redis.call('HDEL', large, ...)
  end
  return redis.call('HDEL', holds, ...)
end

-- The rest of a hold's id, if the caller made it.
local function own_part(id)
  return string.sub(id, 1, #session) == session and string.sub(id, #session + 1)
end

local answer = {}
local function say(name, value)
  if type(value) ~= 'table' or #value > 0 then
    answer[#answer + 1], answer[#answer + 2] = name, value
  end
end

