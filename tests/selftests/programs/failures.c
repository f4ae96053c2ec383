// SPDX-License-Identifier: GPL-2.0
/* Verbs, and a probe, in which one allocation or one firmware command fails. */
#include <fcntl.h>
#include <unistd.h>

#include "support/raw.h"
#include "support/sweep.h"
#include "support/xrc.h"

/* So many that their translations need a chunk of ICM. */
#define LARGE_PAGES 16400

static struct ibv_xrcd *domain;
static void *large_buffer;
static const union ibv_gid group = { .raw = { 0xff, 0x12, [15] = 1 } };

static void *make_context(void)
{
	static struct raw_context context;

	return open_raw_context(local.context->device, &context) ? &context : NULL;
}

static void *make_pd(void)
{
	return ibv_alloc_pd(local.context);
}

static void *make_mr(void)
{
	return ibv_reg_mr(local.pd, local.buffer, BUFFER_SIZE, FULL_ACCESS);
}

static void *make_large_mr(void)
{
	return ibv_reg_mr(local.pd, large_buffer, LARGE_PAGES * PAGE, 0);
}

static void *make_mw(void)
{
	return ibv_alloc_mw(local.pd, IBV_MW_TYPE_1);
}

static void *make_cq(void)
{
	return ibv_create_cq(local.context, 200, NULL, NULL, 0);
}

static void *resize_cq(void)
{
	return ibv_resize_cq(local.cq, local.cq->cqe > 600 ? 300 : 1000) ? NULL : local.cq;
}

static void *make_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 15, .max_sge = 1 } };

	return ibv_create_srq(local.pd, &attr);
}

static void *make_qp(void)
{
	struct ibv_qp_init_attr attr = qp_request(&local, IBV_QPT_RC);

	return ibv_create_qp(local.pd, &attr);
}

/* The card first hears of a QP in this step. */
static void *initialise_qp(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;

	return ibv_modify_qp(local.qp, &attr, mask) ? NULL : local.qp;
}

static int reset_qp(struct ibv_qp *qp)
{
	set_qp_state(qp, IBV_QPS_RESET);
	return 0;
}

static void *attach(void)
{
	return ibv_attach_mcast(remote.qp, &group, 0xc001) ? NULL : remote.qp;
}

static int detach(struct ibv_qp *qp)
{
	return ibv_detach_mcast(qp, &group, 0xc001);
}

static void *make_xrcd(void)
{
	return try_open_xrcd(-1);
}

static void *make_xrc_srq(void)
{
	return try_create_xrc_srq(domain);
}

static void *make_xrc_qp(void)
{
	return try_create_xrc_target(domain);
}

static int keep(void *object)
{
	return !object;
}

static const struct verb verbs[] = {
	VERB(make_context, close_raw_context),
	VERB(make_pd, ibv_dealloc_pd),
	VERB(make_mr, ibv_dereg_mr),
	VERB(make_mw, ibv_dealloc_mw),
	VERB(make_cq, ibv_destroy_cq),
	VERB(resize_cq, keep),
	VERB(make_srq, ibv_destroy_srq),
	VERB(make_qp, ibv_destroy_qp),
	VERB(initialise_qp, reset_qp),
	VERB(attach, detach),
	VERB(make_xrcd, ibv_close_xrcd),
	VERB(make_xrc_srq, ibv_destroy_srq),
	VERB(make_xrc_qp, ibv_destroy_qp),
};

/* The arguments are a stride and a seed. */
static void sweep_verbs(const struct saboteur *saboteur)
{
	seed_random(argument(1));
	open_node(&local, device_name);
	open_node(&remote, device_name);
	local.qp = create_qp(&local, IBV_QPT_UD);
	remote.qp = create_qp(&remote, IBV_QPT_UD);
	start_qp(remote.qp, &remote, NULL, 0);
	domain = CHECK(make_xrcd());

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (verbs[i].make != make_mw ||
		    card_has(MEMORY_WINDOWS, local.limits.device_cap_flags & IBV_DEVICE_MEM_WINDOW))
			sweep(&verbs[i], saboteur);
}

static void fail_each_allocation(void)
{
	sweep_verbs(&of_allocations);
	report_sweeps(&of_allocations);
}

static void fail_each_command(void)
{
	sweep_verbs(&of_commands);
	large_buffer = scattered_pages(LARGE_PAGES);
	sweep(&(struct verb)VERB(make_large_mr, ibv_dereg_mr), &of_commands);
	report_sweeps(&of_commands);
}

/* The script has made a mapping of ICM fail. */
static void create_qps_until_refused(void)
{
	struct ibv_qp *qp;
	int count = 0;

	open_node(&local, device_name);
	domain = CHECK(make_xrcd());
	while ((qp = make_xrc_qp()))
		CHECK(++count < 1 << 14);
	CHECK_EQ(errno, EIO);
	CHECK(make_xrc_qp());
}

/* The device is a PCI address. Prints whether the probe had as many allocations as the argument. */
static void probe(void)
{
	int drivers_probe = open("/sys/bus/pci/drivers_probe", O_WRONLY);

	CHECK(drivers_probe >= 0);
	set_fail_nth(argument(0));
	if (write(drivers_probe, device_name, strlen(device_name)) < 0)
		CHECK(errno == ENOMEM || errno == EINVAL);
	puts(clear_fail_nth() ? "true" : "false");
}

const struct test_case cases[] = {
	SCRIPTED_CASE(fail_each_allocation),
	SCRIPTED_CASE(fail_each_command),
	SCRIPTED_CASE(create_qps_until_refused),
	SCRIPTED_CASE(probe),
	{}
};
