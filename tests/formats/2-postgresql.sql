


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



CREATE FUNCTION reprieve.reprieve_all_allowed_85122996() RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
RETURN CASE WHEN (SELECT bool_and(has_schema_privilege(to_regnamespace(name), 'USAGE') IS TRUE)
           FROM unnest(ARRAY['"public"']::text[]) name)
THEN (SELECT bool_and((has_table_privilege(id, 'SELECT') AND NOT row_security_active(id)) IS TRUE)
      FROM (SELECT to_regclass(unnest(ARRAY['"public"."notes"', '"public"."people"', '"public"."tasks"', '"public"."teams"']::text[]))::oid OFFSET 0) t (id))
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



CREATE FUNCTION reprieve.reprieve_choices_8f2f751b() RETURNS text
    LANGUAGE sql
    AS $$SELECT '<reprieve catalog>{"tables": {
"notes": {"way": "move", "storage": "notes", "settings": {}},
"people": {"way": "mark", "storage": "people", "settings": {}},
"tasks": {"way": "move", "storage": "tasks", "settings": {}},
"teams": {"way": "move", "storage": "teams", "settings": {}}},
"numbered": {
"1": {"child": "people", "columns": ["team_id"], "parent": "teams", "parent_columns": ["id"], "rule": "cascade"},
"2": {"child": "tasks", "columns": ["owner_id"], "parent": "people", "parent_columns": ["id"], "rule": "unlink"},
"3": {"child": "tasks", "columns": ["team_id"], "parent": "teams", "parent_columns": ["id"], "rule": "cascade"},
"4": {"child": "notes", "columns": ["task_id"], "parent": "tasks", "parent_columns": ["id"], "rule": "cascade", "fixed": true}},
"last_number": 4,
"without_records": [1, 3, 4],
"from_config": [{"child": "notes", "columns": ["task_id"], "parent": "tasks", "parent_columns": ["id"], "rule": "cascade", "fixed": true}],
"retention": 3153600000.0,
"all_tables": true}</reprieve catalog>'$$;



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



