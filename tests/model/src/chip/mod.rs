// SPDX-License-Identifier: MIT OR Apache-2.0

//! The chip: firmware, with its command register and its table of commands, and the engine and the
//! doorbells that firmware sets up. It lives from one reset to the next.

mod commands;
pub mod faults;
mod hcr;
mod lifecycle;
mod order;
mod ports;
mod queries;
mod report;
mod requests;
mod settings;
mod trace;

pub use commands::command_named;
pub use queries::{
    CLEAR_INTERRUPT, CLOCK, ERROR_BUFFER, ERROR_WORDS, HEALTH_BUFFER, INTERRUPT_PIN,
};
pub use requests::GroupChange;

use crate::board::Board;
use crate::clock::Timer;
use crate::doorbells::Doorbells;
use crate::transport::Engine;
use crate::violation::Checked;
use faults::Faults;
use hcr::Hcr;
use requests::Requests;
use settings::DeviceSettings;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;
use trace::Trace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Boot,
    /// After RUN_FW.
    Started,
    /// After INIT_HCA.
    Open,
}

pub struct Chip {
    board: Board,
    stage: Stage,
    hcr: Hcr,
    /// Commands are accepted but never completed.
    hung: bool,
    /// Commands that an injected fault has failed.
    refused: BTreeSet<&'static str>,
    device_settings: DeviceSettings,
    /// Late firmware reports pages of 4 KiB until MOD_STAT_CFG asks for its smallest.
    offers_small_pages: bool,
    requests: Requests,
    mad_demux: Vec<u8>,
    /// By port. It is kept in flash.
    wake_on_lan: [u64; 2],
    engine: Engine,
    doorbells: Doorbells,
    faults: Faults,
    trace: Trace,
}

impl Chip {
    pub fn new(board: &Board) -> Self {
        Self {
            board: board.clone(),
            stage: Stage::Boot,
            hcr: Hcr::new(&board.profile),
            hung: false,
            refused: BTreeSet::new(),
            device_settings: DeviceSettings::default(),
            offers_small_pages: false,
            requests: Requests::default(),
            mad_demux: Vec::new(),
            wake_on_lan: [0; 2],
            engine: Engine::new(board),
            doorbells: Doorbells::new(board, false),
            faults: Faults::default(),
            trace: Trace::default(),
        }
    }

    /// Only flash, and what a test has asked for or will ask for, survives.
    pub fn reset(&mut self, board: &Board) {
        *self = Self {
            doorbells: Doorbells::new(board, self.doorbells.is_paused),
            faults: std::mem::take(&mut self.faults),
            trace: std::mem::take(&mut self.trace),
            wake_on_lan: self.wake_on_lan,
            ..Self::new(board)
        };
    }

    fn close_hca(&mut self) {
        self.engine.close();
        self.doorbells = Doorbells::new(&self.board, self.doorbells.is_paused);
        (self.requests, self.mad_demux) = Default::default();
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    pub fn faults_mut(&mut self) -> &mut Faults {
        &mut self.faults
    }

    pub fn trace_mut(&mut self) -> &mut VecDeque<String> {
        &mut self.trace.lines
    }

    /// Fills the error buffer. Nothing works until the next reset.
    pub fn crash(&mut self) {
        self.engine.queues.is_halted = true;
    }

    pub fn has_crashed(&self) -> bool {
        self.engine.queues.is_halted
    }

    pub fn is_unplugged(&self, port: u8) -> bool {
        self.faults.unplugged[usize::from(port - 1)]
    }

    /// The Ethernet link modes that this end of the cable is ready for.
    pub fn offered_modes(&self, port: u8) -> u32 {
        if self.has_crashed() || self.is_unplugged(port) {
            return 0;
        }
        self.engine.ports.offered_modes(port)
    }

    /// Whether this end of the cable is ready for an InfiniBand link.
    pub fn offers_link(&self, port: u8) -> bool {
        !self.has_crashed() && !self.is_unplugged(port) && self.engine.ports.offers_link(port)
    }

    /// Whether firmware has host memory that it never refused to give back.
    pub fn was_left_running(&self) -> bool {
        self.engine.queues.memory.lent.bytes() > 0 && self.refused.is_empty()
    }

    pub fn read_hcr(&mut self, offset: usize) -> u32 {
        self.hcr.read(offset)
    }

    pub fn set_latency(&mut self, latency: Duration) {
        (self.hcr.latency, self.hcr.jitter) = (latency, Duration::ZERO);
    }

    pub fn write_doorbell(&mut self, offset: u64, data: &[u8]) -> Checked {
        // User programs keep ringing doorbells while their card is being reset.
        if self.stage != Stage::Open || !self.engine.queues.is_running() {
            return Ok(());
        }
        self.doorbells
            .write_doorbell(&mut self.engine, offset, data)
    }

    /// With a limit, the engine pauses after that many doorbells.
    pub fn serve_doorbells(&mut self, limit: Option<usize>) {
        self.doorbells.is_paused = limit.is_some();
        self.doorbells
            .serve_doorbells(&mut self.engine, limit.unwrap_or(usize::MAX));
    }

    pub fn describe_link_table(&self) -> String {
        self.doorbells.link_table.describe()
    }

    pub fn run_due_timers(&mut self) {
        while let Some((deadline, timer)) = self.board.clock.take_due() {
            match timer {
                Timer::Commands => self.finish_due_commands(),
                Timer::Retry { qp } => self.engine.retry_expired(qp, deadline),
                Timer::Moderation { cq } => self.engine.queues.moderation_expired(cq, deadline),
                Timer::FlushPoll => self.engine.poll_failed_qps(deadline),
                Timer::Link => {}
            }
        }
    }
}
