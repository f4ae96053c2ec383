// SPDX-License-Identifier: GPL-2.0

//! Carries commands to firmware through the command register, and their answers back.
//!
//! Commands are polled for until the event queues work. From then on they complete by event,
//! many at a time.

mod slots;

use self::slots::{Answer, Slot, Slots};
use super::chip::{Chip, Mapping};
use crate::{
    hw::{
        command::{Destination, Request, Status},
        event::CommandAnswer,
        registers::{Hcr, ABSENT},
    },
    kernel_ext::{
        host,
        io::Uncached,
        ordering::{wmb, InlineAtomic},
        pci::Function,
        revoker::{ReadSide, UntilRevoked},
    },
};
use kernel::{
    io::poll::read_poll_timeout,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_mutex, rcu, Arc, Mutex,
    },
    time::{Delta, Jiffies},
};

/// How long firmware may take to pick up the command before.
const REGISTER_TIMEOUT: Delta = Delta::from_secs(10);
/// Most commands are done within this time, so polling starts without sleeps.
const SPIN_TIME: Delta = Delta::from_micros(500);
const POLL_INTERVAL: Delta = Delta::from_micros(100);
const POLLED_TOKEN: u16 = 0xffff;

/// For the constant times of this driver, which it converts when it is compiled.
#[inline(always)]
fn jiffies(time: Delta) -> Jiffies {
    time.as_millis() as Jiffies * host::HZ / 1000
}

/// Why a command has no answer.
#[derive(Clone, Copy)]
pub(super) enum Silence {
    Closed,
    Absent,
    RegisterBusy,
    TimedOut,
}

impl Silence {
    pub(super) fn explanation(self) -> &'static str {
        match self {
            Self::Closed => "the card is stopped",
            Self::Absent => "the card does not answer",
            Self::RegisterBusy => "firmware takes no commands",
            Self::TimedOut => "timed out",
        }
    }
}

/// A command whose mailboxes are ready.
#[derive(Clone, Copy)]
struct Message<'a> {
    request: &'a Request<'a>,
    /// The input and the output: values, or the addresses of mailboxes.
    parameters: (u64, u64),
}

impl Message<'_> {
    #[inline(always)]
    fn encode(self, token: Option<u16>, toggle: bool) -> Hcr {
        *Hcr::default()
            .set_input(self.parameters.0)
            .set_input_modifier(self.request.input_modifier)
            .set_output(self.parameters.1)
            .set_token(token.unwrap_or(POLLED_TOKEN))
            .set_opcode_modifier(self.request.opcode_modifier)
            .set_opcode(self.request.opcode.code())
            .set_by_event(token.is_some())
            .set_go(true)
            .set_toggle(toggle)
    }
}

/// The command register. When the gate takes it away, no answer can come, and every wait ends.
struct CommandRegister {
    hcr: Arc<Mapping<Uncached, { Hcr::SIZE }>>,
    function: Function,
    slots: Arc<Slots>,
}

impl CommandRegister {
    /// The status that firmware has left, or `None` while it has the register.
    ///
    /// A read can overtake the write that set GO, and show the state before it. The toggle bit
    /// tells the two apart: it must differ from that of the next command.
    #[inline(always)]
    fn status(&self, next_toggle: bool) -> Option<Result<Status, Silence>> {
        if self.function.is_offline() {
            return Some(Err(Silence::Absent));
        }
        let control = self.hcr.read32(Hcr::CONTROL_OFFSET);
        let hcr = *Hcr::default().set_control(control);
        match control {
            ABSENT => Some(Err(Silence::Absent)),
            _ if hcr.go() || hcr.toggle() == next_toggle => None,
            _ => Some(Ok(Status(hcr.status()))),
        }
    }

    #[inline(always)]
    fn write(&self, command: &Hcr) {
        self.hcr.write_all_relaxed(command.arguments());
        // The mailbox and the arguments must be there before the card sees GO.
        wmb();
        self.hcr
            .write32_relaxed(Hcr::CONTROL_OFFSET, command.control());
    }

    fn output(&self) -> u64 {
        let word = |offset| u64::from(self.hcr.read32(Hcr::OUTPUT_OFFSET + offset));
        (word(0) << 32) | word(4)
    }
}

impl Drop for CommandRegister {
    fn drop(&mut self) {
        self.slots.wake_all();
    }
}

#[pin_data]
pub(super) struct Channel {
    /// The toggle bit of the next command. The lock is held while the register is in use.
    #[pin]
    toggle: Mutex<bool>,
    register: UntilRevoked<CommandRegister>,
    slots: Arc<Slots>,
    by_event: Atomic<bool>,
}

