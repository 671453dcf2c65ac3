(
    select concat_ws('  ',
        id, to_char(failed_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), to_json(org || '/' || group_key),
        case when blocks then 'blocks its group' else 'skipped' end, regexp_replace(error, '[[:cntrl:]]', ' ', 'g'))
    from {ours} order by id limit {most}
)
union all
select format('%s of %s dead letters shown', least(count(*), {most}), count(*)) from {ours}
