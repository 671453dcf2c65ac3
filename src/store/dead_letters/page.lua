-- Returns letters of stream KEYS[1] from past id ARGV[1], until there are ARGV[2] or they hold ARGV[3] bytes.
local page, after, bytes = {}, ARGV[1], 0
while #page < tonumber(ARGV[2]) and bytes < tonumber(ARGV[3]) do
  local letter = redis.call('XRANGE', KEYS[1], '(' .. after, '+', 'COUNT', 1)[1]
  if not letter then
    break
  end
  page[#page + 1], after = letter, letter[1]
  bytes = bytes + #letter[2][2] + #letter[2][4]
end
return page
