-- Returns the rows at offsets ARGV[1] to ARGV[2] of the segment KEYS[1], as far as the first that brings
-- them to ARGV[3] bytes. A row of more than ARGV[4] bytes comes as nil.
local rows, room, limit = redis.call('LRANGE', KEYS[1], ARGV[1], ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
for i = 1, #rows do
  local size = #rows[i]
  if room <= 0 then
    rows[i] = nil
    break
  elseif size > limit then
    rows[i] = false
  else
    room = room - size
  end
end
return rows
