/* SPDX-License-Identifier: GPL-2.0 */
/* Commands written straight to the uverbs device of the local node. */
#ifndef RAW_H
#define RAW_H

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx4-abi.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "node.h"

/* The core's part of each command ends in a flexible array, so it cannot be a member. */
#define WITH_DRIVER_DATA(core_type, driver_type) \
	union { \
		core_type core; \
		struct { \
			uint8_t skip[sizeof(core_type)]; \
			driver_type driver; \
			uint64_t excess; \
		}; \
	}

typedef WITH_DRIVER_DATA(struct ib_uverbs_create_qp, struct mlx4_ib_create_qp) qp_command;
typedef WITH_DRIVER_DATA(struct ib_uverbs_create_cq, struct mlx4_ib_create_cq) cq_command;
typedef WITH_DRIVER_DATA(struct ib_uverbs_create_srq, struct mlx4_ib_create_srq) srq_command;

#define PROPER_SIZE(command) (sizeof(command) - sizeof((command).excess))

/* Returns 0 or an errno. A request starts with the address of its reply, if it has one. */
int send_command(int command, void *request, size_t size, void *reply, size_t reply_size);
int send_command_to(int file, int command, void *request, size_t size, void *reply, size_t reply_size);
/* Destroys a QP, a CQ or an SRQ. */
void destroy(int command, uint32_t handle);
qp_command good_qp(void *queue, void *doorbell);

#define VALUE(id, value) { .attr_id = id, .len = sizeof(value), .data = value }
#define POINTER(id, target) { .attr_id = id, .len = sizeof(target), .data = (uintptr_t)&target }
#define OBJECT(id, handle) { .attr_id = id, .data = handle }

/* The same by ioctl. The kernel's answers, such as a new handle, are copied back to the attributes. */
int call_method(int object, int method, struct ib_uverbs_attr *attrs, size_t count);

struct raw_context {
	int file, events;
	void *doorbells;
};

/*
 * For a context that the driver may refuse: the library asks by ioctl, and ib_core then leaks a
 * reference to the task. Sets errno if it returns false.
 */
bool open_raw_context(struct ibv_device *device, struct raw_context *context);
int close_raw_context(struct raw_context *context);

#endif
