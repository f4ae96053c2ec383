// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "frame.h"
#include "harness.h"

#define SOURCE 0x02005e005399ULL
#define PATTERN (ETH_HLEN + 4)

static uint64_t read_number(const void *from, int bytes)
{
	uint64_t value = 0;

	for (int i = 0; i < bytes; i++)
		value = value << 8 | ((const uint8_t *)from)[i];
	return value;
}

static struct ifreq ask(int socket, const char *name, unsigned long request, void *data)
{
	struct ifreq interface = { .ifr_data = data };

	snprintf(interface.ifr_name, IFNAMSIZ, "%s", name);
	CHECK_OK(ioctl(socket, request, &interface));
	return interface;
}

int frame_socket(enum side side)
{
	int result = socket_on(side, AF_PACKET, SOCK_RAW, 0);
	const char *name = side == CARD ? device_name : peer_name;
	struct sockaddr_ll address = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_ALL),
		.sll_ifindex = ask(result, name, SIOCGIFINDEX, NULL).ifr_ifindex,
	};

	set_option(result, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
	set_option(result, SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20);
	CHECK_OK(bind(result, (struct sockaddr *)&address, sizeof(address)));
	return result;
}

void ask_interface(int socket, unsigned long request, void *data)
{
	ask(socket, device_name, request, data);
}

uint64_t card_address(int socket)
{
	struct ifreq interface = ask(socket, device_name, SIOCGIFHWADDR, NULL);

	return read_number(interface.ifr_hwaddr.sa_data, ETH_ALEN);
}

void append(struct frame *frame, uint64_t value, int bytes)
{
	while (bytes--)
		frame->bytes[frame->length++] = value >> 8 * bytes;
}

void begin_frame(struct frame *frame, uint64_t destination, uint16_t vlan, uint16_t type)
{
	frame->length = 0;
	append(frame, destination, ETH_ALEN);
	append(frame, SOURCE, ETH_ALEN);
	if (vlan)
		append(frame, (uint64_t)ETH_P_8021Q << 16 | vlan, 4);
	append(frame, type, 2);
}

void numbered_frame(struct frame *frame, uint64_t destination, uint16_t vlan, uint32_t number,
		    size_t length)
{
	CHECK(length >= ETH_ZLEN && length <= LONGEST_FRAME);
	begin_frame(frame, destination, vlan, TEST_ETHERTYPE);
	append(frame, number, 4);
	fill(frame->bytes + frame->length, length - frame->length, number);
	frame->length = length;
}

void send_frame(int socket, const struct frame *frame)
{
	CHECK_EQ(send(socket, frame->bytes, frame->length, 0), frame->length);
}

bool is_hand_made(const struct frame *frame)
{
	return read_number(frame->bytes + ETH_ALEN, ETH_ALEN) == SOURCE;
}

bool receive_frame(int socket, struct frame *frame, int milliseconds)
{
	while (has_input(socket, milliseconds)) {
		ssize_t length = recv(socket, frame->bytes, LONGEST_FRAME, 0);

		CHECK(length >= ETH_HLEN);
		frame->length = length;
		if (is_hand_made(frame))
			return true;
	}
	return false;
}

/* The kernel has taken any tag out by the time that a packet socket gets the frame. */
uint32_t checked_number(const struct frame *frame)
{
	uint32_t number = read_number(frame->bytes + ETH_HLEN, 4);

	CHECK(frame->length >= PATTERN);
	CHECK(is_filled(frame->bytes + PATTERN, frame->length - PATTERN, number));
	return number;
}
