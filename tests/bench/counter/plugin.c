// SPDX-License-Identifier: GPL-2.0
/*
 * Obeys the markers of support/count.h. On attaching it reads /share/symbols, and it appends each
 * sample to /share/samples, as a line of JSON.
 *
 * It counts instructions one by one, since QEMU leaves a block early at each register access.
 */
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../selftests/programs/support/count.h"
#include "counter.h"
#include "qemu.h"

#define SYMBOLS "/share/symbols"
#define SAMPLES "/share/samples"
#define LONGEST_INSTRUCTION 15
/* The interrupt controllers and the HPET. */
#define FIRST_PLATFORM_REGISTER 0xfec00000
#define LAST_PLATFORM_REGISTER 0xffffffff

enum kind { PLAIN, ATOMIC, BARRIER };

struct instruction {
	uint64_t address;
	enum kind kind;
	bool starts_allocator;
	struct counts {
		uint64_t executions, reads, writes, allocations;
	} counts;
	struct instruction *next;
};

/* Every allocation of a slab object, a page or a range goes through one of these. */
static const char *const allocators[] = {
	"__kmalloc_noprof", "__kmalloc_node_noprof", "__kmalloc_node_track_caller_noprof",
	"__kmalloc_cache_noprof", "__kmalloc_cache_node_noprof", "__kmalloc_large_noprof",
	"__kmalloc_large_node_noprof", "__kvmalloc_node_noprof", "kmem_cache_alloc_noprof",
	"kmem_cache_alloc_lru_noprof", "kmem_cache_alloc_node_noprof", "kmem_cache_alloc_bulk_noprof",
	"__alloc_frozen_pages_noprof", "alloc_pages_bulk_noprof", "pcpu_alloc_noprof", "dma_pool_alloc",
	"alloc_pages_noprof", "alloc_frozen_pages_noprof", "folio_alloc_noprof",
	"folio_alloc_mpol_noprof", NULL,
};

static const char *const soft_interrupts_of_devices[] = {
	"net_rx_action", "net_tx_action", "tasklet_action", "tasklet_hi_action", "irq_poll_softirq", NULL,
};

static const char *const soft_interrupts_of_ticks[] = {
	"run_timer_softirq", "hrtimer_run_softirq", "sched_balance_softirq", "rcu_core_si", NULL,
};

const int qemu_plugin_version = INTERFACE_VERSION;

static uint64_t plugin;
static bool attached, counting;
/* The same as `counting`. */
static struct flag counting_flag;
static void *by_address;
static struct instruction *instructions, *previous;

static uint64_t read_register(const char *name)
{
	static struct array *registers, *bytes;
	uint64_t value;

	if (!registers) {
		registers = qemu_plugin_get_registers();
		bytes = g_byte_array_new();
	}
	for (unsigned int i = 0; i < registers->length; i++) {
		struct named_register *candidate =
			(void *)(registers->data + i * g_array_get_element_size(registers));

		bytes->length = 0;
		if (strcmp(candidate->name, name) || !qemu_plugin_read_register(candidate->handle, bytes))
			continue;
		memcpy(&value, bytes->data, sizeof(value));
		return value;
	}
	errx(1, "cannot read the guest's %s", name);
}

static void follow_context(void)
{
	counting = is_counted();
	qemu_plugin_u64_set(counting_flag, 0, counting);
}

static void on_instruction(unsigned int, void *data)
{
	struct instruction *instruction = data;

	instruction->counts.executions++;
	/* The last four allocators go on through that function, and have been counted. */
	if (instruction->starts_allocator && previous &&
	    strcmp(symbol_around(previous->address)->name, "alloc_pages_mpol"))
		previous->counts.allocations++;
	previous = instruction;
}

static void on_memory(unsigned int, uint32_t access, uint64_t address, void *data)
{
	struct instruction *instruction = data;
	struct physical_access *target = counting ? qemu_plugin_get_hwaddr(access, address) : NULL;

	if (!target || !qemu_plugin_hwaddr_is_io(target))
		return;
	address = qemu_plugin_hwaddr_phys_addr(target);
	if (address >= FIRST_PLATFORM_REGISTER && address <= LAST_PLATFORM_REGISTER)
		return;
	if (qemu_plugin_mem_is_store(access))
		instruction->counts.writes++;
	else
		instruction->counts.reads++;
}

