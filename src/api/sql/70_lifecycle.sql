-- Sizes.  Queries that call PostgreSQL's size functions are planned with these.

CREATE FUNCTION mergetree.table_size(regclass) RETURNS bigint
	AS 'MODULE_PATHNAME', 'mt_sql_table_size' LANGUAGE c STRICT PARALLEL SAFE;
COMMENT ON FUNCTION mergetree.table_size(regclass) IS 'pg_table_size, with part files';

CREATE FUNCTION mergetree.total_relation_size(regclass) RETURNS bigint
	AS 'MODULE_PATHNAME', 'mt_sql_total_relation_size' LANGUAGE c STRICT PARALLEL SAFE;
COMMENT ON FUNCTION mergetree.total_relation_size(regclass)
	IS 'pg_total_relation_size, with part files';

CREATE FUNCTION mergetree.relation_size(regclass) RETURNS bigint
	AS 'MODULE_PATHNAME', 'mt_sql_relation_size' LANGUAGE c STRICT PARALLEL SAFE;
COMMENT ON FUNCTION mergetree.relation_size(regclass) IS 'pg_relation_size, with part files';

CREATE FUNCTION mergetree.relation_size(regclass, fork text) RETURNS bigint
	AS 'MODULE_PATHNAME', 'mt_sql_relation_size' LANGUAGE c STRICT PARALLEL SAFE;
COMMENT ON FUNCTION mergetree.relation_size(regclass, text)
	IS 'pg_relation_size, with part files counted in the main fork';

-- Each checks the caller's right to the function that it stands for.
GRANT EXECUTE ON FUNCTION mergetree.table_size(regclass), mergetree.total_relation_size(regclass),
	mergetree.relation_size(regclass), mergetree.relation_size(regclass, text) TO PUBLIC;

CREATE FUNCTION mergetree.remove_orphans() RETURNS boolean
	AS 'MODULE_PATHNAME', 'mt_sql_remove_orphans' LANGUAGE c;
COMMENT ON FUNCTION mergetree.remove_orphans()
	IS 'remove part files that no table names; false if some are still being written';

-- Damage.

CREATE FUNCTION mergetree.detach_part("table" regclass, part text) RETURNS void
	AS 'MODULE_PATHNAME', 'mt_sql_detach_part' LANGUAGE c STRICT;
COMMENT ON FUNCTION mergetree.detach_part(regclass, text)
	IS 'take a damaged part and its rows out of a table, keeping its file';

CREATE FUNCTION mergetree.drop_detached_parts("table" regclass) RETURNS integer
	AS 'MODULE_PATHNAME', 'mt_sql_drop_detached_parts' LANGUAGE c STRICT;
COMMENT ON FUNCTION mergetree.drop_detached_parts(regclass)
	IS 'remove the parts that detach_part kept, and count them';

-- Upgrades.  pg_upgrade refuses a regproc column and prints the relation's name.
-- Part files are created and unlinked only while the guard has this name.

CREATE MATERIALIZED VIEW mergetree."run CALL mergetree.prepare_upgrade() first" USING heap
	AS SELECT NULL::pg_catalog.regproc AS guard WHERE false;
COMMENT ON MATERIALIZED VIEW mergetree."run CALL mergetree.prepare_upgrade() first"
	IS 'stops pg_upgrade, which would leave part files behind';

CREATE FUNCTION mergetree.carrier_handler(internal) RETURNS table_am_handler
	AS 'MODULE_PATHNAME', 'mt_sql_carrier_handler' LANGUAGE c;
COMMENT ON FUNCTION mergetree.carrier_handler(internal)
	IS 'access method of the relations that carry part files through pg_upgrade';

CREATE FUNCTION mergetree.uncarried_files(OUT tablespace oid, OUT file oid)
	RETURNS SETOF record AS 'MODULE_PATHNAME', 'mt_sql_uncarried_files' LANGUAGE c;
COMMENT ON FUNCTION mergetree.uncarried_files() IS 'a step of prepare_upgrade';

CREATE FUNCTION mergetree.create_carrier(tablespace oid, file oid) RETURNS void
	AS 'MODULE_PATHNAME', 'mt_sql_create_carrier' LANGUAGE c STRICT;
COMMENT ON FUNCTION mergetree.create_carrier(oid, oid) IS 'a step of prepare_upgrade';

CREATE FUNCTION mergetree.drop_carrier(carrier regclass) RETURNS void
	AS 'MODULE_PATHNAME', 'mt_sql_drop_carrier' LANGUAGE c STRICT;
