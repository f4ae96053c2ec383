// SPDX-License-Identifier: GPL-2.0
#include <linux/if_ether.h>
#include <netinet/in.h>

#include "flow.h"
#include "harness.h"

struct flow flow_to(uint64_t mac, uint16_t port)
{
	return (struct flow){ mac, 0, IPPROTO_UDP, PEER_IP, CARD_IP, 5000, port };
}

/* Up to the end of UDP's header. That of TCP goes on into the payload. */
static void begin_flow(struct frame *frame, struct flow flow, size_t payload)
{
	static uint16_t id;
	uint32_t words[] = { 0x4500001c + payload, ++id << 16, 64 << 24 | flow.protocol << 16,
			     flow.from, flow.to };
	uint32_t sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += (words[i] >> 16) + (words[i] & 0xffff);
	words[2] |= 0xffff - sum % 0xffff;
	begin_frame(frame, flow.mac, flow.vlan, ETH_P_IP);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		append(frame, words[i], 4);
	append(frame, flow.from_port, 2);
	append(frame, flow.to_port, 2);
	append(frame, (8 + payload) << 16, 4);
}

void flow_frame(struct frame *frame, struct flow flow)
{
	begin_flow(frame, flow, FLOW_PAYLOAD);
	memset(frame->bytes + frame->length, 0, FLOW_PAYLOAD);
	frame->length += FLOW_PAYLOAD;
}

void tunnel_frame(struct frame *frame, struct flow flow, const struct frame *inner)
{
	begin_flow(frame, flow, 8 + inner->length);
	append(frame, 8ULL << 56 | 42 << 8, 8);
	memcpy(frame->bytes + frame->length, inner->bytes, inner->length);
	frame->length += inner->length;
}

static bool bit_of(const uint8_t *bytes, size_t bit)
{
	return bytes[bit / 8] >> (7 - bit % 8) & 1;
}

uint32_t toeplitz(const uint8_t key[KEY_SIZE], const uint8_t *input, size_t length)
{
	uint32_t hash = 0, window = 0;

	for (size_t bit = 0; bit < 32; bit++)
		window = window << 1 | bit_of(key, bit);
	for (size_t bit = 0; bit < 8 * length; bit++) {
		if (bit_of(input, bit))
			hash ^= window;
		window = window << 1 | bit_of(key, 32 + bit);
	}
	return hash;
}
