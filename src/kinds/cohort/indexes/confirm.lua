-- If the set is the version with this validator, and nothing else is due, notes that and returns its
-- size and its digest. It needs no lease: it writes only a time at which the two were equal.
local record, live = KEYS[1], KEYS[2]
local format, owner, validator, lineage, now, oldest_kept = unpack(ARGV)
local found = redis.call('HMGET', record, 'format', 'owner', 'validator', 'lineage', 'size', 'digest', 'syncedAt',
  'historySince', 'repair', 'sweep', 'unannounced')
local size, digest, synced_at, history_since = found[5], found[6], found[7], found[8]
if found[1] ~= format or found[2] ~= owner or found[3] ~= validator or found[4] ~= lineage or not digest
  or found[9] or found[10] or found[11] or (history_since and tonumber(history_since) < tonumber(oldest_kept))
  or redis.pcall('SCARD', live) ~= tonumber(size) then
  return false
end
if tonumber(now) > tonumber(synced_at or 0) then
  redis.call('HSET', record, 'syncedAt', now)
end
redis.call('PERSIST', record)
redis.call('PERSIST', live)
return {size, digest}
