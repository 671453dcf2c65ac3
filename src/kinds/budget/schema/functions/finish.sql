-- What follows each replacement of the functions.

-- Callers need EXECUTE on the functions that they use, and no right on any table. A function that
-- was there before keeps its grants, even one to PUBLIC, and one that takes another's place gets that one's.
do $$
declare
    fresh record;
    granted record;
begin
    for fresh in
        select p.oid::regprocedure as signature, p.proname from pg_proc p
        where p.pronamespace = 'weir'::regnamespace and p.oid <> all (current_setting('weir.earlier_functions')::oid[])
    loop
        execute format('revoke all on function %s from public', fresh.signature);
        for granted in
            select acl.* from pg_proc old, aclexplode(old.proacl) acl
            where old.pronamespace = 'weir'::regnamespace and old.proname = fresh.proname || '_v1' and acl.grantee <> old.proowner
        loop
            execute format(
                'grant execute on function %s to %s%s', fresh.signature,
                case granted.grantee when 0 then 'public' else granted.grantee::regrole::text end,
                case when granted.is_grantable then ' with grant option' end
            );
        end loop;
    end loop;
end $$;

do $$
declare
    entry record;
begin
    for entry in
        select p.oid::regprocedure as signature, p.proname ~ '^(claim|renew|complete|release|fail|acquire|full_orgs|put_back|end_failed|hand_over)' as is_hot
        from pg_proc p
        where p.pronamespace = 'weir'::regnamespace
            and p.proname ~ '^((enqueue|renew|complete|release|fail)(_all)?|claim|read_feed|ack_feed|demand|explain|acquire|full_orgs|cancel|purge|put_back|end_failed|hand_over)$'
    loop
        -- Any other scan reads every old version of a row, where an index scan stops at the newest.
        execute format(
            'alter function %s security definer set search_path = pg_catalog, pg_temp set jit = off set enable_seqscan = off set enable_bitmapscan = off',
            entry.signature
        );
        -- A queue swings between empty and huge faster than its statistics, so plans must not follow them.
        if entry.is_hot then
            execute format(
                'alter function %s set plan_cache_mode = force_generic_plan '
                'set enable_hashjoin = off set enable_mergejoin = off set enable_memoize = off set enable_material = off',
                entry.signature
            );
        end if;
    end loop;
end $$;

-- Each org's stored limit follows from the spec, by today's functions.
select pg_advisory_xact_lock(weir.lock_space(), q.id) from weir.queues q order by q.id;
select weir.set_limits(q, null) from weir.queues q order by q.id;
