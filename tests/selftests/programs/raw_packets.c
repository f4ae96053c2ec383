// SPDX-License-Identifier: GPL-2.0
/* Sending and receiving on raw packet QPs. DEVICE and PEER are interfaces. */
#include <linux/if_ether.h>
#include <unistd.h>

#include "support/receiver.h"

#define IP_CHECKSUM (IP_ADDRESSES - 2)
#define UDP_CHECKSUM (IP_ADDRESSES + 14)

static struct frame sent, frame;
static struct receiver receiver;

static void open_receiver(uint64_t mac)
{
	open_port();
	receiver = raw_receiver();
	local.qp = receiver.qp;
	CHECK(try_rule(local.qp, rule_for((struct flow){ .mac = mac })));
}

/* In two pieces. Leaves what the peer has received in `frame`. */
static void send_to_peer(unsigned int flags)
{
	struct ibv_sge pieces[] = { piece(&local, 0, 20), piece(&local, 20, sent.length - 20) };
	struct ibv_send_wr wr = request(IBV_WR_SEND, pieces, &local);

	memcpy(local.buffer, sent.bytes, sent.length);
	wr.num_sge = ARRAY_SIZE(pieces);
	wr.send_flags |= flags;
	perform(&local, &wr, IBV_WC_SUCCESS);
	CHECK(receive_frame(peer, &frame, ARRIVAL_MS));
	CHECK_EQ(frame.length, sent.length);
}

static struct ibv_wc receive_from_peer(void)
{
	struct ibv_wc wc;

	send_frame(peer, &sent);
	CHECK(receive_raw(&receiver, &frame, &wc, ARRIVAL_MS));
	CHECK_EQ(frame.length, sent.length);
	CHECK_OK(memcmp(frame.bytes, sent.bytes, sent.length));
	CHECK_EQ(wc.qp_num, receiver.qp->qp_num);
	return wc;
}

static void only_cap_net_raw_may(void)
{
	struct ibv_qp_init_attr attr;

	open_receiver(OTHER_MAC);
	attr = qp_request(&local, IBV_QPT_RAW_PACKET);
	CHECK_OK(setuid(NOBODY));
	CHECK_REFUSED(ibv_create_qp(local.pd, &attr), EPERM);
	CHECK_REFUSED(try_rule(local.qp, rule_of_type(IBV_FLOW_ATTR_SNIFFER)), EPERM);
	create_qp(&local, IBV_QPT_UD);
}

/* More than a lap of each ring. Short sends are inline, and so go through BlueFlame. */
static void frames_cross_in_both_directions(void)
{
	open_receiver(OTHER_MAC);
	for (size_t length = ETH_ZLEN; length <= ETH_FRAME_LEN; length += 1 + length / 64) {
		numbered_frame(&sent, BROADCAST, 0, length, length);
		send_to_peer(length < 128 ? IBV_SEND_INLINE : 0);
		CHECK_EQ(checked_number(&frame), length);
		numbered_frame(&sent, OTHER_MAC, 0, length, length);
		receive_from_peer();
	}
}

static void tags_stay_in_the_frame(void)
{
	open_receiver(OTHER_MAC);
	numbered_frame(&sent, OTHER_MAC, 100, 1, 200);
	receive_from_peer();
}

static void checksums_are_made_and_checked(void)
{
	uint8_t right[2];

	open_receiver(BROADCAST);
	flow_frame(&sent, flow_to(BROADCAST, 7000));
	memcpy(right, sent.bytes + IP_CHECKSUM, sizeof(right));
	memset(sent.bytes + IP_CHECKSUM, 0, sizeof(right));
	send_to_peer(IBV_SEND_IP_CSUM);
	CHECK_OK(memcmp(frame.bytes + IP_CHECKSUM, right, sizeof(right)));
	CHECK(!is_zero(frame.bytes + UDP_CHECKSUM, 2));

	sent = frame;
	CHECK(receive_from_peer().wc_flags & IBV_WC_IP_CSUM_OK);
	sent.bytes[sent.length - 1] ^= 1;
	CHECK(!(receive_from_peer().wc_flags & IBV_WC_IP_CSUM_OK));
}

/* With BlueFlame, the card takes these bits of the number for a request to insert a tag. */
static void numbers_suit_blueflame(void)
{
	open_port();
	for (int i = 0; i < 80; i++)
		CHECK_EQ(create_qp(&local, IBV_QPT_RAW_PACKET)->qp_num & 0xc0, 0);
}

static void bad_key_fails_the_send(void)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	open_receiver(OTHER_MAC);
	sge = piece(&local, 0, ETH_ZLEN);
	sge.lkey ^= 1;
	wr = request(IBV_WR_SEND, &sge, &local);
	perform(&local, &wr, IBV_WC_LOC_PROT_ERR);
}

static void restart_empty(void)
{
	set_qp_state(local.qp, IBV_QPS_RESET);
	start_raw_qp(local.qp, IBV_QPS_RTS);
}

static void rule_outlasts_a_short_buffer_and_a_reset(void)
{
	open_receiver(OTHER_MAC);
	restart_empty();
	post_receive(local.qp, piece(&local, 0, 199), 0);
	numbered_frame(&sent, OTHER_MAC, 0, 1, 200);
	send_frame(peer, &sent);
	expect_completion(receiver.cq, IBV_WC_LOC_LEN_ERR);
	CHECK_EQ(query_qp(local.qp).qp_state, IBV_QPS_ERR);

	restart_empty();
	post_buffers(&receiver);
	receive_from_peer();
}

static void port_2_is_refused(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 2 };

	open_port();
	CHECK_EQ(ibv_modify_qp(create_qp(&local, IBV_QPT_RAW_PACKET), &attr, IBV_QP_STATE | IBV_QP_PORT), EINVAL);
}

const struct test_case cases[] = {
	CASE(only_cap_net_raw_may),
	CASE(frames_cross_in_both_directions),
	CASE(tags_stay_in_the_frame),
	CASE(checksums_are_made_and_checked),
	CASE(numbers_suit_blueflame),
	CASE(bad_key_fails_the_send),
	CASE(rule_outlasts_a_short_buffer_and_a_reset),
	SCRIPTED_CASE(port_2_is_refused),
	{}
};
