// SPDX-License-Identifier: GPL-2.0
/* The XDP traffic whose instructions the benchmarks count. DEVICE and PEER are interfaces. */
#include <linux/if_ether.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "support/burst.h"
#include "support/harness.h"
#include "support/xdp.h"
#include "support/xsk.h"

#define STEPS 32

static int peer;
static struct xsk xsk;
static uint32_t frames_expected;

static void attach(void)
{
	int card = frame_socket(CARD);

	peer = frame_socket(PEER);
	CHECK(attach_program(load_program(0)) >= 0);
	await_passage(peer, card);
	hold_card_interrupts();
}

static bool peer_has_sent(void)
{
	int bytes;

	CHECK_OK(ioctl(peer, SIOCOUTQ, &bytes));
	return !bytes;
}

static bool program_has_seen_all(void)
{
	return orders_seen() == frames_expected;
}

static void count_burst(int order)
{
	frames_expected = orders_seen() + BURST;
	for (int i = 0; i < BURST; i++)
		send_order(peer, order, i, ETH_ZLEN);
	wait_for(peer_has_sent);
	count_card_interrupts(program_has_seen_all);
}

static void drop_burst(void)
{
	count_burst(XDP_DROP);
}

static void drop(void)
{
	attach();
	sample_bursts(drop_burst, STEPS, BURST, 1);
}

static void expect_burst_at_peer(int order)
{
	for (int i = 0; i < BURST; i++)
		expect_order(peer, order, i, ETH_ZLEN);
}

static void transmit_burst(void)
{
	count_burst(XDP_TX);
	expect_burst_at_peer(XDP_TX);
}

static void transmit(void)
{
	attach();
	sample_bursts(transmit_burst, STEPS, BURST, 1);
}

/* The kernel picks zero-copy where the driver has it. There are more buffers than a ring takes. */
static void open_socket(void)
{
	CHECK_OK(open_xsk(&xsk, XDP_USE_NEED_WAKEUP, CHUNKS * 3 / 4));
	enter_socket(xsk.socket);
}

static void socket_receive_burst(void)
{
	count_burst(TO_SOCKET);
	for (int i = 0; i < BURST; i++)
		add_buffer(&xsk, take_descriptor(&xsk).addr);
	begin_counted_calls();
	wake_receiver(&xsk);
	end_counted_calls();
}

static void socket_receive(void)
{
	open_socket();
	attach();
	sample_bursts(socket_receive_burst, STEPS, BURST, 1);
}

static bool all_have_completed(void)
{
	return entries_in(&xsk.completion) == BURST;
}

static void socket_send_burst(void)
{
	struct xdp_desc burst[BURST];

	for (int i = 0; i < BURST; i++)
		burst[i] = (struct xdp_desc){ .addr = (CHUNKS - 1 - i) * CHUNK, .len = ETH_ZLEN };
	begin_counted_calls();
	/* After a poll that took only some, the rest would wait for an interrupt that is held. */
	add_descriptors(&xsk, burst, BURST);
	wake_sender(&xsk);
	end_counted_calls();
	expect_burst_at_peer(XDP_PASS);
	count_card_interrupts(all_have_completed);
	for (int i = 0; i < BURST; i++)
		take_completion(&xsk);
}

static void socket_send(void)
{
	static struct frame frame;

	open_socket();
	for (int i = 0; i < BURST; i++) {
		ordering_frame(&frame, XDP_PASS, i, ETH_ZLEN);
		memcpy(xsk.memory + (CHUNKS - 1 - i) * CHUNK, frame.bytes, frame.length);
	}
	attach();
	sample_bursts(socket_send_burst, STEPS, BURST, 1);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(drop),
	SCRIPTED_CASE(transmit),
	SCRIPTED_CASE(socket_receive),
	SCRIPTED_CASE(socket_send),
	{}
};
