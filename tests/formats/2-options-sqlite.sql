BEGIN TRANSACTION;
CREATE TABLE entries (id int PRIMARY KEY, invoice_id int NOT NULL, state text, FOREIGN KEY (invoice_id) REFERENCES invoices (id) ON DELETE CASCADE);
INSERT INTO "entries" VALUES(3,3,'paid');
CREATE TABLE invoices (id int PRIMARY KEY, tenant varchar(9), code varchar(9) UNIQUE, deleted_at datetime);
INSERT INTO "invoices" VALUES(3,'globex','C',NULL);
CREATE TABLE "reprieve_catalog" (
    "id" integer PRIMARY KEY,
    "format" integer NOT NULL,
    "revision" integer NOT NULL,
    "contents" text NOT NULL,
    "identities" text
);
INSERT INTO "reprieve_catalog" VALUES(1,2,2,'{"tables":{"entries":{"way":"move","storage":"entries","settings":{},"columns":["id","invoice_id","state"],"retired":["old"]},"invoices":{"way":"mark","storage":"invoices","settings":{"retention":4730400000.0,"label":["code"],"scope":"tenant","global_unique":[["code"]],"live_indexes":[["tenant","code"]]},"columns":["id","tenant","code","deleted_at"]}},"numbered":{"1":{"child":"entries","columns":["invoice_id"],"parent":"invoices","parent_columns":["id"],"rule":"cascade"}},"last_number":1,"without_records":[1],"retention":3153600000.0,"catch_deletes":true,"all_tables":true}',NULL);
CREATE TABLE reprieve_catching (family TEXT PRIMARY KEY, tick TEXT, changes INTEGER, depth INTEGER, stamp TEXT, root TEXT, outdated INTEGER, lacks TEXT);
INSERT INTO "reprieve_catching" VALUES('46af37ec',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE "reprieve_deletions" (
    "id" INTEGER PRIMARY KEY AUTOINCREMENT,
    "stamp" DATETIME NOT NULL UNIQUE,
    "state" varchar(20) NOT NULL,
    "root_table" varchar(255) NOT NULL,
    "roots" bigint NOT NULL,
    "root_key" text,
    "label" text,
    "root_condition" text,
    "deleted_by" varchar(255),
    "reason" text,
    "scope" varchar(255),
    "cascaded" smallint NOT NULL,
    "counts" text NOT NULL,
    "unlinked" text NOT NULL,
    "hold" text,
    "closed_at" DATETIME,
    "origin" varchar(20) NOT NULL DEFAULT 'call',
    "action" varchar(64),
    "restored_by" varchar(255),
    "root_keys" text,
    "outdated" smallint,
    "lacks" text
);
INSERT INTO "reprieve_deletions" VALUES(1,'2027-01-02 02:03:53.624078','restorable','invoices',1,'1','A',NULL,NULL,NULL,'acme',0,'{"invoices": 1, "entries": 1}','{}',NULL,NULL,'call',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "reprieve_deletions" VALUES(2,'2027-01-02 02:03:53.632001','restorable','invoices',1,'2','B',NULL,NULL,'caught: raw DELETE','acme',0,'{"entries":1,"invoices":1}','{}',NULL,NULL,'caught',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE "reprieve_events" (
    "id" INTEGER PRIMARY KEY AUTOINCREMENT,
    "kind" varchar(20) NOT NULL,
    "stamp" DATETIME,
    "table_name" varchar(255) NOT NULL,
    "row_key" text,
    "row_values" text,
    "created_at" DATETIME NOT NULL
);
CREATE TABLE "reprieve_held_rows" (
    "id" INTEGER PRIMARY KEY AUTOINCREMENT,
    "hold" bigint NOT NULL,
    "deletion" bigint,
    "storage" varchar(64) NOT NULL,
    "key_form" varchar(32) NOT NULL,
    "row_key" varchar(64) NOT NULL,
    "since" DATETIME NOT NULL,
    "row_name" text
);
CREATE TABLE "reprieve_holds" (
    "id" INTEGER PRIMARY KEY AUTOINCREMENT,
    "deletion" bigint,
    "reason" text,
    "placed_at" DATETIME,
    "placed_by" varchar(255),
    "released_at" DATETIME,
    "released_by" varchar(255),
    "scope" varchar(255)
);
CREATE TABLE "reprieve_jobs" (
    "id" INTEGER PRIMARY KEY AUTOINCREMENT,
    "deletion" bigint NOT NULL,
    "verb" varchar(20) NOT NULL,
    "request" text NOT NULL,
    "progress" text,
    "stopped_because" text,
    "created_at" DATETIME NOT NULL,
    "worked_at" DATETIME
);
CREATE TABLE reprieve_known (name TEXT PRIMARY KEY, sql TEXT, checked TEXT);
INSERT INTO "reprieve_known" VALUES('invoices','CREATE TABLE invoices (id int PRIMARY KEY, tenant varchar(9), code varchar(9) UNIQUE, deleted_at datetime)',NULL);
INSERT INTO "reprieve_known" VALUES('entries','CREATE TABLE entries (id int PRIMARY KEY, invoice_id int NOT NULL, state text, FOREIGN KEY (invoice_id) REFERENCES invoices (id) ON DELETE CASCADE)',NULL);
INSERT INTO "reprieve_known" VALUES('sqlite_sequence','CREATE TABLE sqlite_sequence(name,seq)',NULL);
CREATE TABLE "reprieve_marked_invoices_54c13d07" (
    "id" INT,
    "reprieve_stamp" datetime
);
CREATE TABLE "reprieve_returned_rows" (
    "id" INTEGER PRIMARY KEY AUTOINCREMENT,
    "deletion" bigint NOT NULL,
    "digest" varchar(100) NOT NULL
);
CREATE TABLE "reprieve_trash_entries" (
    "id" INT,
    "invoice_id" INT,
    "state" TEXT,
    "old" INT,
    "reprieve_stamp" DATETIME,
    "reprieve_move" DATETIME,
    "reprieve_pin_1" DATETIME
);
INSERT INTO "reprieve_trash_entries" VALUES(1,1,'paid',5,'2027-01-02 02:03:53.624078','2027-01-02 02:03:53.624078','2027-01-02 02:03:53.632001');
INSERT INTO "reprieve_trash_entries" VALUES(2,2,'open',6,'2027-01-02 02:03:53.632001','2027-01-02 02:03:53.632001','2027-01-02 02:03:53.632001');
CREATE TABLE "reprieve_trash_invoices" (
    "id" INT,
    "tenant" varchar(9),
    "code" varchar(9),
    "deleted_at" datetime,
    "reprieve_stamp" DATETIME,
    "reprieve_move" DATETIME,
    "reprieve_taken_b359bd28" NUMERIC
);
INSERT INTO "reprieve_trash_invoices" VALUES(1,'acme','A','2027-01-02 02:03:53.624078','2027-01-02 02:03:53.624078','2027-01-02 02:03:53.632001',NULL);
INSERT INTO "reprieve_trash_invoices" VALUES(2,'acme','B','2027-01-02 02:03:53.632001','2027-01-02 02:03:53.632001','2027-01-02 02:03:53.632001',NULL);
CREATE TABLE reprieve_watched (name TEXT, tbl_name TEXT, sql TEXT);
INSERT INTO "reprieve_watched" VALUES('invoices','invoices','CREATE TABLE invoices (id int PRIMARY KEY, tenant varchar(9), code varchar(9) UNIQUE, deleted_at datetime)');
INSERT INTO "reprieve_watched" VALUES('entries','entries','CREATE TABLE entries (id int PRIMARY KEY, invoice_id int NOT NULL, state text, FOREIGN KEY (invoice_id) REFERENCES invoices (id) ON DELETE CASCADE)');
INSERT INTO "reprieve_watched" VALUES('reprieve_guard_entries_626c3e31','entries','CREATE TRIGGER "reprieve_guard_entries_626c3e31" AFTER INSERT ON "entries" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_guard_entries_8ee71b77','entries','CREATE TRIGGER "reprieve_guard_entries_8ee71b77" AFTER UPDATE OF "invoice_id" ON "entries" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_begin_entries_78d0c146','entries','CREATE TRIGGER "reprieve_begin_entries_78d0c146" BEFORE DELETE ON "entries" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_catch_entries_208f96b5','entries','CREATE TRIGGER "reprieve_catch_entries_208f96b5" AFTER DELETE ON "entries" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_flag_invoices_eaa62c75','invoices','CREATE TRIGGER "reprieve_flag_invoices_eaa62c75" AFTER INSERT ON "invoices" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_flag_invoices_8d331058','invoices','CREATE TRIGGER "reprieve_flag_invoices_8d331058" AFTER UPDATE OF "id", rowid ON "invoices" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_marks_invoices_f9a62cb5','invoices','CREATE TRIGGER "reprieve_marks_invoices_f9a62cb5" AFTER INSERT ON "invoices" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_marks_invoices_cc56bfa8','invoices','CREATE TRIGGER "reprieve_marks_invoices_cc56bfa8" AFTER DELETE ON "invoices" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_marks_invoices_1efe5bd4','invoices','CREATE TRIGGER "reprieve_marks_invoices_1efe5bd4" AFTER UPDATE OF "id", rowid ON "invoices" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_marks_invoices_80feda2f','invoices','CREATE TRIGGER "reprieve_marks_invoices_80feda2f" AFTER UPDATE OF "deleted_at" ON "invoices" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_invoices_5bb9425b','invoices','CREATE TRIGGER "reprieve_keys_invoices_5bb9425b" AFTER INSERT ON "invoices" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_invoices_59a654ef','invoices','CREATE TRIGGER "reprieve_keys_invoices_59a654ef" AFTER UPDATE OF "id", rowid ON "invoices" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_begin_invoices_318c0f18','invoices','CREATE TRIGGER "reprieve_begin_invoices_318c0f18" BEFORE DELETE ON "invoices" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_catch_invoices_019168d1','invoices','CREATE TRIGGER "reprieve_catch_invoices_019168d1" AFTER DELETE ON "invoices" ');
CREATE TABLE reprieve_writing (depth INTEGER NOT NULL, loaded INTEGER NOT NULL DEFAULT 0, uncounted INTEGER NOT NULL DEFAULT 0);
INSERT INTO "reprieve_writing" VALUES(0,0,5);
CREATE INDEX "reprieve_deletions_by_state" ON "reprieve_deletions" ("state", "stamp");
CREATE INDEX "reprieve_deletions_by_scope" ON "reprieve_deletions" ("scope", "stamp") WHERE scope IS NOT NULL;
CREATE INDEX "reprieve_deletions_by_action" ON "reprieve_deletions" ("action") WHERE action IS NOT NULL;
CREATE INDEX "reprieve_holds_by_deletion" ON "reprieve_holds" ("deletion");
CREATE INDEX "reprieve_held_rows_by_key" ON "reprieve_held_rows" ("row_key", "storage", "hold");
CREATE INDEX "reprieve_jobs_by_deletion" ON "reprieve_jobs" ("deletion");
CREATE INDEX "reprieve_returned_rows_by_digest" ON "reprieve_returned_rows" ("deletion", "digest");
CREATE INDEX "reprieve_trash_entries_ae2d73d3" ON "reprieve_trash_entries" ("reprieve_stamp");
CREATE INDEX "reprieve_trash_entries_0c0095af" ON "reprieve_trash_entries" ("invoice_id") WHERE reprieve_pin_1 IS NOT reprieve_stamp;
CREATE INDEX "reprieve_trash_invoices_663484f7" ON "reprieve_trash_invoices" ("reprieve_stamp");
CREATE INDEX "reprieve_trash_invoices_c1c8e1eb" ON "reprieve_trash_invoices" ("id");
CREATE INDEX "reprieve_marked_invoices_54c13d07_0" ON "reprieve_marked_invoices_54c13d07" ("reprieve_stamp");
CREATE INDEX "reprieve_marked_invoices_54c13d07_1" ON "reprieve_marked_invoices_54c13d07" ("id");
CREATE TRIGGER reprieve_loaded_76f8b2ac AFTER INSERT ON reprieve_writing BEGIN UPDATE reprieve_writing SET loaded = 1; END;
CREATE TRIGGER reprieve_choices_cb2cdff4 BEFORE DELETE ON "reprieve_catalog" BEGIN SELECT '<reprieve catalog>{"tables": {
"entries": {"way": "move", "storage": "entries", "settings": {}},
"invoices": {"way": "mark", "storage": "invoices", "settings": {"retention": 4730400000.0, "label": ["code"], "scope": "tenant", "global_unique": [["code"]], "live_indexes": [["tenant", "code"]]}}},
"numbered": {
"1": {"child": "entries", "columns": ["invoice_id"], "parent": "invoices", "parent_columns": ["id"], "rule": "cascade"}},
"last_number": 1,
"without_records": [1],
"retention": 3153600000.0,
"catch_deletes": true,
"all_tables": true}</reprieve catalog>'; END;
CREATE TRIGGER "reprieve_guard_entries_626c3e31" AFTER INSERT ON "entries" WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, 1 = 1 AND ((NEW."invoice_id" IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_marked_invoices_54c13d07" p WHERE likelihood(p."id" = NEW."invoice_id", 0.00001) AND EXISTS (SELECT 1 FROM "reprieve_deletions" d WHERE d.stamp = p.reprieve_stamp AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')))) OR (EXISTS (SELECT 1 FROM "reprieve_trash_invoices" p WHERE likelihood(p."id" = NEW."invoice_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))))) AND (SELECT depth FROM reprieve_writing) = 0 AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS NEW) BEGIN
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: entries.invoice_id refers to a deleted row of invoices') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."invoice_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_marked_invoices_54c13d07" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."invoice_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND EXISTS (SELECT 1 FROM "reprieve_deletions" d WHERE d.stamp = p.reprieve_stamp AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')))) OR (EXISTS (SELECT 1 FROM "reprieve_trash_invoices" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."invoice_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'entries' AND sql GLOB '*[^A-Za-z0-9_]invoice_id int NOT NULL[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]FOREIGN KEY (invoice_id) REFERENCES invoices (id) ON DELETE CASCADE[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'invoices' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]deleted_at datetime[^A-Za-z0-9_]*') AND (SELECT total = 6
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('invoices') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('entries'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'invoices' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_invoices_eaa62c75" AFTER INSERT ON "invoices" ', 'CREATE TRIGGER "reprieve_flag_invoices_8d331058" AFTER UPDATE OF "id", rowid ON "invoices" ', 'CREATE TRIGGER "reprieve_marks_invoices_f9a62cb5" AFTER INSERT ON "invoices" ', 'CREATE TRIGGER "reprieve_marks_invoices_cc56bfa8" AFTER DELETE ON "invoices" ', 'CREATE TRIGGER "reprieve_marks_invoices_1efe5bd4" AFTER UPDATE OF "id", rowid ON "invoices" ', 'CREATE TRIGGER "reprieve_marks_invoices_80feda2f" AFTER UPDATE OF "deleted_at" ON "invoices" '))) END;
END;
CREATE TRIGGER "reprieve_guard_entries_8ee71b77" AFTER UPDATE OF "invoice_id" ON "entries" WHEN (SELECT (SELECT (SELECT (WITH r AS (SELECT NEW.reprieve_outer, 1 = 1 AND (SELECT depth FROM reprieve_writing) = 0 AND ((NEW."invoice_id" IS NOT NULL AND ((((NEW."invoice_id" IS NOT OLD."invoice_id")))) AND ((EXISTS (SELECT 1 FROM "reprieve_marked_invoices_54c13d07" p WHERE likelihood(p."id" = NEW."invoice_id", 0.00001) AND EXISTS (SELECT 1 FROM "reprieve_deletions" d WHERE d.stamp = p.reprieve_stamp AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')))) OR (EXISTS (SELECT 1 FROM "reprieve_trash_invoices" p WHERE likelihood(p."id" = NEW."invoice_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))))) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS NEW)) FROM (SELECT NULL AS "invoice_id") AS OLD) BEGIN
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: entries.invoice_id refers to a deleted row of invoices') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."invoice_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND (((((SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."invoice_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS NEW) IS NOT (SELECT (WITH r AS (SELECT OLD.reprieve_outer, OLD."invoice_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS OLD))))) AND ((EXISTS (SELECT 1 FROM "reprieve_marked_invoices_54c13d07" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."invoice_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND EXISTS (SELECT 1 FROM "reprieve_deletions" d WHERE d.stamp = p.reprieve_stamp AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')))) OR (EXISTS (SELECT 1 FROM "reprieve_trash_invoices" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."invoice_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "invoice_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'entries' AND sql GLOB '*[^A-Za-z0-9_]invoice_id int NOT NULL[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]FOREIGN KEY (invoice_id) REFERENCES invoices (id) ON DELETE CASCADE[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'invoices' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]deleted_at datetime[^A-Za-z0-9_]*') AND (SELECT total = 6
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('invoices') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('entries'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'invoices' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_invoices_eaa62c75" AFTER INSERT ON "invoices" ', 'CREATE TRIGGER "reprieve_flag_invoices_8d331058" AFTER UPDATE OF "id", rowid ON "invoices" ', 'CREATE TRIGGER "reprieve_marks_invoices_f9a62cb5" AFTER INSERT ON "invoices" ', 'CREATE TRIGGER "reprieve_marks_invoices_cc56bfa8" AFTER DELETE ON "invoices" ', 'CREATE TRIGGER "reprieve_marks_invoices_1efe5bd4" AFTER UPDATE OF "id", rowid ON "invoices" ', 'CREATE TRIGGER "reprieve_marks_invoices_80feda2f" AFTER UPDATE OF "deleted_at" ON "invoices" '))) END;
END;
CREATE TRIGGER "reprieve_begin_entries_78d0c146" BEFORE DELETE ON "entries" WHEN (SELECT depth FROM reprieve_writing) = 0 BEGIN
    UPDATE reprieve_catching SET tick = strftime('%Y-%m-%d %H:%M:%f000', 'now'), depth = 0, root = 'entries', outdated = NULL, lacks = NULL, stamp = (
        SELECT datetime(n / 1000000, 'unixepoch') || printf('.%06d', max(n % 1000000, 1)) FROM (
            SELECT strftime('%s', substr(t, 1, 19)) * 1000000 + substr(t, 21) + 1 AS n FROM (
                SELECT max(strftime('%Y-%m-%d %H:%M:%f000', 'now'), coalesce((SELECT max(stamp) FROM "reprieve_deletions"), ''),
                    (SELECT coalesce(max(stamp), '') FROM reprieve_catching)) AS t)))
    WHERE family = '46af37ec' AND (tick IS NOT strftime('%Y-%m-%d %H:%M:%f000', 'now') OR depth = 0 AND changes <> (total_changes() - (SELECT uncounted FROM reprieve_writing)));
    UPDATE reprieve_catching SET depth = depth + 1 WHERE family = '46af37ec';
    UPDATE reprieve_catching SET outdated = 1 WHERE family = '46af37ec'
    AND CASE WHEN EXISTS (SELECT 1 FROM reprieve_known WHERE name = 'entries' AND checked IS NOT (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec')) THEN
        lacks IS NOT NULL OR NOT EXISTS (SELECT name, sql FROM sqlite_master WHERE type = 'table' AND substr(name, 1, 9) <> 'reprieve_' AND name = 'entries') OR EXISTS (
            SELECT name, sql FROM sqlite_master WHERE type = 'table' AND substr(name, 1, 9) <> 'reprieve_'
            AND (name = 'entries' OR instr(upper(sql), upper('entries')) AND upper(sql) GLOB '*[^A-Z_]DELETE[^A-Z_]*')
            EXCEPT SELECT name, sql FROM reprieve_known) END;
    UPDATE reprieve_known SET checked = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec') WHERE name = 'entries' AND checked IS NOT (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec');
END;
CREATE TRIGGER "reprieve_catch_entries_208f96b5" AFTER DELETE ON "entries" WHEN (SELECT depth FROM reprieve_writing) = 0 BEGIN
    INSERT INTO "reprieve_trash_entries" ("id", "invoice_id", "state", "reprieve_stamp", "reprieve_move", "reprieve_pin_1") SELECT (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), (SELECT (SELECT OLD."invoice_id") FROM (SELECT NULL AS "invoice_id") AS OLD), (SELECT (SELECT OLD."state") FROM (SELECT NULL AS "state") AS OLD), (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec'), (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec'), CASE WHEN ((SELECT (SELECT OLD."invoice_id") FROM (SELECT NULL AS "invoice_id") AS OLD) IS NOT NULL AND (SELECT max(p.reprieve_move) FROM "reprieve_trash_invoices" p WHERE likelihood(p."id" = (SELECT (SELECT OLD."invoice_id") FROM (SELECT NULL AS "invoice_id") AS OLD), 0.00001)) = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec')) THEN (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec') WHEN ((SELECT (SELECT OLD."invoice_id") FROM (SELECT NULL AS "invoice_id") AS OLD) IS NOT NULL AND ((SELECT 1 FROM "invoices" p WHERE likelihood(p."id" = (SELECT (SELECT OLD."invoice_id") FROM (SELECT NULL AS "invoice_id") AS OLD), 0.00001) LIMIT 1) IS NOT NULL) = 0) THEN coalesce((SELECT max(p.reprieve_move) FROM "reprieve_trash_invoices" p WHERE likelihood(p."id" = (SELECT (SELECT OLD."invoice_id") FROM (SELECT NULL AS "invoice_id") AS OLD), 0.00001)), '1970-01-01 00:00:01.000002') END;
    INSERT INTO "reprieve_deletions" ("stamp", "root_table", "roots", "cascaded", "reason", "deleted_by", "state", "counts", "unlinked", "origin") SELECT (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec'), (SELECT root FROM reprieve_catching WHERE family = '46af37ec'), 0, 0, 'caught: raw DELETE', NULL, 'restorable', '{}', '{}', 'caught' WHERE (1 = 1 OR (SELECT outdated FROM reprieve_catching WHERE family = '46af37ec')) AND NOT EXISTS (SELECT 1 FROM "reprieve_deletions" WHERE stamp = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec'));
    UPDATE "reprieve_deletions" SET counts = json_patch(counts, json_object('entries', coalesce((SELECT value FROM json_each(counts) WHERE key = 'entries'), 0) + (1 = 1))), outdated = (SELECT outdated FROM reprieve_catching WHERE family = '46af37ec'), lacks = (SELECT lacks FROM reprieve_catching WHERE family = '46af37ec')
    WHERE stamp = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec') AND (1 = 1 OR (SELECT outdated FROM reprieve_catching WHERE family = '46af37ec'));
    UPDATE "reprieve_deletions" SET "root_key" = CASE WHEN roots + 1 = 1 THEN CAST((SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD) AS text) END, "roots" = roots + 1 WHERE stamp = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec') AND 1 = 1
        AND (SELECT depth = 1 AND root = 'entries' FROM reprieve_catching WHERE family = '46af37ec');
    UPDATE reprieve_catching SET depth = depth - 1, changes = (total_changes() - (SELECT uncounted FROM reprieve_writing)) + 1 WHERE family = '46af37ec';
END;
CREATE TRIGGER "reprieve_flag_invoices_eaa62c75" AFTER INSERT ON "invoices" WHEN (SELECT (SELECT EXISTS (SELECT 1 FROM "reprieve_trash_invoices" WHERE likelihood("reprieve_trash_invoices"."id" = NEW."id", 0.00001)) AND (((SELECT depth FROM reprieve_writing) = 0) IS NOT 0 OR EXISTS (SELECT 1 FROM "reprieve_trash_invoices" WHERE likelihood("reprieve_trash_invoices"."id" = NEW."id", 0.00001) LIMIT 1 OFFSET 1))) FROM (SELECT NULL AS "id") AS NEW) BEGIN
    UPDATE "reprieve_trash_invoices" SET reprieve_taken_b359bd28 = 1 WHERE likelihood("reprieve_trash_invoices"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001) AND reprieve_taken_b359bd28 IS NOT 1;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_flag_invoices_8d331058" AFTER UPDATE OF "id", rowid ON "invoices" WHEN (SELECT (SELECT (SELECT (SELECT ((NEW."id" IS NOT OLD."id")) AND EXISTS (SELECT 1 FROM "reprieve_trash_invoices" WHERE likelihood("reprieve_trash_invoices"."id" = NEW."id", 0.00001))) FROM (SELECT NULL AS "id") AS NEW)) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    UPDATE "reprieve_trash_invoices" SET reprieve_taken_b359bd28 = 1 WHERE likelihood("reprieve_trash_invoices"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001) AND reprieve_taken_b359bd28 IS NOT 1;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_marks_invoices_f9a62cb5" AFTER INSERT ON "invoices" WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, ((NEW."deleted_at" IS NOT NULL) OR (EXISTS (SELECT 1 FROM "reprieve_marked_invoices_54c13d07" WHERE ((likelihood("reprieve_marked_invoices_54c13d07"."id" = NEW."id", 0.00001)))))) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS "id", NULL AS reprieve_outer) AS NEW) BEGIN
    DELETE FROM "reprieve_marked_invoices_54c13d07" WHERE ((likelihood("reprieve_marked_invoices_54c13d07"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001)));
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
    INSERT INTO "reprieve_marked_invoices_54c13d07" SELECT (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) WHERE (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) IS NOT NULL;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_marks_invoices_cc56bfa8" AFTER DELETE ON "invoices" WHEN (SELECT (WITH r AS (SELECT OLD.reprieve_outer, OLD."deleted_at" IS NOT NULL AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS OLD) BEGIN
    DELETE FROM "reprieve_marked_invoices_54c13d07" WHERE ((likelihood("reprieve_marked_invoices_54c13d07"."id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001)));
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_marks_invoices_1efe5bd4" AFTER UPDATE OF "id", rowid ON "invoices" WHEN (SELECT (SELECT (SELECT (WITH r AS (SELECT NEW.reprieve_outer, ((NEW."id" IS NOT OLD."id")) AND ((OLD."deleted_at" IS NOT NULL) OR (NEW."deleted_at" IS NOT NULL) OR (EXISTS (SELECT 1 FROM "reprieve_marked_invoices_54c13d07" WHERE ((likelihood("reprieve_marked_invoices_54c13d07"."id" = NEW."id", 0.00001)))))) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "id", NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW)) FROM (SELECT NULL AS "id", NULL AS "deleted_at") AS OLD) BEGIN
    DELETE FROM "reprieve_marked_invoices_54c13d07" WHERE ((likelihood("reprieve_marked_invoices_54c13d07"."id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) OR ((likelihood("reprieve_marked_invoices_54c13d07"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001)));
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
    INSERT INTO "reprieve_marked_invoices_54c13d07" SELECT (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) WHERE (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) IS NOT NULL;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_marks_invoices_80feda2f" AFTER UPDATE OF "deleted_at" ON "invoices" WHEN (SELECT (SELECT (SELECT (WITH r AS (SELECT NEW.reprieve_outer, ((NEW."deleted_at" IS NOT OLD."deleted_at")) AND NOT ((NEW."id" IS NOT OLD."id")) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS "id", NULL AS reprieve_outer) AS NEW)) FROM (SELECT NULL AS "deleted_at", NULL AS "id") AS OLD) BEGIN
    DELETE FROM "reprieve_marked_invoices_54c13d07" WHERE ((likelihood("reprieve_marked_invoices_54c13d07"."id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001)));
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
    INSERT INTO "reprieve_marked_invoices_54c13d07" SELECT (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) WHERE (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) IS NOT NULL;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_keys_invoices_5bb9425b" AFTER INSERT ON "invoices" WHEN (SELECT (SELECT ((EXISTS (SELECT 1 FROM "reprieve_trash_entries" WHERE ((likelihood("reprieve_trash_entries"."invoice_id" = NEW."id", 0.00001))) AND "reprieve_trash_entries"."reprieve_pin_1" IS NULL AND "reprieve_trash_entries"."reprieve_pin_1" IS NOT "reprieve_trash_entries"."reprieve_stamp"))) AND (SELECT depth + loaded FROM reprieve_writing) = 0) FROM (SELECT NULL AS "id") AS NEW) BEGIN
    UPDATE "reprieve_trash_entries" SET reprieve_pin_1 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_entries"."invoice_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_entries"."reprieve_pin_1" IS NULL AND "reprieve_trash_entries"."reprieve_pin_1" IS NOT "reprieve_trash_entries"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_keys_invoices_59a654ef" AFTER UPDATE OF "id", rowid ON "invoices" WHEN (SELECT (SELECT (SELECT (SELECT ((NEW."id" IS NOT OLD."id")) AND (SELECT depth FROM reprieve_writing) = 0) FROM (SELECT NULL AS "id") AS NEW)) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    UPDATE "reprieve_trash_entries" SET reprieve_pin_1 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_entries"."invoice_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_entries"."reprieve_pin_1" IS NULL AND "reprieve_trash_entries"."reprieve_pin_1" IS NOT "reprieve_trash_entries"."reprieve_stamp";
    UPDATE "reprieve_trash_entries" SET "invoice_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW) WHERE ((likelihood("reprieve_trash_entries"."invoice_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_trash_entries"."reprieve_pin_1" IS NULL AND "reprieve_trash_entries"."reprieve_pin_1" IS NOT "reprieve_trash_entries"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_begin_invoices_318c0f18" BEFORE DELETE ON "invoices" WHEN (SELECT depth FROM reprieve_writing) = 0 BEGIN
    UPDATE reprieve_catching SET tick = strftime('%Y-%m-%d %H:%M:%f000', 'now'), depth = 0, root = 'invoices', outdated = NULL, lacks = (SELECT nullif(json_group_array(tbl_name), '[]') FROM (
    SELECT tbl_name FROM sqlite_master WHERE tbl_name IN ('entries') GROUP BY tbl_name
    HAVING NOT max(type = 'trigger' AND name GLOB 'reprieve_catch_*'))), stamp = (
        SELECT datetime(n / 1000000, 'unixepoch') || printf('.%06d', max(n % 1000000, 1)) FROM (
            SELECT strftime('%s', substr(t, 1, 19)) * 1000000 + substr(t, 21) + 1 AS n FROM (
                SELECT max(strftime('%Y-%m-%d %H:%M:%f000', 'now'), coalesce((SELECT max(stamp) FROM "reprieve_deletions"), ''),
                    (SELECT coalesce(max(stamp), '') FROM reprieve_catching)) AS t)))
    WHERE family = '46af37ec' AND (tick IS NOT strftime('%Y-%m-%d %H:%M:%f000', 'now') OR depth = 0 AND changes <> (total_changes() - (SELECT uncounted FROM reprieve_writing)));
    UPDATE reprieve_catching SET depth = depth + 1 WHERE family = '46af37ec';
    UPDATE reprieve_catching SET outdated = 1 WHERE family = '46af37ec'
    AND CASE WHEN EXISTS (SELECT 1 FROM reprieve_known WHERE name = 'invoices' AND checked IS NOT (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec')) THEN
        lacks IS NOT NULL OR NOT EXISTS (SELECT name, sql FROM sqlite_master WHERE type = 'table' AND substr(name, 1, 9) <> 'reprieve_' AND name = 'invoices') OR EXISTS (
            SELECT name, sql FROM sqlite_master WHERE type = 'table' AND substr(name, 1, 9) <> 'reprieve_'
            AND (name = 'invoices' OR instr(upper(sql), upper('invoices')) AND upper(sql) GLOB '*[^A-Z_]DELETE[^A-Z_]*')
            EXCEPT SELECT name, sql FROM reprieve_known) END;
    UPDATE reprieve_known SET checked = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec') WHERE name = 'invoices' AND checked IS NOT (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec');
END;
CREATE TRIGGER "reprieve_catch_invoices_019168d1" AFTER DELETE ON "invoices" WHEN (SELECT depth FROM reprieve_writing) = 0 BEGIN
    INSERT INTO "reprieve_trash_invoices" ("id", "tenant", "code", "deleted_at", "reprieve_stamp", "reprieve_move") SELECT (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), (SELECT (SELECT OLD."tenant") FROM (SELECT NULL AS "tenant") AS OLD), (SELECT (SELECT OLD."code") FROM (SELECT NULL AS "code") AS OLD), coalesce((SELECT (SELECT OLD."deleted_at") FROM (SELECT NULL AS "deleted_at") AS OLD), (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec')), coalesce((SELECT (SELECT OLD."deleted_at") FROM (SELECT NULL AS "deleted_at") AS OLD), (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec')), (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec');
    UPDATE "reprieve_trash_entries" SET "reprieve_pin_1" = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec') WHERE _rowid_ IN (SELECT t._rowid_ FROM "reprieve_trash_entries" t WHERE likelihood(t."invoice_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001) AND t."reprieve_pin_1" IS NOT t."reprieve_stamp" AND (t.reprieve_pin_1 IS NULL OR t.reprieve_move = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec') AND t.reprieve_pin_1 <> (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec')));
    INSERT INTO "reprieve_deletions" ("stamp", "root_table", "roots", "cascaded", "reason", "deleted_by", "state", "counts", "unlinked", "origin") SELECT (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec'), (SELECT root FROM reprieve_catching WHERE family = '46af37ec'), 0, 0, 'caught: raw DELETE', NULL, 'restorable', '{}', '{}', 'caught' WHERE ((SELECT (SELECT OLD."deleted_at") FROM (SELECT NULL AS "deleted_at") AS OLD) IS NULL OR (SELECT outdated FROM reprieve_catching WHERE family = '46af37ec')) AND NOT EXISTS (SELECT 1 FROM "reprieve_deletions" WHERE stamp = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec'));
    UPDATE "reprieve_deletions" SET counts = json_patch(counts, json_object('invoices', coalesce((SELECT value FROM json_each(counts) WHERE key = 'invoices'), 0) + ((SELECT (SELECT OLD."deleted_at") FROM (SELECT NULL AS "deleted_at") AS OLD) IS NULL))), outdated = (SELECT outdated FROM reprieve_catching WHERE family = '46af37ec'), lacks = (SELECT lacks FROM reprieve_catching WHERE family = '46af37ec')
    WHERE stamp = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec') AND ((SELECT (SELECT OLD."deleted_at") FROM (SELECT NULL AS "deleted_at") AS OLD) IS NULL OR (SELECT outdated FROM reprieve_catching WHERE family = '46af37ec'));
    UPDATE "reprieve_deletions" SET "root_key" = CASE WHEN roots + 1 = 1 THEN CAST((SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD) AS text) END, "label" = CASE WHEN roots + 1 = 1 THEN nullif(substr(trim((coalesce(CAST((SELECT (SELECT OLD."code") FROM (SELECT NULL AS "code") AS OLD) AS text), '') || ' ')), 1, 200), '') END, "scope" = CASE WHEN roots = 0 OR scope = substr(CAST((SELECT (SELECT OLD."tenant") FROM (SELECT NULL AS "tenant") AS OLD) AS text), 1, 255) THEN substr(CAST((SELECT (SELECT OLD."tenant") FROM (SELECT NULL AS "tenant") AS OLD) AS text), 1, 255) END, "roots" = roots + 1 WHERE stamp = (SELECT stamp FROM reprieve_catching WHERE family = '46af37ec') AND (SELECT (SELECT OLD."deleted_at") FROM (SELECT NULL AS "deleted_at") AS OLD) IS NULL
        AND (SELECT depth = 1 AND root = 'invoices' FROM reprieve_catching WHERE family = '46af37ec');
    UPDATE reprieve_catching SET depth = depth - 1, changes = (total_changes() - (SELECT uncounted FROM reprieve_writing)) + 1 WHERE family = '46af37ec';
END;
CREATE INDEX "reprieve_live_invoices_79b4dee3" ON "invoices" ("tenant", "code") WHERE "deleted_at" IS NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('reprieve_deletions',2);
COMMIT;
