-- Applies the migrations that are missing and replaces the functions, in one transaction.
select pg_advisory_xact_lock(2003134834, -1);
-- Callers queue up behind a wait for a table. Giving up soon also makes this, and not one of them,
-- the loser of a deadlock.
set local lock_timeout = '500ms';
do $upgrade$
begin
    if not exists (select from pg_namespace where nspname = 'weir') then
        create schema weir;
    end if;
    create table if not exists weir.migrations (version int primary key, applied_at timestamptz not null default now());
    {migrations}
    update weir.functions set revision = {revision}, digest = '{digest}'
    where revision < {revision} or (revision = {revision} and digest <> '{digest}');
    if found then
        perform set_config('weir.earlier_functions', array(select oid from pg_proc where pronamespace = 'weir'::regnamespace)::text, true);
        execute $functions${functions}$functions$;
    end if;
end $upgrade$
