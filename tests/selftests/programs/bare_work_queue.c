// SPDX-License-Identifier: GPL-2.0
/* A work queue that the library would not ask for. DEVICE and PEER are interfaces. */
#include "support/raw.h"
#include "support/receiver.h"

/* The CQ is the last attribute, so that it can be left out. */
static int try_queue(bool with_cq)
{
	static uint8_t ring[4096] __attribute__((aligned(4096)));
	static uint32_t record, granted[3];
	struct mlx4_ib_create_wq driver = { .buf_addr = (uintptr_t)ring, .db_addr = (uintptr_t)&record };
	struct ib_uverbs_attr attrs[] = {
		OBJECT(UVERBS_ATTR_CREATE_WQ_HANDLE, 0),
		OBJECT(UVERBS_ATTR_CREATE_WQ_PD_HANDLE, local.pd->handle),
		VALUE(UVERBS_ATTR_CREATE_WQ_TYPE, (uint64_t)IBV_WQT_RQ),
		VALUE(UVERBS_ATTR_CREATE_WQ_USER_HANDLE, (uint64_t)0),
		VALUE(UVERBS_ATTR_CREATE_WQ_MAX_WR, 1),
		VALUE(UVERBS_ATTR_CREATE_WQ_MAX_SGE, 1),
		VALUE(UVERBS_ATTR_CREATE_WQ_FLAGS, 0),
		POINTER(UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR, granted[0]),
		POINTER(UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE, granted[1]),
		POINTER(UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, granted[2]),
		POINTER(UVERBS_ATTR_UHW_IN, driver),
		OBJECT(UVERBS_ATTR_CREATE_WQ_CQ_HANDLE, local.cq->handle),
	};

	return call_method(UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE, attrs, ARRAY_SIZE(attrs) - !with_cq);
}

static void needs_a_cq(void)
{
	open_port();
	CHECK_OK(try_queue(true));
	CHECK_EQ(try_queue(false), EINVAL);
}

const struct test_case cases[] = {
	CASE(needs_a_cq),
	{}
};
