// SPDX-License-Identifier: GPL-2.0
/* The receive queue that an interface's rules give a flow. DEVICE and PEER are interfaces. */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <netinet/in.h>
#include <sched.h>
#include <unistd.h>

#include "support/flow.h"
#include "support/harness.h"

#define FLOWS 32
/* The length to which the filter cuts a frame of the first queue. */
#define FIRST_QUEUE 64
#define DROPPED_MS 300

static struct frame frame, inner;
static int card, peer;

static void open_sockets(void)
{
	struct sock_filter code[] = {
		/* The first queue is 1 here. */
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_QUEUE),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, FIRST_QUEUE - 1),
		BPF_STMT(BPF_RET | BPF_A, 0),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };

	card = frame_socket(CARD);
	peer = frame_socket(PEER);
	CHECK_OK(setsockopt(card, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)));
}

static unsigned int queue_of_frame(void)
{
	send_frame(peer, &frame);
	CHECK(receive_frame(card, &frame, ARRIVAL_MS));
	return frame.length - FIRST_QUEUE;
}

/* The script's first numbers are PROTOCOL, PORT and VLAN. */
static void build_next_flow(void)
{
	struct flow flow = flow_to(card_address(card), argument(1));

	flow.protocol = argument(0);
	flow.vlan = argument(2);
	flow.from_port = next_random();
	flow_frame(&frame, flow);
}

/* With the same outer headers each time. The script's first number is the tunnel's port. */
static void build_next_inner_flow(void)
{
	struct flow flow = flow_to(GROUP_MAC, 7000);

	flow.from_port = next_random();
	flow_frame(&inner, flow);
	tunnel_frame(&frame, flow_to(card_address(card), argument(0)), &inner);
}

/* A bit for each. */
static unsigned long queues_used(void (*build)(void))
{
	unsigned long used = 0;

	open_sockets();
	for (int i = 0; i < FLOWS; i++) {
		build();
		used |= 1UL << queue_of_frame();
	}
	return used;
}

/* PROTOCOL PORT VLAN QUEUE */
static void take_one_queue(void)
{
	CHECK_EQ(queues_used(build_next_flow), 1UL << argument(3));
}

/* PROTOCOL PORT VLAN QUEUES */
static void take_every_queue(void)
{
	CHECK_EQ(queues_used(build_next_flow), (1UL << argument(3)) - 1);
}

/* PORT QUEUES */
static void inner_flows_take_every_queue(void)
{
	CHECK_EQ(queues_used(build_next_inner_flow), (1UL << argument(1)) - 1);
}

/* PROTOCOL PORT VLAN: a frame that is sent after them is the only one to arrive. */
static void are_dropped(void)
{
	open_sockets();
	for (int i = 0; i < FLOWS; i++) {
		build_next_flow();
		send_frame(peer, &frame);
	}
	numbered_frame(&frame, card_address(card), 0, 0, FLOW_PAYLOAD);
	queue_of_frame();
	CHECK(!receive_frame(card, &frame, DROPPED_MS));
}

/* PORT: UDP for 198.51.100.1, on a tunnel device that has OTHER_MAC. */
static void send_bad_inner_checksum(void)
{
	struct flow flow = flow_to(OTHER_MAC, 9);

	open_sockets();
	flow.to = 0xc6336401;
	flow.from = flow.to + 1;
	flow_frame(&inner, flow);
	inner.bytes[IP_ADDRESSES + 14] = 1;
	tunnel_frame(&frame, flow_to(card_address(card), argument(0)), &inner);
	queue_of_frame();
}

/* Something on the card sends each frame back as it is. The peer must be promiscuous. */
static void come_back(void)
{
	peer = frame_socket(PEER);
	for (int i = 0; i < 10 * FLOWS; i++) {
		struct flow flow = flow_to(OTHER_MAC, 7000);

		flow.from = next_random();
		flow_frame(&frame, flow);
		fill(frame.bytes + frame.length, 3 * i, i);
		frame.length += 3 * i;
		send_frame(peer, &frame);
		CHECK(receive_frame(peer, &inner, ARRIVAL_MS));
		CHECK_EQ(inner.length, frame.length);
		CHECK_OK(memcmp(inner.bytes, frame.bytes, frame.length));
	}
}

static struct sockaddr *address_of(uint32_t ip, uint16_t port)
{
	static struct sockaddr_in address = { .sin_family = AF_INET };

	address.sin_addr.s_addr = htonl(ip);
	address.sin_port = htons(port);
	return (struct sockaddr *)&address;
}

/* Connects the peer to the card's port 7000. */
static void connect_ends(int type, int *reader, int *writer)
{
	size_t size = sizeof(struct sockaddr_in);
	struct linger reset = { .l_onoff = 1 };

	*reader = socket_on(CARD, AF_INET, type, 0);
	*writer = socket_on(PEER, AF_INET, type, 0);
	/* So that no TIME_WAIT keeps the ports from the next run. */
	CHECK_OK(setsockopt(*reader, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)));
	CHECK_OK(setsockopt(*writer, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)));
	CHECK_OK(bind(*reader, address_of(CARD_IP, 7000), size));
	CHECK_OK(bind(*writer, address_of(PEER_IP, 5000), size));
	if (type == SOCK_STREAM)
		CHECK_OK(listen(*reader, 1));
	else
		CHECK_OK(connect(*reader, address_of(PEER_IP, 5000), size));
	CHECK_OK(connect(*writer, address_of(CARD_IP, 7000), size));
	if (type == SOCK_STREAM)
		*reader = accept(*reader, NULL, NULL);
}

static unsigned int queue_of_message(int reader, int writer)
{
	unsigned int queue = -1;
	ssize_t length;

	CHECK_EQ(send(writer, frame.bytes, FLOW_PAYLOAD, 0), FLOW_PAYLOAD);
	CHECK(has_input(reader, ARRIVAL_MS));
	CHECK_EQ(recv(reader, frame.bytes, FLOW_PAYLOAD, MSG_WAITALL), FLOW_PAYLOAD);
	while ((length = recv(card, frame.bytes, LONGEST_FRAME, MSG_DONTWAIT)) > 0)
		if (!memcmp(frame.bytes + IP_ADDRESSES + 10, &(uint16_t){ htons(7000) }, 2))
			queue = length - FIRST_QUEUE;
	return queue;
}

/* PROTOCOL: wherever the hash puts the flow, it must move twice. */
static void follow_their_reader(void)
{
	int reader, writer;

	connect_ends(argument(0) == IPPROTO_TCP ? SOCK_STREAM : SOCK_DGRAM, &reader, &writer);
	open_sockets();
	for (unsigned int turn = 0; turn < 3; turn++) {
		long long deadline = nanoseconds() + ARRIVAL_MS * 1000000LL;
		unsigned int cpu = turn % 2;
		cpu_set_t cpus;

		CPU_ZERO(&cpus);
		CPU_SET(cpu, &cpus);
		CHECK_OK(sched_setaffinity(0, sizeof(cpus), &cpus));
		while (queue_of_message(reader, writer) != cpu) {
			if (nanoseconds() > deadline)
				FAIL("the flow does not come to the queue of CPU %u", cpu);
			usleep(10000);
		}
	}
}

const struct test_case cases[] = {
	SCRIPTED_CASE(take_one_queue),
	SCRIPTED_CASE(take_every_queue),
	SCRIPTED_CASE(inner_flows_take_every_queue),
	SCRIPTED_CASE(are_dropped),
	SCRIPTED_CASE(send_bad_inner_checksum),
	SCRIPTED_CASE(come_back),
	SCRIPTED_CASE(follow_their_reader),
	{}
};
