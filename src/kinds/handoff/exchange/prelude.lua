-- Every change to one queue, in one step. An element is always in the queue, in the holds, or in the
-- dead letters, unless it has been acknowledged.
local queue, record, holds, deadlines, counts, index, extensions, dead = unpack(KEYS)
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

-- A hold is "SIDE DELIVERIES SCORE ELEMENT".
local function read_hold(hold)
  local from, deliveries, score, start = string.match(hold, '^(%a+) (%d+) (%S*) ()')
  return string.sub(hold, start), from, deliveries, score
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

