-- Whatever a user can come across in psql says what it is for.
SELECT o.type, count(*) > 0 AS seen,
       string_agg(o.identity, ', ') FILTER (WHERE c.description IS NULL) AS undescribed
FROM pg_depend d
JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'pg_druid'
CROSS JOIN pg_identify_object(d.classid, d.objid, 0) o
LEFT JOIN pg_description c ON (c.classoid, c.objoid, c.objsubid) = (d.classid, d.objid, 0)
WHERE d.deptype = 'e' AND o.type NOT IN ('table', 'sequence', 'type')
GROUP BY 1 ORDER BY 1;

-- So does each setting, and none needs a restart.
SELECT druid.system_id() <> 0 AS loaded;
SELECT count(*) > 0 AS seen,
       string_agg(name, ', ') FILTER (WHERE short_desc !~ '^[A-Z].*\.$') AS undescribed,
       string_agg(name, ', ') FILTER (WHERE context = 'postmaster') AS needs_restart
FROM pg_settings WHERE name LIKE 'pg\_druid.%';
