# SPDX-License-Identifier: GPL-2.0
#
# Included by Kbuild. Asks the kernel what it has, since distributions backport. Each thing that it
# lacks is a `cfg` for Rust and a macro for C. Linux 7.3 lacks none, and nothing here is built.

hca_compat := rust_hca/kernel_ext/compat

# $(call hca_header_lacks,NAME,HEADER,PATTERN)
hca_header_lacks = $(shell grep -qs '$(3)' $(srctree)/include/$(2) || echo lacks_$(1))
# $(call hca_crate_lacks,NAME,CODE)
hca_crate_lacks = $(shell echo '$(pound)![no_std] $(2)' | \
	$(RUSTC) $(KBUILD_RUSTFLAGS) --cap-lints=allow --sysroot=/dev/null -L $(objtree)/rust --extern kernel \
		--crate-type rlib --out-dir $(obj) --emit=metadata=- - >/dev/null 2>&1 || echo lacks_$(1))

hca_lacks := \
	$(call hca_header_lacks,ethtool_op_needs_rtnl,linux/ethtool.h,op_needs_rtnl) \
	$(call hca_header_lacks,rx_mode_async,linux/netdevice.h,ndo_set_rx_mode_async) \
	$(call hca_header_lacks,rx_mode_result,linux/netdevice.h,int.*[*]ndo_set_rx_mode_async) \
	$(call hca_header_lacks,const_device_attributes,linux/device.h,show_const) \
	$(call hca_header_lacks,devlink_value_pointer,net/devlink.h,union devlink_param_value \*val$(comma)$$) \
	$(call hca_header_lacks,resize_user_cq,rdma/ib_verbs.h,resize_user_cq) \
	$(call hca_header_lacks,create_user_cq,rdma/ib_verbs.h,create_user_cq) \
	$(call hca_header_lacks,sound_udata_helpers,rdma/ib_umem.h,ib_umem_get_cq_buf) \
	$(call hca_header_lacks,umem_attributes,rdma/ib_umem.h,ib_umem_get_cq_buf) \
	$(call hca_header_lacks,bounded_xsk_batch,net/xsk_buff_pool.h,tx_descs_nentries) \
	$(shell grep -qs rdma_restrack_begin_del $(objtree)/Module.symvers \
		$(srctree)/drivers/infiniband/core/restrack.h || echo lacks_early_restrack_removal) \
	$(call hca_crate_lacks,kernel_crate,use kernel::{sync::SpinLockIrq$(comma) pci::IrqVectorRegistration$(comma) \
		sync::barrier::dma_mb$(comma) module::this_module$(comma) prelude::IntoBytes};)

ifneq ($(filter lacks_kernel_crate,$(hca_lacks)),)
hca_lacks += \
	$(call hca_crate_lacks,core_lifetime,type Core = kernel::device::Core<'\''static>;) \
	$(call hca_crate_lacks,unnamed_id_table,kernel::pci_device_table!(TABLE$(comma) ()$(comma) []);)

# Their kernel::bindings lack these, which ours only name.
hca_bindgen_flags := $(foreach option,allowlist opaque,--$(option)-type 'in_addr|neighbour|ref_tracker_dir')

hca_derive := $(hca_compat)/libbytes_derive.so
hca_facade := $(obj)/$(hca_compat)/libkernel_compat.rmeta
rust_hca-y += $(hca_compat)/kernel_compat.o $(hca_compat)/shims.o
targets += $(hca_derive)

CFLAGS_$(hca_compat)/shims.o := -Wno-missing-prototypes -Wno-missing-declarations
RUSTFLAGS_$(hca_compat)/kernel_compat.o := --emit=metadata=$(hca_facade) \
	--extern bytes_derive=$(obj)/$(hca_derive)
RUSTFLAGS_rust_hca/rust_hca.o += -L $(obj)/$(hca_compat) --extern kernel=$(hca_facade) \
	--extern zerocopy=$(hca_facade) --extern zerocopy_derive=$(obj)/$(hca_derive)

quiet_cmd_hca_derive = $(RUSTC_OR_CLIPPY_QUIET) P $@
      cmd_hca_derive = $(RUSTC_OR_CLIPPY) --edition=2021 --crate-type proc-macro --extern proc_macro \
	-Clinker=$(HOSTCC) --out-dir $(dir $@) --emit=link=$@ $<

$(obj)/$(hca_derive): $(src)/$(hca_compat)/bytes_derive.rs FORCE
	$(call if_changed,hca_derive)

$(obj)/$(hca_compat)/kernel_compat.o: $(obj)/$(hca_derive)
$(obj)/rust_hca/rust_hca.o: $(obj)/$(hca_compat)/kernel_compat.o
endif

ccflags-y += $(addprefix -D,$(hca_lacks)) $(if $(strip $(hca_lacks)),-DRUST_HCA_COMPAT)
rustflags-y += $(addprefix --cfg=,$(hca_lacks))
