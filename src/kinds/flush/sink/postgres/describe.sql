-- Describes the first table that exists among some pairs of a schema and a name, as JSON.
-- A null schema stands for the search path.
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
    'rules', array(
        select oid::text from pg_constraint where conrelid = c.oid
        union all select indexrelid::text from pg_index where indrelid = c.oid and indisunique
        union all select t.oid || ' ' || t.tgenabled::text || ' ' || p.xmin::text
            from pg_trigger t join pg_proc p on p.oid = t.tgfoid where t.tgrelid = c.oid
        union all select inhrelid::text from pg_inherits where inhparent = c.oid
        order by 1
    )
)::text
from unnest(array[{schemas}]::text[], array[{names}]::text[]) with ordinality as wanted (schema, name, rank)
join pg_class c on c.relname = wanted.name::name
join pg_namespace n on n.oid = c.relnamespace
where coalesce(n.nspname = wanted.schema, pg_table_is_visible(c.oid))
order by wanted.rank
limit 1
