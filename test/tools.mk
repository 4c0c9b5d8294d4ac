# Targets that work on a private copy of PostgreSQL. docs/contributing.md lists them.
# Each is named in TOOLS, so that it runs where PostgreSQL is not yet installed.
export PG_CONFIG
SETUP = test/harness/setup

TOOLS += demo
demo:
	@$(SETUP)
	@test/demo/run

TOOLS += test
test:
	@$(SETUP) test
	@test/run $(TESTS)

TOOLS += test-real
test-real:
	@$(SETUP) test node
	@test/real/fetch
	@test/run test/real/*.sql

TOOLS += test-clients
test-clients:
	@$(SETUP) test node java libpostgresql-jdbc-java python3-psycopg pgbouncer
	@cd test/clients && ../node_modules/.bin/esbuild --log-level=error --bundle \
		--platform=node --external:pg-hstore --outdir=built --out-extension:.js=.cjs *.ts
	@test/run test/clients/*.pl

TOOLS += test-monitoring
test-monitoring:
	@$(SETUP) test prometheus prometheus-postgres-exporter
	@test/run test/monitoring/prometheus.pl

TOOLS += soak-queries sqlsmith
soak-queries:
	@$(SETUP) test
	@TEST_TIMEOUT=0 VERBOSE=1 test/run test/random/soak.pl
sqlsmith:
	@$(SETUP) test sqlsmith
	@TEST_TIMEOUT=0 VERBOSE=1 test/run test/random/sqlsmith.pl

TOOLS += simulate
simulate:
	@$(SETUP)
	@mkdir -p .build
	@$(CC) -O2 -Isrc -o .build/simulate test/simulator/*.c src/merge/selector.c -lm
	@.build/simulate

TOOLS += test-arm64
test-arm64:
	@$(SETUP) test gcc-aarch64-linux-gnu qemu-user
	@test/arm64/run $(or $(TESTS),sql/)

TOOLS += soak test-operations test-upgrade format-fixture
soak:
	@$(SETUP) test
	@SOAK_KILLS=$(or $(KILLS),200) TEST_TIMEOUT=14400 VERBOSE=1 test/run test/t/soak.pl
test-operations:
	@$(SETUP) test pgbackrest
	@CRASH_STRIDE=1 TEST_TIMEOUT=7200 test/run test/t/crash.pl test/operations/*.pl
test-upgrade:
	@$(SETUP) test
	@test/operations/upgrade $(OLD_PG_CONFIG)
format-fixture:
	@$(SETUP) test
	@test/fixtures/write $(VERSION)

TOOLS += fuzz
fuzz:
	@$(SETUP) clang libclang-rt-dev
	@test/fuzz/run $(or $(DURATION),60) $(TESTS)

TOOLS += deb dist test-install
deb:
	@$(SETUP) dpkg-dev
	@test/package/deb
dist:
	@test/package/tarball
test-install:
	@$(SETUP) test dpkg-dev git
	@test/package/try $(FROM)

TOOLS += test-core
test-core:
	@$(SETUP)
	@test/core/run $(SUITE) $(TESTS)

TOOLS += lint format
LINT = $(SETUP) node java git clang-format clang-tidy shellcheck perltidy \
	libperl-critic-perl black mypy pyflakes3 python3-psycopg && test/harness/lint
lint:
	@$(LINT) $(CHECKS)
format:
	@$(LINT) format

BENCH_COMMANDS = bench-results bench-operations bench-partitioning bench-advice bench-psql
TOOLS += bench $(BENCH_COMMANDS)
BENCH = $(SETUP) node vmtouch && test/node_modules/.bin/tsx test/bench/main.ts
bench:
	@$(BENCH) reports
$(BENCH_COMMANDS):
	@$(BENCH) $(@:bench-%=%)

.PHONY: $(TOOLS)
