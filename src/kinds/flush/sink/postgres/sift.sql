-- Inserts every row that the table takes, and lists the others. Rust fills in the parts in braces.
--
-- The setting weir.rows has the rows in pieces. A piece that fails is tried row by row. A row that fails
-- is tried once more at the end, so it counts as refused only if it fails after later rows have landed.
declare
    weir_pieces text[] := string_to_array(current_setting('weir.rows'), chr(2));
    -- What is still to try, with the next on top. Each has the number of its first row.
    weir_stack text[];
    weir_stack_numbers int[];
    weir_top int := 0;
    weir_next_piece int := 1;
    weir_failed text[] := '{{}}';
    weir_failed_numbers int[] := '{{}}';
    weir_is_last_try boolean := false;
    weir_refused json[] := '{{}}';
    weir_rows text;
    weir_parts text[];
    weir_number int;
    weir_json json;
    weir_column text;
    weir_message text;
    weir_context text;
begin
    perform set_config('weir.rows', '', true);
    set constraints all immediate;
    -- If this fails, no row is at fault.
    weir_json := '[]';
    {insert};

    loop
        if weir_top > 0 then
            weir_rows := weir_stack[weir_top];
            weir_number := weir_stack_numbers[weir_top];
            weir_top := weir_top - 1;
        elsif weir_next_piece <= cardinality(weir_pieces) and cardinality(weir_failed) <= {most_refused} then
            weir_rows := weir_pieces[weir_next_piece];
            weir_number := (weir_next_piece - 1) * {piece_rows};
            weir_next_piece := weir_next_piece + 1;
        elsif not weir_is_last_try then
            weir_is_last_try := true;
            for i in reverse cardinality(weir_failed) .. 1 loop
                weir_top := weir_top + 1;
                weir_stack[weir_top] := weir_failed[i];
                weir_stack_numbers[weir_top] := weir_failed_numbers[i];
            end loop;
            continue;
        else
            exit;
        end if;

        begin
            weir_json := '[' || replace(weir_rows, chr(1), ',') || ']';
            {insert};
        exception when others or assert_failure or query_canceled then
            get stacked diagnostics weir_column = column_name, weir_message = message_text,
                weir_context = pg_exception_context;
            -- The server's own troubles are no fault of a row. A trigger can raise any code.
            if sqlstate ~ '^({servers_troubles})' and split_part(weir_context, chr(10), 1) !~ 'RAISE' then
                raise;
            elsif strpos(weir_rows, chr(1)) > 0 then
                weir_parts := string_to_array(weir_rows, chr(1));
                for i in reverse cardinality(weir_parts) .. 1 loop
                    weir_top := weir_top + 1;
                    weir_stack[weir_top] := weir_parts[i];
                    weir_stack_numbers[weir_top] := weir_number + i - 1;
                end loop;
            elsif not weir_is_last_try then
                weir_failed := array_append(weir_failed, weir_rows);
                weir_failed_numbers := array_append(weir_failed_numbers, weir_number);
            else
                -- Postgres does not say which value it could not read, so each is read alone.
                if weir_column = '' and (sqlstate ~ '^(22|42601|54)' or {has_domains}) then
                    declare
                        weir_row json := weir_rows;
                    begin
                        {read_each_column}
                        weir_column := '';
                    exception when others then
                        weir_column := case when sqlerrm = weir_message then weir_column else '' end;
                    end;
                end if;
                weir_refused := array_append(weir_refused, json_build_object(
                    'number', weir_number, 'code', sqlstate, 'column', weir_column,
                    'message', left(weir_message, 400),
                    'is_raised', split_part(weir_context, chr(10), 1) ~ 'RAISE',
                    'is_in_function', weir_context ~ 'PL/.*PL/'
                ));
            end if;
        end;
    end loop;
    perform set_config('weir.refused', json_build_object(
        'rows', weir_refused, 'is_whole', weir_next_piece > cardinality(weir_pieces)
    )::text, true);
end
