-- Finds who owns a key, among all kinds. KEYS has a pair for each kind: its record beside that key,
-- and the key with its unfinished work. The first pair is the caller's own kind.
-- Returns nothing if the key is the caller's or may be, and with the action "take" makes it so.
-- Otherwise returns the pair's index from 0, the owner, and whether only its work is in the way.
local claimant, take_over, action = ARGV[1], ARGV[2], ARGV[3]
local own_record = KEYS[1]
local recorded = redis.call('HGET', own_record, 'owner')
local used_field = 'tookOver ' .. claimant
local is_unused = take_over ~= '' and redis.call('HGET', own_record, used_field) ~= take_over
local predecessor = is_unused and string.match(take_over, '^[^#]*')
if recorded and recorded ~= claimant and recorded ~= predecessor then
  return {0, recorded, 0}
end

local given_up = {}
for i = 3, #KEYS, 2 do
  local record, work = KEYS[i], KEYS[i + 1]
  local owner = redis.call('HGET', record, 'owner')
  if owner and owner ~= predecessor then
    return {(i - 1) / 2, owner, 0}
  elseif owner and recorded ~= claimant and redis.call('TYPE', work).ok ~= 'none' then
    -- Another kind cannot finish that work. If both are recorded, waiting would stop both for good.
    return {(i - 1) / 2, owner, 1}
  elseif owner then
    given_up[#given_up + 1] = record
  end
end

if action == 'take' then
  for _, record in ipairs(given_up) do
    redis.call('HDEL', record, 'owner')
  end
  if is_unused and (#given_up > 0 or (recorded and recorded ~= claimant)) then
    redis.call('HSET', own_record, used_field, take_over)
  end
  if recorded ~= claimant then
    redis.call('HSET', own_record, 'owner', claimant)
  end
end
return false
