// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <linux/btf.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness.h"
#include "xdp.h"

#define ORDER_SHIFT 24
#define RETRY_MS 100

static struct bpf_insn code[128];
static unsigned int code_length;
static int sockets = -1;
static volatile uint32_t *order_count;

static int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
	return syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

static void emit(uint8_t opcode, int to, int from, int16_t offset, int32_t immediate)
{
	CHECK(code_length < ARRAY_SIZE(code));
	code[code_length++] = (struct bpf_insn){ opcode, to, from, offset, immediate };
}

#define SET(to, value) emit(BPF_ALU64 | BPF_MOV | BPF_K, to, 0, 0, value)
#define COPY(to, from) emit(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
#define APPLY(operation, to, value) emit(BPF_ALU64 | (operation) | BPF_K, to, 0, 0, value)
#define LOAD(size, to, from, offset) emit(BPF_LDX | BPF_MEM | (size), to, from, offset, 0)
#define STORE(size, to, offset, from) emit(BPF_STX | BPF_MEM | (size), to, from, offset, 0)
#define CALL(helper) emit(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##helper)
#define EXIT() emit(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)
#define RETURN(action) (SET(0, action), EXIT())
/* Emits the statements behind a jump over them. */
#define UNLESS(jump, left, right, immediate, statements...) do { \
	unsigned int start = code_length; \
	emit(BPF_JMP | (jump), left, right, 0, immediate); \
	statements; \
	code[start].off = code_length - start - 1; \
} while (0)
#define IF_EQUAL(reg, value, statements...) UNLESS(BPF_JNE | BPF_K, reg, 0, value, statements)

/* The register that keeps the program's argument, and the one for the stack. */
#define CONTEXT 6
#define STACK 10

static size_t btf_trailer(const struct btf_type *type)
{
	size_t members = BTF_INFO_VLEN(type->info);

	switch (BTF_INFO_KIND(type->info)) {
	case BTF_KIND_INT: case BTF_KIND_VAR: case BTF_KIND_DECL_TAG:
		return sizeof(uint32_t);
	case BTF_KIND_ARRAY:
		return sizeof(struct btf_array);
	case BTF_KIND_STRUCT: case BTF_KIND_UNION: case BTF_KIND_DATASEC: case BTF_KIND_ENUM64:
		return members * sizeof(struct btf_member);
	case BTF_KIND_ENUM: case BTF_KIND_FUNC_PROTO:
		return members * sizeof(struct btf_param);
	default:
		return 0;
	}
}

static int kernel_function(const char *name)
{
	static char btf[32 << 20];
	const struct btf_header *header = (void *)btf;
	const char *at, *end;

	if (!header->magic)
		CHECK(fread(btf, 1, sizeof(btf), CHECK(fopen("/sys/kernel/btf/vmlinux", "r"))));
	at = btf + header->hdr_len + header->type_off;
	end = at + header->type_len;
	for (int id = 1; at < end; id++) {
		const struct btf_type *type = (void *)at;

		if (BTF_INFO_KIND(type->info) == BTF_KIND_FUNC &&
		    !strcmp(btf + header->hdr_len + header->str_off + type->name_off, name))
			return id;
		at += sizeof(*type) + btf_trailer(type);
	}
	FAIL("the kernel has no function %s", name);
}

#define ON_STACK(field) ((int)offsetof(struct metadata, field) - (int)sizeof(struct metadata))

static void emit_question(const char *function, int first, int second, int error)
{
	COPY(1, CONTEXT);
	COPY(2, STACK), APPLY(BPF_ADD, 2, first);
	COPY(3, STACK), APPLY(BPF_ADD, 3, second);
	emit(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_KFUNC_CALL, 0, kernel_function(function));
	STORE(BPF_W, STACK, error, 0);
}

static void emit_metadata(void)
{
	SET(0, 0);
	for (int offset = ON_STACK(nanoseconds); offset < 0; offset += 8)
		STORE(BPF_DW, STACK, offset, 0);
	emit_question("bpf_xdp_metadata_rx_timestamp", ON_STACK(nanoseconds), 0, ON_STACK(time_error));
	emit_question("bpf_xdp_metadata_rx_hash", ON_STACK(hash), ON_STACK(hash_type), ON_STACK(hash_error));
	emit_question("bpf_xdp_metadata_rx_vlan_tag", ON_STACK(vlan_protocol), ON_STACK(vlan_tag),
		      ON_STACK(vlan_error));
	COPY(1, CONTEXT);
	SET(2, METADATA_OFFSET);
	COPY(3, STACK), APPLY(BPF_ADD, 3, ON_STACK(nanoseconds));
	SET(4, sizeof(struct metadata));
	CALL(xdp_store_bytes);
}

static void emit_redirect_to_socket(void)
{
	emit(BPF_LD | BPF_DW | BPF_IMM, 1, BPF_PSEUDO_MAP_FD, 0, sockets);
	emit(0, 0, 0, 0, 0);
	LOAD(BPF_W, 2, CONTEXT, offsetof(struct xdp_md, rx_queue_index));
	SET(3, XDP_DROP);
	CALL(redirect_map);
	EXIT();
}

static void emit_counting(void)
{
	int map = bpf(BPF_MAP_CREATE, &(union bpf_attr){
		.map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = 4, .max_entries = 1,
		.map_flags = BPF_F_MMAPABLE,
	});

	order_count = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, map, 0);
	CHECK(order_count != MAP_FAILED);
	emit(BPF_LD | BPF_DW | BPF_IMM, 3, BPF_PSEUDO_MAP_VALUE, 0, map);
	emit(0, 0, 0, 0, 0);
	LOAD(BPF_W, 4, 3, 0), APPLY(BPF_ADD, 4, 1), STORE(BPF_W, 3, 0, 4);
}

