


SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;


CREATE SCHEMA reprieve;



CREATE TYPE public.status AS ENUM (
    'open',
    'paid'
);



CREATE FUNCTION reprieve.reprieve_all_allowed_eec325b4() RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
RETURN CASE WHEN (SELECT bool_and(has_schema_privilege(to_regnamespace(name), 'USAGE') IS TRUE)
           FROM unnest(ARRAY['"public"']::text[]) name)
THEN (SELECT bool_and((has_table_privilege(id, 'SELECT') AND NOT row_security_active(id)) IS TRUE)
      FROM (SELECT to_regclass(unnest(ARRAY['"public"."entries"', '"public"."invoices"']::text[]))::oid OFFSET 0) t (id))
ELSE false END;
END
$$;



CREATE FUNCTION reprieve.reprieve_allowed_4bcf1306(text, text, text, text, regclass) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE entry record; allowed boolean;
BEGIN
    SELECT c.oid, relnamespace, relforcerowsecurity INTO entry
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1::name AND relname = $2::name;
    allowed := has_table_privilege(entry.oid, $4);
    IF NOT allowed AND $5 IS NOT NULL THEN
        allowed := has_any_column_privilege(entry.oid, 'SELECT') AND NOT EXISTS (
            SELECT attname FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid = $5 AND has_column_privilege(attrelid, attnum, 'SELECT') AND attname !~ '^(reprieve_stamp|reprieve_move|reprieve_id|reprieve_link|reprieve_pin(_[0-9]+)?)$' EXCEPT SELECT attname FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid = entry.oid AND has_column_privilege(attrelid, attnum, 'SELECT')
        ) AND NOT EXISTS (SELECT attname FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid = entry.oid AND NOT has_column_privilege(attrelid, attnum, 'SELECT') EXCEPT SELECT attname FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid = $5);
    END IF;
    IF (allowed AND has_schema_privilege(entry.relnamespace, 'USAGE')) IS NOT TRUE THEN
        IF current_setting('reprieve.writing', true) = 'on' THEN
            RAISE insufficient_privilege USING MESSAGE = format('permission denied for the deleted rows of %s', $2);
        END IF;
        RETURN false;
    END IF;
    IF row_security_active(entry.oid) THEN
        IF $3 <> (SELECT encode(sha256(convert_to(concat(coalesce(bool_or(starts_with(polname, 'reprieve_open')), false) AND NOT entry.relforcerowsecurity, string_agg(concat_ws(' ', polpermissive, polcmd, (SELECT string_agg(CASE r WHEN 0 THEN 'PUBLIC' ELSE r::regrole::text END, ', ' ORDER BY r::regrole::text)
FROM unnest(polroles) r), pg_get_expr(polqual, polrelid)), '' ORDER BY polname) FILTER (WHERE NOT starts_with(polname, 'reprieve_'))), 'UTF8')), 'hex') FROM pg_policy WHERE polrelid = entry.oid) THEN
            RAISE insufficient_privilege
                USING MESSAGE = format('Run reprieve install: the row security of %s changed', $2);
        END IF;
    END IF;
    RETURN true;
END
$_$;



CREATE FUNCTION reprieve.reprieve_begin_27df8c65() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
DECLARE setting text := TG_ARGV[0];
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        PERFORM set_config(setting, '', true);
        RETURN NULL;
    ELSIF pg_trigger_depth() = 1 THEN
        PERFORM set_config(CASE WHEN current_setting('reprieve.unknown_keys', true) = 'on' THEN 'reprieve.caught_together' ELSE setting END, CASE WHEN current_setting('reprieve.writing', true) IS DISTINCT FROM 'on'
            THEN jsonb_build_object('statement', (extract(epoch FROM statement_timestamp()) * 1000000)::bigint::text, 'root', TG_ARGV[1])::text ELSE '' END, true);
    END IF;
    IF current_setting('reprieve.writing', true) IS DISTINCT FROM 'on' OR pg_trigger_depth() > 1 THEN
        PERFORM reprieve."reprieve_unknown_keys_2db1ea38"(TG_RELID, TG_ARGV[2]::jsonb, setting);
    END IF;
    RETURN NULL;
END
$$;



