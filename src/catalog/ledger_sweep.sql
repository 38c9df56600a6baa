-- Where a sweep ends that may take contract $1's version $2 from $3 towards $4, when
-- the share $5 of a pass is due, in millionths. It takes at least $6 rows, and starts no
-- bucket after $7 rows or the share $8, whichever is more. Null if nothing is due.
WITH bucket AS (
    SELECT since, until, source_rows + 1 AS rows,
        sum(source_rows + 1) OVER (ORDER BY since) AS in_pass,
        sum(source_rows + 1) FILTER (WHERE since >= $3) OVER (ORDER BY since) AS in_sweep,
        sum(source_rows + 1) OVER () AS total
    FROM druid.bucket
    WHERE contract = $1 AND version = $2 AND since < $4
)
SELECT CASE
    WHEN coalesce(bool_and(due), $5 >= 1e6 OR $6 > 0) THEN $4
    ELSE max(until) FILTER (WHERE due)
END AS until
FROM bucket,
    LATERAL (
        SELECT in_sweep - rows < $6
            OR in_pass <= total * $5 / 1e6 AND in_sweep - rows < greatest($7, total * $8 / 1e6)
    ) d (due)
WHERE since >= $3
