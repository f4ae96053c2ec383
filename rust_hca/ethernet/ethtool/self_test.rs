// SPDX-License-Identifier: GPL-2.0

//! `ethtool -t`, with `mlx4_en`'s tests.

use crate::{
    ethernet::{
        interface::{Interface, Netdev},
        traffic::TEST_PAYLOAD,
    },
    kernel_ext::net::{Locked, Mac},
};
use kernel::{
    prelude::*,
    sync::atomic::Relaxed,
    time::{delay::fsleep, Delta},
};

const NAMES: &[&str] = &[
    "Interrupt Test",
    "Link Test",
    "Speed Test",
    "Register Test",
    "Loopback Test",
];
const ONLINE_TESTS: usize = 3;
const LOOPBACK_PATIENCE_MS: u32 = 500;

pub(super) fn names(interface: &Interface) -> &'static [&'static str] {
    match interface.facts.card.unicast_loopback() {
        true => NAMES,
        false => &NAMES[..ONLINE_TESTS],
    }
}

pub(super) fn run(
    interface: &Interface,
    device: &Locked<'_, Netdev>,
    index: usize,
    is_offline: bool,
) -> Result {
    let state = interface.state.lock();
    let card = state.card()?;
    let holds = |condition: bool| condition.then_some(()).ok_or(EIO);
    let can_loop = card.running.is_some() && state.wanted.shape.mtu as usize >= TEST_PAYLOAD.len();
    match index {
        0 => card.hca.test_interrupt(),
        1 => holds(card.port.query()?.link_up()),
        2 => holds(card.port.query()?.megabits().is_some()),
        3 if is_offline => card.hca.test_registers(),
        4 if is_offline && can_loop => loop_back(interface, device, state.wanted.addresses.own),
        // `ethtool` has no way to say that a test has not run.
        _ => Ok(()),
    }
}

/// Sends a frame to the port's own address, and waits for it. Other traffic goes on.
fn loop_back(interface: &Interface, device: &Locked<'_, Netdev>, own: Mac) -> Result {
    const ARP: [u8; 2] = [0x08, 0x06];
    let mut frame = KVec::new();
    for part in [&own[..], &Mac::default(), &ARP, TEST_PAYLOAD] {
        frame.extend_from_slice(part, GFP_KERNEL)?;
    }

    let is_awaited = &interface.traffic.awaits_test_frame;
    is_awaited.store(true, Relaxed);
    let mut is_sent = false;
    for _ in (0..LOOPBACK_PATIENCE_MS).take_while(|_| is_awaited.load(Relaxed)) {
        // The queue may be full.
        is_sent = is_sent || device.send_directly(&frame).is_ok();
        fsleep(Delta::from_millis(1));
    }
    match is_awaited.xchg(false, Relaxed) {
        true => Err(ETIMEDOUT),
        false => Ok(()),
    }
}
