-- Returns the segment's rows between two offsets, as far as the first that fills the room.
-- A row of more bytes than the limit comes as nil.
local segment, first, last = KEYS[1], ARGV[1], ARGV[2]
local rows = redis.call('LRANGE', segment, first, last)
local room, limit = tonumber(ARGV[3]), tonumber(ARGV[4])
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
