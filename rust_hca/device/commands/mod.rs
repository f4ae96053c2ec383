// SPDX-License-Identifier: GPL-2.0

//! Runs firmware commands, and decides what a failure means for the card.
//!
//! A command that gets no answer kills the chip, and so does a refusal to give memory back.

mod history;
mod statistics;

pub(crate) use self::history::PastCommand;

use self::{history::History, statistics::Statistics};
use super::{
    channel::{Channel, Silence},
    chip::Chip,
    failure::{Failure, Outcome},
};
use crate::{
    hw::{
        command::{Command, Destination, Reply, Request, Status},
        firmware,
    },
    kernel_ext::{print::dev_warn_ratelimited, trace},
};
use kernel::{
    fmt,
    prelude::*,
    sync::Arc,
    time::{Delta, Instant, Monotonic},
};

/// Firmware under load has taken tens of seconds over a command, and still been well.
const COMMAND_TIMEOUT: Delta = Delta::from_secs(60);
/// How long an interrupt may take to follow its event.
const INTERRUPT_TIMEOUT: Delta = Delta::from_secs(2);

#[pin_data]
pub(super) struct Commands {
    #[pin]
    channel: Channel,
    statistics: Statistics,
    history: History,
    chip: Arc<Chip>,
}

impl Commands {
    pub(super) fn new(chip: &Arc<Chip>) -> Result<Arc<Self>> {
        let commands = try_pin_init!(Self {
            channel <- Channel::new(chip),
            statistics <- Statistics::new(),
            history: History::new(),
            chip: chip.clone(),
        });
        Arc::pin_init(commands, GFP_KERNEL)
    }

    #[inline]
    pub(super) fn chip(&self) -> &Arc<Chip> {
        &self.chip
    }

    pub(super) fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Signals do not interrupt the wait.
    #[inline]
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

    #[inline]
    pub(super) fn execute_into<R: Reply>(&self, command: Command<'_, R>, reply: &mut R) -> Outcome {
        self.run(command.request(), reply.destination())
    }

    /// Runs `command`, and returns a guard that runs `undo`.
    #[inline(always)]
    pub(super) fn execute_guarded(
        self: &Arc<Self>,
        command: Command<'_>,
        undo: Command<'static>,
    ) -> Outcome<Undo> {
        self.execute(command)?;
        Ok(Undo {
            commands: self.clone(),
            command: undo,
        })
    }

    /// Runs a command that undoes another, and whose caller can do nothing about a refusal.
    ///
    /// That kills the chip only if it would otherwise keep memory.
    #[inline(always)]
    pub(super) fn close(&self, command: Command<'_>) {
        match self.run(command.request(), Destination::Nowhere) {
            Err(failure) if command.request().closing => self.kill_for(failure),
            _ => (),
        }
    }

    #[cold]
    #[inline(never)]
    fn kill_for(&self, failure: Failure) {
        self.chip.kill(fmt!("{}", failure));
    }

    /// Warns that the card goes on without `what`, unless its failure has killed the card.
    pub(super) fn optional<T>(&self, what: &str, outcome: Outcome<T>) -> Outcome<Option<T>> {
        match outcome {
            Err(failure) if !self.chip.is_dead() => {
                dev_warn!(self.chip.pci(), "going on without {}: {}\n", what, failure);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn run(&self, request: &Request<'_>, mut destination: Destination<'_>) -> Outcome {
        let slot = self.channel.reserve();
        let started = Instant::<Monotonic>::now();
        let status = self
            .channel
            .exchange(&slot, request, &mut destination, COMMAND_TIMEOUT);
        if !matches!(status, Ok(Status::OK)) {
            return self.fail(request, started, status);
        }
        self.observe(request, started, Ok(Status::OK));
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn fail(
        &self,
        request: &Request<'_>,
        started: Instant<Monotonic>,
        status: Result<Status, Silence>,
    ) -> Outcome {
        self.observe(request, started, status);
        let (failure, fatal) = match status {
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
            self.chip.kill(fmt!("{}", failure));
            if request.closing {
                return Ok(());
            }
        } else if self.chip.logs_failures() {
            dev_warn_ratelimited!(self.chip.pci(), "{}\n", failure);
        }
        Err(failure)
    }

    /// Counts and traces a request that has just ended with `status`.
    #[inline(always)]
    fn observe(
        &self,
        request: &Request<'_>,
        started: Instant<Monotonic>,
        status: Result<Status, Silence>,
    ) {
        let nanoseconds = started.elapsed().as_nanos().unsigned_abs();
        let succeeded = matches!(status, Ok(Status::OK));
        self.statistics
            .record(request.opcode, succeeded, nanoseconds);
        if !self.chip.is_dead() {
            self.history.record(request, status.ok());
        }
        if trace::is_command_enabled() {
            trace::command(
                self.chip.pci(),
                request.opcode.code().get(),
                request.opcode_modifier.get(),
                request.input_modifier,
                status.map_or(EIO.to_errno(), |status| status.0.into()),
                nanoseconds,
            );
        }
    }

    /// Switches to completion by event, with up to `depth` commands outstanding, and tries it.
    ///
    /// Fails with `ETIMEDOUT`, and leaves the card alive, if an EQ `has_event` and no interrupt
    /// follows. No other command may be under way, now or when the guard is dropped.
    pub(super) fn use_events(
        self: &Arc<Self>,
        depth: usize,
        has_event: impl Fn() -> bool,
    ) -> Outcome<EventMode> {
        self.channel.use_events(depth);
        let mode = EventMode(self.clone());

        let nop = firmware::nop();
        let (request, opcode) = (nop.request(), nop.request().opcode);
        let slot = self.channel.reserve();
        let mut was_written = false;
        let started = Instant::<Monotonic>::now();
        let nowhere = &mut Destination::Nowhere;
        let mut status = self
            .channel
            .exchange(&slot, request, nowhere, INTERRUPT_TIMEOUT);
        // Firmware gets its usual time, so a missing interrupt is told by the event without one.
        while matches!(status, Err(Silence::TimedOut))
            && !was_written
            && started.elapsed() < COMMAND_TIMEOUT
        {
            was_written = has_event();
            status = self.channel.wait_longer(&slot, INTERRUPT_TIMEOUT);
        }
        self.observe(request, started, status);
        match status {
            Ok(Status::OK) => Ok(mode),
            Ok(status) => Err(Failure::refused(opcode, status)),
            Err(Silence::TimedOut) if was_written => Err(Failure::unanswered(
                opcode,
                ETIMEDOUT,
                "no interrupt arrived; check the machine's interrupt routing",
            )),
            Err(silence) => {
                self.chip.kill(fmt!("{}", silence.explanation()));
                Err(Failure::unanswered(opcode, EIO, silence.explanation()))
            }
        }
    }

    pub(super) fn history(&self) -> impl Iterator<Item = PastCommand> + '_ {
        self.history.commands()
    }

    pub(super) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.statistics.show(f)
    }
}

/// Returns the channel to polling when dropped.
pub(super) struct EventMode(Arc<Commands>);

impl Drop for EventMode {
    fn drop(&mut self) {
        self.0.channel.use_polling();
    }
}

/// Runs a command when dropped. Declare it before the memory that it covers.
pub(super) struct Undo {
    commands: Arc<Commands>,
    command: Command<'static>,
}

impl Drop for Undo {
    fn drop(&mut self) {
        self.commands.close(self.command);
    }
}
