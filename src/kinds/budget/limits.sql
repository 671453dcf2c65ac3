-- An org with several rows gets the lowest limit and the lowest rate, and one with a null gets the default.
-- The rate's columns are optional, and so are read by name.
select
    coalesce(json_object_agg(org, case
        when rate is null then to_jsonb(cap) else jsonb_strip_nulls(jsonb_build_object('limit', cap, 'rate', rate))
    end), '{}')::text,
    count(*), coalesce(bool_or(cap < 0), false), coalesce(bool_or(has_bad_rate), false)
from (
    select org, min(cap) as cap,
        (array_agg(jsonb_build_object('jobs', jobs, 'seconds', seconds) order by jobs / nullif(seconds, 0)) filter (where jobs is not null))[1] as rate,
        bool_or(jobs is not null and not coalesce(jobs >= 1 and seconds between 0.1 and 31 * 86400, false)) as has_bad_rate
    from (
        select weir_org::text as org, weir_limit::int as cap, (to_jsonb(given) ->> 'rate_jobs')::int as jobs,
            date_part('epoch', (to_jsonb(given) ->> 'rate_per')::interval) as seconds
        from (
<query>
        ) given (weir_org, weir_limit)
    ) typed
    where org is not null and (cap is not null or jobs is not null)
    group by 1 limit <most>
) limits
