// SPDX-License-Identifier: GPL-2.0
/* Which frames reach the card's interface, and in what state. DEVICE and PEER are interfaces. */
#include <linux/if_ether.h>
#include <unistd.h>

#include "support/frame.h"
#include "support/harness.h"

#define MOST_FRAMES 4096
#define MARKER MOST_FRAMES
#define MARKER_MS 100
#define LENGTH 200

static struct frame frame;
static int arrivals[MOST_FRAMES];

/*
 * Frames that are not IP all take one ring, so whatever was sent before a marker has arrived or
 * is lost when that arrives. Markers repeat, since the port may still be starting.
 */
static void collect(int from, int to, size_t length)
{
	uint64_t address = card_address(to);

	for (int waited = 0; waited < ARRIVAL_MS; waited += MARKER_MS) {
		numbered_frame(&frame, address, 0, MARKER, LENGTH);
		send_frame(from, &frame);
		while (receive_frame(to, &frame, MARKER_MS)) {
			uint32_t number = checked_number(&frame);

			if (number == MARKER)
				return;
			CHECK(number < MOST_FRAMES);
			if (length)
				CHECK_EQ(frame.length, length);
			arrivals[number]++;
		}
	}
	FAIL("no frame to the interface's own address arrives");
}

static void probe_from(enum side sender)
{
	int to = frame_socket(CARD), from = frame_socket(sender), count = argument_count() / 2;

	CHECK(count <= MOST_FRAMES);
	for (int i = 0; i < count; i++) {
		numbered_frame(&frame, argument(2 * i), argument(2 * i + 1), i, LENGTH);
		send_frame(from, &frame);
	}
	collect(from, to, 0);
	for (int i = 0; i < count; i++)
		printf("%d", arrivals[i]);
	puts("");
}

/* ADDRESS VLAN...: prints a digit for each, which says how often it has arrived. */
static void probe(void)
{
	probe_from(PEER);
}

static void probe_own_port(void)
{
	probe_from(CARD);
}

static void send_burst(int from, uint64_t address, unsigned long count, size_t length)
{
	CHECK(count <= MOST_FRAMES);
	for (unsigned long i = 0; i < count; i++) {
		numbered_frame(&frame, address, 0, i, length);
		send_frame(from, &frame);
	}
}

/* COUNT LENGTH: prints how many have arrived. None may be damaged, or arrive twice. */
static void burst(void)
{
	int to = frame_socket(CARD), from = frame_socket(PEER), total = 0;

	send_burst(from, card_address(to), argument(0), argument(1));
	collect(from, to, argument(1));
	for (int i = 0; i < MOST_FRAMES; i++) {
		CHECK(arrivals[i] <= 1);
		total += arrivals[i];
	}
	printf("%d\n", total);
}

/* COUNT: they stay unread in a socket, so that the driver cannot use their pages again. */
static void hoard(void)
{
	int to = frame_socket(CARD);

	send_burst(frame_socket(PEER), card_address(to), argument(0), ETH_FRAME_LEN);
	puts("hoarding");
	pause();
}

/* A frame and its FCS, taken together, leave this. */
#define CRC_RESIDUE 0xdebb20e3

static uint32_t crc(const uint8_t *bytes, size_t length)
{
	uint32_t state = ~0U;

	for (size_t bit = 0; bit < 8 * length; bit++)
		state = state >> 1 ^ ((state ^ bytes[bit / 8] >> bit % 8) & 1 ? 0xedb88320 : 0);
	return state;
}

static void keeps_fcs(void)
{
	int to = frame_socket(CARD);

	numbered_frame(&frame, card_address(to), 0, 0, ETH_FRAME_LEN);
	send_frame(frame_socket(PEER), &frame);
	CHECK(receive_frame(to, &frame, ARRIVAL_MS));
	CHECK_EQ(frame.length, ETH_FRAME_LEN + ETH_FCS_LEN);
	CHECK_EQ(crc(frame.bytes, frame.length), CRC_RESIDUE);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(probe),
	SCRIPTED_CASE(probe_own_port),
	SCRIPTED_CASE(burst),
	SCRIPTED_CASE(hoard),
	SCRIPTED_CASE(keeps_fcs),
	{}
};
