# SPDX-License-Identifier: GPL-2.0
#
# make KSELFTEST=<kernel source>/tools/testing/selftests [OUTPUT=...] [install INSTALL_PATH=...]

KSELFTEST ?= ..

TEST_PROGS := $(wildcard *.sh)
TEST_GEN_FILES := $(patsubst programs/%.c,%,$(wildcard programs/*.c))
TEST_FILES := lib $(wildcard *.known)

CFLAGS += -O2 -fno-strict-aliasing -Wall -Wextra -Werror
LDLIBS += -libverbs

include $(KSELFTEST)/lib.mk

HEADERS := $(wildcard programs/support/*.h)
SUPPORT := $(patsubst programs/support/%.c,$(OUTPUT)/%.o,$(wildcard programs/support/*.c))
EXTRA_CLEAN += $(SUPPORT)

$(SUPPORT): $(OUTPUT)/%.o: programs/support/%.c $(HEADERS) Makefile
	$(call msg,CC,,$@)
	$(Q)$(COMPILE.c) $< -o $@

$(OUTPUT)/isolation $(OUTPUT)/work_queues: LDLIBS += -lmlx4

$(TEST_GEN_FILES): $(OUTPUT)/%: programs/%.c $(SUPPORT) $(HEADERS)
	$(call msg,CC,,$@)
	$(Q)$(LINK.c) $(filter-out %.h,$^) $(LDLIBS) -o $@
