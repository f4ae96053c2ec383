// SPDX-License-Identifier: MIT OR Apache-2.0

//! The order in which ports and the adapter open and close.

use crate::rig::boot::EQ;
use crate::rig::*;

#[test]
fn a_port_opens_once_and_is_closed_for_a_new_mtu() {
    let mut rig = Rig::open("connectx3");
    let new_mtu = || command(SET_PORT, 1).inbox(&[0, 0x40, 0x40, 0]);
    rig.ok(0, command(INIT_PORT, 1));
    rig.breaks(Rule::Order, command(INIT_PORT, 1));
    rig.breaks(Rule::Order, new_mtu());
    rig.ok(0, command(SET_PORT, 1).inbox(&[0; 8]));
    rig.ok(0, command(CLOSE_PORT, 1));
    rig.ok(0, new_mtu());
    rig.ok(0, command(INIT_PORT, 1));
}

#[test]
fn a_port_opens_after_its_qp0_and_closes_before_the_special_qps_go() {
    let mut rig = Rig::open("connectx3");
    rig.ok(0, command(CONF_SPECIAL_QP, 0x80));
    let mut qp0 = rig.end(0, 7);
    qp0.qp = 0x80;
    qp0.context.put32(16, qp0.qp);
    qp0.context[24 + 32] = 0x3f;
    for opcode in [RST2INIT_QP, INIT2RTR_QP] {
        rig.breaks(Rule::Order, command(INIT_PORT, 1));
        rig.ok(0, qp0.transition(opcode, 0));
    }
    rig.ok(0, command(INIT_PORT, 1));
    rig.ok(0, command(ANY2RST_QP, qp0.qp));
    rig.breaks(Rule::Order, command(CONF_SPECIAL_QP, 0));
    rig.ok(0, command(CLOSE_PORT, 1));
    rig.ok(0, command(CONF_SPECIAL_QP, 0));
}

#[test]
fn the_adapter_closes_last_unless_firmware_refused_a_step() {
    for (open, close, name) in [
        (command(INIT_PORT, 1), command(CLOSE_PORT, 1), "CLOSE_PORT"),
        (
            command(CONF_SPECIAL_QP, 0x80),
            command(CONF_SPECIAL_QP, 0),
            "CONF_SPECIAL_QP",
        ),
    ] {
        for (is_tried, broken) in [(false, &[Rule::LiveObjects][..]), (true, &[])] {
            let mut rig = Rig::open("connectx3");
            rig.ok(0, open.clone());
            if is_tried {
                rig.control(&format!("inject command-fail {name}"));
                assert_ne!(rig.run(0, close.clone()).status, 0);
            }
            rig.destroy_eq();
            rig.run(0, command(CLOSE_HCA, 0));
            rig.expect(broken);
        }
    }
}

#[test]
fn an_eq_loses_its_events_before_it_goes() {
    let mut rig = Rig::open("connectx3");
    rig.breaks(Rule::Order, command(HW2SW_EQ, EQ));
    rig.control("inject command-fail MAP_EQ");
    rig.run(0, command(MAP_EQ, (1 << 31) | EQ).input(u64::MAX));
    rig.ok(0, command(HW2SW_EQ, EQ));
}

#[test]
fn ownership_is_released_after_the_firmware_area() {
    let mut rig = Rig::started("connectx3");
    rig.write32(0, OWNERSHIP, 0);
    rig.expect(&[Rule::LiveObjects]);
}
