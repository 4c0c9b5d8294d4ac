MODULE_big = mergetree
EXTENSION = mergetree
PGFILEDESC = "mergetree - column store table access method"

# The files that match, named from the top of the checkout, in a VPATH build too.
top := $(dir $(firstword $(MAKEFILE_LIST)))
files = $(patsubst $(top)%,%,$(sort $(wildcard $(addprefix $(top),$(1)))))

OBJS := $(patsubst %.c,%.o,$(call files,src/*/*.c src/*/*/*.c))
DATA_built = mergetree--0.1.sql
REGRESS = $(basename $(notdir $(call files,sql/*.sql)))
REGRESS_OPTS = --load-extension=mergetree
ISOLATION = $(basename $(notdir $(call files,test/specs/*.spec)))
ISOLATION_OPTS = --load-extension=mergetree --inputdir=$(top)test

PG_CPPFLAGS = -I$(srcdir)/src
PG_CFLAGS = -MMD -MP -fno-semantic-interposition -Wextra -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-declaration-after-statement
SHLIB_LINK = -lzstd -llz4 -lm
EXTRA_CLEAN = $(OBJS:.o=.d)

# Nothing here is called from JIT-compiled expressions.
override with_llvm = no

PG_CONFIG ?= pg_config

# The TOOLS (demo, test, bench and others) install PostgreSQL if it is missing.
.DEFAULT_GOAL = all
-include test/tools.mk
ifneq ($(filter-out $(TOOLS),$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
endif

# Loops over vectors rely on the compiler's vectorizer.
src/column/%.o src/exec/%.o src/table/read/%.o: CFLAGS += -O3

$(DATA_built): $(call files,src/api/sql/*.sql)
	cat $^ > $@

-include $(wildcard $(OBJS:.o=.d))
