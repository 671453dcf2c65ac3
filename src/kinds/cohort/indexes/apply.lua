-- Changes both indexes in one step, which needs no intent. Each member is its key, less a prefix and a
-- suffix of the given lengths. If a key fails, the members before it still change in both.
local verb, cohort, first, last = ARGV[4], ARGV[5], ARGV[6] + 1, -ARGV[7] - 1
-- A key of another type must fail the script before it has written anything.
redis.call('SCARD', live)
local failure, failed_at = link(verb, cohort, 4)
local members, keys, sub = {}, KEYS, string.sub
for i = 4, (failed_at or #keys + 1) - 1 do
  members[i - 3] = sub(keys[i], first, last)
end
if #members > 0 then
  change_set(verb, members)
end
return failure
