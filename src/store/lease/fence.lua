-- Opens every fenced script, whose own keys and arguments therefore start at 2.
-- ARGV[1] is the holder's token, and KEYS[1] the hash that holds the lease. A Cluster node cannot
-- see that hash from another slot, so there ARGV[1] is "@" and a deadline on this node's own clock.
if string.sub(ARGV[1], 1, 1) == '@' then
  local time = redis.call('TIME')
  if time[1] * 1000 + time[2] / 1000 >= tonumber(string.sub(ARGV[1], 2)) then
    return redis.error_reply('FENCED the deadline has passed')
  end
elseif redis.call('HGET', KEYS[1], 'leaseHolder') ~= ARGV[1] then
  return redis.error_reply('FENCED the lease has another holder')
end
