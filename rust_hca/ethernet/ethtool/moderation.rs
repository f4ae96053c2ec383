// SPDX-License-Identifier: GPL-2.0

//! `ethtool -c` and `-C`.

use crate::{
    ethernet::{
        config::{Delay, Moderation},
        interface::Interface,
    },
    kernel_ext::net::{ethtool::Coalesce, Refusal},
};
use kernel::{prelude::*, sync::atomic::Relaxed};

pub(super) fn read(interface: &Interface, coalesce: &mut Coalesce) {
    let moderation = interface.traffic.moderation.lock();
    coalesce.tx_max_coalesced_frames = moderation.send.frames.into();
    coalesce.tx_coalesce_usecs = moderation.send.microseconds.into();
    coalesce.tx_max_coalesced_frames_irq = interface.traffic.completion_limit.load(Relaxed);
    coalesce.rx_max_coalesced_frames = moderation.receive.frames.into();
    coalesce.rx_coalesce_usecs = moderation.receive.microseconds.into();
    coalesce.use_adaptive_rx_coalesce = moderation.is_adaptive.into();
    coalesce.rx_coalesce_usecs_low = (*moderation.adaptive_microseconds.start()).into();
    coalesce.rx_coalesce_usecs_high = (*moderation.adaptive_microseconds.end()).into();
}

fn parse(wanted: &Coalesce) -> Result<Moderation, Refusal> {
    let field = |value: u32| {
        u16::try_from(value).or(Refusal::because(
            ERANGE,
            c"Times and frame counts are at most 65535",
        ))
    };
    #[doc(alias = "MLX4_EN_AUTO_CONF")]
    const ASKS_FOR_DEFAULT: u16 = u16::MAX;
    let or_default = |value, default| {
        if value == ASKS_FOR_DEFAULT {
            default
        } else {
            value
        }
    };
    let default = Moderation::DEFAULT.receive;
    Ok(Moderation {
        send: Delay {
            frames: field(wanted.tx_max_coalesced_frames)?,
            microseconds: field(wanted.tx_coalesce_usecs)?,
        },
        receive: Delay {
            frames: or_default(field(wanted.rx_max_coalesced_frames)?, default.frames),
            microseconds: or_default(field(wanted.rx_coalesce_usecs)?, default.microseconds),
        },
        is_adaptive: wanted.use_adaptive_rx_coalesce != 0,
        adaptive_microseconds: field(wanted.rx_coalesce_usecs_low)?
            ..=field(wanted.rx_coalesce_usecs_high)?,
    })
}

pub(super) fn change(interface: &Interface, wanted: &Coalesce) -> Result<(), Refusal> {
    if wanted.tx_max_coalesced_frames_irq == 0 {
        return Refusal::because(EINVAL, c"tx-frames-irq is at least 1");
    }
    let (new, traffic) = (parse(wanted)?, &interface.traffic);
    // No queues are being built meanwhile.
    let _state = interface.state.lock();
    interface.device.with_queues(|queues| {
        let apply = |moderation: &Moderation| {
            let (send, receive) = (moderation.send, moderation.for_receiving(0));
            queues
                .send
                .iter()
                .try_for_each(|queue| queue.driver().moderate(send))?;
            queues.receive.iter().try_for_each(|queue| {
                queue.driver().moderate_sends(send)?;
                queue.driver().moderate(receive)
            })
        };
        let mut moderation = traffic.moderation.lock();
        apply(&new).or_else(|error| apply(&moderation).and(Err(error)))?;
        traffic.is_adaptive.store(new.is_adaptive, Relaxed);
        traffic
            .completion_limit
            .store(wanted.tx_max_coalesced_frames_irq, Relaxed);
        *moderation = new;
        Ok(())
    })
}
