// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "counter.h"

#define MOST_SYMBOLS (1 << 19)
/* Nothing says where an owner's last function ends, and code without symbols may follow it. */
#define LONGEST_LAST_FUNCTION 4096

static struct symbol symbols[MOST_SYMBOLS];
static size_t count;

static int by_address(const void *one, const void *other)
{
	const struct symbol *left = one, *right = other;

	return (left->address > right->address) - (left->address < right->address);
}

void load_symbols(const char *path)
{
	FILE *file = fopen(path, "r");
	char line[2048], name[sizeof(line)], type;
	uint64_t address;

	if (!file)
		err(1, "%s", path);
	while (count) {
		free(symbols[--count].name);
		free(symbols[count].owner);
	}
	while (fgets(line, sizeof(line), file)) {
		char owner[sizeof(line)] = "vmlinux";

		if (sscanf(line, "%" SCNx64 " %c %s [%[^]]", &address, &type, name, owner) < 3 ||
		    !strchr("tTW", type))
			continue;
		if (count == MOST_SYMBOLS)
			errx(1, "%s has too many symbols", path);
		symbols[count++] = (struct symbol){ address, strdup(name), strdup(owner) };
	}
	fclose(file);
	qsort(symbols, count, sizeof(*symbols), by_address);
}

const struct symbol *symbol_around(uint64_t address)
{
	static const struct symbol unknown = { 0, "unknown", "unknown" };
	size_t low = 0, high = count;
	const struct symbol *symbol;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (symbols[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return &unknown;
	symbol = &symbols[low - 1];
	if (address - symbol->address >= LONGEST_LAST_FUNCTION &&
	    (low == count || strcmp(symbol[1].owner, symbol->owner)))
		return &unknown;
	return symbol;
}
