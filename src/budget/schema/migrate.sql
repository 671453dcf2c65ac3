set transaction isolation level read committed;
select pg_advisory_xact_lock(2003134834, -1);
do $step$
begin
    if not exists (select from pg_namespace where nspname = 'weir') then
        create schema weir;
    end if;
    create table if not exists weir.migrations (version int primary key, applied_at timestamptz not null default now());
    insert into weir.migrations values (<version>) on conflict do nothing;
    if found then
        execute $migration$<migration>$migration$;
    end if;
end $step$
