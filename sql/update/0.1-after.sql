--
-- The triggers in sql/common/0-tables.sql convert these rows.
--

UPDATE druid.job SET phase = phase;
ALTER TABLE druid.job DROP old_open;

INSERT INTO druid.stream SELECT * FROM druid.old_stream;
ALTER EXTENSION pg_druid DROP TABLE druid.old_stream;
DROP TABLE druid.old_stream;

--
-- A function that has gained arguments keeps the privileges that a DBA gave it.
-- They must not count as the extension's own, or pg_dump would leave them out.
--

DO $$
DECLARE
    f record;
    item record;
BEGIN
    FOR f IN
        WITH member AS (
            SELECT p.tableoid, p.oid, p.proname, p.proacl FROM pg_proc p
            JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = (p.tableoid, p.oid, 'e')
            JOIN pg_extension e ON (e.tableoid, e.oid) = (d.refclassid, d.refobjid)
            WHERE e.extname = 'pg_druid')
        SELECT o.oid::regprocedure AS old, n.oid::regprocedure AS new, o.proacl, i.initprivs,
               o.proacl IS DISTINCT FROM (SELECT initprivs FROM pg_init_privs
                   WHERE (classoid, objoid) = (o.tableoid, o.oid)) AS changed
        FROM member o JOIN member n ON o.proname = n.proname || '_0_1'
        JOIN pg_init_privs i ON (i.classoid, i.objoid) = (n.tableoid, n.oid)
    LOOP
        IF f.changed THEN
            EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', f.new);
            FOR item IN SELECT * FROM aclexplode(f.proacl) LOOP
                EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s %s', f.new,
                    CASE item.grantee WHEN 0 THEN 'PUBLIC' ELSE item.grantee::regrole::text END,
                    CASE WHEN item.is_grantable THEN 'WITH GRANT OPTION' END);
            END LOOP;
            UPDATE pg_init_privs SET initprivs = f.initprivs
            WHERE (classoid, objoid) = ('pg_proc'::regclass, f.new);
        END IF;
        EXECUTE format('DROP FUNCTION %s', f.old);
    END LOOP;
END
$$;
