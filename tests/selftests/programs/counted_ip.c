// SPDX-License-Identifier: GPL-2.0
/* The IP traffic whose instructions the benchmarks count. DEVICE and PEER are IPv4 addresses. */
#define _GNU_SOURCE
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "support/burst.h"
#include "support/harness.h"
#include "support/network.h"

#define STEPS 16
/* With the headers and the FCS, 64 bytes. */
#define SMALL_PAYLOAD 18
/* As many full segments as TCP hands a card at once. */
#define BULK (45 * 1448)
#define SOCKET_BUFFER (4 << 20)

static int sockets[2];
static uint8_t buffer[BULK];
static struct iovec payload = { buffer, SMALL_PAYLOAD };
static struct mmsghdr datagrams[BURST];

static int queued(enum side side, unsigned long request)
{
	int bytes;

	CHECK_OK(ioctl(sockets[side], request, &bytes));
	return bytes;
}

static uint32_t memory_of(enum side side, int kind)
{
	uint32_t figures[SK_MEMINFO_VARS];
	socklen_t size = sizeof(figures);

	CHECK_OK(getsockopt(sockets[side], SOL_SOCKET, SO_MEMINFO, figures, &size));
	return figures[kind];
}

/* The driver has freed what it was given, and TCP has its acknowledgements. */
static bool card_has_sent(void)
{
	return !queued(CARD, SIOCOUTQ) && !memory_of(CARD, SK_MEMINFO_WMEM_ALLOC);
}

static bool peer_has_sent(void)
{
	return !memory_of(PEER, SK_MEMINFO_WMEM_ALLOC);
}

static bool peer_has_acknowledgements(void)
{
	return !queued(PEER, SIOCOUTQ);
}

static bool card_has_input(void)
{
	return queued(CARD, SIOCINQ);
}

static void open_datagram_sockets(void)
{
	for (int side = CARD; side <= PEER; side++)
		sockets[side] = bound_socket(side, SOCK_DGRAM);
	connect_to(sockets[CARD], sockets[PEER]);
	connect_to(sockets[PEER], sockets[CARD]);
	for (int i = 0; i < BURST; i++)
		datagrams[i].msg_hdr = (struct msghdr){ .msg_iov = &payload, .msg_iovlen = 1 };
	hold_card_interrupts();
}

static void send_datagrams(enum side side)
{
	CHECK_EQ(sendmmsg(sockets[side], datagrams, BURST, 0), BURST);
}

static void receive_datagrams(enum side side, int flags)
{
	CHECK_EQ(recvmmsg(sockets[side], datagrams, BURST, flags, NULL), BURST);
}

static void send_small_burst(void)
{
	begin_counted_calls();
	send_datagrams(CARD);
	end_counted_calls();
	receive_datagrams(PEER, 0);
	count_card_interrupts(card_has_sent);
}

static void send_small(void)
{
	open_datagram_sockets();
	sample_bursts(send_small_burst, STEPS, BURST, 1);
}

static void receive_small_burst(void)
{
	send_datagrams(PEER);
	wait_for(peer_has_sent);
	count_card_interrupts(card_has_input);
	begin_counted_calls();
	receive_datagrams(CARD, MSG_DONTWAIT);
	end_counted_calls();
}

static void receive_small(void)
{
	open_datagram_sockets();
	sample_bursts(receive_small_burst, STEPS, BURST, 1);
}

static void open_connection(enum side sender)
{
	int listener = bound_socket(PEER, SOCK_STREAM);

	sockets[CARD] = bound_socket(CARD, SOCK_STREAM);
	set_option(listener, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER);
	set_option(sockets[CARD], SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER);
	CHECK_OK(listen(listener, 1));
	connect_to(sockets[CARD], listener);
	sockets[PEER] = accept(listener, NULL, NULL);
	for (int side = CARD; side <= PEER; side++)
		set_option(sockets[side], SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER);
	/* While the windows grow, TCP takes its slow path, or waits for acknowledgements. */
	for (int i = 0; i < 96; i++) {
		CHECK_EQ(send(sockets[sender], buffer, BULK, 0), BULK);
		CHECK_EQ(recv(sockets[!sender], buffer, BULK, MSG_WAITALL), BULK);
	}
	wait_for(card_has_sent);
	wait_for(peer_has_acknowledgements);
	hold_card_interrupts();
}

static bool peer_has_bulk(void)
{
	return queued(PEER, SIOCINQ) == BULK;
}

static void send_bulk_burst(void)
{
	begin_counted_calls();
	CHECK_EQ(send(sockets[CARD], buffer, BULK, MSG_DONTWAIT), BULK);
	end_counted_calls();
	wait_for(peer_has_bulk);
	CHECK_EQ(recv(sockets[PEER], buffer, BULK, 0), BULK);
	wait_for(peer_has_sent);
	count_card_interrupts(card_has_sent);
}

static void send_bulk(void)
{
	open_connection(CARD);
	sample_bursts(send_bulk_burst, STEPS, BULK, 65536);
}

static bool card_has_bulk(void)
{
	return queued(CARD, SIOCINQ) == BULK && card_has_sent();
}

static void receive_bulk_burst(void)
{
	CHECK_EQ(send(sockets[PEER], buffer, BULK, MSG_DONTWAIT), BULK);
	wait_for(peer_has_sent);
	count_card_interrupts(card_has_bulk);
	begin_counted_calls();
	CHECK_EQ(recv(sockets[CARD], buffer, BULK, MSG_DONTWAIT), BULK);
	end_counted_calls();
	wait_for(peer_has_acknowledgements);
}

static void receive_bulk(void)
{
	open_connection(PEER);
	sample_bursts(receive_bulk_burst, STEPS, BULK, 65536);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(send_small),
	SCRIPTED_CASE(receive_small),
	SCRIPTED_CASE(send_bulk),
	SCRIPTED_CASE(receive_bulk),
	{}
};
