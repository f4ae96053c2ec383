// SPDX-License-Identifier: GPL-2.0
/* What becomes of frames under an XDP program. DEVICE and PEER are interfaces. */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/net_tstamp.h>
#include <linux/sockios.h>
#include <unistd.h>

#include "support/harness.h"
#include "support/xdp.h"
#include "support/xsk.h"

/* The rounds that are sent at once. */
#define BATCH 4
#define LENGTH 200

static int card, peer;
static struct frame frame;

static void start(uint32_t flags)
{
	card = frame_socket(CARD);
	peer = frame_socket(PEER);
	CHECK(attach_program(load_program(flags)) >= 0);
	await_passage(peer, card);
}

static uint32_t flags_for(size_t length)
{
	return length > 3498 + ETH_HLEN ? BPF_F_XDP_HAS_FRAGS : 0;
}

static bool comes_back(int order)
{
	return order == XDP_TX || order == XDP_REDIRECT || order == RETURN_HALF;
}

/* Redirected frames take another ring, so only those of one order keep their sequence. */
static void expect_return(size_t length)
{
	static uint32_t next[RETURN_HALF + 1];
	int order;

	CHECK(receive_frame(peer, &frame, ARRIVAL_MS));
	order = frame.bytes[ETH_HLEN];
	CHECK(comes_back(order));
	check_order(&frame, order, next[order]++, order == RETURN_HALF ? length - length / 2 : length);
}

/* ROUNDS LENGTH ORDER...: in each round, a frame with each order, and then one that passes. */
static void obeys(void)
{
	size_t rounds = argument(0), length = argument(1);

	start(flags_for(length));
	for (size_t first = 0; first < rounds; first += BATCH) {
		for (size_t round = first; round < first + BATCH; round++) {
			for (int i = 2; i < argument_count(); i++)
				send_order(peer, argument(i), round, length);
			send_order(peer, XDP_PASS, round, length);
		}
		for (size_t round = first; round < first + BATCH; round++) {
			for (int i = 2; i < argument_count(); i++)
				if (comes_back(argument(i)))
					expect_return(length);
			expect_order(card, XDP_PASS, round, length);
		}
	}
	CHECK(!receive_frame(peer, &frame, 0));
	/* The C driver's counters start anew without the program. */
	puts("attached");
	pause();
}

/* FLAGS: each cue asks whether the program still works. */
static void stays(void)
{
	sigset_t cue = block_sigusr1();

	start(argument(0));
	puts("attached");
	for (int round = 0; sigwaitinfo(&cue, NULL) > 0; round++) {
		await_passage(peer, card);
		while (receive_frame(peer, &frame, 0))
			continue;
		send_order(peer, XDP_TX, round, LENGTH);
		expect_order(peer, XDP_TX, round, LENGTH);
		printf("answered %d\n", round);
	}
}

/* COUNT ORDER: so many, and then one that passes. Prints how many the stack gets. */
static void floods(void)
{
	int arrived = 0;

	card = frame_socket(CARD);
	peer = frame_socket(PEER);
	for (size_t i = 0; i < argument(0); i++)
		send_order(peer, argument(1), i, LENGTH);
	send_order(peer, XDP_PASS, 0, LENGTH + 1);
	do {
		CHECK(receive_frame(card, &frame, ARRIVAL_MS));
		arrived++;
	} while (frame.length == LENGTH);
	printf("%d\n", arrived);
}

/* COUNT: for a program of somebody else's. */
static void sends(void)
{
	peer = frame_socket(PEER);
	for (size_t i = 0; i < argument(0); i++)
		send_order(peer, XDP_PASS, i, LENGTH);
}

static void is_refused(void)
{
	CHECK(attach_program(load_program(0)) < 0);
	CHECK_EQ(errno, EOPNOTSUPP);
}

/* COPIES: prints how many arrive. The interface has no program. */
static void is_a_target(void)
{
	int arrived = 0;

	card = frame_socket(CARD);
	peer = frame_socket(PEER);
	ordering_frame(&frame, XDP_REDIRECT, 0, LENGTH);
	run_live(load_program(0), &frame, argument(0));
	/* The stack's frames share the queue, and must get through behind them. */
	send_order(card, XDP_PASS, 0, LENGTH + 1);
	for (;; arrived++) {
		CHECK(receive_frame(peer, &frame, ARRIVAL_MS));
		if (frame.length != LENGTH)
			break;
		check_order(&frame, XDP_REDIRECT, 0, LENGTH);
	}
	printf("%d\n", arrived);
}

static struct metadata metadata_of_frame(void)
{
	struct metadata metadata;

	send_frame(peer, &frame);
	CHECK(receive_frame(card, &frame, ARRIVAL_MS));
	memcpy(&metadata, frame.bytes + METADATA_OFFSET, sizeof(metadata));
	return metadata;
}

static struct metadata metadata_of_datagram(uint16_t port)
{
	begin_frame(&frame, BROADCAST, 0, ETH_P_IP);
	/* From 192.0.2.2 to 192.0.2.9, with the right checksum. */
	append(&frame, 0x450000ba00000000, 8);
	append(&frame, 0x4011f627c0000202, 8);
	append(&frame, 0xc0000209, 4);
	append(&frame, (uint64_t)port << 48 | 9ULL << 32 | (LENGTH - 34) << 16, 8);
	frame.length = LENGTH;
	return metadata_of_frame();
}

static void set_timestamping(int filter)
{
	ask_interface(card, SIOCSHWTSTAMP, &(struct hwtstamp_config){ .rx_filter = filter });
	await_passage(peer, card);
}

/* VLAN BIND_FLAGS: an id that the interface takes, or zero. With flags, the buffers are a socket's. */
static void has_metadata(void)
{
	enum { IPV4 = 1 << 0, UDP = 1 << 5 };
	struct metadata first, second;
	struct xsk xsk;

	if (argument(1))
		CHECK_OK(open_xsk(&xsk, argument(1), CHUNKS / 2));
	start(BPF_F_XDP_DEV_BOUND_ONLY);
	first = metadata_of_datagram(1000);
	CHECK_OK(first.hash_error);
	CHECK_EQ(first.hash_type & (IPV4 | UDP), IPV4 | UDP);
	CHECK_EQ(metadata_of_datagram(1000).hash, first.hash);
	CHECK(metadata_of_datagram(1001).hash != first.hash);
	CHECK_EQ(first.time_error, -ENODATA);

	if (argument(0)) {
		CHECK_EQ(first.vlan_error, -ENODATA);
		numbered_frame(&frame, BROADCAST, argument(0), XDP_PASS << 24, LENGTH);
		first = metadata_of_frame();
		CHECK_OK(first.vlan_error);
		CHECK_EQ(ntohs(first.vlan_protocol), ETH_P_8021Q);
		CHECK_EQ(first.vlan_tag, argument(0));
	}

	set_timestamping(HWTSTAMP_FILTER_ALL);
	first = metadata_of_datagram(1000);
	usleep(50000);
	second = metadata_of_datagram(1000);
	set_timestamping(HWTSTAMP_FILTER_NONE);
	CHECK_OK(first.time_error);
	CHECK(second.nanoseconds - first.nanoseconds > 40000000);
	CHECK(second.nanoseconds - first.nanoseconds < ARRIVAL_MS * 1000000ULL);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(obeys),
	SCRIPTED_CASE(stays),
	SCRIPTED_CASE(floods),
	SCRIPTED_CASE(sends),
	SCRIPTED_CASE(is_refused),
	SCRIPTED_CASE(is_a_target),
	SCRIPTED_CASE(has_metadata),
	{}
};