CREATE FUNCTION reprieve.reprieve_entry_allowed_ea3c2c1b(timestamp with time zone, text, text, text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'reprieve', 'reprieve', 'pg_temp'
    AS $_$
DECLARE reprieve_table text; reprieve_rows bigint;
BEGIN
    FOR reprieve_table, reprieve_rows IN SELECT key, value FROM jsonb_each_text(jsonb_build_object($2, 0) || $3::jsonb)
    LOOP
        CASE reprieve_table
            WHEN 'notes' THEN
            IF NOT reprieve."reprieve_allowed_4bcf1306"('public', 'notes', '', CASE reprieve_table WHEN $2 THEN $4 ELSE 'SELECT' END, NULL) THEN
                RETURN false;
            END IF;
            WHEN 'people' THEN
            IF NOT reprieve."reprieve_allowed_4bcf1306"('public', 'people', '', CASE reprieve_table WHEN $2 THEN $4 ELSE 'SELECT' END, NULL) THEN
                RETURN false;
            END IF;
            WHEN 'tasks' THEN
            IF NOT reprieve."reprieve_allowed_4bcf1306"('public', 'tasks', '', CASE reprieve_table WHEN $2 THEN $4 ELSE 'SELECT' END, NULL) THEN
                RETURN false;
            END IF;
            WHEN 'teams' THEN
            IF NOT reprieve."reprieve_allowed_4bcf1306"('public', 'teams', '', CASE reprieve_table WHEN $2 THEN $4 ELSE 'SELECT' END, NULL) THEN
                RETURN false;
            END IF;
            ELSE RETURN reprieve."reprieve_all_allowed_85122996"();
        END CASE;
    END LOOP;
    RETURN true;
END
$_$;



CREATE FUNCTION reprieve.reprieve_guard_notes_98a5333f() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
DECLARE reprieve_doubt boolean := false; reprieve_locks boolean[];  reprieve_search_path pg_catalog.text; reprieve_enable_seqscan pg_catalog.text; reprieve_jit pg_catalog.text; reprieve_set pg_catalog.text;
BEGIN
    BEGIN
        IF NEW."task_id" IS NOT NULL AND NOT pg_catalog.record_image_eq(ROW(NEW."task_id"), ROW(OLD."task_id")) THEN
            PERFORM FROM "public"."tasks" p WHERE p."id" = NEW."task_id" FOR KEY SHARE LIMIT 0;
            reprieve_locks[0] := true;
        END IF;
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name OR feature_not_supported THEN
        RETURN NULL;
    END;
    IF reprieve_locks[0] THEN
        PERFORM FROM "public"."tasks" p WHERE p."id" = NEW."task_id" FOR KEY SHARE;
        reprieve_doubt := reprieve_doubt OR NOT FOUND;
    END IF;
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
            IF NEW."task_id" IS NOT NULL AND (CASE TG_OP WHEN 'INSERT' THEN true ELSE ((((NEW."task_id"::text IS DISTINCT FROM OLD."task_id"::text)))) END) THEN
                IF (SELECT count(*)  WHERE (SELECT min(state) FROM (SELECT (false)::integer FROM "public"."tasks" p WHERE p."id" = NEW."task_id" FOR KEY SHARE) s (state)) IS DISTINCT FROM 0) > 0 THEN
                    IF EXISTS (SELECT  WHERE coalesce((SELECT min(state) FROM (SELECT (false)::integer FROM "public"."tasks" p WHERE p."id" = NEW."task_id") s (state)), (SELECT 1 FROM "reprieve"."trash_tasks" p WHERE p."id" = NEW."task_id" LIMIT 1)) = 1) THEN
                        IF reprieve."reprieve_is_linked_06b4e428"(TG_RELID, 'notes', ARRAY['task_id']::text[], to_regclass('"public"."tasks"'), 'tasks', ARRAY['id']::text[], false) THEN
                            RAISE foreign_key_violation USING MESSAGE = 'insert or update on table "notes" violates foreign key constraint "notes.task_id"', DETAIL = 'notes.task_id refers to a deleted row of tasks.', HINT = 'Restore that row first, or refer to another.', CONSTRAINT = 'notes.task_id', TABLE = 'notes', SCHEMA = 'public';
                        END IF;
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



CREATE FUNCTION reprieve.reprieve_guard_tasks_a7da04f2() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $$
#variable_conflict use_column
DECLARE reprieve_doubt boolean := false; reprieve_locks boolean[];  reprieve_search_path pg_catalog.text; reprieve_enable_seqscan pg_catalog.text; reprieve_jit pg_catalog.text; reprieve_set pg_catalog.text;
BEGIN
    BEGIN
        IF NEW."owner_id" IS NOT NULL AND NOT pg_catalog.record_image_eq(ROW(NEW."owner_id"), ROW(OLD."owner_id")) THEN
            PERFORM FROM "public"."people" p WHERE p."id" OPERATOR(pg_catalog.=) NEW."owner_id" AND p."deleted_at" IS NULL;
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
            IF NEW."owner_id" IS NOT NULL AND (CASE TG_OP WHEN 'INSERT' THEN true ELSE ((((NEW."owner_id"::text IS DISTINCT FROM OLD."owner_id"::text)))) END) THEN
                IF EXISTS (SELECT  WHERE coalesce((SELECT (CASE WHEN p."deleted_at" IS NOT NULL THEN EXISTS (SELECT 1 FROM "reprieve"."deletions" d WHERE d.stamp = coalesce(p."deleted_at", p."deleted_at") AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')) ELSE 1 = 0 END)::integer FROM "public"."people" p WHERE p."id" = NEW."owner_id"), (SELECT 1 FROM "reprieve"."trash_people" p WHERE p."id" = NEW."owner_id" LIMIT 1)) = 1) THEN
                    IF reprieve."reprieve_is_linked_06b4e428"(TG_RELID, 'tasks', ARRAY['owner_id']::text[], to_regclass('"public"."people"'), 'people', ARRAY['id']::text[], true) AND (SELECT typcategory = 'D' FROM pg_type WHERE oid = pg_typeof((SELECT p."deleted_at" FROM "public"."people" p LIMIT 0))) THEN
                        RAISE foreign_key_violation USING MESSAGE = 'insert or update on table "tasks" violates foreign key constraint "tasks_owner_id_fkey"', DETAIL = 'tasks.owner_id refers to a deleted row of people.', HINT = 'Restore that row first, or refer to another.', CONSTRAINT = 'tasks_owner_id_fkey', TABLE = 'tasks', SCHEMA = 'public';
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



CREATE FUNCTION reprieve.reprieve_guards_notes_0c954fd6() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
DECLARE reprieve_doubt boolean := false; reprieve_locks boolean[];  reprieve_search_path pg_catalog.text; reprieve_enable_seqscan pg_catalog.text; reprieve_jit pg_catalog.text; reprieve_set pg_catalog.text;
BEGIN
    BEGIN
        PERFORM FROM reprieve_new n WHERE ((EXISTS (SELECT FROM reprieve_new OFFSET 100)) OR (n."task_id" IS NOT NULL AND (SELECT true FROM "public"."tasks" p WHERE p."id" = n."task_id" LIMIT 1 FOR KEY SHARE) IS NOT TRUE)) LIMIT 0;
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name OR feature_not_supported THEN
        RETURN NULL;
    END;
    PERFORM FROM reprieve_new n WHERE ((EXISTS (SELECT FROM reprieve_new OFFSET 100)) OR (n."task_id" IS NOT NULL AND (SELECT true FROM "public"."tasks" p WHERE p."id" = n."task_id" LIMIT 1 FOR KEY SHARE) IS NOT TRUE)) LIMIT 1;
    reprieve_doubt := FOUND;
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
            IF (SELECT count(*) FROM (SELECT DISTINCT n."task_id" FROM reprieve_new n WHERE n."task_id" IS NOT NULL) n WHERE (SELECT min(state) FROM (SELECT (false)::integer FROM "public"."tasks" p WHERE p."id" = n."task_id" FOR KEY SHARE) s (state)) IS DISTINCT FROM 0) > 0 THEN
                IF EXISTS (SELECT FROM (SELECT DISTINCT n."task_id" FROM reprieve_new n WHERE n."task_id" IS NOT NULL) n WHERE coalesce((SELECT min(state) FROM (SELECT (false)::integer FROM "public"."tasks" p WHERE p."id" = n."task_id") s (state)), (SELECT 1 FROM "reprieve"."trash_tasks" p WHERE p."id" = n."task_id" LIMIT 1)) = 1) THEN
                    IF reprieve."reprieve_is_linked_06b4e428"(TG_RELID, 'notes', ARRAY['task_id']::text[], to_regclass('"public"."tasks"'), 'tasks', ARRAY['id']::text[], false) THEN
                        RAISE foreign_key_violation USING MESSAGE = 'insert or update on table "notes" violates foreign key constraint "notes.task_id"', DETAIL = 'notes.task_id refers to a deleted row of tasks.', HINT = 'Restore that row first, or refer to another.', CONSTRAINT = 'notes.task_id', TABLE = 'notes', SCHEMA = 'public';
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



CREATE FUNCTION reprieve.reprieve_keys_people_5bbcf759() RETURNS trigger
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
    IF current_setting('reprieve.writing', true) = 'on' AND pg_trigger_depth() = 1 OR to_regclass('"public"."people"')::bigint <> coalesce(pg_partition_root(TG_RELID)::oid, TG_RELID)::bigint THEN
        NULL;
    ELSIF TG_OP = 'DELETE' THEN
        IF ((EXISTS (SELECT 1 FROM "reprieve"."unlinks_tasks" WHERE (("reprieve"."unlinks_tasks"."owner_id" = OLD."id")) AND "reprieve"."unlinks_tasks"."reprieve_link" = 2 AND "reprieve"."unlinks_tasks"."reprieve_pin" IS NULL)) OR (EXISTS (SELECT 1 FROM "reprieve"."trash_tasks" WHERE (("reprieve"."trash_tasks"."owner_id" = OLD."id")) AND "reprieve"."trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve"."trash_tasks"."reprieve_pin_2" IS DISTINCT FROM "reprieve"."trash_tasks"."reprieve_stamp"))) THEN
            DELETE FROM "reprieve"."unlinks_tasks" WHERE (("reprieve"."unlinks_tasks"."owner_id" = OLD."id")) AND "reprieve"."unlinks_tasks"."reprieve_link" = 2 AND "reprieve"."unlinks_tasks"."reprieve_pin" IS NULL;
            UPDATE "reprieve"."trash_tasks" SET reprieve_pin_2 = '1970-01-01 00:00:01.000003+00:00' WHERE (("reprieve"."trash_tasks"."owner_id" = OLD."id")) AND "reprieve"."trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve"."trash_tasks"."reprieve_pin_2" IS DISTINCT FROM "reprieve"."trash_tasks"."reprieve_stamp";
        END IF;
    ELSIF TG_OP = 'TRUNCATE' THEN
        DELETE FROM "reprieve"."unlinks_tasks" WHERE "reprieve"."unlinks_tasks"."reprieve_link" = 2 AND "reprieve"."unlinks_tasks"."owner_id" IS NOT NULL AND "reprieve"."unlinks_tasks"."reprieve_pin" IS NULL;
        UPDATE "reprieve"."trash_tasks" SET reprieve_pin_2 = '1970-01-01 00:00:01.000003+00:00' WHERE "reprieve"."trash_tasks"."owner_id" IS NOT NULL AND "reprieve"."trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve"."trash_tasks"."reprieve_pin_2" IS DISTINCT FROM "reprieve"."trash_tasks"."reprieve_stamp";
    ELSIF TG_LEVEL = 'ROW' THEN
        IF ((NEW."id"::text IS DISTINCT FROM OLD."id"::text)) THEN
            UPDATE "reprieve"."unlinks_tasks" SET "owner_id" = NEW."id" WHERE (("reprieve"."unlinks_tasks"."owner_id" = OLD."id")) AND "reprieve"."unlinks_tasks"."reprieve_link" = 2 AND "reprieve"."unlinks_tasks"."reprieve_pin" IS NULL;
            UPDATE "reprieve"."trash_tasks" SET "owner_id" = NEW."id" WHERE (("reprieve"."trash_tasks"."owner_id" = OLD."id")) AND "reprieve"."trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve"."trash_tasks"."reprieve_pin_2" IS DISTINCT FROM "reprieve"."trash_tasks"."reprieve_stamp";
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



CREATE FUNCTION reprieve.reprieve_keys_tasks_f949fe9b() RETURNS trigger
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
    IF current_setting('reprieve.writing', true) = 'on' AND pg_trigger_depth() = 1 OR to_regclass('"public"."tasks"')::bigint <> coalesce(pg_partition_root(TG_RELID)::oid, TG_RELID)::bigint THEN
        NULL;
    ELSIF TG_OP = 'DELETE' THEN
        IF ((EXISTS (SELECT 1 FROM "reprieve"."unlinks_tasks" WHERE (("reprieve"."unlinks_tasks"."id" = OLD."id")) AND "reprieve"."unlinks_tasks"."reprieve_move" IS NULL)) OR (EXISTS (SELECT 1 FROM "reprieve"."trash_notes" WHERE (("reprieve"."trash_notes"."task_id" = OLD."id")) AND "reprieve"."trash_notes"."reprieve_pin_4" IS NULL AND "reprieve"."trash_notes"."reprieve_pin_4" IS DISTINCT FROM "reprieve"."trash_notes"."reprieve_stamp"))) THEN
            DELETE FROM "reprieve"."unlinks_tasks" WHERE (("reprieve"."unlinks_tasks"."id" = OLD."id")) AND "reprieve"."unlinks_tasks"."reprieve_move" IS NULL;
            UPDATE "reprieve"."trash_notes" SET reprieve_pin_4 = '1970-01-01 00:00:01.000003+00:00' WHERE (("reprieve"."trash_notes"."task_id" = OLD."id")) AND "reprieve"."trash_notes"."reprieve_pin_4" IS NULL AND "reprieve"."trash_notes"."reprieve_pin_4" IS DISTINCT FROM "reprieve"."trash_notes"."reprieve_stamp";
        END IF;
    ELSIF TG_OP = 'TRUNCATE' THEN
        DELETE FROM "reprieve"."unlinks_tasks" WHERE "reprieve"."unlinks_tasks"."id" IS NOT NULL AND "reprieve"."unlinks_tasks"."reprieve_move" IS NULL;
        UPDATE "reprieve"."trash_notes" SET reprieve_pin_4 = '1970-01-01 00:00:01.000003+00:00' WHERE "reprieve"."trash_notes"."task_id" IS NOT NULL AND "reprieve"."trash_notes"."reprieve_pin_4" IS NULL AND "reprieve"."trash_notes"."reprieve_pin_4" IS DISTINCT FROM "reprieve"."trash_notes"."reprieve_stamp";
    ELSIF TG_LEVEL = 'ROW' THEN
        IF ((NEW."id"::text IS DISTINCT FROM OLD."id"::text)) THEN
            UPDATE "reprieve"."unlinks_tasks" SET "id" = NEW."id" WHERE (("reprieve"."unlinks_tasks"."id" = OLD."id")) AND "reprieve"."unlinks_tasks"."reprieve_move" IS NULL;
            UPDATE "reprieve"."trash_notes" SET "task_id" = NEW."id" WHERE (("reprieve"."trash_notes"."task_id" = OLD."id")) AND "reprieve"."trash_notes"."reprieve_pin_4" IS NULL AND "reprieve"."trash_notes"."reprieve_pin_4" IS DISTINCT FROM "reprieve"."trash_notes"."reprieve_stamp";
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



CREATE FUNCTION reprieve.reprieve_keys_teams_70728762() RETURNS trigger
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
    IF current_setting('reprieve.writing', true) = 'on' AND pg_trigger_depth() = 1 OR to_regclass('"public"."teams"')::bigint <> coalesce(pg_partition_root(TG_RELID)::oid, TG_RELID)::bigint THEN
        NULL;
    ELSIF TG_OP = 'DELETE' THEN
        IF ((EXISTS (SELECT 1 FROM "reprieve"."trash_people" WHERE (("reprieve"."trash_people"."team_id" = OLD."id")) AND "reprieve"."trash_people"."reprieve_pin_1" IS NULL AND "reprieve"."trash_people"."reprieve_pin_1" IS DISTINCT FROM "reprieve"."trash_people"."reprieve_stamp")) OR (EXISTS (SELECT 1 FROM "reprieve"."trash_tasks" WHERE (("reprieve"."trash_tasks"."team_id" = OLD."id")) AND "reprieve"."trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve"."trash_tasks"."reprieve_pin_3" IS DISTINCT FROM "reprieve"."trash_tasks"."reprieve_stamp"))) THEN
            UPDATE "reprieve"."trash_people" SET reprieve_pin_1 = '1970-01-01 00:00:01.000003+00:00' WHERE (("reprieve"."trash_people"."team_id" = OLD."id")) AND "reprieve"."trash_people"."reprieve_pin_1" IS NULL AND "reprieve"."trash_people"."reprieve_pin_1" IS DISTINCT FROM "reprieve"."trash_people"."reprieve_stamp";
            UPDATE "reprieve"."trash_tasks" SET reprieve_pin_3 = '1970-01-01 00:00:01.000003+00:00' WHERE (("reprieve"."trash_tasks"."team_id" = OLD."id")) AND "reprieve"."trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve"."trash_tasks"."reprieve_pin_3" IS DISTINCT FROM "reprieve"."trash_tasks"."reprieve_stamp";
        END IF;
    ELSIF TG_OP = 'TRUNCATE' THEN
        UPDATE "reprieve"."trash_people" SET reprieve_pin_1 = '1970-01-01 00:00:01.000003+00:00' WHERE "reprieve"."trash_people"."team_id" IS NOT NULL AND "reprieve"."trash_people"."reprieve_pin_1" IS NULL AND "reprieve"."trash_people"."reprieve_pin_1" IS DISTINCT FROM "reprieve"."trash_people"."reprieve_stamp";
        UPDATE "reprieve"."trash_tasks" SET reprieve_pin_3 = '1970-01-01 00:00:01.000003+00:00' WHERE "reprieve"."trash_tasks"."team_id" IS NOT NULL AND "reprieve"."trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve"."trash_tasks"."reprieve_pin_3" IS DISTINCT FROM "reprieve"."trash_tasks"."reprieve_stamp";
    ELSIF TG_LEVEL = 'ROW' THEN
        IF ((NEW."id"::text IS DISTINCT FROM OLD."id"::text)) THEN
            UPDATE "reprieve"."trash_people" SET "team_id" = NEW."id" WHERE (("reprieve"."trash_people"."team_id" = OLD."id")) AND "reprieve"."trash_people"."reprieve_pin_1" IS NULL AND "reprieve"."trash_people"."reprieve_pin_1" IS DISTINCT FROM "reprieve"."trash_people"."reprieve_stamp";
            UPDATE "reprieve"."trash_tasks" SET "team_id" = NEW."id" WHERE (("reprieve"."trash_tasks"."team_id" = OLD."id")) AND "reprieve"."trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve"."trash_tasks"."reprieve_pin_3" IS DISTINCT FROM "reprieve"."trash_tasks"."reprieve_stamp";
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


SET default_tablespace = '';

SET default_table_access_method = heap;


CREATE TABLE public.notes (
    id integer NOT NULL,
    task_id integer,
    body character varying(20)
);



CREATE TABLE public.people (
    id integer NOT NULL,
    team_id integer NOT NULL,
    name character varying(20),
    deleted_at timestamp with time zone
);



CREATE TABLE public.tasks (
    id integer NOT NULL,
    team_id integer NOT NULL,
    owner_id integer
);



CREATE TABLE public.teams (
    id integer NOT NULL,
    name character varying(20)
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



CREATE TABLE reprieve.trash_notes (
    id integer,
    task_id integer,
    body character varying(20),
    reprieve_stamp timestamp with time zone,
    reprieve_move timestamp with time zone,
    reprieve_pin_4 timestamp with time zone
);

ALTER TABLE ONLY reprieve.trash_notes REPLICA IDENTITY FULL;



CREATE TABLE reprieve.trash_people (
    id integer,
    team_id integer,
    name character varying(20),
    deleted_at timestamp with time zone,
    reprieve_stamp timestamp with time zone,
    reprieve_move timestamp with time zone,
    reprieve_pin_1 timestamp with time zone
);

ALTER TABLE ONLY reprieve.trash_people REPLICA IDENTITY FULL;



CREATE TABLE reprieve.trash_tasks (
    id integer,
    team_id integer,
    owner_id integer,
    reprieve_stamp timestamp with time zone,
    reprieve_move timestamp with time zone,
    reprieve_pin_2 timestamp with time zone,
    reprieve_pin_3 timestamp with time zone
);

ALTER TABLE ONLY reprieve.trash_tasks REPLICA IDENTITY FULL;



CREATE TABLE reprieve.trash_teams (
    id integer,
    name character varying(20),
    reprieve_stamp timestamp with time zone,
    reprieve_move timestamp with time zone
);

ALTER TABLE ONLY reprieve.trash_teams REPLICA IDENTITY FULL;



CREATE TABLE reprieve.unlinks_tasks (
    id integer,
    owner_id integer,
    reprieve_link integer,
    reprieve_move timestamp with time zone,
    reprieve_pin timestamp with time zone,
    reprieve_replacement text
);

ALTER TABLE ONLY reprieve.unlinks_tasks REPLICA IDENTITY FULL;



COPY public.notes (id, task_id, body) FROM stdin;
\.



COPY public.people (id, team_id, name, deleted_at) FROM stdin;
3	2	Cy	2027-01-02 02:03:54.695782+00
\.



COPY public.tasks (id, team_id, owner_id) FROM stdin;
2	2	\N
3	2	\N
\.



COPY public.teams (id, name) FROM stdin;
2	営業
\.



COPY reprieve.catalog (id, format, revision, contents, identities) FROM stdin;
1	2	1	{"tables":{"notes":{"way":"move","storage":"notes","settings":{},"columns":["id","task_id","body"]},"people":{"way":"mark","storage":"people","settings":{},"columns":["id","team_id","name","deleted_at"]},"tasks":{"way":"move","storage":"tasks","settings":{},"columns":["id","team_id","owner_id"]},"teams":{"way":"move","storage":"teams","settings":{},"columns":["id","name"]}},"numbered":{"1":{"child":"people","columns":["team_id"],"parent":"teams","parent_columns":["id"],"rule":"cascade"},"2":{"child":"tasks","columns":["owner_id"],"parent":"people","parent_columns":["id"],"rule":"unlink"},"3":{"child":"tasks","columns":["team_id"],"parent":"teams","parent_columns":["id"],"rule":"cascade"},"4":{"child":"notes","columns":["task_id"],"parent":"tasks","parent_columns":["id"],"rule":"cascade","fixed":true}},"last_number":4,"without_records":[1,3,4],"from_config":[{"child":"notes","columns":["task_id"],"parent":"tasks","parent_columns":["id"],"rule":"cascade","fixed":true}],"retention":3153600000.0,"all_tables":true}	{ "teams" : ["16385:725", 16385, { "id" : [1, "725", 1457738400, null, null], "name" : [2, "725", 161509564, null, null] }], "people" : ["16392:725", 16392, { "id" : [1, "725", 1457738400, null, null], "team_id" : [2, "725", 1191966910, null, null], "name" : [3, "725", 161509564, null, null], "deleted_at" : [4, "725", -1635120409, null, null] }], "tasks" : ["16404:725", 16404, { "id" : [1, "725", 1457738400, null, null], "team_id" : [2, "725", 1191966910, null, null], "owner_id" : [3, "725", 1642147432, null, null] }], "reprieve.catalog" : ["16425:726", 16425, { "id" : [1, "726", 1457738400, null, null], "format" : [2, "726", -1229752688, null, null], "revision" : [3, "726", -805526565, null, null], "contents" : [4, "726", -267669335, null, null], "identities" : [5, "726", -826625911, null, null] }], "notes" : ["16419:725", 16419, { "id" : [1, "725", 1457738400, null, null], "task_id" : [2, "725", 1786275773, null, null], "body" : [3, "725", -1528596866, null, null] }] }
\.



COPY reprieve.deletions (id, stamp, state, root_table, roots, root_key, label, root_condition, deleted_by, reason, scope, cascaded, counts, unlinked, hold, closed_at, origin, action, restored_by, root_keys, outdated, lacks) FROM stdin;
1	2027-01-02 02:03:54.572919+00	restorable	people	1	1	Aiko	\N	admin	left	design	0	{"people": 1}	{"tasks": 1}	\N	\N	call	\N	\N	\N	\N	\N
2	2027-01-02 02:03:54.598888+00	restorable	notes	2	\N	\N	\N	\N	\N	\N	0	{"notes": 2}	{}	\N	\N	call	\N	\N	["1", "2"]	\N	\N
3	2027-01-02 02:03:54.609958+00	restorable	teams	1	1	Design	\N	\N	\N	\N	0	{"teams": 1, "tasks": 1, "people": 1}	{"tasks": 1}	audit	\N	call	\N	\N	\N	\N	\N
4	2027-01-02 02:03:54.695782+00	restorable	people	1	3	Cy	\N	\N	\N	\N	0	{"people": 1}	{"tasks": 1}	\N	\N	call	\N	\N	\N	\N	\N
\.



COPY reprieve.events (id, kind, stamp, table_name, row_key, row_values, created_at) FROM stdin;
\.



COPY reprieve.held_rows (id, hold, deletion, storage, key_form, row_key, since, row_name) FROM stdin;
\.



COPY reprieve.holds (id, deletion, reason, placed_at, placed_by, released_at, released_by, scope) FROM stdin;
1	3	audit	2027-01-02 02:03:54.640903+00	\N	\N	\N	\N
\.



COPY reprieve.jobs (id, deletion, verb, request, progress, stopped_because, created_at, worked_at) FROM stdin;
\.



COPY reprieve.returned_rows (id, deletion, digest) FROM stdin;
\.



COPY reprieve.trash_notes (id, task_id, body, reprieve_stamp, reprieve_move, reprieve_pin_4) FROM stdin;
2	99	dangling	2027-01-02 02:03:54.598888+00	2027-01-02 02:03:54.598888+00	1970-01-01 00:00:01.000002+00
1	1	first	2027-01-02 02:03:54.598888+00	2027-01-02 02:03:54.598888+00	2027-01-02 02:03:54.609958+00
\.



COPY reprieve.trash_people (id, team_id, name, deleted_at, reprieve_stamp, reprieve_move, reprieve_pin_1) FROM stdin;
2	1	Bo	2027-01-02 02:03:54.609958+00	2027-01-02 02:03:54.609958+00	2027-01-02 02:03:54.609958+00	2027-01-02 02:03:54.609958+00
1	1	Aiko	2027-01-02 02:03:54.572919+00	2027-01-02 02:03:54.572919+00	2027-01-02 02:03:54.609958+00	2027-01-02 02:03:54.609958+00
\.



COPY reprieve.trash_tasks (id, team_id, owner_id, reprieve_stamp, reprieve_move, reprieve_pin_2, reprieve_pin_3) FROM stdin;
1	1	\N	2027-01-02 02:03:54.609958+00	2027-01-02 02:03:54.609958+00	\N	2027-01-02 02:03:54.609958+00
\.



COPY reprieve.trash_teams (id, name, reprieve_stamp, reprieve_move) FROM stdin;
1	Design	2027-01-02 02:03:54.609958+00	2027-01-02 02:03:54.609958+00
\.



COPY reprieve.unlinks_tasks (id, owner_id, reprieve_link, reprieve_move, reprieve_pin, reprieve_replacement) FROM stdin;
1	1	2	2027-01-02 02:03:54.609958+00	2027-01-02 02:03:54.609958+00	\N
2	2	2	\N	2027-01-02 02:03:54.609958+00	\N
3	3	2	\N	\N	\N
\.



SELECT pg_catalog.setval('reprieve.deletions_id_seq', 4, true);



SELECT pg_catalog.setval('reprieve.events_id_seq', 1, false);



SELECT pg_catalog.setval('reprieve.held_rows_id_seq', 1, false);



SELECT pg_catalog.setval('reprieve.holds_id_seq', 1, true);



SELECT pg_catalog.setval('reprieve.jobs_id_seq', 1, false);



SELECT pg_catalog.setval('reprieve.returned_rows_id_seq', 1, false);



ALTER TABLE ONLY public.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (id);



ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_name_key UNIQUE (name);



ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_pkey PRIMARY KEY (id);



ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);



ALTER TABLE ONLY public.teams
    ADD CONSTRAINT teams_name_key UNIQUE (name);



ALTER TABLE ONLY public.teams
    ADD CONSTRAINT teams_pkey PRIMARY KEY (id);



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



CREATE INDEX reprieve_stamps_people ON public.people USING btree (deleted_at) WHERE (deleted_at IS NOT NULL);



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



CREATE INDEX reprieve_held_rows_by_key ON reprieve.held_rows USING btree (row_key, storage, hold);



CREATE INDEX reprieve_holds_by_deletion ON reprieve.holds USING btree (deletion);



CREATE INDEX reprieve_jobs_by_deletion ON reprieve.jobs USING btree (deletion);



CREATE INDEX reprieve_returned_rows_by_digest ON reprieve.returned_rows USING btree (deletion, digest);



CREATE INDEX reprieve_trash_notes_438b65f6 ON reprieve.trash_notes USING btree (reprieve_stamp);



CREATE INDEX reprieve_trash_people_b8e68761 ON reprieve.trash_people USING btree (id);



CREATE INDEX reprieve_trash_people_f0c5bac6 ON reprieve.trash_people USING btree (reprieve_stamp);



CREATE INDEX reprieve_trash_tasks_6b77cbd5 ON reprieve.trash_tasks USING btree (id);



CREATE INDEX reprieve_trash_tasks_e4104a44 ON reprieve.trash_tasks USING btree (reprieve_stamp);



CREATE INDEX reprieve_trash_teams_85a0027f ON reprieve.trash_teams USING btree (id);



CREATE INDEX reprieve_trash_teams_cdac97c0 ON reprieve.trash_teams USING btree (reprieve_stamp);



CREATE INDEX reprieve_unlinks_tasks_05c419af ON reprieve.unlinks_tasks USING btree (id);



CREATE INDEX reprieve_unlinks_tasks_fc91c4da ON reprieve.unlinks_tasks USING btree (reprieve_link, owner_id);



CREATE TRIGGER reprieve_guard_942f1955 AFTER INSERT OR UPDATE ON public.tasks FOR EACH ROW WHEN ((current_setting('reprieve.writing'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION reprieve.reprieve_guard_tasks_a7da04f2();



CREATE TRIGGER reprieve_guard_insert_604f2ff5 AFTER INSERT ON public.notes REFERENCING NEW TABLE AS reprieve_new FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_guards_notes_0c954fd6();



CREATE TRIGGER reprieve_guard_update_e47754d7 AFTER UPDATE ON public.notes FOR EACH ROW WHEN ((current_setting('reprieve.writing'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION reprieve.reprieve_guard_notes_98a5333f();



CREATE TRIGGER reprieve_keys_06798291 AFTER DELETE OR UPDATE ON public.people FOR EACH ROW WHEN (((current_setting('reprieve.writing'::text, true) IS DISTINCT FROM 'on'::text) OR (pg_trigger_depth() > 0))) EXECUTE FUNCTION reprieve.reprieve_keys_people_5bbcf759();



CREATE TRIGGER reprieve_keys_15dc443c AFTER DELETE OR UPDATE ON public.teams FOR EACH ROW WHEN (((current_setting('reprieve.writing'::text, true) IS DISTINCT FROM 'on'::text) OR (pg_trigger_depth() > 0))) EXECUTE FUNCTION reprieve.reprieve_keys_teams_70728762();



CREATE TRIGGER reprieve_keys_35c7d295 AFTER DELETE OR UPDATE ON public.tasks FOR EACH ROW WHEN (((current_setting('reprieve.writing'::text, true) IS DISTINCT FROM 'on'::text) OR (pg_trigger_depth() > 0))) EXECUTE FUNCTION reprieve.reprieve_keys_tasks_f949fe9b();



CREATE TRIGGER reprieve_keys_3877b91f AFTER TRUNCATE ON public.people FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_keys_people_5bbcf759();



CREATE TRIGGER reprieve_keys_654f85b7 AFTER TRUNCATE ON public.teams FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_keys_teams_70728762();



CREATE TRIGGER reprieve_keys_882022a4 AFTER TRUNCATE ON public.tasks FOR EACH STATEMENT EXECUTE FUNCTION reprieve.reprieve_keys_tasks_f949fe9b();



ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id) ON DELETE CASCADE;



ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_owner_id_fkey FOREIGN KEY (owner_id) REFERENCES public.people(id) ON DELETE SET NULL;



ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id) ON DELETE CASCADE;



ALTER TABLE reprieve.deletions ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.events ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.held_rows ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.holds ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.jobs ENABLE ROW LEVEL SECURITY;


CREATE POLICY reprieve_gate_2551c7ad ON reprieve.trash_people USING (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'people'::text, ''::text, 'SELECT'::text, 'reprieve.trash_people'::regclass) AS reprieve_allowed_4bcf1306)) WITH CHECK (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'people'::text, ''::text, 'UPDATE, DELETE'::text, NULL::regclass) AS reprieve_allowed_4bcf1306));



COMMENT ON POLICY reprieve_gate_2551c7ad ON reprieve.trash_people IS '"public"."people"';



CREATE POLICY reprieve_gate_3a7d787c ON reprieve.holds USING ((( SELECT reprieve.reprieve_all_allowed_85122996() AS reprieve_all_allowed_85122996) OR (EXISTS ( SELECT
   FROM reprieve.deletions t
  WHERE (t.id = holds.deletion))))) WITH CHECK (true);



CREATE POLICY reprieve_gate_5cfd5e7a ON reprieve.held_rows USING ((( SELECT reprieve.reprieve_all_allowed_85122996() AS reprieve_all_allowed_85122996) OR ((EXISTS ( SELECT
   FROM reprieve.deletions t
  WHERE (t.id = held_rows.deletion))) AND (EXISTS ( SELECT
   FROM reprieve.holds t
  WHERE (t.id = held_rows.hold)))))) WITH CHECK (true);



CREATE POLICY reprieve_gate_75f0905f ON reprieve.trash_notes USING (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'notes'::text, ''::text, 'SELECT'::text, 'reprieve.trash_notes'::regclass) AS reprieve_allowed_4bcf1306)) WITH CHECK (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'notes'::text, ''::text, 'UPDATE, DELETE'::text, NULL::regclass) AS reprieve_allowed_4bcf1306));



COMMENT ON POLICY reprieve_gate_75f0905f ON reprieve.trash_notes IS '"public"."notes"';



CREATE POLICY reprieve_gate_8eb78dff ON reprieve.trash_tasks USING (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'tasks'::text, ''::text, 'SELECT'::text, 'reprieve.trash_tasks'::regclass) AS reprieve_allowed_4bcf1306)) WITH CHECK (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'tasks'::text, ''::text, 'UPDATE, DELETE'::text, NULL::regclass) AS reprieve_allowed_4bcf1306));



