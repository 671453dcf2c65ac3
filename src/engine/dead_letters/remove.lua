-- Removes up to 100 letters in a range of ids from the stream, and returns how many.
-- If a queue is given, each goes back to that first.
local stream, queue, first_id, last_id = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local removed, bytes = 0, 0
while removed < 100 and bytes < 1048576 do
  local letter = redis.call('XRANGE', stream, first_id, last_id, 'COUNT', 1)[1]
  if not letter then
    break
  end
  local id, fields = unpack(letter)
  local _, element, _, _, _, score = unpack(fields)
  if queue and score then
    redis.call('ZADD', queue, 'NX', score, element)
  elseif queue then
    redis.call('RPUSH', queue, element)
  end
  removed, bytes = removed + redis.call('XDEL', stream, id), bytes + #element
end
return removed
