-- An org with several rows gets the lowest limit, and one with a null gets the default.
select coalesce(json_object_agg(org, cap), '{}')::text, count(*), coalesce(bool_or(cap < 0), false)
from (
    select weir_org::text as org, min(weir_limit::int) as cap
    from (
<query>
    ) given (weir_org, weir_limit)
    where weir_org is not null and weir_limit is not null
    group by 1 limit <most>
) limits
