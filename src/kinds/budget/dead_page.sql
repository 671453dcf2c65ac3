select json_build_object(
    'id', id::text, 'time', failed_at, 'org', org, 'group', group_key, 'blocks', blocks, 'error', error, 'payload', payload::json
)::text
from (
    select *, sum(octet_length(payload) + octet_length(error) + 1200) over (order by id rows between unbounded preceding and 1 preceding) as before
    from {ours} and id > {after} order by id limit 1000
) letter
where coalesce(before, 0) < {bytes}
order by id
