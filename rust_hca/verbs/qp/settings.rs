// SPDX-License-Identifier: GPL-2.0

//! What the card has been told of a QP, and what must therefore be undone.

use crate::{
    device::Card,
    hw,
    kernel_ext::rdma::{access::Access, qp_attr::QpState},
};
use kernel::{prelude::*, sync::Arc};

/// What later steps need to know of earlier ones. Dropping it resets the QP.
pub(super) struct Settings {
    card: Arc<Card>,
    number: u32,
    /// For a QP0, its port.
    link: Option<u32>,
    state: QpState,
    pub(super) access: Access,
    pub(super) responder_depth: u8,
}

impl Settings {
    pub(super) fn new(card: &Arc<Card>, number: u32, link: Option<u32>) -> Self {
        Self {
            card: card.clone(),
            number,
            link,
            state: QpState::Reset,
            access: Access::empty(),
            responder_depth: 0,
        }
    }

    /// The last known state. The card may since have moved the QP to one of the error states.
    pub(super) fn state(&self) -> QpState {
        self.state
    }

    /// Records a new state. A port is open while its QP0 works: a link is of no use unmanaged.
    pub(super) fn enter(&mut self, state: QpState) {
        let works = |state| !matches!(state, QpState::Reset | QpState::Init | QpState::Error);
        let worked = works(core::mem::replace(&mut self.state, state));
        let Some(port) = self.link.and_then(|port| self.card.port(port).ok()) else {
            return;
        };
        match (worked, works(state)) {
            (false, true) => {
                if let Err(error) = port.open() {
                    let (function, port) = (self.card.function(), port.number());
                    dev_warn!(function, "cannot open port {}: {:?}\n", port, error);
                }
            }
            (true, false) => port.close(),
            _ => (),
        }
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        if self.state != QpState::Reset {
            self.enter(QpState::Reset);
            self.card.close(hw::qp::reset(self.number));
        }
    }
}
