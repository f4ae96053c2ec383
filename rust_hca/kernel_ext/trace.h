/* SPDX-License-Identifier: GPL-2.0 */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM rust_hca

#if !defined(_RUST_HCA_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _RUST_HCA_TRACE_H

#include <linux/pci.h>
#include <linux/tracepoint.h>

TRACE_EVENT(rust_hca_command,
	TP_PROTO(struct pci_dev *pdev, u16 opcode, u8 opcode_modifier,
		 u32 input_modifier, int status, u64 nanoseconds),
	TP_ARGS(pdev, opcode, opcode_modifier, input_modifier, status, nanoseconds),
	TP_STRUCT__entry(
		__string(device, pci_name(pdev))
		__field(u64, nanoseconds)
		__field(u32, input_modifier)
		__field(int, status)
		__field(u16, opcode)
		__field(u8, opcode_modifier)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->nanoseconds = nanoseconds;
		__entry->input_modifier = input_modifier;
		__entry->status = status;
		__entry->opcode = opcode;
		__entry->opcode_modifier = opcode_modifier;
	),
	TP_printk("%s opcode=%#x opcode_modifier=%#x input_modifier=%#x status=%d ns=%llu",
		  __get_str(device), __entry->opcode, __entry->opcode_modifier,
		  __entry->input_modifier, __entry->status, __entry->nanoseconds)
);

TRACE_EVENT(rust_hca_event,
	TP_PROTO(struct pci_dev *pdev, u32 queue, u8 type, u8 subtype, u32 object),
	TP_ARGS(pdev, queue, type, subtype, object),
	TP_STRUCT__entry(
		__string(device, pci_name(pdev))
		__field(u32, queue)
		__field(u32, object)
		__field(u8, type)
		__field(u8, subtype)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->queue = queue;
		__entry->object = object;
		__entry->type = type;
		__entry->subtype = subtype;
	),
	TP_printk("%s queue=%u type=%#x subtype=%#x object=%#x", __get_str(device),
		  __entry->queue, __entry->type, __entry->subtype, __entry->object)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
