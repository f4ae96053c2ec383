// SPDX-License-Identifier: GPL-2.0
/*
 * Commands written straight to the uverbs device, past the library's checks. Each
 * must give an error or an object that can be used and destroyed.
 */
#include <sys/mman.h>

#include "support/raw.h"

/* Enough for the largest queue that these cases may be granted. */
#define QUEUE_BYTES (40UL << 20)

static uint8_t *queue, *doorbell, *read_only, *unmapped;

static void prepare(void)
{
	open_node(&local, device_name);
	queue = mmap(NULL, QUEUE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	doorbell = scattered_pages(1);
	read_only = scattered_pages(2);
	unmapped = read_only + PAGE;
	CHECK(queue != MAP_FAILED);
	CHECK_OK(mprotect(read_only, PAGE, PROT_READ));
	CHECK_OK(munmap(unmapped, PAGE));
}

/* A QP that is granted must also be one that the card accepts. */
static int try_sized_qp(qp_command command, size_t size)
{
	struct ib_uverbs_modify_qp start = {
		.attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
	};
	bool is_raw = command.core.qp_type == IBV_QPT_RAW_PACKET;
	struct ib_uverbs_create_qp_resp reply;
	int error = send_command(IB_USER_VERBS_CMD_CREATE_QP, &command, size, &reply, sizeof(reply));

	if (error)
		return error;
	start.qp_handle = reply.qp_handle;
	if (is_raw)
		start.attr_mask = IBV_QP_STATE | IBV_QP_PORT;
	/* As in the C driver, a raw packet QP is granted, and then refused an InfiniBand port. */
	CHECK_EQ(send_command(IB_USER_VERBS_CMD_MODIFY_QP, &start, sizeof(start), NULL, 0),
		 is_raw ? EINVAL : 0);
	destroy(IB_USER_VERBS_CMD_DESTROY_QP, reply.qp_handle);
	return 0;
}

#define TRY_QP_WITH(field, value) ({ \
	qp_command changed = good_qp(queue, doorbell); \
	changed.field = (value); \
	try_sized_qp(changed, PROPER_SIZE(changed)); \
})

static void every_send_queue_size(void)
{
	prepare();
	for (int log = 0; log < 256; log++) {
		int error = TRY_QP_WITH(driver.log_sq_bb_count, log);

		printf("log_sq_bb_count %d\n", log);
		if (log >= 6 && log <= 14)
			CHECK_OK(error);
		else if (log > 14 || error)
			CHECK_EQ(error, EINVAL);
	}
}

static void every_send_queue_stride(void)
{
	prepare();
	for (int log = 0; log < 256; log++) {
		printf("log_sq_stride %d\n", log);
		CHECK_EQ(TRY_QP_WITH(driver.log_sq_stride, log), log >= 6 && log <= 10 ? 0 : EINVAL);
	}
}

static void qp_over_each_limit(void)
{
	prepare();
	CHECK_EQ(TRY_QP_WITH(core.max_recv_wr, local.limits.max_qp_wr + 1), EINVAL);
	CHECK_EQ(TRY_QP_WITH(core.max_recv_sge, local.limits.max_sge + 1), EINVAL);
	CHECK_EQ(TRY_QP_WITH(core.max_recv_wr, UINT32_MAX), EINVAL);
	CHECK_EQ(TRY_QP_WITH(core.max_recv_sge, UINT32_MAX), EINVAL);
	CHECK_EQ(TRY_QP_WITH(driver.log_sq_bb_count, 15), EINVAL);
	CHECK_EQ(TRY_QP_WITH(driver.log_sq_stride, 11), EINVAL);
}

static void qp_counts_at_their_edges(void)
{
	prepare();
	CHECK_OK(TRY_QP_WITH(core.max_recv_wr, local.limits.max_qp_wr));
	CHECK_OK(TRY_QP_WITH(core.max_recv_sge, local.limits.max_sge));
	CHECK_EQ(TRY_QP_WITH(core.max_recv_wr, 0), EINVAL);
	CHECK_EQ(TRY_QP_WITH(core.max_recv_sge, 0), EINVAL);
	CHECK_OK(TRY_QP_WITH(core.qp_type, IBV_QPT_RAW_PACKET));
	CHECK(TRY_QP_WITH(core.qp_type, 0));
	CHECK(TRY_QP_WITH(core.qp_type, 1));
}

static void qp_with_bad_buffers(void)
{
	prepare();
	CHECK_EQ(TRY_QP_WITH(driver.buf_addr, 0), EFAULT);
	CHECK_EQ(TRY_QP_WITH(driver.buf_addr, (uintptr_t)unmapped), EFAULT);
	CHECK_EQ(TRY_QP_WITH(driver.db_addr, (uintptr_t)unmapped), EFAULT);
	CHECK(TRY_QP_WITH(driver.buf_addr, -PAGE));
	CHECK(TRY_QP_WITH(driver.db_addr, -4UL));
	/* The card ignores an address's low bits, or reads on into the next page. */
	CHECK_EQ(TRY_QP_WITH(driver.db_addr, (uintptr_t)doorbell + PAGE - 1), EINVAL);
	/* A program may aim the card at its own memory as it likes. */
	CHECK_OK(TRY_QP_WITH(driver.db_addr, (uintptr_t)queue));
}