COMMENT ON POLICY reprieve_gate_8eb78dff ON reprieve.trash_tasks IS '"public"."tasks"';



CREATE POLICY reprieve_gate_9766cab8 ON reprieve.unlinks_tasks USING (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'tasks'::text, ''::text, 'SELECT'::text, 'reprieve.unlinks_tasks'::regclass) AS reprieve_allowed_4bcf1306)) WITH CHECK (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'tasks'::text, ''::text, 'UPDATE, DELETE'::text, NULL::regclass) AS reprieve_allowed_4bcf1306));



COMMENT ON POLICY reprieve_gate_9766cab8 ON reprieve.unlinks_tasks IS '"public"."tasks"';



CREATE POLICY reprieve_gate_b69c7089 ON reprieve.events USING ((( SELECT reprieve.reprieve_all_allowed_85122996() AS reprieve_all_allowed_85122996) OR reprieve.reprieve_entry_allowed_ea3c2c1b(NULL::timestamp with time zone, (table_name)::text, '{}'::text, 'SELECT'::text))) WITH CHECK (true);



CREATE POLICY reprieve_gate_c3294992 ON reprieve.returned_rows USING ((( SELECT reprieve.reprieve_all_allowed_85122996() AS reprieve_all_allowed_85122996) OR (EXISTS ( SELECT
   FROM reprieve.deletions t
  WHERE (t.id = returned_rows.deletion))))) WITH CHECK (true);



