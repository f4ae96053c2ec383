// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ethernet rings on port 1. Card 0 receives what card 1 sends.

use super::boot::init_hca;
use super::*;

pub const A0: &str = "connectx2,port1=eth";
pub const B0: &str = "connectx3-pro,port1=eth";
pub const OWN: [u8; 6] = [2, 0, 0, 0, 0, 1];
pub const OTHER: [u8; 6] = [2, 0, 0, 0, 0, 2];
pub const BROADCAST: [u8; 6] = [0xff; 6];
pub const LINK_DELAY: Duration = Duration::from_millis(300);
pub const BLOCKS: u32 = 64;
pub const BUFFER: u32 = 2048;

pub fn set_port(variant: u32, inbox: &[u8]) -> Command {
    command(SET_PORT, (variant << 8) | 1)
        .variant(1)
        .inbox(inbox)
}

pub fn frame_size(bytes: u16) -> Command {
    set_port(0, &[[0, 0], [0, 1], [0, 0], bytes.to_be_bytes()].concat())
}

pub fn mac_table(macs: &[[u8; 6]]) -> Command {
    let entries = macs.iter().flat_map(|mac| [&[0x80, 0], &mac[..]].concat());
    set_port(2, &entries.collect::<Vec<_>>())
}

/// An entry of the multicast table.
pub fn steering_entry(mac: [u8; 6], qps: &[u32]) -> Vec<u8> {
    let mut entry = vec![0; 64];
    entry.put32(4, (1 << 30) | qps.len() as u32);
    entry.put(21, &[1, 0, 2 * (!mac[0] & 1)]);
    entry.put(26, &mac);
    for (index, qp) in qps.iter().enumerate() {
        entry.put32(32 + 4 * index, *qp);
    }
    entry
}

/// Of a type that is not IP.
pub fn frame_to(destination: [u8; 6], length: usize) -> Vec<u8> {
    let header = [&destination[..], &OTHER, &[0x88, 0xb5]].concat();
    header
        .into_iter()
        .chain((0..=250).cycle())
        .take(length)
        .collect()
}

pub fn tagged(frame: &[u8], protocol: u16, control: u16) -> Vec<u8> {
    let tag = [protocol, control].map(u16::to_be_bytes).concat();
    [&frame[..12], &tag, &frame[12..]].concat()
}

impl End {
    /// In the region that holds the buffers of both kinds of ring.
    pub fn buffer(&self, counter: u32) -> u64 {
        self.mr.address + u64::from(counter % DEPTH * BUFFER)
    }
}

impl Rig {
    /// Port 1 has a link, and takes frames of 1,526 bytes.
    pub fn linked(profile: &str) -> Self {
        let mut inbox = init_hca();
        inbox[0xd8] = u8::from(profile.starts_with("connectx3")) << 3;
        Self::linked_with(profile, &inbox)
    }

    pub fn linked_with(profile: &str, init_hca: &[u8]) -> Self {
        let mut rig = Self::open_with(profile, init_hca);
        for card in 0..2 {
            rig.ok(card, frame_size(1526));
            rig.ok(card, command(INIT_PORT, 1));
        }
        rig.wait(LINK_DELAY);
        rig
    }

    /// In RESET, with a region that translates nothing.
    fn ethernet_end(&mut self, card: usize) -> End {
        const PHYSICAL: u32 = 1 << 9;
        let (mut end, index) = (self.end(card, 7), self.number());
        let mut region = mpt(index, PHYSICAL | 0xc00, 0);
        region.put64(16, 0);
        region.put64(24, u64::MAX);
        self.ok(card, command(SW2HW_MPT, index).inbox(&region));
        end.mr = Mr {
            address: self.allocate((DEPTH * BUFFER).into()),
            key: index << 8,
        };
        end.context[2] = 0; // no migration state
        end.context.put(8, &[0xff, 0, 2]);
        end.context[32] = 1; // the link type
        end
    }

    pub fn send_ring(&mut self, card: usize) -> End {
        let mut end = self.ethernet_end(card);
        end.context[10] = (6 << 3) | 2;
        end.context.put64(160, 0);
        self.poke(end.queues, &[0xff; 4096]);
        self.make_ready(&end);
        end
    }

    /// On card 0, with all of its buffers posted.
    pub fn receive_ring(&mut self, adjust: impl FnOnce(&mut End)) -> End {
        let mut end = self.ethernet_end(0);
        end.context[9] = 4 << 3;
        adjust(&mut end);
        end.context.put32(16, end.qp);
        (0..DEPTH).for_each(|_| self.post_buffer(&mut end));
        self.make_ready(&end);
        end
    }