static void on_discontinuity(unsigned int, int, uint64_t, uint64_t address, void *)
{
	const char *handler = symbol_around(address)->name;

	if (strstr(handler, "asm_exc_"))
		enter_exception();
	else if (!strcmp(handler, "asm_sysvec_apic_timer_interrupt"))
		enter_timer_interrupt();
	else
		enter_device_interrupt();
	follow_context();
}

static void on_iret(unsigned int, void *)
{
	leave_trap();
	follow_context();
}

static void on_soft_interrupt(unsigned int, void *serves_a_device)
{
	begin_soft_interrupt(serves_a_device);
	follow_context();
}

static void between_soft_interrupts(unsigned int, void *)
{
	end_soft_interrupt();
	follow_context();
}

static void on_wake_up(unsigned int, void *)
{
	wake_task(read_register("rdi"));
	follow_context();
}

static void on_switch(unsigned int, void *)
{
	switch_to_task(read_register("rsi"));
	follow_context();
}

static void write_sample(double turns)
{
	FILE *file = fopen(SAMPLES, "a");
	const char *separator = "";

	if (!file)
		err(1, SAMPLES);
	fprintf(file, "{\"turns\": %f, \"code\": [", turns);
	for (struct instruction *at = instructions; at; at = at->next) {
		const struct symbol *symbol = symbol_around(at->address);
		struct counts counts = at->counts;

		if (!counts.executions)
			continue;
		fprintf(file, "%s[\"%s\", \"%s\", %" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64
			", %" PRIu64 ", %" PRIu64 ", %" PRIu64 "]", separator, symbol->owner,
			symbol->name, symbol->address ? at->address - symbol->address : 0,
			counts.executions, counts.reads, counts.writes,
			at->kind == BARRIER ? counts.executions : 0,
			at->kind == ATOMIC ? counts.executions : 0, counts.allocations);
		separator = ", ";
		at->counts = (struct counts){};
	}
	fputs("]}\n", file);
	if (fclose(file))
		err(1, SAMPLES);
}

static void on_translation(struct block *block, void *);

/* QEMU has dropped all translated code, and the callbacks. */
static void after_reset(void *attach)
{
	tdestroy(by_address, free);
	by_address = instructions = previous = NULL;
	forget_tasks();
	attached = attach;
	if (attached) {
		load_symbols(SYMBOLS);
		qemu_plugin_register_vcpu_discon_cb(plugin, THROUGH_THE_IDT, on_discontinuity, NULL);
	}
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation, NULL);
}

static void on_marker(unsigned int, void *marker)
{
	switch ((uintptr_t)marker) {
	case COUNT_ATTACH:
		qemu_plugin_reset(plugin, after_reset, marker);
		break;
	case COUNT_DETACH:
		qemu_plugin_reset(plugin, after_reset, NULL);
		break;
	case COUNT_ALL:
		set_scope(TASK_AND_INTERRUPTS);
		break;
	case COUNT_INTERRUPTS:
		set_scope(INTERRUPTS);
		break;
	case COUNT_NOTHING:
		set_scope(NOTHING);
		break;
	case COUNT_SAMPLE:
		write_sample((double)read_register("rdi") / read_register("rsi"));
		break;
	}
	follow_context();
}

/* Zero for any other instruction than `nopl MARKER(%rax)`. */
static uintptr_t marker_in(const uint8_t *bytes)
{
	uint32_t displacement;

	memcpy(&displacement, bytes + 3, sizeof(displacement));
	if (memcmp(bytes, "\x0f\x1f\x80", 3) || displacement < COUNT_ATTACH || displacement > COUNT_SAMPLE)
		return 0;
	return displacement;
}

static enum kind kind_of(const uint8_t *bytes)
{
	/* smp_mb() is `lock addl $0, -4(%rsp)`, and Rust's is `lock orl $0, N(%rsp)`. */
	if (!memcmp(bytes, "\xf0\x83", 2) && bytes[3] == 0x24 && bytes[5] == 0)
		return BARRIER;
	/* LFENCE, MFENCE and SFENCE. */
	if (!memcmp(bytes, "\x0f\xae", 2) && bytes[2] >= 0xe8)
		return BARRIER;

