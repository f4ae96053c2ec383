/* SPDX-License-Identifier: GPL-2.0 */
/* Hand-made TCP and UDP over IPv4, and its hash. */
#ifndef FLOW_H
#define FLOW_H

#include "frame.h"

/* The scripts' ADDRESSES. */
#define CARD_IP 0xc0000201
#define PEER_IP 0xc0000202
/* Both from the ranges for documentation. */
#define OTHER_MAC 0x00005e005301ULL
#define GROUP_MAC 0x01005e901001ULL
#define KEY_SIZE 40
/* Of an untagged frame: the two addresses, and behind them the two ports. */
#define IP_ADDRESSES 26
#define FLOW_PAYLOAD 200

struct flow {
	uint64_t mac;
	uint16_t vlan;
	uint8_t protocol;
	uint32_t from, to;
	uint16_t from_port, to_port;
};

/* UDP from the peer to the card. */
struct flow flow_to(uint64_t mac, uint16_t port);
/* No two frames are alike. The checksum of TCP or UDP is zero. */
void flow_frame(struct frame *frame, struct flow flow);
/* The same, with that frame inside VXLAN network 42 as its payload. */
void tunnel_frame(struct frame *frame, struct flow flow, const struct frame *inner);
uint32_t toeplitz(const uint8_t key[KEY_SIZE], const uint8_t *input, size_t length);

#endif
