-- Opens every script that changes a buffer, whose own arguments therefore start at 6. The caller's
-- view must still be current: a failover can undo its writes, one that it gave up on can land late,
-- and a resource of another kind can take the list over.
local record, segment, list, dead = unpack(KEYS)
local known_revision, known_rows, owner, ledger = ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
if (redis.call('HGET', record, 'revision') or '0') ~= known_revision
  or redis.call('LLEN', segment) ~= known_rows
  or redis.call('HGET', record, 'owner') ~= owner then
  return redis.error_reply('CHANGED the buffer has changed')
end

-- Stores the ledger, and returns the answer: the segment's length, and room for why a message was
-- not published.
local function store()
  local rows = redis.call('LLEN', segment)
  redis.call('HSET', record, 'format', 2, 'ledger', ledger, 'rows', rows)
  redis.call('HINCRBY', record, 'revision', 1)
  return {rows, false}
end

-- The old flusher's lock may be in another slot, so the caller says until when it is surely ours.
local function has_lapsed(locked_until)
  local time = redis.call('TIME')
  return locked_until ~= '' and time[1] * 1000 + time[2] / 1000 >= tonumber(locked_until)
end
