// SPDX-License-Identifier: GPL-2.0
/*
 * The workload's doing is its own task, the interrupts and soft interrupts of devices,
 * and any task that one of these has woken. So work that is handed to a thread counts,
 * and the idle task and what timers set off do not.
 */
#include <string.h>

#include "counter.h"

#define MOST_TASKS 1024
#define DEEPEST_TRAP 16

enum cause { UNRELATED, WORKLOAD, CONSEQUENCE };

struct task {
	uint64_t address;
	/* Of the task itself, and of each trap and soft interrupt that it is in. */
	enum cause causes[DEEPEST_TRAP];
	bool is_soft[DEEPEST_TRAP];
	int depth;
};

/* The first stands for the one that ran before any switch was seen. */
static struct task tasks[MOST_TASKS], *current = tasks;
static int task_count = 1;
static enum scope scope;

void forget_tasks(void)
{
	memset(tasks, 0, sizeof(tasks));
	current = tasks;
	task_count = 1;
	scope = NOTHING;
}

static struct task *find_task(uint64_t address)
{
	for (int i = 0; i < task_count; i++)
		if (tasks[i].address == address)
			return &tasks[i];
	if (task_count == MOST_TASKS)
		errx(1, "the guest has too many tasks");
	tasks[task_count].address = address;
	return &tasks[task_count++];
}

void set_scope(enum scope new_scope)
{
	if (new_scope != NOTHING && current == tasks)
		errx(1, "a workload must sleep between attaching and counting");
	scope = new_scope;
	current->causes[0] = WORKLOAD;
}

bool is_counted(void)
{
	switch (current->causes[current->depth]) {
	case WORKLOAD:
		return scope == TASK_AND_INTERRUPTS;
	case CONSEQUENCE:
		return scope != NOTHING;
	default:
		return false;
	}
}

static void enter_trap(enum cause cause)
{
	if (++current->depth == DEEPEST_TRAP)
		errx(1, "the guest's traps do not return");
	current->causes[current->depth] = cause;
	current->is_soft[current->depth] = false;
}

void enter_timer_interrupt(void)
{
	enter_trap(UNRELATED);
}

void enter_device_interrupt(void)
{
	enter_trap(scope == NOTHING ? UNRELATED : CONSEQUENCE);
}

void enter_exception(void)
{
	enter_trap(current->causes[current->depth]);
}

/* System calls may return by IRET too. */
void leave_trap(void)
{
	if (current->depth)
		current->depth--;
}

/* Whichever interrupt ends first runs all that are pending, so each has its own cause. */
void begin_soft_interrupt(bool serves_a_device)
{
	end_soft_interrupt();
	enter_trap(serves_a_device && scope != NOTHING ? CONSEQUENCE : UNRELATED);
	current->is_soft[current->depth] = true;
}

void end_soft_interrupt(void)
{
	if (current->is_soft[current->depth])
		current->depth--;
}

void wake_task(uint64_t address)
{
	struct task *task = find_task(address);

	if (task->causes[0] != WORKLOAD)
		task->causes[0] = is_counted() ? CONSEQUENCE : UNRELATED;
}

void switch_to_task(uint64_t address)
{
	current = find_task(address);
}
