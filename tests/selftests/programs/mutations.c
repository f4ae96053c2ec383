// SPDX-License-Identifier: GPL-2.0
/*
 * Good commands with a few bytes changed, seeded. Each must be granted, or else be refused before
 * the driver has sent the card any command.
 */
#include <limits.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/raw.h"

/* Far from all else, so that a changed address lies in here or is unmapped. */
#define ARENA ((uint8_t *)0x123400000000)
#define ARENA_SIZE (2UL << 20)
#define DOORBELL (ARENA + ARENA_SIZE - PAGE)
/* A request's first field is the address of its reply. */
#define AFTER_REPLY 8

static char statistics[PATH_MAX];
static int granted, refused;

static long commands_sent(void)
{
	FILE *file = CHECK(fopen(statistics, "r"));
	long count, total = 0;
	char line[256];

	while (fgets(line, sizeof(line), file))
		if (sscanf(line, "%*s %ld", &count) == 1)
			total += count;
	fclose(file);
	return CHECK(total);
}

static void change_bytes(uint8_t *bytes, size_t size)
{
	static const uint8_t edges[] = { 0, 1, 2, 3, 0x7f, 0x80, 0xfe, 0xff };

	for (int left = 1 + next_random() % 3; left; left--) {
		uint8_t *byte = &bytes[next_random() % size];

		switch (next_random() % 3) {
		case 0:
			*byte = edges[next_random() % sizeof(edges)];
			break;
		case 1:
			*byte ^= 1 << next_random() % 8;
			break;
		default:
			*byte = next_random();
		}
	}
}

/* Changes the request from byte `first` on. Returns whether it was granted. */
static bool try_changed(int command, void *request, size_t first, size_t size, void *reply,
			size_t reply_size)
{
	long before = commands_sent();
	int error;

	change_bytes((uint8_t *)request + first, size - first);
	error = send_command(command, request, size, reply, reply_size);
	if (error && commands_sent() != before) {
		for (size_t i = 0; i < size; i++)
			fprintf(stderr, "%02x%c", ((uint8_t *)request)[i], i % 8 == 7 ? ' ' : '.');
		FAIL("uverbs command %d reached the card before error %d", command, error);
	}
	granted += !error;
	refused += !!error;
	return !error;
}

static void create_a_qp(void)
{
	qp_command command = good_qp(ARENA, DOORBELL);
	struct ib_uverbs_create_qp_resp reply;
	struct ib_uverbs_modify_qp start = {
		.attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
	};

	if (!try_changed(IB_USER_VERBS_CMD_CREATE_QP, &command,
			 offsetof(struct ib_uverbs_create_qp, max_send_wr), PROPER_SIZE(command),
			 &reply, sizeof(reply)))
		return;
	start.qp_handle = reply.qp_handle;
	start.attr_mask |= command.core.qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
	CHECK_OK(send_command(IB_USER_VERBS_CMD_MODIFY_QP, &start, sizeof(start), NULL, 0));
	destroy(IB_USER_VERBS_CMD_DESTROY_QP, reply.qp_handle);
}

static void create_a_cq(void)
{
	cq_command command = { .driver = { (uintptr_t)ARENA, (uintptr_t)DOORBELL } };
	union { struct ib_uverbs_create_cq_resp core; uint64_t room[2]; } reply;

	command.core.cqe = 100;
	command.core.comp_channel = -1;
	if (try_changed(IB_USER_VERBS_CMD_CREATE_CQ, &command, offsetof(struct ib_uverbs_create_cq, cqe),
			PROPER_SIZE(command), &reply, sizeof(reply)))
		destroy(IB_USER_VERBS_CMD_DESTROY_CQ, reply.core.cq_handle);
}

static void create_an_srq(void)
{
	srq_command command = { .driver = { (uintptr_t)ARENA, (uintptr_t)DOORBELL } };
	union { struct ib_uverbs_create_srq_resp core; uint64_t room[3]; } reply;

	command.core.pd_handle = local.pd->handle;
	command.core.max_wr = 31;
	command.core.max_sge = 2;
	if (try_changed(IB_USER_VERBS_CMD_CREATE_SRQ, &command,
			offsetof(struct ib_uverbs_create_srq, max_wr), PROPER_SIZE(command), &reply,
			sizeof(reply)))
		destroy(IB_USER_VERBS_CMD_DESTROY_SRQ, reply.core.srq_handle);
}

static void register_a_region(void)
{
	struct ib_uverbs_reg_mr_resp reply;
	struct ib_uverbs_reg_mr command = {
		.start = (uintptr_t)ARENA,
		.length = 3 * PAGE,
		.hca_va = (uintptr_t)ARENA,
		.pd_handle = local.pd->handle,
		.access_flags = FULL_ACCESS,
	};

	if (try_changed(IB_USER_VERBS_CMD_REG_MR, &command, AFTER_REPLY, sizeof(command), &reply,
			sizeof(reply)))
		CHECK_OK(send_command(IB_USER_VERBS_CMD_DEREG_MR, &reply.mr_handle,
				      sizeof(reply.mr_handle), NULL, 0));
}

/* One step on the way to RTS, with every optional attribute that the step takes. */
static void modify_a_qp(void)
{
	const struct ib_uverbs_qp_dest path = { .dlid = 1, .port_num = 1, .is_global = next_random() % 2 };
	const uint32_t masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_ALT_PATH |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | IBV_QP_PKEY_INDEX,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
	};
	struct ib_uverbs_modify_qp command = {
		.dest = path,
		.alt_dest = path,
		.qp_handle = local.qp->handle,
		.path_mtu = IBV_MTU_1024,
		.port_num = 1,
		.alt_port_num = 1,
	};
	unsigned int changed = next_random() % ARRAY_SIZE(masks);

	for (unsigned int step = 0; step <= changed; step++) {
		command.qp_state = IBV_QPS_INIT + step;
		command.attr_mask = IBV_QP_STATE | masks[step];
		if (step < changed)
			CHECK_OK(send_command(IB_USER_VERBS_CMD_MODIFY_QP, &command, sizeof(command), NULL, 0));
		else
			try_changed(IB_USER_VERBS_CMD_MODIFY_QP, &command, 0, sizeof(command), NULL, 0);
	}
	query_qp(local.qp);
	set_qp_state(local.qp, IBV_QPS_RESET);
}

/* Argument: how many. */
static void mutate(void)
{
	static void (*const attempts[])(void) = {
		create_a_qp, create_a_cq, create_an_srq, register_a_region, modify_a_qp, modify_a_qp,
	};
	char path[PATH_MAX];

	CHECK(mmap(ARENA, ARENA_SIZE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == ARENA);
	sprintf(path, "/sys/class/infiniband/%s/device", device_name);
	sprintf(statistics, "/sys/kernel/debug/rust_hca%s/commands", strrchr(CHECK(realpath(path, NULL)), '/'));
	open_node(&local, device_name);
	local.qp = create_qp(&local, IBV_QPT_RC);

	for (unsigned long i = 0; i < argument(0); i++)
		attempts[i % ARRAY_SIZE(attempts)]();
	CHECK(granted && refused);
	printf("%d were granted and %d refused\n", granted, refused);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(mutate),
	{}
};
