-- Returns the segment's rows between two offsets, in lists, until they fill the room. A row of more
-- bytes than the limit comes as its size.
--
-- Redis cannot tell a row's size without copying the row. So this reads a few rows at a time, and
-- fewer once they are large.
local segment = KEYS[1]
local offset, last, room = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local longest_step, step, limit = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
-- Large rows mostly come in runs, and the last row shows one that starts within this page.
if step == longest_step and last - offset > step then
  local size = #(redis.call('LINDEX', segment, last) or '') + 1
  longest_step = math.max(1, math.min(longest_step, math.floor(room / size)))
  step = longest_step
end
local page = {}
while offset <= last and room > 0 do
  local rows = redis.call('LRANGE', segment, offset, math.min(offset + step - 1, last))
  local count, largest = #rows, 1
  if count == 0 then
    break
  end
  for i = 1, count do
    if room <= 0 then
      rows[i] = nil
    else
      local size = #rows[i]
      room = room - size
      if size > largest then
        largest = size
      end
      if size > limit then
        rows[i] = size
      end
    end
  end
  page[#page + 1], offset = rows, offset + count
  step = math.max(1, math.min(longest_step, math.floor(room / largest)))
end
return page
