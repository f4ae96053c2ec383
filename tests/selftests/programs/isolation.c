// SPDX-License-Identifier: GPL-2.0
/* An unprivileged process on the same card as one of root's, whose keys and numbers it knows. */
#include <endian.h>
#include <infiniband/mlx4dv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/raw.h"

#define SECRET 7

/* Root's, as the child has inherited it. Its file is closed there. */
static struct node owner;

/* Runs `attempt` in a child with a context of its own, and checks that root's node is unharmed. */
static void run_as_nobody(void (*attempt)(void))
{
	int status;

	connect_nodes(IBV_QPT_RC);
	send_message(&local, &remote, 100);
	fill(local.buffer, BUFFER_SIZE, SECRET);
	CHECK_OK(ibv_req_notify_cq(local.cq, false));
	if (!fork()) {
		owner = local;
		close(local.context->cmd_fd);
		close(remote.context->cmd_fd);
		CHECK_OK(setgid(NOBODY));
		CHECK_OK(setuid(NOBODY));
		open_node(&local, device_name);
		attempt();
		exit(0);
	}
	CHECK(wait(&status) > 0);
	CHECK_EQ(status, 0);

	CHECK(is_filled(local.buffer, BUFFER_SIZE, SECRET));
	CHECK(!is_readable(local.channel->fd, QUIET_MS));
	send_message(&local, &remote, 100);
}

/* On a new connection within the context. */
static void expect_status(struct ibv_send_wr *wr, enum ibv_wc_status status)
{
	remote = local;
	remote.cq = CHECK(ibv_create_cq(local.context, 1, NULL, NULL, 0));
	remote.qp = create_qp(&remote, IBV_QPT_RC);
	local.qp = create_qp(&local, IBV_QPT_RC);
	connect_qps(&local, &remote);
	perform(&local, wr, status);
	CHECK(is_zero(local.buffer, BUFFER_SIZE));
}

static void use_keys(void)
{
	struct ibv_sge own = piece(&local, 0, 64), theirs = piece(&owner, 0, 64);
	struct ibv_send_wr wr;

	wr = request(IBV_WR_RDMA_WRITE, &own, &local);
	expect_status(&wr, IBV_WC_SUCCESS);
	wr = request(IBV_WR_RDMA_WRITE, &theirs, &local);
	expect_status(&wr, IBV_WC_LOC_PROT_ERR);
	wr = request(IBV_WR_RDMA_READ, &theirs, &local);
	expect_status(&wr, IBV_WC_LOC_PROT_ERR);
	wr = request(IBV_WR_RDMA_READ, &own, &owner);
	expect_status(&wr, IBV_WC_REM_ACCESS_ERR);
	wr = request(IBV_WR_RDMA_WRITE, &own, &owner);
	expect_status(&wr, IBV_WC_REM_ACCESS_ERR);
}

static void keys_of_another_user_open_nothing(void)
{
	run_as_nobody(use_keys);
}

/* The kernel's own key takes bus addresses. Cards report one of these for it. */
static void use_reserved_keys(void)
{
	static const uint32_t keys[] = { 0x100, 0x500, 0x8000 };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct ibv_sge physical = { .addr = 1 << 20, .length = 64, .lkey = keys[i] };
		struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &physical, &local);

		expect_status(&wr, IBV_WC_LOC_PROT_ERR);
	}
}

static void reserved_keys_open_nothing(void)
{
	run_as_nobody(use_reserved_keys);
}

/* This context has no QP, so every such handle is another's or nobody's. */
static void use_handles(void)
{
	uint64_t reply;

	for (uint32_t handle = 0; handle <= owner.qp->handle + 8; handle++) {
		struct ib_uverbs_modify_qp stop = {
			.qp_handle = handle,
			.attr_mask = IBV_QP_STATE,
			.qp_state = IBV_QPS_ERR,
		};
		struct ib_uverbs_destroy_qp end = { .qp_handle = handle };

		CHECK(send_command(IB_USER_VERBS_CMD_MODIFY_QP, &stop, sizeof(stop), NULL, 0));
		CHECK(send_command(IB_USER_VERBS_CMD_DESTROY_QP, &end, sizeof(end), &reply, sizeof(reply)));
	}
}

static void handles_of_another_user_mean_nothing(void)
{
	run_as_nobody(use_handles);
}

/* Rings the doorbells of the target's QP and CQ through this context's page. */
static void ring_doorbells(const struct node *target)
{
	struct mlx4dv_cq own = { .comp_mask = MLX4DV_CQ_MASK_UAR }, cq = {};
	struct mlx4dv_qp own_qp = {};
	struct mlx4dv_obj ours = { .qp = { local.qp, &own_qp }, .cq = { local.cq, &own } };
	struct mlx4dv_obj theirs = { .cq = { target->cq, &cq } };

	CHECK_OK(mlx4dv_init_obj(&ours, MLX4DV_OBJ_QP | MLX4DV_OBJ_CQ));
	CHECK_OK(mlx4dv_init_obj(&theirs, MLX4DV_OBJ_CQ));
	*(volatile uint32_t *)own_qp.sdb = htobe32(target->qp->qp_num << 8);
	/* With a consumer index of zero, a CQ that has ever had a completion fires at once. */
	*(volatile uint64_t *)(own.cq_uar + MLX4_CQ_DOORBELL) =
		htobe64((uint64_t)(cq.arm_sn << 28 | MLX4_CQ_DB_REQ_NOT | cq.cqn) << 32);
}

static void use_doorbells(void)
{
	struct ibv_sge own = piece(&local, 0, 64);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &own, &local);

	expect_status(&wr, IBV_WC_SUCCESS);
	ring_doorbells(&owner);
	ring_doorbells(&local);
	expect_cq_event(&local);
}

/* The model records the two foreign doorbells as violations, so tests/lab runs this one. */
static void doorbells_reach_no_other_user(void)
{
	run_as_nobody(use_doorbells);
}

const struct test_case cases[] = {
	CASE(keys_of_another_user_open_nothing),
	CASE(reserved_keys_open_nothing),
	CASE(handles_of_another_user_mean_nothing),
	SCRIPTED_CASE(doorbells_reach_no_other_user),
	{}
};
