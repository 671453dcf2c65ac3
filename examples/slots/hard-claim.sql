-- The same claim, with its cap kept by the SinkBudget "warehouse". Commit at once.
-- While a task runs, call weir.renew(lease). When it ends, call weir.release(lease).
with candidate as materialized (
    select id, org from tasks
    where state = 'waiting' and org not in (select weir.full_orgs('warehouse'))
    order by id limit 1
    for update skip locked
), slot as materialized (
    select id, weir.acquire('warehouse', org, id::text) as lease from candidate
)
update tasks set state = 'running', lease = slot.lease
from slot where tasks.id = slot.id and slot.lease is not null
returning tasks.id, tasks.lease;