uint32_t orders_seen(void)
{
	return *order_count;
}

static void emit_halving(void)
{
	COPY(1, CONTEXT);
	CALL(xdp_get_buff_len);
	COPY(1, CONTEXT);
	COPY(2, 0), APPLY(BPF_RSH, 2, 1), APPLY(BPF_NEG, 2, 0);
	CALL(xdp_adjust_tail);
}

static int socket_map(void)
{
	union bpf_attr map = {
		.map_type = BPF_MAP_TYPE_XSKMAP, .key_size = 4, .value_size = 4, .max_entries = 1,
	};

	if (sockets < 0)
		sockets = bpf(BPF_MAP_CREATE, &map);
	CHECK(sockets >= 0);
	return sockets;
}

int load_program(uint32_t flags)
{
	int index = CHECK(if_nametoindex(device_name)), program;
	union bpf_attr load = {
		.prog_type = BPF_PROG_TYPE_XDP,
		.expected_attach_type = BPF_XDP,
		.prog_flags = flags,
		.prog_ifindex = flags & BPF_F_XDP_DEV_BOUND_ONLY ? index : 0,
		.insns = (uintptr_t)code,
		.license = (uintptr_t)"GPL",
	};

	socket_map();
	code_length = 0;
	COPY(CONTEXT, 1);
	if (flags & BPF_F_XDP_DEV_BOUND_ONLY)
		emit_metadata();
	LOAD(BPF_W, 2, CONTEXT, offsetof(struct xdp_md, data));
	LOAD(BPF_W, 3, CONTEXT, offsetof(struct xdp_md, data_end));
	COPY(4, 2), APPLY(BPF_ADD, 4, ETH_HLEN + 1);
	UNLESS(BPF_JLE | BPF_X, 4, 3, 0, RETURN(XDP_PASS));
	LOAD(BPF_H, 4, 2, offsetof(struct ethhdr, h_proto));
	UNLESS(BPF_JEQ | BPF_K, 4, 0, htons(TEST_ETHERTYPE), RETURN(XDP_PASS));
	emit_counting();
	LOAD(BPF_B, 0, 2, ETH_HLEN);
	IF_EQUAL(0, TO_SOCKET, emit_redirect_to_socket());
	IF_EQUAL(0, XDP_REDIRECT, SET(1, index), SET(2, 0), CALL(redirect), EXIT());
	IF_EQUAL(0, RETURN_HALF, emit_halving(), RETURN(XDP_TX));
	EXIT();

	load.insn_cnt = code_length;
	program = bpf(BPF_PROG_LOAD, &load);
	CHECK(program >= 0);
	return program;
}

int attach_program(int program)
{
	return bpf(BPF_LINK_CREATE, &(union bpf_attr){ .link_create = {
		.prog_fd = program,
		.target_ifindex = CHECK(if_nametoindex(device_name)),
		.attach_type = BPF_XDP,
		.flags = XDP_FLAGS_DRV_MODE,
	} });
}

void enter_socket(int socket)
{
	uint32_t queue = 0;
	union bpf_attr entry = { .map_fd = socket_map(), .key = (uintptr_t)&queue, .value = (uintptr_t)&socket };

	CHECK_OK(bpf(BPF_MAP_UPDATE_ELEM, &entry));
}

void run_live(int program, const struct frame *frame, int copies)
{
	union bpf_attr run = { .test = {
		.prog_fd = program,
		.data_in = (uintptr_t)frame->bytes,
		.data_size_in = frame->length,
		.repeat = copies,
		.flags = BPF_F_TEST_XDP_LIVE_FRAMES,
	} };

	CHECK_OK(bpf(BPF_PROG_TEST_RUN, &run));
}

void ordering_frame(struct frame *frame, int order, uint32_t sequence, size_t length)
{
	numbered_frame(frame, BROADCAST, 0, order << ORDER_SHIFT | sequence, length);
}

void send_order(int socket, int order, uint32_t sequence, size_t length)
{
	static struct frame frame;

	ordering_frame(&frame, order, sequence, length);
	send_frame(socket, &frame);
}

void check_order(const struct frame *frame, int order, uint32_t sequence, size_t length)
{
	CHECK_EQ(checked_number(frame), order << ORDER_SHIFT | sequence);
	CHECK_EQ(frame->length, length);
}

void expect_order(int socket, int order, uint32_t sequence, size_t length)
{
	static struct frame frame;

	CHECK(receive_frame(socket, &frame, ARRIVAL_MS));
	check_order(&frame, order, sequence, length);
}

void await_passage(int peer, int card)
{
	static struct frame frame;

	/* An earlier frame with the same number proves nothing. */
	while (receive_frame(card, &frame, 0))
		continue;
	for (uint32_t attempt = 0; attempt < ARRIVAL_MS / RETRY_MS; attempt++) {
		ordering_frame(&frame, XDP_PASS, attempt, ETH_ZLEN);
		/* It fails while the link is down. */
		send(peer, frame.bytes, frame.length, 0);
		while (receive_frame(card, &frame, RETRY_MS))
			if (checked_number(&frame) == (XDP_PASS << ORDER_SHIFT | attempt))
				return;
	}
	FAIL("no frame passes");
}