CREATE POLICY reprieve_gate_ca6a6a5a ON reprieve.trash_teams USING (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'teams'::text, ''::text, 'SELECT'::text, 'reprieve.trash_teams'::regclass) AS reprieve_allowed_4bcf1306)) WITH CHECK (( SELECT reprieve.reprieve_allowed_4bcf1306('public'::text, 'teams'::text, ''::text, 'UPDATE, DELETE'::text, NULL::regclass) AS reprieve_allowed_4bcf1306));



COMMENT ON POLICY reprieve_gate_ca6a6a5a ON reprieve.trash_teams IS '"public"."teams"';



CREATE POLICY reprieve_gate_d9cf9608 ON reprieve.deletions USING ((( SELECT reprieve.reprieve_all_allowed_85122996() AS reprieve_all_allowed_85122996) OR reprieve.reprieve_entry_allowed_ea3c2c1b(stamp, (root_table)::text, counts, 'SELECT'::text))) WITH CHECK (true);



CREATE POLICY reprieve_gate_f9991fd3 ON reprieve.jobs USING ((( SELECT reprieve.reprieve_all_allowed_85122996() AS reprieve_all_allowed_85122996) OR (EXISTS ( SELECT
   FROM reprieve.deletions t
  WHERE (t.id = jobs.deletion))))) WITH CHECK (true);



ALTER TABLE reprieve.returned_rows ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.trash_notes ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.trash_people ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.trash_tasks ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.trash_teams ENABLE ROW LEVEL SECURITY;


ALTER TABLE reprieve.unlinks_tasks ENABLE ROW LEVEL SECURITY;


REVOKE ALL ON FUNCTION reprieve.reprieve_keys_people_5bbcf759() FROM PUBLIC;



REVOKE ALL ON FUNCTION reprieve.reprieve_keys_tasks_f949fe9b() FROM PUBLIC;



REVOKE ALL ON FUNCTION reprieve.reprieve_keys_teams_70728762() FROM PUBLIC;




