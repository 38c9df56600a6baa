-- Stores the state of the stream with id $1. If its generation is no longer $22,
-- it is due at once and not at $21.
UPDATE druid.supervisor
SET state = $2, seen_generation = $3, suspended_by = $4, needs_offsets = $5,
    posted_after = $6, read_until = $7, acted_at = $8, stopped_at = $9,
    edited_at = $10, offsets_read_at = $11, offsets = $12, discovered = $13,
    lag = nullif($14, -1), lag_ms = nullif($15, -1),
    attempts = $16, failed = $17, sqlstate = $18, error = $19, hint = $20,
    run_at = CASE generation WHEN $22 THEN $21 ELSE '-infinity' END
WHERE id = $1