	/* Past the prefixes for segment and size, and REX. */
	while (*bytes == 0x3e || *bytes == 0x65 || *bytes == 0x66 || *bytes >> 4 == 4)
		bytes++;
	/* LOCK, or an XCHG with memory. */
	return *bytes == 0xf0 || ((*bytes | 1) == 0x87 && bytes[1] < 0xc0) ? ATOMIC : PLAIN;
}

static bool is_among(const char *const *names, const char *name)
{
	while (*names && strcmp(*names, name))
		names++;
	return *names;
}

static int compare_addresses(const void *one, const void *other)
{
	const struct instruction *left = one, *right = other;

	return (left->address > right->address) - (left->address < right->address);
}

static struct instruction *instruction_at(uint64_t address)
{
	struct instruction *fresh = calloc(1, sizeof(*fresh)), **found;

	if (!fresh)
		err(1, "calloc");
	fresh->address = address;
	found = tsearch(fresh, &by_address, compare_addresses);
	if (!found)
		err(1, "tsearch");
	if (*found == fresh) {
		fresh->next = instructions;
		instructions = fresh;
	} else {
		free(fresh);
	}
	return *found;
}

static void instrument(struct guest_instruction *guest, uint64_t address, const uint8_t *bytes)
{
	struct instruction *instruction = instruction_at(address);
	const struct symbol *symbol = symbol_around(address);
	const char *function = symbol->address == address ? symbol->name : "";

	instruction->kind = kind_of(bytes);
	instruction->starts_allocator = is_among(allocators, function);
	qemu_plugin_register_vcpu_insn_exec_cond_cb(guest, on_instruction, USES_NO_REGISTERS,
						    IF_NOT_EQUAL, counting_flag, 0, instruction);
	qemu_plugin_register_vcpu_mem_cb(guest, on_memory, USES_NO_REGISTERS, LOADS_AND_STORES,
					 instruction);

	if (!memcmp(bytes, "\x48\xcf", 2))
		qemu_plugin_register_vcpu_insn_exec_cb(guest, on_iret, USES_NO_REGISTERS, NULL);
	else if (is_among(soft_interrupts_of_devices, function))
		qemu_plugin_register_vcpu_insn_exec_cb(guest, on_soft_interrupt, USES_NO_REGISTERS,
						       instruction);
	else if (is_among(soft_interrupts_of_ticks, function))
		qemu_plugin_register_vcpu_insn_exec_cb(guest, on_soft_interrupt, USES_NO_REGISTERS, NULL);
	else if (!strcmp(symbol->name, "handle_softirqs"))
		qemu_plugin_register_vcpu_insn_exec_cb(guest, between_soft_interrupts,
						       USES_NO_REGISTERS, NULL);
	else if (!strcmp(function, "try_to_wake_up"))
		qemu_plugin_register_vcpu_insn_exec_cb(guest, on_wake_up, READS_REGISTERS, NULL);
	else if (!strcmp(function, "__switch_to"))
		qemu_plugin_register_vcpu_insn_exec_cb(guest, on_switch, READS_REGISTERS, NULL);
}

static void on_translation(struct block *block, void *)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct guest_instruction *guest = qemu_plugin_tb_get_insn(block, i);
		uint64_t address = qemu_plugin_insn_vaddr(guest);
		uint8_t bytes[LONGEST_INSTRUCTION + 2] = {};
		uintptr_t marker;

		qemu_plugin_insn_data(guest, bytes, LONGEST_INSTRUCTION);
		marker = marker_in(bytes);
		if (marker)
			qemu_plugin_register_vcpu_insn_exec_cb(guest, on_marker, READS_REGISTERS,
							       (void *)marker);
		else if (attached && (int64_t)address < 0)
			instrument(guest, address, bytes);
	}
}

int qemu_plugin_install(uint64_t id, const void *, int, char **)
{
	plugin = id;
	counting_flag.board = qemu_plugin_scoreboard_new(sizeof(uint64_t));
	after_reset(NULL);
	return 0;
}
