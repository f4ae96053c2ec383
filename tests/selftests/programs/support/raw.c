// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "raw.h"

int send_command_to(int file, int command, void *request, size_t size, void *reply, size_t reply_size)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		uint64_t body[64];
	} message = {
		.header = { command, (sizeof(message.header) + size) / 4, reply_size / 4 },
	};

	memcpy(message.body, request, size);
	if (reply)
		message.body[0] = (uintptr_t)reply;
	return write(file, &message, sizeof(message.header) + size) < 0 ? errno : 0;
}

int send_command(int command, void *request, size_t size, void *reply, size_t reply_size)
{
	return send_command_to(local.context->cmd_fd, command, request, size, reply, reply_size);
}

void destroy(int command, uint32_t handle)
{
	struct ib_uverbs_destroy_qp request = { .qp_handle = handle };
	uint64_t reply;

	CHECK_OK(send_command(command, &request, sizeof(request), &reply, sizeof(reply)));
}

qp_command good_qp(void *queue, void *doorbell)
{
	qp_command command = { .driver = {
		.buf_addr = (uintptr_t)queue,
		.db_addr = (uintptr_t)doorbell,
		.log_sq_bb_count = 6,
		.log_sq_stride = 6,
	} };

	command.core.pd_handle = local.pd->handle;
	command.core.send_cq_handle = command.core.recv_cq_handle = local.cq->handle;
	command.core.qp_type = IBV_QPT_UD;
	command.core.max_send_wr = command.core.max_recv_wr = 4;
	command.core.max_send_sge = command.core.max_recv_sge = 1;
	return command;
}
