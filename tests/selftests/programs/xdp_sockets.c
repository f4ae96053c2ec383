// SPDX-License-Identifier: GPL-2.0
/* AF_XDP, and that no buffer is lost or comes back twice. DEVICE and PEER are interfaces. */
#include <linux/if_ether.h>
#include <unistd.h>

#include "support/harness.h"
#include "support/xdp.h"
#include "support/xsk.h"

/* So few that losing one in a round would soon stop the traffic. */
#define BUFFERS 48
#define IN_FLIGHT 20
#define LENGTH 200
#define ZERO_COPY (XDP_ZEROCOPY | XDP_USE_NEED_WAKEUP)

static int card, peer;
static struct xsk xsk;
static struct frame frame;
static unsigned int sent_chunks, completed_chunks;

/* In the order of libxdp, so that the program's queues take over the socket's buffers. */
static void start(uint16_t flags, int buffers)
{
	card = frame_socket(CARD);
	peer = frame_socket(PEER);
	CHECK_OK(open_xsk(&xsk, flags, buffers));
	CHECK_EQ(is_zero_copy(&xsk), !!(flags & XDP_ZEROCOPY));
	CHECK(attach_program(load_program(flags & XDP_USE_SG ? BPF_F_XDP_HAS_FRAGS : 0)) >= 0);
	enter_socket(xsk.socket);
	if (buffers)
		await_passage(peer, card);
}

static void receive_and_refill(void)
{
	struct xdp_desc piece;

	frame.length = 0;
	do {
		piece = take_descriptor(&xsk);
		CHECK(frame.length + piece.len <= LONGEST_FRAME);
		memcpy(frame.bytes + frame.length, xsk.memory + piece.addr, piece.len);
		frame.length += piece.len;
		add_buffer(&xsk, piece.addr);
	} while (piece.options & XDP_PKT_CONTD);
	wake_receiver(&xsk);
}

static void queue_frame(size_t piece_size)
{
	for (size_t done = 0; done < frame.length; done += piece_size) {
		bool is_last = frame.length - done <= piece_size;
		struct xdp_desc piece = {
			.addr = SENDING_CHUNK(sent_chunks++),
			.len = is_last ? frame.length - done : piece_size,
			.options = is_last ? 0 : XDP_PKT_CONTD,
		};

		memcpy(xsk.memory + piece.addr, frame.bytes + done, piece.len);
		add_descriptor(&xsk, piece);
	}
}

static void queue_numbered(uint32_t sequence)
{
	ordering_frame(&frame, XDP_PASS, sequence, LENGTH);
	queue_frame(CHUNK);
}

/* Each once, in order, and no other. */
static void expect_completions(void)
{
	while (completed_chunks < sent_chunks)
		CHECK_EQ(take_completion(&xsk), SENDING_CHUNK(completed_chunks++));
	CHECK_EQ(entries_in(&xsk.completion), 0);
}

/* ROUNDS LENGTH BIND_FLAGS: every other frame is short, and leaves buffers of its entry unused. */
static void echoes(void)
{
	uint16_t flags = argument(2);

	start(flags, BUFFERS);
	for (size_t round = 0; round < argument(0); round++) {
		size_t length = round % 2 ? argument(1) : ETH_ZLEN + round;

		send_order(peer, XDP_DROP, round, length);
		send_order(peer, XDP_PASS, round, length);
		send_order(peer, XDP_TX, round, length);
		send_order(peer, RETURN_HALF, round, argument(1));
		send_order(peer, TO_SOCKET, round, length);
		expect_order(card, XDP_PASS, round, length);
		expect_order(peer, XDP_TX, round, length);
		expect_order(peer, RETURN_HALF, round, argument(1) / 2);
		receive_and_refill();
		check_order(&frame, TO_SOCKET, round, length);

		queue_frame(flags & XDP_USE_SG ? length / 4 + 1 : CHUNK);
		wake_sender(&xsk);
		expect_order(peer, TO_SOCKET, round, length);
		expect_completions();
	}
}

/* FRAMES: more than the card's ring holds, after one system call. */
static void sends_a_backlog(void)
{
	/* A receive ring that lacks buffers is polled now and then, which would hide a lost interrupt. */
	start(ZERO_COPY, CHUNKS / 2);
	for (size_t i = 0; i < argument(0); i++)
		queue_numbered(i);
	wake_sender(&xsk);
	for (size_t i = 0; i < argument(0); i++)
		expect_order(peer, XDP_PASS, i, LENGTH);
	expect_completions();
}

static void await_flag(const struct ring *ring, bool is_set)
{
	for (int naps = 0; needs_wakeup(ring) != is_set; naps++) {
		CHECK(naps < ARRIVAL_MS);
		usleep(1000);
	}
}

/* The card's ring must have 256 entries. */
static void asks_for_wakeups(void)
{
	start(ZERO_COPY, 0);
	CHECK(needs_wakeup(&xsk.fill) && needs_wakeup(&xsk.send));
	for (int i = 0; i < 256; i++)
		add_buffer(&xsk, i * CHUNK);
	wake_receiver(&xsk);
	await_flag(&xsk.fill, false);

	send_order(peer, TO_SOCKET, 0, LENGTH);
	await_flag(&xsk.fill, true);
	receive_and_refill();
	await_flag(&xsk.fill, false);
}

