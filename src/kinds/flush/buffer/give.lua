-- Takes the last rows off the segment. If they are unsent, they go back to the head of the list.
local locked_until, count, are_unsent = ARGV[6], ARGV[7], ARGV[8]
if has_lapsed(locked_until) then
  return redis.error_reply('CHANGED the legacy lock has lapsed')
end
if are_unsent == '1' then
  for _ = 1, tonumber(count) do
    redis.call('LMOVE', segment, list, 'RIGHT', 'LEFT')
  end
else
  redis.call('LTRIM', segment, 0, -1 - count)
end
return store()
