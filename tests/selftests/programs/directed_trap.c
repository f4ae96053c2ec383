// SPDX-License-Identifier: GPL-2.0
/* A trap that looks like firmware's, but has a directed route which ends at its own port. */
#include <fcntl.h>
#include <rdma/ib_user_mad.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "support/harness.h"

#define DIRECTED_ROUTE 0x81
#define TRAP 0x05
#define NOTICE 0x02

/* The argument is N of /dev/infiniband/umadN. */
static void send_directed_trap(void)
{
	struct ib_user_mad_reg_req agent = { .qpn = 0 };
	struct {
		struct ib_user_mad_hdr header;
		/* The hop pointer is past a route of no hops, and the source LID is zero. */
		uint8_t smp[256];
	} trap = { .smp = { 1, DIRECTED_ROUTE, 1, TRAP, [6] = 1, [17] = NOTICE } };
	char path[64];
	int file;

	snprintf(path, sizeof(path), "/dev/infiniband/umad%lu", argument(0));
	file = open(path, O_RDWR);
	CHECK(file >= 0);
	CHECK_OK(ioctl(file, IB_USER_MAD_ENABLE_PKEY));
	CHECK_OK(ioctl(file, IB_USER_MAD_REGISTER_AGENT, &agent));
	trap.header.id = agent.id;
	trap.header.lid = 0xffff;
	CHECK_EQ(write(file, &trap, sizeof(trap)), sizeof(trap));
}

const struct test_case cases[] = {
	SCRIPTED_CASE(send_directed_trap),
	{}
};
