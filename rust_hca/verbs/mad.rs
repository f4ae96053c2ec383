// SPDX-License-Identifier: GPL-2.0

//! Takes management datagrams to firmware's agents, and their traps to the subnet manager.

use super::{provider::IbDevice, subnet::IbPort};
use crate::{
    device::Port,
    hw::{
        layout::Fit,
        mad::{attribute, class, method, Mad, ReceivedMad, Sender},
    },
    kernel_ext::rdma::mad::{MadBytes, MadOps, MadRequest, MadSource, Verdict},
};
use kernel::prelude::*;

fn with_source(datagram: &MadBytes, source: &MadSource) -> Result<ReceivedMad> {
    Ok(*ReceivedMad::default()
        .set_mad(*datagram)
        .set_local_qp(source.local_qp)
        .set_remote_qp(source.remote_qp)
        .set_service_level(source.service_level.fit()?)
        .set_path_bits(source.path_bits.fit()?)
        .set_pkey_index(source.pkey_index)
        .set_has_grh(source.grh.is_some())
        .set_grh(source.grh.unwrap_or([0; 40])))
}

fn to_subnet_manager(port: &Port, trap: &Mad) -> Result<Verdict> {
    let info = port.info()?;
    Ok(match info.sm_lid() {
        0 => Verdict::Consumed,
        lid => Verdict::Forward {
            lid,
            service_level: info.sm_sl(),
            gsi: trap.class() != class::SUBNET,
        },
    })
}

impl IbDevice {
    fn ask_firmware(&self, port: &IbPort, request: &MadRequest<'_>, mad: &Mad) -> Result<Mad> {
        let report = |event| self.events.port_event(request.port, event);
        let Some(source) = &request.source else {
            return port.watch(mad, |port| port.process_local(mad), report);
        };
        let received = with_source(request.datagram, source)?;
        let sender = Sender {
            lid: source.source_lid,
            ignore_mkey: request.ignore_mkey,
            ignore_bkey: request.ignore_bkey,
        };
        port.watch(mad, |port| port.process_received(&received, sender), report)
    }
}

impl MadOps for IbDevice {
    fn process_mad(&self, request: &MadRequest<'_>, reply: &mut MadBytes) -> Result<Verdict> {
        let mad = Mad::from_bytes(*request.datagram);
        if let Some(roce) = self.roce_port(request.port) {
            return roce.answer_mad(mad, reply);
        }
        let port = self.ports.get(request.port)?;

        let from_firmware = request
            .source
            .as_ref()
            .is_some_and(|source| source.source_lid == 0);
        if from_firmware && mad.method() == method::TRAP {
            return to_subnet_manager(&port.port, &mad);
        }
        if !mad.is_for_firmware() {
            return Ok(Verdict::PassOn);
        }

        let mut answer = self.ask_firmware(port, request, &mad)?;
        if mad.method() == method::TRAP_REPRESS {
            return Ok(Verdict::Consumed);
        }
        if answer.succeeded()
            && answer.is_subnet_management()
            && answer.method() == method::GET_RESPONSE
            && answer.attribute() == attribute::NODE_DESCRIPTION
        {
            answer.set_data(*self.description.lock());
        }
        if mad.class() == class::SUBNET_DIRECTED {
            answer.set_returning(true);
        }
        *reply = *answer.as_bytes();
        Ok(Verdict::Reply)
    }
}
