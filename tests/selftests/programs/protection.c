// SPDX-License-Identifier: GPL-2.0
/* Keys: what regions and windows let the peer do, and what they do not. */
#include "support/node.h"

/* The peer writes to the card under test, on QPs of its own: a refusal ends them. */
static void expect_write(uint32_t rkey, uint8_t *target, size_t size, enum ibv_wc_status status)
{
	struct ibv_sge sge = piece(&remote, 0, size);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &sge, &local);
	uint32_t seed = next_random();

	if (!remote.qp || query_qp(remote.qp).qp_state != IBV_QPS_RTS) {
		local.qp = create_qp(&local, IBV_QPT_RC);
		remote.qp = create_qp(&remote, IBV_QPT_RC);
		connect_qps(&local, &remote);
	}
	memset(target, 0, size);
	fill(remote.buffer, size, seed);
	wr.wr.rdma.rkey = rkey;
	wr.wr.rdma.remote_addr = (uintptr_t)target;
	perform(&remote, &wr, status);
	CHECK(status == IBV_WC_SUCCESS ? is_filled(target, size, seed) : is_zero(target, size));
}

#define ALLOWED IBV_WC_SUCCESS
#define DENIED IBV_WC_REM_ACCESS_ERR

static void region_bounds(void)
{
	struct ibv_mr *mr;

	open_nodes();
	mr = CHECK(ibv_reg_mr(local.pd, local.buffer + 100, 200, FULL_ACCESS));
	expect_write(mr->rkey, local.buffer + 100, 200, ALLOWED);
	expect_write(mr->rkey, local.buffer + 99, 200, DENIED);
	expect_write(mr->rkey, local.buffer + 101, 200, DENIED);
}

static void region_rights(void)
{
	struct ibv_mr *mr;

	open_nodes();
	mr = CHECK(ibv_reg_mr(local.pd, local.buffer, PAGE, FULL_ACCESS & ~IBV_ACCESS_REMOTE_WRITE));
	expect_write(mr->rkey, local.buffer, 8, DENIED);
	CHECK(expect_async_event(local.context, IBV_EVENT_QP_ACCESS_ERR).element.qp == local.qp);
}

static void region_of_another_context(void)
{
	struct node other = {};

	open_nodes();
	open_node(&other, device_name);
	expect_write(other.mr->rkey, other.buffer, 8, DENIED);
}

static void stale_key(void)
{
	uint32_t rkey;

	open_nodes();
	rkey = local.mr->rkey;
	expect_write(rkey, local.buffer, 8, ALLOWED);
	CHECK_OK(ibv_dereg_mr(local.mr));
	/* A new region over the same memory must not revive the key. */
	local.mr = CHECK(ibv_reg_mr(local.pd, local.buffer, BUFFER_SIZE, FULL_ACCESS));
	expect_write(rkey, local.buffer, 8, DENIED);
}

static void wrong_local_key(void)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	connect_nodes(IBV_QPT_RC);
	sge = piece(&local, 0, 8);
	sge.lkey ^= 0x80000000;
	wr = request(IBV_WR_RDMA_WRITE, &sge, &remote);
	perform(&local, &wr, IBV_WC_LOC_PROT_ERR);
}

static void region_at_another_address(void)
{
	const uint64_t iova = 0x7700000123;
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	connect_nodes(IBV_QPT_RC);
	sge.addr = iova;
	sge.length = 3 * PAGE;
	sge.lkey = CHECK(ibv_reg_mr_iova(local.pd, local.buffer + 0x123, 3 * PAGE, iova, 0))->lkey;
	fill(local.buffer + 0x123, 3 * PAGE, 1);
	wr = request(IBV_WR_RDMA_WRITE, &sge, &remote);
	perform(&local, &wr, IBV_WC_SUCCESS);
	CHECK(is_filled(remote.buffer, 3 * PAGE, 1));
}

static void reregister_rights(void)
{
	open_nodes();
	CHECK_OK(ibv_rereg_mr(local.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
			      IBV_ACCESS_LOCAL_WRITE));
	expect_write(local.mr->rkey, local.buffer, 8, DENIED);
	CHECK_OK(ibv_rereg_mr(local.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS));
	expect_write(local.mr->rkey, local.buffer, 8, ALLOWED);
}