CREATE FUNCTION reprieve.reprieve_can_keep_3f56be45(rel oid, deletion timestamp with time zone, known jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE name text := (SELECT CASE n.nspname WHEN 'public' THEN c.relname::text ELSE n.nspname || '.' || c.relname END FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = coalesce(pg_partition_root(rel)::oid, rel)::bigint::oid);
BEGIN
    IF known ->> name = 'unsupported' THEN
        RAISE feature_not_supported USING MESSAGE = format(
            'This cannot be caught: it reaches %s, which reprieve does not support. Exclude that table', name);
    ELSIF known ->> name IS NULL AND reprieve."reprieve_is_readable_c6a24288"(rel) THEN
        RETURN true;
    END IF;
    UPDATE "reprieve"."deletions" SET lacks = (coalesce(lacks, '[]')::jsonb || to_jsonb(name))::text
    WHERE stamp = deletion AND NOT coalesce(lacks, '[]')::jsonb ? name;
    RETURN false;
END
$$;



CREATE FUNCTION reprieve.reprieve_catch_entries_81540c4e() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET "DateStyle" TO 'iso'
    SET "IntervalStyle" TO 'iso_8601'
    SET extra_float_digits TO '3'
    AS $$
#variable_conflict use_column
DECLARE reprieve_now timestamptz; reprieve_rows bigint;
BEGIN
    IF current_setting('reprieve.writing', true) = 'on' AND pg_trigger_depth() = 1 OR NOT EXISTS (SELECT FROM reprieve_gone) THEN
        RETURN NULL;
    END IF;
    IF NOT reprieve."reprieve_fits_425415fb"(TG_RELID, ARRAY['"public"."entries"', '"public"."invoices"', '"reprieve"."trash_invoices"', '"reprieve"."trash_entries"']::text[]) THEN
        reprieve_now := reprieve."reprieve_stamp_6d3aefc4"('reprieve.caught_46af37ec', 'entries', 'DELETE', true);
        EXECUTE reprieve."reprieve_keeping_de077d4d"(TG_RELID, reprieve_now, 'entries', '', false) || 'reprieve_gone o';
        RETURN NULL;
    END IF;
    SELECT count(*) INTO reprieve_rows FROM reprieve_gone o WHERE 1 = 1;
    reprieve_now := reprieve."reprieve_stamp_6d3aefc4"('reprieve.caught_46af37ec', 'entries', 'DELETE', reprieve_rows > 0);
    INSERT INTO "reprieve"."trash_entries" ("id", "invoice_id", "state", "reprieve_stamp", "reprieve_move", "reprieve_pin_1") SELECT o."id", o."invoice_id", o."state", reprieve_now, reprieve_now, CASE WHEN (o."invoice_id" IS NOT NULL AND (SELECT max(p.reprieve_move) FROM "reprieve"."trash_invoices" p WHERE p."id" = o."invoice_id") = reprieve_now) THEN reprieve_now WHEN (o."invoice_id" IS NOT NULL AND NOT ((SELECT 1 FROM "public"."invoices" p WHERE p."id" = o."invoice_id" LIMIT 1) IS NOT NULL)) THEN coalesce((SELECT max(p.reprieve_move) FROM "reprieve"."trash_invoices" p WHERE p."id" = o."invoice_id"), CAST('1970-01-01 00:00:01.000002+00:00' AS TIMESTAMP WITH TIME ZONE)) END FROM reprieve_gone o;
    IF reprieve_rows > 0 THEN
        UPDATE "reprieve"."deletions" SET "counts" = (counts::jsonb || jsonb_build_object('entries', coalesce((counts::jsonb ->> 'entries')::bigint, 0) + reprieve_rows))::text, "root_key" = CASE WHEN root_table = 'entries' THEN CASE WHEN roots + reprieve_rows = 1 THEN (SELECT CAST(o."id" AS text) FROM reprieve_gone o WHERE 1 = 1 LIMIT 1) END ELSE root_key END, "roots" = CASE WHEN root_table = 'entries' THEN roots + reprieve_rows ELSE roots END WHERE stamp = reprieve_now;
    END IF;
    RETURN NULL;
END
$$;



CREATE FUNCTION reprieve.reprieve_catch_invoices_ed96f243() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET "DateStyle" TO 'iso'
    SET "IntervalStyle" TO 'iso_8601'
    SET extra_float_digits TO '3'
    AS $$
#variable_conflict use_column
DECLARE reprieve_now timestamptz; reprieve_rows bigint;
BEGIN
    IF current_setting('reprieve.writing', true) = 'on' AND pg_trigger_depth() = 1 OR NOT EXISTS (SELECT FROM reprieve_gone) THEN
        RETURN NULL;
    END IF;
    IF NOT reprieve."reprieve_fits_425415fb"(TG_RELID, ARRAY['"public"."invoices"', '"reprieve"."trash_invoices"', '"reprieve"."trash_entries"']::text[]) THEN
        reprieve_now := reprieve."reprieve_stamp_6d3aefc4"('reprieve.caught_46af37ec', 'invoices', 'DELETE', true);
        EXECUTE reprieve."reprieve_keeping_de077d4d"(TG_RELID, reprieve_now, 'invoices', '', false) || 'reprieve_gone o';
        RETURN NULL;
    END IF;
    SELECT count(*) INTO reprieve_rows FROM reprieve_gone o WHERE o."deleted_at" IS NULL;
    reprieve_now := reprieve."reprieve_stamp_6d3aefc4"('reprieve.caught_46af37ec', 'invoices', 'DELETE', reprieve_rows > 0);
    INSERT INTO "reprieve"."trash_invoices" ("id", "tenant", "code", "deleted_at", "reprieve_stamp", "reprieve_move") SELECT o."id", o."tenant", o."code", coalesce(o."deleted_at", reprieve_now), coalesce(o."deleted_at", reprieve_now), reprieve_now FROM reprieve_gone o;
    UPDATE "reprieve"."trash_entries" SET "reprieve_pin_1" = reprieve_now WHERE ctid = ANY (ARRAY(SELECT t.reprieve_place FROM reprieve_gone o, LATERAL (SELECT t.ctid AS reprieve_place, t.* FROM "reprieve"."trash_entries" t WHERE t."invoice_id" = o."id" AND t."reprieve_pin_1" IS DISTINCT FROM t."reprieve_stamp" AND (t.reprieve_pin_1 IS NULL OR t.reprieve_move = reprieve_now AND t.reprieve_pin_1 <> reprieve_now) OFFSET 0) t));
    IF reprieve_rows > 0 THEN
        UPDATE "reprieve"."deletions" SET "counts" = (counts::jsonb || jsonb_build_object('invoices', coalesce((counts::jsonb ->> 'invoices')::bigint, 0) + reprieve_rows))::text, "root_key" = CASE WHEN root_table = 'invoices' THEN CASE WHEN roots + reprieve_rows = 1 THEN (SELECT CAST(o."id" AS text) FROM reprieve_gone o WHERE o."deleted_at" IS NULL LIMIT 1) END ELSE root_key END, "label" = CASE WHEN root_table = 'invoices' THEN CASE WHEN roots + reprieve_rows = 1 THEN (SELECT nullif(substr(trim(concat(coalesce(CAST(o."code" AS text), ''), ' ')), 1, 200), '') FROM reprieve_gone o WHERE o."deleted_at" IS NULL LIMIT 1) END ELSE label END, "scope" = CASE WHEN root_table = 'invoices' THEN CASE WHEN roots = 0 OR scope = (SELECT CASE WHEN count(substr(CAST(o."tenant" AS text), 1, 255)) = count(*) AND count(DISTINCT substr(CAST(o."tenant" AS text), 1, 255)) = 1 THEN min(substr(CAST(o."tenant" AS text), 1, 255)) END FROM reprieve_gone o WHERE o."deleted_at" IS NULL) THEN (SELECT CASE WHEN count(substr(CAST(o."tenant" AS text), 1, 255)) = count(*) AND count(DISTINCT substr(CAST(o."tenant" AS text), 1, 255)) = 1 THEN min(substr(CAST(o."tenant" AS text), 1, 255)) END FROM reprieve_gone o WHERE o."deleted_at" IS NULL) END ELSE scope END, "roots" = CASE WHEN root_table = 'invoices' THEN roots + reprieve_rows ELSE roots END WHERE stamp = reprieve_now;
    END IF;
    RETURN NULL;
END
$$;



CREATE FUNCTION reprieve.reprieve_children_cdd44e7b() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET "DateStyle" TO 'iso'
    SET "IntervalStyle" TO 'iso_8601'
    SET extra_float_digits TO '3'
    AS $_$
#variable_conflict use_column
DECLARE
    tables oid[] := ARRAY[TG_RELID]; sources text[] := ARRAY['(SELECT ($1).*)']; done integer := 0;
    k record; leaf record; source text; deletion timestamptz; added bigint;
BEGIN
    WHILE done < cardinality(tables) LOOP
        done := done + 1;
        FOR k IN SELECT child, conrelid, confdeltype = 'c' AS cascades,
            CASE confdeltype WHEN 'c' THEN '' ELSE confdeltype::text || array_to_string(conkey, ',') END AS link,
            (SELECT CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || conrelid::regclass FROM pg_class
             WHERE oid = conrelid) AS children,
            (SELECT string_agg(format('p.%I::%s OPERATOR(%s.%s) o.%I::%s', p.attname, format_type(oprleft, -1),
                    oprnamespace::regnamespace, oprname, o.attname, format_type(oprright, -1)) || coalesce((
                    SELECT format(' COLLATE %s.%I', collnamespace::regnamespace, collname) FROM pg_collation
                    WHERE oid = p.attcollation AND oid <> o.attcollation), ''), ' AND ')
             FROM unnest(confkey, conkey, conpfeqop) u (referred, referring, equals)
             JOIN pg_attribute p ON p.attrelid = confrelid AND p.attnum = referred
             JOIN pg_attribute o ON o.attrelid = conrelid AND o.attnum = referring
             JOIN pg_operator e ON e.oid = equals) AS matches
            FROM unnest(reprieve."reprieve_unknown_keys_2db1ea38"(tables[done], CASE done WHEN 1 THEN TG_ARGV[2]::jsonb END, TG_ARGV[0])) id
            JOIN pg_constraint ON oid = id, LATERAL (SELECT coalesce(pg_partition_root(conrelid)::oid, conrelid)::bigint::oid) r (child)
            WHERE NOT (confdeltype = 'c' AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = child AND starts_with(tgname, 'reprieve_' || 'catch' || '_')))
        LOOP
            deletion := reprieve."reprieve_stamp_6d3aefc4"(TG_ARGV[0], TG_ARGV[1], 'DELETE', true);
            CONTINUE WHEN NOT reprieve."reprieve_is_readable_c6a24288"(k.conrelid)
                AND NOT reprieve."reprieve_can_keep_3f56be45"(k.conrelid, deletion, TG_ARGV[2]::jsonb);
            IF k.cascades AND reprieve."reprieve_is_readable_c6a24288"(k.conrelid) THEN
                EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', k.conrelid::regclass);
                CONTINUE WHEN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = k.child AND starts_with(tgname, 'reprieve_' || 'catch' || '_'));
            END IF;
            FOR leaf IN EXECUTE format(
                'SELECT tableoid, array_agg(ctid) AS places FROM (SELECT o.tableoid, o.ctid FROM %s o '
                'WHERE EXISTS (SELECT FROM %s p WHERE %s) FOR %s OF o) s GROUP BY 1',
                k.children, sources[done], k.matches, CASE WHEN k.cascades THEN 'UPDATE' ELSE 'NO KEY UPDATE' END
            ) USING OLD LOOP
                EXIT WHEN NOT reprieve."reprieve_can_keep_3f56be45"(k.conrelid, deletion, TG_ARGV[2]::jsonb);
                source := format('ONLY %s o WHERE ctid = ANY (%L::tid[])', leaf.tableoid::regclass, leaf.places);
                EXECUTE reprieve."reprieve_keeping_de077d4d"(leaf.tableoid, deletion, NULL, k.link, true) || source || ' ON CONFLICT DO NOTHING';
                GET DIAGNOSTICS added = ROW_COUNT;
                IF k.cascades AND added > 0 THEN
                    tables := tables || leaf.tableoid;
                    sources := sources || format('(SELECT * FROM %s)', source);
                END IF;
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN NULL;
END
$_$;



CREATE FUNCTION reprieve.reprieve_choices_cb2cdff4() RETURNS text
    LANGUAGE sql
    AS $$SELECT '<reprieve catalog>{"tables": {
"entries": {"way": "move", "storage": "entries", "settings": {}},
"invoices": {"way": "mark", "storage": "invoices", "settings": {"retention": 4730400000.0, "label": ["code"], "scope": "tenant", "global_unique": [["code"]], "live_indexes": [["tenant", "code"]]}}},
"numbered": {
"1": {"child": "entries", "columns": ["invoice_id"], "parent": "invoices", "parent_columns": ["id"], "rule": "cascade"}},
"last_number": 1,
"without_records": [1],
"retention": 3153600000.0,
"catch_deletes": true,
"all_tables": true}</reprieve catalog>'$$;



CREATE FUNCTION reprieve.reprieve_count_d17620cb() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
BEGIN
    UPDATE "reprieve"."deletions" SET counts = (counts::jsonb || jsonb_build_object(NEW.description ->> 'called', n))::text
    FROM (SELECT count(*) FROM "reprieve"."unfiled" WHERE stamp = NEW.stamp AND name = NEW.name AND link = '') u (n)
    WHERE stamp = NEW.stamp AND n > 0;
    RETURN NULL;
END
$$;



CREATE FUNCTION reprieve.reprieve_empty_entries_6bf6c5f7() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET row_security TO 'off'
    SET jit TO 'off'
    SET "DateStyle" TO 'iso'
    SET "IntervalStyle" TO 'iso_8601'
    SET extra_float_digits TO '3'
    AS $_$
#variable_conflict use_column
DECLARE reprieve_now timestamptz; reprieve_rows bigint; reprieve_leaf oid; reprieve_with text;
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE feature_not_supported USING MESSAGE =
            'TRUNCATE cannot be caught at this isolation level, which may not see every row. Use READ COMMITTED';
    END IF;
    PERFORM reprieve."reprieve_keep_truncated_280e3587"(TG_RELID, 'reprieve.caught_truncate', 'entries', '{}');
    FOR reprieve_leaf IN
        SELECT TG_RELID WHERE (SELECT relkind FROM pg_class WHERE oid = TG_RELID) = 'r'
        UNION SELECT relid FROM pg_partition_tree(TG_RELID) p WHERE isleaf AND TG_RELID = (
            SELECT a.relid FROM pg_partition_ancestors(p.relid) WITH ORDINALITY a (relid, n)
            WHERE EXISTS (SELECT FROM pg_trigger WHERE tgrelid = a.relid AND starts_with(tgname, 'reprieve_' || 'catch' || '_')) ORDER BY n LIMIT 1)
    LOOP
        reprieve_with := format(
            'WITH reprieve_gone AS NOT MATERIALIZED (SELECT * FROM ONLY %s) ', reprieve_leaf::regclass);
        EXECUTE reprieve_with || 'SELECT count(*) FROM (SELECT FROM reprieve_gone LIMIT 1) o' INTO reprieve_rows;
        CONTINUE WHEN reprieve_rows = 0;
        IF NOT reprieve."reprieve_fits_425415fb"(TG_RELID, ARRAY['"public"."entries"', '"public"."invoices"', '"reprieve"."trash_invoices"', '"reprieve"."trash_entries"']::text[]) THEN
            reprieve_now := reprieve."reprieve_stamp_6d3aefc4"('reprieve.caught_truncate', 'entries', 'TRUNCATE', true);
            EXECUTE reprieve."reprieve_keeping_de077d4d"(TG_RELID, reprieve_now, 'entries', '', false) || 'ONLY ' || reprieve_leaf::regclass || ' o';
            CONTINUE;
        END IF;
        EXECUTE reprieve_with || $$
