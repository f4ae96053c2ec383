/* SPDX-License-Identifier: GPL-2.0 */
/* Hand-made Ethernet frames, on the interfaces that DEVICE and PEER name. */
#ifndef FRAME_H
#define FRAME_H

#include <stddef.h>
#include <stdint.h>

#include "network.h"

/* One that IEEE 802 sets aside for experiments. */
#define TEST_ETHERTYPE 0x88b5
#define BROADCAST 0xffffffffffffULL
#define LONGEST_FRAME 16384

struct frame {
	uint8_t bytes[LONGEST_FRAME];
	size_t length;
};

/* It receives what arrives with any type, and nothing that is sent. */
int frame_socket(enum side side);
/* The request is an ioctl on the card's interface. */
void ask_interface(int socket, unsigned long request, void *data);
uint64_t card_address(int socket);

/* Appends the low bytes of the value, the highest first. */
void append(struct frame *frame, uint64_t value, int bytes);
/* A VLAN id of zero gives no tag. */
void begin_frame(struct frame *frame, uint64_t destination, uint16_t vlan, uint16_t type);
/* Of the test's type, with a number and a pattern that depends on it. */
void numbered_frame(struct frame *frame, uint64_t destination, uint16_t vlan, uint32_t number,
		    size_t length);
void send_frame(int socket, const struct frame *frame);
/* Whether begin_frame() has made it. */
bool is_hand_made(const struct frame *frame);
/* Waits for such a one. */
bool receive_frame(int socket, struct frame *frame, int milliseconds);
/* The case fails if the pattern is wrong. */
uint32_t checked_number(const struct frame *frame);

#endif
