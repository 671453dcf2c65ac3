BEGIN READ ONLY;
{schema}

-- Closing a connection does not stop its statement unless the server looks for that. Servers
-- before version 14, and those on Windows, cannot: they notice when they next send a row.
DO $$
BEGIN
    SET LOCAL client_connection_check_interval = '500ms';
EXCEPTION WHEN undefined_object OR invalid_parameter_value THEN
    NULL;
END
$$;
