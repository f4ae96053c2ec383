// SPDX-License-Identifier: GPL-2.0

//! The command channel, which is also where the card is declared dead.
//!
//! Commands are polled for until the event queues work. From then on they complete by event,
//! many at a time. A command that gets no answer closes the channel and resets the card.

mod slots;
mod statistics;

use self::{
    slots::{Answer, Slot, Slots},
    statistics::Statistics,
};
use super::{
    chip::Chip,
    failure::{Failure, Outcome},
    regions::Regions,
};
use crate::{
    hw::{
        command::{Command, Destination, Reply, Request, Status},
        firmware,
        registers::{Hcr, ABSENT},
    },
    kernel_ext::{ordering::InlineAtomic, pci::Function, print::dev_warn_ratelimited, trace},
};
use kernel::{
    fmt,
    io::poll::read_poll_timeout,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed, Release},
        barrier::{mb, Write},
        new_mutex, rcu, Arc, Mutex,
    },
    time::{Delta, Instant, Monotonic},
};

/// Firmware under load has taken tens of seconds over a command, and still been well.
const COMMAND_TIMEOUT: Delta = Delta::from_secs(60);
/// How long firmware may take to pick up the command before.
const REGISTER_TIMEOUT: Delta = Delta::from_secs(10);
const INTERRUPT_TEST_TIMEOUT: Delta = Delta::from_secs(3);
/// Most commands are done within this time, so polling starts without sleeps.
const SPIN_TIME: Delta = Delta::from_micros(500);
const POLL_INTERVAL: Delta = Delta::from_micros(100);
const POLLED_TOKEN: u16 = 0xffff;

/// Why a command has no answer.
#[derive(Clone, Copy)]
enum Silence {
    Closed,
    Absent,
    RegisterBusy,
    TimedOut,
}

impl Silence {
    fn explanation(self) -> &'static str {
        match self {
            Self::Closed => "the card is stopped",
            Self::Absent => "the card does not answer",
            Self::RegisterBusy => "firmware takes no commands",
            Self::TimedOut => "timed out",
        }
    }
}

#[pin_data]
pub(super) struct Channel {
    /// The toggle bit of the next command. The lock is held while the command register is in
    /// use, and throughout a reset.
    #[pin]
    toggle: Mutex<bool>,
    #[pin]
    slots: Slots,
    statistics: Statistics,
    by_event: Atomic<bool>,
    /// Nobody may touch the card's registers any more.
    closed: Atomic<bool>,
    /// The card is closed, and has let go of all memory.
    dead: Atomic<bool>,
    /// Off during bring-up, whose failure is reported once, at the top.
    logs_failures: Atomic<bool>,
    chip: Chip,
}

impl Channel {
    pub(super) fn new(chip: Chip) -> Result<Arc<Self>> {
        let function = chip.function.clone();
        let channel = try_pin_init!(Self {
            toggle <- new_mutex!(true),
            slots <- Slots::new(&function),
            statistics: Statistics::new()?,
            by_event: Atomic::new(false),
            closed: Atomic::new(false),
            dead: Atomic::new(false),
            logs_failures: Atomic::new(false),
            chip,
        });
        Arc::pin_init(channel, GFP_KERNEL)
    }

    pub(super) fn function(&self) -> &Function {
        &self.chip.function
    }

    pub(super) fn regions(&self) -> &Arc<Regions> {
        &self.chip.regions
    }

    pub(super) fn log_failures(&self) {
        self.logs_failures.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn is_dead(&self) -> bool {
        self.dead.load_acquire()
    }

    /// Whether the card's registers may be touched, until the caller's RCU section ends.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        !self.closed.load_acquire()
    }

    /// Runs `access`, which must not sleep, unless the card's registers are off limits.
    #[inline]
    pub(super) fn if_open<T>(&self, access: impl FnOnce() -> T) -> Option<T> {
        let _reset_waits = rcu::read_lock();
        self.is_open().then(access)
    }

    /// Closes the channel for good. On return the card has let go of all memory.
    pub(super) fn kill(&self, reason: fmt::Arguments<'_>) {
        if !self.closed.xchg(true, Full) && self.logs_failures.load(Relaxed) {
            dev_err!(self.function(), "{}; stopping the card\n", reason);
        }
        let _register = self.toggle.lock();
        if !self.is_dead() {
            self.chip.halt();
            self.dead.store(true, Release);
            self.slots.wake_all();
        }
    }

