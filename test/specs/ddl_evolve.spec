# DDL while another transaction holds the contract.  It never waits for that
# transaction, and neither side's change is lost.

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
	CREATE TABLE ev (ts timestamptz, region text, qty int);
	DO $$BEGIN PERFORM druid_evolve(druid_pin('ev')); END$$;
	UPDATE druid.progress SET sent = 1, serving = 1;
}

teardown
{
	DO $$BEGIN PERFORM druid_unpin(name) FROM druid.contracts; END$$;
	DROP TABLE ev;
	DROP SERVER druid;
}

session dba
setup { SET client_min_messages = error; SET pg_druid.worker = off; }
step begin { BEGIN; }
step evolve { SELECT action, datasource FROM druid_evolve('ev'); }
step exclude { SELECT druid_alter('ev', exclude => ARRAY['region']); }
step reject { SELECT druid_alter('ev', on_breaking => 'reject'); }
step pin { SELECT druid_pin('ev', name => 'second'); }
step unpin { SELECT druid_unpin('ev'); }
step truncate { TRUNCATE ev; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session migration
setup { SET client_min_messages = error; SET pg_druid.worker = off; }
step start { BEGIN; }
step add { ALTER TABLE ev ADD browser text; }
step rename { ALTER TABLE ev RENAME region TO area; }
step using { ALTER TABLE ev ALTER qty TYPE int USING qty * 100; }
step accept { SELECT action, datasource FROM druid_evolve('ev'); }
step finish { COMMIT; }
step drift { SELECT name, column_name, change, class FROM druid_drift() ORDER BY 1, 2; }
step contracts { SELECT name, datasource, dimensions, exclude FROM druid.contracts ORDER BY 1; }

# A rewrite that the open druid_evolve did not see is not accepted by it.
permutation begin evolve using commit drift
permutation start using evolve finish drift

# One that it did see is accepted once, and a second one stays.
permutation using begin evolve add commit drift accept contracts
permutation using begin evolve using commit drift accept
permutation using begin evolve add rollback drift

# A setting follows a column that is renamed meanwhile.
permutation begin exclude rename commit accept contracts

# "reject" holds while the contract is locked.
permutation reject begin evolve using commit drift

# A migration that holds the table wins against a holder of the contract.
permutation begin evolve start using truncate finish commit drift

# Two acceptances take turns, and make one version.
permutation using begin evolve accept commit contracts

# A pin reads the table, so DDL waits for it as for any reader, and is then seen.
permutation begin pin using commit drift
permutation begin unpin using commit drift
