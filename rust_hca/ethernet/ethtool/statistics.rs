// SPDX-License-Identifier: GPL-2.0

//! `ethtool -S`: `mlx4_en`'s counters by its names and in its order, and the standard ones.

use crate::{
    device::FlowControl,
    ethernet::{
        config::{Pausing, Shape},
        counters::{Counter, Counters, ReceiveCounters},
        interface::Interface,
    },
    hw::ethernet::counters::{
        Direction::{self, Receive, Send},
        Traffic, Trouble, CLASSES, PRIORITIES,
    },
    kernel_ext::net::{
        ethtool::{StandardCounters, Visitor},
        LinkStats,
    },
};
use kernel::prelude::*;

type Pick = fn(&ReceiveCounters) -> &Counter;

const XDP: [(&str, Pick); 5] = [
    ("drop", |queue| &queue.xdp_drops),
    ("redirect", |queue| &queue.xdp_redirects),
    ("redirect_fail", |queue| &queue.xdp_redirect_failures),
    ("tx", |queue| &queue.xdp_returns),
    ("tx_full", |queue| &queue.xdp_overflows),
];

fn prefix(direction: Direction) -> &'static str {
    match direction {
        Receive => "rx",
        Send => "tx",
    }
}

/// Returns the settings that decide which counters there are.
fn refresh(interface: &Interface, is_fresh: bool) -> (Shape, Option<Pausing>) {
    let (state, counters) = (&mut *interface.state.lock(), &interface.traffic.counters);
    let has_pauses = interface.facts.card.pause_counters();
    // After a failure, which has been logged, the last figures stand.
    if let Some(card) = state
        .card
        .as_mut()
        .filter(|card| is_fresh && card.running.is_some())
    {
        let _ = card.counters.read(&card.port, counters);
        let _ = has_pauses.then(|| card.counters.read_pauses(&card.port, counters));
    }
    (
        state.wanted.shape,
        has_pauses.then_some(state.wanted.pausing),
    )
}

fn visit_list(list: &[(&str, u64)], visit: Visitor<'_>) {
    list.iter()
        .for_each(|(name, value)| visit(fmt!("{name}"), *value));
}

fn visit_link(counters: &Counters, visit: Visitor<'_>) {
    let mut stats = LinkStats::default();
    counters.fill(&mut stats);
    macro_rules! visit_fields {
        ($($field:ident)*) => { $(visit(fmt!("{}", stringify!($field)), stats.$field);)* };
    }
    visit_fields!(
        rx_packets tx_packets rx_bytes tx_bytes rx_errors tx_errors rx_dropped tx_dropped multicast
        collisions rx_length_errors rx_over_errors rx_crc_errors rx_frame_errors rx_fifo_errors
        rx_missed_errors tx_aborted_errors tx_carrier_errors tx_fifo_errors tx_heartbeat_errors
        tx_window_errors
    );
}

fn visit_driver(counters: &Counters, visit: Visitor<'_>) {
    let Counters { send, receive, .. } = counters;
    let list = [
        ("tso_packets", send.sum(|queue| &queue.segmented)),
        ("xmit_more", send.sum(|queue| &queue.batched)),
        ("queue_stopped", send.sum(|queue| &queue.stops)),
        ("wake_queue", send.sum(|queue| &queue.wakes)),
        ("tx_timeout", counters.timeouts.get()),
        ("rx_alloc_pages", receive.sum(|queue| &queue.buffers)),
        ("rx_csum_good", receive.sum(|queue| &queue.verified)),
        ("rx_csum_none", receive.sum(|queue| &queue.unchecked)),
        // No frame goes to the stack with its sum.
        ("rx_csum_complete", 0),
        ("tx_chksum_offload", send.sum(|queue| &queue.checksummed)),
    ];
    visit_list(&list, visit);
}

fn visit_pauses(
    counters: &Counters,
    direction: Direction,
    control: FlowControl,
    visit: Visitor<'_>,
) {
    let prefix = prefix(direction);
    let of = |priority| {
        ["", "_duration", "_transition"]
            .into_iter()
            .zip(counters.pauses(direction, priority))
    };
    if control.pauses_all() {
        of(0).for_each(|(what, value)| visit(fmt!("{prefix}_pause{what}"), value));
    }
    for priority in (0..PRIORITIES).filter(|_| control.priorities != 0) {
        of(priority)
            .for_each(|(what, value)| visit(fmt!("{prefix}_pause{what}_prio_{priority}"), value));
    }
}

