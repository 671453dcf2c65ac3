-- ARGV: cursor, key prefix, cohort id. Returns the next cursor, and members that each follow their
-- length.
local prefix, cohort = ARGV[2], ARGV[3]
local pattern = prefix:gsub('[%*%?%[%]\\]', '\\%0') .. '*'
local page = redis.call('SCAN', ARGV[1], 'MATCH', pattern, 'COUNT', 5000)
local found = {}
for _, key in ipairs(page[2]) do
  if redis.call('SISMEMBER', key, cohort) == 1 then
    found[#found + 1] = struct.pack('>I4c0', #key - #prefix, key:sub(#prefix + 1))
  end
end
return { page[1], table.concat(found) }
