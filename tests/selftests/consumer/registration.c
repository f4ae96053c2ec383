// SPDX-License-Identifier: GPL-2.0
/* Fast registration, and the RDMA and atomic requests that use it. */
#include "consumer.h"

#define IOVA 0x4400000000ULL
#define MAPPED_PAGES 4

/* Makes the start of the end's buffer a region at IOVA, with its pages in reverse order. */
static int register_reversed(struct endpoint *end)
{
	struct scatterlist pages[MAPPED_PAGES];
	struct ib_reg_wr reg = {
		.wr = { .opcode = IB_WR_REG_MR, .send_flags = IB_SEND_SIGNALED },
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ |
			  IB_ACCESS_REMOTE_ATOMIC,
	};

	if (!end->mr)
		CREATE(end->mr, ib_alloc_mr(end->pd, IB_MR_TYPE_MEM_REG, MAPPED_PAGES));
	sg_init_table(pages, MAPPED_PAGES);
	for (int i = 0; i < MAPPED_PAGES; i++) {
		sg_dma_address(&pages[i]) = end->dma + (MAPPED_PAGES - 1 - i) * PAGE_SIZE;
		sg_dma_len(&pages[i]) = PAGE_SIZE;
	}
	CHECK_EQ(ib_map_mr_sg(end->mr, pages, MAPPED_PAGES, NULL, PAGE_SIZE), MAPPED_PAGES);
	end->mr->iova = IOVA;
	ib_update_fast_reg_key(end->mr, ib_inc_rkey(end->mr->rkey));
	reg.mr = end->mr;
	reg.key = end->mr->rkey;
	return perform(end, &reg.wr, IB_WC_SUCCESS);
}

static int access_region(struct endpoint *from, enum ib_wr_opcode opcode, u32 rkey,
			 enum ib_wc_status status)
{
	struct ib_sge sge = piece(from, 0, MAPPED_PAGES * PAGE_SIZE);
	struct ib_rdma_wr rdma = {
		.wr = { .opcode = opcode, .send_flags = IB_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = IOVA,
		.rkey = rkey,
	};

