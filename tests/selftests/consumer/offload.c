// SPDX-License-Identifier: GPL-2.0
/* The checksum and segmentation offloads that IPoIB uses. */

#include "consumer.h"

#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/tcp.h>

#define SEGMENT 1000
#define SEGMENTS 3
#define MAX_TCP_OPTION_BYTES 40

struct frame_header {
	__be16 protocol, reserved;
	struct iphdr ip;
	struct tcphdr tcp;
	u8 options[MAX_TCP_OPTION_BYTES];
};

/* Leaves both checksums zero, and returns the length. */
static size_t build_header(struct frame_header *header, size_t options, size_t payload)
{
	size_t length = offsetof(struct frame_header, options) + options;

	*header = (struct frame_header){
		.protocol = htons(ETH_P_IP),
		.ip = { .version = 4, .ihl = 5, .ttl = 64, .protocol = IPPROTO_TCP,
			.tot_len = htons(length - 4 + payload) },
		.tcp = { .doff = 5 + options / 4, .ack = 1 },
	};
	return length;
}

static int expect_frame(struct endpoint *end, size_t length, bool checksums_ok)
{
	struct ib_wc wc;

	CHECK_OK(expect_completion(end, IB_WC_SUCCESS, &wc));
	CHECK_EQ(wc.byte_len, GRH_SIZE + length);
	CHECK_EQ(!!(wc.wc_flags & IB_WC_IP_CSUM_OK), checksums_ok);
	return 0;
}

static int checksums_are_filled_in_on_request(struct rig *rig)
{
	size_t length = build_header((void *)rig->local.buffer, 0, 100) + 100;
	struct ib_sge sge = piece(&rig->local, 0, length);
	struct ib_ud_wr send;

	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	send = send_request(&rig->local, &rig->remote, &sge);
	for (int offload = 0; offload < 2; offload++) {
		send.wr.send_flags |= offload ? IB_SEND_IP_CSUM : 0;
		CHECK_OK(post_receive(&rig->remote, piece(&rig->remote, 0, PAGE_SIZE), 0));
		CHECK_OK(perform(&rig->local, &send.wr, IB_WC_SUCCESS));
		CHECK_OK(expect_frame(&rig->remote, length, offload));
	}
	return 0;
}

static int send_segmented(struct rig *rig, size_t options)
{
	struct ib_sge sge = piece(&rig->local, 0, SEGMENTS * SEGMENT);
	struct ib_ud_wr send = send_request(&rig->local, &rig->remote, &sge);
	struct frame_header header;

	send.wr.opcode = IB_WR_LSO;
	send.wr.send_flags |= IB_SEND_IP_CSUM;
	send.header = &header;
	send.hlen = build_header(&header, options, sge.length);
	send.mss = SEGMENT;
	fill(rig->local.buffer, sge.length, options);
	for (int i = 0; i < SEGMENTS; i++)
		CHECK_OK(post_receive(&rig->remote, piece(&rig->remote, i * PAGE_SIZE, PAGE_SIZE), i));
	CHECK_OK(perform(&rig->local, &send.wr, IB_WC_SUCCESS));
	for (int i = 0; i < SEGMENTS; i++) {
		CHECK_OK(expect_frame(&rig->remote, send.hlen + SEGMENT, true));
		CHECK_OK(memcmp(rig->remote.buffer + i * PAGE_SIZE + GRH_SIZE + send.hlen,
				rig->local.buffer + i * SEGMENT, SEGMENT));
	}
	return 0;
}

static int segmentation_with_short_and_long_headers(struct rig *rig)
{
	struct ib_qp_init_attr local = qp_request(&rig->local, IB_QPT_UD);
	struct ib_qp_init_attr remote = qp_request(&rig->remote, IB_QPT_UD);

	/* The first ConnectX cannot segment. */
	if (!(rig->local.device->attrs.kernel_cap_flags & IBK_UD_TSO))
		return -EOPNOTSUPP;
	local.create_flags = IB_QP_CREATE_IPOIB_UD_LSO;
	CHECK_OK(create_qp(&rig->local, &local));
	CHECK_OK(create_qp(&rig->remote, &remote));
	CHECK_OK(connect_qps(rig));
	return send_segmented(rig, 0) ?: send_segmented(rig, MAX_TCP_OPTION_BYTES);
}

const struct consumer_case offload_cases[] = {
	CASE(checksums_are_filled_in_on_request),
	CASE(segmentation_with_short_and_long_headers),
	{}
};