    pub(super) fn execute<R: Reply>(&self, command: Command<'_, R>) -> Outcome<R> {
        let mut reply = R::default();
        self.execute_into(command, &mut reply)?;
        Ok(reply)
    }

    /// As [`Self::execute`], for a reply that is kept, or too large for the stack.
    pub(super) fn execute_boxed<R: Reply>(&self, command: Command<'_, R>) -> Outcome<KBox<R>> {
        let mut reply = KBox::new(R::default(), GFP_KERNEL)?;
        self.execute_into(command, &mut reply)?;
        Ok(reply)
    }

    pub(super) fn execute_into<R: Reply>(&self, command: Command<'_, R>, reply: &mut R) -> Outcome {
        self.run(command.request(), reply.destination())
    }

    /// Runs a closing command whose caller can do nothing about a refusal.
    pub(super) fn close(&self, command: Command<'_>) {
        // `run` stops the card if the refusal is fatal, and logs it if not.
        let _ = self.execute(command);
    }

    fn run(&self, request: &Request<'_>, mut destination: Destination<'_>) -> Outcome {
        // Firmware owns the slot's mailboxes until it answers or the card is reset.
        let slot = self.slots.take();
        let (failure, fatal) =
            match self.exchange(&slot, request, &mut destination, COMMAND_TIMEOUT) {
                Ok(Status::OK) => return Ok(()),
                Ok(status) => (
                    Failure::refused(request.opcode, status),
                    request.is_fatal(status),
                ),
                Err(silence) => (
                    Failure::unanswered(request.opcode, EIO, silence.explanation()),
                    true,
                ),
            };

        if fatal {
            self.kill(fmt!("{}", failure));
            if request.closing {
                return Ok(());
            }
        } else if self.logs_failures.load(Relaxed) {
            dev_warn_ratelimited!(self.function(), "{}\n", failure);
        }
        Err(failure)
    }

    fn exchange(
        &self,
        slot: &Slot<'_>,
        request: &Request<'_>,
        destination: &mut Destination<'_>,
        timeout: Delta,
    ) -> Result<Status, Silence> {
        let started = Instant::<Monotonic>::now();
        let mut hcr = Hcr::default();
        hcr.set_input(slot.load_input(request.input))
            .set_output(slot.prepare_output(destination))
            .set_input_modifier(request.input_modifier)
            .set_opcode_modifier(request.opcode_modifier)
            .set_opcode(request.opcode.code());

        let answer = if self.by_event.load(Relaxed) {
            self.await_event(slot, &mut hcr, timeout)
        } else {
            self.poll(&mut hcr, destination, timeout)
        };
        if let Ok(Answer {
            status: Status::OK,
            output,
        }) = answer
        {
            slot.collect(output, destination);
        }

        let status = answer.map(|answer| answer.status);
        let nanoseconds = started.elapsed().as_nanos().unsigned_abs();
        let succeeded = matches!(status, Ok(Status::OK));
        self.statistics
            .record(request.opcode, succeeded, nanoseconds);
        trace::command(
            self.function(),
            request.opcode.code(),
            request.opcode_modifier,
            request.input_modifier,
            status.map_or(EIO.to_errno(), |status| status.0.into()),
            nanoseconds,
        );
        status
    }

    fn await_event(
        &self,
        slot: &Slot<'_>,
        hcr: &mut Hcr,
        timeout: Delta,
    ) -> Result<Answer, Silence> {
        hcr.set_token(slot.token()).set_by_event(true);
        self.post(&mut self.toggle.lock(), hcr)?;
        slot.wait(timeout).ok_or_else(|| {
            if self.is_dead() {
                Silence::Closed
            } else {
                Silence::TimedOut
            }
        })
    }

    fn poll(
        &self,
        hcr: &mut Hcr,
        destination: &Destination<'_>,
        timeout: Delta,
    ) -> Result<Answer, Silence> {
        let mut toggle = self.toggle.lock();
        self.post(&mut toggle, hcr.set_token(POLLED_TOKEN))?;
        let status = self.await_idle(*toggle, timeout, Silence::TimedOut)?;

        let word = |offset| u64::from(self.chip.hcr.read32(Hcr::OUTPUT_OFFSET + offset));
        let output = match destination {
            Destination::Immediate(_) => (word(0) << 32) | word(4),
            _ => 0,
        };
        Ok(Answer { status, output })
    }

