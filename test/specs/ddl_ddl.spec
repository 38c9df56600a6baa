# Two migrations at once.  Neither waits for us, and no change is lost.

setup
{
	SET client_min_messages = error;
	SET pg_druid.worker = off;
	DO $$BEGIN
		EXECUTE format('ALTER DATABASE %I SET pg_druid.worker = off', current_database());
	END$$;
}

setup
{
	CREATE SERVER druid FOREIGN DATA WRAPPER pg_druid
		OPTIONS (overlord 'http://127.0.0.1:0', broker 'http://127.0.0.1:0');
	CREATE TYPE reg AS ENUM ('eu');
	CREATE TABLE a (ts timestamptz, region reg, qty int);
	CREATE TABLE b (LIKE a);
	DO $$BEGIN PERFORM druid_evolve(druid_pin('a')), druid_evolve(druid_pin('b')); END$$;
	UPDATE druid.progress SET sent = 1, serving = 1;
	ANALYZE druid.contract, druid.revision, druid.binding, druid.pending, druid.watch, druid.job;
}

teardown
{
	DO $$BEGIN PERFORM druid_unpin(name) FROM druid.contracts; END$$;
	DROP TABLE a, b;
	DROP TYPE reg;
	DROP SERVER druid;
}

session one
setup { SET client_min_messages = error; SET pg_druid.worker = off; }
step begin1 { BEGIN; }
step repeatable1 { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM b; }
step serializable1 { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step add1 { ALTER TABLE a ADD one int; }
step using1 { ALTER TABLE a ALTER qty TYPE int USING qty * 100; }
step accept1 { SELECT action, datasource FROM druid_alter('a', refresh => '1 min') c, druid_evolve(c); }
step commit1 { COMMIT; }

session two
setup { SET client_min_messages = error; SET pg_druid.worker = off; }
step serializable2 { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step add2 { ALTER TABLE a ADD two int; }
step label2 { ALTER TYPE reg RENAME VALUE 'eu' TO 'emea'; }
step using2 { ALTER TABLE b ALTER qty TYPE int USING qty * 100; }
step accept2 { SELECT action, datasource FROM druid_alter('b', refresh => '1 min') c, druid_evolve(c); }
step commit2 { COMMIT; }
step changes { SELECT contract, column_name, class, statement FROM druid.changes ORDER BY 1, 2; }
step drift { SELECT name, column_name, class FROM druid_drift() ORDER BY 1, 2; }

# On one table they take turns, by PostgreSQL's own lock.
permutation begin1 add1 add2 commit1 changes drift

# A change to the type commits while the table's is open.
permutation begin1 using1 label2 commit1 changes drift

# An old snapshot does not hide what another has recorded.
permutation repeatable1 add2 using1 commit1 changes drift

# Serializable migrations both commit, also when each accepts its own break.
permutation serializable1 serializable2 using1 using2 commit1 commit2 drift
permutation serializable1 serializable2 using1 using2 accept1 accept2 commit1 commit2 drift
