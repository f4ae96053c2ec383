// SPDX-License-Identifier: GPL-2.0

//! Kernel-built work requests as items.

use crate::fields;
use crate::item::Item;
use crate::normalize::{Context, QP_RAW};
use crate::objects::{Kind, QP_ETHERNET};

const QP_DATAGRAM: u64 = 3;
const SEGMENT: usize = 16;
const INLINE: u64 = 1 << 31;
const FIRST_MULTICAST_LID: u64 = 0xc000;
const END_OF_LIST: u64 = 0x100;

impl Context {
    fn transport_name(service: u64) -> &'static str {
        match service {
            0 => "rc",
            1 => "uc",
            QP_DATAGRAM => "ud",
            QP_ETHERNET => "ethernet",
            QP_RAW => "special",
            _ => "xrc",
        }
    }

    /// A workload's own buffers keep their offsets, and their pages are numbered. Those of the
    /// MAD layer and IPoIB come from the slab.
    fn data_segment(&mut self, item: &mut Item, offset: usize, service: u64) {
        item.describe(offset, fields::DATA_SEGMENT);
        item.replace(offset + 4, 4, |key| self.key_on(self.card, key));
        item.replace(offset + 8, 8, |address| match address {
            0 => 0,
            _ if service == QP_RAW || self.is_concurrent() => 1,
            _ => (self.ordinal("page", address >> 12) << 12) | (address & 0xfff),
        });
    }

    /// The card does not read past the end of the list.
    pub fn receive(&mut self, qp: u32, descriptor: &[u8]) -> Item {
        let service = self.service_of(qp);
        let mut item = Item::new(
            format!("receive-{}", Self::transport_name(service)),
            "descriptor",
            descriptor,
        );
        for offset in (0..descriptor.len()).step_by(SEGMENT) {
            if item.get(offset + 4, 4) == END_OF_LIST {
                item.bytes.truncate(offset + SEGMENT);
                break;
            }
            self.data_segment(&mut item, offset, service);
        }
        if service == QP_ETHERNET {
            Self::ethernet_receive(&mut item);
        }
        item
    }

    pub fn send(&mut self, qp: u32, descriptor: &[u8]) -> Item {
        let service = self.service_of(qp);
        let opcode = descriptor.get(3).map_or(0, |byte| byte & 0x1f);
        let mut item = Item::new(
            format!("send-{}-{opcode:02x}", Self::transport_name(service)),
            "descriptor",
            descriptor,
        );
        item.describe(0, fields::CONTROL_SEGMENT);
        // The owner bit counts laps of the ring.
        item.replace(0, 1, |byte| byte & 0x7f);
        // A descriptor for BlueFlame also has its QP and its counter, as rdma-core's has. The model
        // checks those, and that the ring holds the same bytes as the write.
        if item.get(4, 3) == qp.into() {
            item.set(1, 2, 0);
            item.set(4, 3, 0);
        }

        if service == QP_ETHERNET {
            return self.ethernet_send(item);
        }

        let mut offset = SEGMENT;
        if service == QP_DATAGRAM {
            self.address_vector(&mut item);
            offset += 3 * SEGMENT;
        } else if service == QP_RAW && self.is_ethernet() {
            Self::roce_headers(&mut item);
        } else if service == QP_RAW {
            Self::packet_headers(&mut item);
        }
        let peer = self
            .peers
            .get(&(self.card, qp.into()))
            .copied()
            .unwrap_or(self.card ^ 1);
        offset += self.operands(&mut item, opcode, offset, peer);
        while offset < descriptor.len() {
            let count = item.get(offset, 4);
            if count & INLINE == 0 {
                self.data_segment(&mut item, offset, service);
                offset += SEGMENT;
            } else {
                offset += (4 + (count & !INLINE) as usize).next_multiple_of(SEGMENT);
            }
        }
        item
    }

    fn address_vector(&self, item: &mut Item) {
        item.describe(
            SEGMENT,
            &[
                (0, 32, "address_vector"),
                (32, 4, "remote_qp"),
                (36, 4, "qkey"),
            ],
        );
        self.rename(item, Kind::Pd, SEGMENT + 1, 3);
        // The subnet manager numbers multicast groups in the order that it hears of them.
        item.replace(SEGMENT + 6, 2, |lid| lid.min(FIRST_MULTICAST_LID));
        let peer = self.card_with_lid(item.get(SEGMENT + 6, 2));
        item.replace(SEGMENT + 33, 3, |number| {
            self.name_on(peer, Kind::Qp, number)
        });
    }

    /// The sequence number counts the packets sent so far.
    fn packet_headers(item: &mut Item) {
        const LRH: usize = SEGMENT + 4;
        let has_grh = item.get(LRH + 1, 1) & 3 == 3;
        // With a GRH, the headers go on in a second inline segment.
        let bth = LRH + 8 + if has_grh { 40 + 4 } else { 0 };
        item.describe(LRH, &[(0, 8, "lrh")]);
        item.set(bth + 9, 3, 0);
    }

    /// Names what lies between the control segment and the data, and returns its length.
    fn operands(&mut self, item: &mut Item, opcode: u8, offset: usize, peer: usize) -> usize {
        let mut key =
            |offset: usize, card: usize| item.replace(offset, 4, |key| self.key_on(card, key));
        match opcode {
            0x01 => key(12, peer),
            0x08 | 0x09 | 0x10..=0x15 => key(offset + 8, peer),
            0x19 => key(offset + 4, self.card),
            0x1b => key(offset + 8, self.card),
            _ => {}
        }
        match opcode {
            0x08 | 0x09 | 0x10 => SEGMENT,
            0x11 | 0x12 | 0x15 | 0x1b => 2 * SEGMENT,
            0x14 => 3 * SEGMENT,
            0x0e => (4 + item.get(offset + 2, 2) as usize).next_multiple_of(SEGMENT),
            0x19 => {
                // The page list must be aligned to 64 bytes.
                item.replace(offset + 8, 8, |address| {
                    (u64::from(address != 0) << 6) | (address & 63)
                });
                3 * SEGMENT
            }
            _ => 0,
        }
    }
}
