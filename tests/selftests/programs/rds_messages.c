// SPDX-License-Identifier: GPL-2.0
/* RDS over InfiniBand, from 192.0.2.1 to 192.0.2.2. Both addresses are local. */
#include <arpa/inet.h>
#include <linux/rds.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/harness.h"

#define PORT 4000
#define REGIONS 4

static struct sockaddr_in address_of(const char *host)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET, .sin_port = htons(PORT), .sin_addr.s_addr = inet_addr(host),
	};
}

static int open_socket(struct sockaddr_in address)
{
	int file = socket(AF_RDS, SOCK_SEQPACKET, 0), transport = RDS_TRANS_IB;
	struct timeval patience = { .tv_sec = argument(0) };

	CHECK(file >= 0);
	CHECK_OK(setsockopt(file, SOL_RDS, SO_RDS_TRANSPORT, &transport, sizeof(transport)));
	CHECK_OK(setsockopt(file, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)));
	CHECK_OK(bind(file, (struct sockaddr *)&address, sizeof(address)));
	return file;
}

/* Registers `region` with the message, if there is one, and returns its cookie. */
static rds_rdma_cookie_t pass_message(int sender, int receiver, uint32_t seed, void *region)
{
	struct sockaddr_in peer = address_of("192.0.2.2");
	rds_rdma_cookie_t cookie = 0;
	struct rds_get_mr_args map = { .vec = { (uintptr_t)region, PAGE }, .cookie_addr = (uintptr_t)&cookie };
	char control[CMSG_SPACE(sizeof(map))] __attribute__((aligned(8))) = {};
	char sent[1024], received[sizeof(sent)];
	struct msghdr message = {
		.msg_name = &peer, .msg_namelen = sizeof(peer),
		.msg_iov = &(struct iovec){ sent, sizeof(sent) }, .msg_iovlen = 1,
	};

	if (region) {
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
		*CMSG_FIRSTHDR(&message) = (struct cmsghdr){
			.cmsg_len = CMSG_LEN(sizeof(map)),
			.cmsg_level = SOL_RDS,
			.cmsg_type = RDS_CMSG_RDMA_MAP,
		};
		memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &map, sizeof(map));
	}
	fill(sent, sizeof(sent), seed);
	CHECK_EQ(sendmsg(sender, &message, 0), sizeof(sent));
	CHECK_EQ(recv(receiver, received, sizeof(received), 0), sizeof(received));
	CHECK(is_filled(received, sizeof(received), seed));
	return cookie;
}

/*
 * Closing the socket would miss a region that a send still holds. Under any driver, RDS waits for
 * ever if its device goes while a free region is still valid.
 */
static void invalidate(int sender, rds_rdma_cookie_t cookie)
{
	struct rds_free_mr_args region = { .cookie = cookie, .flags = RDS_RDMA_INVALIDATE };

	CHECK_OK(setsockopt(sender, SOL_RDS, RDS_FREE_MR, &region, sizeof(region)));
}

/*
 * The argument is how many seconds a message may take. The first message makes the connection,
 * which a registration needs. RDS keeps the regions in a pool until the device goes.
 */
static void send_with_regions(void)
{
	int sender = open_socket(address_of("192.0.2.1"));
	int receiver = open_socket(address_of("192.0.2.2"));
	rds_rdma_cookie_t cookies[REGIONS];

	pass_message(sender, receiver, 0, NULL);
	for (int region = 0; region < REGIONS; region++)
		cookies[region] = pass_message(sender, receiver, region + 1, scattered_pages(1));
	for (int region = 0; region < REGIONS; region++)
		invalidate(sender, cookies[region]);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(send_with_regions),
	{}
};
