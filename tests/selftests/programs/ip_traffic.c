// SPDX-License-Identifier: GPL-2.0
/* Checked TCP and UDP in both directions. DEVICE and PEER are IPv4 or IPv6 addresses. */
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "support/harness.h"
#include "support/network.h"

/* A prime, so that a segment which lands in the wrong place shows. */
#define PERIOD 262139
#define CHUNK 65536

static uint8_t stream[PERIOD + CHUNK], buffer[CHUNK];
static volatile sig_atomic_t was_cued;

struct end {
	int socket;
	unsigned long sent, received;
};

static void open_connection(struct end ends[2])
{
	int listener = bound_socket(PEER, SOCK_STREAM);

	fill(stream, PERIOD, 1);
	memcpy(stream + PERIOD, stream, CHUNK);
	CHECK_OK(listen(listener, 1));
	ends[CARD] = (struct end){ .socket = bound_socket(CARD, SOCK_STREAM) };
	connect_to(ends[CARD].socket, listener);
	ends[PEER] = (struct end){ .socket = accept(listener, NULL, NULL) };
	CHECK(ends[PEER].socket >= 0);
}

static void move_chunks(struct end *end, short events, unsigned long goal)
{
	ssize_t count;

	if (events & POLLOUT) {
		count = send(end->socket, stream + end->sent % PERIOD, MIN(goal - end->sent, CHUNK),
			     MSG_DONTWAIT);
		CHECK(count > 0);
		end->sent += count;
	}
	if (events & ~POLLOUT) {
		count = recv(end->socket, buffer, CHUNK, MSG_DONTWAIT);
		CHECK(count > 0);
		if (memcmp(buffer, stream + end->received % PERIOD, count))
			FAIL("the %zd bytes from byte %lu on are wrong", count, end->received);
		end->received += count;
	}
}

/* Until each end has had that many more bytes. */
static void exchange(struct end ends[2], unsigned long bytes)
{
	unsigned long goal = ends[CARD].received + bytes;

	while (ends[CARD].received < goal || ends[PEER].received < goal) {
		struct pollfd wanted[2];
		int ready;

		for (int side = CARD; side <= PEER; side++)
			wanted[side] = (struct pollfd){
				.fd = ends[side].socket,
				.events = POLLIN | (ends[side].sent < goal ? POLLOUT : 0),
			};
		ready = poll(wanted, 2, 2 * ARRIVAL_MS);
		if (!ready)
			FAIL("stuck after %lu and %lu bytes", ends[CARD].received, ends[PEER].received);
		for (int side = CARD; ready > 0 && side <= PEER; side++)
			move_chunks(&ends[side], wanted[side].revents, goal);
	}
}

/* BYTES */
static void tcp(void)
{
	struct end ends[2];

	open_connection(ends);
	exchange(ends, argument(0));
}

static void take_cue(int signal)
{
	was_cued = signal;
}

/* One connection, which must still work after the cue. The pauses leave the script some CPU. */
static void tcp_until_cued(void)
{
	struct end ends[2];

	signal(SIGUSR1, take_cue);
	open_connection(ends);
	exchange(ends, CHUNK);
	puts("flowing");
	while (!was_cued) {
		exchange(ends, CHUNK);
		usleep(20000);
	}
	exchange(ends, 4 * CHUNK);
}

/* FIRST LAST...: a datagram of each size in those ranges, each way. None may be lost. */
static void udp(void)
{
	int sockets[2] = { bound_socket(CARD, SOCK_DGRAM), bound_socket(PEER, SOCK_DGRAM) };

	connect_to(sockets[CARD], sockets[PEER]);
	connect_to(sockets[PEER], sockets[CARD]);
	for (int range = 0; range < argument_count(); range += 2) {
		for (size_t size = argument(range); size <= argument(range + 1); size++) {
			CHECK(size <= CHUNK);
			for (int side = CARD; side <= PEER; side++) {
				fill(buffer, size, size + side);
				CHECK_EQ(send(sockets[side], buffer, size, 0), size);
				if (!has_input(sockets[!side], ARRIVAL_MS))
					FAIL("%zu bytes from side %d are lost", size, side);
				memset(buffer, 0, size);
				CHECK_EQ(recv(sockets[!side], buffer, CHUNK, 0), size);
				CHECK(is_filled(buffer, size, size + side));
			}
		}
	}
}

const struct test_case cases[] = {
	SCRIPTED_CASE(tcp),
	SCRIPTED_CASE(tcp_until_cued),
	SCRIPTED_CASE(udp),
	{}
};
