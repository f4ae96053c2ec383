// SPDX-License-Identifier: GPL-2.0

//! The commands that are under way, each with a token and a pair of mailboxes.
//!
//! The mailboxes are allocated once, so a command never fails for lack of memory.

use crate::{
    device::chip::Chip,
    hw::command::{Destination, Input, Status, MAILBOX_SIZE},
    kernel_ext::{dma::DmaBuffer, revoker::UntilRevoked, semaphore::Semaphore, signal::Signal},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_spinlock_irq, SpinLockIrq,
    },
    time::{msecs_to_jiffies, Delta},
};

/// As many as any firmware of this family takes. A token's low bits name its slot.
const COUNT: usize = 16;

static ZEROS: [u8; MAILBOX_SIZE] = [0; MAILBOX_SIZE];

#[derive(Clone, Copy)]
pub(super) struct Answer {
    pub(super) status: Status,
    pub(super) output: u64,
}

#[derive(Clone, Copy)]
struct SlotState {
    busy: bool,
    /// Changes with each use, so that a late completion matches no later command.
    token: u16,
    answer: Option<Answer>,
}

#[pin_data]
pub(super) struct Slots {
    #[pin]
    states: SpinLockIrq<[SlotState; COUNT]>,
    /// A permit for each slot that may be taken. Commands are served first come, first served.
    #[pin]
    vacancies: Semaphore,
    #[pin]
    answered: [Signal; COUNT],
    /// How much of each input mailbox is not zero.
    dirty: [Atomic<usize>; COUNT],
    depth: Atomic<usize>,
    mailboxes: UntilRevoked<DmaBuffer>,
}

impl Slots {
    pub(super) fn new(chip: &Chip) -> impl PinInit<Self, Error> + '_ {
        const SIZE: usize = COUNT * 2 * MAILBOX_SIZE;

        let states: [SlotState; COUNT] = core::array::from_fn(|index| SlotState {
            busy: false,
            token: index as u16,
            answer: None,
        });
        try_pin_init!(Self {
            states <- new_spinlock_irq!(states),
            vacancies <- Semaphore::new(1),
            answered <- pin_init::pin_init_array_from_fn(|_| Signal::new()),
            dirty: [const { Atomic::new(0) }; COUNT],
            depth: Atomic::new(1),
            mailboxes: chip.until_stopped(DmaBuffer::new(&chip.function()?, SIZE, SIZE)?)?,
        })
    }

    /// Lets up to `depth` commands be outstanding from now on. The depth never falls.
    pub(super) fn deepen(&self, depth: usize) {
        let depth = depth.clamp(self.depth.load(Relaxed), COUNT);
        for _ in self.depth.xchg(depth, Relaxed)..depth {
            self.vacancies.up();
        }
    }

    /// Sleeps until a slot is free.
    pub(super) fn take(&self) -> Slot<'_> {
        self.vacancies.down();
        let mut states = self.states.lock();
        // The permit stands for a free slot, which is the last if it is no other.
        let index = states
            .iter()
            .take(COUNT - 1)
            .take_while(|state| state.busy)
            .count();
        let token = states[index].token.wrapping_add(COUNT as u16);
        states[index] = SlotState {
            busy: true,
            token,
            answer: None,
        };
        drop(states);

        self.answered[index].clear();
        Slot {
            slots: self,
            index,
            token,
        }
    }

    /// Returns false if no command waits for `token`.
    pub(super) fn complete(&self, token: u16, answer: Answer) -> bool {
        let index = usize::from(token) % COUNT;
        let state = &mut self.states.lock()[index];
        let awaited = state.busy && state.token == token && state.answer.is_none();
        if awaited {
            state.answer = Some(answer);
            self.answered[index].raise();
        }
        awaited
    }

    /// Ends every wait, with no answer.
    pub(super) fn wake_all(&self) {
        self.answered.iter().for_each(Signal::raise);
    }
}

/// The exclusive use of one slot.
pub(in crate::device) struct Slot<'a> {
    slots: &'a Slots,
    index: usize,
    token: u16,
}

impl Slot<'_> {
    pub(super) fn token(&self) -> u16 {
        self.token
    }

    fn input_offset(&self) -> usize {
        self.index * 2 * MAILBOX_SIZE
    }

    fn output_offset(&self) -> usize {
        self.input_offset() + MAILBOX_SIZE
    }

    /// Fills the mailboxes, and returns the command's input and output parameters.
    ///
    /// `None` if the card has been stopped.
    pub(super) fn load(
        &self,
        input: Input<'_>,
        destination: &Destination<'_>,
    ) -> Option<(u64, u64)> {
        self.slots.mailboxes.with(|mailboxes| {
            let input = self.load_input(mailboxes, input)?;
            let Destination::Mailbox(bytes) = destination else {
                return Some((input, 0));
            };
            // What firmware leaves unwritten must not show an earlier reply.
            zero(mailboxes, self.output_offset(), bytes.len());
            Some((input, mailboxes.address_at(self.output_offset())?))
        })?
    }

    fn load_input(&self, mailboxes: &DmaBuffer, input: Input<'_>) -> Option<u64> {
        let bytes = match input {
            Input::Immediate(value) => return Some(value),
            Input::Mailbox(bytes) => bytes.get(..MAILBOX_SIZE).unwrap_or(bytes),
        };
        let offset = self.input_offset();
        let stale = self.slots.dirty[self.index].xchg(bytes.len(), Relaxed);
        mailboxes.write(offset, bytes);
        zero(
            mailboxes,
            offset + bytes.len(),
            stale.saturating_sub(bytes.len()),
        );
        mailboxes.address_at(offset)
    }

    pub(super) fn wait(&self, timeout: Delta) -> Option<Answer> {
        self.slots.answered[self.index].wait(msecs_to_jiffies(timeout.as_millis() as u32));
        self.slots.states.lock()[self.index].answer
    }

    /// `None` if the card has been stopped.
    pub(super) fn collect(&self, output: u64, destination: &mut Destination<'_>) -> Option<()> {
        match destination {
            Destination::Nowhere => {}
            Destination::Immediate(value) => **value = output,
            Destination::Mailbox(bytes) => {
                let read = |mailboxes: &DmaBuffer| mailboxes.read(self.output_offset(), bytes);
                self.slots.mailboxes.with(read)?;
            }
        }
        Some(())
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots.states.lock()[self.index].busy = false;
        self.slots.vacancies.up();
    }
}

fn zero(mailboxes: &DmaBuffer, offset: usize, length: usize) {
    mailboxes.write(offset, ZEROS.get(..length).unwrap_or(&ZEROS));
}
