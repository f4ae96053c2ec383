// SPDX-License-Identifier: MIT OR Apache-2.0

//! Context fields that only steer the card.

use crate::rig::*;

const RATE: usize = 24 + 10;
const SCHEDULE: usize = 24 + 32;
const ACK_INTERVAL: usize = 112;

#[test]
fn a_path_has_the_data_queue_and_a_rate_that_the_card_offers() {
    let mut rig = Rig::active("connectx3");
    for (offset, good, bad) in [
        (SCHEDULE, 0x83 | (5 << 2), 5 << 2),
        (RATE, 14, 15),
        (ACK_INTERVAL, 0x80, 0),
    ] {
        let [good, bad] = [good, bad].map(|value| {
            let mut end = rig.end(0, RC);
            end.context[offset] = value;
            rig.ok(0, end.transition(RST2INIT_QP, 0));
            end.transition(INIT2RTR_QP, 0)
        });
        rig.ok(0, good);
        rig.breaks(Rule::Tuning, bad);
    }
}
