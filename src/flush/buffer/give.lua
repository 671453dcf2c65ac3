-- Takes the last ARGV[7] rows off the segment. If ARGV[8] is 1 they go back to the head of the list.
if lock_has_lapsed() then
  return redis.error_reply('FENCED the legacy lock has lapsed')
end
if ARGV[8] == '1' then
  for _ = 1, tonumber(ARGV[7]) do
    redis.call('LMOVE', segment, list, 'RIGHT', 'LEFT')
  end
else
  redis.call('LTRIM', segment, 0, -1 - ARGV[7])
end
return store()
