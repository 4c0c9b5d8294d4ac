# Targets that work on a private copy of PostgreSQL. docs/contributing.md lists them.
# Each is named in TOOLS, so that it runs where PostgreSQL is not yet installed.
export PG_CONFIG
SETUP = test/harness/setup

TOOLS += test
test:
	@$(SETUP) test
	@test/run $(TESTS)

TOOLS += bench bench-psql
BENCH = $(SETUP) node && test/node_modules/.bin/tsx test/bench/main.ts
bench:
	@$(BENCH) reports
bench-psql:
	@$(BENCH) psql

.PHONY: $(TOOLS)