SELECT count(*) FROM reprieve_gone o WHERE 1 = 1
$$ INTO reprieve_rows;
        reprieve_now := reprieve."reprieve_stamp_6d3aefc4"('reprieve.caught_truncate', 'entries', 'TRUNCATE', reprieve_rows > 0);
        EXECUTE reprieve_with || $$
        INSERT INTO "reprieve"."trash_entries" ("id", "invoice_id", "state", "reprieve_stamp", "reprieve_move", "reprieve_pin_1") SELECT o."id", o."invoice_id", o."state", $1, $1, CASE WHEN (o."invoice_id" IS NOT NULL AND (SELECT max(p.reprieve_move) FROM "reprieve"."trash_invoices" p WHERE p."id" = o."invoice_id") = $1) THEN $1 WHEN (o."invoice_id" IS NOT NULL AND NOT ((SELECT 1 FROM "public"."invoices" p WHERE p."id" = o."invoice_id" LIMIT 1) IS NOT NULL)) THEN coalesce((SELECT max(p.reprieve_move) FROM "reprieve"."trash_invoices" p WHERE p."id" = o."invoice_id"), CAST('1970-01-01 00:00:01.000002+00:00' AS TIMESTAMP WITH TIME ZONE)) END FROM reprieve_gone o
        $$ USING reprieve_now, reprieve_rows;
        IF reprieve_rows > 0 THEN
            EXECUTE reprieve_with || $$
            UPDATE "reprieve"."deletions" SET "counts" = (counts::jsonb || jsonb_build_object('entries', coalesce((counts::jsonb ->> 'entries')::bigint, 0) + $2))::text, "root_key" = CASE WHEN root_table = 'entries' THEN CASE WHEN roots + $2 = 1 THEN (SELECT CAST(o."id" AS text) FROM reprieve_gone o WHERE 1 = 1 LIMIT 1) END ELSE root_key END, "roots" = CASE WHEN root_table = 'entries' THEN roots + $2 ELSE roots END WHERE stamp = $1
            $$ USING reprieve_now, reprieve_rows;
        END IF;
    END LOOP;
    RETURN NULL;
END
$_$;



CREATE FUNCTION reprieve.reprieve_empty_invoices_dca4bbdf() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET row_security TO 'off'
    SET jit TO 'off'
    SET "DateStyle" TO 'iso'
    SET "IntervalStyle" TO 'iso_8601'
    SET extra_float_digits TO '3'
    AS $_$
#variable_conflict use_column
DECLARE reprieve_now timestamptz; reprieve_rows bigint; reprieve_leaf oid; reprieve_with text;
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE feature_not_supported USING MESSAGE =
            'TRUNCATE cannot be caught at this isolation level, which may not see every row. Use READ COMMITTED';
    END IF;
    PERFORM reprieve."reprieve_keep_truncated_280e3587"(TG_RELID, 'reprieve.caught_truncate', 'invoices', '{"entries invoice_id c": []}');
    FOR reprieve_leaf IN
        SELECT TG_RELID WHERE (SELECT relkind FROM pg_class WHERE oid = TG_RELID) = 'r'
        UNION SELECT relid FROM pg_partition_tree(TG_RELID) p WHERE isleaf AND TG_RELID = (
            SELECT a.relid FROM pg_partition_ancestors(p.relid) WITH ORDINALITY a (relid, n)
            WHERE EXISTS (SELECT FROM pg_trigger WHERE tgrelid = a.relid AND starts_with(tgname, 'reprieve_' || 'catch' || '_')) ORDER BY n LIMIT 1)
    LOOP
        reprieve_with := format(
            'WITH reprieve_gone AS NOT MATERIALIZED (SELECT * FROM ONLY %s) ', reprieve_leaf::regclass);
        EXECUTE reprieve_with || 'SELECT count(*) FROM (SELECT FROM reprieve_gone LIMIT 1) o' INTO reprieve_rows;
        CONTINUE WHEN reprieve_rows = 0;
        IF NOT reprieve."reprieve_fits_425415fb"(TG_RELID, ARRAY['"public"."invoices"', '"reprieve"."trash_invoices"', '"reprieve"."trash_entries"']::text[]) THEN
            reprieve_now := reprieve."reprieve_stamp_6d3aefc4"('reprieve.caught_truncate', 'invoices', 'TRUNCATE', true);
            EXECUTE reprieve."reprieve_keeping_de077d4d"(TG_RELID, reprieve_now, 'invoices', '', false) || 'ONLY ' || reprieve_leaf::regclass || ' o';
            CONTINUE;
        END IF;
        EXECUTE reprieve_with || $$
SELECT count(*) FROM reprieve_gone o WHERE o."deleted_at" IS NULL
$$ INTO reprieve_rows;
        reprieve_now := reprieve."reprieve_stamp_6d3aefc4"('reprieve.caught_truncate', 'invoices', 'TRUNCATE', reprieve_rows > 0);
        EXECUTE reprieve_with || $$
        INSERT INTO "reprieve"."trash_invoices" ("id", "tenant", "code", "deleted_at", "reprieve_stamp", "reprieve_move") SELECT o."id", o."tenant", o."code", coalesce(o."deleted_at", $1), coalesce(o."deleted_at", $1), $1 FROM reprieve_gone o
        $$ USING reprieve_now, reprieve_rows;
        EXECUTE reprieve_with || $$
        UPDATE "reprieve"."trash_entries" SET "reprieve_pin_1" = $1 WHERE ctid = ANY (ARRAY(SELECT t.reprieve_place FROM reprieve_gone o, LATERAL (SELECT t.ctid AS reprieve_place, t.* FROM "reprieve"."trash_entries" t WHERE t."invoice_id" = o."id" AND t."reprieve_pin_1" IS DISTINCT FROM t."reprieve_stamp" AND (t.reprieve_pin_1 IS NULL OR t.reprieve_move = $1 AND t.reprieve_pin_1 <> $1) OFFSET 0) t))
        $$ USING reprieve_now, reprieve_rows;
        IF reprieve_rows > 0 THEN
            EXECUTE reprieve_with || $$
            UPDATE "reprieve"."deletions" SET "counts" = (counts::jsonb || jsonb_build_object('invoices', coalesce((counts::jsonb ->> 'invoices')::bigint, 0) + $2))::text, "root_key" = CASE WHEN root_table = 'invoices' THEN CASE WHEN roots + $2 = 1 THEN (SELECT CAST(o."id" AS text) FROM reprieve_gone o WHERE o."deleted_at" IS NULL LIMIT 1) END ELSE root_key END, "label" = CASE WHEN root_table = 'invoices' THEN CASE WHEN roots + $2 = 1 THEN (SELECT nullif(substr(trim(concat(coalesce(CAST(o."code" AS text), ''), ' ')), 1, 200), '') FROM reprieve_gone o WHERE o."deleted_at" IS NULL LIMIT 1) END ELSE label END, "scope" = CASE WHEN root_table = 'invoices' THEN CASE WHEN roots = 0 OR scope = (SELECT CASE WHEN count(substr(CAST(o."tenant" AS text), 1, 255)) = count(*) AND count(DISTINCT substr(CAST(o."tenant" AS text), 1, 255)) = 1 THEN min(substr(CAST(o."tenant" AS text), 1, 255)) END FROM reprieve_gone o WHERE o."deleted_at" IS NULL) THEN (SELECT CASE WHEN count(substr(CAST(o."tenant" AS text), 1, 255)) = count(*) AND count(DISTINCT substr(CAST(o."tenant" AS text), 1, 255)) = 1 THEN min(substr(CAST(o."tenant" AS text), 1, 255)) END FROM reprieve_gone o WHERE o."deleted_at" IS NULL) END ELSE scope END, "roots" = CASE WHEN root_table = 'invoices' THEN roots + $2 ELSE roots END WHERE stamp = $1
            $$ USING reprieve_now, reprieve_rows;
        END IF;
    END LOOP;
    RETURN NULL;
END
$_$;



CREATE FUNCTION reprieve.reprieve_entries_within_8e652ce8(text[]) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
BEGIN
RETURN NOT EXISTS (SELECT FROM reprieve.deletions
    WHERE root_table <> ALL ($1) OR counts::jsonb - $1 <> '{}')
    AND NOT EXISTS (SELECT FROM reprieve.holds WHERE deletion IS NULL AND released_at IS NULL);
END
$_$;



