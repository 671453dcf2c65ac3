-- Fails unless the user may run each of the calls in ARGV, in which "KEY" stands for the given key.
local key, missing = KEYS[1], {}
for _, call in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(call, '%S+') do
    words[#words + 1] = word == 'KEY' and key or word
  end
  if not redis.acl_check_cmd(unpack(words)) then
    missing[#missing + 1] = "'" .. words[1] .. "'"
  end
end
if #missing > 0 then
  return redis.error_reply('NOPERM the user may not run ' .. table.concat(missing, ', '))
end