static void drops_impossible_frames(void)
{
	static const size_t lengths[] = { 1, ETH_HLEN - 1, 1523, CHUNK };

	start(ZERO_COPY, BUFFERS);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		queue_numbered(i);
		frame.length = lengths[i];
		queue_frame(CHUNK);
		wake_sender(&xsk);
		expect_order(peer, XDP_PASS, i, LENGTH);
		expect_completions();
	}
	/* With nothing before it to complete with, and unfinished, which only sharing lets through. */
	share_xsk(&xsk);
	add_descriptor(&xsk, (struct xdp_desc){ SENDING_CHUNK(sent_chunks++), LENGTH, XDP_PKT_CONTD });
	wake_sender(&xsk);
	expect_completions();
	CHECK(!receive_frame(peer, &frame, 0));
}

/* Such a frame leaves its buffer no room for what the stack keeps behind the data. */
static void passes_full_frames_from_small_buffers(void)
{
	xsk.chunk_size = CHUNK / 2;
	start(ZERO_COPY, BUFFERS);
	for (int i = 0; i < 2 * BUFFERS; i++) {
		send_order(peer, XDP_PASS, i, ETH_FRAME_LEN - i);
		expect_order(card, XDP_PASS, i, ETH_FRAME_LEN - i);
	}
}

static void refuses_a_program_for_frames_in_pieces(void)
{
	int link;

	xsk.chunk_size = CHUNK / 2;
	link = attach_program(load_program(0));
	CHECK(link >= 0);
	CHECK_EQ(open_xsk(&xsk, ZERO_COPY | XDP_USE_SG, BUFFERS), EOPNOTSUPP);
	CHECK_OK(close(link));
	CHECK_OK(open_xsk(&xsk, ZERO_COPY | XDP_USE_SG, BUFFERS));
	CHECK(attach_program(load_program(0)) < 0 && errno == EOPNOTSUPP);
}

/* The script makes the card stall at the next send. */
static void leave_sends_in_flight(void)
{
	sigset_t cue = block_sigusr1();

	start(ZERO_COPY, BUFFERS);
	puts("bound");
	sigwaitinfo(&cue, NULL);
	for (int i = 0; i < IN_FLIGHT; i++)
		queue_numbered(i);
	wake_sender(&xsk);
	await_flag(&xsk.send, false);
	CHECK_EQ(entries_in(&xsk.send), 0);
	CHECK_EQ(entries_in(&xsk.completion), 0);
	puts("in flight");
	sigwaitinfo(&cue, NULL);
}

/* The script takes the queues away meanwhile, and the socket goes on with all of its buffers. */
static void outlives_its_queue(void)
{
	bool is_back[BUFFERS] = {};

	leave_sends_in_flight();
	expect_completions();
	/* The first one has an error to report if the interface has been down. */
	card = frame_socket(CARD);
	await_passage(peer, card);
	for (int i = 0; i < BUFFERS; i++) {
		uint64_t chunk;

		send_order(peer, TO_SOCKET, i, LENGTH);
		chunk = take_descriptor(&xsk).addr / CHUNK;
		CHECK(chunk < BUFFERS && !is_back[chunk]);
		is_back[chunk] = true;
	}
	queue_numbered(IN_FLIGHT);
	wake_sender(&xsk);
	expect_order(peer, XDP_PASS, IN_FLIGHT, LENGTH);
	expect_completions();
}

static void outlives_its_interface(void)
{
	socklen_t size = sizeof(int);
	int error;

	leave_sends_in_flight();
	expect_completions();
	CHECK_OK(getsockopt(xsk.socket, SOL_SOCKET, SO_ERROR, &error, &size));
	CHECK_EQ(error, ENETDOWN);
}

static void is_closed_with_buffers_in_flight(void)
{
	struct xsk successor = {};

	leave_sends_in_flight();
	close_xsk(&xsk);
	/* This waits until the queue is free, and leaves it to the driver's own pages. */
	CHECK_OK(open_xsk(&successor, XDP_COPY, 0));
	memset(xsk.memory, 0, CHUNKS * CHUNK);
	await_passage(peer, card);
	for (int i = 0; i < 2 * BUFFERS; i++) {
		send_order(peer, XDP_TX, i, LENGTH);
		expect_order(peer, XDP_TX, i, LENGTH);
	}
	CHECK(is_zero(xsk.memory, CHUNKS * CHUNK));
}

/* ERRNO */
static void cannot_bind(void)
{
	CHECK_EQ(open_xsk(&xsk, ZERO_COPY, BUFFERS), argument(0));
}

const struct test_case cases[] = {
	SCRIPTED_CASE(echoes),
	SCRIPTED_CASE(sends_a_backlog),
	SCRIPTED_CASE(asks_for_wakeups),
	SCRIPTED_CASE(drops_impossible_frames),
	SCRIPTED_CASE(passes_full_frames_from_small_buffers),
	SCRIPTED_CASE(refuses_a_program_for_frames_in_pieces),
	SCRIPTED_CASE(outlives_its_queue),
	SCRIPTED_CASE(outlives_its_interface),
	SCRIPTED_CASE(is_closed_with_buffers_in_flight),
	SCRIPTED_CASE(cannot_bind),
	{}
};
