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

-- A hold goes only once its element is somewhere else. Returns 1 if it was there, and 0 if not.
local function give_back(id, cost)
  local hold = redis.call('HGET', holds, id)
  if hold then
    local element, from, deliveries, score = read_hold(id, hold)
    local type = redis.call('TYPE', queue).ok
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
    drop_holds(id)
  end
  redis.call('ZREM', deadlines, id)
  return hold and 1 or 0
end

