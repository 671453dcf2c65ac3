-- Lets a pruned cohort's history go once its last entry is too old.
local history, seconds = KEYS[2], ARGV[2]
redis.call('EXPIRE', history, seconds)
