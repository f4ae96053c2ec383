// SPDX-License-Identifier: GPL-2.0
#include <net/if.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"
#include "xsk.h"

#define NAP_US 1000

static struct ring map_ring(int socket, const struct xdp_ring_offset *offsets, size_t entry, off_t place)
{
	char *start = mmap(NULL, offsets->desc + CHUNKS * entry, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_POPULATE, socket, place);

	CHECK(start != MAP_FAILED);
	return (struct ring){
		.producer = (void *)(start + offsets->producer),
		.consumer = (void *)(start + offsets->consumer),
		.flags = (void *)(start + offsets->flags),
		.entries = start + offsets->desc,
	};
}

static void unmap_ring(const struct ring *ring, size_t entry)
{
	char *start = (char *)((uintptr_t)ring->entries & ~(PAGE - 1));

	CHECK_OK(munmap(start, (char *)ring->entries - start + CHUNKS * entry));
}

int open_xsk(struct xsk *xsk, uint16_t bind_flags, int buffers)
{
	static const int rings[] = { XDP_UMEM_FILL_RING, XDP_UMEM_COMPLETION_RING, XDP_RX_RING, XDP_TX_RING };
	struct sockaddr_xdp address = {
		.sxdp_family = AF_XDP,
		.sxdp_flags = bind_flags,
		.sxdp_ifindex = CHECK(if_nametoindex(device_name)),
	};
	struct xdp_umem_reg memory = { .len = CHUNKS * CHUNK, .chunk_size = xsk->chunk_size ?: CHUNK };
	int socket = xsk->socket = socket_on(CARD, AF_XDP, SOCK_RAW, 0);
	struct xdp_mmap_offsets offsets;
	socklen_t size = sizeof(offsets);

	xsk->memory = scattered_pages(memory.len / PAGE);
	memory.addr = (uintptr_t)xsk->memory;
	CHECK_OK(setsockopt(socket, SOL_XDP, XDP_UMEM_REG, &memory, sizeof(memory)));
	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		set_option(socket, SOL_XDP, rings[i], CHUNKS);
	CHECK_OK(getsockopt(socket, SOL_XDP, XDP_MMAP_OFFSETS, &offsets, &size));
	xsk->fill = map_ring(socket, &offsets.fr, sizeof(uint64_t), XDP_UMEM_PGOFF_FILL_RING);
	xsk->completion = map_ring(socket, &offsets.cr, sizeof(uint64_t), XDP_UMEM_PGOFF_COMPLETION_RING);
	xsk->receive = map_ring(socket, &offsets.rx, sizeof(struct xdp_desc), XDP_PGOFF_RX_RING);
	xsk->send = map_ring(socket, &offsets.tx, sizeof(struct xdp_desc), XDP_PGOFF_TX_RING);
	for (int i = 0; i < buffers; i++)
		add_buffer(xsk, i * CHUNK);

	/* The kernel lets go of an earlier socket's queue in the background. */
	for (int naps = 0; bind(socket, (struct sockaddr *)&address, sizeof(address)); naps++) {
		if (errno != EBUSY || naps == ARRIVAL_MS)
			return errno;
		usleep(NAP_US);
	}
	return 0;
}

void share_xsk(const struct xsk *xsk)
{
	struct sockaddr_xdp address = {
		.sxdp_family = AF_XDP,
		.sxdp_flags = XDP_SHARED_UMEM,
		.sxdp_ifindex = CHECK(if_nametoindex(device_name)),
		.sxdp_shared_umem_fd = xsk->socket,
	};
	int socket = socket_on(CARD, AF_XDP, SOCK_RAW, 0);

	set_option(socket, SOL_XDP, XDP_TX_RING, CHUNKS);
	CHECK_OK(bind(socket, (struct sockaddr *)&address, sizeof(address)));
}

void close_xsk(struct xsk *xsk)
{
	unmap_ring(&xsk->fill, sizeof(uint64_t));
	unmap_ring(&xsk->completion, sizeof(uint64_t));
	unmap_ring(&xsk->receive, sizeof(struct xdp_desc));
	unmap_ring(&xsk->send, sizeof(struct xdp_desc));
	CHECK_OK(close(xsk->socket));
}

bool is_zero_copy(const struct xsk *xsk)
{
	struct xdp_options options;
	socklen_t size = sizeof(options);

	CHECK_OK(getsockopt(xsk->socket, SOL_XDP, XDP_OPTIONS, &options, &size));
	return options.flags & XDP_OPTIONS_ZEROCOPY;
}

uint32_t entries_in(const struct ring *ring)
{
	return __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE) - __atomic_load_n(ring->consumer, __ATOMIC_ACQUIRE);
}

bool needs_wakeup(const struct ring *ring)
{
	return __atomic_load_n(ring->flags, __ATOMIC_SEQ_CST) & XDP_RING_NEED_WAKEUP;
}

/* Queues that are being replaced look at the rings when they start. */
static void check_wakeup(int result)
{
	CHECK(!result || errno == ENETDOWN || errno == EAGAIN);
}

void wake_receiver(struct xsk *xsk)
{
	if (needs_wakeup(&xsk->fill))
		check_wakeup(recv(xsk->socket, NULL, 0, MSG_DONTWAIT));
}

void wake_sender(struct xsk *xsk)
{
	if (needs_wakeup(&xsk->send))
		check_wakeup(send(xsk->socket, NULL, 0, MSG_DONTWAIT));
}

/* Without a system call on the socket, which would hide a missing request for one. */
static void take(struct ring *ring, void *entry, size_t size)
{
	long long deadline = nanoseconds() + ARRIVAL_MS * 1000000LL;

	while (!entries_in(ring)) {
		CHECK(nanoseconds() < deadline);
		usleep(NAP_US);
	}
	memcpy(entry, (char *)ring->entries + *ring->consumer % CHUNKS * size, size);
	__atomic_fetch_add(ring->consumer, 1, __ATOMIC_SEQ_CST);
}

void add_buffer(struct xsk *xsk, uint64_t address)
{
	uint64_t *entries = xsk->fill.entries;

	CHECK(entries_in(&xsk->fill) < CHUNKS);
	entries[*xsk->fill.producer % CHUNKS] = address;
	__atomic_fetch_add(xsk->fill.producer, 1, __ATOMIC_SEQ_CST);
}

void add_descriptor(struct xsk *xsk, struct xdp_desc descriptor)
{
	add_descriptors(xsk, &descriptor, 1);
}

void add_descriptors(struct xsk *xsk, const struct xdp_desc *descriptors, uint32_t count)
{
	struct xdp_desc *entries = xsk->send.entries;

	CHECK(entries_in(&xsk->send) + count <= CHUNKS);
	for (uint32_t i = 0; i < count; i++)
		entries[(*xsk->send.producer + i) % CHUNKS] = descriptors[i];
	__atomic_fetch_add(xsk->send.producer, count, __ATOMIC_SEQ_CST);
}

struct xdp_desc take_descriptor(struct xsk *xsk)
{
	struct xdp_desc descriptor;

	take(&xsk->receive, &descriptor, sizeof(descriptor));
	return descriptor;
}

uint64_t take_completion(struct xsk *xsk)
{
	uint64_t address;

	take(&xsk->completion, &address, sizeof(address));
	return address;
}
