// SPDX-License-Identifier: GPL-2.0

//! Driver for Mellanox ConnectX, ConnectX-2 and ConnectX-3 InfiniBand adapters.

mod device;
mod hw;
mod kernel_ext;
mod parameters;
mod supervisor;
mod verbs;

use kernel::{
    debugfs::Dir,
    pci::{DeviceId, IdTable, Vendor},
    prelude::*,
    sizes::SZ_1G,
    InPlaceModule, ModuleMetadata,
};
use kernel_ext::{
    pci::{self, Function},
    rdma,
};
use supervisor::Supervisor;

module! {
    type: HcaModule,
    name: "rust_hca",
    description: "Mellanox ConnectX InfiniBand driver",
    license: "GPL",
}

const fn mellanox(device: u32) -> DeviceId {
    DeviceId::from_id(Vendor::MELLANOX, device)
}

// The physical functions that can have InfiniBand ports.
kernel::pci_device_table!(
    PCI_TABLE,
    (),
    [
        (mellanox(0x6340), ()), // ConnectX SDR
        (mellanox(0x634a), ()), // ConnectX DDR
        (mellanox(0x6354), ()), // ConnectX QDR
        (mellanox(0x6732), ()), // ConnectX and ConnectX-2 DDR, PCIe 2.0
        (mellanox(0x673c), ()), // ConnectX and ConnectX-2 QDR, PCIe 2.0
        (mellanox(0x6746), ()), // ConnectX-2 QDR with virtualisation
        (mellanox(0x1003), ()), // ConnectX-3
        (mellanox(0x1007), ()), // ConnectX-3 Pro
    ]
);

impl pci::Driver for Supervisor {
    /// The module's directory in debugfs.
    type Shared = Dir;

    const ID_TABLE: IdTable<()> = &PCI_TABLE;
    const MAX_SEGMENT_SIZE: u32 = SZ_1G as u32;

    fn probe(function: Function, debug_root: &Dir) -> Result<Self> {
        Supervisor::probe(function, debug_root)
    }

    fn stop(&self) {
        Supervisor::stop(self);
    }

    fn start(&self) -> Result {
        Supervisor::start(self)
    }

    fn abandon(&self) {
        Supervisor::abandon(self);
    }
}

#[pin_data]
struct HcaModule {
    #[pin]
    _driver: pci::RegisteredDriver<Supervisor>,
    /// Made before the driver, and dropped after it.
    _rdma: rdma::Subsystem,
}

impl InPlaceModule for HcaModule {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        parameters::correct();
        try_pin_init!(Self {
            _rdma: rdma::Subsystem::new(Self::NAME)?,
            _driver <- pci::RegisteredDriver::new(Self::NAME, module, Dir::new(Self::NAME)),
        })
    }
}
