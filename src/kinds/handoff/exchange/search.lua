-- Finding a hold by its element, for a verdict that comes on another connection than the one that took it.
--
-- Holds are indexed only when somebody searches, so consumers that never do pay nothing. An entry is
-- "SHA1 ID", and may outlive its hold.

local function drop_index()
  redis.call('UNLINK', index)
  redis.call('HDEL', record, 'indexedTo')
end

-- Indexes the holds that were taken or renewed since the last time. Returns false if more are left.
local function update_index()
  if redis.call('ZCARD', index) > 2 * redis.call('HLEN', holds) + 1000 then
    drop_index()
  end
  local from = redis.call('HGET', record, 'indexedTo') or '-inf'
  local far = redis.call('ZRANGE', deadlines, from, '+inf', 'BYSCORE', 'LIMIT', 2000, 1, 'WITHSCORES')[2]
  local has_more = far and tonumber(far) < tonumber(deadline)
  for _, id in ipairs(redis.call('ZRANGE', deadlines, from, has_more and far or '+inf', 'BYSCORE')) do
    local hold = redis.call('HGET', holds, id)
    if hold then
      redis.call('ZADD', index, 0, redis.sha1hex((read_hold(id, hold))) .. ' ' .. id)
    end
  end
  redis.call('HSET', record, 'indexedTo', has_more and '(' .. far or deadline)
  return not has_more
end

-- The ids of up to `most` holds whose element has `digest`.
local function find(digest, most)
  local ids = {}
  while #ids < most do
    local entry = redis.call('ZRANGE', index, '[' .. digest .. ' ', '(' .. digest .. '!', 'BYLEX', 'LIMIT', #ids, 1)[1]
    if not entry then
      break
    elseif redis.call('ZSCORE', deadlines, string.sub(entry, 42)) then
      ids[#ids + 1] = string.sub(entry, 42)
    else
      redis.call('ZREM', index, entry)
    end
  end
  return ids
end

local function carry_out_searches()
  local found, settled = {}, {}
  for i = 1, #searches, 2 do
    -- Under NextPop, the consumer would go on to acknowledge its own hold too, if this took another's.
    local verdict, ids = searches[i], find(searches[i + 1], is_next_pop and 2 or 1)
    found[#found + 1] = #ids
    if #ids == 1 and verdict == 'Extend' then
      -- Any of the equal elements may be the one that is meant.
      for _, id in ipairs(find(searches[i + 1], 100)) do
        redis.call('ZADD', extensions, string.format('%d', now), id)
      end
    elseif #ids == 1 then
      if verdict == 'Ack' then
        drop_holds(ids[1])
      end
      give_back(ids[1], 1)
      settled[#settled + 1] = own_part(ids[1]) or nil
    end
  end
  say('found', found)
  say('settled', settled)
end

-- Tells the caller which of its holds have been extended. Only it knows when they are due.
local function collect_extensions()
  local extended, entries = {}, redis.call('ZRANGE', extensions, 0, -1, 'WITHSCORES')
  for i = 1, #entries, 2 do
    local own = own_part(entries[i])
    if own or entries[i + 1] + 2 * lease < now then
      extended[#extended + 1] = own or nil
      redis.call('ZREM', extensions, entries[i])
    end
  end
  say('extended', extended)
end

