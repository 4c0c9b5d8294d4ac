# Targets that work on a private copy of PostgreSQL. docs/contributing.md lists them.
# Each is named in TOOLS, so that it runs where PostgreSQL is not yet installed.
export PG_CONFIG
SETUP = test/harness/setup

TOOLS += test
test:
	@$(SETUP) test
	@test/run $(TESTS)

TOOLS += lint format
LINT = $(SETUP) node git clang-format clang-tidy shellcheck perltidy libperl-critic-perl \
	&& test/harness/lint
lint:
	@$(LINT) $(CHECKS)
format:
	@$(LINT) format

BENCH_COMMANDS = bench-results bench-operations bench-partitioning bench-psql
TOOLS += bench $(BENCH_COMMANDS)
BENCH = $(SETUP) node && test/node_modules/.bin/tsx test/bench/main.ts
bench:
	@$(BENCH) reports
$(BENCH_COMMANDS):
	@$(BENCH) $(@:bench-%=%)

.PHONY: $(TOOLS)
