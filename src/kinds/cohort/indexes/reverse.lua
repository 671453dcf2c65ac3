-- Writes the reverse entry of each member whose key is given.
local verb, cohort = ARGV[2], ARGV[3]
return (link(verb, cohort, 2))
