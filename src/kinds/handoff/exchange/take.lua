-- Moves up to `wanted` elements, or about 4 MiB, from a queue of the right type into the holds.
local function take_elements()
  -- Scripts do not roll back, so a missing permission must show before the first pop.
  redis.call('HSET', record, 'takenAt', string.format('%d', now))
  redis.call('ZADD', deadlines, 'XX', deadline, take)
  redis.call('HGET', holds, take)
  local counted, stride = redis.call('EXISTS', counts) == 1, TYPES[side] == 'list' and 1 or 2
  local pop = ({Left = 'LPOP', Right = 'RPOP', Min = 'ZPOPMIN', Max = 'ZPOPMAX'})[side]
  local taken, redelivered, bytes, largest = {}, 0, 0, expected_size
  while #taken < 2 * wanted and bytes < 4194304 do
    local step = math.min(32, wanted - #taken / 2, largest > 0 and math.ceil((4194304 - bytes) / largest) or 1)
    local popped, fields, members = redis.call(pop, queue, step) or {}, {}, {}
    if #popped == 0 then
      break
    end
    for i = 1, #popped, stride do
      local element, score, id = popped[i], stride == 2 and popped[i + 1] or '', string.format('%s%03x', take, #taken / 2)
      local deliveries = counted and recall(element) or 0
      -- Turning a number into text is slow.
      local start = deliveries == 0 and side .. ' 0 ' or side .. ' ' .. deliveries .. ' '
      local is_large = #element > 16384
      if is_large then
        format = '2'
        redis.call('HSET', record, 'format', format)
        redis.call('HSET', large, id, element)
      end
      fields[#fields + 1], fields[#fields + 2] = id, start .. score .. ' ' .. (is_large and '' or element)
      members[#members + 1], members[#members + 2] = deadline, id
      taken[#taken + 1], taken[#taken + 2] = element, score
      redelivered, bytes, largest = redelivered + math.min(deliveries, 1), bytes + #element, math.max(largest, #element, 1)
    end
    redis.call('HSET', holds, unpack(fields))
    redis.call('ZADD', deadlines, unpack(members))
  end
  say('taken', taken)
  return redelivered
end

