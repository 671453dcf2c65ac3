-- Removes up to 100 letters from the stream, and returns how many. The arguments are ranges, each a
-- first and a last id. If a queue is given, each letter's element goes back to that first.
local stream, queue = KEYS[1], KEYS[2]
local removed, bytes, range = 0, 0, 1
while range < #ARGV and removed < 100 and bytes < 1048576 do
  local first_id, last_id = ARGV[range], ARGV[range + 1]
  local letter = redis.call('XRANGE', stream, first_id, last_id, 'COUNT', 1)[1]
  if letter then
    local id, fields = unpack(letter)
    local _, element, _, _, third_name, third = unpack(fields)
    if queue and third_name == 'score' then
      redis.call('ZADD', queue, 'NX', third, element)
    elseif queue then
      redis.call('RPUSH', queue, element)
    end
    removed, bytes = removed + redis.call('XDEL', stream, id), bytes + #element
  else
    range = range + 2
  end
end
return removed
