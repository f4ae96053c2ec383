// SPDX-License-Identifier: GPL-2.0
/* The device's limits, as a kernel consumer meets them. */
#include "consumer.h"

static int try_qp(struct endpoint *end, enum ib_qp_type type, struct ib_qp_cap cap)
{
	struct ib_qp_init_attr attr = qp_request(end, type);
	int error;

	attr.cap = cap;
	error = create_qp(end, &attr);
	if (error)
		return error;
	CHECK(attr.cap.max_send_wr >= cap.max_send_wr);
	CHECK(attr.cap.max_recv_wr >= cap.max_recv_wr);
	CHECK(attr.cap.max_send_sge >= cap.max_send_sge);
	CHECK(attr.cap.max_recv_sge >= cap.max_recv_sge);
	CHECK(attr.cap.max_inline_data >= cap.max_inline_data);
	return 0;
}

static int try_qp_limits(struct endpoint *end, u32 excess)
{
	static const enum ib_qp_type types[] = { IB_QPT_RC, IB_QPT_UC, IB_QPT_UD };
	const struct ib_device_attr *limits = &end->device->attrs;
	const struct ib_qp_cap caps[] = {
		{ limits->max_qp_wr + excess, 1, 1, 1 },
		{ 1, limits->max_qp_wr + excess, 1, 1 },
		{ 1, 1, limits->max_send_sge + excess, 1 },
		{ 1, 1, 1, limits->max_recv_sge + excess },
	};

	for (int type = 0; type < ARRAY_SIZE(types); type++)
		for (int i = 0; i < ARRAY_SIZE(caps); i++)
			CHECK_EQ(try_qp(end, types[type], caps[i]), excess ? -EINVAL : 0);
	return 0;
}

static int qp_at_each_limit(struct rig *rig)
{
	return try_qp_limits(&rig->local, 0);
}

static int qp_over_each_limit(struct rig *rig)
{
	return try_qp_limits(&rig->local, 1);
}

/* No attribute states this limit, so find it, and send that much. */
static int largest_inline_send(struct rig *rig)
{
	struct ib_qp_init_attr remote = qp_request(&rig->remote, IB_QPT_RC);
	struct ib_qp_cap cap = { 4, 4, 1, 1 };
	u32 largest = 0;

	for (u32 step = PAGE_SIZE; step; step /= 2) {
		int error;

		cap.max_inline_data = largest + step;
		error = try_qp(&rig->local, IB_QPT_RC, cap);
		CHECK(!error || error == -EINVAL);
		if (!error)
			largest += step;
	}
	CHECK(largest >= 512 && largest < PAGE_SIZE);
	CHECK_OK(create_qp(&rig->remote, &remote));
	CHECK_OK(connect_qps(rig));
	return send_message(&rig->local, &rig->remote, largest, IB_SEND_INLINE);
}

static int srq_limits(struct rig *rig)
{
	const struct ib_device_attr *limits = &rig->local.device->attrs;

	CHECK_OK(create_srq(&rig->local, limits->max_srq_wr, 1));
	CHECK_OK(create_srq(&rig->local, 1, limits->max_srq_sge));
	CHECK_EQ(create_srq(&rig->local, limits->max_srq_wr + 1, 1), -EINVAL);
	CHECK_EQ(create_srq(&rig->local, 1, limits->max_srq_sge + 1), -EINVAL);
	return 0;
}

/* What every case does before and after it runs, for scripts that count commands. */
static int nothing(struct rig *rig)
{
	CHECK(rig->local.pd);
	return 0;
}

const struct consumer_case limit_cases[] = {
	CASE(qp_at_each_limit),
	CASE(srq_limits),
	SCRIPTED_CASE(qp_over_each_limit),
	SCRIPTED_CASE(largest_inline_send),
	SCRIPTED_CASE(nothing),
	{}
};