CREATE FUNCTION reprieve.reprieve_entry_allowed_5253c44e(timestamp with time zone, text, text, text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'reprieve', 'reprieve', 'pg_temp'
    AS $_$
DECLARE reprieve_table text; reprieve_rows bigint;
BEGIN
    FOR reprieve_table, reprieve_rows IN SELECT key, value FROM jsonb_each_text(jsonb_build_object($2, 0) || $3::jsonb)
    LOOP
        CASE reprieve_table
            WHEN 'entries' THEN
            IF NOT reprieve."reprieve_allowed_4bcf1306"('public', 'entries', '', CASE reprieve_table WHEN $2 THEN $4 ELSE 'SELECT' END, NULL) THEN
                RETURN false;
            END IF;
            WHEN 'invoices' THEN
            IF NOT reprieve."reprieve_allowed_4bcf1306"('public', 'invoices', '', CASE reprieve_table WHEN $2 THEN $4 ELSE 'SELECT' END, NULL) THEN
                RETURN false;
            END IF;
            ELSE RETURN reprieve."reprieve_all_allowed_eec325b4"();
        END CASE;
    END LOOP;
    RETURN true;
END
$_$;



CREATE FUNCTION reprieve.reprieve_fits_425415fb(own oid, names text[]) RETURNS boolean
    LANGUAGE plpgsql
    SET lock_timeout TO '200ms'
    AS $$
BEGIN
    EXECUTE 'LOCK TABLE ONLY ' || array_to_string(names, ', ONLY ') || ' IN ACCESS SHARE MODE';
    RETURN to_regclass(names[1])::bigint = coalesce(pg_partition_root(own)::oid, own)::bigint
        AND NOT EXISTS (SELECT FROM unnest(names) n WHERE NOT reprieve."reprieve_is_as_installed_8449fbb6"(n));
EXCEPTION WHEN lock_not_available OR syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name OR feature_not_supported THEN
    RETURN false;
END
$$;



CREATE FUNCTION reprieve.reprieve_guard_entries_b4faf41c() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $$
#variable_conflict use_column
DECLARE reprieve_doubt boolean := false; reprieve_locks boolean[];  reprieve_search_path pg_catalog.text; reprieve_enable_seqscan pg_catalog.text; reprieve_jit pg_catalog.text; reprieve_set pg_catalog.text;
BEGIN
    BEGIN
        IF NEW."invoice_id" IS NOT NULL AND NOT pg_catalog.record_image_eq(ROW(NEW."invoice_id"), ROW(OLD."invoice_id")) THEN
            PERFORM FROM "public"."invoices" p WHERE p."id" OPERATOR(pg_catalog.=) NEW."invoice_id" AND p."deleted_at" IS NULL;
            reprieve_doubt := reprieve_doubt OR NOT FOUND;
        END IF;
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name OR feature_not_supported THEN
        RETURN NULL;
    END;
    IF NOT reprieve_doubt THEN
        RETURN NULL;
    END IF;
    reprieve_search_path := pg_catalog.current_setting('search_path');
    reprieve_enable_seqscan := pg_catalog.current_setting('enable_seqscan');
    reprieve_jit := pg_catalog.current_setting('jit');
    reprieve_set := pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    reprieve_set := pg_catalog.set_config('enable_seqscan', 'off', true);
    reprieve_set := pg_catalog.set_config('jit', 'off', true);
    BEGIN
        IF current_setting('reprieve.writing', true) IS DISTINCT FROM 'on' THEN
            IF NEW."invoice_id" IS NOT NULL AND (CASE TG_OP WHEN 'INSERT' THEN true ELSE ((((NEW."invoice_id"::text IS DISTINCT FROM OLD."invoice_id"::text)))) END) THEN
                IF EXISTS (SELECT  WHERE coalesce((SELECT (CASE WHEN p."deleted_at" IS NOT NULL THEN EXISTS (SELECT 1 FROM "reprieve"."deletions" d WHERE d.stamp = coalesce(p."deleted_at", p."deleted_at") AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')) ELSE 1 = 0 END)::integer FROM "public"."invoices" p WHERE p."id" = NEW."invoice_id"), (SELECT 1 FROM "reprieve"."trash_invoices" p WHERE p."id" = NEW."invoice_id" LIMIT 1)) = 1) THEN
                    IF reprieve."reprieve_is_linked_06b4e428"(TG_RELID, 'entries', ARRAY['invoice_id']::text[], to_regclass('"public"."invoices"'), 'invoices', ARRAY['id']::text[], true) AND (SELECT typcategory = 'D' FROM pg_type WHERE oid = pg_typeof((SELECT p."deleted_at" FROM "public"."invoices" p LIMIT 0))) THEN
                        RAISE foreign_key_violation USING MESSAGE = 'insert or update on table "entries" violates foreign key constraint "entries_invoice_id_fkey"', DETAIL = 'entries.invoice_id refers to a deleted row of invoices.', HINT = 'Restore that row first, or refer to another.', CONSTRAINT = 'entries_invoice_id_fkey', TABLE = 'entries', SCHEMA = 'public';
                    END IF;
                END IF;
            END IF;
        END IF;
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name OR feature_not_supported THEN
        NULL;
    END;
    reprieve_set := pg_catalog.set_config('search_path', reprieve_search_path, true);
    reprieve_set := pg_catalog.set_config('enable_seqscan', reprieve_enable_seqscan, true);
    reprieve_set := pg_catalog.set_config('jit', reprieve_jit, true);
    RETURN NULL;
END
$$;



CREATE FUNCTION reprieve.reprieve_is_as_installed_8449fbb6(table_name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE rel oid := to_regclass(table_name); before jsonb; now jsonb;
BEGIN
    SELECT description INTO before FROM "reprieve"."shapes" WHERE stamp = 'epoch' AND name = table_name;
    IF before IS NULL OR rel IS NULL OR reprieve."reprieve_is_behind_2ad20d70"(rel) THEN
        RETURN false;
    ELSIF before ->> 'version' = (SELECT rel || ':' || sum(hashtext(concat(xmin, attname, atttypid, atttypmod))) FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped AND NOT starts_with(attname, 'reprieve_was_')) THEN
        RETURN true;
    END IF;
    now := reprieve."reprieve_signature_d7caea20"(rel);
    RETURN (before -> 'columns' = now -> 'columns'
        AND (before -> 'database' <> now -> 'database' OR before ->> 'values' = now ->> 'values')) IS TRUE;
END
$$;



CREATE FUNCTION reprieve.reprieve_is_behind_2ad20d70(rel oid) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE fresh text[];
BEGIN
    IF current_setting('transaction_isolation') NOT IN ('repeatable read', 'serializable') THEN
        RETURN false;
    END IF;
    EXECUTE format('SELECT ARRAY(SELECT json_object_keys(to_json(r))) FROM (SELECT (NULL::%s).*) r', rel::regclass)
        INTO fresh;
    RETURN fresh <> ARRAY(SELECT attname::text COLLATE "default" FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
        OR (SELECT relfilenode <> pg_relation_filenode(rel) FROM pg_class WHERE oid = rel) IS TRUE;
END
$$;



CREATE FUNCTION reprieve.reprieve_is_linked_06b4e428(child regclass, child_name text, child_columns text[], parent regclass, parent_name text, parent_columns text[], by_key boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE known jsonb;
BEGIN
    IF by_key THEN
        RETURN EXISTS (SELECT FROM pg_constraint WHERE contype = 'f'
            AND coalesce(pg_partition_root(conrelid)::oid, conrelid)::bigint = coalesce(pg_partition_root(child)::oid, child)::bigint AND coalesce(pg_partition_root(confrelid)::oid, confrelid)::bigint = parent::bigint
            AND (SELECT coalesce(json_agg(attname ORDER BY place), '[]')
                FROM unnest(conkey) WITH ORDINALITY u (number, place)
                JOIN pg_attribute ON attrelid = conrelid AND attnum = number)::text::jsonb = to_jsonb(child_columns)
            AND (SELECT coalesce(json_agg(attname ORDER BY place), '[]')
                FROM unnest(confkey) WITH ORDINALITY u (number, place)
                JOIN pg_attribute ON attrelid = confrelid AND attnum = number)::text::jsonb = to_jsonb(parent_columns));
    END IF;
    SELECT identities::jsonb INTO known FROM reprieve.catalog;
    RETURN known -> 'reprieve.catalog' ->> 0 IS DISTINCT FROM concat('reprieve.catalog'::regclass::oid, ':', (SELECT xmin FROM pg_attribute WHERE attrelid = 'reprieve.catalog'::regclass::oid AND attname = 'ctid'))
        OR NOT EXISTS (
            SELECT FROM (VALUES (coalesce(pg_partition_root(child)::oid, child)::bigint::oid, child_name, child_columns),
                                (parent::oid, parent_name, parent_columns)) t (id, name, columns)
            JOIN pg_attribute a ON a.attrelid = t.id AND a.attname = ANY (t.columns)
            WHERE known -> t.name ->> 0 <> concat(t.id, ':', (SELECT xmin FROM pg_attribute WHERE attrelid = t.id AND attname = 'ctid'))
               OR (known -> t.name -> 2 -> a.attname ->> 0)::integer <> a.attnum);
END
$$;



CREATE FUNCTION reprieve.reprieve_is_readable_c6a24288(rel oid) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN has_table_privilege(rel, 'SELECT') AND has_table_privilege(rel, 'UPDATE') AND NOT row_security_active(rel)
        AND (SELECT has_schema_privilege(relnamespace, 'USAGE') FROM pg_class WHERE oid = rel);
END
$$;



CREATE FUNCTION reprieve.reprieve_keep_truncated_280e3587(rel oid, setting text, root text, known jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE child regclass; source text; deletion timestamptz; any_rows boolean;
BEGIN
    FOR child IN WITH RECURSIVE reached (id) AS (
        SELECT rel UNION SELECT conrelid FROM reached JOIN pg_constraint ON confrelid = id
        WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = coalesce(pg_partition_root(conrelid)::oid, conrelid)::bigint::oid AND starts_with(tgname, 'reprieve_' || 'catch' || '_'))) SELECT id FROM reached WHERE id <> rel
    LOOP
        source := concat((SELECT 'ONLY ' FROM pg_class WHERE oid = child AND relkind = 'r'), child, ' o');
        any_rows := NOT reprieve."reprieve_is_readable_c6a24288"(child);
        IF NOT any_rows THEN
            EXECUTE 'SELECT EXISTS (SELECT FROM ' || source || ')' INTO any_rows;
        END IF;
        CONTINUE WHEN NOT any_rows;
        deletion := reprieve."reprieve_stamp_6d3aefc4"(setting, root, 'TRUNCATE', true);
        IF reprieve."reprieve_can_keep_3f56be45"(child, deletion, known) THEN
            EXECUTE reprieve."reprieve_keeping_de077d4d"(child, deletion, NULL, '', true) || source || ' ON CONFLICT DO NOTHING';
        END IF;
    END LOOP;
END
$$;



CREATE FUNCTION reprieve.reprieve_keeping_de077d4d(given oid, deletion timestamp with time zone, called text, link text, once boolean) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE rel oid := coalesce(pg_partition_root(given)::oid, given)::bigint; table_name text := (SELECT CASE n.nspname WHEN 'public' THEN c.relname::text ELSE n.nspname || '.' || c.relname END FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = rel); place text := 'gen_random_uuid()';
BEGIN
    called := coalesce(called, table_name);
    IF NOT EXISTS (SELECT FROM "reprieve"."shapes" WHERE stamp = deletion AND name = table_name) THEN
        IF reprieve."reprieve_is_behind_2ad20d70"(rel) THEN
            RAISE serialization_failure USING MESSAGE = 'could not serialize access due to a concurrent migration',
                HINT = 'Run the transaction again.';
        END IF;
        INSERT INTO "reprieve"."shapes" (stamp, name, description) SELECT deletion, table_name, jsonb_build_object(
            'called', called, 'database', concat('reprieve.catalog'::regclass::oid, ':', (SELECT xmin FROM pg_attribute WHERE attrelid = 'reprieve.catalog'::regclass::oid AND attname = 'ctid')), 'identity', json_build_array(
        concat(c.oid, ':', (SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attname = 'ctid')),
        c.relfilenode::bigint + CASE WHEN c.relkind = 'r' THEN 0 ELSE (
            SELECT coalesce(sum(relfilenode::bigint), 0)
            FROM pg_partition_tree(c.oid) JOIN pg_class ON oid = relid) END,
        (SELECT coalesce(json_object_agg(a.attname, json_build_array(
            a.attnum, a.xmin::text,
            hashtext(concat(a.attname, a.atttypid, a.atttypmod, a.attcollation, a.attnotnull, a.atthasmissing, a.attacl,
                a.attidentity, CASE WHEN a.atthasdef THEN (
                    SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                    WHERE adrelid = c.oid AND adnum = a.attnum) END)),
            CASE WHEN a.atttypid >= 16384 THEN (
                SELECT json_object_agg(id, part) FROM pg_type t JOIN pg_type b
                    ON b.oid = CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END
                JOIN pg_type e
                    ON e.oid = CASE WHEN b.typcategory = 'A' AND b.typelem <> 0 THEN b.typelem ELSE b.oid END,
                LATERAL (
                    SELECT oid::text, enumlabel::text FROM pg_enum WHERE enumtypid = e.oid
                    UNION ALL SELECT 'form', concat(
                        e.typtype, b.typcategory, (SELECT rngsubtype FROM pg_range WHERE rngtypid = e.oid),
                        (SELECT string_agg(atttypid::text, ',' ORDER BY attnum) FROM pg_attribute
                         WHERE attrelid = e.typrelid AND attnum > 0 AND NOT attisdropped))
                ) parts (id, part) WHERE t.oid = a.atttypid) END,
            array_to_string(a.attmissingval, ''))), '{}')
         FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped)), 'columns', (
                SELECT jsonb_agg((
                    SELECT jsonb_agg(v ORDER BY n) FROM json_each(to_json(q)) WITH ORDINALITY e (k, v, n)))
                FROM (
WITH RECURSIVE domains (id, base, typmod, required) AS (
    SELECT d.oid, d.typbasetype, d.typtypmod, d.typnotnull
    FROM pg_type d JOIN pg_type b ON b.oid = d.typbasetype WHERE d.typtype = 'd' AND b.typtype <> 'd'
    UNION ALL SELECT d.oid, base, typmod, required OR d.typnotnull
    FROM domains JOIN pg_type d ON d.typbasetype = id AND d.typtype = 'd')
SELECT a.attrelid::bigint, a.attname::text, format_type(b.oid, m.typmod), format_type(b.oid, -1), b.typname::text,
       b.typcategory::text, m.typmod, NOT (a.attnotnull OR d.required IS TRUE),
       CASE WHEN a.attcollation <> b.typcollation THEN
           (SELECT concat(nullif(collnamespace::regnamespace::text, 'pg_catalog') || '.', quote_ident(collname))
            FROM pg_collation WHERE oid = a.attcollation) END,
       CASE WHEN a.attidentity <> '' THEN
                (SELECT format('nextval(%L)', s.relnamespace::regnamespace || '.' || quote_ident(s.relname))
                 FROM pg_depend JOIN pg_class s ON classid = s.tableoid AND objid = s.oid AND s.relkind = 'S'
                 WHERE refclassid = s.tableoid AND (refobjid, refobjsubid, deptype) = (a.attrelid, a.attnum, 'i'))
            WHEN a.atthasdef AND a.attgenerated = '' THEN
                (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                 WHERE adrelid = a.attrelid AND adnum = a.attnum) END,
       a.attgenerated <> '', a.attidentity = 'a',
       CASE WHEN b.typnamespace <> 'pg_catalog'::regnamespace THEN
           (SELECT format('OPERATOR(%s.=)', min(oprnamespace)::regnamespace) FROM pg_operator
            WHERE oprname = '=' AND oprleft = b.oid AND oprright = b.oid HAVING count(*) > 0) END,
       CASE WHEN e.typnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
                 AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = e.tableoid AND objid = e.oid AND deptype = 'e')
            THEN format('%s.%I%s', e.typnamespace::regnamespace, e.typname, CASE WHEN e.oid <> b.oid THEN '[]' END) END,
       CASE WHEN a.attgenerated = 'v' THEN
           (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum) END
FROM pg_attribute a
LEFT JOIN domains d ON d.id = a.atttypid
JOIN pg_type b ON b.oid = coalesce(d.base, a.atttypid)
JOIN pg_type e ON e.oid = CASE WHEN b.typcategory = 'A' AND b.typelem <> 0 THEN b.typelem ELSE b.oid END,
LATERAL (SELECT coalesce(d.typmod, a.atttypmod)) m (typmod)
WHERE a.attnum > 0 AND NOT a.attisdropped AND a.attrelid IN (rel)
ORDER BY a.attrelid, a.attnum) q))
        FROM pg_class c WHERE c.oid = rel;
        UPDATE "reprieve"."deletions" SET outdated = 1, counts = CASE link WHEN '' THEN
            (jsonb_build_object(called, 1) || counts::jsonb)::text ELSE counts END WHERE stamp = deletion;
    END IF;
    IF once THEN
        SELECT coalesce('md5(ROW(' || string_agg(format('o.%I', attname), ', ') || ')::text)',
                        'concat(o.tableoid, o.ctid)')
        INTO place FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
        WHERE indrelid = rel AND indisprimary AND attgenerated <> 'v';
    END IF;
    RETURN (SELECT format(
        'INSERT INTO "reprieve"."unfiled" (stamp, name, link, place, row_values) '
        'SELECT %L, %L, %L, %s, jsonb_object(%L::text[], ARRAY[%s]::text[]) FROM ', deletion, table_name, link, place,
        coalesce(array_agg(attnum), '{}'), string_agg(format('o.%I::text', attname), ', '))
        FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v');
END
$$;



CREATE FUNCTION reprieve.reprieve_keys_invoices_f3abd77d() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $$
#variable_conflict use_column
DECLARE reprieve_search_path pg_catalog.text; reprieve_enable_seqscan pg_catalog.text; reprieve_jit pg_catalog.text; reprieve_plan_cache_mode pg_catalog.text; reprieve_set pg_catalog.text;
BEGIN
    IF TG_LEVEL OPERATOR(pg_catalog.=) 'ROW' AND pg_catalog.record_image_eq(ROW(NEW."id"), ROW(OLD."id")) THEN
        RETURN NULL;
    END IF;
    reprieve_search_path := pg_catalog.current_setting('search_path');
    reprieve_enable_seqscan := pg_catalog.current_setting('enable_seqscan');
    reprieve_jit := pg_catalog.current_setting('jit');
    reprieve_plan_cache_mode := pg_catalog.current_setting('plan_cache_mode');
    reprieve_set := pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    reprieve_set := pg_catalog.set_config('enable_seqscan', 'off', true);
    reprieve_set := pg_catalog.set_config('jit', 'off', true);
    reprieve_set := pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true);
    IF current_setting('reprieve.writing', true) = 'on' AND pg_trigger_depth() = 1 OR to_regclass('"public"."invoices"')::bigint <> coalesce(pg_partition_root(TG_RELID)::oid, TG_RELID)::bigint THEN
        NULL;
    ELSIF TG_OP = 'DELETE' THEN
        IF ((EXISTS (SELECT 1 FROM "reprieve"."trash_entries" WHERE (("reprieve"."trash_entries"."invoice_id" = OLD."id")) AND "reprieve"."trash_entries"."reprieve_pin_1" IS NULL AND "reprieve"."trash_entries"."reprieve_pin_1" IS DISTINCT FROM "reprieve"."trash_entries"."reprieve_stamp"))) THEN
            UPDATE "reprieve"."trash_entries" SET reprieve_pin_1 = '1970-01-01 00:00:01.000003+00:00' WHERE (("reprieve"."trash_entries"."invoice_id" = OLD."id")) AND "reprieve"."trash_entries"."reprieve_pin_1" IS NULL AND "reprieve"."trash_entries"."reprieve_pin_1" IS DISTINCT FROM "reprieve"."trash_entries"."reprieve_stamp";
        END IF;
    ELSIF TG_OP = 'TRUNCATE' THEN
        UPDATE "reprieve"."trash_entries" SET reprieve_pin_1 = '1970-01-01 00:00:01.000003+00:00' WHERE "reprieve"."trash_entries"."invoice_id" IS NOT NULL AND "reprieve"."trash_entries"."reprieve_pin_1" IS NULL AND "reprieve"."trash_entries"."reprieve_pin_1" IS DISTINCT FROM "reprieve"."trash_entries"."reprieve_stamp";
    ELSIF TG_LEVEL = 'ROW' THEN
        IF ((NEW."id"::text IS DISTINCT FROM OLD."id"::text)) THEN
            UPDATE "reprieve"."trash_entries" SET "invoice_id" = NEW."id" WHERE (("reprieve"."trash_entries"."invoice_id" = OLD."id")) AND "reprieve"."trash_entries"."reprieve_pin_1" IS NULL AND "reprieve"."trash_entries"."reprieve_pin_1" IS DISTINCT FROM "reprieve"."trash_entries"."reprieve_stamp";
        END IF;
    ELSE
    END IF;
    reprieve_set := pg_catalog.set_config('search_path', reprieve_search_path, true);
    reprieve_set := pg_catalog.set_config('enable_seqscan', reprieve_enable_seqscan, true);
    reprieve_set := pg_catalog.set_config('jit', reprieve_jit, true);
    reprieve_set := pg_catalog.set_config('plan_cache_mode', reprieve_plan_cache_mode, true);
    RETURN NULL;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name OR feature_not_supported THEN
    RETURN NULL;
END
$$;



CREATE FUNCTION reprieve.reprieve_signature_d7caea20(rel oid) RETURNS jsonb
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
        'version', (SELECT rel || ':' || sum(hashtext(concat(xmin, attname, atttypid, atttypmod))) FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped AND NOT starts_with(attname, 'reprieve_was_')), 'database', concat('reprieve.catalog'::regclass::oid, ':', (SELECT xmin FROM pg_attribute WHERE attrelid = 'reprieve.catalog'::regclass::oid AND attname = 'ctid')),
        'columns', md5(string_agg(attname || ' ' || format_type(atttypid, atttypmod), ',' ORDER BY attnum)),
        'values', rel || ':' || pg_relation_filenode(rel) || ':' || sum(attnum)) FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped AND NOT starts_with(attname, 'reprieve_was_'));
END
$$;



CREATE FUNCTION reprieve.reprieve_stamp_6d3aefc4(setting text, root text, verb text, listed boolean) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
DECLARE state jsonb; reprieve_now timestamptz;
BEGIN
    setting := CASE verb WHEN 'DELETE' THEN CASE WHEN current_setting('reprieve.unknown_keys', true) = 'on' THEN 'reprieve.caught_together' ELSE setting END ELSE setting END;
    state := nullif(current_setting(setting, true), '')::jsonb;
    IF state ->> 'statement' IS DISTINCT FROM (extract(epoch FROM statement_timestamp()) * 1000000)::bigint::text THEN
        state := jsonb_build_object('statement', (extract(epoch FROM statement_timestamp()) * 1000000)::bigint::text, 'root', root, 'apart', pg_trigger_depth() > 1);
    END IF;
    reprieve_now := state ->> 'stamp';
    WHILE reprieve_now IS NULL LOOP
        reprieve_now := clock_timestamp();
        INSERT INTO "reprieve"."deletions" ("stamp", "root_table", "roots", "cascaded", "reason", "deleted_by", "state", "counts", "unlinked", "origin", "action") SELECT reprieve_now, state ->> 'root', 0, 0, 'caught: raw ' || verb, coalesce(nullif(current_setting('role'), 'none'), session_user), 'restorable', '{}', '{}', 'caught', CASE WHEN state ->> 'apart' IS DISTINCT FROM 'true' THEN (txid_current()::text || '-' || floor(extract(epoch FROM now()))::bigint::text) END ON CONFLICT (stamp) DO NOTHING;
        IF NOT FOUND THEN
            reprieve_now := NULL;
        ELSIF NOT listed THEN
            DELETE FROM "reprieve"."deletions" WHERE stamp = reprieve_now AND counts = '{}';
        END IF;
    END LOOP;
    PERFORM set_config(setting, (state || jsonb_build_object('stamp', reprieve_now))::text, true);
    IF listed THEN
        INSERT INTO "reprieve"."deletions" ("stamp", "root_table", "roots", "cascaded", "reason", "deleted_by", "state", "counts", "unlinked", "origin", "action") SELECT reprieve_now, state ->> 'root', 0, 0, 'caught: raw ' || verb, coalesce(nullif(current_setting('role'), 'none'), session_user), 'restorable', '{}', '{}', 'caught', CASE WHEN state ->> 'apart' IS DISTINCT FROM 'true' THEN (txid_current()::text || '-' || floor(extract(epoch FROM now()))::bigint::text) END WHERE NOT EXISTS (SELECT FROM "reprieve"."deletions" WHERE stamp = reprieve_now);
    END IF;
    RETURN reprieve_now;
END
$$;



CREATE FUNCTION reprieve.reprieve_unknown_keys_2db1ea38(rel oid, known jsonb, setting text) RETURNS oid[]
    LANGUAGE plpgsql
    AS $$
DECLARE keys oid[];
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = rel AND tgconstraint <> 0 AND tgtype & 8 <> 0)
        AND pg_partition_root(rel) IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT array_agg(k.oid) INTO keys FROM pg_trigger t JOIN pg_constraint k ON k.oid = t.tgconstraint,
    LATERAL (SELECT coalesce(pg_partition_root(conrelid)::oid, conrelid)::bigint::oid) r (child),
    LATERAL (SELECT known -> concat_ws(' ', (SELECT CASE n.nspname WHEN 'public' THEN c.relname::text ELSE n.nspname || '.' || c.relname END FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = child), (
        SELECT string_agg(attname, ',' ORDER BY array_position(conkey, attnum)) FROM pg_attribute
        WHERE attrelid = conrelid AND attnum = ANY (conkey)), confdeltype) OFFSET 0) e (names)
    WHERE t.tgrelid = ANY (CASE (SELECT relkind FROM pg_class WHERE oid = rel) WHEN 'r' THEN ARRAY[rel] ELSE ARRAY(
            SELECT confrelid FROM pg_constraint WHERE contype = 'f' AND coalesce(pg_partition_root(confrelid)::oid, confrelid)::bigint = coalesce(pg_partition_root(rel)::oid, rel)::bigint) END)
      AND t.tgtype & 8 <> 0 AND confdeltype IN ('c', 'n', 'd') AND CASE
        WHEN jsonb_typeof(names) IS DISTINCT FROM 'array' THEN true
        WHEN confdeltype = 'c' THEN NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = child AND starts_with(tgname, 'reprieve_' || 'catch' || '_'))
        ELSE NOT (EXISTS (SELECT FROM pg_trigger WHERE tgrelid = child AND starts_with(tgname, 'reprieve_' || 'unlink' || '_'))
                  AND reprieve."reprieve_fits_425415fb"(child, ARRAY(SELECT jsonb_array_elements_text(names))))
        END;
    IF keys IS NOT NULL AND (current_setting('reprieve.unknown_keys', true) = 'on') IS NOT TRUE THEN
        PERFORM set_config('reprieve.caught_together', coalesce(current_setting(setting, true), ''), true),
            set_config('reprieve.unknown_keys', 'on', true);
    END IF;
    RETURN keys;
END
$$;


SET default_tablespace = '';

SET default_table_access_method = heap;


CREATE TABLE public.entries (
    id integer NOT NULL,
    invoice_id integer NOT NULL,
    state public.status
);



CREATE TABLE public.invoices (
    id integer NOT NULL,
    tenant character varying(9),
    code character varying(9),
    deleted_at timestamp with time zone
);



CREATE TABLE reprieve.catalog (
    id integer NOT NULL,
    format integer NOT NULL,
    revision integer NOT NULL,
    contents text NOT NULL,
    identities text
);



CREATE TABLE reprieve.deletions (
    id bigint NOT NULL,
    stamp timestamp with time zone NOT NULL,
    state character varying(20) NOT NULL,
    root_table character varying(255) NOT NULL,
    roots bigint NOT NULL,
    root_key text,
    label text,
    root_condition text,
    deleted_by character varying(255),
    reason text,
    scope character varying(255),
    cascaded smallint NOT NULL,
    counts text NOT NULL,
    unlinked text NOT NULL,
    hold text,
    closed_at timestamp with time zone,
    origin character varying(20) DEFAULT 'call'::character varying NOT NULL,
    action character varying(64),
    restored_by character varying(255),
    root_keys text,
    outdated smallint,
    lacks text
);



ALTER TABLE reprieve.deletions ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME reprieve.deletions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);



CREATE TABLE reprieve.events (
    id bigint NOT NULL,
    kind character varying(20) NOT NULL,
    stamp timestamp with time zone,
    table_name character varying(255) NOT NULL,
    row_key text,
    row_values text,
    created_at timestamp with time zone NOT NULL
);



ALTER TABLE reprieve.events ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME reprieve.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);



CREATE TABLE reprieve.held_rows (
    id bigint NOT NULL,
    hold bigint NOT NULL,
    deletion bigint,
    storage character varying(64) NOT NULL,
    key_form character varying(32) NOT NULL,
    row_key character varying(64) NOT NULL,
    since timestamp with time zone NOT NULL,
    row_name text
);



ALTER TABLE reprieve.held_rows ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME reprieve.held_rows_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);



CREATE TABLE reprieve.holds (
    id bigint NOT NULL,
    deletion bigint,
    reason text,
    placed_at timestamp with time zone,
    placed_by character varying(255),
    released_at timestamp with time zone,
    released_by character varying(255),
    scope character varying(255)
);



ALTER TABLE reprieve.holds ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME reprieve.holds_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);



