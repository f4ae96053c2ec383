/* SPDX-License-Identifier: GPL-2.0 */
/* A TCG plugin that counts the kernel's instructions on a guest with one x86-64 CPU. */
#ifndef COUNTER_H
#define COUNTER_H

#include <err.h>
#include <stdbool.h>
#include <stdint.h>

/* symbols.c */

struct symbol {
	uint64_t address;
	char *name;
	/* A module, or "vmlinux". */
	char *owner;
};

/* From a copy of /proc/kallsyms. */
void load_symbols(const char *path);
const struct symbol *symbol_around(uint64_t address);

/* context.c: whether what the CPU does now is the workload's doing. */

enum scope { NOTHING, INTERRUPTS, TASK_AND_INTERRUPTS };

void forget_tasks(void);
/* The task that runs is the workload's. */
void set_scope(enum scope scope);
bool is_counted(void);
void enter_timer_interrupt(void);
void enter_device_interrupt(void);
void enter_exception(void);
void leave_trap(void);
void begin_soft_interrupt(bool serves_a_device);
void end_soft_interrupt(void);
void wake_task(uint64_t task);
void switch_to_task(uint64_t task);

#endif
