
/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!40101 SET @OLD_CHARACTER_SET_RESULTS=@@CHARACTER_SET_RESULTS */;
/*!40101 SET @OLD_COLLATION_CONNECTION=@@COLLATION_CONNECTION */;
/*!40101 SET NAMES utf8mb4 */;
/*!40103 SET @OLD_TIME_ZONE=@@TIME_ZONE */;
/*!40103 SET TIME_ZONE='+00:00' */;
/*!40014 SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS, UNIQUE_CHECKS=0 */;
/*!40014 SET @OLD_FOREIGN_KEY_CHECKS=@@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS=0 */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
/*!40111 SET @OLD_SQL_NOTES=@@SQL_NOTES, SQL_NOTES=0 */;
DROP TABLE IF EXISTS `notes`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `notes` (
  `id` int(11) NOT NULL,
  `task_id` int(11) DEFAULT NULL,
  `body` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `notes` WRITE;
/*!40000 ALTER TABLE `notes` DISABLE KEYS */;
/*!40000 ALTER TABLE `notes` ENABLE KEYS */;
UNLOCK TABLES;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_guard_notes_556bfe9b` AFTER INSERT ON `notes` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406 BEGIN END;
    IF NEW.`task_id` IS NOT NULL AND NOT (@reprieve_writing <=> 1) AND NOT ((SELECT (1 = 1) FROM `tasks` p WHERE p.`id` = NEW.`task_id` LIMIT 1 LOCK IN SHARE MODE) <=> 1) THEN BEGIN
        DECLARE reprieve_deleted, reprieve_known int;
        DECLARE reprieve_mark datetime(6);
        IF @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN
            IF (SELECT (1 = 1) FROM `tasks` p WHERE p.`id` = NEW.`task_id` LIMIT 1 LOCK IN SHARE MODE) IS NULL THEN
                SELECT (SELECT 1 FROM `reprieve_trash_tasks` p WHERE p.`id` = NEW.`task_id` LIMIT 1) INTO reprieve_deleted;
                IF reprieve_deleted IS NULL THEN
                    SELECT (SELECT 1 FROM `reprieve_trash_tasks` p WHERE p.`id` = NEW.`task_id` LIMIT 1 LOCK IN SHARE MODE) INTO reprieve_deleted;
                END IF;
            END IF;
        END IF;
        IF reprieve_deleted THEN
            SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 1452, MESSAGE_TEXT = 'A foreign key constraint fails: notes.task_id refers to a deleted row of tasks';
        END IF;
    END; END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_guard_notes_cb3075bf` AFTER UPDATE ON `notes` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406 BEGIN END;
    IF NOT (@reprieve_writing <=> 1) AND ((((NOT (NEW.`task_id` <=> OLD.`task_id`))))) THEN
        IF NEW.`task_id` IS NOT NULL AND NOT (@reprieve_writing <=> 1) AND NOT ((SELECT (1 = 1) FROM `tasks` p WHERE p.`id` = NEW.`task_id` LIMIT 1 LOCK IN SHARE MODE) <=> 1) THEN BEGIN
            DECLARE reprieve_deleted, reprieve_known int;
            DECLARE reprieve_mark datetime(6);
            IF @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN
                IF (SELECT (1 = 1) FROM `tasks` p WHERE p.`id` = NEW.`task_id` LIMIT 1 LOCK IN SHARE MODE) IS NULL THEN
                    SELECT (SELECT 1 FROM `reprieve_trash_tasks` p WHERE p.`id` = NEW.`task_id` LIMIT 1) INTO reprieve_deleted;
                    IF reprieve_deleted IS NULL THEN
                        SELECT (SELECT 1 FROM `reprieve_trash_tasks` p WHERE p.`id` = NEW.`task_id` LIMIT 1 LOCK IN SHARE MODE) INTO reprieve_deleted;
                    END IF;
                END IF;
            END IF;
            IF reprieve_deleted THEN
                SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 1452, MESSAGE_TEXT = 'A foreign key constraint fails: notes.task_id refers to a deleted row of tasks';
            END IF;
        END; END IF;
    END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
DROP TABLE IF EXISTS `people`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `people` (
  `id` int(11) NOT NULL,
  `team_id` int(11) NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  `deleted_at` datetime(6) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `name` (`name`),
  KEY `team_id` (`team_id`),
  KEY `reprieve_stamps_people_9b0212ee` (`deleted_at`,`id`,`team_id`),
  CONSTRAINT `people_ibfk_1` FOREIGN KEY (`team_id`) REFERENCES `teams` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `people` WRITE;
/*!40000 ALTER TABLE `people` DISABLE KEYS */;
INSERT INTO `people` VALUES
(3,2,'Cy','2027-01-02 02:03:57.247425');
/*!40000 ALTER TABLE `people` ENABLE KEYS */;
UNLOCK TABLES;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_keys_people_2b737419` AFTER INSERT ON `people` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406, 1442 BEGIN END;
    IF (NEW.`id` <= @reprieve_top_5f1bbec2 OR NOT (@reprieve_looked_5f1bbec2 <=> @@timestamp)) AND NOT (@reprieve_writing <=> 1) AND @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN BEGIN
        DECLARE reprieve_found int;
        IF NOT (@reprieve_looked_5f1bbec2 <=> @@timestamp) THEN
            SELECT greatest(coalesce((SELECT max(`owner_id`) FROM `reprieve_unlinks_tasks` WHERE `reprieve_unlinks_tasks`.`reprieve_link` = 3), 0), coalesce((SELECT max(`owner_id`) FROM `reprieve_trash_tasks`), 0), 0), nullif(@@timestamp, floor(@@timestamp)) INTO @reprieve_top_5f1bbec2, @reprieve_looked_5f1bbec2;
        END IF;
        IF NEW.`id` <= @reprieve_top_5f1bbec2 THEN
            SELECT ((EXISTS (SELECT 1 FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`owner_id` = NEW.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_link` = 3 AND `reprieve_unlinks_tasks`.`reprieve_pin` IS NULL))) INTO reprieve_found;
            IF reprieve_found THEN
                DELETE FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`owner_id` = NEW.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_link` = 3 AND `reprieve_unlinks_tasks`.`reprieve_pin` IS NULL;
            END IF;
            SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_tasks` WHERE ((`reprieve_trash_tasks`.`owner_id` = NEW.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_3` IS NULL))) INTO reprieve_found;
            IF reprieve_found THEN
                UPDATE `reprieve_trash_tasks` SET reprieve_pin_3 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_tasks`.`owner_id` = NEW.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_3` IS NULL;
            END IF;
        END IF;
    END; END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_keys_people_3237c11c` AFTER UPDATE ON `people` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406, 1442 BEGIN END;
    IF ((NOT (NEW.`id` <=> OLD.`id`))) AND NOT (@reprieve_writing <=> 1) THEN BEGIN
        DECLARE reprieve_found int;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`owner_id` = NEW.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_link` = 3 AND `reprieve_unlinks_tasks`.`reprieve_pin` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            DELETE FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`owner_id` = NEW.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_link` = 3 AND `reprieve_unlinks_tasks`.`reprieve_pin` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_tasks` WHERE ((`reprieve_trash_tasks`.`owner_id` = NEW.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_3` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_tasks` SET reprieve_pin_3 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_tasks`.`owner_id` = NEW.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_3` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`owner_id` = OLD.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_link` = 3 AND `reprieve_unlinks_tasks`.`reprieve_pin` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_unlinks_tasks` SET `owner_id` = NEW.`id` WHERE ((`reprieve_unlinks_tasks`.`owner_id` = OLD.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_link` = 3 AND `reprieve_unlinks_tasks`.`reprieve_pin` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_tasks` WHERE ((`reprieve_trash_tasks`.`owner_id` = OLD.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_3` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_tasks` SET `owner_id` = NEW.`id` WHERE ((`reprieve_trash_tasks`.`owner_id` = OLD.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_3` IS NULL;
        END IF;
    END; END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
DROP TABLE IF EXISTS `reprieve_catalog`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_catalog` (
  `id` int(11) NOT NULL,
  `format` int(11) NOT NULL,
  `revision` int(11) NOT NULL,
  `contents` longtext NOT NULL,
  `identities` longtext DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_catalog` WRITE;
/*!40000 ALTER TABLE `reprieve_catalog` DISABLE KEYS */;
INSERT INTO `reprieve_catalog` VALUES
(1,2,1,'{\"tables\":{\"notes\":{\"way\":\"move\",\"storage\":\"notes\",\"settings\":{},\"columns\":[\"id\",\"task_id\",\"body\"]},\"people\":{\"way\":\"mark\",\"storage\":\"people\",\"settings\":{},\"columns\":[\"id\",\"team_id\",\"name\",\"deleted_at\"]},\"tasks\":{\"way\":\"move\",\"storage\":\"tasks\",\"settings\":{},\"columns\":[\"id\",\"team_id\",\"owner_id\"]},\"teams\":{\"way\":\"move\",\"storage\":\"teams\",\"settings\":{},\"columns\":[\"id\",\"name\"]}},\"numbered\":{\"1\":{\"child\":\"people\",\"columns\":[\"team_id\"],\"parent\":\"teams\",\"parent_columns\":[\"id\"],\"rule\":\"cascade\"},\"2\":{\"child\":\"tasks\",\"columns\":[\"team_id\"],\"parent\":\"teams\",\"parent_columns\":[\"id\"],\"rule\":\"cascade\"},\"3\":{\"child\":\"tasks\",\"columns\":[\"owner_id\"],\"parent\":\"people\",\"parent_columns\":[\"id\"],\"rule\":\"unlink\"},\"4\":{\"child\":\"notes\",\"columns\":[\"task_id\"],\"parent\":\"tasks\",\"parent_columns\":[\"id\"],\"rule\":\"cascade\",\"fixed\":true}},\"last_number\":4,\"without_records\":[1,2,4],\"from_config\":[{\"child\":\"notes\",\"columns\":[\"task_id\"],\"parent\":\"tasks\",\"parent_columns\":[\"id\"],\"rule\":\"cascade\",\"fixed\":true}],\"retention\":3153600000.0,\"all_tables\":true}',NULL);
/*!40000 ALTER TABLE `reprieve_catalog` ENABLE KEYS */;
UNLOCK TABLES;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_loaded_0b23dfcd` AFTER INSERT ON `reprieve_catalog` FOR EACH ROW SET @reprieve_loading = 1 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER reprieve_choices_d870862a BEFORE DELETE ON `reprieve_catalog` FOR EACH ROW DO '<reprieve catalog>{"tables": {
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
"all_tables": true}</reprieve catalog>' 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
DROP TABLE IF EXISTS `reprieve_deletions`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_deletions` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `stamp` datetime(6) NOT NULL,
  `state` varchar(20) NOT NULL,
  `root_table` varchar(255) NOT NULL,
  `roots` bigint(20) NOT NULL,
  `root_key` longtext DEFAULT NULL,
  `label` longtext DEFAULT NULL,
  `root_condition` longtext DEFAULT NULL,
  `deleted_by` varchar(255) DEFAULT NULL,
  `reason` longtext DEFAULT NULL,
  `scope` varchar(255) DEFAULT NULL,
  `cascaded` smallint(6) NOT NULL,
  `counts` longtext NOT NULL,
  `unlinked` longtext NOT NULL,
  `hold` longtext DEFAULT NULL,
  `closed_at` datetime(6) DEFAULT NULL,
  `origin` varchar(20) NOT NULL DEFAULT 'call',
  `action` varchar(64) DEFAULT NULL,
  `restored_by` varchar(255) DEFAULT NULL,
  `root_keys` longtext DEFAULT NULL,
  `outdated` smallint(6) DEFAULT NULL,
  `lacks` longtext DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `stamp` (`stamp`),
  KEY `reprieve_deletions_by_state` (`state`,`stamp`),
  KEY `reprieve_deletions_by_scope` (`scope`,`stamp`),
  KEY `reprieve_deletions_by_action` (`action`)
) ENGINE=InnoDB AUTO_INCREMENT=5 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_deletions` WRITE;
/*!40000 ALTER TABLE `reprieve_deletions` DISABLE KEYS */;
INSERT INTO `reprieve_deletions` VALUES
(1,'2027-01-02 02:03:57.181041','restorable','people',1,'1','Aiko',NULL,'admin','left','design',0,'{\"people\": 1}','{\"tasks\": 1}',NULL,NULL,'call',NULL,NULL,NULL,NULL,NULL),
(2,'2027-01-02 02:03:57.199741','restorable','notes',2,NULL,NULL,NULL,NULL,NULL,NULL,0,'{\"notes\": 2}','{}',NULL,NULL,'call',NULL,NULL,'[\"1\", \"2\"]',NULL,NULL),
(3,'2027-01-02 02:03:57.209363','restorable','teams',1,'1','Design',NULL,NULL,NULL,NULL,0,'{\"teams\": 1, \"tasks\": 1, \"people\": 1}','{\"tasks\": 1}','audit',NULL,'call',NULL,NULL,NULL,NULL,NULL),
(4,'2027-01-02 02:03:57.247425','restorable','people',1,'3','Cy',NULL,NULL,NULL,NULL,0,'{\"people\": 1}','{\"tasks\": 1}',NULL,NULL,'call',NULL,NULL,NULL,NULL,NULL);
/*!40000 ALTER TABLE `reprieve_deletions` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_events`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_events` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `kind` varchar(20) NOT NULL,
  `stamp` datetime(6) DEFAULT NULL,
  `table_name` varchar(255) NOT NULL,
  `row_key` longtext DEFAULT NULL,
  `row_values` longtext DEFAULT NULL,
  `created_at` datetime(6) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_events` WRITE;
/*!40000 ALTER TABLE `reprieve_events` DISABLE KEYS */;
/*!40000 ALTER TABLE `reprieve_events` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_held_rows`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_held_rows` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `hold` bigint(20) NOT NULL,
  `deletion` bigint(20) DEFAULT NULL,
  `storage` varchar(64) NOT NULL,
  `key_form` varchar(32) NOT NULL,
  `row_key` varchar(64) NOT NULL,
  `since` datetime(6) NOT NULL,
  `row_name` longtext DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `reprieve_held_rows_by_key` (`row_key`,`storage`,`hold`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_held_rows` WRITE;
/*!40000 ALTER TABLE `reprieve_held_rows` DISABLE KEYS */;
/*!40000 ALTER TABLE `reprieve_held_rows` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_holds`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_holds` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `deletion` bigint(20) DEFAULT NULL,
  `reason` longtext DEFAULT NULL,
  `placed_at` datetime(6) DEFAULT NULL,
  `placed_by` varchar(255) DEFAULT NULL,
  `released_at` datetime(6) DEFAULT NULL,
  `released_by` varchar(255) DEFAULT NULL,
  `scope` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `reprieve_holds_by_deletion` (`deletion`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_holds` WRITE;
/*!40000 ALTER TABLE `reprieve_holds` DISABLE KEYS */;
INSERT INTO `reprieve_holds` VALUES
(1,3,'audit','2027-01-02 02:03:57.235581',NULL,NULL,NULL,NULL);
/*!40000 ALTER TABLE `reprieve_holds` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_jobs`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_jobs` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `deletion` bigint(20) NOT NULL,
  `verb` varchar(20) NOT NULL,
  `request` longtext NOT NULL,
  `progress` longtext DEFAULT NULL,
  `stopped_because` longtext DEFAULT NULL,
  `created_at` datetime(6) NOT NULL,
  `worked_at` datetime(6) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `reprieve_jobs_by_deletion` (`deletion`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_jobs` WRITE;
/*!40000 ALTER TABLE `reprieve_jobs` DISABLE KEYS */;
/*!40000 ALTER TABLE `reprieve_jobs` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_returned_rows`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_returned_rows` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `deletion` bigint(20) NOT NULL,
  `digest` varchar(100) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `reprieve_returned_rows_by_digest` (`deletion`,`digest`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_returned_rows` WRITE;
/*!40000 ALTER TABLE `reprieve_returned_rows` DISABLE KEYS */;
/*!40000 ALTER TABLE `reprieve_returned_rows` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_trash_notes`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_trash_notes` (
  `id` int(11) DEFAULT NULL,
  `task_id` int(11) DEFAULT NULL,
  `body` varchar(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `reprieve_stamp` datetime(6) DEFAULT NULL,
  `reprieve_move` datetime(6) DEFAULT NULL,
  `reprieve_pin_4` datetime(6) DEFAULT NULL,
  `reprieve_id` bigint(20) NOT NULL AUTO_INCREMENT,
  PRIMARY KEY (`reprieve_id`),
  KEY `reprieve_trash_notes_438b65f6` (`reprieve_stamp`),
  KEY `reprieve_trash_notes_53ca82b9` (`task_id`,`reprieve_pin_4`)
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_trash_notes` WRITE;
/*!40000 ALTER TABLE `reprieve_trash_notes` DISABLE KEYS */;
INSERT INTO `reprieve_trash_notes` VALUES
(1,1,'first','2027-01-02 02:03:57.199741','2027-01-02 02:03:57.199741','2027-01-02 02:03:57.209363',1),
(2,99,'dangling','2027-01-02 02:03:57.199741','2027-01-02 02:03:57.199741','1970-01-01 00:00:01.000002',2);
/*!40000 ALTER TABLE `reprieve_trash_notes` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_trash_people`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_trash_people` (
  `id` int(11) DEFAULT NULL,
  `team_id` int(11) DEFAULT NULL,
  `name` varchar(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `deleted_at` datetime(6) DEFAULT NULL,
  `reprieve_stamp` datetime(6) DEFAULT NULL,
  `reprieve_move` datetime(6) DEFAULT NULL,
  `reprieve_pin_1` datetime(6) DEFAULT NULL,
  `reprieve_id` bigint(20) NOT NULL AUTO_INCREMENT,
  PRIMARY KEY (`reprieve_id`),
  KEY `reprieve_trash_people_f0c5bac6` (`reprieve_stamp`),
  KEY `reprieve_trash_people_b8e68761` (`id`),
  KEY `reprieve_trash_people_dd6cba00` (`team_id`,`reprieve_pin_1`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_trash_people` WRITE;
/*!40000 ALTER TABLE `reprieve_trash_people` DISABLE KEYS */;
INSERT INTO `reprieve_trash_people` VALUES
(2,1,'Bo','2027-01-02 02:03:57.209363','2027-01-02 02:03:57.209363','2027-01-02 02:03:57.209363','2027-01-02 02:03:57.209363',1),
(1,1,'Aiko','2027-01-02 02:03:57.181041','2027-01-02 02:03:57.181041','2027-01-02 02:03:57.209363','2027-01-02 02:03:57.209363',2);
/*!40000 ALTER TABLE `reprieve_trash_people` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_trash_tasks`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_trash_tasks` (
  `id` int(11) DEFAULT NULL,
  `team_id` int(11) DEFAULT NULL,
  `owner_id` int(11) DEFAULT NULL,
  `reprieve_stamp` datetime(6) DEFAULT NULL,
  `reprieve_move` datetime(6) DEFAULT NULL,
  `reprieve_pin_2` datetime(6) DEFAULT NULL,
  `reprieve_pin_3` datetime(6) DEFAULT NULL,
  `reprieve_id` bigint(20) NOT NULL AUTO_INCREMENT,
  PRIMARY KEY (`reprieve_id`),
  KEY `reprieve_trash_tasks_e4104a44` (`reprieve_stamp`),
  KEY `reprieve_trash_tasks_6b77cbd5` (`id`),
  KEY `reprieve_trash_tasks_cec1a477` (`team_id`,`reprieve_pin_2`),
  KEY `reprieve_trash_tasks_de798ada` (`owner_id`,`reprieve_pin_3`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_trash_tasks` WRITE;
/*!40000 ALTER TABLE `reprieve_trash_tasks` DISABLE KEYS */;
INSERT INTO `reprieve_trash_tasks` VALUES
(1,1,NULL,'2027-01-02 02:03:57.209363','2027-01-02 02:03:57.209363','2027-01-02 02:03:57.209363',NULL,1);
/*!40000 ALTER TABLE `reprieve_trash_tasks` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_trash_teams`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_trash_teams` (
  `id` int(11) DEFAULT NULL,
  `name` varchar(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `reprieve_stamp` datetime(6) DEFAULT NULL,
  `reprieve_move` datetime(6) DEFAULT NULL,
  `reprieve_id` bigint(20) NOT NULL AUTO_INCREMENT,
  PRIMARY KEY (`reprieve_id`),
  KEY `reprieve_trash_teams_cdac97c0` (`reprieve_stamp`),
  KEY `reprieve_trash_teams_85a0027f` (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_trash_teams` WRITE;
/*!40000 ALTER TABLE `reprieve_trash_teams` DISABLE KEYS */;
INSERT INTO `reprieve_trash_teams` VALUES
(1,'Design','2027-01-02 02:03:57.209363','2027-01-02 02:03:57.209363',1);
/*!40000 ALTER TABLE `reprieve_trash_teams` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_unlinks_tasks`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_unlinks_tasks` (
  `id` int(11) DEFAULT NULL,
  `owner_id` int(11) DEFAULT NULL,
  `reprieve_link` int(11) DEFAULT NULL,
  `reprieve_move` datetime(6) DEFAULT NULL,
  `reprieve_pin` datetime(6) DEFAULT NULL,
  `reprieve_replacement` text DEFAULT NULL,
  `reprieve_id` bigint(20) NOT NULL AUTO_INCREMENT,
  PRIMARY KEY (`reprieve_id`),
  KEY `reprieve_unlinks_tasks_05c419af` (`id`),
  KEY `reprieve_unlinks_tasks_fc91c4da` (`reprieve_link`,`owner_id`)
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_unlinks_tasks` WRITE;
/*!40000 ALTER TABLE `reprieve_unlinks_tasks` DISABLE KEYS */;
INSERT INTO `reprieve_unlinks_tasks` VALUES
(1,1,3,'2027-01-02 02:03:57.209363','2027-01-02 02:03:57.209363',NULL,1),
(2,2,3,NULL,'2027-01-02 02:03:57.209363',NULL,2),
(3,3,3,NULL,NULL,NULL,3);
/*!40000 ALTER TABLE `reprieve_unlinks_tasks` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `tasks`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `tasks` (
  `id` int(11) NOT NULL,
  `team_id` int(11) NOT NULL,
  `owner_id` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `team_id` (`team_id`),
  KEY `owner_id` (`owner_id`),
  CONSTRAINT `tasks_ibfk_1` FOREIGN KEY (`team_id`) REFERENCES `teams` (`id`) ON DELETE CASCADE,
  CONSTRAINT `tasks_ibfk_2` FOREIGN KEY (`owner_id`) REFERENCES `people` (`id`) ON DELETE SET NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `tasks` WRITE;
/*!40000 ALTER TABLE `tasks` DISABLE KEYS */;
INSERT INTO `tasks` VALUES
(2,2,NULL),
(3,2,NULL);
/*!40000 ALTER TABLE `tasks` ENABLE KEYS */;
UNLOCK TABLES;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_guard_tasks_6122a306` AFTER INSERT ON `tasks` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406 BEGIN END;
    IF NOT (@reprieve_writing <=> 1) AND EXISTS (SELECT 1 FROM `people` p WHERE p.`id` = NEW.`owner_id` AND p.`deleted_at` IS NOT NULL LOCK IN SHARE MODE) THEN BEGIN
        DECLARE reprieve_deleted, reprieve_known int;
        DECLARE reprieve_mark datetime(6);
        IF @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN
            SELECT (SELECT coalesce(p.`deleted_at`, p.`deleted_at`) FROM `people` p WHERE p.`id` = NEW.`owner_id` LIMIT 1 LOCK IN SHARE MODE) INTO reprieve_mark;
            IF reprieve_mark IS NOT NULL THEN
                SELECT (SELECT coalesce(p.`deleted_at`, p.`deleted_at`) FROM `people` p WHERE p.`id` = NEW.`owner_id` LIMIT 1) <=> reprieve_mark, EXISTS (SELECT 1 FROM `reprieve_deletions` d WHERE d.stamp = reprieve_mark AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')) INTO reprieve_known, reprieve_deleted;
                IF NOT reprieve_known THEN
                    SELECT count(*) INTO reprieve_deleted FROM `reprieve_deletions` WHERE stamp = reprieve_mark AND state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing') LOCK IN SHARE MODE;
                END IF;
            END IF;
        END IF;
        IF reprieve_deleted THEN
            SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 1452, MESSAGE_TEXT = 'A foreign key constraint fails: tasks.owner_id refers to a deleted row of people';
        END IF;
    END; END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_keys_tasks_d4fe4c3c` AFTER INSERT ON `tasks` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406, 1442 BEGIN END;
    IF (NEW.`id` <= @reprieve_top_a4ab504f OR NOT (@reprieve_looked_a4ab504f <=> @@timestamp)) AND NOT (@reprieve_writing <=> 1) AND @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN BEGIN
        DECLARE reprieve_found int;
        IF NOT (@reprieve_looked_a4ab504f <=> @@timestamp) THEN
            SELECT greatest(coalesce((SELECT max(`id`) FROM `reprieve_unlinks_tasks`), 0), coalesce((SELECT max(`task_id`) FROM `reprieve_trash_notes`), 0), 0), nullif(@@timestamp, floor(@@timestamp)) INTO @reprieve_top_a4ab504f, @reprieve_looked_a4ab504f;
        END IF;
        IF NEW.`id` <= @reprieve_top_a4ab504f THEN
            SELECT ((EXISTS (SELECT 1 FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`id` = NEW.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_move` IS NULL))) INTO reprieve_found;
            IF reprieve_found THEN
                DELETE FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`id` = NEW.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_move` IS NULL;
            END IF;
            SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_notes` WHERE ((`reprieve_trash_notes`.`task_id` = NEW.`id`)) AND `reprieve_trash_notes`.`reprieve_pin_4` IS NULL))) INTO reprieve_found;
            IF reprieve_found THEN
                UPDATE `reprieve_trash_notes` SET reprieve_pin_4 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_notes`.`task_id` = NEW.`id`)) AND `reprieve_trash_notes`.`reprieve_pin_4` IS NULL;
            END IF;
        END IF;
    END; END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_guard_tasks_82476e4d` AFTER UPDATE ON `tasks` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406 BEGIN END;
    IF NOT (@reprieve_writing <=> 1) AND ((((NOT (NEW.`owner_id` <=> OLD.`owner_id`))))) THEN
        IF NOT (@reprieve_writing <=> 1) AND EXISTS (SELECT 1 FROM `people` p WHERE p.`id` = NEW.`owner_id` AND p.`deleted_at` IS NOT NULL LOCK IN SHARE MODE) THEN BEGIN
            DECLARE reprieve_deleted, reprieve_known int;
            DECLARE reprieve_mark datetime(6);
            IF @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN
                SELECT (SELECT coalesce(p.`deleted_at`, p.`deleted_at`) FROM `people` p WHERE p.`id` = NEW.`owner_id` LIMIT 1 LOCK IN SHARE MODE) INTO reprieve_mark;
                IF reprieve_mark IS NOT NULL THEN
                    SELECT (SELECT coalesce(p.`deleted_at`, p.`deleted_at`) FROM `people` p WHERE p.`id` = NEW.`owner_id` LIMIT 1) <=> reprieve_mark, EXISTS (SELECT 1 FROM `reprieve_deletions` d WHERE d.stamp = reprieve_mark AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')) INTO reprieve_known, reprieve_deleted;
                    IF NOT reprieve_known THEN
                        SELECT count(*) INTO reprieve_deleted FROM `reprieve_deletions` WHERE stamp = reprieve_mark AND state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing') LOCK IN SHARE MODE;
                    END IF;
                END IF;
            END IF;
            IF reprieve_deleted THEN
                SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 1452, MESSAGE_TEXT = 'A foreign key constraint fails: tasks.owner_id refers to a deleted row of people';
            END IF;
        END; END IF;
    END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_keys_tasks_a7efc445` AFTER UPDATE ON `tasks` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406, 1442 BEGIN END;
    IF ((NOT (NEW.`id` <=> OLD.`id`))) AND NOT (@reprieve_writing <=> 1) THEN BEGIN
        DECLARE reprieve_found int;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`id` = NEW.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_move` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            DELETE FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`id` = NEW.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_move` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_notes` WHERE ((`reprieve_trash_notes`.`task_id` = NEW.`id`)) AND `reprieve_trash_notes`.`reprieve_pin_4` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_notes` SET reprieve_pin_4 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_notes`.`task_id` = NEW.`id`)) AND `reprieve_trash_notes`.`reprieve_pin_4` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_unlinks_tasks` WHERE ((`reprieve_unlinks_tasks`.`id` = OLD.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_move` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_unlinks_tasks` SET `id` = NEW.`id` WHERE ((`reprieve_unlinks_tasks`.`id` = OLD.`id`)) AND `reprieve_unlinks_tasks`.`reprieve_move` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_notes` WHERE ((`reprieve_trash_notes`.`task_id` = OLD.`id`)) AND `reprieve_trash_notes`.`reprieve_pin_4` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_notes` SET `task_id` = NEW.`id` WHERE ((`reprieve_trash_notes`.`task_id` = OLD.`id`)) AND `reprieve_trash_notes`.`reprieve_pin_4` IS NULL;
        END IF;
    END; END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
DROP TABLE IF EXISTS `teams`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `teams` (
  `id` int(11) NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `name` (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `teams` WRITE;
/*!40000 ALTER TABLE `teams` DISABLE KEYS */;
INSERT INTO `teams` VALUES
(2,'営業');
/*!40000 ALTER TABLE `teams` ENABLE KEYS */;
UNLOCK TABLES;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_keys_teams_bbd8120b` AFTER INSERT ON `teams` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406, 1442 BEGIN END;
    IF (NEW.`id` <= @reprieve_top_a6b29dd4 OR NOT (@reprieve_looked_a6b29dd4 <=> @@timestamp)) AND NOT (@reprieve_writing <=> 1) AND @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN BEGIN
        DECLARE reprieve_found int;
        IF NOT (@reprieve_looked_a6b29dd4 <=> @@timestamp) THEN
            SELECT greatest(coalesce((SELECT max(`team_id`) FROM `reprieve_trash_people`), 0), coalesce((SELECT max(`team_id`) FROM `reprieve_trash_tasks`), 0), 0), nullif(@@timestamp, floor(@@timestamp)) INTO @reprieve_top_a6b29dd4, @reprieve_looked_a6b29dd4;
        END IF;
        IF NEW.`id` <= @reprieve_top_a6b29dd4 THEN
            SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_people` WHERE ((`reprieve_trash_people`.`team_id` = NEW.`id`)) AND `reprieve_trash_people`.`reprieve_pin_1` IS NULL))) INTO reprieve_found;
            IF reprieve_found THEN
                UPDATE `reprieve_trash_people` SET reprieve_pin_1 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_people`.`team_id` = NEW.`id`)) AND `reprieve_trash_people`.`reprieve_pin_1` IS NULL;
            END IF;
            SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_tasks` WHERE ((`reprieve_trash_tasks`.`team_id` = NEW.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_2` IS NULL))) INTO reprieve_found;
            IF reprieve_found THEN
                UPDATE `reprieve_trash_tasks` SET reprieve_pin_2 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_tasks`.`team_id` = NEW.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_2` IS NULL;
            END IF;
        END IF;
    END; END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_keys_teams_6440f236` AFTER UPDATE ON `teams` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406, 1442 BEGIN END;
    IF ((NOT (NEW.`id` <=> OLD.`id`))) AND NOT (@reprieve_writing <=> 1) THEN BEGIN
        DECLARE reprieve_found int;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_people` WHERE ((`reprieve_trash_people`.`team_id` = NEW.`id`)) AND `reprieve_trash_people`.`reprieve_pin_1` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_people` SET reprieve_pin_1 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_people`.`team_id` = NEW.`id`)) AND `reprieve_trash_people`.`reprieve_pin_1` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_tasks` WHERE ((`reprieve_trash_tasks`.`team_id` = NEW.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_2` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_tasks` SET reprieve_pin_2 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_tasks`.`team_id` = NEW.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_2` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_people` WHERE ((`reprieve_trash_people`.`team_id` = OLD.`id`)) AND `reprieve_trash_people`.`reprieve_pin_1` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_people` SET `team_id` = NEW.`id` WHERE ((`reprieve_trash_people`.`team_id` = OLD.`id`)) AND `reprieve_trash_people`.`reprieve_pin_1` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_tasks` WHERE ((`reprieve_trash_tasks`.`team_id` = OLD.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_2` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_tasks` SET `team_id` = NEW.`id` WHERE ((`reprieve_trash_tasks`.`team_id` = OLD.`id`)) AND `reprieve_trash_tasks`.`reprieve_pin_2` IS NULL;
        END IF;
    END; END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;

/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;