    pub fn post_buffer(&mut self, ring: &mut End) {
        let slot = ring.queues + 64 + 16 * u64::from(ring.posted % DEPTH);
        self.poke(slot, &data(ring.mr.key, ring.buffer(ring.posted), BUFFER));
        ring.posted += 1;
        self.poke(ring.queues + 4088, &ring.posted.to_be_bytes());
    }

    /// In INIT. The rest of its RSS context is zero.
    pub fn rss_qp(&mut self, base: u32, log_count: u8, function: u8, types: u8) -> End {
        let mut end = self.ethernet_end(0);
        end.context[2] |= 0x20;
        end.context.put32(60, (u32::from(log_count) << 24) | base);
        end.context.put32(64, base);
        end.context.put(70, &[function, types]);
        end.context.put32(112, base);
        self.ok(0, end.transition(RST2INIT_QP, 0));
        end
    }

    /// By B0 steering.
    pub fn attach(&mut self, mac: [u8; 6], qps: &[u32]) {
        let entry = steering_entry(mac, qps);
        let hash = command(MGID_HASH, 0).variant(1).inbox(&entry[16..32]);
        let slot = self.ok(0, hash).immediate as u32;
        self.ok(0, command(WRITE_MCG, slot).inbox(&entry));
    }

    /// A send ring on card 1, and on card 0 a receive ring for [`OWN`] by B0 steering.
    pub fn ethernet_pair(&mut self, adjust: impl FnOnce(&mut End)) -> (End, End) {
        let (sender, receiver) = (self.send_ring(1), self.receive_ring(adjust));
        self.ok(0, mac_table(&[OWN]));
        self.attach(OWN, &[receiver.qp]);
        (sender, receiver)
    }

    /// Writes a descriptor into the ring, and returns its first block's counter.
    pub fn post_blocks(&mut self, ring: &mut End, descriptor: &[u8]) -> u32 {
        let (first, mut descriptor) = (ring.sent, descriptor.to_vec());
        descriptor[0] |= if first & BLOCKS == 0 { 0 } else { 0x80 };
        for block in descriptor.chunks(64) {
            self.poke(ring.queues + 64 * u64::from(ring.sent % BLOCKS), block);
            ring.sent += 1;
        }
        first
    }

    /// Returns the outcomes, and stamps the blocks as a driver would.
    pub fn transmit(&mut self, ring: &mut End, descriptor: &[u8]) -> Vec<u8> {
        let first = self.post_blocks(ring, descriptor);
        self.ring_doorbell(ring, UAR);
        for block in first..ring.sent {
            let owner = if block & BLOCKS == 0 { 0x7f } else { 0xff };
            let address = ring.queues + 64 * u64::from(block % BLOCKS);
            self.poke(address, &[owner, 0xff, 0xff, 0xff]);
        }
        self.outcomes(ring)
    }

    pub fn gathered(&mut self, ring: &End, bytes: &[u8]) -> Vec<u8> {
        self.poke(ring.mr.address, bytes);
        data(ring.mr.key, ring.mr.address, bytes.len() as u32)
    }

    /// `adjust` may change the control segment.
    #[track_caller]
    pub fn send_frame_with(
        &mut self,
        ring: &mut End,
        frame: &[u8],
        adjust: impl FnOnce(&mut [u8]),
    ) {
        let mut descriptor = request(SEND, &[self.gathered(ring, frame)]);
        adjust(&mut descriptor);
        assert_eq!(self.transmit(ring, &descriptor), [0]);
    }

    #[track_caller]
    pub fn send_frame(&mut self, ring: &mut End, frame: &[u8]) {
        self.send_frame_with(ring, frame, |_| {});
    }

    /// Each new completion with its frame. The buffers are posted again.
    pub fn arrivals(&mut self, ring: &mut End) -> Vec<(Vec<u8>, Vec<u8>)> {
        let entries = self.poll(&mut ring.cq).into_iter();
        let with_frame = |entry: Vec<u8>| {
            let length = entry.be32(20).min(BUFFER) as usize;
            let frame = self.peek(ring.buffer(entry.be16(24).into()), length);
            self.post_buffer(ring);
            (entry, frame)
        };
        entries.map(with_frame).collect()
    }

    /// How often each ring gets the frame.
    pub fn copies<const N: usize>(
        &mut self,
        from: &mut End,
        rings: &mut [End; N],
        frame: &[u8],
    ) -> [usize; N] {
        self.send_frame(from, frame);
        rings.each_mut().map(|ring| self.frames(ring).len())
    }

    pub fn rings_from<const N: usize>(&mut self, base: u32) -> [End; N] {
        std::array::from_fn(|index| self.receive_ring(|ring| ring.qp = base + index as u32))
    }

    pub fn frames(&mut self, ring: &mut End) -> Vec<Vec<u8>> {
        let arrivals = self.arrivals(ring).into_iter();
        arrivals.map(|(_, frame)| frame).collect()
    }
}
