-- Describes the first table that exists among some pairs of a schema and a name, as JSON.
-- A null schema stands for the search path.
-- The planner takes this for a large query, and compiling it would cost far more than running it.
set local jit = off;
select json_build_object(
    'oid', c.oid::int8,
    'schema', n.nspname,
    'name', c.relname,
    'kind', c.relkind,
    'logged', c.relpersistence = 'p',
    'insertable', has_any_column_privilege(c.oid, 'insert'),
    'user', current_user,
    'markers', (
        select has_table_privilege(m.oid, 'select') and has_table_privilege(m.oid, 'insert')
            and has_table_privilege(m.oid, 'delete')
        from pg_class m
        where m.relnamespace = n.oid and m.relname = 'weir_flushed'
    ),
    'creatable', has_schema_privilege(n.oid, 'create'),
    'columns', (
        select coalesce(json_agg(json_build_object(
            'name', a.attname,
            'type', format_type(a.atttypid, a.atttypmod),
            'type_oid', a.atttypid::int8,
            'required', a.attnotnull,
            'default', case
                when a.attidentity <> '' then
                    format('nextval(%L)', pg_get_serial_sequence(c.oid::regclass::text, a.attname))
                else coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0))
            end
        ) order by a.attnum), '[]')
        from pg_attribute a
        join pg_type t on t.oid = a.atttypid
        left join pg_attrdef d on (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
        where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
            and a.attgenerated = '' and a.attidentity <> 'a'
    ),
    'has_policies', c.relrowsecurity,
    'types', (
        select coalesce(json_object_agg(t.oid::text, json_build_object(
            'domain_of', nullif(t.typbasetype, 0)::int8,
            'domain_of_name', format_type(t.typbasetype, t.typtypmod),
            'array_of', case when t.typcategory = 'A' then nullif(t.typelem, 0)::int8 end,
            'range_of', (select rngsubtype::int8 from pg_range where rngtypid = t.oid),
            'fields', (
                select json_object_agg(attname, atttypid::int8) from pg_attribute
                where attrelid = t.typrelid and attnum > 0 and not attisdropped
            )
        )), '{{}}')
        from pg_type t where t.oid = any (types.reached)
    ),
    'rules', array(
        select oid::text from pg_constraint where conrelid = c.oid
        union all select indexrelid::text from pg_index where indrelid = c.oid and indisunique
        union all select t.oid || ' ' || t.tgenabled::text || ' ' || p.xmin::text
            from pg_trigger t join pg_proc p on p.oid = t.tgfoid where t.tgrelid = c.oid
        union all select inhrelid::text from pg_inherits where inhparent = c.oid
        union all select oid || ' ' || xmin::text from pg_policy where polrelid = c.oid
        union all select oid::text from pg_enum where enumtypid = any (types.reached)
        union all select oid::text from pg_constraint where contypid = any (types.reached)
        union all select t.typrelid || ' ' || r.relnatts
            from pg_type t join pg_class r on r.oid = t.typrelid where t.oid = any (types.reached)
        order by 1
    )
)::text
from unnest(array[{schemas}]::text[], array[{names}]::text[]) with ordinality as wanted (schema, name, rank)
join pg_class c on c.relname = wanted.name::name
join pg_namespace n on n.oid = c.relnamespace
-- The columns' types, and those that they are made of.
cross join lateral (
    with recursive reached (oid) as (
        select atttypid from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped
        union
        select part.oid from reached join pg_type t using (oid), lateral (
            values (t.typbasetype), (t.typelem)
            union all select rngsubtype from pg_range where rngtypid = t.oid
            union all select atttypid from pg_attribute
                where attrelid = t.typrelid and attnum > 0 and not attisdropped
        ) as part (oid)
    )
    select array_agg(oid) as reached from reached
) as types
where coalesce(n.nspname = wanted.schema, pg_table_is_visible(c.oid))
order by wanted.rank
limit 1