CREATE TABLE reprieve.jobs (
    id bigint NOT NULL,
    deletion bigint NOT NULL,
    verb character varying(20) NOT NULL,
    request text NOT NULL,
    progress text,
    stopped_because text,
    created_at timestamp with time zone NOT NULL,
    worked_at timestamp with time zone
);



ALTER TABLE reprieve.jobs ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME reprieve.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);



CREATE TABLE reprieve.returned_rows (
    id bigint NOT NULL,
    deletion bigint NOT NULL,
    digest character varying(100) NOT NULL
);



ALTER TABLE reprieve.returned_rows ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME reprieve.returned_rows_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);



CREATE TABLE reprieve.shapes (
    stamp timestamp with time zone NOT NULL,
    name text NOT NULL,
    description jsonb,
    taken boolean
);



CREATE TABLE reprieve.trash_entries (
    id integer,
    invoice_id integer,
    state text,
    old integer,
    reprieve_stamp timestamp with time zone,
    reprieve_move timestamp with time zone,
    reprieve_pin_1 timestamp with time zone
);

ALTER TABLE ONLY reprieve.trash_entries REPLICA IDENTITY FULL;



CREATE TABLE reprieve.trash_invoices (
    id integer,
    tenant character varying(9),
    code character varying(9),
    deleted_at timestamp with time zone,
    reprieve_stamp timestamp with time zone,
    reprieve_move timestamp with time zone
);

