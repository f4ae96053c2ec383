// SPDX-License-Identifier: MIT OR Apache-2.0

//! Link training, and the PTYS register that says which modes to train for.

use crate::board::Board;
use crate::bytes::Fields;
use crate::clock::Timer;
use crate::profile::Profile;
use crate::violation::Checked;
use std::time::Duration;

/// A link mode: its bit in PTYS, and its speed as QUERY_PORT codes it.
type Mode = (u32, u8);

const KR4_56G: Mode = (1 << 8, 0x20);
const CR_10G: Mode = (1 << 12, 0x01);
const KX_1G: Mode = (1 << 1, 0x02);
/// The best comes first. Chosen.
const MODES: [Mode; 6] = [
    KR4_56G,
    (1 << 6, 0x40), // 40GBASE-CR4
    (1 << 7, 0x40), // 40GBASE-KR4
    CR_10G,
    (1 << 4, 0x01), // 10GBASE-KR
    KX_1G,
];

const CAN_FORCE_SPEED: u8 = 1 << 5;
const FORCES_SPEED: u8 = 1 << 6;

#[derive(Clone, Copy)]
enum State {
    Down,
    Training { until: Duration },
    Up { mode: Mode, partner: u32 },
}

pub struct Link {
    supported: u32,
    /// What PTYS was last given. It counts from the next INIT_PORT.
    requested: u32,
    advertised: u32,
    negotiates: bool,
    state: State,
}

impl Link {
    pub fn new(profile: &Profile) -> Self {
        let supported = if profile.third_generation {
            MODES.iter().map(|(bit, _)| bit).sum()
        } else {
            CR_10G.0
        };
        // 56 Gb/s is no standard, so an owner has to ask for it.
        let usual = supported & !KR4_56G.0;
        Self {
            supported,
            requested: usual,
            advertised: usual,
            negotiates: true,
            state: State::Down,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, State::Up { .. })
    }

    pub fn advertised(&self) -> u32 {
        self.advertised
    }

    pub fn advertise_requested_modes(&mut self) {
        self.advertised = self.requested;
    }

    /// `partner` has the modes of the other end, or none while either end is not ready.
    pub fn train(&mut self, board: &Board, partner: u32) {
        let common = self.advertised & partner;
        let best = MODES.into_iter().find(|(bit, _)| common & bit != 0);
        self.state = match (self.state, best) {
            (_, None) => State::Down,
            (State::Up { mode, .. }, Some(best)) if mode == best => State::Up { mode, partner },
            (State::Training { until }, Some(mode)) if until <= board.clock.now() => {
                State::Up { mode, partner }
            }
            (training @ State::Training { .. }, _) => training,
            _ => State::Training {
                until: board
                    .clock
                    .start_timer(board.profile.ethernet.link_delay, Timer::Link),
            },
        };
    }

    /// Adds to the reply of QUERY_PORT. A link that is down leaves the speed at a code for 10 Gb/s.
    pub fn describe(&self, profile: &Profile, outbox: &mut [u8]) {
        const UP: u8 = 0x80;
        const NEGOTIATED: u8 = 0x40;
        const NEGOTIATES: u8 = 0x80;
        let negotiates = self.negotiates && profile.ethernet.ptys;
        outbox[1] |= if negotiates { NEGOTIATES } else { 0 };
        if let State::Up { mode, .. } = self.state {
            outbox[0] |= UP | if negotiates { NEGOTIATED } else { 0 };
            outbox[5] = mode.1;
        }
    }

    pub fn read_ptys(&self, register: &mut [u8]) {
        let (active, partner) = match self.state {
            State::Up { mode, partner } => (mode.0, partner),
            _ => (0, 0),
        };
        let forced = if self.negotiates { 0 } else { FORCES_SPEED };
        register.put8(0, CAN_FORCE_SPEED | forced);
        register.put32(12, self.supported);
        register.put32(24, self.requested);
        register.put32(36, active);
        register.put32(48, partner);
    }

    /// `mlx4_en_set_link_ksettings` asks only for modes that the port has.
    pub fn write_ptys(&mut self, register: &[u8]) -> Checked {
        let modes = register.be32(24);
        require!(
            modes != 0 && modes & !self.supported == 0,
            BadParameter,
            "link modes {modes:#x}, and the port has {:#x}",
            self.supported
        );
        self.requested = modes;
        self.negotiates = register.byte(0) & FORCES_SPEED == 0;
        Ok(())
    }
}
