// SPDX-License-Identifier: GPL-2.0

//! The commands that are under way, each with a token and a pair of mailboxes.
//!
//! The mailboxes are allocated once, so a command never fails for lack of memory.

use crate::{
    hw::command::{Destination, Input, Status, MAILBOX_SIZE},
    kernel_ext::{dma::DmaBuffer, pci::Function, signal::Signal},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_condvar, new_spinlock_irq, CondVar, SpinLockIrq,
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
struct State {
    busy: bool,
    /// Changes with each use, so that a late completion matches no later command.
    token: u16,
    answer: Option<Answer>,
}

#[pin_data]
pub(super) struct Slots {
    #[pin]
    states: SpinLockIrq<[State; COUNT]>,
    #[pin]
    freed: CondVar,
    #[pin]
    answered: [Signal; COUNT],
    /// How much of each input mailbox is not zero.
    dirty: [Atomic<usize>; COUNT],
    depth: Atomic<usize>,
    mailboxes: DmaBuffer,
}

impl Slots {
    pub(super) fn new(function: &Function) -> impl PinInit<Self, Error> + '_ {
        const SIZE: usize = COUNT * 2 * MAILBOX_SIZE;

        let states: [State; COUNT] = core::array::from_fn(|index| State {
            busy: false,
            token: index as u16,
            answer: None,
        });
        try_pin_init!(Self {
            states <- new_spinlock_irq!(states),
            freed <- new_condvar!(),
            answered <- pin_init::pin_init_array_from_fn(|_| Signal::new()),
            dirty: [const { Atomic::new(0) }; COUNT],
            depth: Atomic::new(1),
            mailboxes: DmaBuffer::new(function, SIZE, SIZE)?,
        })
    }

    pub(super) fn set_depth(&self, depth: usize) {
        self.depth.store(depth.clamp(1, COUNT), Relaxed);
    }

    /// Sleeps until a slot is free.
    pub(super) fn take(&self) -> Slot<'_> {
        let mut states = self.states.lock();
        let (index, token) = loop {
            let mut usable = states.iter_mut().enumerate().take(self.depth.load(Relaxed));
            if let Some((index, state)) = usable.find(|(_, state)| !state.busy) {
                *state = State {
                    busy: true,
                    token: state.token.wrapping_add(COUNT as u16),
                    answer: None,
                };
                break (index, state.token);
            }
            self.freed.wait(&mut states);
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
pub(super) struct Slot<'a> {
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

    fn zero(&self, offset: usize, length: usize) {
        let zeros = ZEROS.get(..length).unwrap_or(&ZEROS);
        self.slots.mailboxes.write(offset, zeros);
    }

    fn address(&self, offset: usize) -> u64 {
        self.slots.mailboxes.address_at(offset).unwrap_or(0)
    }

    /// Returns the command's input parameter.
    pub(super) fn load_input(&self, input: Input<'_>) -> u64 {
        let bytes = match input {
            Input::Immediate(value) => return value,
            Input::Mailbox(bytes) => bytes.get(..MAILBOX_SIZE).unwrap_or(bytes),
        };
        let offset = self.input_offset();
        let stale = self.slots.dirty[self.index].xchg(bytes.len(), Relaxed);
        self.slots.mailboxes.write(offset, bytes);
        self.zero(offset + bytes.len(), stale.saturating_sub(bytes.len()));
        self.address(offset)
    }

    /// Returns the command's output parameter.
    pub(super) fn prepare_output(&self, destination: &Destination<'_>) -> u64 {
        let Destination::Mailbox(bytes) = destination else {
            return 0;
        };
        // What firmware leaves unwritten must not show an earlier reply.
        self.zero(self.output_offset(), bytes.len());
        self.address(self.output_offset())
    }

    pub(super) fn wait(&self, timeout: Delta) -> Option<Answer> {
        self.slots.answered[self.index].wait(msecs_to_jiffies(timeout.as_millis() as u32));
        self.slots.states.lock()[self.index].answer
    }

    pub(super) fn collect(&self, output: u64, destination: &mut Destination<'_>) {
        match destination {
            Destination::Nowhere => {}
            Destination::Immediate(value) => **value = output,
            Destination::Mailbox(bytes) => self.slots.mailboxes.read(self.output_offset(), bytes),
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots.states.lock()[self.index].busy = false;
        self.slots.freed.notify_one();
    }
}
