/* SPDX-License-Identifier: GPL-2.0 */
/* An AF_XDP socket on queue 0 of the interface that DEVICE names. */
#ifndef XSK_H
#define XSK_H

#include <linux/if_xdp.h>

#include "frame.h"

#define CHUNK 4096
/* The first half is for receiving, and the second for sending. Each ring could hold them all. */
#define CHUNKS 2048
#define SENDING_CHUNK(index) ((uint64_t)(CHUNKS / 2 + (index) % (CHUNKS / 2)) * CHUNK)

struct ring {
	uint32_t *producer, *consumer, *flags;
	void *entries;
};

struct xsk {
	/* A divisor of CHUNK, or zero for that. */
	uint32_t chunk_size;
	int socket;
	uint8_t *memory;
	struct ring fill, completion, receive, send;
};

/* With the first `buffers` chunks in its fill ring. Returns zero, or the errno of bind(). */
int open_xsk(struct xsk *xsk, uint16_t bind_flags, int buffers);
/* Another socket that could send from the same memory and queue. */
void share_xsk(const struct xsk *xsk);
/* The memory stays. */
void close_xsk(struct xsk *xsk);
bool is_zero_copy(const struct xsk *xsk);

uint32_t entries_in(const struct ring *ring);
bool needs_wakeup(const struct ring *ring);
/* These make a system call only if the kernel has asked for one. */
void wake_receiver(struct xsk *xsk);
void wake_sender(struct xsk *xsk);

void add_buffer(struct xsk *xsk, uint64_t address);
void add_descriptor(struct xsk *xsk, struct xdp_desc descriptor);
/* The kernel sees all or none. */
void add_descriptors(struct xsk *xsk, const struct xdp_desc *descriptors, uint32_t count);
/* These wait for the next entry. */
struct xdp_desc take_descriptor(struct xsk *xsk);
uint64_t take_completion(struct xsk *xsk);

#endif
