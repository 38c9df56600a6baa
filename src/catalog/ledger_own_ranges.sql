-- The ranges in which version $2 of contract $1 has rows. A bucket that overlaps
-- one loaded by a later version, up to $3, counts only before the time $4.
SELECT lower(r) AS since, upper(r) AS until
FROM unnest((
    SELECT range_agg(
        tstzrange(since, until) * CASE
            WHEN tstzrange(since, until) && (
                SELECT range_agg(tstzrange(since, until))
                FROM druid.bucket
                WHERE contract = $1 AND version > $2 AND version <= $3
                    AND loaded_at IS NOT NULL
            )
            THEN tstzrange(NULL, $4)
            ELSE '(,)'
        END
    )
    FROM druid.bucket
    WHERE contract = $1 AND version = $2 AND druid_rows > 0 AND state <> 'expired'
)) r
