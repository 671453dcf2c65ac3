-- Removes up to 100 letters with ids from ARGV[1] to ARGV[2] from stream KEYS[1], and returns how many.
-- With a queue KEYS[2], each goes back to that first.
local removed, bytes = 0, 0
while removed < 100 and bytes < 1048576 do
  local letter = redis.call('XRANGE', KEYS[1], ARGV[1], ARGV[2], 'COUNT', 1)[1]
  if not letter then
    break
  end
  local element, score = letter[2][2], letter[2][6]
  if KEYS[2] and score then
    redis.call('ZADD', KEYS[2], 'NX', score, element)
  elseif KEYS[2] then
    redis.call('RPUSH', KEYS[2], element)
  end
  removed, bytes = removed + redis.call('XDEL', KEYS[1], letter[1]), bytes + #element
end
return removed
