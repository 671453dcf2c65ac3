select current_setting('server_version_num')::int, current_setting('transaction_read_only')::boolean,
    coalesce(has_schema_privilege(to_regnamespace('weir'), 'create'), has_database_privilege(current_database(), 'create')),
    exists (select from pg_class where relnamespace = to_regnamespace('weir') and relname = 'migrations')