ALTER TABLE ONLY reprieve.trash_invoices REPLICA IDENTITY FULL;



CREATE TABLE reprieve.unfiled (
    stamp timestamp with time zone NOT NULL,
    name text NOT NULL,
    link text NOT NULL,
    place text NOT NULL,
    row_values jsonb
);



COPY public.entries (id, invoice_id, state) FROM stdin;
3	3	paid
\.



COPY public.invoices (id, tenant, code, deleted_at) FROM stdin;
3	globex	C	\N
\.



COPY reprieve.catalog (id, format, revision, contents, identities) FROM stdin;
1	2	2	{"tables":{"entries":{"way":"move","storage":"entries","settings":{},"columns":["id","invoice_id","state"],"retired":["old"]},"invoices":{"way":"mark","storage":"invoices","settings":{"retention":4730400000.0,"label":["code"],"scope":"tenant","global_unique":[["code"]],"live_indexes":[["tenant","code"]]},"columns":["id","tenant","code","deleted_at"]}},"numbered":{"1":{"child":"entries","columns":["invoice_id"],"parent":"invoices","parent_columns":["id"],"rule":"cascade"}},"last_number":1,"without_records":[1],"retention":3153600000.0,"catch_deletes":true,"all_tables":true}	{ "invoices" : ["16561:748", 16561, { "id" : [1, "748", 1457738400, null, null], "tenant" : [2, "748", -1831089619, null, null], "code" : [3, "748", -812331094, null, null], "deleted_at" : [4, "748", -1635120409, null, null] }], "entries" : ["16568:748", 16568, { "id" : [1, "748", 1457738400, null, null], "invoice_id" : [2, "748", -208181842, null, null], "state" : [3, "748", 1360286243, { "16558" : "open", "16560" : "paid", "form" : "eE" }, null] }], "reprieve.catalog" : ["16579:749", 16579, { "id" : [1, "749", 1457738400, null, null], "format" : [2, "749", -1229752688, null, null], "revision" : [3, "749", -805526565, null, null], "contents" : [4, "749", -267669335, null, null], "identities" : [5, "749", -826625911, null, null] }] }
\.



