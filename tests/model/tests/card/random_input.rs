// SPDX-License-Identifier: MIT OR Apache-2.0

//! Seeded garbage. Tests build with overflow checks, so any careless arithmetic panics here.

use crate::rig::boot::{init_hca, smp};
use crate::rig::ethernet::{set_port, B0, OTHER, OWN};
use crate::rig::*;

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    /// Changes a few bytes, or fills a run with ones, so that most of the input stays plausible.
    fn damage(&mut self, bytes: &mut [u8]) {
        for _ in 0..=self.below(3) {
            let at = self.below(bytes.len());
            match self.below(4) {
                0 => bytes.put(at & !3, &[0xff; 8]),
                1 => bytes[at] ^= 1 << self.below(8),
                _ => bytes[at] = self.below(256) as u8,
            }
        }
    }
}

#[test]
fn damaged_descriptors_complete_and_are_never_violations() {
    let mut random = Random(1);
    for _ in 0..40 {
        let mut rig = Rig::active("connectx3");
        for _ in 0..40 {
            let (mut near, mut far) = rig.pair([RC, UC, UD][random.below(3)]);
            let opcode = [
                0x01, 0x08, 0x09, 0x0a, 0x0e, 0x10, 0x11, 0x14, 0x18, 0x19, 0x1b,
            ][random.below(11)];
            let mut segments = vec![far.remote(0)];
            segments.extend(vec![near.local(0, 8); random.below(7)]);
            let mut descriptor = request(opcode, &segments);
            random.damage(&mut descriptor);
            descriptor[11] |= 0xc;
            rig.receive(&mut far, 0, 64);
            rig.send(&mut near, &descriptor);
            rig.wait(Duration::from_millis(20));
            assert_eq!(rig.outcomes(&mut near).len(), 1, "{descriptor:x?}");
        }
    }
}

#[test]
fn the_card_can_be_reset_after_damaged_commands_and_doorbells() {
    let mut random = Random(2);
    for _ in 0..150 {
        let mut rig = Rig::active("extdb-sram");
        let (mut near, far) = rig.pair(RC);
        // Damaged objects can take any entries, so the sound ones come first.
        for fresh in [(); 10].map(|()| rig.end(0, RC)) {
            let ((cq, cq_context), index) = (rig.cq_context(0, 64), rig.number());
            let mtt = rig.buffer(0, REGION_SIZE).1;
            let commands = [
                fresh.transition(RST2INIT_QP, 0),
                near.transition(RTS2RTS_QP, 0xffff),
                command(SW2HW_CQ, cq.number).inbox(&cq_context),
                command(MODIFY_CQ, near.cq.number).inbox(&cq_context),
                command(SW2HW_EQ, 33).inbox(&cq_context),
                command(SW2HW_MPT, index).inbox(&mpt(index, ALL_RIGHTS, mtt)),
                command(SW2HW_SRQ, index).inbox(
                    &[
                        (2 << 24) | index,
                        1 << 24,
                        0,
                        0,
                        0,
                        mtt as u32,
                        PD,
                        0,
                        0,
                        0,
                        0,
                        4096,
                    ]
                    .map(u32::to_be_bytes)
                    .concat(),
                ),
                command(MAP_ICM, 1).inbox(&[0; 16]),
                command(WRITE_MCG, 40).inbox(&[0; 64]),
                command(CONFIG_LINK_TABLE, 0).inbox(&[0; 48]),
                smp(1, 2, 0x14 + random.below(5) as u16, 0, &[0; 64]),
            ];
            for mut damaged in commands {
                random.damage(damaged.inbox.as_mut().unwrap());
                rig.run(0, damaged);
            }
            rig.send(
                &mut near,
                &request(WRITE, &[far.remote(0), data(index << 8, IOVA, 64)]),
            );
            let mut doorbell = [0; 8];
            random.damage(&mut doorbell);
            let page = [8, UAR, 1024 + UAR][random.below(3)];
            rig.fabric.write(
                0,
                Region::Doorbells,
                4096 * page + [0, 0x14, 0x20, 0x800][random.below(4)],
                &doorbell[..4 << random.below(2)],
            );
            rig.wait(Duration::from_millis(20));
        }
        for opcode in 0..0x60 {
            rig.run(
                0,
                command(opcode, random.below(0x200) as u32).input(random.0),
            );
        }
        rig.fabric.take_violations();
        rig.reset(0);
        rig.ok(0, command(QUERY_FW, 0));
    }
}

#[test]
fn a_damaged_init_hca_either_opens_the_card_or_leaves_it_closed() {
    let (mut random, mut rig) = (Random(3), Rig::started("connectx3"));
    for _ in 0..3000 {
        let mut inbox = init_hca();
        random.damage(&mut inbox[..0x130]);
        let opened = rig.run(0, command(INIT_HCA, 0).inbox(&inbox)).status == 0;
        assert_eq!(rig.run(0, command(CLOSE_HCA, 0)).status == 0, opened);
        rig.fabric.take_violations();
    }
}

#[test]
fn damaged_ethernet_descriptors_frames_and_settings_do_not_stop_the_model() {
    let (mut random, mut completions) = (Random(4), 0);
    let mut frame = Vec::new();
    let builder = etherparse::PacketBuilder::ethernet2(OTHER, OWN);
    let builder = builder
        .ipv4([192, 0, 2, 2], [192, 0, 2, 1], 1)
        .tcp(1, 2, 0, 0);
    builder.write(&mut frame, &[0; 30]).unwrap();
    for _ in 0..40 {
        let mut rig = Rig::linked(B0);
        let (_, mut receiver) = rig.ethernet_pair(|_| {});
        let rss = rig.rss_qp(receiver.qp, 0, 1, 0x3f);
        rig.ok(0, rss.transition(INIT2RTR_QP, 0));
        rig.attach(OWN, &[rss.qp]);
        for _ in 0..40 {
            let (mut sender, mut damaged) = (rig.send_ring(1), frame.clone());
            random.damage(&mut damaged[12..]);
            let data = rig.gathered(&sender, &damaged[..14 + random.below(71)]);
            let headers = [&[0, 9, 0, 54], &damaged[..60]].concat();
            let mut descriptor = match random.below(2) {
                0 => request(SEND, &[data]),
                _ => request(0x4e, &[headers, data]),
            };
            descriptor[11] |= 0x30;
            random.damage(&mut descriptor);
            rig.transmit(&mut sender, &descriptor);
            rig.fabric.take_violations();
            completions += rig.arrivals(&mut receiver).len();
        }
        for variant in 0..4 {
            let mut inbox = [0; 32];
            random.damage(&mut inbox);
            rig.run(0, set_port(variant, &inbox));
        }
        rig.fabric.take_violations();
    }
    assert!(completions > 500, "{completions}");
}
