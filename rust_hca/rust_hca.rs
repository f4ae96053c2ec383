// SPDX-License-Identifier: GPL-2.0

//! Driver for Mellanox ConnectX, ConnectX-2 and ConnectX-3 adapters.

mod device;
mod ethernet;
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
use supervisor::{ProbeOrder, Supervisor};

module! {
    type: HcaModule,
    name: "rust_hca",
    description: "Mellanox ConnectX InfiniBand and Ethernet driver",
    license: "GPL",
}

const fn mellanox(device: u32) -> DeviceId {
    DeviceId::from_id(Vendor::MELLANOX, device)
}

// Every physical function that `mlx4_core` takes.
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
        (mellanox(0x6368), ()), // ConnectX EN
        (mellanox(0x6372), ()), // ConnectX EN, 10GBASE-T
        (mellanox(0x6750), ()), // ConnectX and ConnectX-2 EN, PCIe 2.0
        (mellanox(0x675a), ()), // ConnectX EN, 10GBASE-T, PCIe 2.0
        (mellanox(0x6764), ()), // ConnectX-2 EN with virtualisation
        (mellanox(0x676e), ()), // ConnectX-2 EN, 40 Gb/s
        (mellanox(0x1003), ()), // ConnectX-3
        (mellanox(0x1007), ()), // ConnectX-3 Pro
        // Reserved for the ConnectX-3 family.
        (mellanox(0x1005), ()),
        (mellanox(0x1006), ()),
        (mellanox(0x1008), ()),
        (mellanox(0x1009), ()),
        (mellanox(0x100a), ()),
        (mellanox(0x100b), ()),
        (mellanox(0x100c), ()),
        (mellanox(0x100d), ()),
        (mellanox(0x100e), ()),
        (mellanox(0x100f), ()),
        (mellanox(0x1010), ()),
    ]
);

impl pci::Driver for Supervisor {
    /// With the module's directory in debugfs.
    type Shared = (Dir, Pin<KBox<ProbeOrder>>);

    const ID_TABLE: IdTable<()> = &PCI_TABLE;
    const MAX_SEGMENT_SIZE: u32 = SZ_1G as u32;

    fn probe(function: Function, (debug_root, order): &Self::Shared) -> Result<Self> {
        Supervisor::probe(function, debug_root, order)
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
            _rdma: rdma::Subsystem::new(Self::NAME, rdma::device::DriverId::Mlx4)?,
            _driver <- pci::RegisteredDriver::new(Self::NAME, module, (Dir::new(Self::NAME), ProbeOrder::new()?)),
        })
    }
}
