-- Removes the first `trimmed` rows. Before that it copies some rows to the dead letters, each given by
-- its offset and four texts. After it, it publishes the messages that are left among the arguments.
local trimmed, letters, channel, first_letter = ARGV[6], tonumber(ARGV[7]), ARGV[8], 9
local first_message = first_letter + 5 * letters
-- Scripts do not roll back, so a missing permission must show before the first copy.
redis.call('LTRIM', segment, 0, -1)
for i = first_letter, first_message - 1, 5 do
  local offset, message, cause, field, value = unpack(ARGV, i, i + 4)
  local element = redis.call('LINDEX', segment, offset)
  redis.call('XADD', dead, '*', 'element', element, 'error', message, 'cause', cause, 'field', field, 'value', value)
end
redis.call('LTRIM', segment, trimmed, -1)
local answer = store()
for i = first_message, #ARGV do
  local published = redis.pcall('PUBLISH', channel, ARGV[i])
  if type(published) == 'table' then
    answer[2] = published.err
    break
  end
end
return answer