static void qp_with_short_and_long_driver_data(void)
{
	qp_command command;

	prepare();
	command = good_qp(queue, doorbell);
	for (size_t size = 0; size < 20; size += 4)
		CHECK(try_sized_qp(command, sizeof(command.core) + size));
	/* Libraries from before inl_recv_sz existed send the same size, with zeros. */
	CHECK_OK(try_sized_qp(command, PROPER_SIZE(command)));
	CHECK_OK(try_sized_qp(command, sizeof(command)));
	CHECK(TRY_QP_WITH(driver.inl_recv_sz, UINT32_MAX));
}

/* As in the C driver, this byte means nothing: the first providers left it unset. */
static void qp_with_reserved_bits(void)
{
	prepare();
	for (int bit = 0; bit < 8; bit++) {
		CHECK_OK(TRY_QP_WITH(driver.reserved, 1 << bit));
		CHECK_OK(TRY_QP_WITH(driver.sq_no_prefetch, 1 << bit));
	}
}

static void qp_with_unknown_driver_data(void)
{
	qp_command command;

	prepare();
	command = good_qp(queue, doorbell);
	command.excess = 1;
	CHECK_EQ(try_sized_qp(command, sizeof(command)), EOPNOTSUPP);
}

static int try_cq(uint32_t entries, const void *buffer, const void *record)
{
	cq_command command = { .driver = { (uintptr_t)buffer, (uintptr_t)record } };
	union { struct ib_uverbs_create_cq_resp core; uint64_t room[2]; } reply;
	int error;

	command.core.cqe = entries;
	command.core.comp_channel = -1;
	error = send_command(IB_USER_VERBS_CMD_CREATE_CQ, &command, PROPER_SIZE(command), &reply,
			     sizeof(reply));
	if (!error)
		destroy(IB_USER_VERBS_CMD_DESTROY_CQ, reply.core.cq_handle);
	return error;
}

static void cq_with_bad_sizes_and_buffers(void)
{
	prepare();
	CHECK_OK(try_cq(1, queue, doorbell));
	CHECK_EQ(try_cq(0, queue, doorbell), EINVAL);
	CHECK_EQ(try_cq(local.limits.max_cqe + 1, queue, doorbell), EINVAL);
	CHECK_EQ(try_cq(INT32_MAX, queue, doorbell), EINVAL);
	CHECK_EQ(try_cq(UINT32_MAX, queue, doorbell), EINVAL);
	CHECK_EQ(try_cq(1, unmapped, doorbell), EFAULT);
	CHECK_EQ(try_cq(1, queue, unmapped), EFAULT);
	/* The card writes completions, so this would get round the protection. */
	CHECK_EQ(try_cq(1, read_only, doorbell), EFAULT);
	CHECK(try_cq(1000, (void *)-PAGE, doorbell));
}

static int try_srq(uint32_t depth, uint32_t entries, const void *buffer)
{
	srq_command command = { .driver = { (uintptr_t)buffer, (uintptr_t)doorbell } };
	union { struct ib_uverbs_create_srq_resp core; uint64_t room[3]; } reply;
	int error;

	command.core.pd_handle = local.pd->handle;
	command.core.max_wr = depth;
	command.core.max_sge = entries;
	error = send_command(IB_USER_VERBS_CMD_CREATE_SRQ, &command, PROPER_SIZE(command), &reply,
			     sizeof(reply));
	if (!error)
		destroy(IB_USER_VERBS_CMD_DESTROY_SRQ, reply.core.srq_handle);
	return error;
}

/* The driver data names no ring. */
static int try_cq_at(void *buffer, uint64_t length)
{
	/* Newer than the headers. */
	enum { BUFFER_VA = UVERBS_ATTR_CREATE_CQ_EVENT_FD + 1, BUFFER_LENGTH };
	struct mlx4_ib_create_cq driver = { .db_addr = (uintptr_t)doorbell };
	struct mlx4_ib_create_cq_resp reply;
	uint32_t granted;
	struct ib_uverbs_attr attrs[] = {
		OBJECT(UVERBS_ATTR_CREATE_CQ_HANDLE, 0),
		VALUE(UVERBS_ATTR_CREATE_CQ_CQE, 255),
		VALUE(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, (uint64_t)0),
		VALUE(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, 0),
		VALUE(BUFFER_VA, (uintptr_t)buffer),
		VALUE(BUFFER_LENGTH, length),
		POINTER(UVERBS_ATTR_CREATE_CQ_RESP_CQE, granted),
		POINTER(UVERBS_ATTR_UHW_IN, driver),
		POINTER(UVERBS_ATTR_UHW_OUT, reply),
	};
	int error = call_method(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, attrs, ARRAY_SIZE(attrs));

	if (!error)
		destroy(IB_USER_VERBS_CMD_DESTROY_CQ, attrs[0].data);
	return error;
}