COPY reprieve.deletions (id, stamp, state, root_table, roots, root_key, label, root_condition, deleted_by, reason, scope, cascaded, counts, unlinked, hold, closed_at, origin, action, restored_by, root_keys, outdated, lacks) FROM stdin;
1	2027-01-02 02:03:55.027046+00	restorable	invoices	1	1	A	\N	\N	\N	acme	0	{"invoices": 1, "entries": 1}	{}	\N	\N	call	\N	\N	\N	\N	\N
2	2027-01-02 02:03:55.042653+00	restorable	invoices	1	2	B	\N	postgres	caught: raw DELETE	acme	0	{"entries": 1, "invoices": 1}	{}	\N	\N	caught	765-1798855435	\N	\N	\N	\N
\.



COPY reprieve.events (id, kind, stamp, table_name, row_key, row_values, created_at) FROM stdin;
\.



COPY reprieve.held_rows (id, hold, deletion, storage, key_form, row_key, since, row_name) FROM stdin;
\.



COPY reprieve.holds (id, deletion, reason, placed_at, placed_by, released_at, released_by, scope) FROM stdin;
\.



COPY reprieve.jobs (id, deletion, verb, request, progress, stopped_because, created_at, worked_at) FROM stdin;
\.



COPY reprieve.returned_rows (id, deletion, digest) FROM stdin;
\.



COPY reprieve.shapes (stamp, name, description, taken) FROM stdin;
1970-01-01 00:00:00+00	"public"."entries"	{"values": "16568:16568:6", "columns": "e43c4e93e8c58deaa428a125b45f5b03", "version": "16568:-2289663148", "database": "16579:749"}	\N
1970-01-01 00:00:00+00	"public"."invoices"	{"values": "16561:16561:10", "columns": "18c29f3325d78de659a21a4bf55497a7", "version": "16561:1450132363", "database": "16579:749"}	\N
1970-01-01 00:00:00+00	"reprieve"."trash_entries"	{"values": "16644:16644:28", "columns": "2fc67aa369ac1e858d47620a02822b77", "version": "16644:2407018995", "database": "16579:749"}	\N
1970-01-01 00:00:00+00	"reprieve"."trash_invoices"	{"values": "16651:16651:21", "columns": "89af2d570f487b042dbfd58b1ac65374", "version": "16651:-26099380", "database": "16579:749"}	\N
\.



COPY reprieve.trash_entries (id, invoice_id, state, old, reprieve_stamp, reprieve_move, reprieve_pin_1) FROM stdin;
1	1	paid	5	2027-01-02 02:03:55.027046+00	2027-01-02 02:03:55.027046+00	2027-01-02 02:03:55.042653+00
2	2	open	6	2027-01-02 02:03:55.042653+00	2027-01-02 02:03:55.042653+00	2027-01-02 02:03:55.042653+00
\.



COPY reprieve.trash_invoices (id, tenant, code, deleted_at, reprieve_stamp, reprieve_move) FROM stdin;
2	acme	B	2027-01-02 02:03:55.042653+00	2027-01-02 02:03:55.042653+00	2027-01-02 02:03:55.042653+00
1	acme	A	2027-01-02 02:03:55.027046+00	2027-01-02 02:03:55.027046+00	2027-01-02 02:03:55.042653+00
\.



COPY reprieve.unfiled (stamp, name, link, place, row_values) FROM stdin;
\.



SELECT pg_catalog.setval('reprieve.deletions_id_seq', 2, true);



SELECT pg_catalog.setval('reprieve.events_id_seq', 1, false);



SELECT pg_catalog.setval('reprieve.held_rows_id_seq', 1, false);



SELECT pg_catalog.setval('reprieve.holds_id_seq', 1, false);



SELECT pg_catalog.setval('reprieve.jobs_id_seq', 1, false);



SELECT pg_catalog.setval('reprieve.returned_rows_id_seq', 1, false);



ALTER TABLE ONLY public.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (id);



ALTER TABLE ONLY public.invoices
    ADD CONSTRAINT invoices_code_key UNIQUE (code);



ALTER TABLE ONLY public.invoices
    ADD CONSTRAINT invoices_pkey PRIMARY KEY (id);



ALTER TABLE ONLY reprieve.catalog
    ADD CONSTRAINT catalog_pkey PRIMARY KEY (id);



ALTER TABLE ONLY reprieve.deletions
    ADD CONSTRAINT deletions_pkey PRIMARY KEY (id);



ALTER TABLE ONLY reprieve.deletions
    ADD CONSTRAINT deletions_stamp_key UNIQUE (stamp);



ALTER TABLE ONLY reprieve.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);



ALTER TABLE ONLY reprieve.held_rows
    ADD CONSTRAINT held_rows_pkey PRIMARY KEY (id);



ALTER TABLE ONLY reprieve.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (id);



ALTER TABLE ONLY reprieve.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);



ALTER TABLE ONLY reprieve.returned_rows
    ADD CONSTRAINT returned_rows_pkey PRIMARY KEY (id);



ALTER TABLE ONLY reprieve.shapes
    ADD CONSTRAINT shapes_pkey PRIMARY KEY (stamp, name);



ALTER TABLE ONLY reprieve.unfiled
    ADD CONSTRAINT unfiled_pkey PRIMARY KEY (stamp, name, link, place);



CREATE INDEX reprieve_live_invoices_79b4dee3 ON public.invoices USING btree (tenant, code) WHERE (deleted_at IS NULL);



CREATE INDEX reprieve_stamps_invoices ON public.invoices USING btree (deleted_at) WHERE (deleted_at IS NOT NULL);



CREATE INDEX reprieve_deletions_by_action ON reprieve.deletions USING btree (action) WHERE (action IS NOT NULL);



CREATE INDEX reprieve_deletions_by_scope ON reprieve.deletions USING btree (scope, stamp) WHERE (scope IS NOT NULL);



CREATE INDEX reprieve_deletions_by_state ON reprieve.deletions USING btree (state, stamp);



