BEGIN TRANSACTION;
CREATE TABLE notes (id int PRIMARY KEY, task_id int, body varchar(20));
CREATE TABLE people (id int PRIMARY KEY, team_id int NOT NULL, name varchar(20) UNIQUE, deleted_at datetime, FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE);
INSERT INTO "people" VALUES(3,2,'Cy','2027-01-02 02:03:53.572122');
CREATE TABLE "reprieve_catalog" (
    "id" integer PRIMARY KEY,
    "format" integer NOT NULL,
    "revision" integer NOT NULL,
    "contents" text NOT NULL,
    "identities" text
);
INSERT INTO "reprieve_catalog" VALUES(1,2,1,'{"tables":{"notes":{"way":"move","storage":"notes","settings":{},"columns":["id","task_id","body"]},"people":{"way":"mark","storage":"people","settings":{},"columns":["id","team_id","name","deleted_at"]},"tasks":{"way":"move","storage":"tasks","settings":{},"columns":["id","team_id","owner_id"]},"teams":{"way":"move","storage":"teams","settings":{},"columns":["id","name"]}},"numbered":{"1":{"child":"people","columns":["team_id"],"parent":"teams","parent_columns":["id"],"rule":"cascade"},"2":{"child":"tasks","columns":["team_id"],"parent":"teams","parent_columns":["id"],"rule":"cascade"},"3":{"child":"tasks","columns":["owner_id"],"parent":"people","parent_columns":["id"],"rule":"unlink"},"4":{"child":"notes","columns":["task_id"],"parent":"tasks","parent_columns":["id"],"rule":"cascade","fixed":true}},"last_number":4,"without_records":[1,2,4],"from_config":[{"child":"notes","columns":["task_id"],"parent":"tasks","parent_columns":["id"],"rule":"cascade","fixed":true}],"retention":3153600000.0,"all_tables":true}',NULL);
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
INSERT INTO "reprieve_deletions" VALUES(1,'2027-01-02 02:03:53.515699','restorable','people',1,'1','Aiko',NULL,'admin','left','design',0,'{"people": 1}','{"tasks": 1}',NULL,NULL,'call',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "reprieve_deletions" VALUES(2,'2027-01-02 02:03:53.533350','restorable','notes',2,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"notes": 2}','{}',NULL,NULL,'call',NULL,NULL,'["1", "2"]',NULL,NULL);
INSERT INTO "reprieve_deletions" VALUES(3,'2027-01-02 02:03:53.541159','restorable','teams',1,'1','Design',NULL,NULL,NULL,NULL,0,'{"teams": 1, "tasks": 1, "people": 1}','{"tasks": 1}','audit',NULL,'call',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "reprieve_deletions" VALUES(4,'2027-01-02 02:03:53.572122','restorable','people',1,'3','Cy',NULL,NULL,NULL,NULL,0,'{"people": 1}','{"tasks": 1}',NULL,NULL,'call',NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "reprieve_holds" VALUES(1,3,'audit','2027-01-02 02:03:53.563014',NULL,NULL,NULL,NULL);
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
CREATE TABLE "reprieve_marked_people_54c13d07" (
    "id" INT,
    "reprieve_stamp" datetime
);
INSERT INTO "reprieve_marked_people_54c13d07" VALUES(3,'2027-01-02 02:03:53.572122');
CREATE TABLE "reprieve_returned_rows" (
    "id" INTEGER PRIMARY KEY AUTOINCREMENT,
    "deletion" bigint NOT NULL,
    "digest" varchar(100) NOT NULL
);
CREATE TABLE "reprieve_trash_notes" (
    "id" INT,
    "task_id" INT,
    "body" varchar(20),
    "reprieve_stamp" DATETIME,
    "reprieve_move" DATETIME,
    "reprieve_pin_4" DATETIME
);
INSERT INTO "reprieve_trash_notes" VALUES(1,1,'first','2027-01-02 02:03:53.533350','2027-01-02 02:03:53.533350','2027-01-02 02:03:53.541159');
INSERT INTO "reprieve_trash_notes" VALUES(2,99,'dangling','2027-01-02 02:03:53.533350','2027-01-02 02:03:53.533350','1970-01-01 00:00:01.000002');
CREATE TABLE "reprieve_trash_people" (
    "id" INT,
    "team_id" INT,
    "name" varchar(20),
    "deleted_at" datetime,
    "reprieve_stamp" DATETIME,
    "reprieve_move" DATETIME,
    "reprieve_pin_1" DATETIME,
    "reprieve_taken_b359bd28" NUMERIC
);
INSERT INTO "reprieve_trash_people" VALUES(2,1,'Bo','2027-01-02 02:03:53.541159','2027-01-02 02:03:53.541159','2027-01-02 02:03:53.541159','2027-01-02 02:03:53.541159',NULL);
INSERT INTO "reprieve_trash_people" VALUES(1,1,'Aiko','2027-01-02 02:03:53.515699','2027-01-02 02:03:53.515699','2027-01-02 02:03:53.541159','2027-01-02 02:03:53.541159',NULL);
CREATE TABLE "reprieve_trash_tasks" (
    "id" INT,
    "team_id" INT,
    "owner_id" INT,
    "reprieve_stamp" DATETIME,
    "reprieve_move" DATETIME,
    "reprieve_pin_2" DATETIME,
    "reprieve_pin_3" DATETIME,
    "reprieve_taken_b359bd28" NUMERIC
);
INSERT INTO "reprieve_trash_tasks" VALUES(1,1,NULL,'2027-01-02 02:03:53.541159','2027-01-02 02:03:53.541159','2027-01-02 02:03:53.541159',NULL,NULL);
CREATE TABLE "reprieve_trash_teams" (
    "id" INT,
    "name" varchar(20),
    "reprieve_stamp" DATETIME,
    "reprieve_move" DATETIME,
    "reprieve_taken_b359bd28" NUMERIC
);
INSERT INTO "reprieve_trash_teams" VALUES(1,'Design','2027-01-02 02:03:53.541159','2027-01-02 02:03:53.541159',NULL);
CREATE TABLE "reprieve_unlinks_tasks" (
    "id" INT,
    "owner_id" INT,
    "reprieve_link" integer,
    "reprieve_move" DATETIME,
    "reprieve_pin" DATETIME,
    "reprieve_replacement" text
);
INSERT INTO "reprieve_unlinks_tasks" VALUES(1,1,3,'2027-01-02 02:03:53.541159','2027-01-02 02:03:53.541159',NULL);
INSERT INTO "reprieve_unlinks_tasks" VALUES(2,2,3,NULL,'2027-01-02 02:03:53.541159',NULL);
INSERT INTO "reprieve_unlinks_tasks" VALUES(3,3,3,NULL,NULL,NULL);
CREATE TABLE reprieve_watched (name TEXT, tbl_name TEXT, sql TEXT);
INSERT INTO "reprieve_watched" VALUES('teams','teams','CREATE TABLE teams (id int PRIMARY KEY, name varchar(20) UNIQUE)');
INSERT INTO "reprieve_watched" VALUES('people','people','CREATE TABLE people (id int PRIMARY KEY, team_id int NOT NULL, name varchar(20) UNIQUE, deleted_at datetime, FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE)');
INSERT INTO "reprieve_watched" VALUES('tasks','tasks','CREATE TABLE tasks (id int PRIMARY KEY, team_id int NOT NULL, owner_id int, FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE, FOREIGN KEY (owner_id) REFERENCES people (id) ON DELETE SET NULL)');
INSERT INTO "reprieve_watched" VALUES('notes','notes','CREATE TABLE notes (id int PRIMARY KEY, task_id int, body varchar(20))');
INSERT INTO "reprieve_watched" VALUES('reprieve_guard_notes_e53e8ce5','notes','CREATE TRIGGER "reprieve_guard_notes_e53e8ce5" AFTER INSERT ON "notes" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_guard_notes_7405829f','notes','CREATE TRIGGER "reprieve_guard_notes_7405829f" AFTER UPDATE OF "task_id" ON "notes" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_flag_people_dbe961cc','people','CREATE TRIGGER "reprieve_flag_people_dbe961cc" AFTER INSERT ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_flag_people_8fad060f','people','CREATE TRIGGER "reprieve_flag_people_8fad060f" AFTER UPDATE OF "id", rowid ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_marks_people_60e49da8','people','CREATE TRIGGER "reprieve_marks_people_60e49da8" AFTER INSERT ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_marks_people_21a6a724','people','CREATE TRIGGER "reprieve_marks_people_21a6a724" AFTER DELETE ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_marks_people_81f345af','people','CREATE TRIGGER "reprieve_marks_people_81f345af" AFTER UPDATE OF "id", rowid ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_marks_people_ecd51d94','people','CREATE TRIGGER "reprieve_marks_people_ecd51d94" AFTER UPDATE OF "deleted_at" ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_guard_people_427be4ee','people','CREATE TRIGGER "reprieve_guard_people_427be4ee" AFTER INSERT ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_guard_people_e470f504','people','CREATE TRIGGER "reprieve_guard_people_e470f504" AFTER UPDATE OF "team_id", "deleted_at" ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_people_d948e6ec','people','CREATE TRIGGER "reprieve_keys_people_d948e6ec" AFTER INSERT ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_people_627ec2fc','people','CREATE TRIGGER "reprieve_keys_people_627ec2fc" AFTER DELETE ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_people_7fbae856','people','CREATE TRIGGER "reprieve_keys_people_7fbae856" AFTER UPDATE OF "id", rowid ON "people" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_flag_tasks_5b64f18c','tasks','CREATE TRIGGER "reprieve_flag_tasks_5b64f18c" AFTER INSERT ON "tasks" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_flag_tasks_cf60add6','tasks','CREATE TRIGGER "reprieve_flag_tasks_cf60add6" AFTER UPDATE OF "id", rowid ON "tasks" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_guard_tasks_83c28cbe','tasks','CREATE TRIGGER "reprieve_guard_tasks_83c28cbe" AFTER INSERT ON "tasks" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_guard_tasks_1dbaea75','tasks','CREATE TRIGGER "reprieve_guard_tasks_1dbaea75" AFTER UPDATE OF "team_id", "owner_id" ON "tasks" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_tasks_a88fe81b','tasks','CREATE TRIGGER "reprieve_keys_tasks_a88fe81b" AFTER INSERT ON "tasks" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_tasks_7950da61','tasks','CREATE TRIGGER "reprieve_keys_tasks_7950da61" AFTER DELETE ON "tasks" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_tasks_dc1a4a8e','tasks','CREATE TRIGGER "reprieve_keys_tasks_dc1a4a8e" AFTER UPDATE OF "id", rowid ON "tasks" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_flag_teams_c8778715','teams','CREATE TRIGGER "reprieve_flag_teams_c8778715" AFTER INSERT ON "teams" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_flag_teams_5775b7c2','teams','CREATE TRIGGER "reprieve_flag_teams_5775b7c2" AFTER UPDATE OF "id", rowid ON "teams" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_teams_70918f68','teams','CREATE TRIGGER "reprieve_keys_teams_70918f68" AFTER INSERT ON "teams" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_teams_3e89a330','teams','CREATE TRIGGER "reprieve_keys_teams_3e89a330" AFTER DELETE ON "teams" ');
INSERT INTO "reprieve_watched" VALUES('reprieve_keys_teams_66540223','teams','CREATE TRIGGER "reprieve_keys_teams_66540223" AFTER UPDATE OF "id", rowid ON "teams" ');
CREATE TABLE reprieve_writing (depth INTEGER NOT NULL, loaded INTEGER NOT NULL DEFAULT 0, uncounted INTEGER NOT NULL DEFAULT 0);
INSERT INTO "reprieve_writing" VALUES(0,0,8);
CREATE TABLE tasks (id int PRIMARY KEY, team_id int NOT NULL, owner_id int, FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE, FOREIGN KEY (owner_id) REFERENCES people (id) ON DELETE SET NULL);
INSERT INTO "tasks" VALUES(2,2,NULL);
INSERT INTO "tasks" VALUES(3,2,NULL);
CREATE TABLE teams (id int PRIMARY KEY, name varchar(20) UNIQUE);
INSERT INTO "teams" VALUES(2,'営業');
CREATE INDEX "reprieve_deletions_by_state" ON "reprieve_deletions" ("state", "stamp");
CREATE INDEX "reprieve_deletions_by_scope" ON "reprieve_deletions" ("scope", "stamp") WHERE scope IS NOT NULL;
CREATE INDEX "reprieve_deletions_by_action" ON "reprieve_deletions" ("action") WHERE action IS NOT NULL;
CREATE INDEX "reprieve_holds_by_deletion" ON "reprieve_holds" ("deletion");
CREATE INDEX "reprieve_held_rows_by_key" ON "reprieve_held_rows" ("row_key", "storage", "hold");
CREATE INDEX "reprieve_jobs_by_deletion" ON "reprieve_jobs" ("deletion");
CREATE INDEX "reprieve_returned_rows_by_digest" ON "reprieve_returned_rows" ("deletion", "digest");
CREATE INDEX "reprieve_trash_notes_438b65f6" ON "reprieve_trash_notes" ("reprieve_stamp");
CREATE INDEX "reprieve_trash_notes_6d9ad356" ON "reprieve_trash_notes" ("task_id") WHERE reprieve_pin_4 IS NOT reprieve_stamp;
CREATE INDEX "reprieve_trash_people_f0c5bac6" ON "reprieve_trash_people" ("reprieve_stamp");
CREATE INDEX "reprieve_trash_people_b8e68761" ON "reprieve_trash_people" ("id");
CREATE INDEX "reprieve_trash_people_b72885e3" ON "reprieve_trash_people" ("team_id") WHERE reprieve_pin_1 IS NOT reprieve_stamp;
CREATE INDEX "reprieve_trash_tasks_e4104a44" ON "reprieve_trash_tasks" ("reprieve_stamp");
CREATE INDEX "reprieve_trash_tasks_6b77cbd5" ON "reprieve_trash_tasks" ("id");
CREATE INDEX "reprieve_trash_tasks_f8ad9595" ON "reprieve_trash_tasks" ("team_id") WHERE reprieve_pin_2 IS NOT reprieve_stamp;
CREATE INDEX "reprieve_trash_tasks_ebbc804d" ON "reprieve_trash_tasks" ("owner_id") WHERE reprieve_pin_3 IS NOT reprieve_stamp;
CREATE INDEX "reprieve_unlinks_tasks_05c419af" ON "reprieve_unlinks_tasks" ("id");
CREATE INDEX "reprieve_unlinks_tasks_fc91c4da" ON "reprieve_unlinks_tasks" ("reprieve_link", "owner_id");
CREATE INDEX "reprieve_trash_teams_cdac97c0" ON "reprieve_trash_teams" ("reprieve_stamp");
CREATE INDEX "reprieve_trash_teams_85a0027f" ON "reprieve_trash_teams" ("id");
CREATE TRIGGER "reprieve_guard_notes_e53e8ce5" AFTER INSERT ON "notes" WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, 1 = 1 AND ((NEW."task_id" IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_trash_tasks" p WHERE likelihood(p."id" = NEW."task_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))))) AND (SELECT depth FROM reprieve_writing) = 0 AS value) SELECT value FROM r)
FROM (SELECT NULL AS "task_id", NULL AS reprieve_outer) AS NEW) BEGIN
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: notes.task_id refers to a deleted row of tasks') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."task_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "task_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_trash_tasks" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."task_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "task_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'notes' AND sql GLOB '*[^A-Za-z0-9_]task_id int[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'tasks' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*') AND (SELECT total = 2
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('tasks') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('notes'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'tasks' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_tasks_5b64f18c" AFTER INSERT ON "tasks" ', 'CREATE TRIGGER "reprieve_flag_tasks_cf60add6" AFTER UPDATE OF "id", rowid ON "tasks" '))) END;
END;
CREATE TRIGGER "reprieve_guard_notes_7405829f" AFTER UPDATE OF "task_id" ON "notes" WHEN (SELECT (SELECT (SELECT (WITH r AS (SELECT NEW.reprieve_outer, 1 = 1 AND (SELECT depth FROM reprieve_writing) = 0 AND ((NEW."task_id" IS NOT NULL AND ((((NEW."task_id" IS NOT OLD."task_id")))) AND ((EXISTS (SELECT 1 FROM "reprieve_trash_tasks" p WHERE likelihood(p."id" = NEW."task_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))))) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "task_id", NULL AS reprieve_outer) AS NEW)) FROM (SELECT NULL AS "task_id") AS OLD) BEGIN
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: notes.task_id refers to a deleted row of tasks') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."task_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "task_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND (((((SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."task_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "task_id", NULL AS reprieve_outer) AS NEW) IS NOT (SELECT (WITH r AS (SELECT OLD.reprieve_outer, OLD."task_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "task_id", NULL AS reprieve_outer) AS OLD))))) AND ((EXISTS (SELECT 1 FROM "reprieve_trash_tasks" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."task_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "task_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'notes' AND sql GLOB '*[^A-Za-z0-9_]task_id int[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'tasks' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*') AND (SELECT total = 2
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('tasks') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('notes'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'tasks' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_tasks_5b64f18c" AFTER INSERT ON "tasks" ', 'CREATE TRIGGER "reprieve_flag_tasks_cf60add6" AFTER UPDATE OF "id", rowid ON "tasks" '))) END;
END;
CREATE TRIGGER "reprieve_flag_people_dbe961cc" AFTER INSERT ON "people" WHEN (SELECT (SELECT EXISTS (SELECT 1 FROM "reprieve_trash_people" WHERE likelihood("reprieve_trash_people"."id" = NEW."id", 0.00001)) AND (((SELECT depth FROM reprieve_writing) = 0) IS NOT 0 OR EXISTS (SELECT 1 FROM "reprieve_trash_people" WHERE likelihood("reprieve_trash_people"."id" = NEW."id", 0.00001) LIMIT 1 OFFSET 1))) FROM (SELECT NULL AS "id") AS NEW) BEGIN
    UPDATE "reprieve_trash_people" SET reprieve_taken_b359bd28 = 1 WHERE likelihood("reprieve_trash_people"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001) AND reprieve_taken_b359bd28 IS NOT 1;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_flag_people_8fad060f" AFTER UPDATE OF "id", rowid ON "people" WHEN (SELECT (SELECT (SELECT (SELECT ((NEW."id" IS NOT OLD."id")) AND EXISTS (SELECT 1 FROM "reprieve_trash_people" WHERE likelihood("reprieve_trash_people"."id" = NEW."id", 0.00001))) FROM (SELECT NULL AS "id") AS NEW)) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    UPDATE "reprieve_trash_people" SET reprieve_taken_b359bd28 = 1 WHERE likelihood("reprieve_trash_people"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001) AND reprieve_taken_b359bd28 IS NOT 1;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE INDEX "reprieve_marked_people_54c13d07_0" ON "reprieve_marked_people_54c13d07" ("reprieve_stamp");
CREATE INDEX "reprieve_marked_people_54c13d07_1" ON "reprieve_marked_people_54c13d07" ("id");
CREATE TRIGGER "reprieve_marks_people_60e49da8" AFTER INSERT ON "people" WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, ((NEW."deleted_at" IS NOT NULL) OR (EXISTS (SELECT 1 FROM "reprieve_marked_people_54c13d07" WHERE ((likelihood("reprieve_marked_people_54c13d07"."id" = NEW."id", 0.00001)))))) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS "id", NULL AS reprieve_outer) AS NEW) BEGIN
    DELETE FROM "reprieve_marked_people_54c13d07" WHERE ((likelihood("reprieve_marked_people_54c13d07"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001)));
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
    INSERT INTO "reprieve_marked_people_54c13d07" SELECT (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) WHERE (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) IS NOT NULL;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_marks_people_21a6a724" AFTER DELETE ON "people" WHEN (SELECT (WITH r AS (SELECT OLD.reprieve_outer, OLD."deleted_at" IS NOT NULL AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS OLD) BEGIN
    DELETE FROM "reprieve_marked_people_54c13d07" WHERE ((likelihood("reprieve_marked_people_54c13d07"."id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001)));
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_marks_people_81f345af" AFTER UPDATE OF "id", rowid ON "people" WHEN (SELECT (SELECT (SELECT (WITH r AS (SELECT NEW.reprieve_outer, ((NEW."id" IS NOT OLD."id")) AND ((OLD."deleted_at" IS NOT NULL) OR (NEW."deleted_at" IS NOT NULL) OR (EXISTS (SELECT 1 FROM "reprieve_marked_people_54c13d07" WHERE ((likelihood("reprieve_marked_people_54c13d07"."id" = NEW."id", 0.00001)))))) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "id", NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW)) FROM (SELECT NULL AS "id", NULL AS "deleted_at") AS OLD) BEGIN
    DELETE FROM "reprieve_marked_people_54c13d07" WHERE ((likelihood("reprieve_marked_people_54c13d07"."id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) OR ((likelihood("reprieve_marked_people_54c13d07"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001)));
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
    INSERT INTO "reprieve_marked_people_54c13d07" SELECT (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) WHERE (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) IS NOT NULL;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_marks_people_ecd51d94" AFTER UPDATE OF "deleted_at" ON "people" WHEN (SELECT (SELECT (SELECT (WITH r AS (SELECT NEW.reprieve_outer, ((NEW."deleted_at" IS NOT OLD."deleted_at")) AND NOT ((NEW."id" IS NOT OLD."id")) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS "id", NULL AS reprieve_outer) AS NEW)) FROM (SELECT NULL AS "deleted_at", NULL AS "id") AS OLD) BEGIN
    DELETE FROM "reprieve_marked_people_54c13d07" WHERE ((likelihood("reprieve_marked_people_54c13d07"."id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001)));
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
    INSERT INTO "reprieve_marked_people_54c13d07" SELECT (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) WHERE (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS NEW) IS NOT NULL;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_guard_people_427be4ee" AFTER INSERT ON "people" WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" IS NULL AND ((NEW."team_id" IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_trash_teams" p WHERE likelihood(p."id" = NEW."team_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))))) AND (SELECT depth FROM reprieve_writing) = 0 AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS "team_id", NULL AS reprieve_outer) AS NEW) BEGIN
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: people.team_id refers to a deleted row of teams') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_trash_teams" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'people' AND sql GLOB '*[^A-Za-z0-9_]team_id int NOT NULL[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]deleted_at datetime[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'teams' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*') AND (SELECT total = 2
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('teams') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('people'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'teams' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_teams_c8778715" AFTER INSERT ON "teams" ', 'CREATE TRIGGER "reprieve_flag_teams_5775b7c2" AFTER UPDATE OF "id", rowid ON "teams" '))) END;
END;
CREATE TRIGGER "reprieve_guard_people_e470f504" AFTER UPDATE OF "team_id", "deleted_at" ON "people" WHEN (SELECT (SELECT (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."deleted_at" IS NULL AND (SELECT depth FROM reprieve_writing) = 0 AND ((NEW."team_id" IS NOT NULL AND ((((NEW."team_id" IS NOT OLD."team_id"))) OR (OLD."deleted_at" IS NOT NULL)) AND ((EXISTS (SELECT 1 FROM "reprieve_trash_teams" p WHERE likelihood(p."id" = NEW."team_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))))) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS "team_id", NULL AS reprieve_outer) AS NEW)) FROM (SELECT NULL AS "team_id", NULL AS "deleted_at") AS OLD) BEGIN
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: people.team_id refers to a deleted row of teams') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND (((((SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW) IS NOT (SELECT (WITH r AS (SELECT OLD.reprieve_outer, OLD."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS OLD)))) OR ((SELECT (WITH r AS (SELECT OLD.reprieve_outer, OLD."deleted_at" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "deleted_at", NULL AS reprieve_outer) AS OLD) IS NOT NULL)) AND ((EXISTS (SELECT 1 FROM "reprieve_trash_teams" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'people' AND sql GLOB '*[^A-Za-z0-9_]team_id int NOT NULL[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]deleted_at datetime[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'teams' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*') AND (SELECT total = 2
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('teams') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('people'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'teams' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_teams_c8778715" AFTER INSERT ON "teams" ', 'CREATE TRIGGER "reprieve_flag_teams_5775b7c2" AFTER UPDATE OF "id", rowid ON "teams" '))) END;
END;
CREATE TRIGGER "reprieve_keys_people_d948e6ec" AFTER INSERT ON "people" WHEN (SELECT (SELECT ((EXISTS (SELECT 1 FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."owner_id" = NEW."id", 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_link" = 3 AND "reprieve_unlinks_tasks"."reprieve_pin" IS NULL)) OR (EXISTS (SELECT 1 FROM "reprieve_trash_tasks" WHERE ((likelihood("reprieve_trash_tasks"."owner_id" = NEW."id", 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_3" IS NOT "reprieve_trash_tasks"."reprieve_stamp"))) AND (SELECT depth + loaded FROM reprieve_writing) = 0) FROM (SELECT NULL AS "id") AS NEW) BEGIN
    DELETE FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."owner_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_link" = 3 AND "reprieve_unlinks_tasks"."reprieve_pin" IS NULL;
    UPDATE "reprieve_trash_tasks" SET reprieve_pin_3 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_tasks"."owner_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_3" IS NOT "reprieve_trash_tasks"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_keys_people_627ec2fc" AFTER DELETE ON "people" WHEN (SELECT (SELECT (SELECT depth FROM reprieve_writing) = 0 AND ((EXISTS (SELECT 1 FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."owner_id" = OLD."id", 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_link" = 3 AND "reprieve_unlinks_tasks"."reprieve_pin" IS NULL)) OR (EXISTS (SELECT 1 FROM "reprieve_trash_tasks" WHERE ((likelihood("reprieve_trash_tasks"."owner_id" = OLD."id", 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_3" IS NOT "reprieve_trash_tasks"."reprieve_stamp")))) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    DELETE FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."owner_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_link" = 3 AND "reprieve_unlinks_tasks"."reprieve_pin" IS NULL;
    UPDATE "reprieve_trash_tasks" SET reprieve_pin_3 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_tasks"."owner_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_3" IS NOT "reprieve_trash_tasks"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_keys_people_7fbae856" AFTER UPDATE OF "id", rowid ON "people" WHEN (SELECT (SELECT (SELECT (SELECT ((NEW."id" IS NOT OLD."id")) AND (SELECT depth FROM reprieve_writing) = 0) FROM (SELECT NULL AS "id") AS NEW)) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    DELETE FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."owner_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_link" = 3 AND "reprieve_unlinks_tasks"."reprieve_pin" IS NULL;
    UPDATE "reprieve_unlinks_tasks" SET "owner_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW) WHERE ((likelihood("reprieve_unlinks_tasks"."owner_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_link" = 3 AND "reprieve_unlinks_tasks"."reprieve_pin" IS NULL;
    UPDATE "reprieve_trash_tasks" SET reprieve_pin_3 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_tasks"."owner_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_3" IS NOT "reprieve_trash_tasks"."reprieve_stamp";
    UPDATE "reprieve_trash_tasks" SET "owner_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW) WHERE ((likelihood("reprieve_trash_tasks"."owner_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_3" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_3" IS NOT "reprieve_trash_tasks"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_flag_tasks_5b64f18c" AFTER INSERT ON "tasks" WHEN (SELECT (SELECT EXISTS (SELECT 1 FROM "reprieve_trash_tasks" WHERE likelihood("reprieve_trash_tasks"."id" = NEW."id", 0.00001)) AND (((SELECT depth FROM reprieve_writing) = 0) IS NOT 0 OR EXISTS (SELECT 1 FROM "reprieve_trash_tasks" WHERE likelihood("reprieve_trash_tasks"."id" = NEW."id", 0.00001) LIMIT 1 OFFSET 1))) FROM (SELECT NULL AS "id") AS NEW) BEGIN
    UPDATE "reprieve_trash_tasks" SET reprieve_taken_b359bd28 = 1 WHERE likelihood("reprieve_trash_tasks"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001) AND reprieve_taken_b359bd28 IS NOT 1;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_flag_tasks_cf60add6" AFTER UPDATE OF "id", rowid ON "tasks" WHEN (SELECT (SELECT (SELECT (SELECT ((NEW."id" IS NOT OLD."id")) AND EXISTS (SELECT 1 FROM "reprieve_trash_tasks" WHERE likelihood("reprieve_trash_tasks"."id" = NEW."id", 0.00001))) FROM (SELECT NULL AS "id") AS NEW)) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    UPDATE "reprieve_trash_tasks" SET reprieve_taken_b359bd28 = 1 WHERE likelihood("reprieve_trash_tasks"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001) AND reprieve_taken_b359bd28 IS NOT 1;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_guard_tasks_83c28cbe" AFTER INSERT ON "tasks" WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, 1 = 1 AND ((NEW."team_id" IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_trash_teams" p WHERE likelihood(p."id" = NEW."team_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now')))))) OR (NEW."owner_id" IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_marked_people_54c13d07" p WHERE likelihood(p."id" = NEW."owner_id", 0.00001) AND EXISTS (SELECT 1 FROM "reprieve_deletions" d WHERE d.stamp = p.reprieve_stamp AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')))) OR (EXISTS (SELECT 1 FROM "reprieve_trash_people" p WHERE likelihood(p."id" = NEW."owner_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))))) AND (SELECT depth FROM reprieve_writing) = 0 AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS "owner_id", NULL AS reprieve_outer) AS NEW) BEGIN
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: tasks.team_id refers to a deleted row of teams') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_trash_teams" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'tasks' AND sql GLOB '*[^A-Za-z0-9_]team_id int NOT NULL[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'teams' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*') AND (SELECT total = 2
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('teams') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('tasks'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'teams' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_teams_c8778715" AFTER INSERT ON "teams" ', 'CREATE TRIGGER "reprieve_flag_teams_5775b7c2" AFTER UPDATE OF "id", rowid ON "teams" '))) END;
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: tasks.owner_id refers to a deleted row of people') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."owner_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "owner_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND ((EXISTS (SELECT 1 FROM "reprieve_marked_people_54c13d07" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."owner_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "owner_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND EXISTS (SELECT 1 FROM "reprieve_deletions" d WHERE d.stamp = p.reprieve_stamp AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')))) OR (EXISTS (SELECT 1 FROM "reprieve_trash_people" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."owner_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "owner_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'tasks' AND sql GLOB '*[^A-Za-z0-9_]owner_id int[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]FOREIGN KEY (owner_id) REFERENCES people (id) ON DELETE SET NULL[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'people' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]deleted_at datetime[^A-Za-z0-9_]*') AND (SELECT total = 6
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('people') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('tasks'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'people' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_people_dbe961cc" AFTER INSERT ON "people" ', 'CREATE TRIGGER "reprieve_flag_people_8fad060f" AFTER UPDATE OF "id", rowid ON "people" ', 'CREATE TRIGGER "reprieve_marks_people_60e49da8" AFTER INSERT ON "people" ', 'CREATE TRIGGER "reprieve_marks_people_21a6a724" AFTER DELETE ON "people" ', 'CREATE TRIGGER "reprieve_marks_people_81f345af" AFTER UPDATE OF "id", rowid ON "people" ', 'CREATE TRIGGER "reprieve_marks_people_ecd51d94" AFTER UPDATE OF "deleted_at" ON "people" '))) END;
END;
CREATE TRIGGER "reprieve_guard_tasks_1dbaea75" AFTER UPDATE OF "team_id", "owner_id" ON "tasks" WHEN (SELECT (SELECT (SELECT (WITH r AS (SELECT NEW.reprieve_outer, 1 = 1 AND (SELECT depth FROM reprieve_writing) = 0 AND ((NEW."team_id" IS NOT NULL AND ((((NEW."team_id" IS NOT OLD."team_id")))) AND ((EXISTS (SELECT 1 FROM "reprieve_trash_teams" p WHERE likelihood(p."id" = NEW."team_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now')))))) OR (NEW."owner_id" IS NOT NULL AND ((((NEW."owner_id" IS NOT OLD."owner_id")))) AND ((EXISTS (SELECT 1 FROM "reprieve_marked_people_54c13d07" p WHERE likelihood(p."id" = NEW."owner_id", 0.00001) AND EXISTS (SELECT 1 FROM "reprieve_deletions" d WHERE d.stamp = p.reprieve_stamp AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')))) OR (EXISTS (SELECT 1 FROM "reprieve_trash_people" p WHERE likelihood(p."id" = NEW."owner_id", 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))))) AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS "owner_id", NULL AS reprieve_outer) AS NEW)) FROM (SELECT NULL AS "team_id", NULL AS "owner_id") AS OLD) BEGIN
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: tasks.team_id refers to a deleted row of teams') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND (((((SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW) IS NOT (SELECT (WITH r AS (SELECT OLD.reprieve_outer, OLD."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS OLD))))) AND ((EXISTS (SELECT 1 FROM "reprieve_trash_teams" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."team_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "team_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'tasks' AND sql GLOB '*[^A-Za-z0-9_]team_id int NOT NULL[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'teams' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*') AND (SELECT total = 2
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('teams') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('tasks'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'teams' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_teams_c8778715" AFTER INSERT ON "teams" ', 'CREATE TRIGGER "reprieve_flag_teams_5775b7c2" AFTER UPDATE OF "id", rowid ON "teams" '))) END;
    SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed: tasks.owner_id refers to a deleted row of people') WHERE CASE WHEN (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."owner_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "owner_id", NULL AS reprieve_outer) AS NEW) IS NOT NULL AND (((((SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."owner_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "owner_id", NULL AS reprieve_outer) AS NEW) IS NOT (SELECT (WITH r AS (SELECT OLD.reprieve_outer, OLD."owner_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "owner_id", NULL AS reprieve_outer) AS OLD))))) AND ((EXISTS (SELECT 1 FROM "reprieve_marked_people_54c13d07" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."owner_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "owner_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND EXISTS (SELECT 1 FROM "reprieve_deletions" d WHERE d.stamp = p.reprieve_stamp AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')))) OR (EXISTS (SELECT 1 FROM "reprieve_trash_people" p WHERE likelihood(p."id" = (SELECT (WITH r AS (SELECT NEW.reprieve_outer, NEW."owner_id" AS value) SELECT value FROM r)
FROM (SELECT NULL AS "owner_id", NULL AS reprieve_outer) AS NEW), 0.00001) AND coalesce(p.reprieve_taken_b359bd28, 0) NOT IN (1, julianday('now'))))) THEN EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'tasks' AND sql GLOB '*[^A-Za-z0-9_]owner_id int[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]FOREIGN KEY (owner_id) REFERENCES people (id) ON DELETE SET NULL[^A-Za-z0-9_]*') AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'people' AND sql GLOB '*[^A-Za-z0-9_]id int PRIMARY KEY[^A-Za-z0-9_]*' AND sql GLOB '*[^A-Za-z0-9_]deleted_at datetime[^A-Za-z0-9_]*') AND (SELECT total = 6
        AND NOT (EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND lower(tbl_name) = lower('people') AND rowid > oldest)
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'reprieve_*' AND instr(lower(sql), lower('tasks'))))
    FROM (SELECT count(*) AS total, min(rowid) AS oldest FROM sqlite_master
        WHERE tbl_name = 'people' AND substr(sql, 1, instr(sql, ' WHEN ')) IN ('CREATE TRIGGER "reprieve_flag_people_dbe961cc" AFTER INSERT ON "people" ', 'CREATE TRIGGER "reprieve_flag_people_8fad060f" AFTER UPDATE OF "id", rowid ON "people" ', 'CREATE TRIGGER "reprieve_marks_people_60e49da8" AFTER INSERT ON "people" ', 'CREATE TRIGGER "reprieve_marks_people_21a6a724" AFTER DELETE ON "people" ', 'CREATE TRIGGER "reprieve_marks_people_81f345af" AFTER UPDATE OF "id", rowid ON "people" ', 'CREATE TRIGGER "reprieve_marks_people_ecd51d94" AFTER UPDATE OF "deleted_at" ON "people" '))) END;
END;
CREATE TRIGGER "reprieve_keys_tasks_a88fe81b" AFTER INSERT ON "tasks" WHEN (SELECT (SELECT ((EXISTS (SELECT 1 FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."id" = NEW."id", 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_move" IS NULL)) OR (EXISTS (SELECT 1 FROM "reprieve_trash_notes" WHERE ((likelihood("reprieve_trash_notes"."task_id" = NEW."id", 0.00001))) AND "reprieve_trash_notes"."reprieve_pin_4" IS NULL AND "reprieve_trash_notes"."reprieve_pin_4" IS NOT "reprieve_trash_notes"."reprieve_stamp"))) AND (SELECT depth + loaded FROM reprieve_writing) = 0) FROM (SELECT NULL AS "id") AS NEW) BEGIN
    DELETE FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_move" IS NULL;
    UPDATE "reprieve_trash_notes" SET reprieve_pin_4 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_notes"."task_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_notes"."reprieve_pin_4" IS NULL AND "reprieve_trash_notes"."reprieve_pin_4" IS NOT "reprieve_trash_notes"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_keys_tasks_7950da61" AFTER DELETE ON "tasks" WHEN (SELECT (SELECT (SELECT depth FROM reprieve_writing) = 0 AND ((EXISTS (SELECT 1 FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."id" = OLD."id", 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_move" IS NULL)) OR (EXISTS (SELECT 1 FROM "reprieve_trash_notes" WHERE ((likelihood("reprieve_trash_notes"."task_id" = OLD."id", 0.00001))) AND "reprieve_trash_notes"."reprieve_pin_4" IS NULL AND "reprieve_trash_notes"."reprieve_pin_4" IS NOT "reprieve_trash_notes"."reprieve_stamp")))) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    DELETE FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_move" IS NULL;
    UPDATE "reprieve_trash_notes" SET reprieve_pin_4 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_notes"."task_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_trash_notes"."reprieve_pin_4" IS NULL AND "reprieve_trash_notes"."reprieve_pin_4" IS NOT "reprieve_trash_notes"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_keys_tasks_dc1a4a8e" AFTER UPDATE OF "id", rowid ON "tasks" WHEN (SELECT (SELECT (SELECT (SELECT ((NEW."id" IS NOT OLD."id")) AND (SELECT depth FROM reprieve_writing) = 0) FROM (SELECT NULL AS "id") AS NEW)) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    DELETE FROM "reprieve_unlinks_tasks" WHERE ((likelihood("reprieve_unlinks_tasks"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_move" IS NULL;
    UPDATE "reprieve_unlinks_tasks" SET "id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW) WHERE ((likelihood("reprieve_unlinks_tasks"."id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_unlinks_tasks"."reprieve_move" IS NULL;
    UPDATE "reprieve_trash_notes" SET reprieve_pin_4 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_notes"."task_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_notes"."reprieve_pin_4" IS NULL AND "reprieve_trash_notes"."reprieve_pin_4" IS NOT "reprieve_trash_notes"."reprieve_stamp";
    UPDATE "reprieve_trash_notes" SET "task_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW) WHERE ((likelihood("reprieve_trash_notes"."task_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_trash_notes"."reprieve_pin_4" IS NULL AND "reprieve_trash_notes"."reprieve_pin_4" IS NOT "reprieve_trash_notes"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_flag_teams_c8778715" AFTER INSERT ON "teams" WHEN (SELECT (SELECT EXISTS (SELECT 1 FROM "reprieve_trash_teams" WHERE likelihood("reprieve_trash_teams"."id" = NEW."id", 0.00001)) AND (((SELECT depth FROM reprieve_writing) = 0) IS NOT 0 OR EXISTS (SELECT 1 FROM "reprieve_trash_teams" WHERE likelihood("reprieve_trash_teams"."id" = NEW."id", 0.00001) LIMIT 1 OFFSET 1))) FROM (SELECT NULL AS "id") AS NEW) BEGIN
    UPDATE "reprieve_trash_teams" SET reprieve_taken_b359bd28 = 1 WHERE likelihood("reprieve_trash_teams"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001) AND reprieve_taken_b359bd28 IS NOT 1;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_flag_teams_5775b7c2" AFTER UPDATE OF "id", rowid ON "teams" WHEN (SELECT (SELECT (SELECT (SELECT ((NEW."id" IS NOT OLD."id")) AND EXISTS (SELECT 1 FROM "reprieve_trash_teams" WHERE likelihood("reprieve_trash_teams"."id" = NEW."id", 0.00001))) FROM (SELECT NULL AS "id") AS NEW)) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    UPDATE "reprieve_trash_teams" SET reprieve_taken_b359bd28 = 1 WHERE likelihood("reprieve_trash_teams"."id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001) AND reprieve_taken_b359bd28 IS NOT 1;
    UPDATE reprieve_writing SET uncounted = uncounted + changes() + 1;
END;
CREATE TRIGGER "reprieve_keys_teams_70918f68" AFTER INSERT ON "teams" WHEN (SELECT (SELECT ((EXISTS (SELECT 1 FROM "reprieve_trash_people" WHERE ((likelihood("reprieve_trash_people"."team_id" = NEW."id", 0.00001))) AND "reprieve_trash_people"."reprieve_pin_1" IS NULL AND "reprieve_trash_people"."reprieve_pin_1" IS NOT "reprieve_trash_people"."reprieve_stamp")) OR (EXISTS (SELECT 1 FROM "reprieve_trash_tasks" WHERE ((likelihood("reprieve_trash_tasks"."team_id" = NEW."id", 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_2" IS NOT "reprieve_trash_tasks"."reprieve_stamp"))) AND (SELECT depth + loaded FROM reprieve_writing) = 0) FROM (SELECT NULL AS "id") AS NEW) BEGIN
    UPDATE "reprieve_trash_people" SET reprieve_pin_1 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_people"."team_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_people"."reprieve_pin_1" IS NULL AND "reprieve_trash_people"."reprieve_pin_1" IS NOT "reprieve_trash_people"."reprieve_stamp";
    UPDATE "reprieve_trash_tasks" SET reprieve_pin_2 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_tasks"."team_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_2" IS NOT "reprieve_trash_tasks"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_keys_teams_3e89a330" AFTER DELETE ON "teams" WHEN (SELECT (SELECT (SELECT depth FROM reprieve_writing) = 0 AND ((EXISTS (SELECT 1 FROM "reprieve_trash_people" WHERE ((likelihood("reprieve_trash_people"."team_id" = OLD."id", 0.00001))) AND "reprieve_trash_people"."reprieve_pin_1" IS NULL AND "reprieve_trash_people"."reprieve_pin_1" IS NOT "reprieve_trash_people"."reprieve_stamp")) OR (EXISTS (SELECT 1 FROM "reprieve_trash_tasks" WHERE ((likelihood("reprieve_trash_tasks"."team_id" = OLD."id", 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_2" IS NOT "reprieve_trash_tasks"."reprieve_stamp")))) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    UPDATE "reprieve_trash_people" SET reprieve_pin_1 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_people"."team_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_trash_people"."reprieve_pin_1" IS NULL AND "reprieve_trash_people"."reprieve_pin_1" IS NOT "reprieve_trash_people"."reprieve_stamp";
    UPDATE "reprieve_trash_tasks" SET reprieve_pin_2 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_tasks"."team_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_2" IS NOT "reprieve_trash_tasks"."reprieve_stamp";
END;
CREATE TRIGGER "reprieve_keys_teams_66540223" AFTER UPDATE OF "id", rowid ON "teams" WHEN (SELECT (SELECT (SELECT (SELECT ((NEW."id" IS NOT OLD."id")) AND (SELECT depth FROM reprieve_writing) = 0) FROM (SELECT NULL AS "id") AS NEW)) FROM (SELECT NULL AS "id") AS OLD) BEGIN
    UPDATE "reprieve_trash_people" SET reprieve_pin_1 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_people"."team_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_people"."reprieve_pin_1" IS NULL AND "reprieve_trash_people"."reprieve_pin_1" IS NOT "reprieve_trash_people"."reprieve_stamp";
    UPDATE "reprieve_trash_people" SET "team_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW) WHERE ((likelihood("reprieve_trash_people"."team_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_trash_people"."reprieve_pin_1" IS NULL AND "reprieve_trash_people"."reprieve_pin_1" IS NOT "reprieve_trash_people"."reprieve_stamp";
    UPDATE "reprieve_trash_tasks" SET reprieve_pin_2 = '1970-01-01 00:00:01.000003' WHERE ((likelihood("reprieve_trash_tasks"."team_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW), 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_2" IS NOT "reprieve_trash_tasks"."reprieve_stamp";
    UPDATE "reprieve_trash_tasks" SET "team_id" = (SELECT (SELECT NEW."id") FROM (SELECT NULL AS "id") AS NEW) WHERE ((likelihood("reprieve_trash_tasks"."team_id" = (SELECT (SELECT OLD."id") FROM (SELECT NULL AS "id") AS OLD), 0.00001))) AND "reprieve_trash_tasks"."reprieve_pin_2" IS NULL AND "reprieve_trash_tasks"."reprieve_pin_2" IS NOT "reprieve_trash_tasks"."reprieve_stamp";
END;
CREATE TRIGGER reprieve_loaded_76f8b2ac AFTER INSERT ON reprieve_writing BEGIN UPDATE reprieve_writing SET loaded = 1; END;
CREATE TRIGGER reprieve_choices_d870862a BEFORE DELETE ON "reprieve_catalog" BEGIN SELECT '<reprieve catalog>{"tables": {
"notes": {"way": "move", "storage": "notes", "settings": {}},
"people": {"way": "mark", "storage": "people", "settings": {}},
"tasks": {"way": "move", "storage": "tasks", "settings": {}},
"teams": {"way": "move", "storage": "teams", "settings": {}}},
"numbered": {
"1": {"child": "people", "columns": ["team_id"], "parent": "teams", "parent_columns": ["id"], "rule": "cascade"},
"2": {"child": "tasks", "columns": ["team_id"], "parent": "teams", "parent_columns": ["id"], "rule": "cascade"},
"3": {"child": "tasks", "columns": ["owner_id"], "parent": "people", "parent_columns": ["id"], "rule": "unlink"},
"4": {"child": "notes", "columns": ["task_id"], "parent": "tasks", "parent_columns": ["id"], "rule": "cascade", "fixed": true}},
"last_number": 4,
"without_records": [1, 2, 4],
"from_config": [{"child": "notes", "columns": ["task_id"], "parent": "tasks", "parent_columns": ["id"], "rule": "cascade", "fixed": true}],
"retention": 3153600000.0,
"all_tables": true}</reprieve catalog>'; END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('reprieve_deletions',4);
INSERT INTO "sqlite_sequence" VALUES('reprieve_holds',1);
INSERT INTO "sqlite_sequence" VALUES('reprieve_held_rows',0);
COMMIT;