static void cq_with_its_buffer_in_attributes(void)
{
	int error;

	prepare();
	CHECK_EQ(try_cq_at(queue, PAGE), EINVAL);
	CHECK_EQ(try_cq_at(unmapped, 16 * PAGE), EFAULT);
	error = try_cq_at(queue, 16 * PAGE);
	if (card_has(SOFTWARE_CQ_INIT, error == EOPNOTSUPP))
		return;
	CHECK_OK(error);
	/* Firmware has marked the entries as its own. */
	CHECK(!is_zero(queue + PAGE, PAGE));
}

static void srq_with_bad_sizes_and_buffers(void)
{
	prepare();
	CHECK_OK(try_srq(local.limits.max_srq_wr, local.limits.max_srq_sge, queue));
	CHECK_EQ(try_srq(local.limits.max_srq_wr + 1, 1, queue), EINVAL);
	CHECK_EQ(try_srq(1, local.limits.max_srq_sge + 1, queue), EINVAL);
	CHECK_EQ(try_srq(UINT32_MAX, UINT32_MAX, queue), EINVAL);
	CHECK_EQ(try_srq(1, 1, unmapped), EFAULT);
	CHECK(try_srq(0, 0, queue) == 0 || errno == EINVAL);
}

static void region_with_bad_ranges(void)
{
	prepare();
	CHECK(!ibv_reg_mr(local.pd, unmapped, 1, 0));
	CHECK(!ibv_reg_mr(local.pd, read_only, PAGE + 1, 0));
	CHECK(!ibv_reg_mr(local.pd, read_only, PAGE, IBV_ACCESS_LOCAL_WRITE));
	CHECK(!ibv_reg_mr(local.pd, queue, -1UL, 0));
	CHECK(!ibv_reg_mr(local.pd, queue, -(uintptr_t)queue + PAGE, 0));
	CHECK(!ibv_reg_mr(local.pd, queue, PAGE, IBV_ACCESS_REMOTE_WRITE));
	CHECK(!ibv_reg_mr(local.pd, queue, PAGE, IBV_ACCESS_ON_DEMAND));
	CHECK(ibv_reg_mr(local.pd, read_only, PAGE, IBV_ACCESS_REMOTE_READ));
}

static void path_with_bad_indices(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_1024 };
	const int rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	struct ibv_qp_attr good, bad;

	prepare();
	local.qp = create_qp(&local, IBV_QPT_RC);
	CHECK_OK(ibv_modify_qp(local.qp, &attr,
			       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	good = attr;
	good.qp_state = IBV_QPS_RTR;
	good.ah_attr = good.alt_ah_attr = path_to(&local, 1);
	good.alt_port_num = 1;

#define REFUSED_WITH(mask, changes) \
	do { bad = good; changes; CHECK(ibv_modify_qp(local.qp, &bad, rtr | (mask))); } while (0)
	REFUSED_WITH(0, bad.ah_attr.port_num = 3);
	REFUSED_WITH(0, (bad.ah_attr.is_global = 1, bad.ah_attr.grh.sgid_index = 255));
	REFUSED_WITH(0, bad.path_mtu = 0);
	REFUSED_WITH(0, bad.path_mtu = IBV_MTU_4096 + 1);
	REFUSED_WITH(0, bad.max_dest_rd_atomic = local.limits.max_qp_rd_atom + 1);
	REFUSED_WITH(IBV_QP_PKEY_INDEX, bad.pkey_index = UINT16_MAX);
	REFUSED_WITH(IBV_QP_ALT_PATH, bad.alt_pkey_index = UINT16_MAX);
	REFUSED_WITH(IBV_QP_ALT_PATH, bad.alt_port_num = bad.alt_ah_attr.port_num = 3);
	CHECK_OK(ibv_modify_qp(local.qp, &good, rtr));
}

const struct test_case cases[] = {
	CASE(every_send_queue_size),
	CASE(every_send_queue_stride),
	CASE(qp_counts_at_their_edges),
	CASE(qp_with_bad_buffers),
	CASE(qp_with_short_and_long_driver_data),
	CASE(qp_with_reserved_bits),
	CASE(qp_with_unknown_driver_data),
	CASE(cq_with_bad_sizes_and_buffers),
	CASE(cq_with_its_buffer_in_attributes),
	CASE(srq_with_bad_sizes_and_buffers),
	CASE(region_with_bad_ranges),
	CASE(path_with_bad_indices),
	SCRIPTED_CASE(qp_over_each_limit),
	/* What every case does besides, for scripts that count commands. */
	{ "nothing", prepare, true },
	{}
};