COMMENT ON FUNCTION mergetree.drop_carrier(regclass) IS 'a step of finish_upgrade';

-- Both procedures commit in batches, to fit the lock table, and can be run again if
-- interrupted.  Meanwhile the guard has another name: it stops pg_upgrade, and no
-- part file comes or goes.  A procedure that commits cannot set search_path, so
-- every name is qualified.

CREATE PROCEDURE mergetree.prepare_upgrade() LANGUAGE plpgsql AS $$
DECLARE
	part record;
BEGIN
	IF pg_catalog.to_regclass('mergetree."run CALL mergetree.prepare_upgrade() first"')
		IS NOT NULL
	THEN
		ALTER MATERIALIZED VIEW mergetree."run CALL mergetree.prepare_upgrade() first"
			RENAME TO "run CALL mergetree.prepare_upgrade() again";
		CREATE ACCESS METHOD mergetree_carrier TYPE TABLE HANDLER mergetree.carrier_handler;
		ALTER EXTENSION mergetree ADD ACCESS METHOD mergetree_carrier;
		COMMIT;
	END IF;

	FOR part IN SELECT * FROM mergetree.uncarried_files() WITH ORDINALITY LOOP
		PERFORM mergetree.create_carrier(part.tablespace, part.file);
		IF pg_catalog.mod(part.ordinality, 10::bigint) OPERATOR(pg_catalog.=) 0 THEN
			COMMIT;
		END IF;
	END LOOP;

	IF pg_catalog.to_regclass('mergetree."run CALL mergetree.prepare_upgrade() again"')
		IS NOT NULL
	THEN
		ALTER EXTENSION mergetree
			DROP MATERIALIZED VIEW mergetree."run CALL mergetree.prepare_upgrade() again";
		DROP MATERIALIZED VIEW mergetree."run CALL mergetree.prepare_upgrade() again";
	END IF;
END
$$;
COMMENT ON PROCEDURE mergetree.prepare_upgrade()
	IS 'let pg_upgrade carry this database''s part files';

CREATE PROCEDURE mergetree.finish_upgrade() LANGUAGE plpgsql AS $$
DECLARE
	carrier record;
BEGIN
	IF pg_catalog.to_regclass('mergetree."run CALL mergetree.prepare_upgrade() first"')
		IS NOT NULL
	THEN
		RETURN;
	END IF;

	IF pg_catalog.to_regclass('mergetree."run CALL mergetree.prepare_upgrade() again"') IS NULL
	THEN
		CREATE MATERIALIZED VIEW mergetree."run CALL mergetree.prepare_upgrade() again"
			USING heap AS SELECT NULL::pg_catalog.regproc AS guard WHERE false;
		COMMENT ON MATERIALIZED VIEW mergetree."run CALL mergetree.prepare_upgrade() again"
			IS 'stops pg_upgrade, which would leave part files behind';
		ALTER EXTENSION mergetree
			ADD MATERIALIZED VIEW mergetree."run CALL mergetree.prepare_upgrade() again";
		COMMIT;
	END IF;

	FOR carrier IN
		SELECT c.oid, pg_catalog.row_number() OVER () AS ordinality
		FROM pg_catalog.pg_class c
		JOIN pg_catalog.pg_am a ON a.oid OPERATOR(pg_catalog.=) c.relam
		WHERE a.amname OPERATOR(pg_catalog.=) 'mergetree_carrier'
	LOOP
		PERFORM mergetree.drop_carrier(carrier.oid);
		IF pg_catalog.mod(carrier.ordinality, 10::bigint) OPERATOR(pg_catalog.=) 0 THEN
			COMMIT;
		END IF;
	END LOOP;

	ALTER EXTENSION mergetree DROP ACCESS METHOD mergetree_carrier;
	DROP ACCESS METHOD mergetree_carrier;
	ALTER MATERIALIZED VIEW mergetree."run CALL mergetree.prepare_upgrade() again"
		RENAME TO "run CALL mergetree.prepare_upgrade() first";
	COMMIT;
	PERFORM mergetree.remove_orphans();
END
$$;
COMMENT ON PROCEDURE mergetree.finish_upgrade()
	IS 'undo prepare_upgrade, after pg_upgrade or instead of it';

REVOKE ALL ON FUNCTION mergetree.remove_orphans(), mergetree.uncarried_files(),
	mergetree.create_carrier(oid, oid), mergetree.drop_carrier(regclass) FROM PUBLIC;
REVOKE ALL ON PROCEDURE mergetree.prepare_upgrade(), mergetree.finish_upgrade() FROM PUBLIC;
