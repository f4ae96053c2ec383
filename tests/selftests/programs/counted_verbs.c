// SPDX-License-Identifier: GPL-2.0
/* The control verbs whose instructions the benchmarks count. */
#include <unistd.h>

#include "support/count.h"
#include "support/node.h"

/* So few that every QP of a run has its context in the chunk of ICM that QP0 keeps mapped. */
#define TURNS 60

static void *memory;

static void take_samples(void (*turn)(void))
{
	open_node(&local, device_name);
	/* As in a real program, others keep the page of doorbell records pinned. */
	create_qp(&local, IBV_QPT_RC);
	TAKE_SAMPLES(usleep(20000), TURNS, 1, 1, COUNTED(turn()));
}

static void cycle_qp(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp *qp = create_qp(&local, IBV_QPT_RC);

	CHECK_OK(ibv_modify_qp(qp, &attr,
			       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	CHECK_OK(ibv_destroy_qp(qp));
}

static void qp(void)
{
	take_samples(cycle_qp);
}

static void cycle_cq(void)
{
	CHECK_OK(ibv_destroy_cq(CHECK(ibv_create_cq(local.context, QUEUE_DEPTH, NULL, NULL, 0))));
}

static void cq(void)
{
	take_samples(cycle_cq);
}

static void cycle_region(void)
{
	CHECK_OK(ibv_dereg_mr(CHECK(ibv_reg_mr(local.pd, memory, argument(0) * PAGE, FULL_ACCESS))));
}

/* PAGES */
static void region(void)
{
	memory = scattered_pages(argument(0));
	take_samples(cycle_region);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(qp),
	SCRIPTED_CASE(cq),
	SCRIPTED_CASE(region),
	{}
};