	return perform(from, &rdma.wr, status);
}

static int write_and_read_back(struct endpoint *from, struct endpoint *to, u32 seed)
{
	fill(from->buffer, MAPPED_PAGES * PAGE_SIZE, seed);
	CHECK_OK(access_region(from, IB_WR_RDMA_WRITE, to->mr->rkey, IB_WC_SUCCESS));
	for (int i = 0; i < MAPPED_PAGES; i++)
		CHECK_OK(memcmp(from->buffer + i * PAGE_SIZE,
				to->buffer + (MAPPED_PAGES - 1 - i) * PAGE_SIZE, PAGE_SIZE));
	memset(from->buffer, 0, BUFFER_SIZE);
	CHECK_OK(access_region(from, IB_WR_RDMA_READ, to->mr->rkey, IB_WC_SUCCESS));
	CHECK(is_filled(from->buffer, MAPPED_PAGES * PAGE_SIZE, seed));
	return 0;
}

/* The local card does a registration, a write, a read and an empty write. A script counts them. */
static int one_rdma_of_each_kind(struct rig *rig)
{
	struct ib_rdma_wr empty = {
		.wr = { .opcode = IB_WR_RDMA_WRITE, .send_flags = IB_SEND_SIGNALED },
		.remote_addr = IOVA,
	};

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	CHECK_OK(register_reversed(&rig->local));
	CHECK_OK(register_reversed(&rig->remote));
	CHECK_OK(write_and_read_back(&rig->local, &rig->remote, 1));
	empty.rkey = rig->remote.mr->rkey;
	return perform(&rig->local, &empty.wr, IB_WC_SUCCESS);
}

static int fast_registration_and_local_invalidate(struct rig *rig)
{
	struct ib_send_wr invalidate = { .opcode = IB_WR_LOCAL_INV, .send_flags = IB_SEND_SIGNALED };

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	for (int round = 0; round < 3; round++) {
		CHECK_OK(register_reversed(&rig->local));
		CHECK_OK(write_and_read_back(&rig->remote, &rig->local, round));
		invalidate.ex.invalidate_rkey = rig->local.mr->rkey;
		CHECK_OK(perform(&rig->local, &invalidate, IB_WC_SUCCESS));
	}
	return access_region(&rig->remote, IB_WR_RDMA_WRITE, rig->local.mr->rkey, IB_WC_REM_ACCESS_ERR);
}

static int send_with_invalidate(struct rig *rig)
{
	struct ib_ud_wr send;
	struct ib_wc wc;

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	CHECK_OK(register_reversed(&rig->remote));
	CHECK_OK(write_and_read_back(&rig->local, &rig->remote, 1));

	send = send_request(&rig->local, &rig->remote, NULL);
	send.wr.opcode = IB_WR_SEND_WITH_INV;
	send.wr.ex.invalidate_rkey = rig->remote.mr->rkey;
	CHECK_OK(post_receive(&rig->remote, piece(&rig->remote, 0, 8), 0));
	CHECK_OK(perform(&rig->local, &send.wr, IB_WC_SUCCESS));
	CHECK_OK(expect_completion(&rig->remote, IB_WC_SUCCESS, &wc));
	CHECK(wc.wc_flags & IB_WC_WITH_INVALIDATE);
	CHECK_EQ(wc.ex.invalidate_rkey, rig->remote.mr->rkey);
	return access_region(&rig->local, IB_WR_RDMA_READ, rig->remote.mr->rkey, IB_WC_REM_ACCESS_ERR);
}

static int fenced_send_waits_for_a_read(struct rig *rig)
{
	struct ib_sge sge = piece(&rig->local, 0, 64);
	struct ib_rdma_wr read = {
		.wr = { .opcode = IB_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = IOVA,
	};
	struct ib_ud_wr send;
	struct ib_wc wc;

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	CHECK_OK(register_reversed(&rig->remote));
	fill(rig->remote.buffer + (MAPPED_PAGES - 1) * PAGE_SIZE, sge.length, 1);
	send = send_request(&rig->local, &rig->remote, &sge);
	send.wr.send_flags |= IB_SEND_FENCE;
	read.rkey = rig->remote.mr->rkey;
	read.wr.next = &send.wr;

	CHECK_OK(post_receive(&rig->remote, piece(&rig->remote, 0, sge.length), 0));
	CHECK_OK(perform(&rig->local, &read.wr, IB_WC_SUCCESS));
	CHECK_OK(expect_completion(&rig->remote, IB_WC_SUCCESS, &wc));
	CHECK(is_filled(rig->remote.buffer, sge.length, 1));
	return 0;
}

static int atomics_plain_and_masked(struct rig *rig)
{
	static const struct {
		enum ib_wr_opcode opcode;
		u64 before, compare_add, compare_add_mask, swap, swap_mask, after;
	} steps[] = {
		{ IB_WR_ATOMIC_FETCH_AND_ADD, 0xffffffff, 1, 0, 0, 0, 0x100000000 },
		{ IB_WR_ATOMIC_CMP_AND_SWP, 5, 5, 0, 9, 0, 9 },
		{ IB_WR_ATOMIC_CMP_AND_SWP, 5, 6, 0, 9, 0, 5 },
		{ IB_WR_MASKED_ATOMIC_CMP_AND_SWP, 0x1234, 0xff34, 0x00ff, 0xabcd, 0xff00, 0xab34 },
		{ IB_WR_MASKED_ATOMIC_CMP_AND_SWP, 0x1234, 0xff35, 0x00ff, 0xabcd, 0xff00, 0x1234 },
		/* No carry leaves a bit of the mask. */
		{ IB_WR_MASKED_ATOMIC_FETCH_AND_ADD, 0x01ff, 0x0101, 0x0080, 0, 0, 0x0200 },
	};
	u64 *target = (u64 *)(rig->remote.buffer + (MAPPED_PAGES - 1) * PAGE_SIZE);
	struct ib_sge sge = piece(&rig->local, 0, 8);

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	CHECK_OK(register_reversed(&rig->remote));
	for (int i = 0; i < ARRAY_SIZE(steps); i++) {
		struct ib_atomic_wr atomic = {
			.wr = {
				.opcode = steps[i].opcode,
				.send_flags = IB_SEND_SIGNALED,
				.sg_list = &sge,
				.num_sge = 1,
			},
			.remote_addr = IOVA,
			.rkey = rig->remote.mr->rkey,
			.compare_add = steps[i].compare_add,
			.compare_add_mask = steps[i].compare_add_mask,
			.swap = steps[i].swap,
			.swap_mask = steps[i].swap_mask,
		};

		*target = steps[i].before;
		CHECK_OK(perform(&rig->local, &atomic.wr, IB_WC_SUCCESS));
		CHECK_EQ(*(u64 *)rig->local.buffer, steps[i].before);
		CHECK_EQ(*target, steps[i].after);
	}
	return 0;
}

const struct consumer_case registration_cases[] = {
	CASE(fast_registration_and_local_invalidate),
	SCRIPTED_CASE(one_rdma_of_each_kind),
	CASE(send_with_invalidate),
	CASE(fenced_send_waits_for_a_read),
	CASE(atomics_plain_and_masked),
	{}
};
