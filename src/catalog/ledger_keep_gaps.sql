-- If contract $1's last gap alert was dismissed, closes its gaps, and returns a row. A
-- kept bucket becomes history, and the table's rows in it are watched from now on.
WITH dismissal AS (
    SELECT FROM (
        SELECT dismissed FROM druid.alert
        WHERE contract = $1 AND kind = 'gap'
        ORDER BY id DESC LIMIT 1
    ) last
    WHERE dismissed
), kept AS (
    UPDATE druid.bucket
    SET gap = 'none', remains = NULL, history_hash = 0,
        history_until = CASE state WHEN 'kept' THEN until ELSE history_until END,
        history_rows = CASE state WHEN 'kept' THEN druid_rows ELSE history_rows END,
        exact = exact AND NOT (state = 'kept' AND coalesce(history_until < until, false))
    WHERE contract = $1 AND gap <> 'none' AND EXISTS (TABLE dismissal)
    RETURNING since, until
), logged AS (
    INSERT INTO druid.change_log (contract, since, until, writes)
    SELECT $1, since, until, 0 FROM kept
)
TABLE dismissal
