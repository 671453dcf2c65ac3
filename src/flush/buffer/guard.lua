-- Opens every script that changes a buffer. KEYS[2] is the segment, KEYS[3] the list, and KEYS[4] the
-- dead letters. The caller's view, of revision ARGV[2] and ARGV[3] rows, must still be current: a
-- failover can undo its writes, and one that it gave up on can land late.
local record, segment, list, dead = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
if (redis.call('HGET', record, 'revision') or '0') ~= ARGV[2] or redis.call('LLEN', segment) ~= tonumber(ARGV[3]) then
  return redis.error_reply('FENCED the buffer has changed')
end

-- Stores the owner ARGV[4] and the ledger ARGV[5], and returns the answer: the segment's length, and
-- room for why a message was not published.
local function store()
  local rows = redis.call('LLEN', segment)
  redis.call('HSET', record, 'format', 1, 'owner', ARGV[4], 'ledger', ARGV[5], 'rows', rows)
  redis.call('HINCRBY', record, 'revision', 1)
  return {rows, false}
end

-- The old flusher's lock may be in another slot, so ARGV[6] says until when it is surely ours.
local function lock_has_lapsed()
  local time = redis.call('TIME')
  return ARGV[6] ~= '' and time[1] * 1000 + time[2] / 1000 >= tonumber(ARGV[6])
end
