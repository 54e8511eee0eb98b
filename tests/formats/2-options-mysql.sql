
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
DROP TABLE IF EXISTS `entries`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `entries` (
  `id` int(11) NOT NULL,
  `invoice_id` int(11) NOT NULL,
  `state` enum('open','paid') DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `invoice_id` (`invoice_id`),
  CONSTRAINT `entries_ibfk_1` FOREIGN KEY (`invoice_id`) REFERENCES `invoices` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `entries` WRITE;
/*!40000 ALTER TABLE `entries` DISABLE KEYS */;
INSERT INTO `entries` VALUES
(3,3,'paid');
/*!40000 ALTER TABLE `entries` ENABLE KEYS */;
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
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_guard_entries_a6623905` AFTER INSERT ON `entries` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406 BEGIN END;
    IF NOT (@reprieve_writing <=> 1) AND EXISTS (SELECT 1 FROM `invoices` p WHERE p.`id` = NEW.`invoice_id` AND p.`deleted_at` IS NOT NULL LOCK IN SHARE MODE) THEN BEGIN
        DECLARE reprieve_deleted, reprieve_known int;
        DECLARE reprieve_mark datetime(6);
        IF @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN
            SELECT (SELECT coalesce(p.`deleted_at`, p.`deleted_at`) FROM `invoices` p WHERE p.`id` = NEW.`invoice_id` LIMIT 1 LOCK IN SHARE MODE) INTO reprieve_mark;
            IF reprieve_mark IS NOT NULL THEN
                SELECT (SELECT coalesce(p.`deleted_at`, p.`deleted_at`) FROM `invoices` p WHERE p.`id` = NEW.`invoice_id` LIMIT 1) <=> reprieve_mark, EXISTS (SELECT 1 FROM `reprieve_deletions` d WHERE d.stamp = reprieve_mark AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')) INTO reprieve_known, reprieve_deleted;
                IF NOT reprieve_known THEN
                    SELECT count(*) INTO reprieve_deleted FROM `reprieve_deletions` WHERE stamp = reprieve_mark AND state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing') LOCK IN SHARE MODE;
                END IF;
            END IF;
        END IF;
        IF reprieve_deleted THEN
            SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 1452, MESSAGE_TEXT = 'A foreign key constraint fails: entries.invoice_id refers to a deleted row of invoices';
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
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_guard_entries_277eb105` AFTER UPDATE ON `entries` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406 BEGIN END;
    IF NOT (@reprieve_writing <=> 1) AND ((((NOT (NEW.`invoice_id` <=> OLD.`invoice_id`))))) THEN
        IF NOT (@reprieve_writing <=> 1) AND EXISTS (SELECT 1 FROM `invoices` p WHERE p.`id` = NEW.`invoice_id` AND p.`deleted_at` IS NOT NULL LOCK IN SHARE MODE) THEN BEGIN
            DECLARE reprieve_deleted, reprieve_known int;
            DECLARE reprieve_mark datetime(6);
            IF @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN
                SELECT (SELECT coalesce(p.`deleted_at`, p.`deleted_at`) FROM `invoices` p WHERE p.`id` = NEW.`invoice_id` LIMIT 1 LOCK IN SHARE MODE) INTO reprieve_mark;
                IF reprieve_mark IS NOT NULL THEN
                    SELECT (SELECT coalesce(p.`deleted_at`, p.`deleted_at`) FROM `invoices` p WHERE p.`id` = NEW.`invoice_id` LIMIT 1) <=> reprieve_mark, EXISTS (SELECT 1 FROM `reprieve_deletions` d WHERE d.stamp = reprieve_mark AND d.state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing')) INTO reprieve_known, reprieve_deleted;
                    IF NOT reprieve_known THEN
                        SELECT count(*) INTO reprieve_deleted FROM `reprieve_deletions` WHERE stamp = reprieve_mark AND state IN ('restorable', 'purging', 'deleting', 'restoring', 'erasing') LOCK IN SHARE MODE;
                    END IF;
                END IF;
            END IF;
            IF reprieve_deleted THEN
                SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 1452, MESSAGE_TEXT = 'A foreign key constraint fails: entries.invoice_id refers to a deleted row of invoices';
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
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_catch_entries_da29ff6c` BEFORE DELETE ON `entries` FOR EACH ROW reprieve_row: BEGIN
    IF @reprieve_under_way_46af37ec <=> @@timestamp THEN reprieve_leaf: BEGIN
        IF NOT (true AND @reprieve_parents_46af37ec <=> concat('', coalesce(hex(OLD.`invoice_id`), '-'), ' ')) THEN
            SELECT IF(((EXISTS (SELECT 1 FROM `invoices` p WHERE p.`id` = OLD.`invoice_id`)) OR (NOT (OLD.`invoice_id` IS NOT NULL))), concat('', coalesce(hex(OLD.`invoice_id`), '-'), ' '), NULL) INTO @reprieve_parents_46af37ec;
            IF @reprieve_parents_46af37ec IS NULL THEN
                LEAVE reprieve_leaf;
            END IF;
        END IF;
        INSERT IGNORE INTO `reprieve_trash_entries` (`id`, `invoice_id`, `state`, `reprieve_stamp`, `reprieve_move`) VALUES (OLD.`id`, OLD.`invoice_id`, OLD.`state`, @reprieve_stamp_46af37ec, @reprieve_stamp_46af37ec);
        UPDATE `reprieve_deletions` SET `roots` = roots + 1, `counts` = JSON_SET(counts, '$."entries"', CAST(coalesce(JSON_EXTRACT(counts, '$."entries"'), 0) AS SIGNED) + 1) WHERE id = @reprieve_entry_46af37ec;
        LEAVE reprieve_row;
    END; END IF;
    IF NOT (@reprieve_writing <=> 1) THEN /* 2925a7b5 */ BEGIN
        DECLARE reprieve_now, reprieve_pinned datetime(6);
        DECLARE reprieve_found, reprieve_next, reprieve_busy, reprieve_cut, reprieve_done_0 bigint;
        DECLARE reprieve_live_0 bigint DEFAULT 0;
        IF NOT (@reprieve_checked_46af37ec <=> @@timestamp) THEN
            SELECT nullif(NOT ((SELECT sum(crc32(concat_ws(' ', column_name, column_type, collation_name))) FROM information_schema.columns
                WHERE table_schema = DATABASE() AND table_name = 'entries' AND column_name <> 'reprieve_live') <=> 4883788716 AND (SELECT coalesce(sum(crc32(concat_ws(' ', table_name, constraint_name, delete_rule))), 0)
                FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()
                AND unique_constraint_schema = DATABASE() AND referenced_table_name IN ('entries')) = 0), 0) INTO @reprieve_outdated_46af37ec;
            IF @reprieve_outdated_46af37ec THEN
                SELECT concat('[', group_concat(name), ']'), concat('[', group_concat(IF(rounds, name, NULL)), ']')
                INTO @reprieve_retyped_46af37ec, @reprieve_rounded_46af37ec FROM (
                    SELECT JSON_QUOTE(concat('entries.', column_name)) AS name, data_type REGEXP 'time|decimal|float|double' AS rounds
                    FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'entries'
                        AND column_name IN ('id', 'invoice_id', 'state')
                        AND crc32(concat_ws(' ', column_name, column_type, collation_name)) NOT IN (3536012169, 723464983, 624311564)
                ) c;
            END IF;
            IF NOT (@reprieve_started_46af37ec <=> @@timestamp) THEN
                SET @reprieve_root_46af37ec = 'entries', reprieve_now = UTC_TIMESTAMP(6) - INTERVAL 1 MICROSECOND;
                REPEAT BEGIN
                    DECLARE CONTINUE HANDLER FOR 1062 SET reprieve_found = 1;
                    SET reprieve_now = reprieve_now + INTERVAL 1 MICROSECOND, reprieve_found = 0;
                    INSERT INTO `reprieve_deletions` (`stamp`, `root_table`, `roots`, `cascaded`, `reason`, `deleted_by`, `state`, `counts`, `unlinked`, `origin`) VALUES (reprieve_now, @reprieve_root_46af37ec, 0, 0, 'caught: raw DELETE', left(USER(), 255), 'restorable', '{}', '{}', 'caught');
                END; UNTIL reprieve_found = 0 END REPEAT;
                SET @reprieve_started_46af37ec = @@timestamp, @reprieve_stamp_46af37ec = reprieve_now,
                    @reprieve_entry_46af37ec = LAST_INSERT_ID();
            END IF;
            SET @reprieve_checked_46af37ec = @@timestamp;
        END IF;
        SELECT @reprieve_stamp_46af37ec, count(*) INTO reprieve_now, reprieve_found FROM `reprieve_deletions` WHERE id = @reprieve_entry_46af37ec;
        IF reprieve_found = 0 THEN
            INSERT INTO `reprieve_deletions` (`stamp`, `root_table`, `roots`, `cascaded`, `reason`, `deleted_by`, `state`, `counts`, `unlinked`, `origin`) VALUES (reprieve_now, @reprieve_root_46af37ec, 0, 0, 'caught: raw DELETE', left(USER(), 255), 'restorable', '{}', '{}', 'caught');
            SET @reprieve_entry_46af37ec = LAST_INSERT_ID();
        END IF;
        BEGIN
            DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN END;
            DECLARE CONTINUE HANDLER FOR 1264, 1265, 1292, 1366, 1406 SET reprieve_cut = 1;
            IF @reprieve_outdated_46af37ec THEN
                SET @@sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
            END IF;
            BEGIN
                DECLARE EXIT HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN
                    INSERT IGNORE INTO `reprieve_trash_entries` (`reprieve_stamp`, `reprieve_move`) VALUES (reprieve_now, reprieve_now);
                    UPDATE IGNORE `reprieve_trash_entries` SET `id` = OLD.`id` WHERE reprieve_id = LAST_INSERT_ID();
                    UPDATE IGNORE `reprieve_trash_entries` SET `invoice_id` = OLD.`invoice_id` WHERE reprieve_id = LAST_INSERT_ID();
                    UPDATE IGNORE `reprieve_trash_entries` SET `state` = OLD.`state` WHERE reprieve_id = LAST_INSERT_ID();
                    UPDATE IGNORE `reprieve_trash_entries` SET `reprieve_stamp` = reprieve_now WHERE reprieve_id = LAST_INSERT_ID();
                    UPDATE IGNORE `reprieve_trash_entries` SET `reprieve_move` = reprieve_now WHERE reprieve_id = LAST_INSERT_ID();
                END;
                INSERT IGNORE INTO `reprieve_trash_entries` (`id`, `invoice_id`, `state`, `reprieve_stamp`, `reprieve_move`) VALUES (OLD.`id`, OLD.`invoice_id`, OLD.`state`, reprieve_now, reprieve_now);
            END;
            SET reprieve_done_0 = LAST_INSERT_ID();
            SET reprieve_live_0 = reprieve_live_0 + 1;
            BEGIN
                DECLARE EXIT HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN
                END;
                SELECT ((EXISTS (SELECT 1 FROM `invoices` p WHERE p.`id` = OLD.`invoice_id`)) OR (NOT (OLD.`invoice_id` IS NOT NULL))) INTO reprieve_found;
                IF NOT reprieve_found THEN
                    BEGIN
                        DECLARE EXIT HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN
                        END;
                        SELECT CASE WHEN o.reprieve_pin_1 IS NULL THEN CASE WHEN (o.`invoice_id` IS NOT NULL AND (SELECT max(p.reprieve_move) FROM `reprieve_trash_invoices` p WHERE p.`id` = o.`invoice_id`) = reprieve_now) THEN reprieve_now WHEN (o.`invoice_id` IS NOT NULL AND ((((SELECT 1 FROM `invoices` p WHERE p.`id` = o.`invoice_id` LIMIT 1) IS NOT NULL)) OR (((SELECT 1 FROM `invoices` p WHERE p.`id` = o.`invoice_id` LIMIT 1 LOCK IN SHARE MODE) IS NOT NULL))) = 0) THEN coalesce((SELECT max(p.reprieve_move) FROM `reprieve_trash_invoices` p WHERE p.`id` = o.`invoice_id`), '1970-01-01 00:00:01.000002') END END INTO reprieve_pinned FROM `reprieve_trash_entries` o WHERE o.reprieve_id = reprieve_done_0;
                        IF reprieve_pinned IS NOT NULL THEN
                            UPDATE `reprieve_trash_entries` o SET reprieve_pin_1 = reprieve_pinned WHERE o.reprieve_id = reprieve_done_0;
                        END IF;
                    END;
                END IF;
            END;
            IF 1 = 1 AND @reprieve_root_46af37ec = CAST('entries' AS BINARY) THEN
                BEGIN
                    DECLARE EXIT HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN
                        UPDATE `reprieve_deletions` SET `roots` = roots + 1, `counts` = JSON_SET(counts, '$."entries"', CAST(coalesce(JSON_EXTRACT(counts, '$."entries"'), 0) AS SIGNED) + reprieve_live_0) WHERE id = @reprieve_entry_46af37ec;
                    END;
                    UPDATE `reprieve_deletions` SET `root_key` = CASE WHEN roots + 1 = 1 THEN CAST(OLD.`id` AS CHAR CHARACTER SET utf8mb4) END, `roots` = roots + 1, `counts` = JSON_SET(counts, '$."entries"', CAST(coalesce(JSON_EXTRACT(counts, '$."entries"'), 0) AS SIGNED) + reprieve_live_0) WHERE id = @reprieve_entry_46af37ec;
                END;
            ELSEIF reprieve_live_0 > 0 THEN
                UPDATE `reprieve_deletions` SET `counts` = JSON_SET(counts, '$."entries"', CAST(coalesce(JSON_EXTRACT(counts, '$."entries"'), 0) AS SIGNED) + reprieve_live_0) WHERE id = @reprieve_entry_46af37ec;
            END IF;
            IF @reprieve_outdated_46af37ec THEN
                UPDATE `reprieve_deletions` SET `outdated` = 1 WHERE id = @reprieve_entry_46af37ec;
                IF reprieve_live_0 > 0 AND IF(reprieve_cut, @reprieve_retyped_46af37ec, @reprieve_rounded_46af37ec) IS NOT NULL THEN
                    UPDATE `reprieve_deletions` SET `outdated` = 1, `lacks` = IF(JSON_CONTAINS(lacks, IF(reprieve_cut, @reprieve_retyped_46af37ec, @reprieve_rounded_46af37ec)), lacks, JSON_MERGE_PRESERVE(coalesce(lacks, '[]'), IF(reprieve_cut, @reprieve_retyped_46af37ec, @reprieve_rounded_46af37ec))) WHERE id = @reprieve_entry_46af37ec;
                END IF;
            ELSEIF @reprieve_root_46af37ec = CAST('entries' AS BINARY) THEN
                SELECT IF(roots > 1 AND ((EXISTS (SELECT 1 FROM `invoices` p WHERE p.`id` = OLD.`invoice_id`)) OR (NOT (OLD.`invoice_id` IS NOT NULL))), nullif(@@timestamp, floor(@@timestamp)), NULL), NULL INTO @reprieve_under_way_46af37ec, @reprieve_parents_46af37ec
                FROM `reprieve_deletions` WHERE id = @reprieve_entry_46af37ec;
            END IF;
        END;
    END; END IF;
END 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
DROP TABLE IF EXISTS `invoices`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `invoices` (
  `id` int(11) NOT NULL,
  `tenant` varchar(9) DEFAULT NULL,
  `code` varchar(9) DEFAULT NULL,
  `deleted_at` datetime(6) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `code` (`code`),
  KEY `reprieve_stamps_invoices_b6ed8739` (`deleted_at`,`id`,`code`(1)),
  KEY `reprieve_live_invoices_79b4dee3` (`deleted_at`,`tenant`,`code`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `invoices` WRITE;
/*!40000 ALTER TABLE `invoices` DISABLE KEYS */;
INSERT INTO `invoices` VALUES
(3,'globex','C',NULL);
/*!40000 ALTER TABLE `invoices` ENABLE KEYS */;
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
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_keys_invoices_24e2c78f` AFTER INSERT ON `invoices` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406, 1442 BEGIN END;
    IF (NEW.`id` <= @reprieve_top_3bf2c98b OR NOT (@reprieve_looked_3bf2c98b <=> @@timestamp)) AND NOT (@reprieve_writing <=> 1) AND @reprieve_loading IS NULL AND (@@foreign_key_checks OR @@unique_checks) THEN BEGIN
        DECLARE reprieve_found int;
        IF NOT (@reprieve_looked_3bf2c98b <=> @@timestamp) THEN
            SELECT greatest(coalesce((SELECT max(`invoice_id`) FROM `reprieve_trash_entries`), 0), 0), nullif(@@timestamp, floor(@@timestamp)) INTO @reprieve_top_3bf2c98b, @reprieve_looked_3bf2c98b;
        END IF;
        IF NEW.`id` <= @reprieve_top_3bf2c98b THEN
            SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_entries` WHERE ((`reprieve_trash_entries`.`invoice_id` = NEW.`id`)) AND `reprieve_trash_entries`.`reprieve_pin_1` IS NULL))) INTO reprieve_found;
            IF reprieve_found THEN
                UPDATE `reprieve_trash_entries` SET reprieve_pin_1 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_entries`.`invoice_id` = NEW.`id`)) AND `reprieve_trash_entries`.`reprieve_pin_1` IS NULL;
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
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_keys_invoices_81ac211e` AFTER UPDATE ON `invoices` FOR EACH ROW BEGIN
    DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079, 1264, 1265, 1292, 1366, 1406, 1442 BEGIN END;
    IF ((NOT (NEW.`id` <=> OLD.`id`))) AND NOT (@reprieve_writing <=> 1) THEN BEGIN
        DECLARE reprieve_found int;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_entries` WHERE ((`reprieve_trash_entries`.`invoice_id` = NEW.`id`)) AND `reprieve_trash_entries`.`reprieve_pin_1` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_entries` SET reprieve_pin_1 = '1970-01-01 00:00:01.000003' WHERE ((`reprieve_trash_entries`.`invoice_id` = NEW.`id`)) AND `reprieve_trash_entries`.`reprieve_pin_1` IS NULL;
        END IF;
        SELECT ((EXISTS (SELECT 1 FROM `reprieve_trash_entries` WHERE ((`reprieve_trash_entries`.`invoice_id` = OLD.`id`)) AND `reprieve_trash_entries`.`reprieve_pin_1` IS NULL))) INTO reprieve_found;
        IF reprieve_found THEN
            UPDATE `reprieve_trash_entries` SET `invoice_id` = NEW.`id` WHERE ((`reprieve_trash_entries`.`invoice_id` = OLD.`id`)) AND `reprieve_trash_entries`.`reprieve_pin_1` IS NULL;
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
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER `reprieve_catch_invoices_0a31ead0` BEFORE DELETE ON `invoices` FOR EACH ROW reprieve_row: BEGIN
    IF NOT (@reprieve_writing <=> 1) THEN /* 2925a7b5 */ BEGIN
        DECLARE reprieve_now, reprieve_pinned datetime(6);
        DECLARE reprieve_found, reprieve_next, reprieve_busy, reprieve_cut, reprieve_done_0, reprieve_done_1 bigint;
        DECLARE reprieve_live_0, reprieve_live_1 bigint DEFAULT 0;
        IF NOT (@reprieve_checked_8338e2b6 <=> @@timestamp) THEN
            SELECT nullif(NOT ((SELECT sum(crc32(concat_ws(' ', column_name, column_type, collation_name))) FROM information_schema.columns
                WHERE table_schema = DATABASE() AND table_name = 'invoices' AND column_name <> 'reprieve_live') <=> 12284809023 AND (SELECT sum(crc32(concat_ws(' ', column_name, column_type, collation_name))) FROM information_schema.columns
                WHERE table_schema = DATABASE() AND table_name = 'entries' AND column_name <> 'reprieve_live') <=> 4883788716 AND (SELECT coalesce(sum(crc32(concat_ws(' ', table_name, constraint_name, delete_rule))), 0)
                FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()
                AND unique_constraint_schema = DATABASE() AND referenced_table_name IN ('invoices', 'entries')) = 1974221334), 0) INTO @reprieve_outdated_7a482378;
            IF @reprieve_outdated_7a482378 THEN
                SELECT CASE WHEN (
                    SELECT count(*) FROM information_schema.key_column_usage
                    WHERE table_schema = DATABASE() AND table_name = 'entries'
                        AND (column_name, referenced_column_name) IN (('invoice_id', 'id')) AND constraint_name IN (
                            SELECT constraint_name FROM information_schema.referential_constraints
                            WHERE constraint_schema = DATABASE() AND table_name = 'entries' AND delete_rule = 'CASCADE'
                        )
                        AND (referenced_table_name = 'invoices' OR NOT EXISTS (
                            SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'invoices'
                        ))
                ) >= 1 THEN 'same' WHEN EXISTS (
                    SELECT 1 FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()
                        AND referenced_table_name = 'invoices' AND delete_rule = 'CASCADE' AND table_name NOT IN ('')
                ) THEN 'renamed' ELSE 'dropped' END INTO @reprieve_link_1;
                SELECT concat('[', group_concat(name), ']'), concat('[', group_concat(IF(rounds, name, NULL)), ']')
                INTO @reprieve_retyped_8338e2b6, @reprieve_rounded_8338e2b6 FROM (
                    SELECT JSON_QUOTE(concat('invoices.', column_name)) AS name, data_type REGEXP 'time|decimal|float|double' AS rounds
                    FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'invoices'
                        AND column_name IN ('id', 'tenant', 'code', 'deleted_at')
                        AND crc32(concat_ws(' ', column_name, column_type, collation_name)) NOT IN (3536012169, 2298416237, 3292484015, 3157896602)
                ) c;
                SELECT concat('[', group_concat(name), ']'), concat('[', group_concat(IF(rounds, name, NULL)), ']')
                INTO @reprieve_retyped_46af37ec, @reprieve_rounded_46af37ec FROM (
                    SELECT JSON_QUOTE(concat('entries.', column_name)) AS name, data_type REGEXP 'time|decimal|float|double' AS rounds
                    FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'entries'
                        AND column_name IN ('id', 'invoice_id', 'state')
                        AND crc32(concat_ws(' ', column_name, column_type, collation_name)) NOT IN (3536012169, 723464983, 624311564)
                ) c;
            END IF;
            IF NOT (@reprieve_started_46af37ec <=> @@timestamp) THEN
                SET @reprieve_root_46af37ec = 'invoices', reprieve_now = UTC_TIMESTAMP(6) - INTERVAL 1 MICROSECOND;
                REPEAT BEGIN
                    DECLARE CONTINUE HANDLER FOR 1062 SET reprieve_found = 1;
                    SET reprieve_now = reprieve_now + INTERVAL 1 MICROSECOND, reprieve_found = 0;
                    INSERT INTO `reprieve_deletions` (`stamp`, `root_table`, `roots`, `cascaded`, `reason`, `deleted_by`, `state`, `counts`, `unlinked`, `origin`) VALUES (reprieve_now, @reprieve_root_46af37ec, 0, 0, 'caught: raw DELETE', left(USER(), 255), 'restorable', '{}', '{}', 'caught');
                END; UNTIL reprieve_found = 0 END REPEAT;
                SET @reprieve_started_46af37ec = @@timestamp, @reprieve_stamp_46af37ec = reprieve_now,
                    @reprieve_entry_46af37ec = LAST_INSERT_ID();
            END IF;
            SET @reprieve_checked_8338e2b6 = @@timestamp;
        END IF;
        SELECT @reprieve_stamp_46af37ec, count(*) INTO reprieve_now, reprieve_found FROM `reprieve_deletions` WHERE id = @reprieve_entry_46af37ec;
        IF reprieve_found = 0 THEN
            INSERT INTO `reprieve_deletions` (`stamp`, `root_table`, `roots`, `cascaded`, `reason`, `deleted_by`, `state`, `counts`, `unlinked`, `origin`) VALUES (reprieve_now, @reprieve_root_46af37ec, 0, 0, 'caught: raw DELETE', left(USER(), 255), 'restorable', '{}', '{}', 'caught');
            SET @reprieve_entry_46af37ec = LAST_INSERT_ID();
        END IF;
        BEGIN
            DECLARE CONTINUE HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN END;
            DECLARE CONTINUE HANDLER FOR 1264, 1265, 1292, 1366, 1406 SET reprieve_cut = 1;
            IF @reprieve_outdated_7a482378 THEN
                SET @@sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
            END IF;
            BEGIN
                DECLARE EXIT HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN
                    INSERT IGNORE INTO `reprieve_trash_invoices` (`reprieve_stamp`, `deleted_at`, `reprieve_move`) VALUES (reprieve_now, reprieve_now, reprieve_now);
                    UPDATE IGNORE `reprieve_trash_invoices` SET `id` = OLD.`id` WHERE reprieve_id = LAST_INSERT_ID();
                    UPDATE IGNORE `reprieve_trash_invoices` SET `tenant` = OLD.`tenant` WHERE reprieve_id = LAST_INSERT_ID();
                    UPDATE IGNORE `reprieve_trash_invoices` SET `code` = OLD.`code` WHERE reprieve_id = LAST_INSERT_ID();
                    UPDATE IGNORE `reprieve_trash_invoices` SET `deleted_at` = coalesce(OLD.`deleted_at`, reprieve_now) WHERE reprieve_id = LAST_INSERT_ID();
                    UPDATE IGNORE `reprieve_trash_invoices` SET `reprieve_stamp` = coalesce(OLD.`deleted_at`, reprieve_now) WHERE reprieve_id = LAST_INSERT_ID();
                    UPDATE IGNORE `reprieve_trash_invoices` SET `reprieve_move` = reprieve_now WHERE reprieve_id = LAST_INSERT_ID();
                END;
                INSERT IGNORE INTO `reprieve_trash_invoices` (`id`, `tenant`, `code`, `deleted_at`, `reprieve_stamp`, `reprieve_move`) VALUES (OLD.`id`, OLD.`tenant`, OLD.`code`, coalesce(OLD.`deleted_at`, reprieve_now), coalesce(OLD.`deleted_at`, reprieve_now), reprieve_now);
            END;
            SET reprieve_done_0 = LAST_INSERT_ID();
            SELECT reprieve_live_0 + (o.reprieve_stamp = reprieve_now) INTO reprieve_live_0 FROM `reprieve_trash_invoices` o WHERE o.reprieve_id = reprieve_done_0;
            SELECT (SELECT 1 FROM `reprieve_trash_invoices` o STRAIGHT_JOIN `reprieve_trash_entries` t WHERE o.reprieve_id = reprieve_done_0 AND t.`invoice_id` = o.`id` AND (t.reprieve_pin_1 IS NULL OR t.reprieve_move = reprieve_now AND t.reprieve_pin_1 <> reprieve_now) LIMIT 1) INTO reprieve_found;
            IF reprieve_found THEN
                UPDATE `reprieve_trash_invoices` o STRAIGHT_JOIN `reprieve_trash_entries` t SET t.`reprieve_pin_1` = reprieve_now WHERE o.reprieve_id = reprieve_done_0 AND t.`invoice_id` = o.`id` AND (t.reprieve_pin_1 IS NULL OR t.reprieve_move = reprieve_now AND t.reprieve_pin_1 <> reprieve_now);
            END IF;
            IF @@foreign_key_checks AND (@reprieve_outdated_7a482378 IS NULL OR @reprieve_link_1 = 'same') THEN
                BEGIN
                    DECLARE EXIT HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN
                        BEGIN
                            DECLARE EXIT HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN
                                UPDATE `reprieve_deletions` SET `outdated` = 1, `lacks` = IF(JSON_CONTAINS(lacks, '["entries"]'), lacks, JSON_MERGE_PRESERVE(coalesce(lacks, '[]'), '["entries"]')) WHERE id = @reprieve_entry_46af37ec;
                            END;
                            INSERT IGNORE INTO `reprieve_trash_entries` (`id`, `invoice_id`, `state`, `reprieve_stamp`, `reprieve_move`, `reprieve_pin_1`) SELECT `id`, `invoice_id`, `state`, reprieve_now, reprieve_now, reprieve_now FROM `entries` t NATURAL LEFT JOIN (SELECT NULL AS `id`, NULL AS `invoice_id`, NULL AS `state` LIMIT 0) n WHERE t.`invoice_id` = (SELECT o.`id` FROM `reprieve_trash_invoices` o WHERE o.reprieve_id = reprieve_done_0) LOCK IN SHARE MODE;
                            SET reprieve_live_1 = reprieve_live_1 + ROW_COUNT();
                        END;
                    END;
                    INSERT IGNORE INTO `reprieve_trash_entries` (`id`, `invoice_id`, `state`, `reprieve_stamp`, `reprieve_move`, `reprieve_pin_1`) SELECT t.`id`, t.`invoice_id`, t.`state`, reprieve_now, reprieve_now, reprieve_now FROM `reprieve_trash_invoices` o STRAIGHT_JOIN `entries` t WHERE o.reprieve_id = reprieve_done_0 AND t.`invoice_id` = o.`id` LOCK IN SHARE MODE;
                    SET reprieve_live_1 = reprieve_live_1 + ROW_COUNT();
                END;
            END IF;
            IF @reprieve_outdated_7a482378 AND @reprieve_link_1 = 'renamed' THEN
                UPDATE `reprieve_deletions` SET `outdated` = 1, `lacks` = IF(JSON_CONTAINS(lacks, '["entries"]'), lacks, JSON_MERGE_PRESERVE(coalesce(lacks, '[]'), '["entries"]')) WHERE id = @reprieve_entry_46af37ec;
            END IF;
            BEGIN
                DECLARE EXIT HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN
                    SET reprieve_found = 1;
                END;
                SET reprieve_found = OLD.`deleted_at` IS NULL;
            END;
            IF reprieve_found AND @reprieve_root_46af37ec = CAST('invoices' AS BINARY) THEN
                BEGIN
                    DECLARE EXIT HANDLER FOR 1049, 1054, 1109, 1146, 1176, 1356, 1142, 1143, 1210, 1267, 1270, 1271, 1367, 1416, 4078, 4079 BEGIN
                        UPDATE `reprieve_deletions` SET `roots` = roots + 1, `counts` = JSON_SET(counts, '$."invoices"', CAST(coalesce(JSON_EXTRACT(counts, '$."invoices"'), 0) AS SIGNED) + reprieve_live_0) WHERE id = @reprieve_entry_46af37ec;
                    END;
                    UPDATE `reprieve_deletions` SET `root_key` = CASE WHEN roots + 1 = 1 THEN CAST(OLD.`id` AS CHAR CHARACTER SET utf8mb4) END, `label` = CASE WHEN roots + 1 = 1 THEN nullif(substr(trim(concat(coalesce(CAST(OLD.`code` AS CHAR CHARACTER SET utf8mb4), ''), ' ')), 1, 200), '') END, `scope` = CASE WHEN roots = 0 OR scope = CAST(substr(CAST(OLD.`tenant` AS CHAR CHARACTER SET utf8mb4), 1, 255) AS BINARY) THEN substr(CAST(OLD.`tenant` AS CHAR CHARACTER SET utf8mb4), 1, 255) END, `roots` = roots + 1, `counts` = JSON_SET(counts, '$."invoices"', CAST(coalesce(JSON_EXTRACT(counts, '$."invoices"'), 0) AS SIGNED) + reprieve_live_0) WHERE id = @reprieve_entry_46af37ec;
                END;
            ELSEIF reprieve_live_0 > 0 THEN
                UPDATE `reprieve_deletions` SET `counts` = JSON_SET(counts, '$."invoices"', CAST(coalesce(JSON_EXTRACT(counts, '$."invoices"'), 0) AS SIGNED) + reprieve_live_0) WHERE id = @reprieve_entry_46af37ec;
            END IF;
            IF reprieve_live_1 > 0 THEN
                UPDATE `reprieve_deletions` SET `counts` = JSON_SET(counts, '$."entries"', CAST(coalesce(JSON_EXTRACT(counts, '$."entries"'), 0) AS SIGNED) + reprieve_live_1) WHERE id = @reprieve_entry_46af37ec;
            END IF;
            IF @reprieve_outdated_7a482378 THEN
                UPDATE `reprieve_deletions` SET `outdated` = 1 WHERE id = @reprieve_entry_46af37ec;
                IF IF(reprieve_cut, @reprieve_retyped_8338e2b6, @reprieve_rounded_8338e2b6) IS NOT NULL THEN
                    UPDATE `reprieve_deletions` SET `outdated` = 1, `lacks` = IF(JSON_CONTAINS(lacks, IF(reprieve_cut, @reprieve_retyped_8338e2b6, @reprieve_rounded_8338e2b6)), lacks, JSON_MERGE_PRESERVE(coalesce(lacks, '[]'), IF(reprieve_cut, @reprieve_retyped_8338e2b6, @reprieve_rounded_8338e2b6))) WHERE id = @reprieve_entry_46af37ec;
                END IF;
                IF reprieve_live_1 > 0 AND IF(reprieve_cut, @reprieve_retyped_46af37ec, @reprieve_rounded_46af37ec) IS NOT NULL THEN
                    UPDATE `reprieve_deletions` SET `outdated` = 1, `lacks` = IF(JSON_CONTAINS(lacks, IF(reprieve_cut, @reprieve_retyped_46af37ec, @reprieve_rounded_46af37ec)), lacks, JSON_MERGE_PRESERVE(coalesce(lacks, '[]'), IF(reprieve_cut, @reprieve_retyped_46af37ec, @reprieve_rounded_46af37ec))) WHERE id = @reprieve_entry_46af37ec;
                END IF;
            END IF;
        END;
        IF reprieve_live_0 = 0 THEN
            DELETE FROM `reprieve_deletions` WHERE id = @reprieve_entry_46af37ec AND counts = '{}' AND outdated IS NULL;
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
(1,2,2,'{\"tables\":{\"entries\":{\"way\":\"move\",\"storage\":\"entries\",\"settings\":{},\"columns\":[\"id\",\"invoice_id\",\"state\"],\"retired\":[\"old\"]},\"invoices\":{\"way\":\"mark\",\"storage\":\"invoices\",\"settings\":{\"retention\":4730400000.0,\"label\":[\"code\"],\"scope\":\"tenant\",\"global_unique\":[[\"code\"]],\"live_indexes\":[[\"tenant\",\"code\"]]},\"columns\":[\"id\",\"tenant\",\"code\",\"deleted_at\"]}},\"numbered\":{\"1\":{\"child\":\"entries\",\"columns\":[\"invoice_id\"],\"parent\":\"invoices\",\"parent_columns\":[\"id\"],\"rule\":\"cascade\"}},\"last_number\":1,\"without_records\":[1],\"retention\":3153600000.0,\"catch_deletes\":true,\"all_tables\":true}',NULL);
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
/*!50003 CREATE*/ /*!50017 */ /*!50003 TRIGGER reprieve_choices_cb2cdff4 BEFORE DELETE ON `reprieve_catalog` FOR EACH ROW DO '<reprieve catalog>{"tables": {
"entries": {"way": "move", "storage": "entries", "settings": {}},
"invoices": {"way": "mark", "storage": "invoices", "settings": {"retention": 4730400000.0, "label": ["code"], "scope": "tenant", "global_unique": [["code"]], "live_indexes": [["tenant", "code"]]}}},
"numbered": {
"1": {"child": "entries", "columns": ["invoice_id"], "parent": "invoices", "parent_columns": ["id"], "rule": "cascade"}},
"last_number": 1,
"without_records": [1],
"retention": 3153600000.0,
"catch_deletes": true,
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
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_deletions` WRITE;
/*!40000 ALTER TABLE `reprieve_deletions` DISABLE KEYS */;
INSERT INTO `reprieve_deletions` VALUES
(1,'2027-01-02 02:03:57.460305','restorable','invoices',1,'1','A',NULL,NULL,NULL,'acme',0,'{\"invoices\": 1, \"entries\": 1}','{}',NULL,NULL,'call',NULL,NULL,NULL,NULL,NULL),
(3,'2027-01-02 02:03:57.470043','restorable','invoices',1,'2','B',NULL,'root@127.0.0.1','caught: raw DELETE','acme',0,'{\"invoices\": 1, \"entries\": 1}','{}',NULL,NULL,'caught',NULL,NULL,NULL,NULL,NULL);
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
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_holds` WRITE;
/*!40000 ALTER TABLE `reprieve_holds` DISABLE KEYS */;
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
DROP TABLE IF EXISTS `reprieve_trash_entries`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_trash_entries` (
  `id` int(11) DEFAULT NULL,
  `invoice_id` int(11) DEFAULT NULL,
  `state` enum('open','paid') CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `old` int(11) DEFAULT NULL,
  `reprieve_stamp` datetime(6) DEFAULT NULL,
  `reprieve_move` datetime(6) DEFAULT NULL,
  `reprieve_pin_1` datetime(6) DEFAULT NULL,
  `reprieve_id` bigint(20) NOT NULL AUTO_INCREMENT,
  PRIMARY KEY (`reprieve_id`),
  KEY `reprieve_trash_entries_ae2d73d3` (`reprieve_stamp`),
  KEY `reprieve_trash_entries_b5ea69bf` (`invoice_id`,`reprieve_pin_1`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_trash_entries` WRITE;
/*!40000 ALTER TABLE `reprieve_trash_entries` DISABLE KEYS */;
INSERT INTO `reprieve_trash_entries` VALUES
(1,1,'paid',5,'2027-01-02 02:03:57.460305','2027-01-02 02:03:57.460305','2027-01-02 02:03:57.470043',1),
(2,2,'open',6,'2027-01-02 02:03:57.470043','2027-01-02 02:03:57.470043','2027-01-02 02:03:57.470043',2);
/*!40000 ALTER TABLE `reprieve_trash_entries` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `reprieve_trash_invoices`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `reprieve_trash_invoices` (
  `id` int(11) DEFAULT NULL,
  `tenant` varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `code` varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `deleted_at` datetime(6) DEFAULT NULL,
  `reprieve_stamp` datetime(6) DEFAULT NULL,
  `reprieve_move` datetime(6) DEFAULT NULL,
  `reprieve_id` bigint(20) NOT NULL AUTO_INCREMENT,
  PRIMARY KEY (`reprieve_id`),
  KEY `reprieve_trash_invoices_663484f7` (`reprieve_stamp`),
  KEY `reprieve_trash_invoices_c1c8e1eb` (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `reprieve_trash_invoices` WRITE;
/*!40000 ALTER TABLE `reprieve_trash_invoices` DISABLE KEYS */;
INSERT INTO `reprieve_trash_invoices` VALUES
(1,'acme','A','2027-01-02 02:03:57.460305','2027-01-02 02:03:57.460305','2027-01-02 02:03:57.470043',1),
(2,'acme','B','2027-01-02 02:03:57.470043','2027-01-02 02:03:57.470043','2027-01-02 02:03:57.470043',2);
/*!40000 ALTER TABLE `reprieve_trash_invoices` ENABLE KEYS */;
UNLOCK TABLES;
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;

/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;

