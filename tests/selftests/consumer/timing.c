// SPDX-License-Identifier: GPL-2.0
/* The benchmarks' kernel data path. */
#include "consumer.h"

#include <linux/moduleparam.h>
#include <linux/sched/clock.h>
#include <linux/sort.h>

#define BURST 48
#define MAX_BATCH 16

static unsigned long long elapsed;
module_param_named(nanoseconds, elapsed, ullong, 0444);
MODULE_PARM_DESC(nanoseconds, "What the last timing case has measured");

struct burst {
	struct ib_ud_wr sends[BURST];
	struct ib_wc completions[MAX_BATCH];
	struct ib_sge sge;
};

/* This and poll_burst() are out of line, so that a profile finds the timed calls by their stacks. */
static noinline int post_burst(struct ib_qp *qp, struct burst *burst, unsigned int batch)
{
	int error = 0;

	for (int i = 0; i < BURST && !error; i += batch)
		error = ib_post_send(qp, &burst->sends[i].wr, NULL);
	return error;
}

static noinline int poll_burst(struct ib_cq *cq, struct burst *burst, unsigned int batch)
{
	int polled = 0;

	for (int i = 0; i < BURST; i += batch)
		polled += ib_poll_cq(cq, batch, burst->completions);
	return polled;
}

/* Only the calls of post_send and poll_cq are timed, and none of them has to wait for the card. */
static int time_burst(struct rig *rig, struct burst *burst, unsigned int batch, u64 *nanoseconds)
{
	struct endpoint *local = &rig->local, *remote = &rig->remote;
	int error, polled;
	u64 start;

	for (int i = 0; i < BURST; i++)
		CHECK_OK(post_receive(remote, piece(remote, 0, 8), i));

	start = local_clock();
	error = post_burst(local->qp, burst, batch);
	*nanoseconds = local_clock() - start;
	CHECK_OK(error);

	for (int i = 0; i < BURST; i++)
		CHECK_OK(expect_completion(remote, IB_WC_SUCCESS, burst->completions));
	usleep_range(500, 1000);

	start = local_clock();
	polled = poll_burst(local->cq, burst, batch);
	*nanoseconds += local_clock() - start;

	for (; polled < BURST; polled++)
		CHECK_OK(expect_completion(local, IB_WC_SUCCESS, burst->completions));
	return 0;
}

static int compare_u64(const void *one, const void *other)
{
	return cmp_int(*(const u64 *)one, *(const u64 *)other);
}

/* At the pace of the median burst: one that the host has preempted says nothing about CPU time. */
static void report(u64 *times, unsigned int bursts)
{
	sort(times, bursts, sizeof(*times), compare_u64, NULL);
	elapsed = times[bursts / 2] * bursts;
}

/* Arguments: the requests, and how many each call takes. */
static int post_and_poll(struct rig *rig)
{
	unsigned int bursts = rig->arguments[0] / BURST, batch = rig->arguments[1];
	struct burst *burst __free(kfree) = kzalloc(sizeof(*burst), GFP_KERNEL);
	u64 *times __free(kfree) = kcalloc(bursts + 1, sizeof(*times), GFP_KERNEL);

	CHECK(burst && times && batch >= 1 && batch <= MAX_BATCH && BURST % batch == 0);
	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	burst->sge = piece(&rig->local, 0, 8);
	for (int i = 0; i < BURST; i++) {
		burst->sends[i] = send_request(&rig->local, &rig->remote, &burst->sge);
		if ((i + 1) % batch)
			burst->sends[i].wr.next = &burst->sends[i + 1].wr;
	}
	for (unsigned int i = 0; i < bursts; i++)
		CHECK_OK(time_burst(rig, burst, batch, &times[i]));
	report(times, bursts);
	return 0;
}

/* Argument: how many. Arming a CQ is one doorbell, and next to nothing else. */
static int ring_doorbells(struct rig *rig)
{
	unsigned int bursts = rig->arguments[0] / BURST;
	u64 *times __free(kfree) = kcalloc(bursts + 1, sizeof(*times), GFP_KERNEL);

	CHECK(times);
	for (unsigned int i = 0; i < bursts; i++) {
		u64 start = local_clock();

		for (int j = 0; j < BURST; j++)
			CHECK_OK(ib_req_notify_cq(rig->local.cq, IB_CQ_NEXT_COMP));
		times[i] = local_clock() - start;
		usleep_range(2000, 3000);
	}
	report(times, bursts);
	return 0;
}

const struct consumer_case timing_cases[] = {
	SCRIPTED_CASE(post_and_poll),
	SCRIPTED_CASE(ring_doorbells),
	{}
};
