# A reader that has passed over a running transaction's many rows and deletions sees
# exactly those that then commit. Each step compares with a heap twin.

setup
{
	CREATE TABLE twin AS SELECT g AS id, 0 AS v FROM generate_series(1, 1000) g;
	CREATE TABLE t USING mergetree WITH (order_by = 'id') AS TABLE twin;
	CREATE PROCEDURE bump(first int, last int) LANGUAGE plpgsql AS $$ BEGIN
		FOR i IN first..last LOOP
			UPDATE t SET v = v + 1 WHERE id = i;
			UPDATE twin SET v = v + 1 WHERE id = i;
		END LOOP;
	END $$;
	CREATE VIEW sums AS SELECT count(*), sum(v), sum(v) = (SELECT sum(v) FROM twin) AS same FROM t;
}
teardown { DROP TABLE t, twin CASCADE; DROP PROCEDURE bump; }

session a
setup { BEGIN; }
step a_bump { CALL bump(1, 100); }
step a_undone { SAVEPOINT s; CALL bump(201, 300); ROLLBACK TO s; }
step a_commit { COMMIT; }

session b
setup { BEGIN; }
step b_bump { CALL bump(501, 580); }
step b_commit { COMMIT; }
step b_abort { ROLLBACK; }

session r
step read { TABLE sums; }

permutation a_bump read read b_bump a_bump read a_undone read b_commit read a_commit read
permutation b_bump read a_bump b_bump read a_commit read b_abort read
