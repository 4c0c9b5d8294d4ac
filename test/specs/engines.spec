# Concurrent changes to one key of a replacing or summing table.

setup
{
	CREATE TABLE latest (k int, v int) USING mergetree WITH (order_by = 'k', engine = 'replacing');
	CREATE TABLE totals (k int, v int) USING mergetree WITH (order_by = 'k', engine = 'summing');
	INSERT INTO latest VALUES (1, 10), (1, 20);
	INSERT INTO totals VALUES (1, 10), (1, 20);
}

teardown { DROP TABLE latest, totals; }

session a
step a_begin { BEGIN; }
step a_update_latest { UPDATE latest SET v = v + 1; }
step a_update_totals { UPDATE totals SET v = v + 1; }
step a_delete_latest { DELETE FROM latest RETURNING v; }
step a_delete_totals { DELETE FROM totals RETURNING v; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_insert_latest { INSERT INTO latest VALUES (1, 5); }
step b_insert_totals { INSERT INTO totals VALUES (1, 5); }
step b_update_latest { UPDATE latest SET v = v + 100; }
step b_update_totals { UPDATE totals SET v = v + 100; }
step b_read { SELECT (SELECT v FROM latest) AS latest, (SELECT v FROM totals) AS total; }

# Both updates count: 121 and 131.
permutation a_begin a_update_latest b_update_latest a_commit b_read
permutation a_begin a_update_totals b_update_totals a_commit b_read

# A row that the delete did not see stays, and no other does: 5 and 5.
permutation a_begin a_delete_latest a_delete_totals b_read b_insert_latest b_insert_totals a_commit b_read

# The two updates start from different sums that share rows, so one must fail: 36.
permutation a_begin a_update_totals b_insert_totals b_update_totals a_commit b_read

# Unless the first rolls back: 135.
permutation a_begin a_update_totals b_insert_totals b_update_totals a_rollback b_read