impl Channel {
    pub(super) fn new(chip: &Chip) -> impl PinInit<Self, Error> + '_ {
        try_pin_init!(Self {
            slots: Arc::pin_init(Slots::new(chip)?, GFP_KERNEL)?,
            register: chip.behind_gate(CommandRegister {
                hcr: chip.hcr()?,
                function: chip.function()?,
                slots: slots.clone(),
            })?,
            toggle <- new_mutex!(true),
            by_event: Atomic::new(false),
        })
    }

    /// Waits for a command's turn. Keep the slot until firmware has answered or has been reset,
    /// since the mailboxes are firmware's until then.
    #[inline(always)]
    pub(super) fn reserve(&self) -> Slot<'_> {
        self.slots.take()
    }

    /// Sends a command and waits for its status. Signals do not interrupt the wait.
    #[inline(always)]
    pub(super) fn exchange(
        &self,
        slot: &Slot<'_>,
        request: &Request<'_>,
        destination: &mut Destination<'_>,
        timeout: Delta,
    ) -> Result<Status, Silence> {
        let parameters = slot.load(ReadSide::new(&rcu::read_lock()), request.input, destination);
        let message = Message {
            request,
            parameters: parameters.ok_or(Silence::Closed)?,
        };
        if !self.by_event.load_acquire() {
            return self.exchange_by_polling(slot, message, destination, timeout);
        }
        self.post(&mut self.toggle.lock(), message, Some(slot.token()))?;
        slot.collect(self.await_answer(slot, timeout)?, destination)
            .ok_or(Silence::Closed)
    }

    fn with_register<T>(&self, access: impl FnOnce(&CommandRegister) -> T) -> Result<T, Silence> {
        self.register.with(access).ok_or(Silence::Closed)
    }

    /// Waits on for a command without output, whose [`Self::exchange`] by event has timed out.
    pub(super) fn wait_longer(&self, slot: &Slot<'_>, timeout: Delta) -> Result<Status, Silence> {
        Ok(self.await_answer(slot, timeout)?.status)
    }

    #[inline(always)]
    fn await_answer(&self, slot: &Slot<'_>, timeout: Delta) -> Result<Answer, Silence> {
        match slot.wait(jiffies(timeout)) {
            Some(answer) => Ok(answer),
            None => Err(self.with_register(|_| Silence::TimedOut)?),
        }
    }

    #[cold]
    #[inline(always)]
    fn exchange_by_polling(
        &self,
        slot: &Slot<'_>,
        message: Message<'_>,
        destination: &mut Destination<'_>,
        timeout: Delta,
    ) -> Result<Status, Silence> {
        let mut toggle = self.toggle.lock();
        self.post(&mut toggle, message, None)?;
        let status = self.await_idle(*toggle, timeout, Silence::TimedOut)?;
        let output = match destination {
            Destination::Immediate(_) => self.with_register(CommandRegister::output)?,
            _ => 0,
        };
        slot.collect(Answer { status, output }, destination)
            .ok_or(Silence::Closed)
    }

    /// With a `token`, the command completes by event.
    #[inline(always)]
    fn post(
        &self,
        toggle: &mut bool,
        message: Message<'_>,
        token: Option<u16>,
    ) -> Result<(), Silence> {
        let guard = rcu::read_lock();
        let register = self.register.get(ReadSide::new(&guard));
        let register = register.ok_or(Silence::Closed)?;
        if let Some(Ok(_)) = register.status(*toggle) {
            register.write(&message.encode(token, *toggle));
        } else {
            drop(guard);
            self.post_once_idle(*toggle, message.encode(token, *toggle))?;
        }
        *toggle = !*toggle;
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn post_once_idle(&self, toggle: bool, hcr: Hcr) -> Result<(), Silence> {
        self.await_idle(toggle, REGISTER_TIMEOUT, Silence::RegisterBusy)?;
        self.with_register(|register| register.write(&hcr))
    }

    /// Waits until firmware is done with the register, and returns the status that it left there.
    fn await_idle(
        &self,
        next_toggle: bool,
        timeout: Delta,
        late: Silence,
    ) -> Result<Status, Silence> {
        let check = || {
            let status = self.with_register(|register| register.status(next_toggle));
            Ok(status.unwrap_or_else(|closed| Some(Err(closed))))
        };
        read_poll_timeout(check, Option::is_some, Delta::ZERO, SPIN_TIME)
            .or_else(|_| read_poll_timeout(check, Option::is_some, POLL_INTERVAL, timeout))
            .ok()
            .flatten()
            .unwrap_or(Err(late))
    }

    /// Hands a command's completion event to its waiter. Returns false if it has none.
    #[inline(always)]
    pub(super) fn complete(&self, answer: CommandAnswer) -> bool {
        self.slots.complete(answer)
    }

    /// Switches to completion by event, with up to `depth` commands outstanding. None may be now.
    pub(super) fn use_events(&self, depth: usize) {
        self.slots.clear_signals();
        self.slots.deepen(depth);
        self.by_event.store(true, Relaxed);
    }

    /// Switches back. No command may be under way, unless the chip is dead.
    pub(super) fn use_polling(&self) {
        self.by_event.store(false, Relaxed);
    }
}
