-- Seals the list as the segment. If there is a segment, this moves some rows to its end.
local locked_until, most_rows = ARGV[6], ARGV[7]
if has_lapsed(locked_until) then
  return redis.error_reply('CHANGED the legacy lock has lapsed')
end
local waiting = redis.call('LLEN', list)
if known_rows > 0 then
  for _ = 1, math.min(waiting, tonumber(most_rows)) do
    redis.call('LMOVE', list, segment, 'LEFT', 'RIGHT')
  end
elseif waiting > 0 then
  redis.call('PERSIST', list)
  redis.call('RENAME', list, segment)
end
return store()
