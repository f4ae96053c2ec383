// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <sys/wait.h>

#include "sweep.h"

static int fail_nth = -1;

void set_fail_nth(int nth)
{
	char text[16];

	if (fail_nth < 0)
		fail_nth = open(CHECK(getenv("FAIL_NTH")), O_RDWR);
	CHECK(pwrite(fail_nth, text, sprintf(text, "%d", nth), 0) > 0);
}

bool clear_fail_nth(void)
{
	char left[16];

	CHECK(pread(fail_nth, left, sizeof(left), 0) > 0);
	set_fail_nth(0);
	return left[0] == '0';
}

/* Without a shell, which would double the cost. Returns the number that it prints, if any. */
static int hca_ctl(char *const words[])
{
	char answer[32] = "";
	int ends[2], status;

	CHECK_OK(pipe(ends));
	if (!vfork()) {
		dup2(ends[1], STDOUT_FILENO);
		execvp(words[0], words);
		_exit(127);
	}
	close(ends[1]);
	CHECK(read(ends[0], answer, sizeof(answer) - 1) >= 0);
	close(ends[0]);
	CHECK(wait(&status) > 0);
	CHECK_EQ(status, 0);
	return atoi(answer);
}

#define HCA_CTL(...) hca_ctl((char *[]){ "hca-ctl", __VA_ARGS__, "--card", "0", NULL })

static void arm_command(int nth)
{
	char number[16];

	sprintf(number, "%d", nth);
	/* An interface that is up reads its counters at any time. */
	HCA_CTL("inject", "command-fail", "--nth", number, "--except", "DUMP_ETH_STATS");
}

static bool disarm_command(void)
{
	if (!HCA_CTL("count", "faults_armed"))
		return true;
	HCA_CTL("inject", "clear");
	return false;
}

const struct saboteur of_allocations = { "allocations", set_fail_nth, clear_fail_nth, 1 };
const struct saboteur of_commands = { "commands", arm_command, disarm_command, 3 };

static int failures, refusals;

void sweep(const struct verb *verb, const struct saboteur *saboteur)
{
	int stride = CHECK(argument(0));
	bool reached = true;

	for (int nth = 1 + next_random() % stride; reached; nth += stride) {
		int tries = saboteur->tries;
		void *object;

		do {
			saboteur->arm(nth);
			object = verb->make();
			reached = saboteur->disarm();
			if (object)
				CHECK_OK(verb->unmake(object));
		} while (object && reached && --tries);
		if (!object && !reached)
			FAIL("%s fails without reaching failure %d", verb->name, nth);
		failures += reached;
		refusals += !object;
	}
}

void report_sweeps(const struct saboteur *saboteur)
{
	CHECK(refusals);
	printf("%d %s, %d of them with an error\n", failures, saboteur->victims, refusals);
}
