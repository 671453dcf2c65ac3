-- Returns the stream's letters from past an id, until there are enough or they are large enough.
local stream, after, most_letters, most_bytes = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local page, bytes = {}, 0
while #page < most_letters and bytes < most_bytes do
  local letter = redis.call('XRANGE', stream, '(' .. after, '+', 'COUNT', 1)[1]
  if not letter then
    break
  end
  local id, fields = unpack(letter)
  local _, element, _, cause = unpack(fields)
  page[#page + 1], after = letter, id
  bytes = bytes + #element + #cause
end
return page
