// SPDX-License-Identifier: GPL-2.0

//! One port's interface, and how it follows its card and its owner's settings.

use super::{
    config::{Facts, Options, Pausing, Shape},
    counters::{CounterReader, Counters},
    dcb::{Bridging, FIRST_DCBX},
    filters::{Accelerator, Destinations, FilterList},
    queues::{Alarm, Domain, Site, MIN_SEND_ENTRIES},
    running::Running,
    traffic::{Time, Traffic},
};
use crate::{
    device::{Addresses, EthernetPort, Hca, OpenPort, Subscription, VxlanOffload},
    hw::ethernet::{filter::VlanSet, link_modes::LinkModes},
    kernel_ext::{
        net::{dcb::PRIORITIES, Device, Locked, Mac, Queues},
        pci::Function,
        work::{Handle, Worker},
    },
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        new_mutex, Arc, Mutex,
    },
};

/// The driver that the stack sees.
pub(super) type Netdev = Handle<Interface>;

/// The kinds of message that are logged at first: `NETIF_MSG_LINK` and `NETIF_MSG_IFDOWN`.
const MESSAGE_LEVEL: u32 = 0x14;

#[pin_data]
pub(super) struct Interface {
    #[pin]
    pub(super) state: Mutex<State>,
    /// The watchdog has fired, and the queues have yet to be replaced.
    pub(super) has_stalled: Atomic<bool>,
    pub(super) message_level: Atomic<u32>,
    pub(super) dcbx: Atomic<u32>,
    /// The UDP port that the card takes for VXLAN now, or zero.
    pub(super) offloaded_vxlan_port: Atomic<u32>,
    pub(super) accelerator: Worker<Accelerator>,
    pub(super) traffic: Arc<Traffic>,
    pub(super) facts: KBox<Facts>,
    pub(super) device: Device<Netdev>,
}

pub(super) struct State {
    pub(super) card: Option<Attachment>,
    pub(super) wanted: KBox<Wanted>,
}

/// What the owner and the stack have asked for.
pub(super) struct Wanted {
    pub(super) is_up: bool,
    pub(super) shape: Shape,
    pub(super) pausing: Pausing,
    pub(super) addresses: Addresses,
    /// The ids of 802.1Q, and those of 802.1ad.
    pub(super) vlans: KBox<[VlanSet; 2]>,
    pub(super) inserts_service_tags: bool,
    /// `None` leaves them to firmware.
    pub(super) link_modes: Option<LinkModes>,
    pub(super) filters: FilterList,
    pub(super) steers_flows: bool,
    /// Zero without a tunnel.
    pub(super) vxlan_port: u16,
    pub(super) bridging: Bridging,
}

impl Wanted {
    /// The card has one filter for both kinds of tag.
    pub(super) fn all_vlans(&self) -> VlanSet {
        self.vlans[0].union(&self.vlans[1])
    }
}

/// An interface's hold on a card, in the order of teardown.
pub(super) struct Attachment {
    pub(super) link: Option<OpenPort>,
    pub(super) running: Option<KBox<Running>>,
    vxlan: Option<VxlanOffload>,
    pub(super) counters: CounterReader,
    domain: Domain,
    _events: Subscription,
    pub(super) port: Arc<EthernetPort>,
    pub(super) hca: Arc<Hca>,
}

impl Attachment {
    pub(super) fn site<'a>(
        &'a self,
        interface: &'a Interface,
        shape: &'a Shape,
        wanted: &'a Wanted,
        alarm: Arc<dyn Alarm>,
    ) -> Site<'a> {
        Site {
            hca: &self.hca,
            port: &self.port,
            domain: &self.domain,
            facts: &interface.facts,
            shape,
            queue_limits: &wanted.bridging.queue_limits,
            traffic: &interface.traffic,
            alarm,
        }
    }

    pub(super) fn adopt_mac(&self, mac: Mac) {
        self.port.note_current_mac(mac);
        if self.hca.capabilities().wants_user_mac() {
            // A refusal has been logged, and changes nothing for the host.
            let _ = self.port.announce_mac(mac);
        }
    }

    pub(super) fn destinations(&self, wanted: &Wanted, queues: &Queues<Netdev>) -> Destinations {
        Destinations::new(&self.hca, self.port.number(), wanted.addresses.own, queues)
    }

    /// With zero, or after a failure, the stack sums and segments for its tunnels itself.
    pub(super) fn offload_vxlan(&mut self, interface: &Interface, udp_port: u16) -> Result {
        interface.offloaded_vxlan_port.store(0, Relaxed);
        self.vxlan = None;
        if udp_port != 0 {
            self.vxlan = Some(self.port.offload_vxlan(udp_port)?);
            interface
                .offloaded_vxlan_port
                .store(udp_port.into(), Relaxed);
        }
        Ok(())
    }

    pub(super) fn open_port(&mut self) -> Result {
        if self.link.is_none() {
            self.link = Some(self.port.open()?);
        }
        Ok(())
    }

    fn set_framing(&self, shape: &Shape, pausing: Pausing) -> Result {
        let frame_size = shape.frame_size().try_into()?;
        self.port
            .set_framing(frame_size, pausing.send, pausing.receive)
    }

    pub(super) fn set_mtu(&self, shape: &Shape, pausing: Pausing) -> Result {
        self.set_framing(shape, pausing)?;
        self.port.announce_mtu(shape.mtu.try_into()?)
    }
}