    fn post(&self, toggle: &mut bool, hcr: &mut Hcr) -> Result<(), Silence> {
        self.await_idle(*toggle, REGISTER_TIMEOUT, Silence::RegisterBusy)?;
        hcr.set_go(true).set_toggle(*toggle);
        *toggle = !*toggle;

        for (offset, word) in hcr.arguments() {
            self.chip.hcr.write32_relaxed(offset, word);
        }
        // The mailbox and the arguments must be there before the card sees GO.
        mb(Write);
        self.chip
            .hcr
            .write32_relaxed(Hcr::CONTROL_OFFSET, hcr.control());
        Ok(())
    }

    /// Waits until firmware is done with the register, and returns the status that it left there.
    ///
    /// A read can overtake the write that set GO, and show the state before it. The toggle bit
    /// tells the two apart: it must differ from that of the next command.
    fn await_idle(
        &self,
        next_toggle: bool,
        timeout: Delta,
        late: Silence,
    ) -> Result<Status, Silence> {
        let check = || {
            if !self.is_open() {
                return Ok(Some(Err(Silence::Closed)));
            }
            if self.function().is_offline() {
                return Ok(Some(Err(Silence::Absent)));
            }
            let control = self.chip.hcr.read32(Hcr::CONTROL_OFFSET);
            let hcr = *Hcr::default().set_control(control);
            Ok(match control {
                ABSENT => Some(Err(Silence::Absent)),
                _ if hcr.go() || hcr.toggle() == next_toggle => None,
                _ => Some(Ok(Status(hcr.status()))),
            })
        };
        read_poll_timeout(check, Option::is_some, Delta::ZERO, SPIN_TIME)
            .or_else(|_| read_poll_timeout(check, Option::is_some, POLL_INTERVAL, timeout))
            .ok()
            .flatten()
            .unwrap_or(Err(late))
    }

    /// Hands a command's completion event to its waiter. Returns false if it has none.
    pub(super) fn complete(&self, token: u16, status: Status, output: u64) -> bool {
        self.slots.complete(token, Answer { status, output })
    }

    /// Switches to completion by event, with up to `depth` commands outstanding, and tries it.
    ///
    /// Fails with `ETIMEDOUT`, and leaves the card alive, if no interrupt comes. No other command
    /// may be under way, now or when the guard is dropped.
    pub(super) fn use_events(self: &Arc<Self>, depth: usize) -> Outcome<EventMode> {
        self.slots.set_depth(depth);
        self.by_event.store(true, Relaxed);
        let mode = EventMode(self.clone());

        let nop = firmware::nop();
        let opcode = nop.request().opcode;
        let slot = self.slots.take();
        match self.exchange(
            &slot,
            nop.request(),
            &mut Destination::Nowhere,
            INTERRUPT_TEST_TIMEOUT,
        ) {
            Ok(Status::OK) => Ok(mode),
            Ok(status) => Err(Failure::refused(opcode, status)),
            Err(Silence::TimedOut) => Err(Failure::unanswered(
                opcode,
                ETIMEDOUT,
                "no interrupt arrived; check the machine's interrupt routing",
            )),
            Err(silence) => {
                self.kill(fmt!("{}", silence.explanation()));
                Err(Failure::unanswered(opcode, EIO, silence.explanation()))
            }
        }
    }

    /// Runs `command`, and returns a guard that runs the closing command `undo`.
    pub(super) fn execute_guarded(
        self: &Arc<Self>,
        command: Command<'_>,
        undo: Command<'static>,
    ) -> Outcome<Undo> {
        self.execute(command)?;
        Ok(Undo {
            channel: self.clone(),
            command: undo,
        })
    }

    pub(super) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.statistics.show(f)
    }
}

/// Returns the channel to polling when dropped.
pub(super) struct EventMode(Arc<Channel>);

impl Drop for EventMode {
    fn drop(&mut self) {
        self.0.by_event.store(false, Relaxed);
    }
}

/// Runs a closing command when dropped. Declare it before the memory that it covers.
pub(crate) struct Undo {
    channel: Arc<Channel>,
    command: Command<'static>,
}

impl Drop for Undo {
    fn drop(&mut self) {
        self.channel.close(self.command);
    }
}
