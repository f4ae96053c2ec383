// SPDX-License-Identifier: GPL-2.0

//! Registers a card's RDMA device.

use super::{
    abi,
    flush::Flusher,
    identity::NodeIdentity,
    provider::IbDevice,
    roce::RocePort,
    subnet::{IbPorts, LaneReader},
};
use crate::{
    device::{debug_file, Card, DebugFile, Hca, Outcome, Step, Subscription},
    kernel_ext::{
        devlink::Devlink,
        net::DeviceRef,
        pci::Function,
        rdma::{
            device::{DeviceInit, DriverId},
            events::DeviceHandle,
            port::Protocol,
            Builder, RegisteredDevice,
        },
        work::Worker,
    },
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, new_mutex, Arc},
};

#[doc(alias = "MLX4_IB_UC_MAX_NUM_QPS")]
const IPOIB_QPS: u32 = 256;
const REGISTERING: &str = "registering the IB device";

/// A card's RDMA device, for as long as it is registered. Drop it before the card.
pub(crate) struct VerbsClient {
    device: RegisteredDevice<IbDevice>,
    _support: Support,
}

/// Consumers need events and flushes while they are being removed.
struct Support {
    _events: Subscription,
    _flusher: Worker<Flusher>,
    _lane_reader: Worker<LaneReader>,
    _port_tables: DebugFile<IbPorts>,
}

/// Finds the network interface of an Ethernet port, by the port's number.
pub(crate) type Interfaces<'a> = &'a dyn Fn(u8) -> Option<DeviceRef<'a>>;

impl VerbsClient {
    /// Offers `card` to the kernel's consumers and to user programs, as `mlx4_N`. `None` if it has
    /// no port for them.
    pub(crate) fn start(
        module: &'static ThisModule,
        function: &Function,
        card: &Card,
        interfaces: Interfaces<'_>,
    ) -> Outcome<Option<Self>> {
        let Some((_support, builder)) = Self::prepare(module, function, card, interfaces)? else {
            return Ok(None);
        };
        let device = builder.register(c"mlx4_").step(REGISTERING)?;
        Ok(Some(Self { device, _support }))
    }

    #[inline(never)] // For the stack, as `Card::start`.
    fn prepare(
        module: &'static ThisModule,
        function: &Function,
        card: &Card,
        interfaces: Interfaces<'_>,
    ) -> Outcome<Option<(Support, Builder<IbDevice>)>> {
        let hca = card.hca();
        let roce_ports = RocePort::all_of(hca).step("allocating memory")?;
        if hca.ports().is_empty() && roce_ports.is_empty() {
            return Ok(None);
        }
        if roce_ports.iter().any(|port| port.has_v2()) {
            hca.claim_roce_udp_port().step("enabling RoCE v2")?;
        }
        let identity = NodeIdentity::read(hca).step("reading the node's identity")?;
        let ports = IbPorts::new(hca).step("configuring the ports")?;
        Self::allocate(
            module,
            function,
            card,
            identity,
            (ports, roce_ports),
            interfaces,
        )
        .map(Some)
        .step(REGISTERING)
    }

    pub(crate) fn show_ports(&mut self, hca: &Hca, devlink: &Devlink) -> Result {
        let mut ports = hca.ports().iter();
        ports.try_for_each(|port| self.device.adopt(devlink.take_port(port.number())?))
    }

    fn allocate(
        module: &'static ThisModule,
        function: &Function,
        card: &Card,
        identity: NodeIdentity,
        (ports, roce_ports): (Arc<IbPorts>, KVec<Arc<RocePort>>),
        interfaces: Interfaces<'_>,
    ) -> Result<(Support, Builder<IbDevice>)> {
        let (hca, directory) = (card.hca(), card.debug_directory());
        let steers_ipoib = hca.steering().has_rules()
            && hca.capabilities().ipoib_steering()
            && !hca.ports().is_empty();
        let ipoib_qps = steers_ipoib.then(|| hca.reserve_steered_datagram_qps(IPOIB_QPS));
        let port_tables = debug_file(directory, c"port_tables", &ports, &|all, f| all.show(f))?;
        let lane_reader = LaneReader::start(&ports)?;
        let flusher = Flusher::start()?;
        let provider = IbDevice {
            hca: hca.clone(),
            ipoib_qps: ipoib_qps.transpose()?,
            description: KBox::pin_init(new_mutex!(identity.description), GFP_KERNEL)?,
            identity,
            ports,
            roce_ports,
            loose_attaches: Arc::new(Atomic::new(0), GFP_KERNEL)?,
            events: DeviceHandle::new()?,
            flusher: flusher.clone(),
            lane_reader: lane_reader.clone(),
        };
        let provider = Arc::new(provider, GFP_KERNEL)?;
        let subscription = hca.subscribe(provider.clone())?;
        let mut builder = install_verbs(module, function, &provider)?;
        for roce in &provider.roce_ports {
            if roce.protocol != Protocol::Nothing {
                let number = roce.port.number();
                builder = builder.roce_port(number.into(), interfaces(number).ok_or(ENODEV)?)?;
            }
        }

        let support = Support {
            _events: subscription,
            _flusher: flusher,
            _lane_reader: lane_reader,
            _port_tables: port_tables,
        };
        Ok((support, builder))
    }
}

fn install_verbs(
    module: &'static ThisModule,
    function: &Function,
    provider: &Arc<IbDevice>,
) -> Result<Builder<IbDevice>> {
    let (hca, identity) = (&provider.hca, &provider.identity);
    let capabilities = hca.capabilities();
    let init = DeviceInit {
        driver: DriverId::Mlx4,
        abi_version: abi::version(hca.limits()),
        node_guid: identity.node_guid,
        description: identity.description,
        ports: (hca.ports().len() + provider.roce_ports.len()).try_into()?,
        completion_vectors: hca.completion_vectors().try_into()?,
        local_dma_lkey: capabilities.reserved_lkey(),
    };
    let events = provider.events.clone();
    let mut builder = Builder::new(module, function, &init, events, provider.clone())?
        .ports()
        .management()
        .identity_files()
        .counters(capabilities.port_diagnostics())
        .contexts()
        .protection_domains()
        .memory_regions()
        .address_handles()
        .completion_queues()
        .shared_receive_queues()
        .queue_pairs()
        .multicast();
    if capabilities.xrc() {
        builder = builder.xrc_domains();
    }
    if capabilities.memory_windows() || capabilities.type_2_windows() {
        builder = builder.memory_windows();
    }
    if provider.has_flows() {
        builder = builder.flows();
    }
    if provider.max_rss_queues().is_some() {
        builder = builder.work_queues();
    }
    Ok(builder)
}
