-- A claim as teams write it, for a table tasks (id, org, state, lease) and a cap of 2.
-- Two claimers that count at the same moment both see a free slot, and both take it.
update tasks set state = 'running'
where id = (
    select id from tasks waiting
    where state = 'waiting'
        and (select count(*) from tasks where org = waiting.org and state = 'running') < 2
    order by id limit 1
    for update skip locked
)
returning id;
