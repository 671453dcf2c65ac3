-- Inserts every row that the table takes, and lists the others. Rust fills in the parts in braces.
--
-- The setting weir.rows has the rows in pieces. A piece that fails is tried row by row. A row that
-- fails is tried once more if a later one lands, since the table may have refused all rows for a moment.
declare
    weir_pieces text[] := string_to_array(current_setting('weir.rows'), chr(2));
    weir_next_piece int := 1;
    -- What is to be tried before the next piece, with the next on top, and the number of its first row.
    weir_stack text[];
    weir_stack_numbers int[];
    weir_top int := 0;
    -- The rows that have failed, and for each its number and why. A fault is null once its row has landed.
    weir_failed text[] := '{{}}';
    weir_numbers int[] := '{{}}';
    weir_faults json[] := '{{}}';
    -- How many of them came before a row that landed, and which is being tried again.
    weir_overtaken int := 0;
    weir_again int := 0;
    weir_rows text;
    weir_number int;
    weir_json json;
    weir_parts text[];
    weir_place int;
    weir_column text;
    weir_message text;
    weir_context text;
    weir_is_raised boolean;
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
        elsif weir_again < weir_overtaken then
            weir_again := weir_again + 1;
            weir_rows := weir_failed[weir_again];
            weir_number := weir_numbers[weir_again];
            weir_faults[weir_again] := null;
        else
            exit;
        end if;

        begin
            weir_json := '[' || replace(weir_rows, chr(1), ',') || ']';
            {insert};
            if weir_again = 0 then
                weir_overtaken := cardinality(weir_failed);
            end if;
        exception when others or assert_failure or query_canceled then
            get stacked diagnostics weir_column = column_name, weir_message = message_text,
                weir_context = pg_exception_context;
            weir_is_raised := strpos(split_part(weir_context, chr(10), 1), 'RAISE') > 0;
            -- The server's own troubles are no fault of a row. A trigger can raise any code.
            if sqlstate ~ '^({servers_troubles})' and not weir_is_raised then
                raise;
            elsif strpos(weir_rows, chr(1)) > 0 then
                weir_parts := string_to_array(weir_rows, chr(1));
                for i in reverse cardinality(weir_parts) .. 1 loop
                    weir_top := weir_top + 1;
                    weir_stack[weir_top] := weir_parts[i];
                    weir_stack_numbers[weir_top] := weir_number + i - 1;
                end loop;
                continue;
            end if;

            -- Postgres does not say which value it could not read, so each is read alone.
            if weir_column = '' and (sqlstate ~ '^(22|42601|54)' or {has_domains}) then
                begin
                    weir_json := weir_rows;
                    {read_each_column}
                    weir_column := '';
                exception when others then
                    weir_column := case when sqlerrm = weir_message then weir_column else '' end;
                end;
            end if;
            weir_place := case when weir_again > 0 then weir_again else cardinality(weir_failed) + 1 end;
            weir_failed[weir_place] := weir_rows;
            weir_numbers[weir_place] := weir_number;
            weir_faults[weir_place] := json_build_object(
                'number', weir_number, 'code', sqlstate, 'column', weir_column,
                'message', left(weir_message, 400), 'is_raised', weir_is_raised,
                'is_in_function', weir_context like '%PL/%PL/%'
            );
        end;
    end loop;
    perform set_config('weir.refused', json_build_object(
        'rows', weir_faults, 'is_whole', weir_next_piece > cardinality(weir_pieces)
    )::text, true);
end