static void reregister_translation(void)
{
	uint8_t *other = scattered_pages(40);

	open_nodes();
	CHECK_OK(ibv_rereg_mr(local.mr, IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS,
			      NULL, other + 5, 39 * PAGE, FULL_ACCESS));
	expect_write(local.mr->rkey, other + 30 * PAGE, 5 * PAGE, ALLOWED);
	expect_write(local.mr->rkey, local.buffer, 8, DENIED);
}

static void reregister_domain(void)
{
	struct ibv_pd *other;

	open_nodes();
	other = CHECK(ibv_alloc_pd(local.context));
	CHECK_OK(ibv_rereg_mr(local.mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, 0));
	expect_write(local.mr->rkey, local.buffer, 8, DENIED);
	local.pd = other;
	expect_write(local.mr->rkey, local.buffer, 8, ALLOWED);
}

/* Connects, and prepares a window on part of a region that is itself closed to the peer. */
static struct ibv_mw *make_window(enum ibv_mw_type type, struct ibv_mw_bind_info *info)
{
	connect_nodes(IBV_QPT_RC);
	if (!card_has(MEMORY_WINDOWS, local.limits.device_cap_flags & IBV_DEVICE_MEM_WINDOW))
		SKIP("the card has no memory windows");
	*info = (struct ibv_mw_bind_info){
		.mr = CHECK(ibv_reg_mr(local.pd, local.buffer, BUFFER_SIZE,
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)),
		.addr = (uintptr_t)local.buffer + 5000,
		.length = 6000,
		.mw_access_flags = IBV_ACCESS_REMOTE_WRITE,
	};
	return CHECK(ibv_alloc_mw(local.pd, type));
}

static void window_of_type_1(void)
{
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED };
	struct ibv_mw *window = make_window(IBV_MW_TYPE_1, &bind.bind_info);

	CHECK_OK(ibv_bind_mw(local.qp, window, &bind));
	CHECK_EQ(expect_completion(local.cq, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
	expect_write(window->rkey, local.buffer + 5000, 6000, ALLOWED);
	expect_write(window->rkey, local.buffer + 5000, 6001, DENIED);

	CHECK(ibv_dereg_mr(bind.bind_info.mr) != 0);
	expect_write(window->rkey, local.buffer + 5000, 8, ALLOWED);
	CHECK_OK(ibv_dealloc_mw(window));
	CHECK_OK(ibv_dereg_mr(bind.bind_info.mr));
}

/* Returns the window's key, which works. */
static uint32_t bind_type_2(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED };

	wr.bind_mw.mw = make_window(IBV_MW_TYPE_2, &wr.bind_mw.bind_info);
	wr.bind_mw.rkey = ibv_inc_rkey(wr.bind_mw.mw->rkey);
	perform(&local, &wr, IBV_WC_SUCCESS);
	expect_write(wr.bind_mw.rkey, local.buffer + 5000, 6000, ALLOWED);
	return wr.bind_mw.rkey;
}

static void window_of_type_2_invalidated_locally(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED };

	wr.invalidate_rkey = bind_type_2();
	CHECK_EQ(perform(&local, &wr, IBV_WC_SUCCESS).opcode, IBV_WC_LOCAL_INV);
	expect_write(wr.invalidate_rkey, local.buffer + 5000, 8, DENIED);
}

static void window_of_type_2_invalidated_by_a_send(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_INV, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_wc wc;

	wr.invalidate_rkey = bind_type_2();
	post_receive(local.qp, piece(&local, 0, 8), 0);
	perform(&remote, &wr, IBV_WC_SUCCESS);
	wc = expect_completion(local.cq, IBV_WC_SUCCESS);
	CHECK(wc.wc_flags & IBV_WC_WITH_INV);
	CHECK_EQ(wc.invalidated_rkey, wr.invalidate_rkey);
	expect_write(wr.invalidate_rkey, local.buffer + 5000, 8, DENIED);
}

const struct test_case cases[] = {
	CASE(region_bounds),
	CASE(region_rights),
	CASE(region_of_another_context),
	CASE(stale_key),
	CASE(wrong_local_key),
	CASE(region_at_another_address),
	CASE(reregister_rights),
	CASE(reregister_translation),
	CASE(reregister_domain),
	CASE(window_of_type_1),
	CASE(window_of_type_2_invalidated_locally),
	CASE(window_of_type_2_invalidated_by_a_send),
	{}
};
