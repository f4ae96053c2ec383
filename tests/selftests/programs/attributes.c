// SPDX-License-Identifier: GPL-2.0
/* The device's limits, as a user program meets them. */
#include "support/node.h"

static void open_query_close(void)
{
	for (int i = 0; i < 100; i++) {
		struct ibv_context *context = CHECK(try_open_device(device_name));
		struct ibv_device_attr_ex attr;

		CHECK_OK(ibv_query_device_ex(context, NULL, &attr));
		CHECK(attr.orig_attr.max_qp > 0 && attr.orig_attr.sys_image_guid);
		CHECK_OK(ibv_close_device(context));
	}
}

static struct ibv_qp *try_qp(enum ibv_qp_type type, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr attr = qp_request(&local, type);
	struct ibv_qp *qp;

	attr.cap = cap;
	qp = ibv_create_qp(local.pd, &attr);
	if (qp) {
		CHECK(attr.cap.max_send_wr >= cap.max_send_wr);
		CHECK(attr.cap.max_recv_wr >= cap.max_recv_wr);
		CHECK(attr.cap.max_send_sge >= cap.max_send_sge);
		CHECK(attr.cap.max_recv_sge >= cap.max_recv_sge);
		CHECK(attr.cap.max_inline_data >= cap.max_inline_data);
	}
	return qp;
}

static void try_qp_limits(unsigned int excess)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	uint32_t depth, entries;

	open_node(&local, device_name);
	depth = local.limits.max_qp_wr + excess;
	entries = local.limits.max_sge + excess;

	struct ibv_qp_cap caps[] = {
		{ depth, 1, 1, 1, 0 }, { 1, depth, 1, 1, 0 },
		{ 1, 1, entries, 1, 0 }, { 1, 1, 1, entries, 0 },
	};

	for (size_t type = 0; type < ARRAY_SIZE(types); type++) {
		for (size_t i = 0; i < ARRAY_SIZE(caps); i++) {
			printf("type %d, limit %zu\n", types[type], i);
			if (excess)
				CHECK_REFUSED(try_qp(types[type], caps[i]), EINVAL);
			else
				CHECK_OK(ibv_destroy_qp(CHECK(try_qp(types[type], caps[i]))));
		}
	}
}

static void qp_at_each_limit(void)
{
	try_qp_limits(0);
}

static void qp_over_each_limit(void)
{
	try_qp_limits(1);
}

static struct ibv_srq *try_srq(uint32_t depth, uint32_t entries)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = depth, .max_sge = entries } };

	return ibv_create_srq(local.pd, &attr);
}

static void srq_limits(void)
{
	open_node(&local, device_name);
	CHECK(try_srq(local.limits.max_srq_wr, 1));
	CHECK(try_srq(1, local.limits.max_srq_sge));
	CHECK_REFUSED(try_srq(local.limits.max_srq_wr + 1, 1), EINVAL);
	CHECK_REFUSED(try_srq(1, local.limits.max_srq_sge + 1), EINVAL);
}

static void cq_limits(void)
{
	int vectors;

	open_node(&local, device_name);
	vectors = local.context->num_comp_vectors;
	CHECK(ibv_create_cq(local.context, local.limits.max_cqe, NULL, NULL, 0));
	CHECK(ibv_create_cq(local.context, 1, NULL, NULL, vectors - 1));
	CHECK_REFUSED(ibv_create_cq(local.context, local.limits.max_cqe + 1, NULL, NULL, 0), EINVAL);
	CHECK_REFUSED(ibv_create_cq(local.context, 1, NULL, NULL, vectors), EINVAL);
}

/* What the QP cases do besides, for scripts that count commands. */
static void nothing(void)
{
	open_node(&local, device_name);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(open_query_close),
	SCRIPTED_CASE(qp_over_each_limit),
	SCRIPTED_CASE(nothing),
	CASE(qp_at_each_limit),
	CASE(srq_limits),
	CASE(cq_limits),
	{}
};
