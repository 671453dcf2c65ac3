-- Makes the old flusher's lock KEYS[2] hold ARGV[2] for ARGV[3] milliseconds, or with 0 gives it up.
-- Returns 1 if it did. Only if ARGV[4] is 1 may a free lock be taken.
local holder = redis.call('GET', KEYS[2])
if holder ~= ARGV[2] and (holder or ARGV[4] ~= '1') then
  return 0
elseif ARGV[3] == '0' then
  redis.call('DEL', KEYS[2])
else
  redis.call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])
end
return 1
