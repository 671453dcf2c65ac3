-- Opens every fenced script, whose own keys and arguments therefore start at 2.
-- The fence is the holder's token. A Cluster node cannot see the lease's hash from another slot, so
-- there the fence is "@" and a deadline on this node's own clock.
local lease_hash, fence = KEYS[1], ARGV[1]
if string.sub(fence, 1, 1) == '@' then
  local time = redis.call('TIME')
  if time[1] * 1000 + time[2] / 1000 >= tonumber(string.sub(fence, 2)) then
    return redis.error_reply('FENCED the deadline has passed')
  end
elseif redis.call('HGET', lease_hash, 'leaseHolder') ~= fence then
  return redis.error_reply('FENCED the lease has another holder')
end
