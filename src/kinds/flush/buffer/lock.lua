-- Makes the old flusher's lock hold our name for a time, or with 0 gives it up. Returns 1 if it did.
local lock, name, millis, may_take = KEYS[2], ARGV[2], ARGV[3], ARGV[4]
local holder = redis.call('GET', lock)
if holder ~= name and (holder or may_take ~= '1') then
  return 0
elseif millis == '0' then
  redis.call('DEL', lock)
else
  redis.call('SET', lock, name, 'PX', millis)
end
return 1
