-- Copies the rows at the offsets in ARGV[7], ARGV[9] and so on to the dead letters, each with the error
-- after it, and then removes the first ARGV[6] rows.
-- Scripts do not roll back, so a missing permission must show before the first copy.
redis.call('LTRIM', segment, 0, -1)
for i = 7, #ARGV, 2 do
  redis.call('XADD', dead, '*', 'element', redis.call('LINDEX', segment, ARGV[i]), 'error', ARGV[i + 1])
end
redis.call('LTRIM', segment, ARGV[6], -1)
return store()
