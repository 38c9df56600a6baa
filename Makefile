EXTENSION = pg_druid
MODULE_big = pg_druid
PGFILEDESC = "pg_druid - keep Apache Druid in step with a table's DDL"
# Release 0.1's script runs a stranger's functions, so installing removes it.
DATA_built = sql/pg_druid--0.2.sql sql/pg_druid--0.1--0.2.sql
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*/*.c)))

# dev/test sets WERROR=-Werror; a newer compiler must not break a user's build.
PG_CPPFLAGS = -Isrc
PG_CFLAGS = -Wall -Wextra -Wno-unused-parameter -Wno-sign-compare \
	-Wno-missing-field-initializers $(WERROR)
SHLIB_LINK = -lcurl

# These need only a running server. dev/test adds those that need preloading or Druid.
REGRESS = setup $(filter-out setup, \
	$(basename $(notdir $(sort $(wildcard test/sql/*.sql)))))
REGRESS_OPTS = --inputdir=test --encoding=UTF8 --no-locale
ISOLATION = $(filter-out ddl_readers, \
	$(basename $(notdir $(sort $(wildcard test/specs/*.spec)))))
ISOLATION_OPTS = --inputdir=test --load-extension=pg_druid

# Nothing here is worth inlining into a query, so the build needs no clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

install: remove-0.1
.PHONY: remove-0.1
remove-0.1:
	rm -f '$(DESTDIR)$(datadir)/extension/pg_druid--0.1.sql'

$(OBJS): $(wildcard src/*/*.h)

# A fresh install and an update end with the same views, functions and grants.
COMMON = $(sort $(wildcard sql/common/*.sql))
sql/pg_druid--0.2.sql: sql/install.sql $(COMMON)
	cat $^ >$@
sql/pg_druid--0.1--0.2.sql: sql/update/0.1-before.sql $(COMMON) sql/update/0.1-after.sql
	cat $^ >$@
