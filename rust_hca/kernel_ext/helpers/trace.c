// SPDX-License-Identifier: GPL-2.0

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#endif
#include "../trace.h"

void rust_hca_helper_trace_command(struct pci_dev *pdev, u16 opcode, u8 opcode_modifier,
				   u32 input_modifier, int status, u64 nanoseconds)
{
	trace_rust_hca_command(pdev, opcode, opcode_modifier, input_modifier, status, nanoseconds);
}

void rust_hca_helper_trace_event(struct pci_dev *pdev, u32 queue, u8 type, u8 subtype, u32 object)
{
	trace_rust_hca_event(pdev, queue, type, subtype, object);
}
