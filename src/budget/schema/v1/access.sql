-- Callers need EXECUTE on the functions that they use, and no right on any table.

revoke all on all functions in schema weir from public;

do $$
declare
    entry record;
begin
    for entry in
        select p.oid::regprocedure as signature, p.proname ~ '^(claim|renew|complete|release|fail)' as is_hot
        from pg_proc p
        where p.pronamespace = 'weir'::regnamespace
            and p.proname ~ '^((enqueue|renew|complete|release|fail)(_all)?|claim|read_feed|ack_feed|demand|explain)$'
    loop
        execute format('alter function %s security definer set search_path = pg_catalog, pg_temp set jit = off', entry.signature);
        -- A queue swings between empty and huge faster than its statistics, so plans must not follow them.
        if entry.is_hot then
            execute format(
                'alter function %s set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off '
                'set enable_hashjoin = off set enable_mergejoin = off set enable_memoize = off set enable_material = off',
                entry.signature
            );
        end if;
    end loop;
end $$;
