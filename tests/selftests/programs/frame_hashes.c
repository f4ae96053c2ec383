// SPDX-License-Identifier: GPL-2.0
/* The hash and the receive queue of TCP and UDP flows. DEVICE and PEER are interfaces. */
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <netinet/in.h>

#include "support/flow.h"
#include "support/harness.h"

#define FLOWS 32
#define PAYLOAD 200
/* The lengths to which the filter cuts a frame, before it adds the queue. */
#define OTHER_HASH 64
#define SAME_HASH 128

static struct frame frame;

/* The script's numbers are the queues in use, whether UDP's ports count, and the key's bytes. */
static const uint8_t *script_key(void)
{
	static uint8_t key[KEY_SIZE];

	for (int i = 0; i < KEY_SIZE; i++)
		key[i] = argument(2 + i);
	return key;
}

/* Returns the hash that Toeplitz gives it. Checksums stay zero, and nobody has the addresses. */
static uint32_t build_flow(uint64_t destination, int flow)
{
	bool is_v6 = flow & 1, is_udp = flow & 2;
	uint8_t protocol = is_udp ? IPPROTO_UDP : IPPROTO_TCP;
	size_t start, end;

	begin_frame(&frame, destination, 0, is_v6 ? ETH_P_IPV6 : ETH_P_IP);
	if (is_v6) {
		append(&frame, 6ULL << 60 | PAYLOAD << 16 | protocol << 8 | 64, 8);
	} else {
		append(&frame, 0x45ULL << 56 | (20ULL + PAYLOAD) << 32, 8);
		append(&frame, 64 << 24 | protocol << 16, 4);
	}
	start = frame.length;
	for (int address = 0; address < 2; address++) {
		if (is_v6)
			append(&frame, 0x20010db8ULL << 32 | next_random(), 8);
		append(&frame, 0xc0000280 | next_random() % 127, is_v6 ? 8 : 4);
	}
	end = frame.length;
	append(&frame, next_random(), 4);
	memset(frame.bytes + frame.length, 0, PAYLOAD - 4);
	frame.length += PAYLOAD - 4;
	return toeplitz(script_key(), frame.bytes + start, end - start + (!is_udp || argument(1) ? 4 : 0));
}

/* A socket filter can see the hash and the queue, and tells them by the frame's length. */
static void report_by_length(int socket, uint32_t hash)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LDX | BPF_IMM, OTHER_HASH - 1),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_RXHASH),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, hash, 0, 1),
		BPF_STMT(BPF_LDX | BPF_IMM, SAME_HASH - 1),
		/* The first queue is 1 here. */
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_QUEUE),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
		BPF_STMT(BPF_RET | BPF_A, 0),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };

	CHECK_OK(setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)));
}

static void check_flows(bool is_toeplitz)
{
	int to = frame_socket(CARD), from = frame_socket(PEER);
	unsigned long queues = argument(0), used = 0;

	CHECK_EQ(argument_count(), 2 + KEY_SIZE);
	for (int flow = 0; flow < FLOWS; flow++) {
		uint32_t hash = build_flow(card_address(to), flow);

		report_by_length(to, hash);
		send_frame(from, &frame);
		CHECK(receive_frame(to, &frame, ARRIVAL_MS));
		if (is_toeplitz)
			CHECK_EQ(frame.length, SAME_HASH + hash % queues);
		else
			CHECK(frame.length >= OTHER_HASH && frame.length < OTHER_HASH + queues);
		used |= 1UL << frame.length % OTHER_HASH;
	}
	CHECK_EQ(used, (1UL << queues) - 1);
}

static void follow_toeplitz(void)
{
	check_flows(true);
}

/* The card's XOR function is not public. */
static void spread_otherwise(void)
{
	check_flows(false);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(follow_toeplitz),
	SCRIPTED_CASE(spread_otherwise),
	{}
};
