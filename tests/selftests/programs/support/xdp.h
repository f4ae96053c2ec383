/* SPDX-License-Identifier: GPL-2.0 */
/* XDP programs for the interface that DEVICE names, and frames that tell them what to do. */
#ifndef XDP_H
#define XDP_H

#include <linux/bpf.h>

#include "frame.h"

/* A frame's order is one of these or an XDP action. XDP_REDIRECT is to the card's interface. */
enum order {
	/* What no program may return. */
	NONSENSE = XDP_REDIRECT + 1,
	/* Dropped if the queue has no socket. */
	TO_SOCKET,
	/* XDP_TX with half of the length, which frees buffers of a jumbo frame. */
	RETURN_HALF,
};

/* What a program with metadata writes over a frame's pattern. Each error is zero or negative. */
struct metadata {
	uint64_t nanoseconds;
	uint32_t hash, hash_type;
	uint16_t vlan_protocol, vlan_tag;
	int32_t time_error, hash_error, vlan_error;
};

#define METADATA_OFFSET 64

/*
 * It obeys frames of the test's type, and passes the rest. The flags are those of BPF_PROG_LOAD.
 * With BPF_F_XDP_DEV_BOUND_ONLY it adds metadata, and passes the rest with theirs.
 */
int load_program(uint32_t flags);
/* How many frames of the test's type the programs have seen. Only exact on one queue. */
uint32_t orders_seen(void);
/* In the driver, until the result is closed. That is negative, with errno, after a refusal. */
int attach_program(int program);
/* The socket of queue 0, which gets all frames that are not IP. */
void enter_socket(int socket);
/* Runs the program on so many copies of the frame, and lets the kernel do as it says. */
void run_live(int program, const struct frame *frame, int copies);

/* A broadcast, whose number has the order as its highest byte. */
void ordering_frame(struct frame *frame, int order, uint32_t sequence, size_t length);
void send_order(int socket, int order, uint32_t sequence, size_t length);
/* The case fails unless the frame is that one. */
void check_order(const struct frame *frame, int order, uint32_t sequence, size_t length);
void expect_order(int socket, int order, uint32_t sequence, size_t length);
/* Returns once frames pass, and none is left on its way: the C driver restarts the port. */
void await_passage(int peer, int card);

#endif
