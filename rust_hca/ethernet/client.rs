// SPDX-License-Identifier: GPL-2.0

//! The interfaces of one PCI function, and their PTP clock.

use super::{
    config::{Facts, Options},
    interface::{Interface, Netdev},
};
use crate::{
    device::{ClockRegister, EthernetPort, Hca, Outcome, Step},
    kernel_ext::{
        devlink::Devlink,
        net::{ptp::Clock, DeviceRef, Registration},
        pci::Function,
        work::Worker,
    },
};
use kernel::{prelude::*, sync::Arc};

/// The name under which owners' scripts look for the clock.
const CLOCK_NAME: &str = "mlx4 ptp";

/// An interface that the stack knows.
struct Member {
    registration: Option<Registration<Netdev>>,
    interface: Worker<Interface>,
}

impl Drop for Member {
    fn drop(&mut self) {
        self.interface.detach();
    }
}

/// It stays while its card is restarted. Detach it before a card is stopped.
#[derive(Default)]
pub(crate) struct EthernetClient {
    members: KVec<Member>,
    clock: Option<Clock<ClockRegister>>,
}

impl EthernetClient {
    /// Makes the interfaces those of the card's Ethernet ports. After a failure, detach it.
    #[inline(never)] // For the stack, as `Card::start`.
    pub(crate) fn attach(
        &mut self,
        module: &'static ThisModule,
        function: &Function,
        devlink: &Devlink,
        hca: &Arc<Hca>,
        options: &Options,
    ) -> Outcome {
        let ports = hca.ethernet_ports();
        let is_for =
            |member: &Member, port: &EthernetPort| member.interface.facts.hold_for(hca, port);
        self.members
            .retain(|member| ports.iter().any(|port| is_for(member, port)));
        if self.members.is_empty() {
            self.clock = None;
            if !ports.is_empty() && hca.clock().khz() != 0 {
                let clock = Clock::register(module, function, CLOCK_NAME);
                self.clock = clock
                    .inspect_err(|error| {
                        dev_warn!(function, "going on without a PTP clock: {:?}\n", error)
                    })
                    .ok();
            }
        }

        for port in ports {
            match self.members.iter().find(|member| is_for(member, port)) {
                Some(member) => Interface::attach(&member.interface, hca, port),
                None => self.add(function, devlink, hca, port, options),
            }
            .step("setting up an Ethernet port")?;
        }
        // Opening a port may have retuned the clock.
        if let (Some(clock), khz @ 1..) = (&self.clock, hca.clock().khz()) {
            let register = hca.map_clock().step("mapping the clock")?;
            clock.time().set_counter(Some(register), khz);
        }
        Ok(())
    }

    fn add(
        &mut self,
        function: &Function,
        devlink: &Devlink,
        hca: &Arc<Hca>,
        port: &Arc<EthernetPort>,
        options: &Options,
    ) -> Result {
        let clock = self.clock.as_ref();
        let facts = KBox::new(
            Facts::new(hca, port, options, clock.map(Clock::index)),
            GFP_KERNEL,
        )?;
        let time = clock.map(|clock| clock.time().clone());
        let mut member = Member {
            registration: None,
            interface: Interface::new(function, hca, facts, options, time)?,
        };
        let interface: &Netdev = &member.interface;
        Interface::attach(interface, hca, port)?;
        let init = interface
            .facts
            .device_init(port, &interface.state.lock().wanted.shape);
        member.registration = Some(Registration::new(
            &interface.device,
            &init,
            devlink.take_port(port.number())?,
            interface.clone(),
        )?);
        Ok(self.members.push(member, GFP_KERNEL)?)
    }

    /// The interface of the port with that number.
    pub(crate) fn net_device(&self, port: u8) -> Option<DeviceRef<'_>> {
        let mut members = self.members.iter();
        let member = members.find(|member| member.interface.facts.port == port)?;
        member.registration.as_ref().map(Registration::device)
    }

    /// Gives back all that it has of its card. The interfaces stay, without carrier.
    pub(crate) fn detach(&self) {
        self.members
            .iter()
            .for_each(|member| member.interface.detach());
        if let Some(clock) = &self.clock {
            clock.time().set_counter(None, 0);
        }
    }
}
