-- Tells those who follow all of a resource's cohorts that one's history has grown.
local publications, cohort, history = KEYS[2], ARGV[2], ARGV[3]
redis.call('XADD', publications, 'MAXLEN', '~', 100000, '*', 'cohort', cohort, 'history', history)
