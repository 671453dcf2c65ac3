-- Opens every script that changes the live set or its history. Their own keys start at 4, and their own
-- arguments too. With no history, max_bytes is 0.
local record, live, history = KEYS[1], KEYS[2], KEYS[3]
local max_bytes, retention = tonumber(ARGV[2]), tonumber(ARGV[3])
if max_bytes > 0 then
  -- A key of another type must fail the script before it has written anything.
  redis.call('XRANGE', history, '0-1', '0-1')
end

local function weigh(fields)
  local bytes = 100
  for _, text in ipairs(fields) do
    bytes = bytes + #text
  end
  return bytes
end

-- Drops a few entries that are too old, or for which there is no room. Returns whether more may be due.
local function trim()
  local oldest_kept = redis.call('TIME')[1] * 1000 - retention
  for _ = 1, 50 do
    local first = redis.call('XRANGE', history, '-', '+', 'COUNT', 1)[1]
    if not first then
      redis.call('HDEL', record, 'historyBytes', 'historySince')
      return false
    end
    local written = string.match(first[1], '^%d+')
    if tonumber(written) >= oldest_kept and tonumber(redis.call('HGET', record, 'historyBytes') or 0) <= max_bytes then
      redis.call('HSET', record, 'historySince', written)
      return false
    end
    redis.call('XDEL', history, first[1])
    redis.call('HINCRBY', record, 'historyBytes', -weigh(first[2]))
  end
  return true
end

local function log(...)
  local number = redis.call('HINCRBY', record, 'historyEntries', 1)
  if number == 1 then
    -- It may be left from before the cohort was pruned.
    redis.call('UNLINK', history)
  end
  local fields = {'n', string.format('%d', number), ...}
  redis.call('XADD', history, '*', unpack(fields))
  if redis.call('HINCRBY', record, 'historyBytes', weigh(fields)) > max_bytes then
    trim()
  end
end

-- The verb is SADD or SREM.
local function log_members(verb, members)
  local change, text = verb == 'SADD' and 'entered' or 'left', table.concat(members, '\n')
  if not string.find(table.concat(members), '\n', 1, true) then
    log('change', change, 'count', tostring(#members), 'members', text)
    return
  end
  -- Only a set that Weir adopted can have a member with a line break.
  for _, member in ipairs(members) do
    log('change', change, 'count', '1', 'members', member)
  end
end

-- Runs the verb on the live set. The record keeps the size that the set should now have.
local function change_set(verb, members)
  local changed = redis.call(verb, live, unpack(members))
  if changed > 0 then
    redis.call('HINCRBY', record, 'size', verb == 'SADD' and changed or -changed)
  end
  if max_bytes > 0 then
    log_members(verb, members)
  end
end
