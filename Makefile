MODULE_big = mergetree
EXTENSION = mergetree
PGFILEDESC = "mergetree - column store table access method"

OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*/*.c src/*/*/*.c)))
DATA_built = mergetree--0.1.sql
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))

PG_CPPFLAGS = -I$(srcdir)/src
PG_CFLAGS = -MMD -MP -fno-semantic-interposition -Wextra -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-declaration-after-statement
SHLIB_LINK = -lzstd -llz4 -lm
EXTRA_CLEAN = $(OBJS:.o=.d)

# Nothing here is called from JIT-compiled expressions.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# Loops over vectors rely on the compiler's vectorizer.
src/column/%.o src/exec/%.o: CFLAGS += -O3

$(DATA_built): $(sort $(wildcard src/api/sql/*.sql))
	cat $^ > $@

-include $(OBJS:.o=.d)
