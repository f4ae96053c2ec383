// SPDX-License-Identifier: GPL-2.0

//! The performance agent of a RoCE port, where firmware has none.

use super::RocePort;
use crate::{
    hw::mad::{class, method, performance, ClassPortInfo, Mad, PortCounters, WidePortCounters},
    kernel_ext::rdma::mad::{MadBytes, Verdict},
};
use kernel::prelude::*;

impl RocePort {
    /// Zeroes on a card without counters, since monitoring gives up at a file that it cannot read.
    fn totals(&self) -> Result<WidePortCounters> {
        let own = self.own_counters.lock();
        let mut sum = WidePortCounters::default();
        for set in Iterator::chain(own.iter(), &self.counters) {
            let (so_far, more) = (sum, set.read()?);
            sum.set_sent_data(so_far.sent_data().wrapping_add(more.sent_bytes() / 4))
                .set_received_data(
                    so_far
                        .received_data()
                        .wrapping_add(more.received_bytes() / 4),
                )
                .set_sent_packets(so_far.sent_packets().wrapping_add(more.sent_packets()))
                .set_received_packets(
                    so_far
                        .received_packets()
                        .wrapping_add(more.received_packets()),
                );
        }
        Ok(sum)
    }

    pub(in crate::verbs) fn answer_mad(
        &self,
        mut mad: Mad,
        reply: &mut MadBytes,
    ) -> Result<Verdict> {
        if mad.class() != class::PERFORMANCE || !mad.is_for_firmware() {
            return Ok(Verdict::PassOn);
        }
        let narrow = |count: u64| count.try_into().unwrap_or(u32::MAX);
        let data = match mad.attribute() {
            performance::CLASS_PORT_INFO => *ClassPortInfo::default()
                .set_has_wide_counters(true)
                .as_bytes(),
            performance::WIDE_PORT_COUNTERS => *self.totals()?.as_bytes(),
            performance::PORT_COUNTERS => {
                let totals = self.totals()?;
                *PortCounters::default()
                    .set_sent_data(narrow(totals.sent_data()))
                    .set_received_data(narrow(totals.received_data()))
                    .set_sent_packets(narrow(totals.sent_packets()))
                    .set_received_packets(narrow(totals.received_packets()))
                    .as_bytes()
            }
            _ => [0; 64],
        };
        *reply = *mad
            .set_method(method::GET_RESPONSE)
            .set_data(data)
            .as_bytes();
        Ok(Verdict::Reply)
    }
}
