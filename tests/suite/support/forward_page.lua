-- ARGV: cursor, set key. Returns the next cursor, and members that each follow their length.
local page = redis.call('SSCAN', ARGV[2], ARGV[1], 'COUNT', 5000)
local found = {}
for i, member in ipairs(page[2]) do
  found[i] = struct.pack('>I4c0', #member, member)
end
return { page[1], table.concat(found) }
