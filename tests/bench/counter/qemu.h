/* SPDX-License-Identifier: GPL-2.0 */
/* What the counter uses of QEMU's plugin interface, and of the GLib in that process. */
#ifndef QEMU_H
#define QEMU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A QEMU whose interface no longer fits refuses to load the plugin. */
#define INTERFACE_VERSION 7

struct block;
struct guest_instruction;
struct guest_register;
struct physical_access;
struct scoreboard;

/* A word that translated code can test without a call. */
struct flag {
	struct scoreboard *board;
	size_t offset;
};

/* GArray and GByteArray. */
struct array {
	char *data;
	unsigned int length;
};

/* How each element of qemu_plugin_get_registers() begins. */
struct named_register {
	struct guest_register *handle;
	const char *name;
};

enum { USES_NO_REGISTERS = 0, READS_REGISTERS = 1 };
enum { IF_NOT_EQUAL = 3 };
enum { LOADS_AND_STORES = 3 };
/* QEMU calls them interrupts, but on x86 they include the exceptions. */
enum { THROUGH_THE_IDT = 1 };

typedef void on_execution(unsigned int cpu, void *data);
typedef void on_access(unsigned int cpu, uint32_t access, uint64_t address, void *data);
typedef void on_trap(unsigned int cpu, int kind, uint64_t from, uint64_t to, void *data);

void qemu_plugin_reset(uint64_t plugin, void (*then)(void *), void *data);
void qemu_plugin_register_vcpu_discon_cb(uint64_t plugin, int kinds, on_trap *call, void *data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*call)(struct block *, void *),
					   void *data);

size_t qemu_plugin_tb_n_insns(const struct block *block);
struct guest_instruction *qemu_plugin_tb_get_insn(const struct block *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct guest_instruction *instruction);
size_t qemu_plugin_insn_data(const struct guest_instruction *instruction, void *bytes, size_t size);

void qemu_plugin_register_vcpu_insn_exec_cb(struct guest_instruction *instruction,
					    on_execution *call, int registers, void *data);
void qemu_plugin_register_vcpu_insn_exec_cond_cb(struct guest_instruction *instruction,
						 on_execution *call, int registers, int condition,
						 struct flag flag, uint64_t value, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct guest_instruction *instruction, on_access *call,
				      int registers, int directions, void *data);

bool qemu_plugin_mem_is_store(uint32_t access);
struct physical_access *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const struct physical_access *access);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct physical_access *access);

struct scoreboard *qemu_plugin_scoreboard_new(size_t size);
void qemu_plugin_u64_set(struct flag flag, unsigned int cpu, uint64_t value);

struct array *qemu_plugin_get_registers(void);
bool qemu_plugin_read_register(struct guest_register *handle, struct array *bytes);

struct array *g_byte_array_new(void);
unsigned int g_array_get_element_size(struct array *array);

#endif