impl State {
    /// `ENODEV` while the card is being restarted, or after that has failed.
    pub(super) fn card(&self) -> Result<&Attachment> {
        self.card.as_ref().ok_or(ENODEV)
    }

    pub(super) fn split(&mut self) -> (Option<&mut Running>, &mut Wanted) {
        let running = self
            .card
            .as_mut()
            .and_then(|card| card.running.as_deref_mut());
        (running, &mut self.wanted)
    }

    pub(super) fn set_pausing(&mut self, pausing: Pausing) -> Result {
        if let Ok(card) = self.card() {
            card.set_framing(&self.wanted.shape, pausing)?;
        }
        self.wanted.pausing = pausing;
        Ok(())
    }
}

impl Interface {
    pub(super) fn new(
        function: &Function,
        hca: &Hca,
        facts: KBox<Facts>,
        options: &Options,
        time: Option<Arc<Time>>,
    ) -> Result<Worker<Self>> {
        let (send_queues, receive_queues) = (
            facts.max_send_queues * PRIORITIES as u32,
            facts.max_receive_queues,
        );
        let wanted = Wanted {
            is_up: false,
            shape: Shape::initial(&facts, hca.completion_vectors(), MIN_SEND_ENTRIES),
            pausing: options.into(),
            addresses: Addresses {
                own: facts.permanent_mac,
                unicast: KVVec::new(),
                multicast: KVVec::new(),
                all_multicast: false,
                promiscuous: false,
            },
            vlans: KBox::new([VlanSet::EMPTY; 2], GFP_KERNEL)?,
            inserts_service_tags: false,
            link_modes: None,
            filters: FilterList::new(),
            steers_flows: false,
            vxlan_port: 0,
            bridging: Bridging::default(),
        };
        let state = State {
            card: None,
            wanted: KBox::new(wanted, GFP_KERNEL)?,
        };
        let counters = Counters::new(send_queues, receive_queues)?;
        let interface = try_pin_init!(Self {
            state <- new_mutex!(state, "Interface::state"),
            has_stalled: Atomic::new(false),
            message_level: Atomic::new(MESSAGE_LEVEL),
            dcbx: Atomic::new(FIRST_DCBX.into()),
            offloaded_vxlan_port: Atomic::new(0),
            accelerator: Accelerator::start()?,
            traffic: Traffic::new(counters, time, options.inline_limit)?,
            facts,
            device: Device::new(function, send_queues, receive_queues)?,
        });
        Worker::new(interface, c"rust_hca_interface", static_lock_class!())
    }

    /// Gives the port the settings that the interface has. If that is up, its job then starts it.
    #[inline(never)] // For the stack.
    pub(super) fn attach(this: &Netdev, hca: &Arc<Hca>, port: &Arc<EthernetPort>) -> Result {
        let listener = Arc::new(this.clone(), GFP_KERNEL)?;
        let mut state = this.state.lock();
        let wanted = &state.wanted;
        let mut card = Attachment {
            link: None,
            running: None,
            vxlan: None,
            counters: CounterReader::new(port, this.facts.card.pause_counters())?,
            domain: Domain::new(hca)?,
            _events: hca.subscribe(listener)?,
            port: port.clone(),
            hca: hca.clone(),
        };
        card.set_framing(&wanted.shape, wanted.pausing)?;
        if wanted.shape.offloads.accept_bad_fcs {
            port.accept_bad_fcs(true)?;
        }
        if wanted.inserts_service_tags {
            port.allow_service_tags(true)?;
        }
        if wanted.addresses.own != this.facts.permanent_mac {
            card.adopt_mac(wanted.addresses.own);
        }
        wanted
            .link_modes
            .map_or(Ok(()), |modes| port.set_link_modes(modes))?;
        wanted.bridging.apply(port)?;
        if this.facts.offloads_vxlan {
            port.parse_vxlan(true)?;
            // The other port may have taken the card's one UDP port.
            let _ = card.offload_vxlan(this, wanted.vxlan_port);
        }
        // As under `mlx4_en`, the link trains from here on, before the interface is first up.
        card.open_port()?;
        state.card = Some(card);
        this.schedule(0);
        Ok(())
    }

    /// Gives back all that the interface has of its card.
    pub(super) fn detach(&self) {
        self.device.with_lock(|device| {
            let mut state = self.state.lock();
            self.stop(device, &mut state);
            state.card = None;
        });
    }

    /// Reads the link's state, since events may have been missed or overtaken.
    pub(super) fn update_carrier(&self, device: &Locked<'_, Netdev>, state: &State) {
        const LINK_MESSAGES: u32 = 0x4;
        let card = state.card.as_ref().filter(|card| card.running.is_some());
        let is_up = card.is_some_and(|card| card.port.query().is_ok_and(|link| link.link_up()));
        if is_up != device.has_carrier() {
            device.set_carrier(is_up);
            if self.message_level.load(Relaxed) & LINK_MESSAGES != 0 {
                device.inform(fmt!("Link {}", if is_up { "Up" } else { "Down" }));
            }
        }
    }
}