CREATE INDEX reprieve_deletions_by_word ON reprieve.deletions USING gin ((
CASE
    WHEN ((octet_length((((((((((((((((COALESCE(root_table, ''::character varying))::text || ' '::text) || COALESCE(root_key, ''::text)) || ' '::text) || COALESCE(root_keys, ''::text)) || ' '::text) || COALESCE(label, ''::text)) || ' '::text) || COALESCE(root_condition, ''::text)) || ' '::text) || COALESCE(reason, ''::text)) || ' '::text) || (COALESCE(deleted_by, ''::character varying))::text) || ' '::text) || (COALESCE(restored_by, ''::character varying))::text)) > 2000) OR (((((((((((((((((COALESCE(root_table, ''::character varying))::text || ' '::text) || COALESCE(root_key, ''::text)) || ' '::text) || COALESCE(root_keys, ''::text)) || ' '::text) || COALESCE(label, ''::text)) || ' '::text) || COALESCE(root_condition, ''::text)) || ' '::text) || COALESCE(reason, ''::text)) || ' '::text) || (COALESCE(deleted_by, ''::character varying))::text) || ' '::text) || (COALESCE(restored_by, ''::character varying))::text) COLLATE "C") ~ '[^ -~	

]'::text)) THEN ARRAY['?'::text]
    ELSE string_to_array(translate((((((((((((((((COALESCE(root_table, ''::character varying))::text || ' '::text) || COALESCE(root_key, ''::text)) || ' '::text) || COALESCE(root_keys, ''::text)) || ' '::text) || COALESCE(label, ''::text)) || ' '::text) || COALESCE(root_condition, ''::text)) || ' '::text) || COALESCE(reason, ''::text)) || ' '::text) || (COALESCE(deleted_by, ''::character varying))::text) || ' '::text) || (COALESCE(restored_by, ''::character varying))::text), ' etaoinshrdlcumwfgypbvkjxqz0123456789ETAOINSHRDLCUMWFGYPBVKJXQZ!"#$%&''()*+,-./:;<=>?@[\]^_`{|}~	

'::text, ' abcdabcdabcdabcdabcdabcdab0123401234abcdabcdabcdabcdabcdabcdab                                   '::text), ' '::text)
END)) WITH (gin_pending_list_limit='256');



CREATE INDEX reprieve_deletions_on_hold ON reprieve.deletions USING btree (id) WHERE (hold IS NOT NULL);



CREATE INDEX reprieve_deletions_outdated ON reprieve.deletions USING btree (stamp) WHERE (outdated = 1);



CREATE INDEX reprieve_held_rows_by_key ON reprieve.held_rows USING btree (row_key, storage, hold);



CREATE INDEX reprieve_holds_by_deletion ON reprieve.holds USING btree (deletion);



CREATE INDEX reprieve_jobs_by_deletion ON reprieve.jobs USING btree (deletion);



CREATE INDEX reprieve_returned_rows_by_digest ON reprieve.returned_rows USING btree (deletion, digest);



CREATE INDEX reprieve_trash_entries_738bf0bc ON reprieve.trash_entries USING btree (invoice_id) WHERE (reprieve_pin_1 IS DISTINCT FROM reprieve_stamp);



CREATE INDEX reprieve_trash_entries_ae2d73d3 ON reprieve.trash_entries USING btree (reprieve_stamp);



CREATE INDEX reprieve_trash_invoices_663484f7 ON reprieve.trash_invoices USING btree (reprieve_stamp);



CREATE INDEX reprieve_trash_invoices_c1c8e1eb ON reprieve.trash_invoices USING btree (id);



CREATE TRIGGER "!reprieve_children_4d37939d" AFTER DELETE ON public.entries FOR EACH ROW WHEN (((current_setting('reprieve.unknown_keys'::text, true) = 'on'::text) AND ((current_setting('reprieve.writing'::text, true) IS DISTINCT FROM 'on'::text) OR (pg_trigger_depth() > 0)))) EXECUTE FUNCTION reprieve.reprieve_children_cdd44e7b('reprieve.caught_46af37ec', 'entries', '{}');



CREATE TRIGGER "!reprieve_children_c93e5235" AFTER DELETE ON public.invoices FOR EACH ROW WHEN (((current_setting('reprieve.unknown_keys'::text, true) = 'on'::text) AND ((current_setting('reprieve.writing'::text, true) IS DISTINCT FROM 'on'::text) OR (pg_trigger_depth() > 0)))) EXECUTE FUNCTION reprieve.reprieve_children_cdd44e7b('reprieve.caught_46af37ec', 'invoices', '{"entries invoice_id c": []}');



CREATE TRIGGER reprieve_begin_7936b4ad BEFORE DELETE ON public.invoices FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_begin_27df8c65('reprieve.caught_46af37ec', 'invoices', '{"entries invoice_id c": []}');



CREATE TRIGGER reprieve_begin_b6a4553a BEFORE DELETE ON public.entries FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_begin_27df8c65('reprieve.caught_46af37ec', 'entries', '{}');



CREATE TRIGGER reprieve_catch_17764ae8 AFTER DELETE ON public.entries REFERENCING OLD TABLE AS reprieve_gone FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_catch_entries_81540c4e();



CREATE TRIGGER reprieve_catch_d7d75441 AFTER DELETE ON public.invoices REFERENCING OLD TABLE AS reprieve_gone FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_catch_invoices_ed96f243();



CREATE TRIGGER reprieve_emptied_12c269b6 AFTER TRUNCATE ON public.invoices FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_begin_27df8c65('reprieve.caught_truncate');



CREATE TRIGGER reprieve_emptied_ec0cf9ee AFTER TRUNCATE ON public.entries FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_begin_27df8c65('reprieve.caught_truncate');



CREATE TRIGGER reprieve_empty_258ba4f5 BEFORE TRUNCATE ON public.entries FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_empty_entries_6bf6c5f7();



CREATE TRIGGER reprieve_empty_3bc73d73 BEFORE TRUNCATE ON public.invoices FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_empty_invoices_dca4bbdf();



CREATE TRIGGER reprieve_guard_700c6f97 AFTER INSERT OR UPDATE ON public.entries FOR EACH ROW WHEN ((current_setting('reprieve.writing'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION reprieve.reprieve_guard_entries_b4faf41c();



CREATE TRIGGER reprieve_keys_b57d6c47 AFTER UPDATE ON public.invoices FOR EACH ROW WHEN (((current_setting('reprieve.writing'::text, true) IS DISTINCT FROM 'on'::text) OR (pg_trigger_depth() > 0))) EXECUTE FUNCTION reprieve.reprieve_keys_invoices_f3abd77d();



CREATE CONSTRAINT TRIGGER reprieve_count_bc207be9 AFTER INSERT ON reprieve.shapes DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN ((new.stamp > '1970-01-01 00:00:00+00'::timestamp with time zone)) EXECUTE FUNCTION reprieve.reprieve_count_d17620cb();



ALTER TABLE ONLY public.entries
    ADD CONSTRAINT entries_invoice_id_fkey FOREIGN KEY (invoice_id) REFERENCES public.invoices(id) ON DELETE CASCADE;



ALTER TABLE reprieve.deletions ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.events ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.held_rows ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.holds ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.jobs ENABLE ROW LEVEL SECURITY;


CREATE POLICY reprieve_gate_1316c342 ON reprieve.events USING ((( SELECT reprieve.reprieve_all_allowed_eec325b4() AS reprieve_all_allowed_eec325b4) OR reprieve.reprieve_entry_allowed_5253c44e(NULL::timestamp with time zone, (table_name)::text, '{}'::text, 'SELECT'::text))) WITH CHECK (true);



CREATE POLICY reprieve_gate_2016a123 ON reprieve.unfiled USING (( SELECT reprieve.reprieve_all_allowed_eec325b4() AS reprieve_all_allowed_eec325b4)) WITH CHECK (false);



CREATE POLICY reprieve_gate_2b1c2ec6 ON reprieve.trash_entries USING (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'entries'::text, ''::text, 'SELECT'::text, 'reprieve.trash_entries'::regclass) AS reprieve_allowed_4bcf1306)) WITH CHECK (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'entries'::text, ''::text, 'UPDATE, DELETE'::text, NULL::regclass) AS reprieve_allowed_4bcf1306));



COMMENT ON POLICY reprieve_gate_2b1c2ec6 ON reprieve.trash_entries IS '"public"."entries"';



CREATE POLICY reprieve_gate_65cfe08c ON reprieve.trash_invoices USING (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'invoices'::text, ''::text, 'SELECT'::text, 'reprieve.trash_invoices'::regclass) AS reprieve_allowed_4bcf1306)) WITH CHECK (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'invoices'::text, ''::text, 'UPDATE, DELETE'::text, NULL::regclass) AS reprieve_allowed_4bcf1306));



COMMENT ON POLICY reprieve_gate_65cfe08c ON reprieve.trash_invoices IS '"public"."invoices"';



CREATE POLICY reprieve_gate_6c104889 ON reprieve.shapes USING (( SELECT reprieve.reprieve_all_allowed_eec325b4() AS reprieve_all_allowed_eec325b4)) WITH CHECK (false);



CREATE POLICY reprieve_gate_8e4379db ON reprieve.returned_rows USING ((( SELECT reprieve.reprieve_all_allowed_eec325b4() AS reprieve_all_allowed_eec325b4) OR (EXISTS ( SELECT
   FROM reprieve.deletions t
  WHERE (t.id = returned_rows.deletion))))) WITH CHECK (true);



CREATE POLICY reprieve_gate_a1c368d5 ON reprieve.held_rows USING ((( SELECT reprieve.reprieve_all_allowed_eec325b4() AS reprieve_all_allowed_eec325b4) OR ((EXISTS ( SELECT
   FROM reprieve.deletions t
  WHERE (t.id = held_rows.deletion))) AND (EXISTS ( SELECT
   FROM reprieve.holds t
  WHERE (t.id = held_rows.hold)))))) WITH CHECK (true);



CREATE POLICY reprieve_gate_d31da9a0 ON reprieve.deletions USING ((( SELECT reprieve.reprieve_all_allowed_eec325b4() AS reprieve_all_allowed_eec325b4) OR reprieve.reprieve_entry_allowed_5253c44e(stamp, (root_table)::text, counts, 'SELECT'::text))) WITH CHECK (true);



CREATE POLICY reprieve_gate_dccc10f0 ON reprieve.holds USING ((( SELECT reprieve.reprieve_all_allowed_eec325b4() AS reprieve_all_allowed_eec325b4) OR (EXISTS ( SELECT
   FROM reprieve.deletions t
  WHERE (t.id = holds.deletion))))) WITH CHECK (true);



CREATE POLICY reprieve_gate_e1098f9f ON reprieve.jobs USING ((( SELECT reprieve.reprieve_all_allowed_eec325b4() AS reprieve_all_allowed_eec325b4) OR (EXISTS ( SELECT
   FROM reprieve.deletions t
  WHERE (t.id = jobs.deletion))))) WITH CHECK (true);



ALTER TABLE reprieve.returned_rows ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.shapes ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.trash_entries ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.trash_invoices ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.unfiled ENABLE ROW LEVEL SECURITY;


REVOKE ALL ON FUNCTION reprieve.reprieve_catch_entries_81540c4e() FROM PUBLIC;



REVOKE ALL ON FUNCTION reprieve.reprieve_catch_invoices_ed96f243() FROM PUBLIC;



REVOKE ALL ON FUNCTION reprieve.reprieve_children_cdd44e7b() FROM PUBLIC;



REVOKE ALL ON FUNCTION reprieve.reprieve_count_d17620cb() FROM PUBLIC;



REVOKE ALL ON FUNCTION reprieve.reprieve_empty_entries_6bf6c5f7() FROM PUBLIC;



REVOKE ALL ON FUNCTION reprieve.reprieve_empty_invoices_dca4bbdf() FROM PUBLIC;



REVOKE ALL ON FUNCTION reprieve.reprieve_keys_invoices_f3abd77d() FROM PUBLIC;




