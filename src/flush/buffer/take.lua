-- Seals the list as the segment. If there is a segment, this moves up to ARGV[7] rows to its end.
if lock_has_lapsed() then
  return redis.error_reply('FENCED the legacy lock has lapsed')
end
local waiting = redis.call('LLEN', list)
if ARGV[3] ~= '0' then
  for _ = 1, math.min(waiting, tonumber(ARGV[7])) do
    redis.call('LMOVE', list, segment, 'LEFT', 'RIGHT')
  end
elseif waiting > 0 then
  redis.call('PERSIST', list)
  redis.call('RENAME', list, segment)
end
return store()