fn visit_port(counters: &Counters, visit: Visitor<'_>) {
    let list = [
        (
            "rx_multicast_packets",
            counters.traffic(Receive, Traffic::Multicasts),
        ),
        (
            "rx_broadcast_packets",
            counters.traffic(Receive, Traffic::Broadcasts),
        ),
        ("rx_jabbers", counters.trouble(Trouble::Jabbers)),
        (
            "rx_in_range_length_error",
            counters.trouble(Trouble::WrongLengthField),
        ),
        (
            "rx_out_range_length_error",
            counters.trouble(Trouble::LengthFieldOutOfRange),
        ),
        (
            "tx_multicast_packets",
            counters.traffic(Send, Traffic::Multicasts),
        ),
        (
            "tx_broadcast_packets",
            counters.traffic(Send, Traffic::Broadcasts),
        ),
    ];
    visit_list(&list, visit);

    let units = [("packets", Traffic::Frames), ("bytes", Traffic::Bytes)];
    for (direction, prefix) in [Receive, Send].map(|direction| (direction, prefix(direction))) {
        for (class, (unit, what)) in (0..CLASSES).flat_map(|class| units.map(|unit| (class, unit)))
        {
            let value = counters.of_class(direction, what, class);
            match class {
                0..PRIORITIES => visit(fmt!("{prefix}_prio_{class}_{unit}"), value),
                _ => visit(fmt!("{prefix}_novlan_{unit}"), value),
            }
        }
    }
    for (what, pick) in XDP {
        visit(fmt!("rx_xdp_{what}"), counters.receive.sum(pick));
    }
    for direction in [Receive, Send] {
        for (unit, what) in units {
            visit(
                fmt!("{}_{unit}_phy", prefix(direction)),
                counters.traffic(direction, what),
            );
        }
    }
}

fn visit_queues(counters: &Counters, shape: &Shape, visit: Visitor<'_>) -> Result {
    for index in 0..shape.all_send_queues() {
        let queue = counters.send.of(index)?;
        visit(fmt!("tx{index}_packets"), queue.packets.get());
        visit(fmt!("tx{index}_bytes"), queue.bytes.get());
    }
    for index in 0..shape.receive_queues {
        let queue = counters.receive.of(index)?;
        visit(fmt!("rx{index}_packets"), queue.packets.get());
        visit(fmt!("rx{index}_bytes"), queue.bytes.get());
        visit(fmt!("rx{index}_dropped"), queue.dropped.get());
        for (what, pick) in XDP {
            visit(fmt!("rx{index}_xdp_{what}"), pick(&queue).get());
        }
    }
    Ok(())
}

pub(super) fn visit_all(interface: &Interface, is_fresh: bool, visit: Visitor<'_>) {
    let ((shape, pausing), counters) = (refresh(interface, is_fresh), &interface.traffic.counters);
    visit_link(counters, visit);
    visit_driver(counters, visit);
    if let Some(pausing) = pausing {
        visit_pauses(counters, Receive, pausing.receive, visit);
        visit_pauses(counters, Send, pausing.send, visit);
    }
    visit_port(counters, visit);
    // Every queue that a shape may have has counters.
    let _ = visit_queues(counters, &shape, visit);
}

pub(super) fn standard(interface: &Interface) -> StandardCounters {
    let ((_, pausing), counters) = (refresh(interface, true), &interface.traffic.counters);
    let both = |what| [Receive, Send].map(|direction| counters.traffic(direction, what));
    let pauses = |direction, control: Option<FlowControl>| {
        control
            .filter(|control| control.pauses_all())
            .map(|_| counters.pauses(direction, 0)[0])
    };
    let by_size = |direction| -> [u64; Traffic::SIZES] {
        core::array::from_fn(|size| counters.traffic(direction, Traffic::BySize(size)))
    };
    StandardCounters {
        frames: both(Traffic::Frames),
        octets: both(Traffic::Bytes),
        multicasts: both(Traffic::Multicasts),
        broadcasts: both(Traffic::Broadcasts),
        pauses: [
            pauses(Receive, pausing.map(|pausing| pausing.receive)),
            pauses(Send, pausing.map(|pausing| pausing.send)),
        ],
        by_size: [Receive, Send].map(by_size),
        bad_fcs: counters.trouble(Trouble::BadFcs),
        wrong_length_field: counters.trouble(Trouble::WrongLengthField),
        length_field_out_of_range: counters.trouble(Trouble::LengthFieldOutOfRange),
        too_long: counters.trouble(Trouble::TooLong),
        undersize: counters.trouble(Trouble::TooShort),
        oversize: counters.traffic(Receive, Traffic::Giants),
        fragments: counters.trouble(Trouble::Runts),
        jabbers: counters.trouble(Trouble::Jabbers),
    }
}
