--
-- Privileges, whatever ALTER DEFAULT PRIVILEGES says.  An update keeps what a DBA
-- has set on older objects, so this takes only those that joined the extension
-- in the transaction that last wrote its row.
--

DO $$
DECLARE
    member record;
    grantee text;
BEGIN
    FOR member IN
        SELECT o.identity, o.type, c.relacl, coalesce(c.relname, p.proname) AS name
        FROM pg_extension e
        JOIN pg_depend d ON (d.refclassid, d.refobjid, d.deptype) = (e.tableoid, e.oid, 'e')
        LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
        LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (d.classid, d.objid),
        pg_identify_object(d.classid, d.objid, 0) o
        WHERE e.extname = 'pg_druid' AND d.xmin = e.xmin
    LOOP
        IF member.type IN ('function', 'procedure') THEN
            EXECUTE format(CASE WHEN member.name IN ('agenda', 'queue_due', 'forget')
                                THEN 'REVOKE ALL ON ROUTINE %s FROM PUBLIC'
                                ELSE 'GRANT EXECUTE ON ROUTINE %s TO PUBLIC' END,
                           member.identity);
        ELSIF member.type = 'view' AND member.name IN (
            'status', 'contracts', 'changes', 'jobs', 'batches', 'staging', 'alerts',
            'versions') THEN
            EXECUTE format('GRANT SELECT ON %s TO PUBLIC', member.identity);
        ELSE
            FOR grantee IN
                SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
                FROM aclexplode(member.relacl) a WHERE a.grantee <> a.grantor
            LOOP
                EXECUTE format('REVOKE ALL ON %s FROM %s', member.identity, grantee);
            END LOOP;
        END IF;

        -- Even pg_dump --schema-only reads the sequences that are dumped.
        IF member.type = 'sequence' THEN
            EXECUTE format('GRANT SELECT ON %s TO PUBLIC', member.identity);
        END IF;
    END LOOP;
END
$$;
