-- Frees keys in the background.
redis.call('UNLINK', unpack(KEYS, 2))
