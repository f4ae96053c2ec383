// SPDX-License-Identifier: GPL-2.0
/*
 * Shims for inline functions and macros, which Rust cannot call.
 * rust_hca_helper_foo() appears in Rust as bindings::foo().
 */

#include "bindings.h"

#ifdef RUST_HCA_COMPAT
#include "compat/helpers.c"
#endif

#include "helpers/dcb.c"
#include "helpers/devlink.c"
#include "helpers/flows.c"
#include "helpers/host.c"
#include "helpers/net.c"
#include "helpers/pci.c"
#include "helpers/rdma.c"
#include "helpers/trace.c"
#include "helpers/vxlan.c"
#include "helpers/xdp.c"
