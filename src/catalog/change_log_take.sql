-- Gives all of contract $1's rows to job $2, and joins those that touch.
WITH gone AS (DELETE FROM druid.change_log WHERE contract = $1 RETURNING *)
INSERT INTO druid.change_log
SELECT $1, lower(r), upper(r), writes, $2
FROM (
    SELECT writes, unnest(range_agg(tstzrange(since, until))) AS r
    FROM gone
    GROUP BY writes
) merged
RETURNING 1
