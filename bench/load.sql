-- The table that bench/load loads: nine tenths of its rows on one day, and the
-- rest spread over the ten days before.
SET client_min_messages = warning;
CREATE EXTENSION pg_druid;
CREATE ROLE druid_reader LOGIN PASSWORD 'bench';
CREATE SERVER druid FOREIGN DATA WRAPPER pg_druid OPTIONS (
  overlord :'overlord', broker :'broker', jdbc_url :'jdbc_url');
CREATE USER MAPPING FOR CURRENT_USER SERVER druid OPTIONS (
  jdbc_user 'druid_reader', jdbc_password 'bench');

CREATE TABLE events_web AS
SELECT timestamptz '2024-01-11Z'
         + (n::float8 / :rows - 0.1) * CASE WHEN n < :rows / 10 THEN 100 ELSE 1 END
         * interval '1 day' AS event_time,
       (ARRAY['US', 'DE', 'US', 'JP', 'BR'])[1 + n % 5] AS country,
       (ARRAY['phone', 'desktop', 'phone', 'tablet'])[1 + n % 4] AS device,
       (30 * (1 + n % 3))::int AS session_len,
       200 + n * 7919 % 50000 AS resp_bytes
FROM (SELECT generate_series(0, :rows::bigint - 1)) AS numbers (n);
CREATE INDEX ON events_web (event_time);
VACUUM ANALYZE events_web;

SELECT druid_pin('events_web', query_granularity => 'minute',
  metrics => '[{"type": "count", "name": "rows"},
               {"type": "longSum", "name": "bytes", "fieldName": "resp_bytes"}]');
