// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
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

int call_method(int object, int method, struct ib_uverbs_attr *attrs, size_t count)
{
	size_t size = count * sizeof(*attrs);
	struct ib_uverbs_ioctl_hdr *request = CHECK(calloc(1, sizeof(*request) + size));
	int error;

	request->object_id = object;
	request->method_id = method;
	request->driver_id = RDMA_DRIVER_MLX4;
	request->num_attrs = count;
	request->length = sizeof(*request) + size;
	memcpy(request->attrs, attrs, size);
	error = ioctl(local.context->cmd_fd, RDMA_VERBS_IOCTL, request) ? errno : 0;
	memcpy(attrs, request->attrs, size);
	free(request);
	return error;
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

bool open_raw_context(struct ibv_device *device, struct raw_context *context)
{
	struct ib_uverbs_get_context request = {};
	union { struct ib_uverbs_get_context_resp core; uint64_t room[3]; } reply;
	char path[PATH_MAX];
	int error;

	sprintf(path, "/dev/infiniband/%s", device->dev_name);
	*context = (struct raw_context){ open(path, O_RDWR), -1, MAP_FAILED };
	if (!send_command_to(context->file, IB_USER_VERBS_CMD_GET_CONTEXT, &request, sizeof(request),
			     &reply, sizeof(reply))) {
		context->events = reply.core.async_fd;
		context->doorbells = mmap(NULL, SYSTEM_PAGE, PROT_WRITE, MAP_SHARED, context->file, 0);
	}
	if (context->doorbells != MAP_FAILED)
		return true;
	error = errno;
	close_raw_context(context);
	errno = error;
	return false;
}

int close_raw_context(struct raw_context *context)
{
	munmap(context->doorbells, SYSTEM_PAGE);
	close(context->events);
	return close(context->file);
}
