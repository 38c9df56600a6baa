--
-- The triggers in sql/common/0-tables.sql convert these rows.
--

UPDATE druid.job SET phase = phase;
ALTER TABLE druid.job DROP old_open;

INSERT INTO druid.stream SELECT * FROM druid.old_stream;
ALTER EXTENSION pg_druid DROP TABLE druid.old_stream;
DROP TABLE druid.old_stream;
